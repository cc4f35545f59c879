#include "data/identifier.h"

#include <ctype.h>
#include <string.h>
#include <zlib.h>

#include "graph/graph.h"

#define MOST_LETTERS 64 /* that are kept in front of a checksum */

rf_short_text rf_identifier(const char *name)
{
    rf_short_text out;
    bool fits = (size_t)snprintf(out.text, sizeof out.text, "%s", name) < sizeof out.text;
    for (char *space = out.text; (space = strchr(space, ' '));)
        *space = '_';
    if (fits && rf_name_check(out.text) == RF_OK && strcmp(out.text, "global_step") != 0)
        return out;

    size_t length = 0;
    for (const char *c = name; *c && length < MOST_LETTERS; c++) {
        if (isalnum((unsigned char)*c))
            out.text[length++] = *c;
        else if (length && out.text[length - 1] != '_')
            out.text[length++] = '_';
    }
    snprintf(out.text + length, sizeof out.text - length, "%s%08lx",
             length && out.text[length - 1] != '_' ? "_" : "",
             crc32_z(0, (const Bytef *)name, strlen(name)));
    return out;
}
