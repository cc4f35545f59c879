#include "train/report/tracing.h"

#include <inttypes.h>

#include "base/trace.h"

#define DEFAULT_STEPS 10 /* after as many, in which plans are compiled and memory is touched */

static rf_step_range choose_steps(const rf_trainer *t, rf_step_range asked)
{
    if (asked.first)
        return asked;
    int64_t last = RF_MIN(t->planned_steps, 2 * DEFAULT_STEPS);
    return (rf_step_range){ t->earlier_steps + RF_MAX(last - DEFAULT_STEPS, 0) + 1,
                            t->earlier_steps + last };
}

/* Early, so that the user hears of a bad path while it is cheap to start again. */
static rf_status check_file(const rf_trainer *t, const rf_tracing *tracing)
{
    rf_step_range steps = tracing->steps;
    if (!t->planned_steps || steps.last <= t->earlier_steps ||
        steps.first > t->earlier_steps + t->planned_steps)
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

rf_status rf_tracing_open(const rf_trainer *t, const rf_logging *logging, rf_tracing *out)
{
    *out = (rf_tracing){ .path = logging->trace };
    if (!out->path)
        return RF_OK;
    out->steps = choose_steps(t, logging->trace_steps);
    if (t->team.worker != 0)
        return RF_OK;
    bool has_failed = false;
    rf_warn_once(check_file(t, out), &has_failed);
    return has_failed ? RF_OK : rf_timeline_create(t->cluster, &out->timeline);
}

void rf_tracing_close(rf_tracing *tracing)
{
    if (tracing->path)
        rf_trace_switch(false);
    rf_timeline_destroy(tracing->timeline);
    *tracing = (rf_tracing){ 0 };
}

/* A worker's next ticket is drawn before it has recorded the end of its step. So once all tickets
 * are past the range, each worker has to draw one more. */
rf_status rf_tracing_check_tickets(const rf_trainer *t, rf_tracing *tracing, bool *have_ended)
{
    rf_trace_switch(false);
    rf_tensor board;
    RF_TRY(rf_session_eval(t->session, t->job.pace.board, &board));
    int64_t oldest = INT64_MAX, newest = 0;
    for (int w = 0; w < t->team.workers; w++) {
        int64_t ticket = (int64_t)rf_tensor_at(&board, RF_PROGRESS_STEP_INDICES + w);
        oldest = RF_MIN(oldest, ticket);
        newest = RF_MAX(newest, ticket);
    }
    if (!tracing->awaited_ticket && t->earlier_steps + oldest >= tracing->steps.last)
        tracing->awaited_ticket = newest + 1;
    *have_ended = tracing->awaited_ticket && oldest >= tracing->awaited_ticket;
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

rf_status rf_tracing_finish(const rf_trainer *t, rf_tracing *tracing, bool says_so)
{
    if (!tracing->timeline)
        return RF_OK;
    RF_TRY(rf_saver_wait(t->saver)); /* so that a save within the steps is there in full */
    rf_trace_switch(false);
    rf_status status = write_file(tracing);
    if (status != RF_ERR_IO)
        RF_TRY(status);
    rf_step_range steps = tracing->steps;
    steps.first = RF_MAX(steps.first, t->earlier_steps + 1);
    steps.last = RF_MIN(steps.last, rf_trainer_step(t));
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
