#include "kernels/gpu/reduce/batch_norm.h"

#include "kernels/common/norm_totals.h"

/* ---- Passes over the matrix ---- */

RF_GPU_KERNEL(rf_gpu_norm_sums, rf_gpu_norm_sums_params)
{
    RF_SHARED double sums[RF_BLOCK_THREADS], products[RF_BLOCK_THREADS];
    rf_gpu_division split = rf_gpu_divide(block->index, p->tiles);
    size_t columns = p->in.columns.value, size = (size_t)p->groups.size;
    RF_EACH_THREAD (t) {
        size_t j = rf_gpu_group_of(p->groups, split.rest, t);
        size_t row = split.quotient * size + (size_t)rf_gpu_member_of(p->groups, t);
        double sum = 0, product = 0;
        if (j < columns && row < p->in.rows)
            RF_GPU_FOR_FLOATS(p->in.dtype, {
                const element *x = (const element *)p->in.x, *dy = (const element *)p->in.dy;
                double centre = ((const element *)p->centre)[j];
                size_t step = p->splits * size * columns;
                RF_UNROLL(4)
                for (size_t at = row * columns + j; at < p->in.rows * columns; at += step) {
                    double v = x[at] - centre, u = dy ? dy[at] : v;
                    sum += u;
                    product += u * v;
                }
            });
        sums[t] = sum;
        products[t] = product;
    }
    RF_GPU_AS(double, RF_COMBINE_GROUPS(p->groups, sums, a + b));
    RF_GPU_AS(double, RF_COMBINE_GROUPS(p->groups, products, a + b));
    RF_EACH_THREAD (t) {
        size_t j = rf_gpu_group_of(p->groups, split.rest, t);
        if (j < columns && !rf_gpu_member_of(p->groups, t)) {
            p->sums[2 * split.quotient * columns + j] = sums[t];
            p->sums[(2 * split.quotient + 1) * columns + j] = products[t];
        }
    }
}

#define AT(vector, index) ((const element *)(vector))[index]

RF_GPU_KERNEL(rf_gpu_norm_map, rf_gpu_norm_map_params)
{
    RF_GPU_FOR_FLOATS(
        p->in.dtype, RF_EACH_ELEMENT (i, p->in.rows * p->in.columns.value) {
            size_t j = rf_gpu_divide(i, p->in.columns).rest;
            element out = 0;
            if (p->slope)
                out = (AT(p->in.x, i) - AT(p->mean, j)) * AT(p->slope, j) + AT(p->intercept, j);
            if (p->gain)
                out += AT(p->in.dy, i) * AT(p->gain, j);
            ((element *)p->out)[i] = out;
        });
}

/* ---- Work on one column, which is in double ---- */

RF_GPU_FUNCTION double load(const rf_gpu_norm_matrix *in, const void *vector, size_t j)
{
    return in->dtype == RF_GPU_FLOAT32 ? ((const float *)vector)[j] : ((const double *)vector)[j];
}

/* Gives the value as it was rounded. */
RF_GPU_FUNCTION double store(const rf_gpu_norm_matrix *in, void *vector, size_t j, double value)
{
    RF_GPU_FOR_FLOATS(in->dtype, value = ((element *)vector)[j] = (element)value);
    return value;
}

RF_GPU_FUNCTION double first_row(const rf_gpu_norm_matrix *in, size_t j)
{
    return in->rows ? load(in, in->x, j) : 0;
}

RF_GPU_KERNEL(rf_gpu_norm_totals, rf_gpu_norm_totals_params)
{
    size_t columns = p->in.columns.value;
    RF_EACH_ELEMENT (j, columns) {
        double rows = (double)p->in.rows, centre = first_row(&p->in, j), sum = p->sums[j];
        p->totals[RF_NORM_COUNT * columns + j] = rows;
        p->totals[RF_NORM_SUM * columns + j] = sum + rows * centre;
        p->totals[RF_NORM_SUM_OF_SQUARES * columns + j] =
            p->sums[columns + j] + centre * (2 * sum + rows * centre);
    }
}

typedef struct {
    double rows, mean, variance;
} moments;

RF_GPU_FUNCTION moments measure(const rf_gpu_norm_forward_params *p, size_t j)
{
    size_t columns = p->in.columns.value;
    const double *sums = p->sums ? p->sums : p->totals + RF_NORM_SUM * columns;
    const double *squares =
        p->sums ? p->sums + columns : p->totals + RF_NORM_SUM_OF_SQUARES * columns;
    double rows = p->sums ? (double)p->in.rows : p->totals[RF_NORM_COUNT * columns + j];
    double shift = sums[j] / rows, spread = squares[j] / rows - shift * shift;
    moments m = { rows, p->sums ? first_row(&p->in, j) + shift : shift, spread < 0 ? 0 : spread };
    return m;
}

/* With a factor of 1, the old estimates may be empty. */
RF_GPU_FUNCTION double moved(const rf_gpu_norm_forward_params *p, const void *old, size_t j,
                             double correction, double used)
{
    double kept = p->factor == 1 ? 0 : (1 - p->factor) * load(&p->in, old, j);
    return kept + p->factor * correction * used;
}

RF_GPU_KERNEL(rf_gpu_norm_forward, rf_gpu_norm_forward_params)
{
    const rf_gpu_norm_matrix *in = &p->in;
    RF_EACH_ELEMENT (j, p->reserved ? 1U : 0U)
        store(in, p->reserved, j, 0);
    RF_EACH_ELEMENT (j, in->columns.value) {
        double variance;
        if (p->sums || p->totals) {
            moments m = measure(p, j);
            double mean = store(in, p->mean, j, m.mean),
                   correction = m.rows / fmax(m.rows - 1, 1.0);
            variance = store(in, p->variance, j, m.variance);
            store(in, p->new_mean, j, moved(p, p->old_mean, j, 1, mean));
            store(in, p->new_variance, j, moved(p, p->old_variance, j, correction, variance));
        } else {
            store(in, p->new_mean, j, store(in, p->mean, j, load(in, p->old_mean, j)));
            variance = store(in, p->variance, j, load(in, p->old_variance, j));
            store(in, p->new_variance, j, variance);
        }
        store(in, p->slope, j, load(in, p->scale, j) / sqrt(variance + p->epsilon));
    }
}

RF_GPU_KERNEL(rf_gpu_norm_backward, rf_gpu_norm_backward_params)
{
    const rf_gpu_norm_matrix *in = &p->map.in;
    RF_EACH_ELEMENT (j, in->columns.value) {
        double rows = (double)in->rows, sum = p->sums[j], product = p->sums[in->columns.value + j];
        double padded = load(in, p->variance, j) + p->epsilon;
        double factor = load(in, p->scale, j) / sqrt(padded);
        store(in, p->dscale, j, in->rows ? product / sqrt(padded) : 0);
        store(in, p->doffset, j, sum);
        store(in, p->map.gain, j, factor);
        if (p->map.slope) {
            store(in, p->map.slope, j, -factor * product / (rows * padded));
            store(in, p->map.intercept, j, -factor * sum / rows);
        }
    }
}
