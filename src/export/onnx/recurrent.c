/* RfRecurrentLayer as ONNX's LSTM or GRU.
 *
 * Those know only padding at the end. So each example's real places are moved to its front, and
 * each place then takes the state after as many steps as there are real places up to it. */
#include "ops/nn/sequence/recurrent.h"
#include "export/onnx/rules.h"

#define WITH(n, op, attr, ...) \
    rf_onnx_add_node((n)->file, op, RF_NAMES(__VA_ARGS__), (const rf_attr[]){ attr, { 0 } })

static const char *swap_first_axes(rf_onnx_node *n, const char *x)
{
    static const int64_t order[] = { 1, 0, 2 };
    return WITH(n, "Transpose", RF_ATTR_INTS("perm", order, 3), x);
}

/* ---- Variables ---- */

static const rf_shape *recurrent_shape(const rf_onnx_node *n)
{
    return &rf_edge_tensor(n->source->in[RF_RECURRENT_KERNEL])->shape;
}

static bool is_lstm(const rf_onnx_node *n)
{
    return recurrent_shape(n)->dims[1] == 4 * recurrent_shape(n)->dims[0];
}

/* [rows, gates * units] as the constant [1, gates * units, rows], and a bias as [1, all of it].
 * ONNX has an LSTM's gates as i, o, f, g, and a second bias for it, which stays zero. */
static const char *variable(rf_onnx_node *n, size_t input)
{
    static const size_t lstm_gates[] = { 0, 3, 1, 2 };
    const rf_tensor *from = rf_edge_tensor(n->source->in[input]);
    if (!from->data || from->dtype != RF_FLOAT32)
        return rf_onnx_refuse(n, "a recurrent layer's weights to be constants of float32");
    size_t units = (size_t)recurrent_shape(n)->dims[0],
           columns = (size_t)recurrent_shape(n)->dims[1];
    size_t rows = rf_tensor_count(from) / columns;
    bool is_bias = input == RF_RECURRENT_BIAS;
    rf_shape shape =
        is_bias ? RF_SHAPE(1, 2 * (int64_t)columns) : RF_SHAPE(1, (int64_t)columns, (int64_t)rows);
    float *to = rf_pool_alloc(&n->file->pool, (size_t)rf_shape_count(shape), sizeof *to);
    rf_failure_keep(&n->file->failure, to ? RF_OK : RF_ERR_MEMORY);
    for (size_t j = 0; to && j < columns; j++) {
        size_t ours = is_lstm(n) ? lstm_gates[j / units] * units + j % units : j;
        for (size_t i = 0; i < rows; i++)
            to[is_bias ? i * columns + j : j * rows + i] =
                ((const float *)from->data)[i * columns + ours];
    }
    return rf_onnx_constant(n->file, &(rf_tensor){ RF_FLOAT32, shape, to });
}

/* ---- Padding ---- */

/* For each example, the rows of x [batch, any, width] that `places` [batch, length] names. */
static const char *pick_places(rf_onnx_node *n, const char *x, const char *places)
{
    places = RF_ONNX_OP(n, "Unsqueeze", places, RF_ONNX_INTS(n, 2));
    return WITH(n, "GatherND", RF_ATTR_INT("batch_dims", 1), x, places);
}

/* `counts` is the real places up to each. Padded places go after the real ones, in their order. */
static const char *real_places_first(rf_onnx_node *n, const char *x, const char *counts)
{
    const char *one = rf_onnx_scalar(n->file, RF_INT64, 1);
    const char *ones = RF_ONNX_OP(n, "Expand", one, RF_ONNX_OP(n, "Shape", counts));
    const char *own = WITH(n, "CumSum", RF_ATTR_INT("exclusive", true), ones, one);
    const char *total = WITH(n, "Gather", RF_ATTR_INT("axis", 1), counts, RF_ONNX_INTS(n, -1));
    const char *if_real = RF_ONNX_OP(n, "Sub", counts, one);
    const char *if_padded = RF_ONNX_OP(n, "Add", total, RF_ONNX_OP(n, "Sub", own, counts));
    const char *goes_to =
        RF_ONNX_OP(n, "Where", rf_onnx_input(n, RF_RECURRENT_MASK), if_real, if_padded);
    return pick_places(n, x, WITH(n, "ScatterElements", RF_ATTR_INT("axis", 1), own, goes_to, own));
}

/* ---- The layer ---- */

static const char *run_cells(rf_onnx_node *n, const char *x)
{
    const char *in[4] = { swap_first_axes(n, x) };
    for (size_t i = 1; i < RF_LENGTH(in); i++)
        in[i] = variable(n, i);
    const rf_attr after_product = RF_ATTR_INT("linear_before_reset", true);
    const char *states =
        rf_onnx_add_node(n->file, is_lstm(n) ? "LSTM" : "GRU", in, RF_LENGTH(in),
                         RF_ATTRS(RF_ATTR_INT("hidden_size", recurrent_shape(n)->dims[0]),
                                  is_lstm(n) ? (rf_attr){ 0 } : after_product));
    return swap_first_axes(n, RF_ONNX_OP(n, "Squeeze", states, RF_ONNX_INTS(n, 1)));
}

const char *rf_onnx_recurrent_layer(rf_onnx_node *n)
{
    const char *x = rf_onnx_input(n, RF_RECURRENT_X);
    if (n->source->n_in <= RF_RECURRENT_MASK)
        return run_cells(n, x);
    const char *is_real = rf_onnx_cast(n, rf_onnx_input(n, RF_RECURRENT_MASK), RF_INT64);
    const char *counts = RF_ONNX_OP(n, "CumSum", is_real, rf_onnx_scalar(n->file, RF_INT64, 1));
    const char *states = run_cells(n, real_places_first(n, x, counts));
    return pick_places(n, RF_ONNX_OP(n, "Pad", states, RF_ONNX_INTS(n, 0, 1, 0, 0, 0, 0)), counts);
}
