#include "tools/forecast/scaling.h"

#include "base/threads.h"
#include "runtime/session/plan_stats.h"
#include "train/config/cluster.h"
#include "train/config/json.h"
#include "transport/network.h"

/* What `make bench WHAT=links` compares with real runs. TCP's headers take a link below its rating.
 */
#define MOST_CHECKED_RANKS 3
#define LEAST_CHECKED_GBPS 0.9
#define MOST_CHECKED_GBPS 10
#define MOST_CHECKED_LATENCY_US 100

/* ---- Predicting ---- */

static bool is_rdma(const rf_config *config)
{
    return rf_transport_requires_rdma(config->transport);
}

static double factor_for(double given_ms, double measured)
{
    return given_ms >= 0 && measured > 0 ? given_ms / 1e3 / measured : 1;
}

/* Worker 0's, with a host for each rank. */
static rf_status plan_step(rf_scaling *f, rf_job *job, rf_roles roles, rf_plan *plan)
{
    rf_imagined_job imagined = rf_config_imagine(job->config, rf_roles_ranks(roles));
    imagined.roles = roles;
    imagined.threads = f->threads;
    rf_pool pool = { 0 };
    rf_target target;
    rf_status status = rf_target_imagine(&imagined, &pool, &target);
    if (status == RF_OK)
        status = rf_survey_plan(job->graph, &target, job->feeds, job->n_step_feeds, RF_STEP_OF(job),
                                plan);
    rf_pool_release(&pool);
    return status;
}

/* The user's times are for the config's own layout, and are shared out as the measured ones are. */
static rf_status add_row(rf_scaling *f, rf_job *job, rf_roles roles, rf_forecast_model *model,
                         rf_kernel_costs *costs)
{
    rf_plan plan = { 0 };
    RF_TRY(plan_step(f, job, roles, &plan));
    rf_forecast *seconds = &f->rows[f->n_rows].seconds;
    rf_status status = rf_forecast_step(&plan, roles, model, costs, seconds);
    if (status == RF_OK && !f->n_rows && (f->worker_ms >= 0 || f->servers_ms >= 0)) {
        model->worker_factor = factor_for(f->worker_ms, seconds->worker);
        model->server_factor = factor_for(f->servers_ms, seconds->servers);
        status = rf_forecast_step(&plan, roles, model, costs, seconds);
    }
    f->rows[f->n_rows++].roles = roles;
    rf_plan_release(&plan);
    return status;
}

rf_status rf_scaling_predict(rf_scaling *f, rf_job *job)
{
    const rf_config *config = job->config;
    const rf_imagined_job first = rf_config_imagine(config, 1);
    f->has_gpus = first.has_gpus;
    if (f->has_gpus && (f->worker_ms < 0 || f->servers_ms < 0))
        return rf_error(RF_ERR_ARGUMENT, "only a CPU's kernels are timed here, so a prediction for "
                                         "GPUs needs --worker-ms and --servers-ms");
    f->threads = config->threads ? config->threads : rf_core_count();
    f->batch = rf_job_first_batch(job).count;
    rf_forecast_model model = { f->gbps * 1e9 / 8, f->latency_us / 1e6, 1, 1, is_rdma(config) };
    rf_kernel_costs costs;
    rf_status status = rf_kernel_costs_open(f->threads, &costs);
    for (rf_roles roles = first.roles; status == RF_OK;) {
        status = add_row(f, job, roles, &model, &costs);
        if (roles.workers == 1)
            break;
        roles.workers = (roles.workers + 1) / 2;
        roles.servers = (roles.servers + 1) / 2;
    }
    rf_kernel_costs_release(&costs);
    return status;
}

/* ---- Printing ---- */

static double examples_per_s(const rf_scaling *f, size_t row)
{
    double share = (double)f->batch / f->rows[0].roles.workers;
    return share * f->rows[row].roles.workers / f->rows[row].seconds.step;
}

