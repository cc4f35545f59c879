/* rankflow plan: where a job's variables would live, and what a step would cost each rank. */
#include <inttypes.h>
#include <string.h>

#include "command.h"
#include "compile/plan_ops.h"
#include "flag_values.h"
#include "launch/hostfile.h"
#include "runtime/session/plan_stats.h"
#include "tensor/json.h"
#include "tools/forecast/scaling.h"
#include "train/config/cluster.h"
#include "train/config/json.h"
#include "train/job/job.h"
#include "train/state/continuation.h"

#define DEFAULT_LATENCY_US 25 /* TCP within a rack */

typedef struct {
    const char *name;
    rf_tensor whole;
    const rf_placed_rows *shards;
    size_t n_shards;
} placed_variable;

typedef struct {
    const rf_config *config;
    int hosts;
    rf_target target;
    rf_job job;
    placed_variable *variables; /* the model's; the optimizer's state lies beside each */
    rf_rank_survey *ranks;
    int n_ranks;
    rf_scaling forecast; /* without rows, unless --gbps is given */
    rf_pool pool;
} plan;

static rf_status survey(plan *p)
{
    const rf_config *config = p->config;
    rf_job *job = &p->job;
    const rf_imagined_job imagined = rf_config_imagine(config, p->hosts);
    RF_TRY(rf_target_imagine(&imagined, &p->pool, &p->target));
    RF_TRY(rf_job_open(config, job));
    RF_TRY(rf_config_check_target(config, &p->target));
    p->ranks = rf_alloc((size_t)p->n_ranks, sizeof *p->ranks);
    p->variables = rf_alloc(job->n_model_variables, sizeof *p->variables);
    if (!p->ranks || !p->variables)
        return RF_ERR_MEMORY;

    rf_placement *places;
    RF_TRY(rf_survey_shards(job->graph, &p->target, rf_job_variables(job), job->n_model_variables,
                            &p->pool, &places));
    for (size_t i = 0; i < job->n_model_variables; i++) {
        rf_value value = rf_job_variables(job)[i];
        placed_variable *variable = &p->variables[i];
        variable->name = rf_value_name(rf_value_node(value));
        variable->whole = (rf_tensor){ rf_value_dtype(value), rf_value_shape(value), NULL };
        variable->shards = places[i].at;
        variable->n_shards = places[i].count;
    }
    RF_TRY(rf_job_load_first_share(job));
    return rf_survey_step(job->graph, &p->target, job->feeds, job->n_step_feeds, RF_STEP_OF(job),
                          p->ranks);
}

static bool is_keyed(const placed_variable *v)
{
    return v->shards->table.form.is_keyed;
}

/* A key table's rows are not known, but it is dealt out by buckets. */
static rf_shape shape_of(const placed_variable *v)
{
    return is_keyed(v) ? rf_shape_with_rows(v->whole.shape, RF_UNKNOWN) : v->whole.shape;
}

static size_t bytes_of(const placed_variable *v, int64_t rows)
{
    return rf_variable_bytes(&v->shards->table, &v->whole, rows);
}

static const char *role_of(const plan *p, int rank)
{
    return rank < p->config->workers ? RF_JOB_WORKER : RF_JOB_PS;
}

static int task_of(const plan *p, int rank)
{
    return rank < p->config->workers ? rank : rank - p->config->workers;
}

/* ---- As text ---- */

static void print_variables(const plan *p)
{
    int width = (int)strlen("Variable");
    for (size_t i = 0; i < p->job.n_model_variables; i++)
        width = RF_MAX(width, (int)strlen(p->variables[i].name));
    printf("%-*s  %-14s %10s  %s\n", width, "Variable", "Shape", "Size", "Rows on each rank");
    for (size_t i = 0; i < p->job.n_model_variables; i++) {
        const placed_variable *v = &p->variables[i];
        size_t bytes = bytes_of(v, rf_shape_rows(v->whole.shape));
        printf("%-*s  %-14s %10s%s", width, v->name, rf_shape_text(shape_of(v)).text,
               is_keyed(v) && !bytes ? "grows" : rf_bytes_text(bytes).text,
               is_keyed(v) ? "  buckets:" : "");
        for (const rf_placed_rows *shard = v->shards; shard < v->shards + v->n_shards; shard++) {
            int rank =
                rf_roles_rank_of(p->target.roles, rf_device_task(p->target.roles, &shard->device));
            printf("%s %s %d: %" PRId64 "-%" PRId64, shard == v->shards ? " " : ",",
                   role_of(p, rank), task_of(p, rank), shard->rows.first,
                   rf_strided_rows_end(shard->rows) - 1);
            if (shard->rows.stride > 1)
                printf(" by %" PRId64, shard->rows.stride);
        }
        putchar('\n');
    }
}

