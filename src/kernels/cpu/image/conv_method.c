/* What the methods share. */
#include "kernels/cpu/image/conv_method.h"

#include <string.h>

#include "kernels/cpu/elementwise/loops.h"
#include "kernels/cpu/gemm/gemm.h"

size_t rf_conv_bytes(const rf_conv *conv, rf_conv_role role)
{
    const rf_window *w = &conv->window;
    int64_t count = role == RF_CONV_X ? w->batch * w->y.in * w->x.in * w->channels
                    : role == RF_CONV_Y
                        ? w->batch * w->y.out * w->x.out * conv->filters
                        : w->y.taps * w->x.taps * (w->channels / conv->sets) * conv->filters;
    return (size_t)count * rf_dtype_size(conv->dtype);
}

void rf_conv_multiply(rf_dtype dtype, const int64_t mnk[3], void *a, bool transpose_a, void *b,
                      bool transpose_b, void *c)
{
    rf_gemm gemm = {
        .dtype = dtype,
        .batch = RF_SCALAR,
        .m = (size_t)mnk[0],
        .n = (size_t)mnk[1],
        .k = (size_t)mnk[2],
        .a = { .matrices.data = a, .transpose = transpose_a },
        .b = { .matrices.data = b, .transpose = transpose_b },
        .c = c,
    };
    rf_gemm_run(&gemm, rf_gemm_choose(&gemm), 1);
}

void rf_conv_accumulate(rf_dtype dtype, void *sum, const void *term, size_t bytes)
{
    rf_loop_add(&(rf_loop_args){ dtype, bytes / rf_dtype_size(dtype), { sum, term }, sum });
}

bool rf_conv_copy_filter(const rf_conv *group, const rf_conv_plan *plan, const void *from, void *to,
                         void *workspace)
{
    (void)group, (void)workspace;
    memcpy(to, from, plan->filter_bytes);
    return true;
}
