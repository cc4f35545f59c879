/* Learning-rate schedules, as ordinary float64 nodes. They have no state but the step. */
#include <inttypes.h>
#include <math.h>

#include "graph/graph.h"
#include "rankflow/training.h"

static rf_status check(double rate, const rf_tensor *step, const rf_rate_options *o)
{
    if (step->shape.rank > 0 || !rf_dtype_in(step->dtype, RF_REALS))
        return rf_error(RF_ERR_ARGUMENT, "the step is %s %s, expected a real scalar",
                        rf_dtype_name(step->dtype), rf_shape_text(step->shape).text);
    if (!isfinite(rate))
        return rf_error(RF_ERR_ARGUMENT, "the learning rate is %g", rate);
    if (o->warmup_steps < 0)
        return rf_error(RF_ERR_ARGUMENT, "warmup_steps is %" PRId64 ", expected at least 0",
                        o->warmup_steps);
    if ((unsigned)o->decay > RF_DECAY_COSINE)
        return rf_error(RF_ERR_ARGUMENT, "there is no decay %d", (int)o->decay);

    bool by_steps = o->decay == RF_DECAY_STEP, by_powers = o->decay == RF_DECAY_EXPONENTIAL;
    if ((by_powers || o->decay == RF_DECAY_COSINE) && o->decay_steps < 1)
        return rf_error(RF_ERR_ARGUMENT, "decay_steps is %" PRId64 ", expected at least 1",
                        o->decay_steps);
    if ((by_powers || by_steps) && !(o->decay_rate > 0 && isfinite(o->decay_rate)))
        return rf_error(RF_ERR_ARGUMENT, "decay_rate is %g, outside (0, inf)", o->decay_rate);
    if (!(o->alpha >= 0 && o->alpha <= 1))
        return rf_error(RF_ERR_ARGUMENT, "alpha is %g, outside [0, 1]", o->alpha);
    if (by_steps && (!o->boundaries || !o->n_boundaries))
        return rf_error(RF_ERR_ARGUMENT, "a decay by steps needs boundaries");
    return RF_OK;
}

static rf_value number(rf_graph *g, double value)
{
    return rf_scalar(g, RF_FLOAT64, value);
}

static rf_value boundaries_reached(rf_graph *g, rf_value step, const rf_rate_options *o)
{
    rf_tensor list = { RF_INT64, RF_SHAPE((int64_t)o->n_boundaries), (void *)o->boundaries };
    rf_value reached = rf_greater_equal(g, step, rf_cast(g, rf_constant(g, list), RF_FLOAT64));
    return rf_sum(g, rf_cast(g, reached, RF_FLOAT64));
}

/* How many times decay_steps have passed since the warm-up. */
static rf_value periods(rf_graph *g, rf_value step, const rf_rate_options *o)
{
    rf_value since = rf_shift(g, step, -(double)o->warmup_steps);
    since = rf_maximum(g, since, number(g, 0));
    return rf_divide(g, since, number(g, (double)o->decay_steps));
}

static rf_value decay_factor(rf_graph *g, rf_value step, const rf_rate_options *o)
{
    rf_value x = o->decay == RF_DECAY_STEP ? boundaries_reached(g, step, o) : periods(g, step, o);
    if (o->decay != RF_DECAY_COSINE) {
        x = o->staircase ? rf_floor(g, x) : x;
        return rf_pow(g, number(g, o->decay_rate), x);
    }
    rf_value wave = rf_cos(g, rf_scale(g, rf_minimum(g, x, number(g, 1)), M_PI));
    return rf_shift(g, rf_scale(g, rf_shift(g, wave, 1), (1 - o->alpha) / 2), o->alpha);
}

static rf_value warmup_factor(rf_graph *g, rf_value step, int64_t warmup_steps)
{
    rf_value taken = rf_shift(g, step, 1);
    rf_value fraction = rf_divide(g, taken, number(g, (double)warmup_steps));
    return rf_minimum(g, fraction, number(g, 1));
}

rf_value rf_scheduled_rate(rf_graph *g, double learning_rate, rf_value step,
                           const rf_rate_options *options)
{
    g = rf_graph_building(g);
    const rf_tensor *tensor = g ? rf_graph_tensor(g, step) : NULL;
    if (!tensor)
        return RF_NONE;
    rf_rate_options o;
    rf_status status = rf_options_read(options, &o, sizeof o);
    if (status == RF_OK)
        status = check(learning_rate, tensor, &o);
    if (status != RF_OK)
        return rf_graph_fail(g, status);

    /* Beside a variable, the nodes run at the start of a step wherever they were built. */
    rf_value rate = RF_NONE;
    rf_scope_name(g, "learning_rate");
    RF_WITH (rf_scope_colocate(g, step)) {
        rf_value now = rf_cast(g, step, RF_FLOAT64);
        rate = number(g, learning_rate);
        if (o.warmup_steps)
            rate = rf_multiply(g, rate, warmup_factor(g, now, o.warmup_steps));
        if (o.decay != RF_DECAY_NONE)
            rate = rf_multiply(g, rate, decay_factor(g, now, &o));
    }
    rf_scope_end(g);
    return rate;
}
