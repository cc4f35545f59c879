/* Putting complex numbers together and taking them apart. A real tensor counts as complex with no
 * imaginary part. */
#include "ops/math/complex.h"

#include "ops/math/elementwise.h"
#include "rankflow/ops.h"

/* A complex dtype's parts, or the complex dtype whose parts these floats are. */
static rf_dtype counterpart(rf_dtype dtype)
{
    if (rf_dtype_in(dtype, RF_COMPLEXES))
        return dtype == RF_COMPLEX64 ? RF_FLOAT32 : RF_FLOAT64;
    return dtype == RF_FLOAT32 ? RF_COMPLEX64 : RF_COMPLEX128;
}

typedef struct {
    rf_dtype Tout;
} counterpart_attrs;

static const rf_attr_def whole_attr_defs[] = {
    RF_DEFAULT(counterpart_attrs, Tout, TYPE, RF_COMPLEX64), { 0 }
};
static const rf_attr_def part_attr_defs[] = { RF_DEFAULT(counterpart_attrs, Tout, TYPE, RF_FLOAT32),
                                              { 0 } };

static rf_status infer_counterpart(const rf_infer_args *args)
{
    rf_dtype asked = ((const counterpart_attrs *)args->attrs)->Tout;
    if (asked != counterpart(args->in[0].dtype))
        return rf_error(RF_ERR_TYPE, "Tout is %s, which does not go with %s", rf_dtype_name(asked),
                        rf_dtype_name(args->in[0].dtype));
    RF_TRY(rf_infer_broadcast(args));
    args->out[0].dtype = asked;
    return RF_OK;
}

static rf_value add_counterpart(rf_graph *g, const rf_op_def *def, const rf_value *in, size_t n_in)
{
    rf_dtype dtype = counterpart(rf_value_dtype(in[0]));
    return rf_graph_add(g, def, NULL, in, n_in, RF_ATTRS(RF_ATTR_TYPE("Tout", dtype)));
}

static bool is_real(rf_graph *g, rf_value x)
{
    const rf_tensor *tensor = rf_graph_tensor(g, x);
    return tensor && rf_dtype_in(tensor->dtype, RF_REALS);
}

static const rf_op_def op_complex = {
    .name = "Complex",
    .symbol = "complex",
    .inputs = { { "real", "T", RF_FLOATS, 0 }, { "imag", "T", RF_FLOATS, 0 } },
    .attrs = whole_attr_defs,
    .attrs_size = sizeof(counterpart_attrs),
    RF_ELEMENTWISE(rf_loop_complex, infer_counterpart),
};
RF_REGISTER_OP(op_complex)

rf_value rf_complex(rf_graph *g, rf_value real, rf_value imaginary)
{
    return add_counterpart(g, &op_complex, RF_LIST(real, imaginary));
}

static const rf_op_def op_real = {
    .name = "Real",
    .symbol = "real",
    .inputs = { { "input", "T", RF_COMPLEXES, 0 } },
    .attrs = part_attr_defs,
    .attrs_size = sizeof(counterpart_attrs),
    RF_ELEMENTWISE(rf_loop_real, infer_counterpart),
};
RF_REGISTER_OP(op_real)

rf_value rf_real(rf_graph *g, rf_value x)
{
    return is_real(g, x) ? x : add_counterpart(g, &op_real, &x, 1);
}

static const rf_op_def op_imag = {
    .name = "Imag",
    .symbol = "imag",
    .inputs = { { "input", "T", RF_COMPLEXES, 0 } },
    .attrs = part_attr_defs,
    .attrs_size = sizeof(counterpart_attrs),
    RF_ELEMENTWISE(rf_loop_imag, infer_counterpart),
};
RF_REGISTER_OP(op_imag)

rf_value rf_imag(rf_graph *g, rf_value x)
{
    return is_real(g, x) ? rf_zeros_like(g, x) : add_counterpart(g, &op_imag, &x, 1);
}

static const rf_op_def op_complex_abs = {
    .name = "ComplexAbs",
    .label = "Abs",
    .symbol = "abs",
    .inputs = { { "x", "T", RF_COMPLEXES, 0 } },
    .attrs = part_attr_defs,
    .attrs_size = sizeof(counterpart_attrs),
    RF_ELEMENTWISE(rf_loop_abs, infer_counterpart),
};
RF_REGISTER_OP(op_complex_abs)

rf_value rf_complex_abs(rf_graph *g, rf_value x)
{
    return add_counterpart(g, &op_complex_abs, &x, 1);
}

static const rf_op_def op_conj = {
    .name = "Conj",
    .symbol = "conj",
    .inputs = { { "input", "T", RF_COMPLEXES, 0 } },
    RF_ELEMENTWISE(rf_loop_conj, rf_infer_like_input),
};
RF_REGISTER_OP(op_conj)

rf_value rf_conj(rf_graph *g, rf_value x)
{
    return is_real(g, x) ? x : rf_graph_add(g, &op_conj, NULL, &x, 1, NULL);
}
