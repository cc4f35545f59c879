#include "kernels/cpu/elementwise/optimizer_update.h"

#include <tgmath.h>

#include "base/threads.h"
#include "kernels/cpu/blocks.h"
#include "kernels/cpu/denormals.h"
#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/vectorize.h"

/* ---- The rules ---- */

/* Updates `count` elements from `at` on, by the gradient from `from` on. */
typedef void update_step(const rf_update *update, size_t at, size_t from, size_t count);

#define SCALAR(name) ((element)update->scalars[RF_UPDATE_##name])
#define SLOT(index) ((element *)update->slots[index] + at)
#define FOR_DTYPES(SET, ...)                                                \
    RF_FOR_##SET(update->dtype, {                                           \
        element *w = (element *)update->variable + at;                      \
        const element *gradient = (const element *)update->gradient + from; \
        element rate = SCALAR(RATE);                                        \
        __VA_ARGS__                                                         \
    })
#define FOR_FLOATS(...) FOR_DTYPES(FLOATS, __VA_ARGS__)
#define FOR_INEXACT(...) FOR_DTYPES(INEXACT, __VA_ARGS__)

RF_VECTORIZED static void step_gradient_descent(const rf_update *update, size_t at, size_t from,
                                                size_t count)
{
    FOR_INEXACT({
        for (size_t i = 0; i < count; i++)
            w[i] -= gradient[i] * rate;
    });
}

RF_VECTORIZED static void step_momentum(const rf_update *update, size_t at, size_t from,
                                        size_t count)
{
    bool nesterov = update->nesterov;
    FOR_INEXACT({
        element *velocity = SLOT(0), momentum = SCALAR(MOMENTUM);
        for (size_t i = 0; i < count; i++) {
            element g = gradient[i];
            element v = velocity[i] * momentum + g;
            velocity[i] = v;
            w[i] -= nesterov ? g * rate + v * momentum * rate : v * rate;
        }
    });
}

RF_VECTORIZED static void step_keras_momentum(const rf_update *update, size_t at, size_t from,
                                              size_t count)
{
    bool nesterov = update->nesterov;
    FOR_FLOATS({
        element *velocity = SLOT(0), momentum = SCALAR(MOMENTUM);
        for (size_t i = 0; i < count; i++) {
            element step = gradient[i] * rate;
            element v = velocity[i] * momentum - step;
            velocity[i] = v;
            w[i] += nesterov ? v * momentum - step : v;
        }
    });
}

RF_VECTORIZED static void step_adagrad(const rf_update *update, size_t at, size_t from,
                                       size_t count)
{
    bool keeps_slots = update->keeps_slots;
    FOR_INEXACT({
        element *squares = SLOT(0), epsilon = SCALAR(EPSILON);
        for (size_t i = 0; i < count; i++) {
            element g = gradient[i];
            element sum = keeps_slots ? squares[i] : squares[i] + g * g;
            squares[i] = sum;
            w[i] -= g * rate / (sqrt(sum) + epsilon);
        }
    });
}

RF_VECTORIZED static void step_rms_prop(const rf_update *update, size_t at, size_t from,
                                        size_t count)
{
    FOR_INEXACT({
        element *square = SLOT(0), *velocity = SLOT(1);
        element rho = SCALAR(RHO), momentum = SCALAR(MOMENTUM), epsilon = SCALAR(EPSILON);
        for (size_t i = 0; i < count; i++) {
            element g = gradient[i];
            element s = square[i] + (g * g - square[i]) * (1 - rho);
            element v = velocity[i] * momentum + g * rate / sqrt(s + epsilon);
            square[i] = s;
            velocity[i] = v;
            w[i] -= v;
        }
    });
}

RF_VECTORIZED static void step_centered_rms_prop(const rf_update *update, size_t at, size_t from,
                                                 size_t count)
{
    FOR_FLOATS({
        element *mean = SLOT(0), *square = SLOT(1), *velocity = SLOT(2);
        element rho = SCALAR(RHO), momentum = SCALAR(MOMENTUM), epsilon = SCALAR(EPSILON);
        for (size_t i = 0; i < count; i++) {
            element g = gradient[i];
            element m = mean[i] + (g - mean[i]) * (1 - rho);
            element s = square[i] + (g * g - square[i]) * (1 - rho);
            element variance = s - m * m; /* which rounding takes below zero if g is steady */
            element v =
                velocity[i] * momentum + g * rate / sqrt((variance < 0 ? 0 : variance) + epsilon);
            mean[i] = m;
            square[i] = s;
            velocity[i] = v;
            w[i] -= v;
        }
    });
}

RF_VECTORIZED static void step_adam(const rf_update *update, size_t at, size_t from, size_t count)
{
    bool nesterov = update->nesterov;
    FOR_INEXACT({
        element *mean = SLOT(0), *square = SLOT(1);
        element beta1 = SCALAR(MOMENTUM), beta2 = SCALAR(RHO), epsilon = SCALAR(EPSILON);
        element decay = rate * SCALAR(WEIGHT_DECAY);
        element unbiased = rate * sqrt(1 - SCALAR(RHO_POWER)) / (1 - SCALAR(MOMENTUM_POWER));
        for (size_t i = 0; i < count; i++) {
            element g = gradient[i];
            element m = mean[i] + (g - mean[i]) * (1 - beta1);
            element v = square[i] + (g * g - square[i]) * (1 - beta2);
            element direction = nesterov ? g * (1 - beta1) + beta1 * m : m;
            mean[i] = m;
            square[i] = v;
            w[i] -= w[i] * decay + direction * unbiased / (sqrt(v) + epsilon);
        }
    });
}

