/* Differentiation itself: which nodes it adds, where it puts them, and what it refuses. */
#include "graph/graph.h"
#include "support/gradient_check.h"

static rf_graph *g;
static rf_value x;

static void add_input(void)
{
    g = rf_graph_resolve(NULL);
    x = rf_placeholder(g, "x", RF_FLOAT64, RF_SHAPE(RF_UNKNOWN, 3));
}

static rf_value gradient_of(rf_value y, rf_value of)
{
    rf_value dx = x; /* which must be overwritten */
    rf_gradients(g, y, &of, 1, &dx);
    return dx;
}

static const rf_node *node_of(rf_value value)
{
    ASSERT_OK(rf_graph_status(g));
    ck_assert(rf_value_is_valid(value));
    return g->nodes.at[value.node];
}

static int count_nodes(const char *op, const char *prefix)
{
    int count = 0;
    for (size_t i = 0; i < g->nodes.count; i++)
        count += (!op || strcmp(g->nodes.at[i]->def->name, op) == 0) &&
                 strncmp(g->nodes.at[i]->name, prefix, strlen(prefix)) == 0;
    return count;
}

/* Two layers that share their kernel and bias, so that both fan out. */
static rf_value network(rf_graph *graph, const rf_value *in, const void *labels)
{
    rf_value y = in[0];
    for (int layer = 0; layer < 2; layer++)
        y = rf_tanh(graph, rf_bias_add(graph, rf_matmul(graph, y, in[1]), in[2]));
    rf_value ids = rf_constant(graph, *(const rf_tensor *)labels);
    return rf_sum(graph, rf_softmax_cross_entropy(graph, y, ids));
}

static rf_value network_gradient(rf_graph *graph, const rf_value *in, const void *labels)
{
    rf_value d_kernel;
    rf_gradients(graph, network(graph, in, labels), &in[1], 1, &d_kernel);
    return d_kernel;
}

START_TEST(a_network_has_first_and_second_derivatives_at_any_batch_size)
{
    rf_tensor labels = rf_tensor_view(RF_INT32, RF_SHAPE(_i), (int32_t[]){ 2, 0 });
    test_input in[] = { { .shape = RF_SHAPE(_i, 3) },
                        { .shape = RF_SHAPE(3, 3) },
                        { .shape = RF_SHAPE(3) } };
    test_check_gradients("network", network, &labels, in, 3);
    test_check_gradients("network's gradient", network_gradient, &labels, in, 3);
}
END_TEST

START_TEST(any_tensor_can_be_an_x)
{
    rf_value a = rf_scalar(g, RF_FLOAT64, 3), b = rf_multiply(g, a, a), y = rf_multiply(g, b, a);
    rf_value later = rf_negative(g, y), d[6];
    ASSERT_OK(rf_gradients(g, y, RF_LIST(a, b, y, a, later, x), d));
    ASSERT_ELEMENTS(d[0], 27);
    ASSERT_ELEMENTS(d[1], 3);
    ASSERT_ELEMENTS(d[2], 1);
    ASSERT_ELEMENTS(d[3], 27);
    ck_assert(!rf_value_is_valid(d[4]) && !rf_value_is_valid(d[5]));
    ASSERT_ELEMENTS(gradient_of(rf_multiply(g, rf_stop_gradient(g, b), a), a), 9);
}
END_TEST

START_TEST(nothing_flows_through_integers_shapes_or_stops)
{
    rf_value whole = rf_cast(g, x, RF_INT32);
    rf_value ends[] = { rf_cast(g, whole, RF_FLOAT64), RF_NONE, RF_NONE };
    ends[1] = rf_exp(g, rf_stop_gradient(g, x));
    ends[2] = rf_exp(g, rf_zeros_like(g, x));
    for (int i = 0; i < LENGTH(ends); i++)
        ck_assert(!rf_value_is_valid(gradient_of(ends[i], x)));
    ck_assert(!rf_value_is_valid(gradient_of(ends[0], whole)));
    ASSERT_OK(rf_graph_status(g));
    ck_assert_int_eq(count_nodes(NULL, "gradients"), 0);
}
END_TEST

START_TEST(only_wanted_products_are_built_and_a_comes_first)
{
    rf_value w = rf_placeholder(g, "w", RF_FLOAT64, RF_SHAPE(3, 2)), y = rf_matmul(g, x, w), d[2];
    ck_assert_str_eq(node_of(gradient_of(y, w))->name, "gradients/MatMul_grad/MatMul");
    ck_assert_int_eq(count_nodes("MatMul", "gradients/"), 1);
    ASSERT_OK(rf_gradients(g, y, RF_LIST(w, x), d));
    ck_assert_int_eq(count_nodes("MatMul", "gradients_1/"), 2);
    ck_assert_int_eq(count_nodes("Transpose", ""), 0);
    ck_assert_int_lt(d[1].node, d[0].node);
}
END_TEST

START_TEST(a_gradient_has_the_shape_that_is_known_of_x)
{
    rf_value y = rf_reshape(g, x, RF_SHAPE(-1));
    ASSERT_SHAPE(gradient_of(y, x), "[?,3]");
}
END_TEST

