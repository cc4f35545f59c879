#include "train/report/history_plot.h"

#include <math.h>
#include <string.h>

#include "train/model/scores.h"

static const char *panel_title(const char *name)
{
    return rf_score_validates(name) ? rf_score_validates(name) : name;
}

static bool is_shown(const rf_history_view *view, const char *name)
{
    for (size_t i = 0; i < view->n_names; i++)
        if (strcmp(view->names[i], name) == 0 || strcmp(view->names[i], panel_title(name)) == 0)
            return true;
    return !view->n_names;
}

static bool rate_varies(const rf_history *runs, size_t n_runs)
{
    const rf_point *first = NULL;
    for (size_t run = 0; run < n_runs; run++) {
        const rf_track *rate = rf_history_track(&runs[run], RF_HISTORY_RATE);
        for (size_t i = 0; rate && i < rate->points.count; i++) {
            first = first ? first : rate->points.at;
            if (rate->points.at[i].y != first->y)
                return true;
        }
    }
    return false;
}

static rf_panel *find_panel(rf_figure *figure, const rf_history_view *view, const char *name)
{
    const char *title = panel_title(name);
    for (size_t i = 0; i < figure->panels.count; i++)
        if (strcmp(figure->panels.at[i].title, title) == 0)
            return &figure->panels.at[i];
    rf_axis_scale scale =
        strcmp(title, RF_HISTORY_SPEED) == 0 ? RF_SCALE_FROM_ZERO : RF_SCALE_LINEAR;
    rf_panel panel = { title, "step", RF_SCALE_COUNT,
                       .y_scale = view->log_scale ? RF_SCALE_LOG : scale };
    return RF_PUSH(figure->panels, panel) ? &figure->panels.at[figure->panels.count - 1] : NULL;
}

/* Smooths as TensorBoard does: the weights are divided by their sum, so the start has no bias. */
static rf_status add_track(rf_panel *panel, size_t series, const rf_track *track, double smoothing)
{
    double sum = 0, weight = 0;
    for (size_t i = 0; i < track->points.count; i++) {
        rf_point point = track->points.at[i];
        if (isfinite(point.y)) {
            sum = smoothing * sum + point.y;
            weight = smoothing * weight + 1;
            point.y = sum / weight;
        }
        RF_TRY(rf_panel_add(panel, series, point));
    }
    return RF_OK;
}

/* Adds a series, if the run has any such tracks to show. */
static rf_status add_series(rf_figure *figure, const rf_history *run, const rf_history_view *view,
                            rf_series series, bool hides_rate)
{
    size_t index = figure->series.count;
    for (size_t i = 0; i < run->tracks.count; i++) {
        const rf_track *track = &run->tracks.at[i];
        if (!track->points.count || (rf_score_validates(track->name) != NULL) != series.dashed ||
            !is_shown(view, track->name) ||
            (hides_rate && strcmp(track->name, RF_HISTORY_RATE) == 0))
            continue;
        rf_panel *panel = find_panel(figure, view, track->name);
        if (!panel || (figure->series.count == index && !RF_PUSH(figure->series, series)))
            return RF_ERR_MEMORY;
        RF_TRY(add_track(panel, index, track, series.dashed ? 0 : view->smoothing));
    }
    return RF_OK;
}

rf_status rf_history_plot(const rf_history *runs, size_t n_runs, const rf_history_view *view,
                          rf_figure *figure)
{
    bool alone = n_runs == 1, hides_rate = !view->n_names && !rate_varies(runs, n_runs);
    *figure = (rf_figure){ .title = alone ? runs->folder : NULL };
    for (size_t i = 0; i < n_runs; i++) {
        rf_series training = { alone ? "training" : runs[i].folder, i, false };
        rf_series validation = { "validation", alone ? 1 : i, true };
        if (!alone)
            validation.name = rf_pool_format(&figure->pool, "%s, validation", runs[i].folder);
        if (!validation.name)
            return RF_ERR_MEMORY;
        RF_TRY(add_series(figure, &runs[i], view, training, hides_rate));
        RF_TRY(add_series(figure, &runs[i], view, validation, hides_rate));
    }
    return RF_OK;
}
