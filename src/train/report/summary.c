#include "train/report/summary.h"

#include "runtime/rank/cluster.h"
#include "train/config/json.h"

json_t *rf_summary_json(const rf_summary *summary, const rf_train_state *s,
                        const rf_cluster *cluster)
{
    const rf_config *config = s->job->config;
    int64_t examples = rf_schedule_examples(&s->schedule, s->steps_done);
    json_t *out = json_object();
    rf_json_set(&out, "finished", json_boolean(s->outcome == RF_RUN_FINISHED));
    rf_json_set(&out, "stopped_early", json_boolean(s->ends_early));
    rf_json_set(&out, "global_step", json_integer(s->earlier_steps + s->steps_done));
    rf_json_set(&out, "examples", json_integer(examples));
    rf_json_set(&out, "examples_per_s", rf_json_number((double)examples / summary->training_s));
    rf_json_set(&out, "startup_s", rf_json_number(summary->startup_s));
    rf_json_set(&out, "peak_rss_mb", rf_json_number(summary->peak_bytes / (1 << 20)));
    rf_json_set_layout(&out, config->workers, config->servers);
    rf_json_set(&out, "mode", rf_json_text(config->mode));
    rf_json_set(&out, "transport", rf_json_text(rf_cluster_transport(cluster)));
    rf_json_set(&out, "device", rf_json_text(rf_cluster_device(cluster)));
    rf_json_set(&out, "precision",
                rf_json_text(rf_setting_find(config->root, "train.precision")->text));
    if (config->async)
        rf_json_set(&out, "staleness",
                    json_pack("{so so}", "mean", rf_json_number(s->mean_staleness), "max",
                              json_integer(s->max_staleness)));
    if (config->backup_workers)
        rf_json_set(&out, "dropped_examples", json_integer(s->dropped_examples));
    rf_json_set(&out, "metrics", rf_scores_json(&summary->scores));
    if (summary->time.exists)
        rf_json_set(&out, "time", rf_time_report_json(&summary->time));
    return out;
}
