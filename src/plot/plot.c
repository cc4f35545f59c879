#include "plot/plot.h"

#include <string.h>

#define ELLIPSIS "..."
#define ESCAPE_LENGTH 4 /* \xNN */

rf_status rf_panel_add(rf_panel *panel, size_t series, rf_point point)
{
    size_t i = 0;
    while (i < panel->curves.count && panel->curves.at[i].series != series)
        i++;
    if (i == panel->curves.count && !RF_PUSH(panel->curves, (rf_curve){ .series = series }))
        return RF_ERR_MEMORY;
    return RF_PUSH(panel->curves.at[i].points, point) ? RF_OK : RF_ERR_MEMORY;
}

void rf_figure_release(rf_figure *figure)
{
    for (size_t p = 0; p < figure->panels.count; p++) {
        for (size_t c = 0; c < figure->panels.at[p].curves.count; c++)
            free(figure->panels.at[p].curves.at[c].points.at);
        free(figure->panels.at[p].curves.at);
    }
    free(figure->panels.at);
    free(figure->series.at);
    rf_pool_release(&figure->pool);
    *figure = (rf_figure){ 0 };
}

/* ---- Labels ---- */

/* The bytes of the printable character that starts `text`, or 0. */
static size_t printable_length(const char *text, bool unicode)
{
    const unsigned char *c = (const unsigned char *)text;
    if (c[0] < 0x80)
        return c[0] >= 0x20 && c[0] != 0x7F;
    size_t length = unicode ? rf_utf8_length(text) : 0;
    bool is_control = length == 2 && c[0] == 0xC2 && c[1] < 0xA0;
    bool is_barred_from_xml = length == 3 && c[0] == 0xEF && c[1] == 0xBF && c[2] >= 0xBE;
    return is_control || is_barred_from_xml ? 0 : length;
}

typedef struct {
    size_t read, written; /* bytes */
    int columns;
} extent;

static extent first_character(const char *text, bool unicode)
{
    size_t length = printable_length(text, unicode);
    return length ? (extent){ length, length, 1 } : (extent){ 1, ESCAPE_LENGTH, ESCAPE_LENGTH };
}

rf_short_text rf_label(const char *text, bool unicode, int columns)
{
    extent rest = { 0 };
    while (text[rest.read]) {
        extent next = first_character(text + rest.read, unicode);
        rest = (extent){ rest.read + next.read, rest.written + next.written,
                         rest.columns + next.columns };
    }
    rf_short_text out = { "" };
    size_t length = 0;
    while (*text &&
           (rest.columns + (int)length > columns || rest.written + length >= sizeof out.text)) {
        extent dropped = first_character(text, unicode);
        text += dropped.read;
        rest.written -= dropped.written;
        rest.columns -= dropped.columns;
        length = (size_t)snprintf(out.text, sizeof out.text, ELLIPSIS);
    }
    while (*text) {
        extent next = first_character(text, unicode);
        if (next.read == next.written)
            memcpy(out.text + length, text, next.read);
        else
            snprintf(out.text + length, ESCAPE_LENGTH + 1, "\\x%02x", (unsigned char)*text);
        text += next.read;
        length += next.written;
    }
    return out;
}

int rf_label_columns(const char *label)
{
    int columns = 0;
    for (; *label; label++)
        columns += (*label & 0xC0) != 0x80;
    return columns;
}
