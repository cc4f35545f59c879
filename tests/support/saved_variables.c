#include "support/saved_variables.h"

#include <stdlib.h>

#include "tensor/tensor.h"

void test_add_variables(rf_graph *g)
{
    const struct {
        const char *name;
        rf_dtype dtype;
        bool is_optimizer_state;
        rf_shape shape;
    } variables[] = {
        { "fc/kernel", RF_FLOAT32, false, RF_SHAPE(2801, 401) }, /* over one piece of a file */
        { "fc/kernel/Adam", RF_FLOAT32, true, RF_SHAPE(701, 401) },
        { "global_step", RF_INT64, true, RF_SCALAR },
        { "float64", RF_FLOAT64, false, RF_SHAPE(2, 3, 5) },
        { "int8", RF_INT8, false, RF_SHAPE(7) },
        { "int16", RF_INT16, false, RF_SHAPE(300007) },
        { "int32", RF_INT32, false, RF_SHAPE(1, 3) },
        { "uint8", RF_UINT8, false, RF_SCALAR },
        { "bool", RF_BOOL, false, RF_SHAPE(11, 3) },
        { "complex64", RF_COMPLEX64, false, RF_SHAPE(1001, 67) },
        { "complex128", RF_COMPLEX128, false, RF_SCALAR },
        { "empty/rows", RF_FLOAT32, false, RF_SHAPE(0, 3) },
        { "empty/columns", RF_INT32, false, RF_SHAPE(3, 0) },
    };
    for (int i = 0; i < LENGTH(variables); i++) {
        rf_value variable = rf_get_variable(g, variables[i].name, variables[i].dtype,
                                            variables[i].shape, rf_init_constant(0));
        if (variables[i].is_optimizer_state)
            rf_collection_add(g, RF_OPTIMIZER_STATE, variable);
    }
    ASSERT_OK(rf_graph_status(g));
}

/* Number i is seed + i, wrapped to fit. A complex element is two numbers. */
static rf_tensor make_values(rf_value variable, int seed)
{
    rf_tensor tensor = { rf_value_dtype(variable), rf_value_shape(variable), NULL };
    void *data = tensor.data = malloc(rf_tensor_bytes(&tensor) + 1);
    size_t count = rf_tensor_count(&tensor) * (rf_dtype_in(tensor.dtype, RF_COMPLEXES) ? 2 : 1);
    for (size_t i = 0; i < count; i++) {
        int64_t value = seed + (int64_t)i;
        if (tensor.dtype == RF_FLOAT32 || tensor.dtype == RF_COMPLEX64)
            ((float *)data)[i] = (float)value;
        else if (tensor.dtype == RF_FLOAT64 || tensor.dtype == RF_COMPLEX128)
            ((double *)data)[i] = (double)value;
        else if (tensor.dtype == RF_INT64)
            ((int64_t *)data)[i] = value;
        else if (tensor.dtype == RF_INT32)
            ((int32_t *)data)[i] = (int32_t)value;
        else if (tensor.dtype == RF_INT16)
            ((uint16_t *)data)[i] = (uint16_t)value;
        else
            ((uint8_t *)data)[i] = (uint8_t)(tensor.dtype == RF_BOOL ? value % 2 : value);
    }
    return tensor;
}

void test_set_variables(rf_session *session, rf_graph *g, int seed)
{
    size_t count;
    const rf_value *variables = rf_collection_get(g, RF_GLOBAL_VARIABLES, &count);
    for (size_t i = 0; i < count; i++) {
        rf_tensor values = make_values(variables[i], seed);
        ASSERT_OK(rf_session_assign(session, variables[i], values));
        free(values.data);
    }
}

void test_assert_variables(rf_session *session, rf_graph *g, int seed)
{
    size_t count;
    const rf_value *variables = rf_collection_get(g, RF_GLOBAL_VARIABLES, &count);
    ck_assert_uint_gt(count, 0);
    for (size_t i = 0; i < count; i++) {
        rf_tensor want = make_values(variables[i], seed), got;
        ASSERT_OK(rf_session_eval(session, variables[i], &got));
        size_t bytes = rf_tensor_bytes(&want);
        ck_assert_msg(!bytes || memcmp(got.data, want.data, bytes) == 0, "%s is not of seed %d",
                      rf_value_name(variables[i]), seed);
        free(want.data);
    }
}