/* Following each of the 2^DEPTH paths would never end. */
START_TEST(a_deep_graph_of_diamonds_gets_one_sum_for_each)
{
    enum {
        DEPTH = 20000
    };
    rf_value y = x;
    for (int i = 0; i < DEPTH; i++)
        y = rf_add_n(g, RF_LIST(y, y));
    node_of(gradient_of(y, x));
    ck_assert_int_eq(count_nodes("AddN", "gradients/"), DEPTH);
    ck_assert_int_le(count_nodes(NULL, "gradients/"), DEPTH + 1);
}
END_TEST

static void assert_device(rf_value value, const char *device)
{
    rf_short_text got = rf_device_text(&node_of(value)->device);
    ck_assert_str_eq(got.text, device);
    ck_assert_ptr_null(node_of(value)->colocate);
}

START_TEST(gradients_stay_with_their_forward_nodes_but_not_with_variables)
{
    rf_value w = RF_NONE, first = RF_NONE, second = RF_NONE, third = RF_NONE, y = RF_NONE, d[5];
    RF_WITH (rf_scope_servers(g))
        w = rf_variable(g, "w", rf_ones(g, RF_FLOAT64, RF_SHAPE(3, 3)));
    RF_WITH (rf_scope_device(g, "/job:worker/task:1"))
        first = rf_matmul(g, x, w);
    RF_WITH (rf_scope_device(g, "/job:worker/task:2"))
        second = rf_matmul(g, first, w);
    RF_WITH (rf_scope_colocate(g, first))
        third = rf_negative(g, second);
    RF_WITH (rf_scope_colocate(g, w))
        y = rf_negative(g, third);
    rf_scope_device(g, "/job:worker/task:3");
    ASSERT_OK(rf_gradients(g, y, RF_LIST(x, w, first, second, third), d));

    assert_device(d[0], "/job:worker/task:1");
    assert_device(d[1], "/job:worker/task:1");
    assert_device(d[2], "/job:worker/task:2");
    ck_assert_ptr_eq(node_of(d[3])->colocate, node_of(first));
    assert_device(d[4], "");
    assert_device(gradient_of(w, w), "");
}
END_TEST

static void gradient_of_wrong_shape(rf_graph *graph, const rf_grad_args *args)
{
    args->dx[0] = rf_sum(graph, args->dy[0]);
}

START_TEST(what_cannot_be_differentiated_is_named)
{
    static const rf_op_def opaque = { "Opaque", .inputs = { { "x", "T", RF_FLOATS, 0 } },
                                      .n_outputs = 1, .infer = rf_infer_like_input };
    static rf_op_def faulty;
    faulty = opaque;
    faulty.gradient = gradient_of_wrong_shape;

    rf_value box = rf_graph_add(g, &opaque, "box", &x, 1, NULL), y = rf_exp(g, box);
    ASSERT_REFUSED(gradient_of(y, x), RF_ERR_UNSUPPORTED, "\"box\" (Opaque): the op has no");
    node_of(gradient_of(y, box)); /* the op is not between these two */

    y = rf_graph_add(g, &faulty, NULL, &x, 1, NULL);
    ASSERT_REFUSED(gradient_of(y, x), RF_ERR_SHAPE, "float64 [?,3], but the gradient built");
    y = rf_real(g, rf_complex(g, x, x));
    ASSERT_REFUSED(gradient_of(y, x), RF_ERR_UNSUPPORTED, "\"Complex:0\" is complex");
    y = rf_size(g, x);
    ASSERT_REFUSED(gradient_of(y, x), RF_ERR_TYPE, "is int64, expected a float");
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    rf_graph *other;
    ASSERT_OK(rf_graph_create(&other));
    rf_value foreign = rf_scalar(other, RF_FLOAT64, 1), dx;
    ASSERT_REFUSED(gradient_of(x, foreign), RF_ERR_ARGUMENT, "xs[0]: \"Const:0\" belongs to");
    ASSERT_REFUSED(gradient_of(RF_NONE, x), RF_ERR_ARGUMENT, "y: invalid value");
    ASSERT_REFUSED(gradient_of(x, rf_value_node(x)), RF_ERR_ARGUMENT, "is a node");
    ASSERT_FAILS(rf_gradients(g, x, NULL, 1, &dx), RF_ERR_ARGUMENT, "xs is NULL");
    ASSERT_FAILS(rf_gradients(other, foreign, &foreign, 1, NULL), RF_ERR_ARGUMENT, "gradients is");
    ck_assert_uint_eq(g->outer_scopes.count, 0);
    rf_graph_destroy(other);
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_checked_fixture(cases, add_input, NULL);
    tcase_add_loop_test(cases, a_network_has_first_and_second_derivatives_at_any_batch_size, 0, 3);
    tcase_add_test(cases, any_tensor_can_be_an_x);
    tcase_add_test(cases, nothing_flows_through_integers_shapes_or_stops);
    tcase_add_test(cases, only_wanted_products_are_built_and_a_comes_first);
    tcase_add_test(cases, a_gradient_has_the_shape_that_is_known_of_x);
    tcase_add_test(cases, a_deep_graph_of_diamonds_gets_one_sum_for_each);
    tcase_add_test(cases, gradients_stay_with_their_forward_nodes_but_not_with_variables);
    tcase_add_test(cases, what_cannot_be_differentiated_is_named);
    tcase_add_test(cases, bad_arguments_are_refused);
}
