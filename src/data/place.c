#include "data/place.h"

rf_status(rf_place_locate)(rf_status status, rf_place place, const char *name)
{
    if (place.column == RF_PLACE_ROW)
        return rf_error_wrap(status, "%s: row %zu: column \"%.80s\"", place.path, place.line, name);
    if (place.column == RF_PLACE_LINE && !name)
        return rf_error_wrap(status, "%s:%zu", place.path, place.line);
    if (place.column == RF_PLACE_LINE)
        return rf_error_wrap(status, "%s:%zu: column \"%.80s\"", place.path, place.line, name);
    if (name && *name)
        return rf_error_wrap(status, "%s:%zu: column %zu (\"%.80s\")", place.path, place.line,
                             place.column, name);
    return rf_error_wrap(status, "%s:%zu: column %zu", place.path, place.line, place.column);
}
