/* Drawing the negative classes of a sampled softmax or of noise-contrastive estimation. A sampler
 * gives its candidates, and how often each true class and each candidate is expected among them. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "kernels/common/philox.h"
#include "kernels/cpu/index/id_map.h"
#include "ops/array/gather.h"
#include "ops/shape.h"

typedef struct {
    int64_t num_true, num_sampled, range_max, seed, seed2;
    bool unique;
} sampler_attrs;

static const rf_attr_def sampler_attr_defs[] = {
    RF_REQUIRED(sampler_attrs, num_true, INT),
    RF_REQUIRED(sampler_attrs, num_sampled, INT),
    RF_REQUIRED(sampler_attrs, range_max, INT),
    RF_REQUIRED(sampler_attrs, unique, BOOL),
    RF_DEFAULT(sampler_attrs, seed, INT, 0),
    RF_DEFAULT(sampler_attrs, seed2, INT, 0),
    { 0 },
};

static const rf_op_def op_uniform;

static rf_status check_true_classes(const rf_infer_args *args)
{
    int64_t count = ((const sampler_attrs *)args->attrs)->num_true;
    if (count < 1)
        return rf_error(RF_ERR_ARGUMENT, "num_true is %" PRId64 ", expected at least 1", count);
    return rf_check_input_shape(RF_SHAPE(RF_UNKNOWN, count), args, 0);
}

/* ---- The samplers ---- */

static rf_status infer_sampler(const rf_infer_args *args)
{
    const sampler_attrs *attrs = args->attrs;
    RF_TRY(check_true_classes(args));
    if (args->n_in > 1)
        RF_TRY(rf_check_input_shape(RF_SHAPE(3), args, 1));
    if (attrs->num_sampled < 1 || attrs->range_max < (attrs->unique ? attrs->num_sampled : 1))
        return rf_error(RF_ERR_ARGUMENT, "cannot draw %" PRId64 "%s classes out of %" PRId64,
                        attrs->num_sampled, attrs->unique ? " different" : "", attrs->range_max);
    args->out[0] = (rf_tensor){ RF_INT64, RF_SHAPE(attrs->num_sampled), NULL };
    args->out[1] = (rf_tensor){ RF_FLOAT32, args->in[0].shape, NULL };
    args->out[2] = (rf_tensor){ RF_FLOAT32, args->out[0].shape, NULL };
    return RF_OK;
}

typedef struct {
    uint64_t seed, seed2, next; /* `next` counts halves of Philox's 128-bit samples */
} stream;

static uint64_t next_bits(stream *s)
{
    uint32_t words[4];
    rf_philox_at(s->next / 2, s->seed2, s->seed, words);
    const uint32_t *half = words + s->next++ % 2 * 2;
    return (uint64_t)half[1] << 32 | half[0];
}

/* With the log-uniform sampler, class k has a probability of log((k + 2) / (k + 1)), over the log
 * of range + 1. That suits classes which are sorted by how common they are. */
static int64_t draw(const rf_op_def *def, stream *s, uint64_t range)
{
    uint64_t bits = next_bits(s);
    if (def != &op_uniform) {
        double uniform = rf_uniform_double((uint32_t)bits, (uint32_t)(bits >> 32));
        return (int64_t)(((uint64_t)exp(uniform * log1p((double)range)) - 1) % range);
    }
    while (bits < (0 - range) % range) /* these would favour some classes */
        bits = next_bits(s);
    return (int64_t)(bits % range);
}

static void set_expected_counts(const rf_kernel_args *args, const rf_tensor *classes, int64_t tries,
                                float *counts)
{
    const sampler_attrs *attrs = args->attrs;
    double range = (double)attrs->range_max, n = (double)tries;
    for (size_t i = 0, count = rf_tensor_count(classes); i < count; i++) {
        double k = (double)rf_tensor_int(classes, i);
        double p = args->def == &op_uniform ? 1 / range : log1p(1 / (k + 1)) / log1p(range);
        counts[i] = (float)(tries == attrs->num_sampled ? n * p : -expm1(n * log1p(-p)));
    }
}

static size_t sampler_scratch_bytes(const rf_kernel_args *args)
{
    return rf_id_map_bytes(rf_tensor_count(args->out));
}

