/* Einsum, as sums, transpositions and matrix products. Operands are joined from left to right. */
#include <string.h>

#include "ops/compose.h"

/* An axis has a label: its letter or, within an ellipsis, its place from the ellipsis's end. */
typedef uint64_t label_set;
#define FIRST_LETTER RF_MAX_RANK
#define ELLIPSIS (((label_set)1 << FIRST_LETTER) - 1)
#define N_LABELS (FIRST_LETTER + 52)

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

typedef struct {
    int rank;
    int at[3 * RF_MAX_RANK]; /* room for a product that turns out to have too many axes */
} labels;

typedef struct {
    rf_value value;
    labels axes;
} operand;

static bool has(label_set set, int label)
{
    return set >> label & 1;
}

static label_set set_of(const labels *axes)
{
    label_set set = 0;
    for (int i = 0; i < axes->rank; i++)
        set |= (label_set)1 << axes->at[i];
    return set;
}

static int find(const labels *axes, int label)
{
    int i = 0;
    while (axes->at[i] != label)
        i++;
    return i;
}

/* Appends those of `from` that are in the set, each once. */
static void append(labels *to, const labels *from, label_set set)
{
    for (int i = 0; i < from->rank; i++)
        if (has(set & ~set_of(to), from->at[i]))
            to->at[to->rank++] = from->at[i];
}

/* ---- The equation ---- */

/* Reads the subscripts in text[0, length). An ellipsis has `unnamed` axes. */
static rf_status read_labels(const char *text, size_t length, int unnamed, labels *out)
{
    *out = (labels){ 0 };
    bool had_ellipsis = false;
    for (size_t i = 0; i < length; i++) {
        const char *letter = strchr(letters, text[i]);
        if (letter) {
            out->at[out->rank++] = FIRST_LETTER + (int)(letter - letters);
        } else if (!had_ellipsis && strncmp(text + i, "...", 3) == 0) {
            for (int place = unnamed; place-- > 0;)
                out->at[out->rank++] = place;
            had_ellipsis = true;
            i += 2;
        } else if (text[i] != ' ') {
            return rf_error(RF_ERR_ARGUMENT, "expected letters and at most one \"...\"");
        }
        if (out->rank > RF_MAX_RANK)
            return rf_error(RF_ERR_SHAPE, "a tensor has at most %d axes", RF_MAX_RANK);
    }
    return RF_OK;
}

static rf_status read_operand(rf_graph *g, const char *text, size_t length, operand *x)
{
    RF_TRY(read_labels(text, length, 0, &x->axes));
    rf_shape shape = rf_value_shape(x->value);
    if (memchr(text, '.', length)) {
        if (shape.rank == RF_UNKNOWN)
            return rf_error(RF_ERR_UNSUPPORTED, "an operand with \"...\" must have a known rank");
        RF_TRY(read_labels(text, length, shape.rank - x->axes.rank, &x->axes));
    }
    if (shape.rank != RF_UNKNOWN && shape.rank != x->axes.rank)
        return rf_error(RF_ERR_SHAPE, "\"%.*s\" does not fit an operand of shape %s", (int)length,
                        text, rf_shape_text(shape).text);
    x->value = rf_ensure_shape(g, x->value, rf_shape_of_rank(x->axes.rank));
    return RF_OK;
}

/* Without an arrow, the result has the ellipsis and then the letters that occur once, sorted. */
static rf_status read_result(const char *arrow, const operand *in, size_t n_in, labels *out)
{
    label_set given = 0, repeated = 0;
    for (size_t k = 0; k < n_in; k++)
        for (int i = 0; i < in[k].axes.rank; i++) {
            repeated |= given & (label_set)1 << in[k].axes.at[i];
            given |= (label_set)1 << in[k].axes.at[i];
        }
    char implied[sizeof letters + 3] = "...";
    for (int label = FIRST_LETTER; label < N_LABELS; label++)
        if (has(given & ~repeated, label))
            implied[strlen(implied)] = letters[label - FIRST_LETTER];
    const char *text = arrow ? arrow + 2 : implied;
    RF_TRY(read_labels(text, strlen(text), __builtin_popcountll(given & ELLIPSIS), out));
    if (set_of(out) & ~given)
        return rf_error(RF_ERR_ARGUMENT, "the result has a letter that no operand has");
    if (given & ELLIPSIS & ~set_of(out))
        return rf_error(RF_ERR_ARGUMENT, "the operands' \"...\" has axes, which the result lacks");
    return RF_OK;
}