static void print_ranks(const plan *p)
{
    double all_variables = 0;
    for (int rank = 0; rank < p->n_ranks; rank++)
        all_variables += (double)p->ranks[rank].variable_bytes;
    printf("%4s  %-10s %10s %7s %11s %11s %14s\n", "Rank", "Task", "Variables", "Share", "Buffers",
           "Sent/step", "Received/step");
    for (int rank = 0; rank < p->n_ranks; rank++) {
        const rf_rank_survey *r = &p->ranks[rank];
        char task[32];
        snprintf(task, sizeof task, "%s %d", role_of(p, rank), task_of(p, rank));
        printf("%4d  %-10s %10s %6.1f%% %11s %11s %14s\n", rank, task,
               rf_bytes_text(r->variable_bytes).text,
               100 * (double)r->variable_bytes / RF_MAX(all_variables, 1),
               rf_bytes_text(r->arena_bytes).text, rf_bytes_text(r->bytes_sent).text,
               rf_bytes_text(r->bytes_received).text);
    }
}

static void print_gpus(const plan *p)
{
    printf("\n%4s  %13s %11s %11s %15s\n", "Rank", "GPU variables", "GPU buffers", "GPU total",
           "Pinned buffers");
    for (int rank = 0; rank < p->config->workers; rank++) {
        const rf_rank_survey *r = &p->ranks[rank];
        printf("%4d  %13s %11s %11s %15s\n", rank, rf_bytes_text(r->gpu_variable_bytes).text,
               rf_bytes_text(r->gpu_arena_bytes).text,
               rf_bytes_text(r->gpu_variable_bytes + r->gpu_arena_bytes).text,
               rf_bytes_text(r->pinned_bytes).text);
    }
}

static bool bytes_vary(const plan *p)
{
    for (int rank = 0; rank < p->n_ranks; rank++)
        if (p->ranks[rank].bytes_vary)
            return true;
    return false;
}

static void print_text(const plan *p)
{
    const rf_target *target = &p->target;
    printf("Batches of %" PRId64 ", %s\n", p->config->batch_size,
           rf_config_layout_text(p->config).text);
    const char *links = target->fabric.lacks_rdma ? "hosts joined by TCP" : "hosts joined by RDMA";
    printf("For %d %s, with %d thread%s%s for each worker\n\n", p->hosts,
           p->hosts == 1 ? "host" : links, target->threads, target->threads == 1 ? "" : "s",
           target->gpus ? " and a GPU" : "");
    print_variables(p);
    putchar('\n');
    print_ranks(p);
    if (target->gpus)
        print_gpus(p);
    puts("\nA rank's variables include the optimizer's state, and a save copies them once more,\n"
         "apart from large tables.");
    if (target->gpus)
        puts("A GPU also holds its driver's context and its kernels' scratch memory.");
    if (bytes_vary(p))
        puts("Traffic depends on the ids. These are upper bounds, as if no id were repeated and "
             "each\n"
             "server had them all.");
    if (p->forecast.n_rows)
        rf_scaling_print(stdout, &p->forecast, p->config);
}

/* ---- As JSON ---- */

static json_t *variable_json(const placed_variable *v)
{
    json_t *shards = json_array();
    for (const rf_placed_rows *shard = v->shards; shard < v->shards + v->n_shards; shard++) {
        json_t *item = json_object();
        rf_json_set(&item, "device", rf_json_text(rf_device_text(&shard->device).text));
        rf_json_set(&item, "first_row", json_integer(shard->rows.first));
        rf_json_set(&item, "rows", json_integer(shard->rows.count));
        rf_json_set(&item, "row_stride", json_integer(shard->rows.stride));
        rf_json_set(&item, "bytes", rf_json_size(bytes_of(v, shard->rows.count)));
        rf_json_append(&shards, item);
    }
    json_t *out = json_pack("{so}", "name", rf_json_text(v->name));
    rf_json_set_type(&out, v->whole.dtype, shape_of(v));
    rf_json_set(&out, "bytes", rf_json_size(bytes_of(v, rf_shape_rows(v->whole.shape))));
    rf_json_set(&out, "shards", shards);
    return out;
}

static json_t *rank_json(const plan *p, int rank)
{
    const rf_rank_survey *r = &p->ranks[rank];
    json_t *out =
        json_pack("{si ss si}", "rank", rank, "role", role_of(p, rank), "task", task_of(p, rank));
    rf_json_set(&out, "variable_bytes", rf_json_size(r->variable_bytes));
    rf_json_set(&out, "buffer_bytes", rf_json_size(r->arena_bytes));
    rf_json_set(&out, "pinned_buffer_bytes", rf_json_size(r->pinned_bytes));
    rf_json_set(&out, "gpu_variable_bytes", rf_json_size(r->gpu_variable_bytes));
    rf_json_set(&out, "gpu_buffer_bytes", rf_json_size(r->gpu_arena_bytes));
    rf_json_set(&out, "bytes_sent", rf_json_size(r->bytes_sent));
    rf_json_set(&out, "bytes_received", rf_json_size(r->bytes_received));
    rf_json_set(&out, "traffic_is_upper_bound", json_boolean(r->bytes_vary));
    return out;
}

