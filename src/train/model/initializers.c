#include "train/model/initializers.h"

#include <math.h>

typedef struct {
    const rf_setting *settings;
    double gain; /* the row's */
    double fan_in;
    int64_t seed;
} request;

typedef struct {
    rf_variant variant;
    rf_initializer (*make)(const request *r);
    double gain;
} initializer_type;

static double number(const request *r, const char *key)
{
    return rf_setting_get(r->settings, key)->number;
}

static rf_initializer fixed(const request *r)
{
    return rf_init_constant(r->gain);
}

static rf_initializer constant(const request *r)
{
    return rf_init_constant(number(r, "value"));
}

static rf_initializer uniform(const request *r)
{
    return rf_init_uniform(number(r, "minval"), number(r, "maxval"), r->seed);
}

static rf_initializer normal(const request *r)
{
    return rf_init_normal(number(r, "mean"), number(r, "stddev"), r->seed);
}

static rf_initializer truncated_normal(const request *r)
{
    return rf_init_truncated_normal(number(r, "mean"), number(r, "stddev"), r->seed);
}

static rf_initializer glorot_uniform(const request *r)
{
    return rf_init_glorot_uniform(r->seed);
}

static rf_initializer glorot_normal(const request *r)
{
    return rf_init_glorot_normal(r->seed);
}

static rf_initializer orthogonal(const request *r)
{
    return rf_init_orthogonal(number(r, "gain"), r->seed);
}

/* These two have the variance gain / fan_in. */
static rf_initializer scaled_uniform(const request *r)
{
    double limit = sqrt(3 * r->gain / r->fan_in);
    return rf_init_uniform(-limit, limit, r->seed);
}

static rf_initializer scaled_normal(const request *r)
{
    const double stddev_after_truncation = 0.87962566103423978; /* of a unit normal, at ±2 */
    return rf_init_truncated_normal(0, sqrt(r->gain / r->fan_in) / stddev_after_truncation,
                                    r->seed);
}

static const rf_key constant_keys[] = {
    { "value", rf_check_number, "0", RF_ANY_FLOAT },
    { 0 },
};

static const rf_key uniform_keys[] = {
    { "minval", rf_check_number, "-0.05", RF_ANY_FLOAT },
    { "maxval", rf_check_number, "0.05", RF_ANY_FLOAT },
    { 0 },
};

static const rf_key normal_keys[] = {
    { "mean", rf_check_number, "0", RF_ANY_FLOAT },
    { "stddev", rf_check_number, "0.05", .max = FLT_MAX },
    { 0 },
};

static const rf_key orthogonal_keys[] = {
    { "gain", rf_check_number, "1", RF_ANY_FLOAT },
    { 0 },
};

static const initializer_type types[] = {
    { { "zeros", NULL }, fixed, 0 },
    { { "ones", NULL }, fixed, 1 },
    { { "constant", constant_keys }, constant, 0 },
    { { "random_uniform", uniform_keys }, uniform, 0 },
    { { "random_normal", normal_keys }, normal, 0 },
    { { "truncated_normal", normal_keys }, truncated_normal, 0 },
    { { "glorot_uniform", NULL }, glorot_uniform, 0 },
    { { "glorot_normal", NULL }, glorot_normal, 0 },
    { { "he_uniform", NULL }, scaled_uniform, 2 },
    { { "he_normal", NULL }, scaled_normal, 2 },
    { { "lecun_uniform", NULL }, scaled_uniform, 1 },
    { { "lecun_normal", NULL }, scaled_normal, 1 },
    { { "orthogonal", orthogonal_keys }, orthogonal, 0 },
};

const rf_choices rf_initializer_types = { RF_ROWS(types), .tag = "type" };

rf_initializer rf_initializer_from(const rf_setting *settings, rf_shape shape, int64_t seed)
{
    const initializer_type *type = settings->row;
    double fan_in = (double)shape.dims[0]; /* all axes but the last, or a vector's only one */
    for (int axis = 1; axis < shape.rank - 1; axis++)
        fan_in *= (double)shape.dims[axis];
    return type->make(&(request){ settings, type->gain, fan_in, seed });
}
