/* A block's threads as equal groups, each of which forms one result from many terms. */
#ifndef RF_KERNELS_GPU_GROUPS_H
#define RF_KERNELS_GPU_GROUPS_H

#include "kernels/gpu/kernel.h"

/* Some bits of a thread's number name its group, and the others its place in that. See
 * ops/gpu/layout.h for making it. */
typedef struct rf_gpu_groups {
    int count, size; /* powers of two, whose product is RF_BLOCK_THREADS */
    int group_shift, member_shift;
} rf_gpu_groups;

/* A value for each thread, in any one of these types. Declare it once in a kernel, as RF_SHARED. */
typedef union rf_gpu_partials {
    float float32[RF_BLOCK_THREADS];
    double float64[RF_BLOCK_THREADS];
    int64_t int64[RF_BLOCK_THREADS];
} rf_gpu_partials;

/* The result that thread t works on, if each of the `tile` blocks before has taken its share. */
RF_GPU_FUNCTION size_t rf_gpu_group_of(rf_gpu_groups groups, size_t tile, int t)
{
    return tile * (size_t)groups.count + (size_t)(t >> groups.group_shift & (groups.count - 1));
}

RF_GPU_FUNCTION int rf_gpu_member_of(rf_gpu_groups groups, int t)
{
    return t >> groups.member_shift & (groups.size - 1);
}

/* The thread that is member 0 of t's group. */
RF_GPU_FUNCTION int rf_gpu_leader_of(rf_gpu_groups groups, int t)
{
    return t & ~((groups.size - 1) << groups.member_shift);
}

/* Within RF_EACH_THREAD, deals 0 <= i < length out to the members of t's group. */
/* NOLINTBEGIN(bugprone-macro-parentheses): i is declared */
#define RF_EACH_TERM(i, groups, t, length) \
    for (size_t i = (size_t)rf_gpu_member_of(groups, t); i < (length); i += (size_t)(groups).size)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Combines each group's values in the shared array `partial` pairwise, by an expression in `a` and
 * `b`, which are of the type `element`. The result is in the leader's place. */
#define RF_COMBINE_GROUPS(groups, partial, ...)                                               \
    RF_UNROLL(1)                                                                              \
    for (int half = (groups).size / 2; half; half /= 2)                                       \
        RF_EACH_THREAD (t)                                                                    \
            if (rf_gpu_member_of(groups, t) < half) {                                         \
                element a = (partial)[t], b = (partial)[t + (half << (groups).member_shift)]; \
                (partial)[t] = (__VA_ARGS__);                                                 \
            }

#endif
