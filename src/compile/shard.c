/* Replaces each variable by its shards. A reader gets the shards joined on its own task. An update
 * is repeated for each piece of the variable, together with the element-wise nodes beside it that
 * only it uses: so a server averages only its own rows, and makes only its own initial values. */
#include <string.h>

#include "compile/passes.h"
#include "ops/basic.h"

/* An update that arrives from another task is applied in chunks of this size, so that applying
 * overlaps receiving, and each chunk is still in the cache. */
#define CHUNK_BYTES ((size_t)512 << 10)
#define MAX_CUT_DEPTH 32 /* bounds our recursion */

typedef struct {
    rf_cuts cuts;    /* of a variable */
    rf_edge *shards; /* of a variable: one per cut */
    rf_edge joined;  /* the latest join of its shards or pieces, while that is current */
    int depth;       /* > 0: it is made piece by piece, this far before an update */
} facts;

typedef struct {
    rf_rewrite *rw;
    facts *of; /* by old node */
} sharder;

/* The rows of one variable that one node is to work on. */
typedef struct {
    const rf_node *variable;
    size_t cut;
    rf_rows rows;
    rf_device device;
    const char *suffix;
} piece;

static bool is_cut(const sharder *s, const rf_node *node)
{
    return s->of[node->id].cuts.count > 0;
}

/* The variable that the node writes, if that is one we cut. */
static const rf_node *written_variable(const sharder *s, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_node_input_flags(node, i) & RF_INPUT_REF && is_cut(s, node->in[i].node))
            return node->in[i].node;
    return NULL;
}

static bool same_cuts(rf_cuts a, rf_cuts b)
{
    return a.count == b.count && memcmp(a.at, b.at, a.count * sizeof *a.at) == 0;
}

static int task_of(const sharder *s, const rf_node *node)
{
    return rf_node_task(s->rw->target->roles, node);
}

/* ---- Whole tensors ---- */

static rf_status add_join(sharder *s, const rf_node *old, const rf_edge *parts, size_t count,
                          rf_device device, rf_edge *out)
{
    if (count == 1) {
        *out = parts[0];
        return RF_OK;
    }
    rf_node_spec spec = {
        .def = &rf_op_join,
        .device = device,
        .in = parts,
        .n_in = count,
        .attrs = RF_ATTRS(RF_ATTR_SHAPE("shape", old->out[0].shape)),
    };
    return rf_rewrite_add(s->rw, old->name, "whole", spec, out);
}

/* Shards are otherwise sent as early as their last write allows, ahead of the reader's turn. */
static rf_status read_after(sharder *s, const rf_node *variable, const rf_node *reader,
                            rf_edge *out)
{
    const facts *f = &s->of[variable->id];
    rf_edge *reads = rf_pool_alloc(&s->rw->pool, f->cuts.count, sizeof *reads);
    if (!reads)
        return RF_ERR_MEMORY;
    rf_node_spec spec = { .def = &rf_op_identity, .n_in = 1 };
    RF_TRY(rf_rewrite_controls(s->rw, reader, &spec.after));
    for (size_t i = 0; i < f->cuts.count; i++) {
        spec.in = &f->shards[i];
        spec.device = f->shards[i].node->device;
        RF_TRY(rf_rewrite_add(s->rw, variable->name, "read", spec, &reads[i]));
    }
    return add_join(s, variable, reads, f->cuts.count, reader->device, out);
}

static rf_status whole(sharder *s, rf_edge old, const rf_node *reader, rf_edge *out)
{
    facts *f = &s->of[old.node->id];
    *out = s->rw->edges[old.node->id][old.index];
    if (out->node)
        return RF_OK;

    rf_node_list pieces = s->rw->nodes[old.node->id];
    bool is_variable = is_cut(s, old.node);
    bool is_local = f->cuts.count == 1 && f->cuts.at[0].task == task_of(s, reader);
    if (is_variable && reader->after.count && !is_local)
        return read_after(s, old.node, reader, out);
    if (!f->joined.node || task_of(s, f->joined.node) != task_of(s, reader)) {
        rf_edge *parts =
            is_variable ? f->shards : rf_pool_alloc(&s->rw->pool, pieces.count, sizeof *parts);
        if (!parts)
            return RF_ERR_MEMORY;
        for (size_t i = 0; !is_variable && i < pieces.count; i++)
            parts[i] = (rf_edge){ pieces.at[i], old.index };
        RF_TRY(add_join(s, old.node, parts, is_variable ? f->cuts.count : pieces.count,
                        reader->device, &f->joined));
    }
    *out = f->joined;
    return RF_OK;
}

static rf_status copy_whole(sharder *s, const rf_node *old)
{
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(s->rw, old, &spec, &in));
    for (size_t i = 0; i < old->n_in; i++) {
        const rf_node *input = old->in[i].node;
        if (rf_node_input_flags(old, i) & RF_INPUT_REF && is_cut(s, input) &&
            (s->of[input->id].cuts.count > 1 || task_of(s, input) != task_of(s, old)))
            return rf_node_error(
                rf_error(RF_ERR_UNSUPPORTED, "it needs all of \"%s\" on its own task", input->name),
                old);
        RF_TRY(whole(s, old->in[i], old, &in[i]));
    }
    return rf_rewrite_replace(s->rw, old, &spec);
}

