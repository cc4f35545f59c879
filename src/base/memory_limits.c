#include "base/memory_limits.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/file.h"

#define UNLIMITED SIZE_MAX

/* The number after `key` at the start of a line, times `unit`; or `otherwise`. */
static size_t read_number(const char *folder, const char *name, const char *key, size_t unit,
                          size_t otherwise)
{
    char path[PATH_MAX + 32], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *end;
        size_t number = strtoull(line + strlen(key), &end, 10);
        otherwise = end > line + strlen(key) ? number * unit : otherwise;
        break;
    }
    if (file)
        fclose(file);
    return otherwise;
}

static size_t left_of(size_t limit, size_t used)
{
    return limit == UNLIMITED ? limit : limit - RF_MIN(used, limit);
}

typedef struct {
    const char *controllers; /* as /proc/self/cgroup lists them */
    const char *mount, *limit;
    const char *used; /* in memory.stat: what cannot be dropped, as the page cache can */
} cgroup_version;

/* Any of the groups above ours may have the limit. */
static size_t room_in_cgroup(const cgroup_version *version, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%.*s", version->mount, (int)strcspn(group, "\n"), group);
    for (size_t room = UNLIMITED;; *strrchr(folder, '/') = '\0') {
        size_t limit = read_number(folder, version->limit, "", 1, UNLIMITED);
        size_t left = left_of(limit, read_number(folder, "memory.stat", version->used, 1, 0));
        room = RF_MIN(room, left);
        if (strlen(folder) <= strlen(version->mount))
            return room;
    }
}

static size_t room_in_cgroups(void)
{
    static const cgroup_version versions[] = {
        { "::", "/sys/fs/cgroup", "memory.max", "anon " },
        { ":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss " },
    };
    size_t room = UNLIMITED;
    char line[PATH_MAX / 2];
    FILE *file = fopen("/proc/self/cgroup", "re");
    while (file && fgets(line, sizeof line, file)) {
        const char *rest = line + strcspn(line, ":");
        for (const cgroup_version *v = versions; v < versions + RF_LENGTH(versions); v++) {
            if (strncmp(rest, v->controllers, strlen(v->controllers)) == 0) {
                size_t left = room_in_cgroup(v, rest + strlen(v->controllers));
                room = RF_MIN(room, left);
            }
        }
    }
    if (file)
        fclose(file);
    return room;
}

static size_t room_in_limit(struct rlimit limit, const char *used)
{
    if (limit.rlim_cur == RLIM_INFINITY)
        return UNLIMITED;
    return left_of(limit.rlim_cur, read_number("/proc/self", "status", used, 1024, 0));
}

rf_memory_limits rf_memory_limits_now(void)
{
    size_t memory = read_number("/proc", "meminfo", "MemAvailable:", 1024, UNLIMITED);
    size_t swap = read_number("/proc", "meminfo", "SwapFree:", 1024, 0),
           cgroups = room_in_cgroups();
    struct rlimit on_addresses = { .rlim_cur = RLIM_INFINITY }, on_data = on_addresses;
    getrlimit(RLIMIT_AS, &on_addresses);
    getrlimit(RLIMIT_DATA, &on_data);
    size_t addresses = room_in_limit(on_addresses, "VmSize:"),
           data = room_in_limit(on_data, "VmData:");
    memory = RF_MIN(memory, cgroups);
    size_t host = memory + RF_MIN(swap, UNLIMITED - memory);
    return (rf_memory_limits){ host, RF_MIN(host, RF_MIN(addresses, data)) };
}

size_t rf_memory_peak(void)
{
    return read_number("/proc/self", "status", "VmHWM:", 1024, 0);
}
