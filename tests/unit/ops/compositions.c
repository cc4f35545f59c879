/* Ops that are compositions: their gradients by finite differences, the formats that TensorFlow's
 * CPU kernels lack, and their refusals. Their values are among the cases from TensorFlow. */
#include "ops/compose.h"
#include "support/gradient_check.h"

#define OF_SHAPE(...)                  \
    {                                  \
        .shape = RF_SHAPE(__VA_ARGS__) \
    }
#define LIST_ATTR(name, ...) \
    RF_ATTR_INTS(name, ((const int64_t[]){ __VA_ARGS__ }), RF_COUNT_OF(int64_t, __VA_ARGS__))
#define EQUATION(text) RF_ATTRS(RF_ATTR_STRING("equation", text))
#define SAME RF_ATTR_STRING("padding", "SAME")

typedef struct {
    const char *op;
    size_t n_in;
    const rf_attr *attrs;
} call;

static rf_value apply(rf_graph *g, const rf_value *x, const void *context)
{
    const call *c = context;
    return rf_graph_add(g, rf_op_def_find(c->op), NULL, x, c->n_in, c->attrs);
}

#define CHECK(op, attrs, ...)                                                              \
    test_check_gradients(op, apply,                                                        \
                         &(const call){ op, RF_COUNT_OF(test_input, __VA_ARGS__), attrs }, \
                         TEST_INPUTS(__VA_ARGS__))

START_TEST(gradients_come_from_the_parts)
{
    CHECK("Einsum", EQUATION("bij,kjb->ikb"), OF_SHAPE(2, 3, 2), OF_SHAPE(3, 2, 2));
    CHECK("Einsum", EQUATION("iij->jj"), OF_SHAPE(2, 2, 3));
    CHECK("Einsum", EQUATION("ij, jk, kl"), OF_SHAPE(2, 3), OF_SHAPE(3, 2), OF_SHAPE(2, 2));
    CHECK("DepthToSpace", RF_ATTRS(RF_ATTR_INT("block_size", 2)), OF_SHAPE(1, 2, 1, 8));
    CHECK("LRN", RF_ATTRS(RF_ATTR_INT("depth_radius", 1)), OF_SHAPE(1, 1, 2, 4));
    CHECK("Conv3D", RF_ATTRS(SAME, LIST_ATTR("strides", 1, 2, 1, 1, 1)), OF_SHAPE(1, 3, 2, 2, 2),
          OF_SHAPE(2, 2, 1, 2, 2));
}
END_TEST

static rf_tensor counting(rf_shape shape, double *values)
{
    for (int64_t i = 0; i < rf_shape_count(shape); i++)
        values[i] = (double)i;
    return rf_tensor_view(RF_FLOAT64, shape, values);
}

START_TEST(blocks_with_the_channels_first)
{
    const rf_attr *attrs =
        RF_ATTRS(RF_ATTR_INT("block_size", 2), RF_ATTR_STRING("data_format", "NCHW"));
    rf_tensor x = counting(RF_SHAPE(1, 8, 3, 2), (double[48]){ 0 });
    rf_tensor y = test_result(apply, &(const call){ "DepthToSpace", 1, attrs }, &x, 1);
    ck_assert(rf_shape_equal(y.shape, RF_SHAPE(1, 2, 6, 4)));
    for (int i = 0; i < 48; i++) {
        int row = i / 4 % 6, column = i % 4, channel = (row % 2 * 2 + column % 2) * 2 + i / 24;
        int source = channel * 6 + row / 2 * 2 + column / 2;
        ck_assert_double_eq(rf_tensor_at(&y, i), source);
    }
    rf_tensor back = test_result(apply, &(const call){ "SpaceToDepth", 1, attrs }, &y, 1);
    for (int i = 0; i < 48; i++)
        ck_assert_double_eq(rf_tensor_at(&back, i), i);
}
END_TEST

