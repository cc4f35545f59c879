/* Ways of looking inside a graph. It makes two mistakes on purpose, to show their messages. */
#include <rankflow.h>

int main(void)
{
    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_tensor sample = rf_tensor_view(RF_FLOAT32, RF_SHAPE(3), (float[]){ 1, 2, 3 }), got;

    /* With a test value, each node is evaluated as it is built. */
    rf_value x = rf_placeholder(g, "x", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN));
    rf_set_test_value(g, x, sample);
    rf_value two = rf_scalar(g, RF_FLOAT32, 2);
    rf_value w = rf_variable(g, "w", two);
    rf_value shifted = rf_shift(g, rf_multiply(g, w, x), 1);
    rf_value y = rf_log(g, shifted);
    RF_CHECK(rf_value_test_value(shifted, &got));
    printf("test value: ");
    rf_tensor_print(&got, stdout);

    /* So this fails here and now, although the shapes [?] and [2] could have fitted. */
    rf_add(g, y, rf_ones(g, RF_FLOAT32, RF_SHAPE(2)));
    if (rf_graph_status(g) != RF_OK)
        printf("caught: %s\n", rf_error_message());
    rf_graph_clear_status(g);

    RF_CHECK(rf_value_constant(two, &got));
    printf("constant: %g\nformula: ", rf_tensor_at(&got, 0));
    RF_CHECK(rf_value_print_formula(y, stdout));
    RF_CHECK(rf_graph_print(g, RF_FORMAT_TEXT, stdout));

    rf_session *session;
    RF_CHECK(
        rf_session_create(g, RF_OPTIONS(rf_session_options, .check_numerics = true), &session));
    rf_session_set_default(session); /* so NULL now means this session */
    RF_CHECK(rf_session_assign(NULL, w, rf_tensor_view(RF_FLOAT32, RF_SCALAR, &(float){ -2 })));
    rf_value_dump(w); /* handy at a debugger's prompt */

    /* Any tensor can be looked up and fetched, or printed whenever it is computed. */
    rf_value product;
    RF_CHECK(rf_graph_find(g, "mul:0", &product));
    RF_CHECK(rf_session_run(NULL, RF_FEEDS({ x, sample }), RF_LIST(rf_print(g, product, "w * x")),
                            NULL));

    /* check_numerics names the first node that gives a NaN. */
    if (rf_session_run(NULL, RF_FEEDS({ x, sample }), RF_LIST(y), &got) == RF_ERR_NUMERIC)
        printf("caught: %s\n", rf_error_message());
    RF_CHECK(rf_session_print_plan(NULL, RF_FORMAT_DOT, stdout));

    rf_session_destroy(session);
    rf_graph_destroy(g);
    return 0;
}
