#include "tools/graph_run/saving.h"

#include <string.h>
#include <unistd.h>

#include "checkpoint/folders.h"
#include "checkpoint/tensorflow.h"
#include "rankflow/variables.h"
#include "runtime/session/session.h"
#include "train/state/output_path.h"

static rf_status find_restored(rf_run_saving *s)
{
    const char *path = s->request->restore;
    bool is_checkpoint = rf_path_exists(path);
    if (rf_path_is_folder(path))
        is_checkpoint = rf_folder_may_be_checkpoint(path);
    is_checkpoint |= rf_tf_checkpoint_recognize(path);
    RF_TRY(is_checkpoint ? rf_path_format(&s->restored, "%s", path)
                         : rf_checkpoint_latest(path, s->restored.text, sizeof s->restored.text));
    rf_checkpoint *checkpoint;
    RF_TRY(rf_checkpoint_open(s->restored.text, &checkpoint));
    s->first_step = RF_MAX(rf_checkpoint_step(checkpoint), 0);
    rf_checkpoint_destroy(checkpoint);
    return RF_OK;
}

/* A run may add only to the checkpoints that it goes on from. If it was given their prefix, any
 * later ones are damaged, and the saver sets those aside. */
static rf_status check_series(rf_run_saving *s)
{
    const char *prefix = s->request->save, *restore = s->request->restore;
    rf_steps steps = { 0 };
    rf_status status = rf_folders_list(prefix, &steps);
    int64_t latest = steps.count ? steps.at[steps.count - 1] : -1;
    free(steps.at);
    if (status != RF_OK || latest < 0)
        return status;
    rf_path own;
    RF_TRY(rf_folders_path(prefix, s->first_step, &own));
    bool goes_on = restore && rf_path_is_same(own.text, s->restored.text) &&
                   (latest == s->first_step || !rf_path_is_same(restore, own.text));
    if (!goes_on)
        return rf_error(RF_ERR_EXISTS,
                        "%s has checkpoints already, up to step %lld; go on from them with "
                        "--restore %s, or save under another prefix",
                        prefix, (long long)latest, prefix);
    s->saved_step = s->first_step;
    return RF_OK;
}

static rf_status check_prefix(rf_run_saving *s)
{
    rf_path folder;
    RF_TRY(rf_folders_check_prefix(s->request->save));
    RF_TRY(rf_path_parent(s->request->save, &folder));
    RF_TRY(rf_folder_create(folder.text));
    if (access(folder.text, W_OK | X_OK) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot write in %s", folder.text);
    return check_series(s);
}

rf_status rf_run_saving_open(const rf_run_request *request, rf_session *session, rf_run_saving *s)
{
    *s = (rf_run_saving){ .request = request, .session = session, .saved_step = -1 };
    if (!request->save && !request->restore)
        return RF_OK;
    size_t n_variables;
    (void)rf_collection_get(rf_session_graph(session), RF_GLOBAL_VARIABLES, &n_variables);
    if (!n_variables)
        return rf_error(RF_ERR_ARGUMENT, "the run uses no variable, so there is nothing to %s",
                        request->save ? "--save" : "--restore");
    rf_status status = request->restore ? find_restored(s) : RF_OK;
    if (status != RF_OK)
        return rf_error_wrap(status, "--restore");
    if (request->restore && request->output) { /* a prefix has only now led to its files */
        const rf_source_path source = { s->restored.text, "the restored variables" };
        RF_TRY(rf_output_path_check("--output", request->output,
                                    &(rf_protected){ .sources = &source, .n_sources = 1 }));
    }
    status = request->save ? check_prefix(s) : RF_OK;
    if (status != RF_OK)
        return rf_error_wrap(status, "--save");
    return rf_saver_create(session, NULL, &s->saver);
}

/* Such a node would draw the same numbers again in a restored run, but for its saved position. */
static bool is_seeded(const rf_node *node)
{
    return rf_node_lacks_random_state(node) &&
           (rf_attrs_int(node->attrs, "seed", 0) || rf_attrs_int(node->attrs, "seed2", 0));
}

/* Without slashes, since a node's name may be another's scope, or have an empty part. */
static rf_status position_key(const rf_node *node, rf_path *key)
{
    RF_TRY(rf_path_format(key, "random.%s", node->name));
    for (char *slash = key->text; (slash = strchr(slash, '/'));)
        *slash = '>';
    return RF_OK;
}

static rf_status note_positions(rf_run_saving *s)
{
    const rf_graph *g = rf_session_graph(s->session);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        if (!is_seeded(node))
            continue;
        rf_path key;
        RF_TRY(position_key(node, &key));
        RF_TRY(rf_saver_set_int(s->saver, key.text, rf_session_random_position(s->session, node)));
    }
    return RF_OK;
}

/* A checkpoint that `run` did not write has none. */
static rf_status restore_positions(rf_run_saving *s, rf_checkpoint *checkpoint)
{
    const rf_graph *g = rf_session_graph(s->session);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        if (!is_seeded(node))
            continue;
        rf_path key;
        int64_t position;
        RF_TRY(position_key(node, &key));
        if (rf_checkpoint_int(checkpoint, key.text, &position) == RF_OK)
            RF_TRY(rf_session_set_random_position(s->session, node, position));
    }
    return RF_OK;
}

rf_status rf_run_saving_restore(rf_run_saving *s)
{
    if (!s->request->restore)
        return RF_OK;
    RF_TRY(rf_saver_restore(s->saver, s->restored.text));
    rf_checkpoint *checkpoint;
    RF_TRY(rf_checkpoint_open(s->restored.text, &checkpoint));
    rf_status status = restore_positions(s, checkpoint);
    rf_checkpoint_destroy(checkpoint);
    return status;
}

rf_status rf_run_saving_step(rf_run_saving *s, int64_t step, bool is_last)
{
    int64_t every = s->request->save_every;
    if (!s->request->save || step == s->saved_step || !(is_last || (every && step % every == 0)))
        return RF_OK;
    s->saved_step = step;
    RF_TRY(note_positions(s));
    return rf_saver_save(s->saver, s->request->save, step);
}
