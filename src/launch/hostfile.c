#include "launch/hostfile.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"

#define BLANKS " \t\r\n"

/* `rest` follows the host's name. */
static long slots_in(const char *rest)
{
    const char *named =
        strstr(rest, " slots=") ? strstr(rest, " slots=") : strstr(rest, "\tslots=");
    if (named)
        return strtol(strchr(named, '=') + 1, NULL, 10);
    return *rest == ':' ? strtol(rest + 1, NULL, 10) : 1;
}

static rf_status list_hosts(FILE *file, long ranks, rf_pool *pool, rf_map *hosts)
{
    rf_status status = RF_OK;
    char *line = NULL;
    for (size_t size = 0; status == RF_OK && ranks > 0 && getline(&line, &size, file) >= 0;) {
        line[strcspn(line, "#")] = '\0';
        const char *name = line + strspn(line, BLANKS);
        int length = (int)strcspn(name, ":" BLANKS);
        long slots = slots_in(name + length);
        if (!length || slots <= 0)
            continue;
        ranks -= slots;
        if (!rf_map_record(hosts, pool, rf_pool_format(pool, "%.*s", length, name), 1))
            status = RF_ERR_MEMORY;
    }
    free(line);
    return status;
}

rf_status rf_hostfile_count_used(const char *path, int ranks, size_t *hosts)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return rf_error_errno(RF_ERR_IO, "cannot read the hostfile %s", path);
    rf_pool pool = { 0 };
    rf_map used = { 0 };
    rf_status status = list_hosts(file, ranks, &pool, &used);
    fclose(file);
    *hosts = used.count;
    rf_map_release(&used, NULL);
    rf_pool_release(&pool);
    if (status == RF_OK && !*hosts)
        return rf_error(RF_ERR_FORMAT, "the hostfile %s names no host", path);
    return status;
}
