/* Work on a variable's rows by id: lookups, and sparse gradients on their way to an update. Ids are
 * sorted by shard where they are made, so each server sees only its own, and moves only their rows.
 */
#include "compile/shard/route_ops.h"
#include "compile/shard/sharder.h"
#include "ops/array/gather.h"

static bool is_dealt(const rf_sharder *s, rf_edge edge)
{
    return s->of[edge.node->id].form == RF_FORM_DEALT;
}

/* A table's ids are routed even within one task, which has a bad id named in the same way. */
static const rf_node *routed_variable(const rf_sharder *s, const rf_node *lookup)
{
    const rf_node *variable = lookup->in[0].node;
    size_t n_cuts = s->of[variable->id].cuts.count;
    bool is_local = n_cuts == 1 && rf_sharder_task(s, variable) == rf_sharder_task(s, lookup);
    bool is_worth_it = rf_node_is_table(variable) || !is_local || is_dealt(s, lookup->in[1]);
    return n_cuts && rf_tensor_bytes(&variable->out[0]) && is_worth_it ? variable : NULL;
}

const rf_node *rf_sharder_table_of(const rf_sharder *s, const rf_node *node)
{
    if (rf_node_is_lookup(node))
        return routed_variable(s, node);
    if (rf_op_def_takes_ids(node->def) && rf_op_def_writes(node->def))
        return rf_sharder_written(s, node);
    if (rf_op_def_takes_ids(node->def) && node->marks.follows)
        return rf_map_get(&s->rw->from->by_name, node->marks.follows->name);
    for (size_t i = 0; rf_node_is(node, RF_OP_ELEMENTWISE) && i < node->n_in; i++)
        if (is_dealt(s, node->in[i]))
            return s->of[node->in[i].node->id].variable;
    return NULL;
}

/* One input of a node that is repeated for each shard. */
typedef struct {
    rf_edge edge; /* the same for all; or with `is_split`, its node has an output for each */
    bool is_split;
    rf_node **each; /* or, one node for each */
} shard_input;

static rf_edge edge_for(const shard_input *input, size_t shard)
{
    if (input->each)
        return (rf_edge){ input->each[shard], input->edge.index };
    return input->is_split ? (rf_edge){ input->edge.node, (int)shard } : input->edge;
}

/* Adds a route or a deal, on the task of its last input. */
static rf_status split(rf_sharder *s, const rf_node *old, const rf_node *table, rf_node_spec spec,
                       shard_input *out)
{
    rf_cuts cuts = s->of[table->id].cuts;
    int64_t *first_rows = rf_pool_alloc(&s->rw->pool, cuts.count, sizeof *first_rows);
    if (!first_rows)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < cuts.count; i++)
        first_rows[i] = cuts.at[i].rows.first;
    spec.device = spec.in[spec.n_in - 1].node->device;
    spec.attrs = RF_ATTRS(RF_ATTR_STRING("table", table->name),
                          RF_ATTR_INT("rows", rf_shape_rows(table->out[0].shape)),
                          RF_ATTR_INT("stride", cuts.at[0].rows.stride),
                          RF_ATTR_INTS("first_rows", first_rows, cuts.count),
                          RF_ATTR_BOOL("is_keyed", rf_node_is_keyed(table)),
                          RF_ATTR_BOOL(RF_BOUNDED_ATTR, true));
    RF_TRY(rf_rewrite_controls(s->rw, old, &spec.after));
    out->is_split = true;
    return rf_rewrite_add(s->rw, old->name, "by_shard", spec, &out->edge);
}

/* The input that names the rows; past the last, if there is none. */
static size_t ids_input_of(const rf_node *node)
{
    size_t index = 0;
    while (index < node->n_in && !(rf_node_input_flags(node, index) & RF_INPUT_IDS))
        index++;
    return rf_node_is_lookup(node) ? 1 : index;
}

static rf_status find_input(rf_sharder *s, const rf_node *old, const rf_node *table, size_t index,
                            shard_input *out)
{
    rf_edge input = old->in[index];
    bool is_lookup = rf_node_is_lookup(old);
    bool is_variable = rf_node_input_flags(old, index) & RF_INPUT_REF || (is_lookup && index == 0);
    if (is_variable || (is_dealt(s, input) && rf_sharder_is_cut_like(s, input.node, table))) {
        *out = (shard_input){ .edge = input, .each = s->of[input.node->id].parts.at };
        return RF_OK;
    }
    RF_TRY(rf_sharder_whole(s, input, old, &out->edge));
    size_t ids = ids_input_of(old);
    if (index == ids) {
        rf_edge all = out->edge;
        rf_node_spec spec = { .def = is_lookup ? &rf_op_route : &rf_op_deal,
                              .in = &all,
                              .n_in = 1 };
        return split(s, old, table, spec, out);
    }
    if (rf_edge_tensor(input)->shape.rank == 0)
        return RF_OK;
    if (ids == old->n_in)
        return rf_node_error(rf_error(RF_ERR_UNSUPPORTED,
                                      "beside a sparse mean, \"%s\" must be a scalar",
                                      rf_edge_name(input)),
                             old);
    if (s->of[table->id].cuts.count == 1 && rf_edge_varies(input))
        return RF_OK; /* a deal would be a plain copy */
    rf_edge in[] = { { 0 }, out->edge };
    RF_TRY(rf_sharder_whole(s, old->in[ids], old, &in[0]));
    return split(s, old, table, (rf_node_spec){ .def = &rf_op_deal, .in = in, .n_in = 2 }, out);
}

rf_status rf_sharder_add_by_id(rf_sharder *s, const rf_node *old, const rf_node *table)
{
    shard_input *inputs = rf_pool_alloc(&s->rw->pool, old->n_in, sizeof *inputs);
    if (!inputs)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < old->n_in; i++)
        RF_TRY(find_input(s, old, table, i, &inputs[i]));

    rf_cuts cuts = s->of[table->id].cuts;
    rf_shard_facts *f = &s->of[old->id];
    rf_form form = rf_op_def_writes(old->def) ? RF_FORM_UPDATED : RF_FORM_DEALT;
    if (rf_node_is_lookup(old) && inputs[1].is_split) {
        form = RF_FORM_LOOKUP;
        f->places = edge_for(&inputs[1], cuts.count);
    }
    RF_TRY(rf_sharder_reserve(s, old, form, table, cuts.count));

    rf_node_spec spec;
    rf_edge *in, added;
    RF_TRY(rf_rewrite_spec(s->rw, old, &spec, &in));
    /* A route gives int64 ids, whatever it was given. */
    const rf_attr *routed_ids = RF_ATTRS(RF_ATTR_TYPE("Tindices", RF_INT64));
    spec.overrides = form == RF_FORM_LOOKUP ? routed_ids : NULL;
    for (size_t shard = 0; shard < cuts.count; shard++) {
        for (size_t i = 0; i < old->n_in; i++)
            in[i] = edge_for(&inputs[i], shard);
        spec.device = rf_sharder_device(s, cuts.at[shard]);
        const char *suffix = rf_pool_format(&s->rw->pool, "shard%zu", shard);
        RF_TRY(rf_rewrite_add(s->rw, old->name, suffix, spec, &added));
        f->parts.at[shard] = added.node;
    }
    return RF_OK;
}
