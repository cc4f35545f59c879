/* Saves or restores the test variables, for tests/cli/state/test_checkpoints.py. Set by the
 * environment:
 *
 *   SERVERS     how many ranks are servers; by default they are colocated
 *   RESTORE     what to restore, which must have the values of seed 1; by default they are set
 *   ERROR       what the restore must fail with instead
 *   SAVE        a prefix to save step 7 under, and then to write PREFIX.h5 from
 *   BACKGROUND  to save in the background */
#include <stdlib.h>

#include "base/file.h"
#include "checkpoint/model.h"
#include "support/saved_variables.h"

static void save(rf_saver *saver, rf_session *session, rf_graph *g, const char *prefix)
{
    ASSERT_OK(rf_saver_set_text(saver, "config", "name: \"gr\u00FCn\"\n"));
    ASSERT_OK(rf_saver_set_int(saver, "epoch", 3));
    ASSERT_OK(rf_saver_save(saver, prefix, 7));
    test_set_variables(session, g, 2);
    ASSERT_OK(rf_saver_wait(saver));

    rf_path path;
    rf_checkpoint *checkpoint;
    ASSERT_OK(rf_checkpoint_latest(prefix, path.text, sizeof path.text));
    ASSERT_OK(rf_checkpoint_open(path.text, &checkpoint));
    ASSERT_OK(rf_path_format(&path, "%s.h5", prefix));
    ASSERT_OK(rf_checkpoint_write_model(checkpoint, path.text));
    rf_checkpoint_destroy(checkpoint);
}

static void work(rf_cluster *cluster)
{
    const char *from = getenv("RESTORE"), *error = getenv("ERROR"), *prefix = getenv("SAVE");
    rf_graph *g;
    rf_session *session;
    rf_saver *saver;
    ASSERT_OK(rf_graph_create(&g));
    RF_WITH (rf_scope_servers(g))
        test_add_variables(g);
    rf_get_variable(g, "local", RF_INT64, RF_SHAPE(5), rf_init_constant(0));
    ASSERT_OK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &session));
    ASSERT_OK(rf_saver_create(
        session, RF_OPTIONS(rf_saver_options, .background = getenv("BACKGROUND")), &saver));

    if (error) {
        ck_assert_int_ne(rf_saver_restore(saver, from), RF_OK);
        ck_assert_msg(strstr(rf_error_message(), error), "%s", rf_error_message());
    } else if (from) {
        ASSERT_OK(rf_saver_restore(saver, from));
        test_assert_variables(session, g, 1);
    } else {
        test_set_variables(session, g, 1);
    }
    if (prefix)
        save(saver, session, g, prefix);
    rf_saver_destroy(saver);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

START_TEST(the_first_worker_saves_or_restores)
{
    const char *servers = getenv("SERVERS");
    rf_cluster *cluster;
    ASSERT_OK(rf_cluster_open(
        RF_OPTIONS(rf_cluster_options, .servers = servers ? (int)strtol(servers, NULL, 10) : 0),
        &cluster));
    if (rf_cluster_rank(cluster) == 0)
        work(cluster);
    ASSERT_OK(rf_cluster_close(cluster));
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, the_first_worker_saves_or_restores);
}
