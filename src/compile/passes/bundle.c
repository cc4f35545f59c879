/* A bundle leaves after the last of its tensors is made, which is before the first is read. So it
 * has a place in the one order like any other transfer, and plan.h's proof holds. */
#include "compile/passes/bundle.h"

#include <string.h>

#include "compile/passes.h"
#include "compile/passes/weight_prefetch.h"
#include "ops/replica/hub.h"
#include "ops/shape.h"

#define MOST_BUNDLE_BYTES 64000 /* which TCP channels send as one part */

/* ---- RfPack and RfUnpack ---- */

typedef struct {
    bool has_index;
    int64_t at; /* of RfUnpack: the tensor's offset, or that of its entry in the index */
    rf_dtype dtype;
    rf_shape shape;
} pack_attrs;

static const rf_attr_def attr_defs[] = {
    RF_REQUIRED(pack_attrs, has_index, BOOL),
    RF_DEFAULT(pack_attrs, at, INT, 0),
    RF_DEFAULT(pack_attrs, dtype, TYPE, RF_UINT8),
    RF_REQUIRED(pack_attrs, shape, SHAPE), /* of the output; at most, with an index */
    { 0 },
};

static rf_status infer(const rf_infer_args *args)
{
    const pack_attrs *attrs = args->attrs;
    rf_shape shape = attrs->has_index ? rf_shape_with_rows(attrs->shape, RF_UNKNOWN) : attrs->shape;
    args->out[0] = (rf_tensor){ attrs->dtype, shape, NULL };
    return RF_OK;
}

static int64_t most_rows(const void *attrs, const rf_tensor *in)
{
    (void)in;
    return ((const pack_attrs *)attrs)->shape.dims[0];
}

static rf_status pack(const rf_kernel_args *args)
{
    bool has_index = ((const pack_attrs *)args->attrs)->has_index;
    char *out = args->out->data;
    size_t used = has_index ? args->n_in * sizeof(uint32_t) : 0;
    for (size_t i = 0; i < args->n_in; i++) {
        size_t bytes = rf_tensor_bytes(&args->in[i]);
        uint32_t offset = bytes ? (uint32_t)used : 0;
        if (has_index)
            memcpy(out + i * sizeof offset, &offset, sizeof offset);
        memcpy(out + used, args->in[i].data, bytes);
        used += bytes;
    }
    args->out->shape.dims[0] = (int64_t)used;
    return RF_OK;
}

static rf_status unpack(const rf_kernel_args *args)
{
    const pack_attrs *attrs = args->attrs;
    const char *in = args->in->data;
    uint32_t offset = (uint32_t)attrs->at;
    if (attrs->has_index) {
        memcpy(&offset, in + attrs->at, sizeof offset);
        args->out->shape.dims[0] = offset ? attrs->shape.dims[0] : 0;
    }
    memcpy(args->out->data, in + offset, rf_tensor_bytes(args->out));
    return RF_OK;
}

#define PACKING_OP(def, op_name, input_flags, kernel)           \
    const rf_op_def def = {                                     \
        .name = (op_name),                                      \
        .inputs = { { "x", NULL, RF_ANY_DTYPE, input_flags } }, \
        .n_outputs = 1,                                         \
        .attrs = attr_defs,                                     \
        .attrs_size = sizeof(pack_attrs),                       \
        .flags = RF_OP_PLAN_ONLY | RF_OP_ANY_LENGTH,            \
        .infer = infer,                                         \
        .most_rows = most_rows,                                 \
        .compute = (kernel),                                    \
    };                                                          \
    RF_REGISTER_OP(def)

PACKING_OP(rf_op_pack, "RfPack", RF_INPUT_LIST, pack)
PACKING_OP(rf_op_unpack, "RfUnpack", 0, unpack)

/* ---- Finding the bundles ---- */

/* Only tensors of one kind go together. */
typedef enum {
    ALONE,
    COMPUTED,
    HUB_SUMS,
    WEIGHTS, /* variables as the run finds them, which leave before anything else */
    GROUP_WEIGHTS,
} kind;

typedef struct bundle bundle;

/* A tensor on its way to one task. */
typedef struct item {
    rf_edge source;
    kind kind;
    int32_t first_reader;
    struct item *next;        /* in the plan, by first reader */
    struct item *next_alike;  /* with the same two tasks and kind */
    struct item *next_packed; /* in its bundle */
    bundle *bundle;
    size_t number, offset; /* there */
    rf_edge unpacked;
} item;

struct bundle {
    item *first;
    size_t count, bytes;
    bundle *next; /* that leaves after the same node */
    rf_edge packed;
};

