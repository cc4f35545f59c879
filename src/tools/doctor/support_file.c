#include "tools/doctor/support_file.h"

#include <string.h>

#include "base/file.h"
#include "launch/failure.h"
#include "tools/netbench/report.h"
#include "tools/netbench/trials.h"
#include "train/config/cluster.h"

#define MOST_RANKS_FOR_ALL_PAIRS 16 /* whose time grows with their square */

/* They choose how bytes travel, and none holds a secret. */
static const char *const variables[] = {
    "OMPI_MCA_pml",
    "OMPI_MCA_btl",
    "OMPI_MCA_mtl",
    "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_btl_tcp_if_exclude",
    "UCX_TLS",
    "UCX_NET_DEVICES",
    "UCX_IB_GID_INDEX",
    "FI_PROVIDER",
    "RANKFLOW_PACING",
};

/* The odd ones end in the middle of a packet and of a page. */
static const size_t message_sizes[] = { 2, 4097, 65536, (1 << 20) + 1, 16 << 20 };
static const size_t sum_sizes[] = { 4, 65540, 4 << 20 };

#define SIZES(list) .sizes = (list), .n_sizes = RF_LENGTH(list)

static const struct {
    const char *name;
    rf_bench_request request;
} checks[] = {
    { "p2p", { RF_BENCH_P2P, SIZES(message_sizes), .seconds = 0.03 } },
    { "p2p --all-pairs", { RF_BENCH_ALL_PAIRS, .seconds = 0.03 } },
    { "bisection", { RF_BENCH_BISECTION, SIZES(message_sizes), .seconds = 0.03 } },
    { "incast", { RF_BENCH_INCAST, SIZES(message_sizes), .seconds = 0.03 } },
    { "allreduce", { RF_BENCH_ALLREDUCE, SIZES(sum_sizes), .seconds = 0.03 } },
};

static json_t *variables_json(void)
{
    json_t *out = json_object();
    for (size_t i = 0; i < RF_LENGTH(variables); i++)
        if (getenv(variables[i]))
            rf_json_set(&out, variables[i], rf_json_text(getenv(variables[i])));
    return out;
}

static json_t *settings_json(const rf_config *config)
{
    const rf_cluster_options o = rf_config_cluster_options(config);
    return json_pack("{so so si so si si si si}", "transport", rf_json_text(o.transport), "ib_dev",
                     rf_json_text(o.ib_dev), "ib_port", o.ib_port, "gid_index",
                     o.has_gid_index ? json_integer(o.gid_index) : json_null(), "sl", o.sl,
                     "tclass", o.tclass, "mtu", o.mtu, "pkey", o.pkey);
}

static json_t *begin_json(const rf_diagnosis *diagnosis)
{
    return json_pack("{ss so so}", "rankflow", rf_version(), "doctor", rf_diagnosis_json(diagnosis),
                     "variables", variables_json());
}

/* Takes over the value. */
static rf_status write_json(const char *path, json_t *value)
{
    char *text = NULL;
    RF_TRY(rf_json_format(value, RF_JSON_INDENTED, &text));
    size_t length = strlen(text);
    text[length] = '\n'; /* in place of the NUL */
    rf_status status = rf_file_write(path, text, length + 1);
    free(text);
    return status;
}

rf_status rf_support_file_write(const char *path, const rf_diagnosis *diagnosis)
{
    return write_json(path, begin_json(diagnosis));
}

static bool applies(rf_bench_kind kind, const rf_config *config, int ranks)
{
    if (kind == RF_BENCH_ALL_PAIRS && ranks > MOST_RANKS_FOR_ALL_PAIRS)
        return false;
    return ranks > 1 && (kind != RF_BENCH_ALLREDUCE || !config->servers);
}

static json_t *run_check(const rf_bench_request *request, const rf_config *config)
{
    rf_bench bench;
    json_t *out = rf_bench_run_trials(request, config, &bench) == RF_OK
                      ? rf_bench_json(&bench)
                      : json_pack("{so}", "refused", rf_json_text(rf_error_message()));
    json_object_del(out, "machines"); /* the doctor has them */
    rf_bench_release(&bench);
    return out;
}

static void save(const char *path, json_t **file, json_t *results, const char *unfinished)
{
    rf_json_set(file, "checks", json_incref(results));
    rf_json_set(file, "unfinished", rf_json_text(unfinished));
    rf_abort_on_failure(NULL, write_json(path, json_incref(*file)), EXIT_FAILURE);
}

void rf_support_file_gather(const char *path, const rf_diagnosis *diagnosis,
                            const rf_config *config, int rank)
{
    json_t *file = begin_json(diagnosis), *results = json_object();
    rf_json_set(&file, "settings", settings_json(config));
    for (size_t i = 0; i < RF_LENGTH(checks); i++) {
        if (!applies(checks[i].request.kind, config, diagnosis->machines.count))
            continue;
        if (rank == 0 && !rf_path_is_stream(path)) /* which cannot be written anew */
            save(path, &file, results, checks[i].name);
        if (rank == 0)
            rf_report("for the report: bench %s", checks[i].name);
        rf_json_set(&results, checks[i].name, run_check(&checks[i].request, config));
    }
    if (rank == 0) {
        save(path, &file, results, NULL);
        rf_report("wrote %s", path);
    }
    json_decref(results);
    json_decref(file);
}
