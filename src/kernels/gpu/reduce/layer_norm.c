#include "kernels/gpu/reduce/layer_norm.h"

#include "kernels/gpu/generic_math.h"

/* Within RF_EACH_THREAD: the thread's row, and its share of that row's elements. */
#define ROW(t) rf_gpu_group_of(p->groups, block->index, t)
#define EACH_COLUMN(j, t) RF_EACH_TERM (j, p->groups, t, ROW(t) < n->rows ? n->columns : 0)
#define AT(j, t) (ROW(t) * n->columns + (j))
#define MEAN_OF(partial, t) ((partial)[rf_gpu_leader_of(p->groups, t)] / (element)n->columns)

/* Sums an expression in j and t over each row, or gives zeros unless `wanted`. */
#define SUM_ROWS(partial, wanted, ...) \
    RF_EACH_THREAD (t) {               \
        element sum = 0;               \
        if (wanted)                    \
            EACH_COLUMN(j, t)          \
        sum += (__VA_ARGS__);          \
        (partial)[t] = sum;            \
    }                                  \
    if (wanted)                        \
    RF_COMBINE_GROUPS(p->groups, partial, a + b)

#define CENTRED(j, t) (x[AT(j, t)] - MEAN_OF(sums, t))
#define FACTOR(t) (1 / sqrt(MEAN_OF(squares, t) + (element)n->epsilon))

RF_GPU_KERNEL(rf_gpu_layer_norm, rf_gpu_layer_norm_params)
{
    RF_SHARED rf_gpu_partials shared[4];
    const rf_layer_norm_call *n = &p->n;
    RF_GPU_FOR_FLOATS(p->dtype, {
        const element *x = (const element *)n->x, *dy = (const element *)n->dy;
        const element *scale = (const element *)n->scale, *offset = (const element *)n->offset;
        element *sums = (element *)&shared[0], *squares = (element *)&shared[1];
        element *shifts = (element *)&shared[2], *slopes = (element *)&shared[3];
        SUM_ROWS(sums, n->centers, x[AT(j, t)])
        SUM_ROWS(squares, true, CENTRED(j, t) * CENTRED(j, t))
        if (!dy) {
            RF_EACH_THREAD (t) {
                element factor = FACTOR(t);
                EACH_COLUMN(j, t)
                {
                    element y = CENTRED(j, t) * factor * scale[j];
                    ((element *)n->y)[AT(j, t)] = offset ? y + offset[j] : y;
                }
            }
            return;
        }
        SUM_ROWS(shifts, n->centers, dy[AT(j, t)] * scale[j])
        SUM_ROWS(slopes, true, dy[AT(j, t)] * scale[j] * CENTRED(j, t))
        RF_EACH_THREAD (t) {
            element factor = FACTOR(t), shift = MEAN_OF(shifts, t);
            element slope = MEAN_OF(slopes, t) * factor;
            EACH_COLUMN(j, t)
            ((element *)n->dx)[AT(j, t)] =
                (dy[AT(j, t)] * scale[j] - shift - CENTRED(j, t) * factor * slope) * factor;
            if (ROW(t) < n->rows && !rf_gpu_member_of(p->groups, t)) {
                ((element *)p->statistics)[2 * ROW(t)] = MEAN_OF(sums, t);
                ((element *)p->statistics)[2 * ROW(t) + 1] = factor;
            }
        }
    });
}

RF_GPU_KERNEL(rf_gpu_layer_norm_split_sums, rf_gpu_layer_norm_params)
{
    RF_SHARED rf_gpu_partials shared[2];
    const rf_layer_norm_call *n = &p->n;
    size_t split = block->index % p->splits, tile = block->index / p->splits;
    size_t first = n->rows * split / p->splits, count = n->rows * (split + 1) / p->splits - first;
    RF_GPU_FOR_FLOATS(p->dtype, {
        const element *x = (const element *)n->x, *dy = (const element *)n->dy;
        element *dscale = (element *)&shared[0], *doffset = (element *)&shared[1];
        RF_EACH_THREAD (t) {
            size_t column = rf_gpu_group_of(p->groups, tile, t);
            element scaled = 0, plain = 0;
            RF_EACH_TERM (i, p->groups, t, column < n->columns ? count : 0) {
                const element *statistics = (const element *)p->statistics + 2 * (first + i);
                size_t at = (first + i) * n->columns + column;
                scaled += dy[at] * ((x[at] - statistics[0]) * statistics[1]);
                plain += dy[at];
            }
            dscale[t] = scaled;
            doffset[t] = plain;
        }
        RF_COMBINE_GROUPS(p->groups, dscale, a + b)
        RF_COMBINE_GROUPS(p->groups, doffset, a + b)
        RF_EACH_THREAD (t) {
            size_t column = rf_gpu_group_of(p->groups, tile, t);
            element *out = (element *)p->partial_sums + split * 2 * n->columns;
            if (column < n->columns && !rf_gpu_member_of(p->groups, t)) {
                out[column] = dscale[t];
                out[n->columns + column] = doffset[t];
            }
        }
    });
}

RF_GPU_KERNEL(rf_gpu_layer_norm_sums, rf_gpu_layer_norm_params)
{
    size_t columns = p->n.columns;
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (i, (p->n.centers ? 2 : 1) * columns) {
            element sum = 0;
            for (size_t split = 0; split < p->splits; split++)
                sum += ((const element *)p->partial_sums)[split * 2 * columns + i];
            if (i < columns)
                ((element *)p->n.dscale)[i] = sum;
            else
                ((element *)p->n.doffset)[i - columns] = sum;
        });
}