RF_VECTORIZED static void step_amsgrad(const rf_update *update, size_t at, size_t from,
                                       size_t count)
{
    FOR_FLOATS({
        element *mean = SLOT(0), *square = SLOT(1), *most = SLOT(2);
        element beta1 = SCALAR(MOMENTUM), beta2 = SCALAR(RHO), epsilon = SCALAR(EPSILON);
        element unbiased = rate * sqrt(1 - SCALAR(RHO_POWER)) / (1 - SCALAR(MOMENTUM_POWER));
        for (size_t i = 0; i < count; i++) {
            element g = gradient[i];
            mean[i] += (g - mean[i]) * (1 - beta1);
            square[i] += (g * g - square[i]) * (1 - beta2);
            most[i] = RF_MAX(most[i], square[i]);
            w[i] -= mean[i] * unbiased / (sqrt(most[i]) + epsilon);
        }
    });
}

/* Given ROOT(x) as x to the power of minus the rate's power. */
#define FTRL_LOOP(ROOT)                                                            \
    for (size_t i = 0; i < count; i++) {                                           \
        element g = gradient[i];                                                   \
        element sum = squares[i] + g * g, root = ROOT(sum);                        \
        element growth = (root - ROOT(squares[i])) / rate;                         \
        element z = linear[i] + (g + 2 * shrinkage * w[i] - growth * w[i]);        \
        squares[i] = sum;                                                          \
        linear[i] = z;                                                             \
        w[i] = fabs(z) <= l1 ? 0 : (copysign(l1, z) - z) / (root / rate + 2 * l2); \
    }
#define ANY_ROOT(x) pow(x, -power)

RF_VECTORIZED static void step_ftrl(const rf_update *update, size_t at, size_t from, size_t count)
{
    FOR_FLOATS({
        element *squares = SLOT(0), *linear = SLOT(1), power = SCALAR(RATE_POWER);
        element l1 = SCALAR(L1), l2 = SCALAR(L2), shrinkage = SCALAR(L2_SHRINKAGE);
        if (rate == 0) /* where a schedule may end */
            return;
        if (power == (element)-0.5) {
            FTRL_LOOP(sqrt)
        } else {
            FTRL_LOOP(ANY_ROOT)
        }
    });
}

static update_step *const steps[] = {
    [RF_GRADIENT_DESCENT] = step_gradient_descent,
    [RF_MOMENTUM] = step_momentum,
    [RF_KERAS_MOMENTUM] = step_keras_momentum,
    [RF_ADAGRAD] = step_adagrad,
    [RF_RMS_PROP] = step_rms_prop,
    [RF_CENTERED_RMS_PROP] = step_centered_rms_prop,
    [RF_ADAM] = step_adam,
    [RF_AMSGRAD] = step_amsgrad,
    [RF_FTRL] = step_ftrl,
};

/* ---- Running them ---- */

static void update_block(const void *context, size_t first, size_t count)
{
    const rf_update *update = context;
    rf_float_mode mode = rf_flush_denormals();
    steps[update->rule](update, first, first, count);
    rf_float_mode_set(mode);
}

void rf_update_elements(const rf_update *update, size_t count, int threads)
{
    rf_for_blocks(threads, count, RF_BLOCK_ELEMENTS, update_block, update);
}

/* Rows of a large table are far apart, so we ask for them before their turn. */
#define PREFETCH_ROWS 8
#define PREFETCH_BYTES 512 /* of a row; the hardware follows a longer one by itself */

typedef struct {
    const rf_update *update;
    const rf_tensor *indices;
    size_t width, lanes;
} rows_job;

static void prefetch_row(const rows_job *job, size_t row)
{
    const rf_update *update = job->update;
    size_t bytes = job->width * rf_dtype_size(update->dtype), first = row * bytes;
    for (size_t at = first; at < first + RF_MIN(bytes, PREFETCH_BYTES); at += RF_ALIGNMENT) {
        __builtin_prefetch((char *)update->variable + at, 1);
        for (size_t k = 0; k < RF_MAX_SLOTS && update->slots[k]; k++)
            __builtin_prefetch((char *)update->slots[k] + at, 1);
    }
}

/* A row belongs to one lane, so repeats of it keep their order. */
static void update_lane(const void *context, size_t lane)
{
    const rows_job *job = context;
    size_t count = rf_tensor_count(job->indices);
    rf_float_mode mode = rf_flush_denormals();
    for (size_t i = 0; i < count; i++) {
        size_t ahead = (size_t)rf_tensor_int(job->indices, RF_MIN(i + PREFETCH_ROWS, count - 1));
        size_t row = (size_t)rf_tensor_int(job->indices, i);
        if (ahead % job->lanes == lane)
            prefetch_row(job, ahead);
        if (row % job->lanes == lane)
            steps[job->update->rule](job->update, row * job->width, i * job->width, job->width);
    }
    rf_float_mode_set(mode);
}

void rf_update_rows(const rf_update *update, const rf_tensor *indices, size_t width, int threads)
{
    size_t blocks = rf_tensor_count(indices) * width / RF_BLOCK_ELEMENTS;
    rows_job job = { update, indices, width, RF_MAX(RF_MIN((size_t)threads, blocks), 1) };
    if (width)
        rf_parallel_for(threads, job.lanes, update_lane, &job);
}
