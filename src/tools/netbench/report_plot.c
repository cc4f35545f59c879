#include <math.h>

#include "plot/plot.h"
#include "tools/netbench/links.h"
#include "tools/netbench/report.h"

/* Each kind has a panel of times, or of message rates, and one of speeds. */
enum {
    TIMES,
    SPEEDS
};

typedef struct {
    rf_panel panels[2];
    const char *solid, *dashed; /* what tells a trial's two series apart; NULL if it has one */
    rf_status (*add)(rf_panel *panels, size_t series, const rf_bench *b, const rf_trial *trial);
} layout;

static rf_status add_row(rf_panel *panels, size_t series, double x, double seconds,
                         double bytes_per_s)
{
    RF_TRY(rf_panel_add(&panels[TIMES], series, (rf_point){ x, rf_microseconds(seconds) }));
    return rf_panel_add(&panels[SPEEDS], series, (rf_point){ x, rf_gbps(bytes_per_s) });
}

static rf_status add_sizes(rf_panel *panels, size_t series, const rf_bench *b,
                           const rf_trial *trial)
{
    for (size_t i = 0; i < trial->rows.count; i++) {
        const rf_bench_row *row = &trial->rows.at[i];
        double size = (double)row->size;
        RF_TRY(
            add_row(panels, series + row->is_sparse, size, row->latency.median, row->bytes_per_s));
        if (b->kind == RF_BENCH_P2P)
            RF_TRY(rf_panel_add(&panels[SPEEDS], series + 1,
                                (rf_point){ size, rf_gbps(row->both_ways_bytes_per_s) }));
    }
    return RF_OK;
}

static rf_status add_flows(rf_panel *panels, size_t series, const rf_bench *b,
                           const rf_trial *trial)
{
    (void)b;
    for (size_t i = 0; i < trial->rows.count; i++) {
        const rf_bench_row *row = &trial->rows.at[i];
        double size = (double)row->size;
        RF_TRY(rf_panel_add(&panels[TIMES], series, (rf_point){ size, row->bytes_per_s / size }));
        RF_TRY(
            rf_panel_add(&panels[SPEEDS], series, (rf_point){ size, rf_gbps(row->bytes_per_s) }));
    }
    return RF_OK;
}

static rf_status add_links(rf_panel *panels, size_t series, const rf_bench *b,
                           const rf_trial *trial)
{
    for (int rank = 0; rank < b->machines.count; rank++) {
        double soonest = INFINITY, latest = 0, fastest = 0, slowest = INFINITY;
        for (int to = 0; to < b->machines.count; to++) {
            if (to == rank)
                continue;
            const rf_bench_row *row = rf_link(&b->machines, trial, rank, to);
            soonest = fmin(soonest, row->latency.median);
            latest = fmax(latest, row->latency.median);
            fastest = fmax(fastest, row->bytes_per_s);
            slowest = fmin(slowest, row->bytes_per_s);
        }
        RF_TRY(add_row(panels, series, rank, soonest, fastest));
        RF_TRY(add_row(panels, series + 1, rank, latest, slowest));
    }
    return RF_OK;
}

static rf_status add_replay(rf_panel *panels, size_t series, const rf_bench *b,
                            const rf_trial *trial)
{
    const rf_bench_row *row = trial->rows.at;
    const rf_latency *step = &row->latency;
    const rf_point times[] = {
        { 0, step->min }, { 50, step->median }, { 99, step->p99 }, { 100, step->max }
    };
    for (size_t i = 0; i < RF_LENGTH(times); i++)
        RF_TRY(rf_panel_add(&panels[TIMES], series,
                            (rf_point){ times[i].x, rf_microseconds(times[i].y) }));
    for (int rank = 0; rank < b->machines.count; rank++) {
        double bytes = (double)(row->ranks[rank].sent + row->ranks[rank].received);
        RF_TRY(rf_panel_add(&panels[SPEEDS], series,
                            (rf_point){ rank, rf_gbps(bytes * row->steps_per_s) }));
    }
    return RF_OK;
}

#define PANELS(times, x_times, x_times_scale, speeds, x_speeds, x_speeds_scale) \
    {                                                                           \
        { times, x_times, x_times_scale, .y_scale = RF_SCALE_LOG },             \
        {                                                                       \
            speeds, x_speeds, x_speeds_scale, .y_scale = RF_SCALE_FROM_ZERO     \
        }                                                                       \
    }

#define FLOW_PANELS                                                                              \
    PANELS("messages a second", "message size", RF_SCALE_BYTES, "bandwidth of all flows (Gb/s)", \
           "message size", RF_SCALE_BYTES)

static const layout layouts[] = {
    [RF_BENCH_P2P] = { PANELS("median latency (us)", "message size", RF_SCALE_BYTES,
                              "bandwidth (Gb/s)", "message size", RF_SCALE_BYTES),
                       "one way", "both ways", add_sizes },
    [RF_BENCH_ALL_PAIRS] = { PANELS("median latency (us)", "sending rank", RF_SCALE_COUNT,
                                    "bandwidth (Gb/s)", "sending rank", RF_SCALE_COUNT),
                             "best link", "worst link", add_links },
    [RF_BENCH_BISECTION] = { FLOW_PANELS, NULL, NULL, add_flows },
    [RF_BENCH_INCAST] = { FLOW_PANELS, NULL, NULL, add_flows },
    [RF_BENCH_ALLREDUCE] = { PANELS("median time of a sum (us)", "size", RF_SCALE_BYTES,
                                    "bus bandwidth (Gb/s)", "size", RF_SCALE_BYTES),
                             NULL, NULL, add_sizes },
    [RF_BENCH_PUSHPULL] = { PANELS("median time of a step (us)", "size", RF_SCALE_BYTES,
                                   "traffic among all ranks (Gb/s)", "size", RF_SCALE_BYTES),
                            "dense", "sparse", add_sizes },
    [RF_BENCH_REPLAY] = { PANELS("time of a step (us)", "percentile", RF_SCALE_COUNT,
                                 "sent and received (Gb/s)", "rank", RF_SCALE_COUNT),
                          NULL, NULL, add_replay },
};

static rf_status add_series(rf_figure *figure, const rf_bench *b, size_t trial, const char *aspect,
                            bool dashed)
{
    const char *name = rf_trial_name(&b->trials.at[trial]);
    if (aspect)
        name = rf_pool_format(&figure->pool, "%s, %s", name, aspect);
    return name && RF_PUSH(figure->series, (rf_series){ name, trial, dashed }) ? RF_OK
                                                                               : RF_ERR_MEMORY;
}

static rf_status fill(rf_figure *figure, const rf_bench *b)
{
    const layout *l = &layouts[b->kind];
    if (!RF_PUSH(figure->panels, l->panels[TIMES]) || !RF_PUSH(figure->panels, l->panels[SPEEDS]))
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < b->trials.count; i++) {
        size_t series = figure->series.count;
        RF_TRY(add_series(figure, b, i, l->solid, false));
        if (l->dashed)
            RF_TRY(add_series(figure, b, i, l->dashed, true));
        RF_TRY(l->add(figure->panels.at, series, b, &b->trials.at[i]));
    }
    return RF_OK;
}

rf_status rf_bench_write_svg(const rf_bench *b, const char *path)
{
    char *heading = rf_bench_heading(b);
    rf_figure figure = { .title = heading };
    rf_status status = fill(&figure, b);
    if (status == RF_OK)
        status = rf_figure_write_svg(&figure, path);
    rf_figure_release(&figure);
    free(heading);
    return status;
}
