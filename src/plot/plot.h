/* Line plots, for a terminal and as SVG. All names may be users' text. */
#ifndef RF_PLOT_PLOT_H
#define RF_PLOT_PLOT_H

#include "base/memory.h"
#include "base/text.h"

typedef enum rf_axis_scale {
    RF_SCALE_LINEAR,
    RF_SCALE_FROM_ZERO,
    RF_SCALE_COUNT, /* linear, with ticks at whole numbers */
    RF_SCALE_LOG,
    RF_SCALE_BYTES, /* logarithmic, with ticks at powers of two */
} rf_axis_scale;

/* One that its axes cannot show, such as a NaN, leaves a gap. */
typedef struct rf_point {
    double x, y;
} rf_point;

/* An entry of the legend, which all panels share. */
typedef struct rf_series {
    const char *name;
    size_t colour; /* an index, which wraps */
    bool dashed;
} rf_series;

typedef struct rf_curve {
    size_t series;
    RF_VECTOR(rf_point) points; /* by rising x */
} rf_curve;

typedef struct rf_panel {
    const char *title, *x_label;
    rf_axis_scale x_scale, y_scale;
    RF_VECTOR(rf_curve) curves;
} rf_panel;

/* Empty when zeroed. Names are borrowed, perhaps from its own pool. */
typedef struct rf_figure {
    const char *title; /* of the SVG; may be NULL */
    RF_VECTOR(rf_series) series;
    RF_VECTOR(rf_panel) panels;
    rf_pool pool;
} rf_figure;

/* Extends the panel's curve of that series. */
rf_status rf_panel_add(rf_panel *panel, size_t series, rf_point point);
void rf_figure_release(rf_figure *figure);

typedef struct rf_screen {
    int columns, rows; /* the plot exceeds the rows only if it would otherwise be unreadable */
    bool colour, unicode;
} rf_screen;

rf_status rf_figure_draw(const rf_figure *figure, rf_screen screen, FILE *stream);

/* Replaces the file atomically. */
rf_status rf_figure_write_svg(const rf_figure *figure, const char *path);

/* At most `columns` characters that neither a terminal nor XML takes for anything but text: other
 * bytes become \xNN. A longer text loses its start, since paths differ at their ends. */
rf_short_text rf_label(const char *text, bool unicode, int columns);

/* The characters in a label. */
int rf_label_columns(const char *label);

#endif