static rf_status compute_sampler(const rf_kernel_args *args)
{
    const sampler_attrs *attrs = args->attrs;
    RF_TRY(rf_indices_check(&args->in[0], attrs->range_max, "class"));
    const int64_t *state =
        args->n_in > 1 ? args->in[1].data : (const int64_t[]){ attrs->seed, attrs->seed2, 0 };
    /* TensorFlow reserves twice as many samples for a candidate as for other random elements. */
    stream s = { (uint64_t)state[0], (uint64_t)state[1], 4 * (uint64_t)state[2] };
    rf_id_map seen = rf_id_map_empty(args->scratch, (size_t)attrs->num_sampled);
    int64_t *candidates = args->out[0].data, tries = 0;
    for (size_t drawn = 0; drawn < (size_t)attrs->num_sampled; tries++) {
        candidates[drawn] = draw(args->def, &s, (uint64_t)attrs->range_max);
        drawn += !attrs->unique || rf_id_map_number(&seen, candidates[drawn]) == drawn;
    }
    set_expected_counts(args, &args->in[0], tries, args->out[1].data);
    set_expected_counts(args, &args->out[0], tries, args->out[2].data);
    return RF_OK;
}

#define SAMPLER(def, op_name)                                                  \
    static const rf_op_def def = {                                             \
        .name = (op_name),                                                     \
        .inputs = { { "true_classes", NULL, RF_ONLY(RF_INT64), 0 },            \
                    { "state", NULL, RF_ONLY(RF_INT64), RF_INPUT_OPTIONAL } }, \
        .n_outputs = 3,                                                        \
        .attrs = sampler_attr_defs,                                            \
        .attrs_size = sizeof(sampler_attrs),                                   \
        .flags = RF_OP_RANDOM,                                                 \
        .infer = infer_sampler,                                                \
        .scratch_bytes = sampler_scratch_bytes,                                \
        .compute = compute_sampler,                                            \
    };                                                                         \
    RF_REGISTER_OP(def)

SAMPLER(op_uniform, "UniformCandidateSampler")
SAMPLER(op_log_uniform, "LogUniformCandidateSampler")

/* ---- ComputeAccidentalHits: for each true class that is a candidate too, its example, its last
 * place among the candidates, and what to add to that logit to rule it out ---- */

static rf_status infer_hits(const rf_infer_args *args)
{
    RF_TRY(check_true_classes(args));
    args->out[0] = (rf_tensor){ RF_INT32, RF_SHAPE(RF_UNKNOWN), NULL };
    args->out[1] = (rf_tensor){ RF_INT64, RF_SHAPE(RF_UNKNOWN), NULL };
    args->out[2] = (rf_tensor){ RF_FLOAT32, RF_SHAPE(RF_UNKNOWN), NULL };
    return rf_check_input_shape(RF_SHAPE(RF_UNKNOWN), args, 1);
}

static size_t count_classes(const rf_kernel_args *args)
{
    return rf_tensor_count(&args->in[0]) + rf_tensor_count(&args->in[1]);
}

static size_t hits_scratch_bytes(const rf_kernel_args *args)
{
    return rf_tensor_bytes(&args->in[1]) + rf_id_map_bytes(count_classes(args));
}

static rf_status compute_hits(const rf_kernel_args *args)
{
    const rf_tensor *classes = &args->in[0], *candidates = &args->in[1];
    size_t n_candidates = rf_tensor_count(candidates), hits = 0;
    int64_t *places = args->scratch; /* by a class's number in the map */
    rf_id_map map = rf_id_map_empty(places + n_candidates, count_classes(args));
    for (size_t i = 0; i < n_candidates; i++)
        places[rf_id_map_number(&map, rf_tensor_int(candidates, i))] = (int64_t)i;
    size_t distinct = map.count;
    for (size_t i = 0, count = rf_tensor_count(classes); i < count; i++) {
        size_t number = rf_id_map_number(&map, rf_tensor_int(classes, i));
        if (number >= distinct)
            continue;
        RF_TRY(rf_index_store(&args->out[0], hits, (int64_t)i / classes->shape.dims[1]));
        ((int64_t *)args->out[1].data)[hits] = places[number];
        ((float *)args->out[2].data)[hits++] = -FLT_MAX;
    }
    for (size_t i = 0; i < args->n_out; i++)
        args->out[i].shape.dims[0] = (int64_t)hits;
    return RF_OK;
}

static const rf_op_def op_hits = {
    .name = "ComputeAccidentalHits",
    .inputs = { { "true_classes", NULL, RF_ONLY(RF_INT64), 0 },
                { "sampled_candidates", NULL, RF_ONLY(RF_INT64), 0 } },
    .n_outputs = 3,
    .attrs =
        (const rf_attr_def[]){
            RF_REQUIRED(sampler_attrs, num_true, INT), RF_IGNORED(seed), RF_IGNORED(seed2), { 0 } },
    .attrs_size = sizeof(sampler_attrs),
    .infer = infer_hits,
    .most_rows = rf_count_input_0,
    .scratch_bytes = hits_scratch_bytes,
    .compute = compute_hits,
};
RF_REGISTER_OP(op_hits)
