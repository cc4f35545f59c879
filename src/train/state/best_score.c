#include "train/state/best_score.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/spelling.h"
#include "train/state/resume.h"

rf_status rf_goal_check(const rf_goal *goal, const rf_job *job)
{
    const rf_setting *monitor = goal->monitor;
    if (!monitor)
        return RF_OK;
    bool validates = job->data.examples[RF_VALIDATION] > 0;
    const rf_scores scores =
        rf_scores_from(&job->scorecard, &(rf_totals){ 0 }, &(rf_totals){ .is_evaluation = true });
    rf_nearest nearest = { .word = monitor->text };
    for (size_t i = 0; i < scores.count; i++) {
        const char *name = scores.at[i].name;
        rf_nearest_offer(&nearest, name);
        if (strcasecmp(name, monitor->text) != 0)
            continue;
        if (validates || !rf_score_validates(name))
            return RF_OK;
        return RF_SETTING_ERROR(monitor, "%s is %s, which needs data.validation",
                                rf_setting_path(monitor).text, name);
    }
    return RF_SETTING_ERROR(monitor,
                            "%s: \"%.80s\" is neither the loss nor among the metrics; the nearest "
                            "is \"%s\"",
                            rf_setting_path(monitor).text, monitor->text, nearest.best);
}

bool rf_goal_beats(const rf_goal *goal, double value, double other)
{
    return goal->higher_is_better ? value - goal->min_delta > other
                                  : value + goal->min_delta < other;
}

bool rf_best_score_is_beaten(const rf_best_score *record, const rf_goal *goal, double value)
{
    return isfinite(value) && (!record->step || rf_goal_beats(goal, value, record->value));
}

void rf_best_score_report(const rf_best_score *record, const rf_goal *goal, int64_t epoch,
                          double value)
{
    char verdict[96] = "";
    if (record->step)
        snprintf(verdict, sizeof verdict, ", %s %#.5g in epoch %" PRId64,
                 rf_best_score_is_beaten(record, goal, value) ? "improved from"
                                                              : "did not improve from",
                 record->value, record->epoch);
    rf_report("epoch %" PRId64 ": %s %#.5g%s", epoch, goal->monitor->text, value, verdict);
}

static rf_short_text key(const char *name, const char *member)
{
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "%s.%s", name, member);
    return out;
}

static rf_short_text goal_text(const rf_goal *goal)
{
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "%s %s", goal->higher_is_better ? "max" : "min",
             goal->monitor->text);
    return out;
}

rf_status rf_best_score_save(const rf_best_score *record, const rf_goal *goal, const char *name,
                             rf_saver *saver)
{
    if (!goal->monitor)
        return RF_OK;
    RF_TRY(rf_saver_set_text(saver, key(name, "goal").text, goal_text(goal).text));
    RF_TRY(rf_resume_set_number(saver, key(name, "best").text, record->value));
    RF_TRY(rf_saver_set_int(saver, key(name, "best_step").text, record->step));
    RF_TRY(rf_saver_set_int(saver, key(name, "best_epoch").text, record->epoch));
    return rf_saver_set_int(saver, key(name, "waited").text, record->waited);
}

static bool read_count(rf_checkpoint *checkpoint, rf_short_text name, int64_t *out)
{
    return rf_checkpoint_int(checkpoint, name.text, out) == RF_OK && *out >= 0 &&
           *out <= rf_checkpoint_step(checkpoint);
}

rf_best_score rf_best_score_read(const rf_goal *goal, const char *name, rf_checkpoint *checkpoint)
{
    rf_best_score record = { 0 };
    const char *before = NULL;
    bool found = goal->monitor &&
                 rf_checkpoint_text(checkpoint, key(name, "goal").text, &before) == RF_OK &&
                 strcmp(before, goal_text(goal).text) == 0 &&
                 rf_resume_number(checkpoint, key(name, "best").text, &record.value) &&
                 read_count(checkpoint, key(name, "best_step"), &record.step) &&
                 read_count(checkpoint, key(name, "best_epoch"), &record.epoch) &&
                 read_count(checkpoint, key(name, "waited"), &record.waited);
    return found ? record : (rf_best_score){ 0 };
}
