#include "data/table/split.h"

#include <string.h>

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static rf_cell part_of(rf_cell cell, const char *start, const char *end)
{
    while (start < end && is_space(*start))
        start++;
    while (start < end && is_space(end[-1]))
        end--;
    cell.text = start;
    cell.length = (size_t)(end - start);
    return rf_cell_trimmed(cell);
}

/* NumPy breaks long lists into lines. */
static const char *find_mark(const char *at, const char *end, const char *mark)
{
    if (strcmp(mark, " ") == 0) {
        while (at < end && !is_space(*at))
            at++;
        return at;
    }
    const char *found = memmem(at, (size_t)(end - at), mark, strlen(mark));
    return found ? found : end;
}

/* Takes a name in quotes from the start of `rest`, if there is one. Inside a quoted cell, a double
 * quote is written twice. Gives where the search for the next mark starts. */
static const char *take_quoted(rf_cell rest, rf_cell *name)
{
    const char quote = *rest.text, *end = rest.text + rest.length;
    const size_t width = quote == '"' && rest.quoted ? 2 : 1;
    if (rest.length < 2 * width || (quote != '"' && quote != '\''))
        return NULL;
    for (const char *at = rest.text + width; at + width <= end; at += *at == '\\' ? 1 + width : 1) {
        if (*at == quote) {
            *name = part_of(rest, rest.text + width, at);
            return at + width;
        }
    }
    return NULL;
}

rf_status rf_cell_split(rf_cell cell, const char *mark, bool keeps_empty, rf_cell_items *out)
{
    const char *at = cell.text, *end = at + cell.length;
    const bool is_bracketed =
        cell.length > 1 && *at == '[' && end[-1] == ']' && !mark[strspn(mark, ", ")];
    at += is_bracketed;
    end -= is_bracketed;
    keeps_empty &= !is_space(*mark);
    for (out->count = 0; at < end;) {
        rf_cell item;
        const char *after = is_bracketed ? take_quoted(part_of(cell, at, end), &item) : NULL;
        const char *next = find_mark(after ? after : at, end, mark);
        if (!after || part_of(cell, after, next).length)
            item = part_of(cell, at, next);
        if ((item.length || (keeps_empty && next < end)) && !RF_PUSH(*out, item))
            return RF_ERR_MEMORY;
        at = next < end ? next + strlen(mark) : end;
    }
    return RF_OK;
}
