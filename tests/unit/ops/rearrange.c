/* Ops that move elements. Random cases are compared with a rule that says, coordinate by
 * coordinate, where each element of the result comes from. */
#include "ops/shape.h"
#include "support/gradient_check.h"

typedef enum {
    TRANSPOSE,
    BROADCAST,
    SLICE,
    PAD,
    CONCAT,
    STACK,
    GATHER,
    N_OPS,
} op;

static const char *const op_names[N_OPS] = { "transpose", "broadcast_to", "slice", "pad",
                                             "concat",    "stack",        "gather" };

typedef struct {
    op op;
    size_t n_in;
    rf_shape in[3], out;
    rf_ints first, second; /* the order; begin and size; before and after */
    int axis;
    bool from_end; /* the builder gets the axis as a negative number */
    rf_shape index_shape;
    int32_t indices[16];
} recipe;

static rf_value build(rf_graph *g, const rf_value *x, const void *context)
{
    const recipe *r = context;
    int axis = r->axis - (r->from_end ? r->in[0].rank + (r->op == STACK) : 0);
    switch (r->op) {
    case TRANSPOSE:
        return rf_transpose(g, x[0], r->first);
    case BROADCAST:
        return rf_broadcast_to(g, x[0], rf_shape_constant(g, r->out));
    case SLICE:
        return rf_slice(g, x[0], r->first, r->second);
    case PAD:
        return rf_pad(g, x[0], r->first, r->second);
    case CONCAT:
        return rf_concat(g, x, r->n_in, axis);
    case STACK:
        return rf_stack(g, x, r->n_in, axis);
    default:
        return rf_gather(
            g, x[0], rf_constant(g, rf_tensor_view(RF_INT32, r->index_shape, r->indices)), axis);
    }
}

/* ---- Random cases ---- */

static int64_t up_to(uint64_t *random, int64_t most)
{
    return test_random_below(random, (int)most + 1);
}

static int64_t random_length(uint64_t *random, int most)
{
    return up_to(random, 11) ? 1 + up_to(random, most - 1) : 0;
}

static void draw_axis_by_axis(recipe *r, uint64_t *random)
{
    int rank = r->out.rank;
    r->first.count = r->second.count = rank;
    for (int i = 0; i < rank; i++) {
        int64_t length = r->in[0].dims[i], *first = &r->first.at[i], *second = &r->second.at[i];
        if (r->op == TRANSPOSE) { /* shuffles as it goes */
            int64_t other = up_to(random, i);
            *first = r->first.at[other];
            r->first.at[other] = i;
        } else if (r->op == SLICE) {
            *first = up_to(random, length / 2);
            r->out.dims[i] = length - *first - up_to(random, (length - *first) / 2);
            *second = *first + r->out.dims[i] == length ? -1 : r->out.dims[i];
        } else {
            *first = up_to(random, 1);
            *second = up_to(random, 1);
            r->out.dims[i] += *first + *second;
        }
    }
    for (int i = 0; r->op == TRANSPOSE && i < rank; i++)
        r->out.dims[i] = r->in[0].dims[r->first.at[i]];
}

static void draw_broadcast(recipe *r, uint64_t *random)
{
    int dropped = (int)up_to(random, r->out.rank / 2);
    r->in[0].rank -= dropped;
    for (int i = 0; i < r->in[0].rank; i++)
        r->in[0].dims[i] = up_to(random, 1) ? r->out.dims[dropped + i] : 1;
}

static void draw_join(recipe *r, int most, uint64_t *random)
{
    r->n_in = 1 + (size_t)up_to(random, 2);
    r->axis = (int)up_to(random, r->out.rank - (r->op == CONCAT));
    for (size_t k = 1; k < r->n_in; k++) {
        r->in[k] = r->in[0];
        if (r->op == CONCAT)
            r->out.dims[r->axis] += r->in[k].dims[r->axis] = random_length(random, most);
    }
    if (r->op == STACK) {
        for (int i = r->out.rank++; i > r->axis; i--)
            r->out.dims[i] = r->out.dims[i - 1];
        r->out.dims[r->axis] = (int64_t)r->n_in;
    }
}