/* ---- Pieces ---- */

static rf_status add_shard(sharder *s, const rf_node *variable, size_t cut, rf_rows window,
                           rf_edge *out)
{
    rf_cut shard = s->of[variable->id].cuts.at[cut];
    rf_node_spec spec = {
        .def = &rf_op_shard,
        .device = rf_task_device(s->rw->target->roles, (int)shard.task),
        .attrs = RF_SHARD_ATTRS(variable->name, &variable->out[0], shard.rows, window),
    };
    const char *suffix = rf_pool_format(&s->rw->pool, "rows%lld-%lld", (long long)window.first,
                                        (long long)window.first + window.count);
    return rf_rewrite_add(s->rw, variable->name, suffix, spec, out);
}

static rf_shape shape_of(const piece *p)
{
    return rf_shape_with_rows(p->variable->out[0].shape, p->rows.count);
}

static int64_t first_element_of(const piece *p)
{
    return p->rows.first * rf_shape_count(rf_shape_with_rows(p->variable->out[0].shape, 1));
}

static rf_status copy_piece(sharder *s, const rf_node *old, const piece *p, rf_edge *out);

/* The piece's part of an input of `reader`. */
static rf_status piece_of(sharder *s, rf_edge old, const rf_node *reader, const piece *p,
                          rf_edge *out)
{
    const facts *f = &s->of[old.node->id];
    rf_shape shape = rf_edge_tensor(old)->shape;
    if (f->depth)
        return copy_piece(s, old.node, p, out);
    if (rf_shape_equal(shape, shape_of(p)) || !rf_shape_equal(shape, p->variable->out[0].shape))
        return whole(s, old, reader, out);
    if (same_cuts(f->cuts, s->of[p->variable->id].cuts))
        return add_shard(s, old.node, p->cut, p->rows, out);

    rf_edge all;
    RF_TRY(whole(s, old, reader, &all));
    rf_node_spec spec = {
        .def = &rf_op_rows,
        .device = all.node->device,
        .in = &all,
        .n_in = 1,
        .attrs = RF_ATTRS(RF_ATTR_SHAPE("shape", shape_of(p)),
                          RF_ATTR_INT(RF_FIRST_ELEMENT_ATTR, first_element_of(p))),
    };
    return rf_rewrite_add(s->rw, old.node->name, p->suffix, spec, out);
}

static rf_status copy_piece(sharder *s, const rf_node *old, const piece *p, rf_edge *out)
{
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(s->rw, old, &spec, &in));
    spec.device = p->device;
    bool generates = rf_node_is(old, RF_OP_GENERATOR);
    for (size_t i = generates; i < old->n_in; i++)
        RF_TRY(generates ? whole(s, old->in[i], old, &in[i])
                         : piece_of(s, old->in[i], old, p, &in[i]));

    const rf_attr *offset = RF_ATTRS(RF_ATTR_INT(RF_FIRST_ELEMENT_ATTR, first_element_of(p)));
    if (generates) {
        rf_shape shape = shape_of(p);
        int32_t narrow[RF_MAX_RANK];
        for (int i = 0; i < shape.rank; i++)
            narrow[i] = (int32_t)shape.dims[i];
        rf_dtype dtype = rf_edge_tensor(old->in[0])->dtype;
        rf_tensor dims = { dtype, RF_SHAPE(shape.rank),
                           dtype == RF_INT32 ? (void *)narrow : (void *)shape.dims };
        RF_TRY(rf_rewrite_add_const(s->rw, old->name, "shape", &dims, p->device, &in[0]));
        spec.overrides = offset;
    }
    return rf_rewrite_add(s->rw, old->name, p->suffix, spec, out);
}

static int64_t rows_per_piece(const sharder *s, const rf_node *update, const rf_node *variable,
                              rf_cut cut)
{
    size_t row_bytes = rf_tensor_row_bytes(&variable->out[0]);
    int64_t rows = RF_MAX(cut.rows.count, 1);
    /* An Assign stays whole, since a shard counts as initialised after its first write. */
    if (cut.task == s->rw->target->client || rf_node_is(update, RF_OP_INITIALIZES) || !row_bytes)
        return rows;
    int64_t pieces = (int64_t)(((size_t)rows * row_bytes + CHUNK_BYTES - 1) / CHUNK_BYTES);
    return (rows + pieces - 1) / pieces;
}