typedef struct {
    rf_rewrite *rw;
    item ***inputs; /* by old node and input; NULL where nothing small crosses hosts */
    item *items, **end;
    bool *is_unwritten;    /* by old node: a shard's bfloat16 form from before any write */
    bundle **leaving;      /* by old node */
    bundle *first_bundles; /* of weights */
    rf_map records;
} bundler;

static int task_of(const bundler *b, const rf_node *node)
{
    return rf_node_task(b->rw->target->roles, node);
}

static bool *is_written(bundler *b, const rf_node *shard)
{
    const char *key = rf_pool_format(&b->rw->pool, "written %s", rf_shard_variable(shard));
    return rf_map_record(&b->records, &b->rw->pool, key, sizeof(bool));
}

static kind kind_of(const bundler *b, rf_edge source, const rf_node *reader, bool is_unwritten)
{
    const rf_tensor *tensor = rf_edge_tensor(source);
    const rf_node *shard = rf_shard_behind(source.node);
    if (!rf_target_crosses_hosts(b->rw->target, task_of(b, source.node), task_of(b, reader)) ||
        tensor->data || !rf_tensor_bytes(tensor) || rf_tensor_bytes(tensor) > RF_SMALL_TENSOR_BYTES)
        return ALONE;
    if (source.node->marks.opens_run) /* which a gate must have before anything is packed */
        return ALONE;
    if (rf_edge_varies(source))
        return source.node->def == &rf_op_hub_sum ? HUB_SUMS : ALONE;
    if (!shard)
        return COMPUTED;
    if (!is_unwritten || shard->marks.refreshes || rf_node_is(reader, RF_OP_PEEKS))
        return ALONE;
    return reader->marks.reads_for_group ? GROUP_WEIGHTS : WEIGHTS;
}

static rf_status add_item(bundler *b, rf_edge source, const rf_node *reader, kind k, item **out)
{
    rf_pool *pool = &b->rw->pool;
    const char *way =
        rf_pool_format(pool, "%d %d %d", task_of(b, source.node), task_of(b, reader), k);
    item **last_alike = rf_map_record(&b->records, pool, way, sizeof(item *));
    if (!last_alike)
        return RF_ERR_MEMORY;
    const char *key = rf_pool_format(pool, "%s %d %d", way, source.node->id, source.index);
    item *it = *out = rf_map_record(&b->records, pool, key, sizeof *it);
    if (!it || it->source.node)
        return it ? RF_OK : RF_ERR_MEMORY;
    *it = (item){ .source = source, .kind = k, .first_reader = reader->id };
    if (*last_alike)
        (*last_alike)->next_alike = it;
    *b->end = *last_alike = it;
    b->end = &it->next;
    return RF_OK;
}

static rf_status find_items(bundler *b, const rf_node *node)
{
    item **inputs = b->inputs[node->id] = rf_pool_alloc(&b->rw->pool, node->n_in, sizeof(item *));
    if (!inputs)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < node->n_in; i++) {
        const rf_node *input = node->in[i].node;
        bool is_unwritten = b->is_unwritten[input->id];
        if (input->def == &rf_op_shard) {
            bool *written = is_written(b, input);
            if (!written)
                return RF_ERR_MEMORY;
            is_unwritten = !*written;
            *written |= (rf_node_input_flags(node, i) & RF_INPUT_REF) != 0;
            b->is_unwritten[node->id] = is_unwritten && rf_shard_behind(node) && !node->after.count;
        }
        kind k = kind_of(b, node->in[i], node, is_unwritten);
        if (k != ALONE)
            RF_TRY(add_item(b, node->in[i], node, k, &inputs[i]));
    }
    return RF_OK;
}

/* With `first` goes all that is made before that is read. */
static rf_status start_bundle(bundler *b, item *first)
{
    bundle *all = rf_pool_alloc(&b->rw->pool, 1, sizeof *all);
    if (!all)
        return RF_ERR_MEMORY;
    item **end = &all->first;
    int32_t last_made = 0;
    for (item *it = first; it; it = it->next_alike) {
        size_t bytes = rf_tensor_bytes(rf_edge_tensor(it->source));
        if (it->bundle || all->bytes + bytes > MOST_BUNDLE_BYTES ||
            (it->kind < WEIGHTS && it->source.node->id >= first->first_reader))
            continue;
        it->bundle = all;
        it->number = all->count++;
        it->offset = all->bytes;
        all->bytes += bytes;
        last_made = RF_MAX(last_made, it->source.node->id);
        *end = it;
        end = &it->next_packed;
    }
    bundle **list = first->kind < WEIGHTS ? &b->leaving[last_made] : &b->first_bundles;
    if (all->count > 1) {
        all->next = *list;
        *list = all;
    }
    return RF_OK;
}