static void draw_gather(recipe *r, uint64_t *random)
{
    rf_shape *params = &r->in[0];
    r->axis = (int)up_to(random, params->rank - 1);
    params->dims[r->axis] += !params->dims[r->axis];
    r->index_shape.rank = (int)up_to(random, 2);
    r->out.rank = r->axis;
    for (int i = 0; i < r->index_shape.rank; i++)
        r->out.dims[r->out.rank++] = r->index_shape.dims[i] = random_length(random, 3);
    for (int i = r->axis + 1; i < params->rank; i++)
        r->out.dims[r->out.rank++] = params->dims[i];
    for (int i = 0; i < LENGTH(r->indices); i++)
        r->indices[i] = (int32_t)up_to(random, params->dims[r->axis] - 1);
}

static recipe draw_recipe(op which, int most_axes, int most_length, uint64_t *random)
{
    recipe r = { .op = which, .n_in = 1, .from_end = up_to(random, 1) };
    int least_axes = which == CONCAT || which == GATHER;
    r.out.rank = least_axes + (int)up_to(random, most_axes - least_axes);
    for (int i = 0; i < r.out.rank; i++)
        r.out.dims[i] = random_length(random, most_length);
    r.in[0] = r.out;
    if (which == BROADCAST)
        draw_broadcast(&r, random);
    else if (which == CONCAT || which == STACK)
        draw_join(&r, most_length, random);
    else if (which == GATHER)
        draw_gather(&r, random);
    else
        draw_axis_by_axis(&r, random);
    return r;
}

/* ---- The reference ---- */

/* The row-major index, or -1 for a place outside the shape. */
static int64_t flatten(rf_shape shape, const int64_t *place)
{
    int64_t index = 0;
    for (int i = 0; i < shape.rank; i++) {
        if (place[i] < 0 || place[i] >= shape.dims[i])
            return -1;
        index = index * shape.dims[i] + place[i];
    }
    return index;
}

/* Sets the place that the result's element at `to` comes from, and returns its input. */
static size_t source_of(const recipe *r, const int64_t *to, int64_t *from)
{
    int rank = r->in[0].rank, extra = r->out.rank - rank, axis = r->axis;
    for (int i = 0; i < rank; i++) {
        if (r->op == TRANSPOSE)
            from[r->first.at[i]] = to[i];
        else if (r->op == BROADCAST)
            from[i] = r->in[0].dims[i] == 1 ? 0 : to[extra + i];
        else if (r->op == SLICE || r->op == PAD)
            from[i] = to[i] + (r->op == SLICE ? r->first.at[i] : -r->first.at[i]);
        else if (r->op == GATHER && i == axis)
            from[i] = r->indices[flatten(r->index_shape, to + axis)];
        else
            from[i] = to[i < axis ? i : i + extra];
    }
    size_t input = r->op == STACK ? (size_t)to[axis] : 0;
    while (r->op == CONCAT && from[axis] >= r->in[input].dims[axis])
        from[axis] -= r->in[input++].dims[axis];
    return input;
}

static void check_recipe(const recipe *r, rf_dtype dtype, uint64_t *random)
{
    static const char zero[16];
    rf_tensor in[3] = { 0 };
    for (size_t k = 0; k < r->n_in; k++)
        in[k] = test_draw(dtype, r->in[k], random);
    rf_tensor out = test_result(build, r, in, r->n_in);
    ck_assert(out.dtype == dtype && rf_shape_equal(out.shape, r->out));

    size_t size = rf_dtype_size(dtype), wrong = 0;
    for (int64_t i = 0; i < rf_shape_count(r->out); i++) {
        int64_t to[RF_MAX_RANK] = { 0 }, from[RF_MAX_RANK] = { 0 }, rest = i;
        for (int axis = r->out.rank; axis-- > 0; rest /= r->out.dims[axis])
            to[axis] = rest % r->out.dims[axis];
        const rf_tensor *source = &in[source_of(r, to, from)];
        int64_t index = flatten(source->shape, from);
        const char *want = index < 0 ? zero : (const char *)source->data + (size_t)index * size;
        wrong += memcmp((const char *)out.data + (size_t)i * size, want, size) != 0;
    }
    ck_assert_msg(!wrong, "%s of %s %s has %zu wrong elements", op_names[r->op],
                  rf_dtype_name(dtype), rf_shape_text(r->in[0]).text, wrong);
}

