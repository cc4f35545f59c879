/* The weights of a place are worked out once for a block of outer rows. */
#include "kernels/cpu/image/upsample.h"

#include "base/threads.h"
#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/vectorize.h"

#define BLOCK_ELEMENTS 16384 /* of the long tensor; they stay in cache */

static size_t block_rows(const rf_upsampling *u)
{
    return RF_MAX(BLOCK_ELEMENTS / (u->length * u->factor * u->inner), 1);
}

/* `y` and `x` are element i of a row's places `to` in the output and `from` in the input. */
#define EACH_ELEMENT(to, out_length, from, in_length, statement)                          \
    for (size_t row = top; row < bottom; row++) {                                         \
        element *y = (element *)u->out + (row * (out_length) + (to)) * inner;             \
        const element *x = (const element *)u->in + (row * (in_length) + (from)) * inner; \
        _Pragma("omp simd") for (ptrdiff_t i = 0; i < (ptrdiff_t)inner; i++)(statement);  \
    }

RF_VECTORIZED static void stretch_rows(const rf_upsampling *u, size_t top, size_t bottom)
{
    size_t inner = u->inner, places = u->length * u->factor;
    for (size_t place = 0; place < places; place++) {
        rf_upsample_source s = rf_upsample_source_of(u, place);
        ptrdiff_t beside = ((ptrdiff_t)s.neighbour - (ptrdiff_t)s.own) * (ptrdiff_t)inner;
        RF_FOR_FLOATS(u->dtype, {
            element most = (element)(1 - s.share), rest = (element)s.share;
            if (beside) {
                EACH_ELEMENT(place, places, s.own, u->length,
                             y[i] = most * x[i] + rest * x[i + beside])
            } else {
                EACH_ELEMENT(place, places, s.own, u->length, y[i] = x[i])
            }
        });
    }
}

RF_VECTORIZED static void gather_stretched_rows(const rf_upsampling *u, size_t top, size_t bottom)
{
    size_t inner = u->inner, places = u->length * u->factor, first, end;
    for (size_t index = 0; index < u->length; index++) {
        rf_upsample_reach(u, index, &first, &end);
        for (size_t place = first; place < end; place++) {
            RF_FOR_FLOATS(u->dtype, {
                element weight = (element)rf_upsample_weight(u, place, index);
                if (place == first) {
                    EACH_ELEMENT(index, u->length, place, places, y[i] = weight * x[i])
                } else {
                    EACH_ELEMENT(index, u->length, place, places, y[i] += weight * x[i])
                }
            });
        }
    }
}

static void run_block(const void *context, size_t block)
{
    const rf_upsampling *u = context;
    size_t top = block * block_rows(u), bottom = RF_MIN(top + block_rows(u), u->outer);
    if (u->adjoint)
        gather_stretched_rows(u, top, bottom);
    else
        stretch_rows(u, top, bottom);
}

void rf_upsampling_run(const rf_upsampling *u, int threads)
{
    if (u->length && u->inner)
        rf_parallel_for(threads, (u->outer + block_rows(u) - 1) / block_rows(u), run_block, u);
}
