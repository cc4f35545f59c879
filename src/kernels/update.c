#include "kernels/update.h"

#include <tgmath.h>

#include "kernels/blocks.h"
#include "kernels/dispatch.h"
#include "kernels/vectorize.h"

#if defined(__x86_64__)
#include <xmmintrin.h>

#define FLUSH_DENORMALS 0x8040U /* MXCSR's flush-to-zero and denormals-are-zero */

static uint64_t get_float_mode(void)
{
    return _mm_getcsr();
}

static void set_float_mode(uint64_t mode)
{
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
#define FLUSH_DENORMALS (1U << 24) /* FPCR's FZ */

static uint64_t get_float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#error "rankflow runs on x86-64 and AArch64"
#endif

RF_VECTORIZED static void step_gradient_descent(const rf_update *update, size_t first, size_t end)
{
    RF_FOR_FLOATS(update->dtype, {
        element *w = update->variable;
        const element *g = update->gradient;
        element rate = (element)update->rate;
        for (size_t i = first; i < end; i++)
            w[i] -= g[i] * rate;
    });
}

RF_VECTORIZED static void step_momentum(const rf_update *update, size_t first, size_t end)
{
    bool nesterov = update->nesterov;
    RF_FOR_FLOATS(update->dtype, {
        element *w = update->variable, *velocity = update->state[0];
        const element *gradient = update->gradient;
        element rate = (element)update->rate, momentum = (element)update->momentum;
        for (size_t i = first; i < end; i++) {
            element g = gradient[i];
            element v = velocity[i] * momentum + g;
            velocity[i] = v;
            w[i] -= nesterov ? g * rate + v * momentum * rate : v * rate;
        }
    });
}

RF_VECTORIZED static void step_adam(const rf_update *update, size_t first, size_t end)
{
    bool nesterov = update->nesterov;
    RF_FOR_FLOATS(update->dtype, {
        element *w = update->variable, *mean = update->state[0], *square = update->state[1];
        const element *gradient = update->gradient;
        element beta1 = (element)update->momentum, beta2 = (element)update->beta2;
        element epsilon = (element)update->epsilon;
        element rate = (element)update->rate * sqrt(1 - (element)update->beta2_power) /
                       (1 - (element)update->beta1_power);
        for (size_t i = first; i < end; i++) {
            element g = gradient[i];
            element m = mean[i] + (g - mean[i]) * (1 - beta1);
            element v = square[i] + (g * g - square[i]) * (1 - beta2);
            element direction = nesterov ? g * (1 - beta1) + beta1 * m : m;
            mean[i] = m;
            square[i] = v;
            w[i] -= direction * rate / (sqrt(v) + epsilon);
        }
    });
}

typedef struct {
    const rf_update *update;
    void (*step)(const rf_update *update, size_t first, size_t end);
} update_job;

/* The mode belongs to the thread, so each block sets it. */
static void update_block(const void *context, size_t first, size_t count)
{
    const update_job *job = context;
    uint64_t mode = get_float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    job->step(job->update, first, first + count);
    set_float_mode(mode);
}

static void run_update(update_job job, int threads)
{
    rf_for_blocks(threads, job.update->count, RF_BLOCK_ELEMENTS, update_block, &job);
}

void rf_update_gradient_descent(const rf_update *update, int threads)
{
    run_update((update_job){ update, step_gradient_descent }, threads);
}

void rf_update_momentum(const rf_update *update, int threads)
{
    run_update((update_job){ update, step_momentum }, threads);
}

void rf_update_adam(const rf_update *update, int threads)
{
    run_update((update_job){ update, step_adam }, threads);
}