START_TEST(elements_come_from_the_right_place)
{
    uint64_t random = (uint64_t)_i;
    for (int trial = 0; trial < 80; trial++) {
        bool few_long_axes = trial >= 60; /* these cross the copy's blocks */
        recipe r = draw_recipe((op)_i, few_long_axes ? 2 : 5, few_long_axes ? 75 : 5, &random);
        check_recipe(&r, test_dtypes[trial % TEST_DTYPES], &random);
    }
}
END_TEST

/* The gradient of a square holds the op that undoes the recipe's, so that is differentiated too. */
static rf_value build_gradient(rf_graph *g, const rf_value *x, const void *context)
{
    rf_value dx;
    rf_gradients(g, rf_square(g, build(g, x, context)), x, 1, &dx);
    return dx;
}

START_TEST(first_and_second_derivatives_match_finite_differences)
{
    uint64_t random = 100 + (uint64_t)_i;
    for (int trial = 0; trial < 25; trial++) {
        recipe r = draw_recipe((op)_i, 3, 3, &random);
        test_input inputs[] = { { .shape = r.in[0] }, { .shape = r.in[1] }, { .shape = r.in[2] } };
        test_check_gradients(op_names[_i], trial < 20 ? build : build_gradient, &r, inputs, r.n_in);
    }
}
END_TEST

/* ---- Particular cases ---- */

static rf_value transpose_by(rf_graph *g, const rf_value *x, const void *order)
{
    return rf_transpose(g, x[0], *(const rf_ints *)order);
}

START_TEST(transpose_takes_all_axes_and_negative_ones)
{
    uint64_t random = 1;
    rf_tensor x = test_draw(RF_INT16, RF_SHAPE(2, 3, 4), &random);
    rf_tensor listed = test_result(transpose_by, &RF_INTS(2, 1, 0), &x, 1);
    rf_tensor all = test_result(transpose_by, &RF_ALL_AXES, &x, 1);
    rf_tensor negative = test_result(transpose_by, &RF_INTS(-1, 1, -3), &x, 1);
    ck_assert(test_same_bits(&listed, &all) && test_same_bits(&listed, &negative));
    test_check_gradients("transpose", transpose_by, &RF_ALL_AXES,
                         TEST_INPUTS({ .shape = RF_SHAPE(2, 3, 4) }));
}
END_TEST

static rf_value gather_rows(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_gather(g, x[0], x[1], 0);
}

static rf_value gather_rows_gradient(rf_graph *g, const rf_value *x, const void *context)
{
    rf_value dx;
    rf_gradients(g, gather_rows(g, x, context), x, 1, &dx);
    return dx;
}

START_TEST(an_index_out_of_range_is_named)
{
    static const int64_t bad[][2] = { { 1, 3 }, { -1, 0 }, { 0, (int64_t)1 << 32 } };
    static const char *const texts[] = { "index 3 is outside [0, 3), at position 1",
                                         "index -1 is outside [0, 3), at position 0",
                                         "index 4294967296 is outside [0, 3)" };
    uint64_t random = 1;
    rf_tensor in[] = { test_draw(RF_FLOAT32, RF_SHAPE(3, 2), &random),
                       rf_tensor_view(RF_INT64, RF_SHAPE(2), bad[_i]) };
    test_refuses(RF_ERR_ARGUMENT, texts[_i], gather_rows, NULL, in, 2);
    if (bad[_i][0] >= 0) /* UnsortedSegmentSum drops a negative id */
        test_refuses(RF_ERR_ARGUMENT, texts[_i], gather_rows_gradient, NULL, in, 2);
}
END_TEST