/* ---- Rewriting ---- */

static rf_status copy_once(bundler *b, const rf_node *old)
{
    return b->rw->nodes[old->id].count ? RF_OK : rf_rewrite_copy(b->rw, old);
}

static rf_status add_pack(bundler *b, bundle *all)
{
    rf_edge *in = rf_pool_alloc(&b->rw->pool, all->count, sizeof *in);
    if (!in)
        return RF_ERR_MEMORY;
    const item *first = all->first, *it = first;
    do {
        if (it->kind >= WEIGHTS) {
            RF_TRY(copy_once(b, rf_shard_behind(it->source.node)));
            RF_TRY(copy_once(b, it->source.node));
        }
        in[it->number] = rf_rewrite_edge(b->rw, it->source);
    } while ((it = it->next_packed));
    bool has_index = first->kind == HUB_SUMS;
    size_t bytes = all->bytes + (has_index ? all->count * sizeof(uint32_t) : 0);
    rf_node_spec spec = {
        .def = &rf_op_pack,
        .device = rf_device_on(first->source.node->device, RF_HOST),
        .in = in,
        .n_in = all->count,
        .attrs = RF_ATTRS(RF_ATTR_BOOL("has_index", has_index),
                          RF_ATTR_SHAPE("shape", RF_SHAPE((int64_t)bytes))),
        .marks.opens_run = first->kind >= WEIGHTS,
    };
    return rf_rewrite_add(b->rw, first->source.node->name, "bundle", spec, &all->packed);
}

static rf_status add_packs(bundler *b, bundle *list)
{
    for (; list; list = list->next)
        RF_TRY(add_pack(b, list));
    return RF_OK;
}

static rf_status add_unpack(bundler *b, const rf_node *reader, item *it)
{
    const rf_tensor *tensor = rf_edge_tensor(it->source);
    bool has_index = it->kind == HUB_SUMS;
    size_t at = has_index ? it->number * sizeof(uint32_t) : it->offset;
    rf_node_spec spec = {
        .def = &rf_op_unpack,
        .device = rf_device_on(reader->device, RF_HOST),
        .in = &it->bundle->packed,
        .n_in = 1,
        .attrs =
            RF_ATTRS(RF_ATTR_BOOL("has_index", has_index), RF_ATTR_INT("at", (int64_t)at),
                     RF_ATTR_TYPE("dtype", tensor->dtype), RF_ATTR_SHAPE("shape", tensor->shape)),
        .marks.reads_for_group = it->kind == GROUP_WEIGHTS,
    };
    return rf_rewrite_add(b->rw, it->source.node->name, "unpacked", spec, &it->unpacked);
}

static rf_status add_node(bundler *b, const rf_node *old)
{
    if (b->rw->nodes[old->id].count)
        return RF_OK;
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(b->rw, old, &spec, &in));
    for (size_t i = 0; i < old->n_in; i++) {
        item *it = b->inputs[old->id][i];
        if (!it || it->bundle->count == 1)
            continue;
        if (!it->unpacked.node)
            RF_TRY(add_unpack(b, old, it));
        in[i] = it->unpacked;
    }
    return rf_rewrite_replace(b->rw, old, &spec);
}

static rf_status bundle_all(bundler *b)
{
    const rf_graph *g = b->rw->from;
    for (size_t id = 0; id < g->nodes.count; id++)
        RF_TRY(find_items(b, g->nodes.at[id]));
    for (item *it = b->items; it; it = it->next)
        if (!it->bundle)
            RF_TRY(start_bundle(b, it));

    size_t id = 0;
    for (; id < g->nodes.count && g->nodes.at[id]->marks.opens_run; id++)
        RF_TRY(add_node(b, g->nodes.at[id]));
    RF_TRY(add_packs(b, b->first_bundles));
    for (id = 0; id < g->nodes.count; id++) {
        RF_TRY(add_node(b, g->nodes.at[id]));
        RF_TRY(add_packs(b, b->leaving[id]));
    }
    return RF_OK;
}

rf_status rf_bundle_small_tensors(rf_rewrite *rw, const void *context)
{
    (void)context;
    size_t count = rw->from->nodes.count;
    bundler b = {
        .rw = rw,
        .inputs = rf_pool_alloc(&rw->pool, count, sizeof(item **)),
        .is_unwritten = rf_pool_alloc(&rw->pool, count, sizeof(bool)),
        .leaving = rf_pool_alloc(&rw->pool, count, sizeof(bundle *)),
    };
    b.end = &b.items;
    rf_status status = b.inputs && b.is_unwritten && b.leaving ? bundle_all(&b) : RF_ERR_MEMORY;
    rf_map_release(&b.records, NULL);
    return status;
}