static rf_status split_update(sharder *s, const rf_node *update, const rf_node *variable)
{
    rf_cuts cuts = s->of[variable->id].cuts;
    for (size_t i = 0; i < update->n_in; i++)
        if (rf_node_input_flags(update, i) & RF_INPUT_REF &&
            !same_cuts(s->of[update->in[i].node->id].cuts, cuts))
            return rf_node_error(rf_error(RF_ERR_ARGUMENT, "\"%s\" is not colocated with \"%s\"",
                                          update->in[i].node->name, variable->name),
                                 update);
    /* Round by round over the servers, so that all of them are busy from the start. */
    size_t most = 0;
    for (size_t c = 0; c < cuts.count; c++) {
        int64_t step = rows_per_piece(s, update, variable, cuts.at[c]);
        most = RF_MAX(most, (size_t)((RF_MAX(cuts.at[c].rows.count, 1) + step - 1) / step));
    }
    rf_node **grid = rf_pool_alloc(&s->rw->pool, cuts.count * most, sizeof(rf_node *));
    if (!grid)
        return RF_ERR_MEMORY;
    for (size_t round = 0; round < most; round++) {
        for (size_t c = 0; c < cuts.count; c++) {
            rf_cut cut = cuts.at[c];
            int64_t step = rows_per_piece(s, update, variable, cut), done = (int64_t)round * step;
            if (round && done >= cut.rows.count)
                continue;
            piece p = {
                .variable = variable,
                .cut = c,
                .rows = { cut.rows.first + done, RF_MIN(step, cut.rows.count - done) },
                .device = rf_task_device(s->rw->target->roles, (int)cut.task),
                .suffix = rf_pool_format(&s->rw->pool, "row%lld", (long long)cut.rows.first + done),
            };
            rf_edge added;
            RF_TRY(copy_piece(s, update, &p, &added));
            grid[c * most + round] = added.node;
        }
    }
    rf_node_list pieces = { grid, 0 };
    for (size_t i = 0; i < cuts.count * most; i++)
        if (grid[i])
            pieces.at[pieces.count++] = grid[i];
    s->rw->nodes[update->id] = pieces;
    return RF_OK;
}

/* ---- The pass ---- */

static bool can_cut(const sharder *s, const rf_node *node, rf_shape shape)
{
    if (!rf_node_has(node, RF_FOLLOWS_ATTR) || rf_node_has(node, RF_TARGET_ATTR) ||
        !rf_node_is(node, RF_OP_ELEMENTWISE | RF_OP_GENERATOR) || rf_op_def_writes(node->def) ||
        s->rw->uses[node->id] != 1 || node->n_out != 1 ||
        !rf_shape_equal(node->out[0].shape, shape))
        return false;
    for (size_t i = 0; i < node->n_in; i++) {
        rf_shape input = rf_edge_tensor(node->in[i])->shape;
        bool broadcasts = input.rank > 0 && !rf_shape_equal(input, shape);
        /* It will run later than its turn, when a variable may have changed. */
        if (rf_node_is(node->in[i].node, RF_OP_VARIABLE) ||
            (broadcasts && !rf_node_is(node, RF_OP_GENERATOR)))
            return false;
    }
    return true;
}

static bool is_split(const sharder *s, const rf_node *node)
{
    return rf_node_is(node, RF_OP_ELEMENTWISE) && written_variable(s, node);
}

static void find_cut_nodes(sharder *s)
{
    for (size_t id = s->rw->from->nodes.count; id-- > 0;) {
        const rf_node *node = s->rw->from->nodes.at[id];
        int depth = s->of[id].depth;
        if (!(depth || is_split(s, node)) || rf_node_is(node, RF_OP_GENERATOR) ||
            depth == MAX_CUT_DEPTH)
            continue;
        for (size_t i = 0; i < node->n_in; i++) {
            const rf_node *input = node->in[i].node;
            if (can_cut(s, input, node->out[0].shape) && task_of(s, input) == task_of(s, node))
                s->of[input->id].depth = depth + 1;
        }
    }
}

static rf_status add_shards(sharder *s, const rf_node *variable)
{
    facts *f = &s->of[variable->id];
    f->shards = rf_pool_alloc(&s->rw->pool, f->cuts.count, sizeof *f->shards);
    if (!f->shards)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < f->cuts.count; i++)
        RF_TRY(add_shard(s, variable, i, f->cuts.at[i].rows, &f->shards[i]));
    return RF_OK;
}

rf_status rf_shard_variables(rf_rewrite *rw, const void *context)
{
    (void)context;
    size_t count = rw->from->nodes.count;
    sharder s = { rw, rf_pool_alloc(&rw->pool, count, sizeof(facts)) };
    if (!s.of)
        return RF_ERR_MEMORY;
    for (size_t id = 0; id < count; id++) {
        const rf_attr *cuts = rf_attrs_find(rw->from->nodes.at[id]->attrs, RF_CUTS_ATTR);
        if (cuts)
            s.of[id].cuts = (rf_cuts){ (const rf_cut *)cuts->as.ints.at,
                                       cuts->as.ints.count / (sizeof(rf_cut) / sizeof(int64_t)) };
    }
    find_cut_nodes(&s);

    for (size_t id = 0; id < count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        if (is_cut(&s, node))
            RF_TRY(add_shards(&s, node));
        else if (is_split(&s, node))
            RF_TRY(split_update(&s, node, written_variable(&s, node)));
        else if (!s.of[id].depth)
            RF_TRY(copy_whole(&s, node));
        for (size_t i = 0; i < node->n_in; i++)
            if (rf_node_input_flags(node, i) & RF_INPUT_REF)
                s.of[node->in[i].node->id].joined = (rf_edge){ 0 };
    }
    return RF_OK;
}
