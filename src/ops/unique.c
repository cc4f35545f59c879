/* Unique, for integers. */
#include "kernels/id_map.h"
#include "ops/gather.h"
#include "ops/shape.h"
#include "rankflow/custom_op.h"

typedef struct {
    rf_dtype out_idx;
} unique_attrs;

static const rf_attr_def attr_defs[] = { RF_DEFAULT(unique_attrs, out_idx, TYPE, RF_INT32), { 0 } };

static rf_status infer(const rf_infer_args *args)
{
    rf_dtype out_idx = ((const unique_attrs *)args->attrs)->out_idx;
    rf_shape shape;
    if (!rf_dtype_in(out_idx, RF_INDICES))
        return rf_error(RF_ERR_TYPE, "out_idx is %s, expected int32 or int64",
                        rf_dtype_name(out_idx));
    if (!rf_shape_merge(args->in[0].shape, RF_SHAPE(RF_UNKNOWN), &shape))
        return rf_error(RF_ERR_SHAPE, "x has shape %s, expected a vector",
                        rf_shape_text(args->in[0].shape).text);
    args->out[0] = (rf_tensor){ args->in[0].dtype, RF_SHAPE(RF_UNKNOWN), NULL };
    args->out[1] = (rf_tensor){ out_idx, shape, NULL };
    return RF_OK;
}

static size_t scratch_bytes(const rf_kernel_args *args)
{
    return rf_id_map_bytes(rf_tensor_count(&args->in[0]));
}

static rf_status compute(const rf_kernel_args *args)
{
    size_t count = rf_tensor_count(&args->in[0]);
    rf_id_map places = rf_id_map_empty(args->scratch, count);
    int64_t n_distinct = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t id = rf_tensor_int(&args->in[0], i), *place = rf_id_map_find(places, id);
        if (*place == RF_ID_IS_NEW) {
            *place = n_distinct++;
            RF_TRY(rf_index_store(&args->out[0], (size_t)*place, id));
        }
        RF_TRY(rf_index_store(&args->out[1], i, *place));
    }
    args->out[0].shape.dims[0] = n_distinct;
    return RF_OK;
}

static const rf_op_def op_unique = {
    .name = "Unique",
    .symbol = "unique",
    .inputs = { { "x", "T", RF_INDICES, 0 } },
    .n_outputs = 2,
    .attrs = attr_defs,
    .attrs_size = sizeof(unique_attrs),
    .flags = RF_OP_ANY_LENGTH,
    .infer = infer,
    .most_rows = rf_count_input_0,
    .scratch_bytes = scratch_bytes,
    .compute = compute,
};
RF_REGISTER_OP(op_unique)

rf_value rf_unique(rf_graph *g, rf_value ids, rf_value *places)
{
    rf_value distinct =
        rf_graph_add(g, &op_unique, NULL, &ids, 1, RF_ATTRS(RF_ATTR_TYPE("out_idx", RF_INT64)));
    *places = rf_value_output(distinct, 1);
    return distinct;
}