/* Two groups of two channels, and two taps that are two slices apart. */
START_TEST(a_grouped_dilated_convolution_with_the_channels_first)
{
    const rf_attr *attrs =
        RF_ATTRS(SAME, RF_ATTR_STRING("data_format", "NCDHW"), LIST_ATTR("strides", 1, 1, 1, 1, 1),
                 LIST_ATTR("dilations", 1, 1, 2, 1, 1));
    double x[4][5], filter[2][2][2];
    const rf_tensor in[] = { counting(RF_SHAPE(1, 4, 5, 1, 1), (double *)x),
                             counting(RF_SHAPE(2, 1, 1, 2, 2), (double *)filter) };
    rf_tensor y = test_result(apply, &(const call){ "Conv3D", 2, attrs }, in, 2);
    ck_assert(rf_shape_equal(y.shape, RF_SHAPE(1, 2, 5, 1, 1)));
    for (int i = 0; i < 10; i++) {
        int group = i / 5;
        double sum = 0;
        for (int tap = 0, slice = i % 5 - 1; tap < 2; tap++, slice += 2)
            for (int c = 0; c < 2 && slice >= 0 && slice < 5; c++)
                sum += x[2 * group + c][slice] * filter[tap][c][group];
        ck_assert_double_eq(rf_tensor_at(&y, i), sum);
    }
}
END_TEST

START_TEST(an_implied_result_has_its_letters_sorted)
{
    const rf_tensor in[] = { counting(RF_SHAPE(2), (double[2]){ 0 }),
                             counting(RF_SHAPE(3), (double[3]){ 0 }) };
    rf_tensor y = test_result(apply, &(const call){ "Einsum", 2, EQUATION("z,a") }, in, 2);
    ck_assert(rf_shape_equal(y.shape, RF_SHAPE(3, 2)));
    for (int i = 0; i < 6; i++) {
        int product = i / 2 * (i % 2);
        ck_assert_double_eq(rf_tensor_at(&y, i), product);
    }
}
END_TEST

static void check_refusal(call c, rf_shape shape, const char *words)
{
    rf_graph *g;
    ck_assert_int_eq(rf_graph_create(&g), RF_OK);
    rf_value x = rf_placeholder(g, "x", RF_FLOAT32, shape);
    apply(g, (const rf_value[]){ x, x }, &c);
    ck_assert_int_ne(rf_graph_status(g), RF_OK);
    ck_assert_msg(strstr(rf_error_message(), words) && strstr(rf_error_message(), c.op), "%s",
                  rf_error_message());
    rf_graph_destroy(g);
}

START_TEST(bad_nodes_are_refused_by_name)
{
    const rf_shape matrix = RF_SHAPE(2, 3);
    check_refusal((call){ "Einsum", 1, EQUATION("i->i") }, matrix, "does not fit");
    check_refusal((call){ "Einsum", 1, EQUATION("ij->k") }, matrix, "no operand has");
    check_refusal((call){ "Einsum", 1, EQUATION("ij,ij->") }, matrix, "not for 1 operands");
    check_refusal((call){ "Einsum", 1, EQUATION("i1->i") }, matrix, "expected letters");
    check_refusal((call){ "Einsum", 1, EQUATION("...i->i") }, matrix, "the result lacks");
    check_refusal((call){ "Einsum", 1, EQUATION("...i->...") }, RF_ANY_SHAPE, "known rank");
    check_refusal((call){ "Einsum", 2, EQUATION("ij,ji->") }, matrix, "[3,2]");
    check_refusal((call){ "Einsum", 1, EQUATION("ii->i") }, RF_SHAPE(1, 3), "[1,3]");
    check_refusal((call){ "Einsum", 1, EQUATION("ii->") }, RF_SHAPE(3, 1), "[3,1]");
    check_refusal((call){ "Einsum", 1, NULL }, matrix, "equation is missing");
    check_refusal((call){ "DepthToSpace", 1, RF_ATTRS(RF_ATTR_INT("block_size", 2)) },
                  RF_SHAPE(1, 1, 1, 6), "[1,1,1,6]");
    check_refusal((call){ "LRN", 1, RF_ATTRS(RF_ATTR_STRING(RF_GRADIENT_ATTR, "Identity")) },
                  RF_SHAPE(1, 1, 1, 6), RF_GRADIENT_ATTR);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, gradients_come_from_the_parts);
    tcase_add_test(cases, blocks_with_the_channels_first);
    tcase_add_test(cases, a_grouped_dilated_convolution_with_the_channels_first);
    tcase_add_test(cases, an_implied_result_has_its_letters_sorted);
    tcase_add_test(cases, bad_nodes_are_refused_by_name);
}
