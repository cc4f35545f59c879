/* Drawing the negative classes of a sampled softmax or of noise-contrastive estimation. A sampler
 * gives its candidates, and how often each true class and each candidate is expected among them. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "kernels/common/philox.h"
#include "kernels/cpu/index/id_map.h"
#include "ops/array/gather.h"
#include "ops/shape.h"

#define MOST_TRIES 100000 /* for each candidate, of which some may be too rare ever to come up */

typedef struct {
    int64_t num_true, num_sampled, range_max, seed, seed2;
    bool unique;
    /* After the reserved ids, a class weighs its count in `unigrams`, raised to `distortion`. */
    rf_tensor unigrams;
    float distortion;
    int64_t num_reserved_ids;
} sampler_attrs;

#define SAMPLER_ATTR_DEFS                                                                     \
    RF_REQUIRED(sampler_attrs, num_true, INT), RF_REQUIRED(sampler_attrs, num_sampled, INT),  \
        RF_REQUIRED(sampler_attrs, range_max, INT), RF_REQUIRED(sampler_attrs, unique, BOOL), \
        RF_DEFAULT(sampler_attrs, seed, INT, 0), RF_DEFAULT(sampler_attrs, seed2, INT, 0)

static const rf_attr_def sampler_attr_defs[] = { SAMPLER_ATTR_DEFS, { 0 } };

static const rf_attr_def unigram_attr_defs[] = {
    SAMPLER_ATTR_DEFS,
    RF_FIXED(vocab_file, STRING, ""),
    RF_FIXED(num_shards, INT, 1),
    RF_FIXED(shard, INT, 0),
    RF_REQUIRED(sampler_attrs, unigrams, TENSOR),
    RF_DEFAULT(sampler_attrs, distortion, FLOAT, 1),
    RF_DEFAULT(sampler_attrs, num_reserved_ids, INT, 0),
    { 0 },
};

static const rf_op_def op_uniform, op_unigram;

static rf_status check_unigrams(const sampler_attrs *attrs)
{
    int64_t listed = rf_shape_count(attrs->unigrams.shape);
    if (attrs->unigrams.dtype != RF_FLOAT32 || attrs->num_reserved_ids < 0 ||
        attrs->range_max > INT32_MAX || attrs->range_max - listed != attrs->num_reserved_ids)
        return rf_error(RF_ERR_ARGUMENT,
                        "range_max is %" PRId64 ", but there are %" PRId64
                        " reserved ids and %" PRId64 " unigrams",
                        attrs->range_max, attrs->num_reserved_ids, listed);
    return RF_OK;
}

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
    return args->def == &op_unigram ? check_unigrams(attrs) : RF_OK;
}

typedef struct {
    uint64_t seed, seed2, next; /* `next` counts 32-bit words */
} stream;

static uint32_t next_word(stream *s)
{
    uint32_t words[4];
    rf_philox_at(s->next / 4, s->seed2, s->seed, words);
    return words[s->next++ % 4];
}

/* In [0, range), from one word or two. */
static uint64_t next_below(stream *s, uint64_t range, bool two_words)
{
    uint64_t bits, surplus = ((two_words ? 0 : (uint64_t)1 << 32) - range) % range;
    do { /* the surplus would favour some results */
        bits = next_word(s);
        bits |= two_words ? (uint64_t)next_word(s) << 32 : 0;
    } while (bits < surplus);
    return bits % range;
}

/* ---- Given weights, by Walker's alias method: each class has an equal slot, and shares it with
 * at most one other ---- */

typedef struct {
    double own; /* its part of the slot */
    float weight;
    int32_t other;
    int32_t next; /* in the stack of those with too little for a slot, or in that of the rest */
} slot;

typedef struct {
    slot *slots; /* by class */
    double total;
} alias_table;

static void push(slot *slots, int32_t tops[2], int32_t class)
{
    int32_t *top = &tops[slots[class].own >= 1];
    slots[class].next = *top;
    *top = class;
}

static rf_status weigh_classes(const sampler_attrs *attrs, alias_table *table)
{
    const float *counts = attrs->unigrams.data;
    int64_t possible = 0;
    for (int32_t i = 0; i < attrs->range_max; i++) {
        int64_t listed = i - attrs->num_reserved_ids;
        float weight = listed < 0 ? 0 : powf(counts[listed], attrs->distortion);
        if (!(weight >= 0 && weight <= FLT_MAX))
            return rf_error(RF_ERR_ARGUMENT, "class %d has a weight of %g", i, weight);
        table->slots[i] = (slot){ .weight = weight, .other = i };
        table->total += weight;
        possible += weight > 0;
    }
    if (possible < (attrs->unique ? attrs->num_sampled : 1))
        return rf_error(RF_ERR_ARGUMENT, "only %" PRId64 " classes have a weight above 0",
                        possible);
    return RF_OK;
}

