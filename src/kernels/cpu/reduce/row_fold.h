/* Sums and maxima along a row, for use within RF_FOR_FLOATS in an RF_VECTORIZED function.
 *
 * Term j goes to running value j mod 16, and those are then combined pairwise. So the order does
 * not depend on the width of the CPU's vectors, and trailing zeros change no bit of a sum. */
#ifndef RF_KERNELS_CPU_REDUCE_ROW_FOLD_H
#define RF_KERNELS_CPU_REDUCE_ROW_FOLD_H

#include <math.h>
#include <stddef.h>

#define RF_FOLD_LANES 16

/* Promises that the turns of the loop that follows are independent. */
#define RF_INDEPENDENT _Pragma("omp simd")

/* NOLINTBEGIN(bugprone-macro-parentheses): j is declared */
#define RF_FOLD_(start, combine, j, count, ...)                                \
    __extension__({                                                            \
        element lanes_[RF_FOLD_LANES];                                         \
        size_t count_ = (count), at_ = 0;                                      \
        for (size_t lane_ = 0; lane_ < RF_FOLD_LANES; lane_++)                 \
            lanes_[lane_] = (start);                                           \
        for (; at_ + RF_FOLD_LANES <= count_; at_ += RF_FOLD_LANES) {          \
            RF_INDEPENDENT                                                     \
            for (size_t lane_ = 0; lane_ < RF_FOLD_LANES; lane_++) {           \
                size_t j = at_ + lane_;                                        \
                element term_ = (__VA_ARGS__);                                 \
                lanes_[lane_] = combine(lanes_[lane_], term_);                 \
            }                                                                  \
        }                                                                      \
        for (size_t j = at_; j < count_; j++) {                                \
            element term_ = (__VA_ARGS__);                                     \
            lanes_[j - at_] = combine(lanes_[j - at_], term_);                 \
        }                                                                      \
        RF_HALVE_(combine, 8);                                                 \
        RF_HALVE_(combine, 4);                                                 \
        combine(combine(lanes_[0], lanes_[2]), combine(lanes_[1], lanes_[3])); \
    })
#define RF_HALVE_(combine, half)                    \
    RF_INDEPENDENT                                  \
    for (size_t lane_ = 0; lane_ < (half); lane_++) \
    lanes_[lane_] = combine(lanes_[lane_], lanes_[lane_ + (half)])
/* NOLINTEND(bugprone-macro-parentheses) */

#define RF_PLUS_(a, b) ((a) + (b))
#define RF_LARGER_(a, b) ((b) > (a) ? (b) : (a))

/* Of an expression in j, for 0 <= j < count, which is evaluated once for each and may store what it
 * finds. The maximum passes over NaNs. */
#define RF_ROW_SUM(j, count, ...) RF_FOLD_(0, RF_PLUS_, j, count, __VA_ARGS__)
#define RF_ROW_MAX(j, count, ...) RF_FOLD_(-INFINITY, RF_LARGER_, j, count, __VA_ARGS__)

#endif
