/* A rank describes its job as a list of facts, each "TOPIC:TEXT" and a NUL. */
#include "train/job/agreement.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/spelling.h"
#include "checkpoint/digest.h"

#define SHOWN 200 /* characters of a fact, in a message */

typedef struct {
    char *text;
    size_t size;
} facts;

/* ---- Describing ---- */

static rf_status list_program(FILE *stream, const char *path)
{
    rf_digest digest = { 0 };
    RF_TRY(rf_digest_file(path, &digest));
    fprintf(stream, "binaries:rankflow %s with checksum %08" PRIx64 "%c", rf_version(),
            digest.crc32, '\0');
    return RF_OK;
}

/* Some keys suit a host, and data is compared by its content, wherever it lies. */
static void list_settings(FILE *stream, const rf_setting *setting)
{
    rf_short_text path = rf_setting_path(setting);
    if (rf_word_in(path.text, "cluster.threads cluster.ib_dev cluster.ib_port cluster.gid_index "
                              "data.train data.validation"))
        return;
    if (setting->kind == RF_SETTING_SCALAR)
        fprintf(stream, "configs:%s: %s%c", path.text, setting->text, '\0');
    for (const rf_setting *entry = setting->first; entry; entry = entry->next)
        list_settings(stream, entry);
}

static rf_status list_data(FILE *stream, const rf_dataset *data)
{
    for (const rf_input *input = data->inputs; input < data->inputs + data->n_inputs; input++) {
        for (rf_split split = 0; split < RF_SPLITS; split++) {
            uint32_t checksum = 0;
            if (input->arrays[split])
                RF_TRY(rf_input_checksum(input, split, rf_array_checksum, &checksum));
            fprintf(stream, "data:data.%s.%s: %" PRId64 " examples with checksum %08" PRIx32 "%c",
                    rf_split_name(split), input->name, data->examples[split], checksum, '\0');
        }
    }
    return RF_OK;
}

/* Release out->text even after a failure. */
static rf_status describe(const rf_job_identity *own, facts *out)
{
    FILE *stream = open_memstream(&out->text, &out->size);
    if (!stream)
        return rf_error_errno(RF_ERR_MEMORY, "cannot describe the job");
    rf_status status = own->program ? list_program(stream, own->program) : RF_OK;
    if (own->config)
        list_settings(stream, own->config->root);
    if (own->config && own->config->continues) /* from a live run, which may save meanwhile */
        fprintf(stream, "configs:train.continue_from: step %" PRId64 "%c", own->config->first_step,
                '\0');
    if (status == RF_OK && own->data)
        status = list_data(stream, own->data);
    return fclose(stream) == 0 ? status : rf_error_errno(RF_ERR_MEMORY, "cannot describe the job");
}

/* ---- Comparing ---- */

static const char *text_of(const char *fact)
{
    const char *colon = strchr(fact, ':');
    return colon ? colon + 1 : "nothing more";
}

/* Each list ends with an empty fact. */
static rf_status compare(int rank, const char *ours, const char *theirs)
{
    for (size_t length; *ours && strcmp(ours, theirs) == 0; ours += length, theirs += length)
        length = strlen(ours) + 1;
    if (!*ours && !*theirs)
        return RF_OK;
    /* Where one list has gone on to a later topic, the other's differs. Topics are in ASCII order.
     */
    const char *topic = !*theirs || (*ours && strcmp(ours, theirs) < 0) ? ours : theirs;
    char host[128] = "";
    gethostname(host, sizeof host - 1);
    return rf_error(RF_ERR_STATE,
                    "the ranks have different %.*s: rank %d, on %s, has \"%.*s\" where rank 0 has "
                    "\"%.*s\"",
                    (int)strcspn(topic, ":"), topic, rank, host, SHOWN, text_of(ours), SHOWN,
                    text_of(theirs));
}

static rf_status fetch_from_rank_0(const rf_rank_group *group, const facts *ours, char **out)
{
    uint64_t size = ours->size;
    RF_TRY(group->broadcast(group->context, &size, sizeof size));
    if (!(*out = rf_alloc(size + 1, 1)))
        return RF_ERR_MEMORY;
    if (group->rank == 0 && size)
        memcpy(*out, ours->text, size);
    return group->broadcast(group->context, *out, size);
}

/* A rank that cannot describe itself still takes part, so that no other waits for it. */
rf_status rf_check_agreement(const rf_rank_group *group, const rf_job_identity *own)
{
    facts ours = { 0 };
    char *theirs = NULL;
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, describe(own, &ours));
    rf_status status = fetch_from_rank_0(group, &ours, &theirs);
    if (status == RF_OK)
        status = rf_failure_raise(&failure);
    if (status == RF_OK)
        status = compare(group->rank, ours.text, theirs);
    free(theirs);
    free(ours.text);
    return status;
}

static rf_status broadcast_to_workers(void *team, void *data, size_t size)
{
    return rf_collectives_broadcast(team, data, size);
}

rf_status rf_workers_check_agreement(rf_worker *w)
{
    if (w->team.workers == 1)
        return RF_OK;
    const rf_rank_group workers = { w->team.worker, broadcast_to_workers, &w->team };
    const rf_job_identity own = { .config = w->config, .data = &w->job.data };
    return rf_check_agreement(&workers, &own);
}

rf_status rf_workers_vote(rf_worker *w, rf_status own, void (*undo)(void *), void *context)
{
    if (!w->team.session || own == RF_ERR_NETWORK || own == RF_ERR_TIMEOUT)
        return own;
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, own);
    bool any_failed = own != RF_OK;
    rf_status status = rf_collectives_any(&w->team, &any_failed);
    if (status == RF_OK && any_failed) {
        if (undo)
            undo(context);
        (void)rf_collectives_barrier(&w->team);
        status = rf_error(RF_ERR_ABORTED, "another worker cannot start");
    }
    rf_failure_keep(&failure, status);
    return rf_failure_raise(&failure);
}
