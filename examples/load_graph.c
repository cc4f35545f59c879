/* Saves a graph as a GraphDef, and makes it part of another. TensorFlow's files load the same way.
 */
#include <rankflow.h>

static void save_square(const char *path)
{
    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_value x = rf_placeholder(g, "x", RF_INT32, RF_SHAPE(RF_UNKNOWN));
    rf_identity(g, "y", rf_square(g, x));
    RF_CHECK(rf_graph_save(g, path));
    rf_graph_destroy(g);
}

int main(void)
{
    save_square("square.pb");

    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_import_input x = { "x:0", rf_range(g, RF_INT32, 3, 6, 1) };
    const char *wanted = "y:0";
    rf_value y;
    RF_CHECK(rf_graph_load(g, "square.pb",
                           RF_OPTIONS(rf_import_options, .inputs = &x, .n_inputs = 1,
                                      .outputs = &wanted, .n_outputs = 1),
                           &y));

    rf_session *session;
    rf_tensor result;
    RF_CHECK(rf_session_create(g, NULL, &session));
    RF_CHECK(rf_session_eval(session, y, &result));
    rf_tensor_print(&result, stdout);
    rf_session_destroy(session);
    rf_graph_destroy(g);
    return 0;
}
