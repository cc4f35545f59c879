#include "train/loop/loop.h"

#include <math.h>

#include "base/clock.h"
#include "runtime/rank/cluster.h"
#include "train/inference/evaluation.h"
#include "train/job/micro_batch.h"

#define MOST_STEPS_UNPAUSED 64 /* by each worker, if a callback may stop the run at any step */

/* A worker that waits for the others polls ever more rarely, which bounds the server's load. */
#define WAIT_OVERSHOOT 0.125
#define LONGEST_SLEEP 0.02

bool rf_loop_goes_on(const rf_trainer *t)
{
    return t->state.steps_done < t->state.planned_steps && !t->state.ends_early && !t->interrupted;
}

/* By a signal or the time limit, as this worker sees it. Once true, it stays true. */
static bool must_stop(const rf_trainer *t)
{
    return rf_cluster_stop_requested(t->worker.cluster) ||
           rf_now() - t->launched_at >= t->worker.config->max_time;
}

/* ---- Saving and evaluating ---- */

/* On the chief: brings up to date the variables that no step writes. */
static rf_status prepare_variables(rf_trainer *t)
{
    return rf_unseen_rows_set(&t->unseen, &t->worker.job, t->worker.session, t->state.step);
}

rf_status rf_loop_save(rf_trainer *t, bool is_last)
{
    if (!rf_worker_is_chief(&t->worker) || t->state.is_saved)
        return RF_OK;
    t->state.is_saved = true;
    rf_phase phase = rf_phase_begin();
    RF_TRY(prepare_variables(t));
    RF_TRY(rf_early_stopping_describe(&t->early_stopping, t->checkpointer.saver));
    RF_TRY(rf_checkpointer_save(&t->checkpointer, &t->state,
                                rf_early_stopping_step_to_restore(&t->early_stopping), is_last));
    rf_reporter_end_phase(t->reporter, &phase, RF_TIME_SAVING);
    return RF_OK;
}

/* The time limit spares a launch that has taken no step, or a run whose evaluation takes longer
 * than the limit would never get past it. */
static bool must_break_off(const void *trainer)
{
    const rf_trainer *t = trainer;
    return t->state.step ? must_stop(t) : rf_cluster_stop_requested(t->worker.cluster);
}

/* If an evaluation is owed, sets `validation` and `is_evaluated`, unless it is broken off. */
static rf_status validate(rf_trainer *t, bool alone)
{
    rf_train_state *s = &t->state;
    if (!rf_train_state_owes_evaluation(s))
        return RF_OK;
    rf_phase phase = rf_phase_begin();
    if (rf_worker_is_chief(&t->worker))
        RF_TRY(prepare_variables(t));
    if (!alone && t->unseen.tables.count) /* the others wait for that */
        RF_TRY(rf_collectives_barrier(&t->worker.team));
    RF_TRY(rf_evaluate(&t->worker, &(rf_evaluate_options){ alone, must_break_off, t },
                       &s->validation));
    rf_reporter_end_evaluation(t->reporter, &phase, alone);
    s->is_evaluated = rf_evaluation_is_whole(s->job, &s->validation);
    t->interrupted |= !s->is_evaluated && !alone;
    return RF_OK;
}

/* ---- Steps and epochs ---- */

rf_span rf_loop_share(const rf_trainer *t, int64_t step)
{
    if (step >= t->state.planned_steps)
        return (rf_span){ 0 };
    return rf_job_share(&t->worker.job, rf_schedule_step(&t->state.schedule, step),
                        t->worker.team.worker);
}

rf_status rf_loop_run_step(rf_trainer *t, int64_t step, rf_span examples, rf_span next,
                           rf_step_result *out)
{
    RF_TRY(rf_reporter_begin_input(t->reporter, step));
    rf_step_request request = { .step = step, .global_step = t->state.earlier_steps + step };
    RF_TRY(rf_job_load_step(&t->worker.job, examples, &request.was_ahead));
    request.extra = rf_reporter_begin_run(t->reporter);
    if (!rf_reporter_needs_batch(t->reporter))
        request.next = next;
    rf_status status = rf_worker_run_step(&t->worker, &request, out);
    return rf_reporter_end_run(t->reporter, status,
                               rf_value_is_valid(request.extra) ? &out->extra : NULL);
}

rf_status rf_loop_end_step(rf_trainer *t, int64_t step, const rf_totals *totals)
{
    rf_train_state_advance(&t->state, step + 1);
    rf_totals_merge(&t->state.epoch_totals, totals);
    RF_TRY(rf_reporter_end_step(t->reporter, totals));
    if (rf_worker_is_chief(&t->worker))
        RF_TRY(rf_run_folder_watch(&t->folder));
    RF_TRY(rf_callback_list_call(&t->callbacks, RF_ON_STEP, t));
    return rf_checkpointer_end_step(&t->checkpointer);
}

/* On the chief. */
static rf_status judge_epoch(rf_trainer *t)
{
    RF_TRY(rf_checkpointer_end_epoch(&t->checkpointer, &t->state));
    RF_TRY(rf_early_stopping_end_epoch(&t->early_stopping, &t->state, &t->asked_to_finish));
    t->checkpointer.wants_save |= rf_early_stopping_step_to_restore(&t->early_stopping) ==
                                  rf_train_state_global_step(&t->state);
    return RF_OK;
}