/* ---- One operand ---- */

static void arrange(rf_graph *g, operand *x, const labels *order)
{
    rf_ints axes = { .count = order->rank };
    bool moves = false;
    for (int i = 0; i < order->rank; i++) {
        axes.at[i] = find(&x->axes, order->at[i]);
        moves |= axes.at[i] != i;
    }
    *x = (operand){ moves ? rf_transpose(g, x->value, axes) : x->value, *order };
}

/* x where its places along axes i and j are equal, and 0 elsewhere. Axis j may have length 1. */
static rf_value on_diagonal(rf_graph *g, rf_value x, int rank, int i, int j)
{
    rf_value length = rf_length_of(g, x, i), rows = rf_positions(g, length, rank - 1 - i);
    rf_value is_diagonal = rf_equal(g, rows, rf_positions(g, length, rank - 1 - j));
    return rf_select(g, is_diagonal, x, rf_scalar_like(g, x, 0));
}

/* x, if axis j has that length. Otherwise the Reshape fails, be it only in a plan. */
static rf_value with_length(rf_graph *g, const operand *x, int j, rf_value length)
{
    rf_value lengths[RF_LENGTH(x->axes.at)];
    for (int axis = 0; axis < x->axes.rank; axis++)
        lengths[axis] = axis == j ? length : rf_length_of(g, x->value, axis);
    return rf_reshape_to_lengths(g, x->value, lengths, (size_t)x->axes.rank);
}

/* Takes the diagonal where a label is repeated, and sums over the labels that are not needed. */
static void reduce(rf_graph *g, operand *x, label_set needed)
{
    labels kept = { 0 };
    rf_ints summed = { 0 };
    for (int i = 0; i < x->axes.rank; i++) {
        int label = x->axes.at[i], first = find(&x->axes, label);
        if (first < i) { /* an axis of length 1 must not broadcast to the other */
            rf_value square = with_length(g, x, i, rf_length_of(g, x->value, first));
            x->value = on_diagonal(g, square, x->axes.rank, first, i);
        }
        if (first == i && has(needed, label))
            kept.at[kept.rank++] = label;
        else
            summed.at[summed.count++] = i;
    }
    *x = (operand){ summed.count ? rf_reduce_sum(g, x->value, summed, false) : x->value, kept };
}

/* The inverse of taking diagonals, for a result that repeats a label. */
static rf_value spread(rf_graph *g, operand x, const labels *result)
{
    labels distinct = { 0 };
    append(&distinct, result, UINT64_MAX);
    arrange(g, &x, &distinct);
    for (int i = 0, rank = distinct.rank; i < result->rank; i++) {
        int first = find(result, result->at[i]);
        if (first < i)
            x.value = on_diagonal(g, rf_expand_dims(g, x.value, i), ++rank, first, i);
    }
    return x.value;
}

/* ---- Two operands ---- */

static rf_value length_of(rf_graph *g, const operand *x, int label)
{
    return rf_length_of(g, x->value, find(&x->axes, label));
}

static rf_value volume_of(rf_graph *g, const operand *x, label_set set)
{
    rf_value volume = rf_int64(g, 1);
    for (int i = 0; i < x->axes.rank; i++)
        if (has(set, x->axes.at[i]))
            volume = rf_multiply(g, volume, length_of(g, x, x->axes.at[i]));
    return volume;
}

/* x as [batch..., its own axes, the inner ones], or with the last two swapped if that saves moving
 * elements. */
static rf_value as_matrices(rf_graph *g, operand x, const labels *batch, const labels *inner,
                            bool *inner_first)
{
    label_set own = set_of(&x.axes) & ~set_of(batch) & ~set_of(inner);
    *inner_first = x.axes.rank && has(own, x.axes.at[x.axes.rank - 1]);
    labels order = *batch;
    append(&order, inner, *inner_first ? UINT64_MAX : 0);
    append(&order, &x.axes, own);
    append(&order, inner, UINT64_MAX);
    arrange(g, &x, &order);

    rf_value lengths[RF_MAX_RANK + 2];
    for (int i = 0; i < batch->rank; i++)
        lengths[i] = rf_length_of(g, x.value, i);
    lengths[batch->rank + *inner_first] = volume_of(g, &x, own);
    lengths[batch->rank + !*inner_first] = volume_of(g, &x, set_of(inner));
    return rf_reshape_to_lengths(g, x.value, lengths, (size_t)batch->rank + 2);
}

