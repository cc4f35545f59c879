#include "launch/hosts/hostfile.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/map.h"

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define MOST_SLOTS 1000000 /* of one line, so that no sum overflows */

/* ---- Reading ---- */

/* Open MPI takes C's two kinds too. `in_block` carries over from one line to the next. */
static void remove_comments(char *line, bool *in_block)
{
    for (char *c = line; *c; c++) {
        if (strncmp(c, *in_block ? "*/" : "/*", 2) == 0) {
            *in_block = !*in_block;
            memset(c++, ' ', 2);
        } else if (*in_block) {
            *c = ' ';
        } else if (*c == '#' || strncmp(c, "//", 2) == 0) {
            *c = '\0';
            return;
        }
    }
}

/* `rest` follows the host's name. */
static long slots_in(const char *rest)
{
    for (const char *key = rest; (key = strstr(key, "slots")) != NULL; key++) {
        const char *sign = key + strlen("slots");
        sign += strspn(sign, BLANKS);
        if (strchr(BLANKS, key[-1]) && *sign == '=') /* and so not max_slots */
            return strtol(sign + 1, NULL, 10);
    }
    return *rest == ':' ? strtol(rest + 1, NULL, 10) : 1;
}

/* Open MPI would take the first of several hosts on a line, and pass over the others in silence. */
static bool names_further_hosts(const char *line)
{
    const char *after = line + strcspn(line, BLANKS);
    return after[strspn(after, BLANKS)] && !strchr(line, '=');
}

/* `places` has each host's index, plus one. */
static rf_status add_line(rf_hostfile *out, rf_map *places, const char *line)
{
    int length = (int)strcspn(line, ":" BLANKS);
    if (names_further_hosts(line))
        return rf_error(RF_ERR_FORMAT, "give one host a line, as in \"node1 slots=2\" for Open MPI "
                                       "or \"node1:2\" for MPICH");
    long slots = RF_MIN(slots_in(line + length), MOST_SLOTS);
    if (!length || slots <= 0)
        return RF_OK;
    const char *name = rf_pool_format(&out->pool, "%.*s", length, line);
    size_t *place = rf_map_record(places, &out->pool, name, sizeof *place);
    const rf_host new_host = { .name = name, .lines = "", .slots_before = out->slots };
    if (!place || (!*place && !RF_PUSH(out->hosts, new_host)))
        return RF_ERR_MEMORY;
    *place = *place ? *place : out->hosts.count;
    rf_host *host = &out->hosts.at[*place - 1];
    host->slots += slots;
    out->slots += slots;
    host->lines = rf_pool_format(&out->pool, "%s%s\n", host->lines, line);
    const rf_hostfile_line listed = { *place - 1, slots };
    return host->lines && RF_PUSH(out->lines, listed) ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_hostfile_read(const char *path, rf_hostfile *out)
{
    *out = (rf_hostfile){ 0 };
    FILE *file = fopen(path, "re");
    if (!file)
        return rf_error_errno(RF_ERR_IO, "cannot read the hostfile %s", path);
    rf_map places = { 0 };
    rf_status status = RF_OK;
    char *line = NULL;
    bool in_comment = false;
    for (size_t size = 0, number = 1; status == RF_OK && getline(&line, &size, file) >= 0;
         number++) {
        out->is_from_windows |= strchr(line, '\r') || strstr(line, BYTE_ORDER_MARK) == line;
        line[strcspn(line, "\r\n")] = '\0';
        remove_comments(line, &in_comment);
        status = add_line(out, &places, line + strspn(line, BYTE_ORDER_MARK BLANKS));
        if (status != RF_OK)
            status = rf_error_wrap(status, "%s:%zu", path, number);
    }
    free(line);
    fclose(file);
    rf_map_release(&places, NULL);
    if (status == RF_OK && !out->hosts.count)
        return rf_error(RF_ERR_FORMAT, "the hostfile %s names no host", path);
    return status;
}

void rf_hostfile_release(rf_hostfile *file)
{
    free(file->hosts.at);
    free(file->lines.at);
    rf_pool_release(&file->pool);
    *file = (rf_hostfile){ 0 };
}

rf_status rf_hostfile_place(const char *path, int ranks, size_t *hosts, int *first_ranks)
{
    rf_hostfile file;
    rf_status status = rf_hostfile_read(path, &file);
    int *first_of = rf_pool_alloc(&file.pool, file.hosts.count, sizeof *first_of);
    if (status == RF_OK && !first_of)
        status = RF_ERR_MEMORY;
    size_t begun = 0; /* lines */
    long filled = 0;  /* by the end of the last of those */
    *hosts = 0;
    for (int rank = 0; status == RF_OK && rank < ranks; rank++) {
        if ((double)rank * (double)RF_MIN(file.slots, ranks) >= (double)filled * ranks)
            filled += file.lines.at[begun++].slots;
        size_t host = file.lines.at[begun - 1].host;
        if (host == *hosts)
            first_of[(*hosts)++] = rank;
        first_ranks[rank] = first_of[host];
    }
    rf_hostfile_release(&file);
    return status;
}

/* ---- Writing ---- */

rf_status rf_hostfile_copy_write(const rf_host *hosts, size_t count, rf_hostfile_copy *out)
{
    rf_hostfile_copy_close(out);
    int descriptor = memfd_create("hostfile", MFD_CLOEXEC);
    out->file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!out->file && descriptor >= 0)
        close(descriptor);
    for (size_t i = 0; out->file && i < count; i++)
        fputs(hosts[i].lines, out->file);
    if (!out->file || fflush(out->file) != 0 || ferror(out->file))
        return rf_error_errno(RF_ERR_IO, "cannot make a hostfile for mpirun");
    snprintf(out->path, sizeof out->path, "/proc/%d/fd/%d", (int)getpid(), descriptor);
    return RF_OK;
}

void rf_hostfile_copy_close(rf_hostfile_copy *copy)
{
    if (copy->file)
        fclose(copy->file);
    *copy = (rf_hostfile_copy){ 0 };
}
