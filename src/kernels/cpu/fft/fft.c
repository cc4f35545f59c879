#include "kernels/cpu/fft/fft.h"

#include <complex.h>
#include <string.h>

#include "base/threads.h"
#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/fft/line.h"

#define ELEMENTS_PER_THREAD 8192 /* that are worth waking one for */

typedef double complex number;

/* The transform along one axis. The scratch holds all the data, the tables, and a line for each
 * share of the lines. */
typedef struct {
    number *data, *lines;
    size_t length, stride, n_lines, shares, line_length;
    rf_fft_plan plan;
} sweep;

static sweep sweep_along(const rf_fft_problem *fft, int axis)
{
    size_t count = (size_t)rf_shape_count(fft->shape);
    sweep s = { .length = (size_t)fft->shape.dims[axis], .stride = 1 };
    for (int i = axis + 1; i < fft->shape.rank; i++)
        s.stride *= (size_t)fft->shape.dims[i];
    s.n_lines = count / s.length;
    s.shares = RF_MIN(RF_MIN((size_t)fft->threads, s.n_lines), 1 + count / ELEMENTS_PER_THREAD);
    s.line_length = rf_fft_line_length(s.length);
    return s;
}

static void transform_share(const void *context, size_t share)
{
    const sweep *s = context;
    number *line = s->lines + share * s->line_length;
    size_t end = (share + 1) * s->n_lines / s->shares;
    for (size_t i = share * s->n_lines / s->shares; i < end; i++) {
        number *first = s->data + i / s->stride * s->stride * s->length + i % s->stride;
        for (size_t j = 0; j < s->length; j++)
            line[j] = first[j * s->stride];
        const number *y = rf_fft_line(&s->plan, line);
        for (size_t j = 0; j < s->length; j++)
            first[j * s->stride] = y[j];
    }
}

/* Finds where x has that row, along the last axis, of the transform's shape. */
static bool find_row(const rf_fft_problem *fft, size_t row, size_t *start)
{
    const int64_t *dims = fft->x.shape.dims;
    size_t stride = (size_t)dims[fft->shape.rank - 1];
    *start = 0;
    for (int axis = fft->shape.rank - 2; axis >= 0; axis--) {
        size_t index = row % (size_t)fft->shape.dims[axis];
        if (index >= (size_t)dims[axis])
            return false;
        *start += index * stride;
        stride *= (size_t)dims[axis];
        row /= (size_t)fft->shape.dims[axis];
    }
    return true;
}

/* The inverse is the transform between two conjugations. For a real result, a term stands for its
 * conjugate too: it counts twice, and store() keeps the real part. */
static void load(const rf_fft_problem *fft, number *data, size_t rows, size_t n)
{
    bool is_half = rf_dtype_in(fft->y.dtype, RF_FLOATS);
    size_t given = RF_MIN((size_t)fft->x.shape.dims[fft->shape.rank - 1], is_half ? n / 2 + 1 : n);
    memset(data, 0, rows * n * sizeof *data);
    for (size_t row = 0, start; row < rows; row++, data += n) {
        if (!find_row(fft, row, &start))
            continue;
        RF_FOR_INEXACT(fft->x.dtype, {
            for (size_t j = 0; j < given; j++)
                data[j] = ((const element *)fft->x.data)[start + j];
        });
        for (size_t j = 0; fft->inverse && j < given; j++)
            data[j] = conj(data[j]) * (is_half && j && 2 * j < n ? 2.0 : 1.0);
    }
}

static void store(const rf_fft_problem *fft, const number *data, size_t rows, size_t n)
{
    size_t kept = (size_t)fft->y.shape.dims[fft->shape.rank - 1];
    double terms = 1;
    for (int axis = fft->shape.rank - fft->axes; axis < fft->shape.rank; axis++)
        terms *= (double)fft->shape.dims[axis];
    RF_FOR_INEXACT(fft->y.dtype, {
        element *y = fft->y.data;
        for (size_t row = 0; row < rows; row++, data += n)
            for (size_t j = 0; j < kept; j++)
                *y++ = (element)(fft->inverse ? conj(data[j]) / terms : data[j]);
    });
}

size_t rf_fft_scratch(const rf_fft_problem *fft)
{
    size_t count = (size_t)rf_shape_count(fft->shape), most = 0;
    for (int axis = fft->shape.rank - fft->axes; count && axis < fft->shape.rank; axis++) {
        sweep s = sweep_along(fft, axis);
        most = RF_MAX(most, rf_fft_table_length(s.length) + s.shares * s.line_length);
    }
    return (count + most) * sizeof(number);
}

void rf_fft_run(const rf_fft_problem *fft, void *scratch)
{
    size_t count = (size_t)rf_shape_count(fft->shape);
    if (!count)
        return;
    size_t n = (size_t)fft->shape.dims[fft->shape.rank - 1];
    number *data = scratch, *tables = data + count;
    load(fft, data, count / n, n);
    for (int axis = fft->shape.rank - fft->axes; axis < fft->shape.rank; axis++) {
        sweep s = sweep_along(fft, axis);
        s.data = data;
        s.lines = tables + rf_fft_table_length(s.length);
        s.plan = rf_fft_plan_make(s.length, tables, s.lines);
        rf_parallel_for(fft->threads, s.shares, transform_share, &s);
    }
    store(fft, data, count / n, n);
}
