/* sync with backup workers. Any worker may miss steps, so each follows the run's status, and takes
 * part in whichever step comes next. They pause only to save, to evaluate and to stop. */
#include "base/clock.h"
#include "train/loop/loop.h"

static rf_status await_step(rf_trainer *t, int64_t step, rf_sync_status *out)
{
    double began = rf_now();
    do {
        rf_tensor status;
        RF_TRY(rf_loop_poll(t, rf_now() - began, &status));
        *out = rf_sync_status_read(t->worker.config, &status);
    } while (out->steps_done <= step);
    return RF_OK;
}

/* A worker whose share is empty would be the first to arrive, and crowd out those with examples. So
 * it comes only if the quorum needs it. It then runs another's share with no weight, since the
 * statistics of no examples are NaN. */
static rf_status contribute(rf_trainer *t, int64_t step, rf_sync_status *out)
{
    rf_worker *w = &t->worker;
    rf_span batch = rf_schedule_step(&t->state.schedule, step);
    int worker = w->team.worker;
    bool has_share = worker < batch.count;
    if (!has_share && worker >= rf_coordination_quorum(w->config))
        return RF_ERR_LATE;
    w->job.coordination.fed.vote = rf_loop_wants_pause(t);
    w->job.coordination.fed.weight = has_share;
    rf_step_result result;
    RF_TRY(rf_loop_run_step(t, step, rf_span_share(batch, worker % batch.count, w->team.workers),
                            rf_loop_share(t, step + 1), &result));
    *out = rf_sync_status_read(w->config, &result.status);
    return RF_OK;
}

/* To the callbacks, all the steps since the status that this worker has `seen` are one. */
static rf_status take_part(rf_trainer *t, rf_sync_status *seen)
{
    rf_train_state *s = &t->state;
    rf_sync_status now = { 0 };
    rf_status status = contribute(t, s->steps_done, &now);
    RF_TRY(status == RF_ERR_LATE ? await_step(t, s->steps_done, &now) : status);

    rf_totals since = { 0 };
    for (size_t i = 0; i < s->job->n_totals; i++)
        since.at[i] = now.totals.at[i] - seen->totals.at[i];
    *seen = now;
    s->steps_done = now.steps_done;
    s->epoch_is_over = rf_train_state_crosses_epoch(s, s->steps_done - 1, s->steps_done);
    return rf_loop_end_step(t, s->steps_done - 1, &since);
}

rf_status rf_loop_with_backups(rf_trainer *t)
{
    rf_train_state *s = &t->state;
    rf_collectives *team = &t->worker.team;
    rf_sync_status seen = { 0 };
    while (rf_loop_goes_on(t)) {
        int64_t save_at = rf_checkpointer_next_save(&t->checkpointer, s);
        int64_t limit = RF_MIN(rf_loop_next_pause(t, save_at), rf_loop_next_epoch(t));
        for (int64_t answered = seen.votes; s->steps_done < limit && seen.votes == answered;)
            RF_TRY(take_part(t, &seen));

        rf_votes votes = rf_loop_own_votes(t);
        RF_TRY(rf_collectives_sum_counts(team, &votes, sizeof votes));
        rf_loop_accept_votes(t, &votes);
        RF_TRY(rf_loop_pause(t, s->steps_done == save_at || votes.save));
        RF_TRY(rf_collectives_barrier(team)); /* a step could go on without the saving chief */
    }
    s->dropped_examples = rf_schedule_examples(&s->schedule, s->steps_done) -
                          (int64_t)seen.totals.at[RF_TOTAL_EXAMPLES];
    return RF_OK;
}