START_TEST(what_does_not_fit_is_refused)
{
    const struct {
        rf_status status;
        const char *text;
        recipe recipe; /* applied to [2,3] and [3,3] */
    } cases[] = {
        { RF_ERR_SHAPE, "but the order has length 1", { TRANSPOSE, .first = RF_INTS(0) } },
        { RF_ERR_ARGUMENT, "axis 1 comes twice", { TRANSPOSE, .first = RF_INTS(1, 1) } },
        { RF_ERR_ARGUMENT, "axis 2 is outside [0, 2)", { TRANSPOSE, .first = RF_INTS(0, 2) } },
        { RF_ERR_ARGUMENT, "order has 9 entries", { TRANSPOSE, .first.count = 9 } },
        { RF_ERR_SHAPE, "broadcast [2,3] to [2,1]", { BROADCAST, .out = RF_SHAPE(2, 1) } },
        { RF_ERR_SHAPE, "] to [3]", { BROADCAST, .out = RF_SHAPE(3) } },
        { RF_ERR_SHAPE,
          "begin 2 and size 2 do not fit axis 1",
          { SLICE, .first = RF_INTS(0, 2), .second = RF_INTS(1, 2) } },
        { RF_ERR_SHAPE,
          "begin 3 and size -1 do not fit axis 0",
          { SLICE, .first = RF_INTS(3, 0), .second = RF_INTS(-1, 1) } },
        { RF_ERR_SHAPE, "begin -1", { SLICE, .first = RF_INTS(-1, 0), .second = RF_INTS(1, 1) } },
        { RF_ERR_SHAPE, "begin has 1", { SLICE, .first = RF_INTS(0), .second = RF_INTS(1, 1) } },
        { RF_ERR_SHAPE, "-1 zeros", { PAD, .first = RF_INTS(0, 0), .second = RF_INTS(0, -1) } },
        { RF_ERR_SHAPE, "a pair for each", { PAD, .first = RF_INTS(0), .second = RF_INTS(0) } },
        { RF_ERR_ARGUMENT, "after has 0", { PAD, .first = RF_INTS(0, 0) } },
        { RF_ERR_SHAPE, "[3,3], but joining along axis 1 needs [2,?]", { CONCAT, 2, .axis = 1 } },
        { RF_ERR_SHAPE, "axis -3 is outside [-2, 2)", { CONCAT, 2, .axis = -3 } },
        { RF_ERR_ARGUMENT, "empty", { CONCAT, .n_in = 0 } },
        { RF_ERR_SHAPE, "[3,3], but those before it have [2,3]", { STACK, .n_in = 2 } },
        { RF_ERR_SHAPE, "axis 3 is outside [-3, 3)", { STACK, 1, .axis = 3 } },
        { RF_ERR_SHAPE, "axis 2 is outside [-2, 2)", { GATHER, .axis = 2 } },
        { RF_ERR_SHAPE, "9 axes", { GATHER, .index_shape = RF_SHAPE(1, 1, 1, 1, 1, 1, 1, 1) } },
    };
    uint64_t random = 1;
    rf_tensor a = test_draw(RF_FLOAT32, RF_SHAPE(2, 3), &random);
    rf_tensor b = test_draw(RF_FLOAT32, RF_SHAPE(3, 3), &random);
    for (int i = 0; i < LENGTH(cases); i++)
        test_refuses(cases[i].status, cases[i].text, build, &cases[i].recipe, TEST_TENSORS(a, b));
}
END_TEST

START_TEST(known_dimensions_stay_known)
{
    rf_value x = rf_placeholder(NULL, "x", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN, 5));
    rf_value y = rf_placeholder(NULL, "y", RF_FLOAT32, RF_SHAPE(4, RF_UNKNOWN));
    rf_value ids = rf_placeholder(NULL, "ids", RF_INT32, RF_SHAPE(RF_UNKNOWN, 2));
    ASSERT_SHAPE(rf_transpose(NULL, x, RF_ALL_AXES), "[5,?]");
    ASSERT_SHAPE(rf_slice(NULL, x, RF_INTS(1, 1), RF_INTS(2, -1)), "[2,4]");
    ASSERT_SHAPE(rf_pad(NULL, x, RF_INTS(1, 1), RF_INTS(0, 2)), "[?,8]");
    ASSERT_SHAPE(rf_concat(NULL, RF_LIST(x, y), 0), "[?,5]");
    ASSERT_SHAPE(rf_concat(NULL, RF_LIST(x, x), 1), "[?,10]");
    ASSERT_SHAPE(rf_stack(NULL, RF_LIST(x, y), 1), "[4,2,5]");
    ASSERT_SHAPE(rf_gather(NULL, x, ids, 0), "[?,2,5]");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, elements_come_from_the_right_place, 0, N_OPS);
    tcase_add_loop_test(cases, first_and_second_derivatives_match_finite_differences, 0, N_OPS);
    tcase_add_test(cases, transpose_takes_all_axes_and_negative_ones);
    tcase_add_loop_test(cases, an_index_out_of_range_is_named, 0, 3);
    tcase_add_test(cases, what_does_not_fit_is_refused);
    tcase_add_test(cases, known_dimensions_stay_known);
}
