/* sync with backup workers. Any worker may miss steps, so each follows the run on the board, and
 * takes part in whichever step comes next. They meet only to save, to evaluate and to stop. */
#include "base/clock.h"
#include "train/loop/loop.h"

/* The board as this worker last saw it. */
typedef struct {
    rf_totals totals;
    double votes, answered; /* to meet: all, and those up to the last meeting */
} view;

static int64_t steps_on(const rf_trainer *t, const rf_tensor *board)
{
    return (int64_t)rf_tensor_at(board, (int64_t)t->job.n_totals + 1) /
           rf_coordination_quorum(t->config);
}

static rf_status await_step(rf_trainer *t, int64_t step, rf_tensor *board)
{
    double began = rf_now();
    do
        RF_TRY(rf_loop_look(t, rf_now() - began, board));
    while (steps_on(t, board) <= step);
    return RF_OK;
}

/* To the callbacks, the steps since this worker's last look are one. */
static rf_status catch_up(rf_trainer *t, const rf_tensor *board, view *seen)
{
    rf_totals since;
    for (size_t i = 0; i < t->job.n_totals; i++) {
        since.at[i] = rf_tensor_at(board, (int64_t)i) - seen->totals.at[i];
        seen->totals.at[i] = rf_tensor_at(board, (int64_t)i);
    }
    seen->votes = rf_tensor_at(board, (int64_t)t->job.n_totals);
    t->job.pace.examples_used = (int64_t)seen->totals.at[RF_TOTAL_EXAMPLES];
    t->steps_done = steps_on(t, board);
    t->epoch_is_over = rf_loop_passes_an_epoch(t, t->steps_done - 1, t->steps_done);
    const rf_tensor totals =
        rf_tensor_view(RF_FLOAT64, RF_SHAPE((int64_t)t->job.n_totals), since.at);
    return rf_loop_end_step(t, t->steps_done - 1, &totals);
}

/* A worker whose share is empty would be the first to arrive, and crowd out those with examples. So
 * it comes only if the quorum needs it. It then runs another's share with no weight, since the
 * statistics of no examples are NaN. */
static rf_status contribute(rf_trainer *t, int64_t step, rf_tensor results[RF_STEP_FETCHES])
{
    rf_span batch = rf_schedule_step(&t->schedule, step);
    int worker = t->team.worker;
    bool has_share = worker < batch.count;
    if (!has_share && worker >= rf_coordination_quorum(t->config))
        return RF_ERR_LATE;
    t->job.pace.fed[RF_COORDINATION_VOTE] = rf_loop_wants_to_meet(t);
    t->job.pace.fed[RF_COORDINATION_COUNTS] = has_share;
    return rf_loop_run_step(t, step, rf_span_share(batch, worker % batch.count, t->team.workers),
                            results);
}

static rf_status take_part(rf_trainer *t, view *seen)
{
    int64_t step = t->steps_done;
    rf_tensor results[RF_STEP_FETCHES], *board = &results[RF_FETCHED_NEWS];
    rf_status status = contribute(t, step, results);
    RF_TRY(status == RF_ERR_LATE ? await_step(t, step, board) : status);
    return catch_up(t, board, seen);
}

rf_status rf_loop_with_backups(rf_trainer *t)
{
    for (view seen = { 0 }; rf_loop_goes_on(t); seen.answered = seen.votes) {
        int64_t save_at = rf_policy_next_save(t);
        int64_t limit = RF_MIN(rf_loop_next_meeting(t, save_at), rf_loop_next_epoch(t));
        while (t->steps_done < limit && seen.votes == seen.answered)
            RF_TRY(take_part(t, &seen));

        double reasons[] = { rf_trainer_must_stop(t), t->asked_to_finish,
                             rf_policy_time_is_up(&t->policy) };
        RF_TRY(rf_collectives_sum(&t->team, reasons, RF_LENGTH(reasons)));
        t->interrupted = reasons[0] > 0;
        t->ends_early = reasons[1] > 0;
        RF_TRY(rf_loop_rest(t, t->steps_done == save_at, reasons[2] > 0));
        RF_TRY(rf_collectives_sum(&t->team, NULL,
                                  0)); /* a step could go on without the saving chief */
    }
    return RF_OK;
}
