/* Saves checkpoints under ./checkpoints, and restores the latest into another graph. */
#include <rankflow.h>

#define PREFIX "checkpoints/counter"

static void count_and_save(void)
{
    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_value total = rf_variable(g, "total", rf_zeros(g, RF_INT32, RF_SHAPE(3)));
    rf_value add = rf_assign_add(g, total, rf_range(g, RF_INT32, 1, 4, 1));

    rf_session *session;
    rf_saver *saver;
    RF_CHECK(rf_session_create(g, NULL, &session));
    RF_CHECK(rf_saver_create(session, RF_OPTIONS(rf_saver_options, .keep = 2), &saver));
    RF_CHECK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    for (int step = 1; step <= 5; step++) {
        RF_CHECK(rf_session_eval(session, add, NULL));
        RF_CHECK(rf_saver_save(saver, PREFIX, step));
    }
    rf_saver_destroy(saver);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

static void restore_under_another_name(const char *path)
{
    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_value copy = rf_get_variable(g, "copy", RF_INT32, RF_SHAPE(3), rf_init_constant(0));
    const char *stored_as = "total";

    rf_session *session;
    rf_saver *saver;
    rf_tensor restored;
    RF_CHECK(rf_session_create(g, NULL, &session));
    RF_CHECK(rf_saver_create(
        session,
        RF_OPTIONS(rf_saver_options, .variables = &copy, .n_variables = 1, .names = &stored_as),
        &saver));
    RF_CHECK(rf_saver_restore(saver, path)); /* in place of the initializer */
    RF_CHECK(rf_session_eval(session, copy, &restored));
    printf("%s holds ", path);
    rf_tensor_print(&restored, stdout);
    rf_saver_destroy(saver);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

int main(void)
{
    char latest[4096];
    count_and_save();
    RF_CHECK(rf_checkpoint_latest(PREFIX, latest, sizeof latest));
    restore_under_another_name(latest);
    return 0;
}
