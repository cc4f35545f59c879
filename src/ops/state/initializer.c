#include <math.h>

#include "kernels/cpu/random/random.h"
#include "ops/random/orthogonal.h"
#include "ops/state/variable.h"

enum {
    CONSTANT,
    UNIFORM,
    NORMAL,
    TRUNCATED_NORMAL,
    GLOROT_UNIFORM,
    GLOROT_NORMAL,
    ORTHOGONAL
};

/* The last two parameters of any kind: see rf_init_with_ones(). */
enum {
    FIRST_ONE = 2,
    END_OF_ONES
};

/* The standard deviation of a unit normal that is cut at -2 and 2. */
#define TRUNCATED_STDDEV 0.87962566103423978

rf_initializer rf_init_constant(double value)
{
    return (rf_initializer){ CONSTANT, { value }, RF_NO_SEED };
}

rf_initializer rf_init_uniform(double low, double high, int64_t seed)
{
    return (rf_initializer){ UNIFORM, { low, high }, seed };
}

rf_initializer rf_init_normal(double mean, double stddev, int64_t seed)
{
    return (rf_initializer){ NORMAL, { mean, stddev }, seed };
}

rf_initializer rf_init_truncated_normal(double mean, double stddev, int64_t seed)
{
    return (rf_initializer){ TRUNCATED_NORMAL, { mean, stddev }, seed };
}

rf_initializer rf_init_glorot_uniform(int64_t seed)
{
    return (rf_initializer){ GLOROT_UNIFORM, { 0 }, seed };
}

rf_initializer rf_init_glorot_normal(int64_t seed)
{
    return (rf_initializer){ GLOROT_NORMAL, { 0 }, seed };
}

rf_initializer rf_init_orthogonal(double gain, int64_t seed)
{
    return (rf_initializer){ ORTHOGONAL, { gain }, seed };
}

rf_initializer rf_init_with_ones(rf_initializer initializer, int64_t first, int64_t end)
{
    initializer.parameters[FIRST_ONE] = (double)first;
    initializer.parameters[END_OF_ONES] = (double)end;
    return initializer;
}

/* 2 / (fan_in + fan_out). The last two axes are in and out, and any before them a filter's. */
static double glorot_variance(rf_shape shape)
{
    double fans = shape.rank == 1 ? 2 * (double)shape.dims[0] : 2;
    if (shape.rank >= 2)
        fans = (double)(shape.dims[shape.rank - 2] + shape.dims[shape.rank - 1]);
    for (int i = 0; i < shape.rank - 2; i++)
        fans *= (double)shape.dims[i];
    return 2 / fmax(fans, 2);
}

/* Gives a Glorot initializer as the plain one that it is for the shape. */
static rf_initializer resolve(rf_initializer initializer, rf_shape shape)
{
    double variance = glorot_variance(shape);
    if (initializer.kind == GLOROT_UNIFORM)
        return rf_init_uniform(-sqrt(3 * variance), sqrt(3 * variance), initializer.seed);
    if (initializer.kind == GLOROT_NORMAL)
        return rf_init_truncated_normal(0, sqrt(variance) / TRUNCATED_STDDEV, initializer.seed);
    return initializer;
}

static rf_status refuse_kind(void)
{
    return rf_error(RF_ERR_ARGUMENT, "not an initializer from rf_init_*()");
}

static rf_value draw(rf_graph *g, rf_initializer initializer, rf_dtype dtype, rf_shape shape)
{
    if (initializer.kind == GLOROT_UNIFORM && !rf_dtype_in(dtype, RF_FLOATS))
        return rf_graph_fail(g, rf_error(RF_ERR_TYPE, "Glorot initializers need floats, not %s",
                                         rf_dtype_name(dtype)));
    initializer = resolve(initializer, shape);
    const double *p = initializer.parameters;
    switch (initializer.kind) {
    case CONSTANT:
        return rf_fill(g, shape, rf_scalar(g, dtype, p[0]));
    case UNIFORM:
        return rf_random_uniform(g, dtype, shape, p[0], p[1], initializer.seed);
    case NORMAL:
        return rf_random_normal(g, dtype, shape, p[0], p[1], initializer.seed);
    case TRUNCATED_NORMAL:
        return rf_truncated_normal(g, dtype, shape, p[0], p[1], initializer.seed);
    case ORTHOGONAL:
        return rf_scale(
            g, rf_orthonormalize(g, rf_random_normal(g, dtype, shape, 0, 1, initializer.seed)),
            p[0]);
    default:
        return rf_graph_fail(g, refuse_kind());
    }
}

rf_value rf_initial_value(rf_graph *g, rf_initializer initializer, rf_dtype dtype, rf_shape shape)
{
    rf_value drawn = draw(g, initializer, dtype, shape);
    double first = initializer.parameters[FIRST_ONE], end = initializer.parameters[END_OF_ONES];
    if (end <= first)
        return drawn;
    rf_value index = rf_range(g, RF_INT64, 0, (double)shape.dims[0], 1);
    rf_value has_begun = rf_greater_equal(g, index, rf_scalar(g, RF_INT64, first));
    rf_value is_one = rf_logical_and(g, has_begun, rf_less(g, index, rf_scalar(g, RF_INT64, end)));
    return rf_select(g, is_one, rf_scalar(g, dtype, 1), drawn);
}

rf_status rf_initial_rows(rf_initializer initializer, int64_t width, rf_table_form *form)
{
    static const rf_distribution distributions[] = {
        [UNIFORM] = RF_UNIFORM, [NORMAL] = RF_NORMAL, [TRUNCATED_NORMAL] = RF_TRUNCATED_NORMAL
    };
    initializer = resolve(initializer, RF_SHAPE(width, width));
    if (initializer.kind == ORTHOGONAL)
        return rf_error(RF_ERR_ARGUMENT, "rows that are made one by one cannot be orthogonal");
    if ((size_t)initializer.kind >= RF_LENGTH(distributions))
        return refuse_kind();
    const double *p = initializer.parameters;
    form->distribution = distributions[initializer.kind];
    form->shift = p[0];
    form->scale = initializer.kind == UNIFORM ? p[1] - p[0] : p[1];
    if (isfinite((float)form->shift) && isfinite((float)form->scale) && form->scale >= 0)
        return RF_OK;
    return rf_error(RF_ERR_ARGUMENT, "%g and %g do not describe random numbers", p[0], p[1]);
}
