#include "launch/same_config.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/spelling.h"
#include "checkpoint/digest.h"
#include "transport/mpi/startup.h"

#define SHOWN 200 /* characters of a line, in a message */

/* These suit a host. Data to train on is compared by its content instead, wherever it lies. */
static bool may_differ(const rf_config *config, const char *path)
{
    return rf_word_in(path, "cluster.threads cluster.ib_dev cluster.ib_port cluster.gid_index") ||
           (!config->trained && rf_word_in(path, "data.train data.validation"));
}

static void list_settings(FILE *stream, const rf_config *config, const rf_setting *setting)
{
    rf_short_text path = rf_setting_path(setting);
    if (may_differ(config, path.text))
        return;
    if (setting->kind == RF_SETTING_SCALAR)
        fprintf(stream, "%s: %s\n", path.text, setting->text);
    for (const rf_setting *entry = setting->first; entry; entry = entry->next)
        list_settings(stream, config, entry);
}

/* A line for the program, and then one for each setting. */
static rf_status describe(const rf_config *config, char **text, size_t *size)
{
    FILE *stream = open_memstream(text, size);
    if (!stream)
        return rf_error_errno(RF_ERR_MEMORY, "cannot list the config");
    rf_digest program = { 0 };
    rf_status status = rf_digest_file("/proc/self/exe", &program);
    if (status == RF_OK) {
        fprintf(stream, "rankflow %s with checksum %08" PRIx64 "\n", rf_version(), program.crc32);
        list_settings(stream, config, config->root);
    }
    return fclose(stream) == 0 ? status : rf_error_errno(RF_ERR_MEMORY, "cannot list the config");
}

static rf_status compare(int rank, const char *ours, const char *theirs)
{
    size_t line = 0, i = 0;
    for (; ours[i] && ours[i] == theirs[i]; i++)
        line = ours[i] == '\n' ? i + 1 : line;
    if (ours[i] == theirs[i])
        return RF_OK;
    ours = ours[line] ? ours + line : "nothing more";
    theirs = theirs[line] ? theirs + line : "nothing more";
    char host[128] = "";
    gethostname(host, sizeof host - 1);
    return rf_error(RF_ERR_STATE,
                    "the ranks have different %s: rank %d, on %s, has \"%.*s\" where rank 0 has "
                    "\"%.*s\"",
                    line ? "configs" : "binaries", rank, host,
                    (int)RF_MIN(strcspn(ours, "\n"), SHOWN), ours,
                    (int)RF_MIN(strcspn(theirs, "\n"), SHOWN), theirs);
}

/* *out is never freed after a failure, when MPI may still hold it. */
static rf_status fetch_from_rank_0(int rank, const char *ours, size_t size, char **out)
{
    static int length;
    length = (int)size;
    RF_TRY(rf_mpi_broadcast(&length, sizeof length));
    *out = rf_alloc((size_t)length + 1, 1);
    if (!*out)
        return RF_ERR_MEMORY;
    if (rank == 0 && size)
        memcpy(*out, ours, size);
    return rf_mpi_broadcast(*out, length);
}

rf_status rf_compare_with_rank_0(int rank, const rf_config *config)
{
    char *ours = NULL, *theirs = NULL;
    size_t size = 0;
    rf_status described = describe(config, &ours, &size);
    rf_status status = fetch_from_rank_0(rank, ours, size, &theirs);
    if (status == RF_OK) {
        status = described == RF_OK ? compare(rank, ours, theirs) : described;
        free(theirs);
    }
    free(ours);
    return status;
}