/* Classes are paired in TensorFlow's order, so that a seed draws the same ones. */
static void share_slots(alias_table *table, int64_t count)
{
    slot *slots = table->slots;
    int32_t tops[] = { -1, -1 };
    for (int32_t i = 0; i < count; i++) {
        slots[i].own = (double)(slots[i].weight * (float)count) / table->total;
        push(slots, tops, i);
    }
    while (tops[0] >= 0 && tops[1] >= 0) {
        int32_t light = tops[0], heavy = tops[1];
        tops[0] = slots[light].next;
        tops[1] = slots[heavy].next;
        slots[light].other = heavy;
        slots[heavy].own -= 1 - slots[light].own;
        push(slots, tops, heavy);
    }
}

/* ---- Any sampler. With the log-uniform one, class k has a probability of log((k + 2) / (k + 1)),
 * over the log of range + 1. That suits classes which are sorted by how common they are. ---- */

static int64_t draw(const rf_op_def *def, const alias_table *table, stream *s, uint64_t range)
{
    if (def == &op_uniform)
        return (int64_t)next_below(s, range, true);
    uint32_t word = next_word(s);
    if (def == &op_unigram) {
        int64_t class = (int64_t)next_below(s, range, false);
        const slot *drawn = &table->slots[class];
        return rf_uniform_float(word) < (float)drawn->own ? class : drawn->other;
    }
    double uniform = rf_uniform_double(word, next_word(s));
    return (int64_t)(((uint64_t)exp(uniform * log1p((double)range)) - 1) % range);
}

static void set_expected_counts(const rf_kernel_args *args, const alias_table *table,
                                const rf_tensor *classes, int64_t tries, float *counts)
{
    const sampler_attrs *attrs = args->attrs;
    double range = (double)attrs->range_max, n = (double)tries;
    for (size_t i = 0, count = rf_tensor_count(classes); i < count; i++) {
        int64_t k = rf_tensor_int(classes, i);
        double p = args->def == &op_uniform   ? 1 / range
                   : args->def == &op_unigram ? table->slots[k].weight / table->total
                                              : log1p(1 / ((double)k + 1)) / log1p(range);
        counts[i] = (float)(tries == attrs->num_sampled ? n * p : -expm1(n * log1p(-p)));
    }
}

static size_t count_slots(const rf_kernel_args *args)
{
    return args->def == &op_unigram ? (size_t)((const sampler_attrs *)args->attrs)->range_max : 0;
}

static size_t sampler_scratch_bytes(const rf_kernel_args *args)
{
    return count_slots(args) * sizeof(slot) + rf_id_map_bytes(rf_tensor_count(args->out));
}

static rf_status compute_sampler(const rf_kernel_args *args)
{
    const sampler_attrs *attrs = args->attrs;
    RF_TRY(rf_indices_check(&args->in[0], attrs->range_max, "class"));
    alias_table table = { args->scratch, 0 };
    if (args->def == &op_unigram) {
        RF_TRY(weigh_classes(attrs, &table));
        share_slots(&table, attrs->range_max);
    }
    const int64_t *state =
        args->n_in > 1 ? args->in[1].data : (const int64_t[]){ attrs->seed, attrs->seed2, 0 };
    /* TensorFlow reserves twice as many samples for a candidate as for other random elements. */
    stream s = { (uint64_t)state[0], (uint64_t)state[1], 8 * (uint64_t)state[2] };
    rf_id_map seen = rf_id_map_empty(table.slots + count_slots(args), (size_t)attrs->num_sampled);
    int64_t *candidates = args->out[0].data, tries = 0;
    for (size_t drawn = 0; drawn < (size_t)attrs->num_sampled; tries++) {
        if (tries / MOST_TRIES >= attrs->num_sampled)
            return rf_error(RF_ERR_NUMERIC, "%" PRId64 " draws gave only %zu different classes",
                            tries, drawn);
        candidates[drawn] = draw(args->def, &table, &s, (uint64_t)attrs->range_max);
        drawn += !attrs->unique || rf_id_map_number(&seen, candidates[drawn]) == drawn;
    }
    set_expected_counts(args, &table, &args->in[0], tries, args->out[1].data);
    set_expected_counts(args, &table, &args->out[0], tries, args->out[2].data);
    return RF_OK;
}

#define SAMPLER(def, op_name, attr_defs)                                       \
    static const rf_op_def def = {                                             \
        .name = (op_name),                                                     \
        .inputs = { { "true_classes", NULL, RF_ONLY(RF_INT64), 0 },            \
                    { "state", NULL, RF_ONLY(RF_INT64), RF_INPUT_OPTIONAL } }, \
        .n_outputs = 3,                                                        \
        .attrs = (attr_defs),                                                  \
        .attrs_size = sizeof(sampler_attrs),                                   \
        .flags = RF_OP_RANDOM,                                                 \
        .infer = infer_sampler,                                                \
        .scratch_bytes = sampler_scratch_bytes,                                \
        .compute = compute_sampler,                                            \
    };                                                                         \
    RF_REGISTER_OP(def)

SAMPLER(op_uniform, "UniformCandidateSampler", sampler_attr_defs)
SAMPLER(op_log_uniform, "LogUniformCandidateSampler", sampler_attr_defs)
SAMPLER(op_unigram, "FixedUnigramCandidateSampler", unigram_attr_defs)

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
