#include "ops/state/table.h"

#include "kernels/cpu/elementwise/bfloat16.h"
#include "ops/shape.h"
#include "rankflow/embedding.h"
#include "table/step.h"

#define FLOAT32 RF_ONLY(RF_FLOAT32)

/* A feed may stand for the variable. */
static rf_status find_table(const rf_kernel_args *args, rf_table **out)
{
    *out = rf_kernel_table(args, 0);
    if (*out && rf_table_is_opaque(&(*out)->form) && (*out)->owner == *out)
        return RF_OK;
    return rf_error(RF_ERR_ARGUMENT, "it needs a key table, or a table in bfloat16");
}

/* ---- RfLookup ---- */

typedef struct {
    bool training;
} lookup_attrs;

static const rf_attr_def lookup_attr_defs[] = { RF_DEFAULT(lookup_attrs, training, BOOL, false),
                                                { 0 } };

static rf_status infer_lookup(const rf_infer_args *args)
{
    if (args->in[0].shape.rank < 1)
        return rf_error(RF_ERR_SHAPE, "the table has no rows");
    args->out[0].dtype = RF_FLOAT32;
    return rf_shape_splice(args->in[0].shape, 0, 1, args->in[1].shape, &args->out[0].shape);
}

static rf_status compute_lookup(const rf_kernel_args *args)
{
    rf_table *table;
    RF_TRY(find_table(args, &table));
    if (!table->form.is_keyed)
        RF_TRY(rf_indices_check(&args->in[1], table->place.count, "id"));
    rf_table_look_up(table, &args->in[1], ((const lookup_attrs *)args->attrs)->training,
                     args->out[0].data, args->threads);
    return RF_OK;
}

static void lookup_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_graph_add(g, &rf_op_lookup_gradient, NULL, RF_LIST(args->dy[0], args->in[1]),
                               RF_ATTRS(RF_ATTR_SHAPE("shape", rf_value_shape(args->in[0]))));
}

const rf_op_def rf_op_lookup = {
    .name = "RfLookup",
    .label = "lookup",
    .symbol = "lookup",
    .inputs = { { "table", NULL, FLOAT32, 0 }, { "ids", "Tindices", RF_INDICES, 0 } },
    .n_outputs = 1,
    .attrs = lookup_attr_defs,
    .attrs_size = sizeof(lookup_attrs),
    .flags = RF_OP_TABLES | RF_OP_ANY_LENGTH | RF_OP_FOR_HOST,
    .infer = infer_lookup,
    .compute = compute_lookup,
    .gradient = lookup_gradient,
};
RF_REGISTER_OP(rf_op_lookup)

/* ---- RfLookupGrad ---- */

typedef struct {
    rf_shape shape;
} gradient_attrs;

static const rf_attr_def gradient_attr_defs[] = { RF_REQUIRED(gradient_attrs, shape, SHAPE),
                                                  { 0 } };

static rf_status infer_gradient(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_FLOAT32, ((const gradient_attrs *)args->attrs)->shape, NULL };
    return RF_OK;
}

static rf_status compute_gradient(const rf_kernel_args *args)
{
    (void)args;
    return rf_error(RF_ERR_UNSUPPORTED, "this table's gradient exists only as rows, which "
                                        "rf_optimizer_apply() takes as rf_gradients() made them");
}

const rf_op_def rf_op_lookup_gradient = {
    .name = "RfLookupGrad",
    .label = "lookup_gradient",
    .symbol = "lookup_gradient",
    .inputs = { { "rows", NULL, FLOAT32, 0 }, { "ids", "Tindices", RF_INDICES, 0 } },
    .n_outputs = 1,
    .attrs = gradient_attr_defs,
    .attrs_size = sizeof(gradient_attrs),
    .flags = RF_OP_ANY_LENGTH | RF_OP_STATEFUL, /* so that nothing folds it */
    .infer = infer_gradient,
    .compute = compute_gradient,
};
RF_REGISTER_OP(rf_op_lookup_gradient)

/* ---- RfCountSightings ---- */

static rf_status compute_sightings(const rf_kernel_args *args)
{
    rf_table *table;
    RF_TRY(find_table(args, &table));
    return table->sightings ? rf_table_count_sightings(table, &args->in[1]) : RF_OK;
}

const rf_op_def rf_op_count_sightings = {
    .name = "RfCountSightings",
    .label = "count_sightings",
    .symbol = "count_sightings",
    .inputs = { { "table", NULL, FLOAT32, RF_INPUT_REF },
                { "ids", "Tindices", RF_INDICES, RF_INPUT_IDS } },
    .n_outputs = 1,
    .flags = RF_OP_TABLES,
    .infer = rf_infer_like_input,
    .compute = compute_sightings,
};
RF_REGISTER_OP(rf_op_count_sightings)

/* ---- RfInitializeTable ---- */

static rf_status infer_initialize(const rf_infer_args *args)
{
    if (!rf_shape_merge(args->in[0].shape, args->in[args->n_in - 1].shape, NULL))
        return rf_error(RF_ERR_SHAPE, "the table has shape %s, but the value has %s",
                        rf_shape_text(args->in[0].shape).text,
                        rf_shape_text(args->in[1].shape).text);
    return rf_infer_like_input(args);
}

static rf_status compute_initialize(const rf_kernel_args *args)
{
    rf_table *table = rf_kernel_table(args, 0);
    if (!table || !(args->n_in == 1 ? table->form.is_keyed
                                    : table->form.is_bfloat16 && !table->form.is_keyed))
        return rf_error(RF_ERR_ARGUMENT, "it needs a key table, or one in bfloat16 and its value");
    if (args->n_in > 1) /* a chunk of the rows */
        rf_bfloat16_narrow(args->in[1].data, rf_tensor_count(&args->in[1]), args->in[0].data);
    return rf_table_reset(table);
}

const rf_op_def rf_op_initialize_table = {
    .name = "RfInitializeTable",
    .label = "Assign",
    .symbol = "initialize_table",
    .inputs = { { "table", NULL, FLOAT32, RF_INPUT_REF },
                { "value", NULL, FLOAT32, RF_INPUT_OPTIONAL } },
    .n_outputs = 1,
    .flags = RF_OP_TABLES | RF_OP_INITIALIZES | RF_OP_ELEMENTWISE,
    .infer = infer_initialize,
    .compute = compute_initialize,
};
RF_REGISTER_OP(rf_op_initialize_table)

/* ---- RfKeyCount ---- */

static rf_status infer_count(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_INT64, RF_SCALAR, NULL };
    return RF_OK;
}

static rf_status compute_count(const rf_kernel_args *args)
{
    const rf_table *table = rf_kernel_table(args, 0);
    if (!table || !table->form.is_keyed)
        return rf_error(RF_ERR_ARGUMENT, "it needs a key table");
    *(int64_t *)args->out[0].data = (int64_t)rf_table_count(table);
    return RF_OK;
}

static const rf_op_def op_count = {
    .name = "RfKeyCount",
    .label = "key_count",
    .symbol = "key_count",
    .inputs = { { "table", NULL, FLOAT32, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_TABLES | RF_OP_ADDITIVE | RF_OP_FOR_HOST,
    .infer = infer_count,
    .compute = compute_count,
};
RF_REGISTER_OP(op_count)

rf_value rf_key_count(rf_graph *g, rf_value table)
{
    return rf_graph_add(g, &op_count, NULL, &table, 1, NULL);
}