static json_t *plan_json(const plan *p)
{
    json_t *out = json_object(), *variables = json_array(), *ranks = json_array();
    for (size_t i = 0; i < p->job.n_model_variables; i++)
        rf_json_append(&variables, variable_json(&p->variables[i]));
    for (int rank = 0; rank < p->n_ranks; rank++)
        rf_json_append(&ranks, rank_json(p, rank));

    rf_json_set_layout(&out, p->config->workers, p->config->servers);
    rf_json_set(&out, "mode", rf_json_text(p->config->mode));
    rf_json_set(&out, "hosts", json_integer(p->hosts));
    rf_json_set(&out, "threads", json_integer(p->target.threads));
    rf_json_set(&out, "variables", variables);
    rf_json_set(&out, "ranks", ranks);
    if (p->forecast.n_rows)
        rf_json_set(&out, "prediction", rf_scaling_json(&p->forecast, p->config));
    return out;
}

/* ---- The command ---- */

static const flag hosts_flags[] = {
    { "--hosts", "N", .summary = "that the ranks fill evenly (default: 1; with --gbps, one each)" },
    { 0 },
};

static rf_status read_hosts(const arguments *args, plan *p)
{
    p->n_ranks = p->config->workers + p->config->servers;
    size_t hosts = flag_value(args, "--gbps") ? (size_t)p->n_ranks : 1;
    if (flag_value(args, "--hostfile"))
        RF_TRY(rf_hostfile_count_used(flag_value(args, "--hostfile"), p->n_ranks, &hosts));
    RF_TRY(flag_count(args, "--hosts", 1, (size_t)p->n_ranks, &hosts));
    p->hosts = (int)hosts;
    return RF_OK;
}

static const flag forecast_flags[] = {
    { "--gbps", "RATE", .summary = "predict step times, with links of this many Gb/s" },
    { "--latency-us", "TIME", .summary = "and this latency, one way (default: 25)" },
    { "--worker-ms", "TIME", .summary = "a worker's compute per step (default: measured here)" },
    { "--servers-ms", "TIME", .summary = "that of all servers together (default: measured here)" },
    { 0 },
};

static rf_status read_forecast_flags(const arguments *args, rf_scaling *f)
{
    *f = (rf_scaling){ .latency_us = DEFAULT_LATENCY_US, .worker_ms = -1, .servers_ms = -1 };
    for (const flag *other = forecast_flags + 1; other->name; other++)
        if (flag_value(args, other->name) && !flag_value(args, "--gbps"))
            return rf_error(RF_ERR_ARGUMENT, "%s is for a prediction, which needs --gbps too",
                            other->name);
    RF_TRY(flag_number(args, "--gbps", 1e-6, 1e6, &f->gbps));
    RF_TRY(flag_number(args, "--latency-us", 0, 1e9, &f->latency_us));
    RF_TRY(flag_number(args, "--worker-ms", 0, 1e9, &f->worker_ms));
    return flag_number(args, "--servers-ms", 0, 1e9, &f->servers_ms);
}

static int run_plan(const arguments *args)
{
    rf_config config;
    plan p = { .config = &config };
    int exit_status = EXIT_SUCCESS;
    if (load_config(args, &config) != RF_OK || rf_continuation_read(NULL, &config) != RF_OK ||
        read_forecast_flags(args, &p.forecast) != RF_OK || read_hosts(args, &p) != RF_OK ||
        survey(&p) != RF_OK ||
        (p.forecast.gbps > 0 && rf_scaling_predict(&p.forecast, &p.job) != RF_OK))
        exit_status = refuse();
    else if (!flag_value(args, "--json"))
        print_text(&p);
    else if (rf_json_print(stdout, plan_json(&p), RF_JSON_INDENTED) != RF_OK)
        exit_status = refuse();

    rf_pool_release(&p.pool);
    free(p.variables);
    free(p.ranks);
    rf_job_close(&p.job);
    rf_config_release(&config);
    return exit_status;
}

const command plan_command = {
    .name = "plan",
    .operand = "CONFIG",
    .summary = "Show placement, memory and bytes per step, without starting ranks",
    .run = run_plan,
    .flags = { mode_flags, set_flags, cluster_flags, hosts_flags, forecast_flags, json_flags },
};