rf_status rf_loop_end_epoch(rf_trainer *t, bool alone)
{
    bool is_chief = rf_worker_is_chief(&t->worker);
    if (!alone || is_chief) {
        RF_TRY(validate(t, alone));
        if (rf_train_state_owes_evaluation(&t->state))
            return RF_OK;
    }
    t->state.epoch_is_over = t->state.is_saved = false;
    RF_TRY(rf_reporter_end_epoch(t->reporter));
    if (is_chief)
        RF_TRY(judge_epoch(t));
    RF_TRY(rf_callback_list_call(&t->callbacks, RF_ON_EPOCH, t));
    return rf_loop_pauses_after_epochs(t) ? rf_loop_agree_on_finishing(t) : RF_OK;
}

/* ---- Pauses ---- */

rf_votes rf_loop_own_votes(const rf_trainer *t)
{
    return (rf_votes){ .interrupt = must_stop(t),
                       .finish = t->asked_to_finish,
                       .save = rf_checkpointer_timer_is_due(&t->checkpointer) };
}

bool rf_loop_wants_pause(const rf_trainer *t)
{
    rf_votes own = rf_loop_own_votes(t);
    return own.interrupt || own.finish || own.save;
}

void rf_loop_accept_votes(rf_trainer *t, const rf_votes *all)
{
    t->interrupted = all->interrupt > 0;
    t->state.ends_early = all->finish > 0;
}

rf_status rf_loop_agree_on_finishing(rf_trainer *t)
{
    bool asked = t->asked_to_finish;
    RF_TRY(rf_collectives_any(&t->worker.team, &asked));
    t->state.ends_early |= asked;
    t->state.is_saved &= !asked;
    return RF_OK;
}

bool rf_loop_pauses_after_steps(const rf_trainer *t)
{
    return rf_callback_list_has(&t->callbacks, RF_ON_STEP);
}

bool rf_loop_pauses_after_epochs(const rf_trainer *t)
{
    return t->checkpointer.settings.period || rf_early_stopping_is_on(&t->early_stopping) ||
           rf_callback_list_has(&t->callbacks, RF_ON_EPOCH);
}

rf_status rf_loop_pause(rf_trainer *t, bool save_is_due)
{
    if (t->state.epoch_is_over)
        RF_TRY(rf_loop_end_epoch(t, false));
    if (rf_loop_goes_on(t) && (save_is_due || t->checkpointer.wants_save))
        RF_TRY(rf_loop_save(t, false));
    if (save_is_due)
        rf_checkpointer_start_timer(&t->checkpointer);
    return RF_OK;
}

/* ---- For the loops that pause only now and then ---- */

int64_t rf_loop_next_epoch(const rf_trainer *t)
{
    const rf_train_state *s = &t->state;
    return rf_schedule_steps_until(&s->schedule, rf_train_state_epoch_after(s, s->steps_done + 1));
}

int64_t rf_loop_next_pause(const rf_trainer *t, int64_t save_at)
{
    int64_t limit = save_at, workers = t->worker.team.workers;
    if (rf_loop_pauses_after_steps(t))
        limit = RF_MIN(limit, t->state.steps_done + MOST_STEPS_UNPAUSED * workers);
    return rf_loop_pauses_after_epochs(t) ? RF_MIN(limit, rf_loop_next_epoch(t)) : limit;
}

rf_status rf_loop_poll(rf_trainer *t, double waited, rf_tensor *status)
{
    const rf_worker *w = &t->worker;
    rf_phase phase = rf_phase_begin();
    rf_sleep(fmin(waited * WAIT_OVERSHOOT, LONGEST_SLEEP));
    int gone = rf_cluster_first_to_leave(w->cluster);
    if (gone >= 0)
        return rf_error(RF_ERR_ABORTED, "worker %d has left in the middle of the run", gone);
    RF_TRY(rf_session_eval(w->session, w->job.coordination.state, status));
    rf_reporter_end_phase(t->reporter, &phase, RF_TIME_WORKERS);
    return RF_OK;
}

/* ---- After the last step ---- */

static rf_status restore_best_weights(rf_trainer *t)
{
    int64_t best = rf_early_stopping_step_to_restore(&t->early_stopping); /* 0 but on the chief */
    bool restored = false;
    if (best && best != rf_train_state_global_step(&t->state)) {
        if (t->checkpointer.wants_save) /* what is kept for this epoch must have its own weights */
            RF_TRY(rf_loop_save(t, false));
        RF_TRY(rf_saver_wait(t->checkpointer.saver));
        RF_TRY(rf_early_stopping_restore(&t->early_stopping, &t->worker, t->folder.checkpoints.text,
                                         &restored));
    }
    RF_TRY(rf_collectives_any(&t->worker.team, &restored));
    if (restored)
        rf_train_state_invalidate(&t->state);
    return RF_OK;
}

rf_status rf_loop_conclude(rf_trainer *t)
{
    rf_train_state *s = &t->state;
    if (s->epoch_is_over || (!s->ends_early && s->steps_done != s->planned_steps))
        return RF_OK;
    if (t->early_stopping.settings.restores_best)
        RF_TRY(restore_best_weights(t));
    RF_TRY(validate(t, false));
    if (!rf_train_state_owes_evaluation(s))
        s->outcome = RF_RUN_FINISHED;
    return RF_OK;
}