/* Inner axes are flattened together, which would hide that their lengths differ. The product
 * compares their volumes, which settles the first of them. */
static rf_value with_lengths_of(rf_graph *g, operand x, const operand *other, const labels *inner)
{
    rf_shape expected = rf_shape_of_rank(x.axes.rank), shape = rf_value_shape(other->value);
    for (int i = 0; i < inner->rank; i++) {
        int label = inner->at[i], axis = find(&x.axes, label);
        if (shape.rank == other->axes.rank)
            expected.dims[axis] = shape.dims[find(&other->axes, label)];
        if (i > 0 && expected.dims[axis] == RF_UNKNOWN)
            x.value = with_length(g, &x, axis, length_of(g, other, label));
    }
    return rf_ensure_shape(g, x.value, expected);
}

static operand multiply(rf_graph *g, operand a, operand b, label_set needed)
{
    reduce(g, &a, needed | set_of(&b.axes));
    reduce(g, &b, needed | set_of(&a.axes));
    label_set shared = set_of(&a.axes) & set_of(&b.axes);
    labels batch = { 0 }, inner = { 0 };
    append(&batch, &a.axes, shared & needed);
    append(&inner, &a.axes, shared & ~needed);
    b.value = with_lengths_of(g, b, &a, &inner);

    bool a_inner_first, b_inner_first;
    rf_value left = as_matrices(g, a, &batch, &inner, &a_inner_first);
    rf_value right = as_matrices(g, b, &batch, &inner, &b_inner_first);
    operand c = { rf_matmul_transposed(g, left, right, a_inner_first, !b_inner_first), batch };
    append(&c.axes, &a.axes, ~shared);
    append(&c.axes, &b.axes, ~shared);
    rf_value lengths[RF_LENGTH(c.axes.at)];
    for (int i = 0; i < c.axes.rank; i++) {
        int label = c.axes.at[i];
        lengths[i] = length_of(g,
                               i < batch.rank                ? &c
                               : has(set_of(&a.axes), label) ? &a
                                                             : &b,
                               label);
    }
    c.value = rf_reshape_to_lengths(g, c.value, lengths, (size_t)c.axes.rank);
    return c;
}

/* ---- The op ---- */

typedef struct {
    const char *equation;
} einsum_attrs;

static rf_status read_equation(rf_graph *g, const rf_compose_args *args, operand *in,
                               labels *result)
{
    const char *text = ((const einsum_attrs *)args->attrs)->equation, *arrow = strstr(text, "->");
    const char *end = arrow ? arrow : text + strlen(text);
    for (size_t k = 0; k < args->n_in; k++) {
        const char *comma = memchr(text, ',', (size_t)(end - text));
        if ((comma != NULL) != (k + 1 < args->n_in))
            return rf_error(RF_ERR_ARGUMENT, "it is not for %zu operands", args->n_in);
        in[k].value = args->in[k];
        RF_TRY(read_operand(g, text, (size_t)((comma ? comma : end) - text), &in[k]));
        text = comma ? comma + 1 : end;
    }
    return read_result(arrow, in, args->n_in, result);
}

static rf_value compose(rf_graph *g, const rf_compose_args *args)
{
    labels result;
    operand *in = rf_pool_alloc(&g->pool, args->n_in, sizeof *in);
    rf_status status = in ? read_equation(g, args, in, &result) : RF_ERR_MEMORY;
    if (status != RF_OK)
        return rf_graph_fail(g, rf_error_wrap(status, "equation \"%s\"",
                                              ((const einsum_attrs *)args->attrs)->equation));
    operand product = in[0];
    for (size_t k = 1; k < args->n_in; k++) {
        label_set needed = set_of(&result);
        for (size_t later = k + 1; later < args->n_in; later++)
            needed |= set_of(&in[later].axes);
        product = multiply(g, product, in[k], needed);
        if (!rf_graph_building(g))
            return RF_NONE;
    }
    reduce(g, &product, set_of(&result));
    return spread(g, product, &result);
}

static const rf_op_def op_einsum = {
    .name = "Einsum",
    .inputs = { { "inputs", "T", RF_NUMBERS, RF_INPUT_LIST } },
    .attrs = (const rf_attr_def[]){ RF_REQUIRED(einsum_attrs, equation, STRING), { 0 } },
    .attrs_size = sizeof(einsum_attrs),
    RF_COMPOSED(compose, NULL),
};
RF_REGISTER_OP(op_einsum)
