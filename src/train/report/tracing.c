#include "train/report/tracing.h"

#include <inttypes.h>

#include "base/trace.h"
#include "summary/log_file.h"

#define DEFAULT_STEPS 10 /* after as many, in which plans are compiled and memory is touched */

static rf_step_range choose_steps(const rf_train_state *s, rf_step_range asked)
{
    if (asked.first)
        return asked;
    int64_t last = RF_MIN(s->planned_steps, 2 * DEFAULT_STEPS);
    return (rf_step_range){ s->earlier_steps + RF_MAX(last - DEFAULT_STEPS, 0) + 1,
                            s->earlier_steps + last };
}

/* Early, so that the user hears of a bad path while it is cheap to start again. */
static rf_status check_file(const rf_train_state *s, const rf_tracing *tracing)
{
    rf_step_range steps = tracing->steps;
    if (!s->planned_steps || steps.last <= s->earlier_steps ||
        steps.first > s->earlier_steps + s->planned_steps)
        return rf_error(RF_ERR_ARGUMENT,
                        "there will be no trace, as this launch has none of the steps %" PRId64
                        " to %" PRId64,
                        steps.first, steps.last);
    rf_path folder;
    RF_TRY(rf_path_parent(tracing->path, &folder));
    RF_TRY(rf_folder_create(folder.text));
    rf_file_draft draft;
    RF_TRY(rf_file_draft_begin(tracing->path, RF_FOLLOW_LINKS, &draft));
    (void)rf_file_draft_finish(&draft, RF_ERR_ABORTED);
    return RF_OK;
}

rf_status rf_tracing_open(const rf_worker *worker, const rf_train_state *state,
                          const rf_logging *logging, rf_saver *saver, rf_tracing *out)
{
    *out = (rf_tracing){ .worker = worker, .state = state, .saver = saver, .path = logging->trace };
    if (!out->path)
        return RF_OK;
    out->steps = choose_steps(state, logging->trace_steps);
    if (!rf_worker_is_chief(worker))
        return RF_OK;
    bool has_failed = false;
    rf_warn_once(check_file(state, out), &has_failed);
    return has_failed ? RF_OK : rf_timeline_create(worker->cluster, &out->timeline);
}

void rf_tracing_close(rf_tracing *tracing)
{
    if (tracing->path)
        rf_trace_switch(false);
    rf_timeline_destroy(tracing->timeline);
    *tracing = (rf_tracing){ 0 };
}

/* A worker claims its next step before it has recorded the end of this one. So once all claims are
 * past the range, each worker has to claim one more. */
rf_status rf_tracing_check_claims(rf_tracing *tracing, bool *have_ended)
{
    const rf_worker *w = tracing->worker;
    rf_trace_switch(false);
    rf_tensor fetched;
    RF_TRY(rf_session_eval(w->session, w->job.coordination.state, &fetched));
    const rf_async_status status = rf_async_status_read(w->team.worker, &fetched);
    if (!tracing->awaited_claim &&
        tracing->state->earlier_steps + status.oldest_step >= tracing->steps.last)
        tracing->awaited_claim = status.newest_step + 1;
    *have_ended = tracing->awaited_claim && status.oldest_step >= tracing->awaited_claim;
    return RF_OK;
}

static rf_status write_draft(const rf_tracing *tracing, const char *draft)
{
    FILE *file = fopen(draft, "we");
    if (!file)
        return rf_error_errno(RF_ERR_IO, "cannot write %s", tracing->path);
    rf_status status = rf_timeline_write(tracing->timeline, file);
    bool written = !ferror(file);
    written &= fclose(file) == 0;
    return status != RF_OK || written ? status
                                      : rf_error_errno(RF_ERR_IO, "cannot write %s", tracing->path);
}

static rf_status write_file(const rf_tracing *tracing)
{
    rf_file_draft draft;
    RF_TRY(rf_file_draft_begin(tracing->path, RF_FOLLOW_LINKS, &draft));
    return rf_file_draft_finish(&draft, write_draft(tracing, draft.path.text));
}

rf_status rf_tracing_finish(rf_tracing *tracing, bool says_so)
{
    if (!tracing->timeline)
        return RF_OK;
    RF_TRY(rf_saver_wait(tracing->saver)); /* so that a save within the steps is there in full */
    rf_trace_switch(false);
    rf_status status = write_file(tracing);
    if (status != RF_ERR_IO)
        RF_TRY(status);
    rf_step_range steps = tracing->steps;
    steps.first = RF_MAX(steps.first, tracing->state->earlier_steps + 1);
    steps.last = RF_MIN(steps.last, rf_train_state_global_step(tracing->state));
    if (status != RF_OK)
        rf_warn_once(status, &(bool){ false });
    else if (steps.first > steps.last)
        rf_report("warning: %s is empty, as the launch ended before step %" PRId64, tracing->path,
                  steps.first);
    else if (says_so)
        rf_report("wrote steps %" PRId64 " to %" PRId64 " to %s; open it in Perfetto", steps.first,
                  steps.last, tracing->path);
    rf_tracing_close(tracing);
    return RF_OK;
}