static bool is_extrapolated(const rf_scaling *f, const rf_config *config, size_t row)
{
    return rf_roles_ranks(f->rows[row].roles) > MOST_CHECKED_RANKS ||
           f->gbps < LEAST_CHECKED_GBPS || f->gbps > MOST_CHECKED_GBPS ||
           f->latency_us > MOST_CHECKED_LATENCY_US || f->threads > 1 || f->has_gpus ||
           is_rdma(config) || f->rows[row].seconds.bytes_vary || !rf_config_steps_together(config);
}

void rf_scaling_print(FILE *stream, const rf_scaling *f, const rf_config *config)
{
    fprintf(stream,
            "\nPredicted, with a host for each rank, links of %g Gb/s and %g us, and %g examples a "
            "worker.\n",
            f->gbps, f->latency_us, (double)f->batch / config->workers);
    if (f->worker_ms < 0 || f->servers_ms < 0)
        fprintf(stream, "Kernels were timed on this machine, with %d thread%s.\n", f->threads,
                f->threads == 1 ? "" : "s");
    fprintf(stream, "\n%7s %9s %11s %10s %12s %9s %11s %9s %12s %10s\n", "Workers", "Servers",
            "Compute ms", "Server ms", "Messages ms", "Link ms", "Latency ms", "Step ms",
            "Examples/s", "Computing");
    bool any_extrapolated = false;
    for (size_t row = f->n_rows; row-- > 0;) {
        const rf_forecast *seconds = &f->rows[row].seconds;
        char servers[16] = "colocated";
        if (config->servers)
            snprintf(servers, sizeof servers, "%d", f->rows[row].roles.servers);
        any_extrapolated |= is_extrapolated(f, config, row);
        fprintf(stream, "%7d %9s %11.2f %10.2f %12.2f %9.2f %11.2f %9.2f %12.0f %9.0f%%%s\n",
                f->rows[row].roles.workers, servers, 1e3 * seconds->worker, 1e3 * seconds->server,
                1e3 * seconds->messages, 1e3 * seconds->link, 1e3 * seconds->latency,
                1e3 * seconds->step, examples_per_s(f, row), 100 * seconds->worker / seconds->step,
                is_extrapolated(f, config, row) ? " *" : "");
    }
    fputs("\nThe five terms overlap, so a step takes at least the largest of them.\n", stream);
    if (any_extrapolated)
        fprintf(stream,
                "\n* Only a prediction. The model has been checked against sync runs of dense "
                "layers,\n  on up to %d ranks of one thread, over TCP at 1 and 10 Gb/s.\n",
                MOST_CHECKED_RANKS);
    if (!rf_config_steps_together(config))
        fputs("  It takes the workers to keep in step, which these need not do.\n", stream);
}

json_t *rf_scaling_json(const rf_scaling *f, const rf_config *config)
{
    json_t *scaling = json_array();
    for (size_t row = f->n_rows; row-- > 0;) {
        const rf_forecast *seconds = &f->rows[row].seconds;
        const rf_roles *roles = &f->rows[row].roles;
        json_t *item = json_object();
        rf_json_set_layout(&item, roles->workers, config->servers ? roles->servers : 0);
        rf_json_set(&item, "hosts", json_integer(rf_roles_ranks(*roles)));
        rf_json_set(&item, "worker_s", rf_json_number(seconds->worker));
        rf_json_set(&item, "servers_s", rf_json_number(seconds->servers));
        rf_json_set(&item, "busiest_server_s", rf_json_number(seconds->server));
        rf_json_set(&item, "messages_s", rf_json_number(seconds->messages));
        rf_json_set(&item, "link_s", rf_json_number(seconds->link));
        rf_json_set(&item, "latency_s", rf_json_number(seconds->latency));
        rf_json_set(&item, "step_s", rf_json_number(seconds->step));
        rf_json_set(&item, "examples_per_s", rf_json_number(examples_per_s(f, row)));
        rf_json_set(&item, "extrapolated", json_boolean(is_extrapolated(f, config, row)));
        rf_json_append(&scaling, item);
    }
    return json_pack("{so so si so}", "bytes_per_s", rf_json_number(f->gbps * 1e9 / 8),
                     "latency_us", rf_json_number(f->latency_us), "threads", f->threads, "scaling",
                     scaling);
}
