/* async and ssp. A ticket is the number of a step, and goes to whichever worker asks next.
 *
 * A step's staleness is how many batches it is ahead of the oldest step that is not done when it
 * starts. */
#include "base/clock.h"
#include "train/loop/loop.h"

typedef struct {
    int64_t ticket;           /* drawn, and not yet used */
    int64_t steps;            /* that this worker has taken */
    int64_t oldest;           /* of all workers' tickets, as of the latest look at the board */
    double summons, answered; /* calls to meet: on the board, and as of the last meeting */
    int64_t staleness_sum, most_staleness;
} hand;

static void read_board(const rf_trainer *t, const rf_tensor *board, hand *own)
{
    const double *tickets = (const double *)board->data + RF_PROGRESS_STEP_INDICES;
    own->summons = rf_tensor_at(board, RF_PROGRESS_SYNC_REQUESTS);
    own->ticket = own->oldest = (int64_t)tickets[t->team.worker];
    for (int w = 0; w < t->team.workers; w++)
        own->oldest = RF_MIN(own->oldest, (int64_t)tickets[w]);
}

static rf_status look(rf_trainer *t, double waited, hand *own)
{
    rf_tensor board;
    RF_TRY(rf_loop_look(t, waited, &board));
    read_board(t, &board, own);
    return RF_OK;
}

static int64_t staleness_of(const rf_trainer *t, const hand *own)
{
    return rf_schedule_batch(&t->schedule, own->ticket) -
           rf_schedule_batch(&t->schedule, own->oldest);
}

static bool is_too_far_ahead(const rf_trainer *t, const hand *own)
{
    return staleness_of(t, own) > t->config->staleness;
}

static rf_status use_ticket(rf_trainer *t, hand *own)
{
    int64_t step = own->ticket;
    own->staleness_sum += staleness_of(t, own);
    own->most_staleness = RF_MAX(own->most_staleness, staleness_of(t, own));
    rf_tensor results[RF_STEP_FETCHES];
    RF_TRY(rf_loop_run_step(t, step, rf_schedule_step(&t->schedule, step), results));
    own->steps++;
    read_board(t, &results[RF_FETCHED_NEWS], own);
    t->epoch_is_over |= rf_loop_passes_an_epoch(t, step, own->ticket) &&
                        (t->meets_after_epochs || own->ticket < t->planned_steps);
    RF_TRY(rf_loop_end_step(t, step, &results[RF_FETCHED_TOTALS]));
    return t->epoch_is_over && !t->meets_after_epochs ? rf_loop_end_epoch(t, true) : RF_OK;
}

/* Until the ticket reaches `limit`, or any worker wants to meet. One that does says so on the
 * board, since the others may be waiting for the step that it holds. */
static rf_status take_steps(rf_trainer *t, hand *own, int64_t limit)
{
    for (double ready_at = rf_now(); own->ticket < limit && own->summons == own->answered;) {
        if (rf_loop_wants_to_meet(t))
            return rf_session_eval(t->session, t->job.pace.summon, NULL);
        if (is_too_far_ahead(t, own)) {
            RF_TRY(look(t, rf_now() - ready_at, own));
        } else {
            RF_TRY(use_ticket(t, own));
            ready_at = rf_now();
        }
    }
    return RF_OK;
}

/* All workers do this together, so whoever holds the oldest ticket goes on. */
static rf_status use_last_ticket(rf_trainer *t, hand *own)
{
    for (double began = rf_now(); is_too_far_ahead(t, own);)
        RF_TRY(look(t, rf_now() - began, own));
    return use_ticket(t, own);
}

static rf_status meet(rf_trainer *t, const hand *own, bool *time_is_up)
{
    double sums[] = { (double)own->steps, rf_trainer_must_stop(t), t->asked_to_finish,
                      t->epoch_is_over, rf_policy_time_is_up(&t->policy) };
    RF_TRY(rf_collectives_sum(&t->team, sums, RF_LENGTH(sums)));
    t->steps_done = (int64_t)sums[0];
    t->interrupted = sums[1] > 0;
    t->ends_early = sums[2] > 0;
    t->epoch_is_over = sums[3] > 0;
    *time_is_up = sums[4] > 0;
    return RF_OK;
}

/* Gives every worker the same view. The chief carries the epoch's totals on. */
static rf_status pool_results(rf_trainer *t)
{
    bool at_boundary = rf_loop_passes_an_epoch(t, t->steps_done - 1, t->steps_done);
    if (t->meets_after_epochs)
        t->epoch_is_over = at_boundary;
    else if (t->steps_done == t->planned_steps)
        t->epoch_is_over |= at_boundary;
    t->step = t->steps_done;
    t->is_evaluated = t->is_saved = false;
    rf_loop_total_epoch_of(t, t->steps_done);
    if (t->team.worker != 0)
        t->totalled_epoch = 0;
    return rf_collectives_sum(&t->team, t->epoch_totals.at, t->job.n_totals);
}

static rf_status report_staleness(rf_trainer *t, const hand *own)
{
    double sum = (double)own->staleness_sum;
    RF_TRY(rf_collectives_sum(&t->team, &sum, 1));
    t->job.pace.mean_staleness = sum / (double)RF_MAX(t->steps_done, 1);

    float *most = rf_alloc((size_t)t->team.workers, sizeof *most);
    if (!most)
        return RF_ERR_MEMORY;
    most[t->team.worker] = (float)own->most_staleness;
    rf_status status = rf_collectives_join(&t->team, most, (size_t)t->team.workers);
    for (int w = 0; w < t->team.workers; w++)
        t->job.pace.most_staleness = RF_MAX(t->job.pace.most_staleness, (int64_t)most[w]);
    free(most);
    return status;
}

/* Whenever the workers rest, the steps done have no gaps. */
rf_status rf_loop_async(rf_trainer *t)
{
    hand own = { .ticket = t->team.worker };
    if (t->team.worker != 0)
        t->totalled_epoch = 0;
    while (rf_loop_goes_on(t)) {
        int64_t save_at = rf_policy_next_save(t), limit = rf_loop_next_meeting(t, save_at);
        RF_TRY(take_steps(t, &own, limit));
        bool time_is_up = false;
        RF_TRY(meet(t, &own, &time_is_up));
        if (t->steps_done < limit) { /* the only gaps are the tickets in hand */
            if (own.ticket < limit)
                RF_TRY(use_last_ticket(t, &own));
            RF_TRY(meet(t, &own, &time_is_up));
        }
        RF_TRY(look(t, 0, &own));
        own.answered = own.summons;
        RF_TRY(pool_results(t));
        RF_TRY(rf_loop_rest(t, t->steps_done == save_at, time_is_up));
        RF_TRY(rf_collectives_sum(&t->team, NULL, 0));
    }
    return report_staleness(t, &own);
}
