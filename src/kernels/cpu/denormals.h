/* Counts denormal numbers as zero for a while, as TensorFlow's kernels do. Decaying state and dying
 * gradients end up among them, and some CPUs take a hundred cycles for each.
 *
 * The mode belongs to the thread, so each work item sets it. */
#ifndef RF_KERNELS_CPU_DENORMALS_H
#define RF_KERNELS_CPU_DENORMALS_H

#include <stdint.h>

typedef uint64_t rf_float_mode;

#if defined(__x86_64__)
#include <xmmintrin.h>

#define RF_FLUSH_DENORMALS 0x8040U /* MXCSR's flush-to-zero and denormals-are-zero */

static inline rf_float_mode rf_float_mode_get(void)
{
    return _mm_getcsr();
}

static inline void rf_float_mode_set(rf_float_mode mode)
{
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
#define RF_FLUSH_DENORMALS (1U << 24) /* FPCR's FZ */

static inline rf_float_mode rf_float_mode_get(void)
{
    rf_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void rf_float_mode_set(rf_float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#error "rankflow runs on x86-64 and AArch64"
#endif

/* Returns the mode to set again afterwards. */
static inline rf_float_mode rf_flush_denormals(void)
{
    rf_float_mode mode = rf_float_mode_get();
    rf_float_mode_set(mode | RF_FLUSH_DENORMALS);
    return mode;
}

#endif
