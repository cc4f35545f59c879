#include "checkpoint/latest.h"

#include <string.h>

#include "base/text.h"
#include "rankflow/checkpoint.h"

rf_status rf_checkpoint_check(const char *path)
{
    rf_checkpoint *checkpoint = NULL;
    RF_TRY(rf_checkpoint_open(path, &checkpoint));
    rf_status status = rf_checkpoint_verify(checkpoint);
    rf_checkpoint_destroy(checkpoint);
    return status;
}

/* The message names a file in the damaged folder. */
static void note_damage(rf_found *found)
{
    size_t length = strlen(found->skipped);
    snprintf(found->skipped + length, sizeof found->skipped - length, "%s%s", length ? "; " : "",
             rf_error_message());
}

static rf_status try_each(const char *prefix, const rf_steps *steps, rf_checkpoint_trial *trial,
                          void *context, rf_found *out)
{
    if (!steps->count)
        return rf_error(RF_ERR_NOT_FOUND, "there is no checkpoint %s-STEP", prefix);
    for (size_t i = 0; i < steps->count; i++) {
        RF_TRY(rf_folders_path(prefix, steps->at[i], &out->path));
        const char *path = out->path.text;
        rf_status status = trial ? trial(path, context) : rf_checkpoint_check(path);
        if (status == RF_OK && i) {
            const rf_found causes = *out;
            snprintf(out->skipped, sizeof out->skipped, "using %.200s, since %.800s", path,
                     causes.skipped);
        }
        if (status != RF_ERR_FORMAT)
            return status;
        note_damage(out);
    }
    return rf_error(RF_ERR_FORMAT, "no checkpoint is intact: %s", out->skipped);
}

rf_status rf_find_intact(const char *prefix, rf_checkpoint_trial *trial, void *context,
                         rf_found *out)
{
    out->path.text[0] = out->skipped[0] = '\0';
    rf_steps steps;
    RF_TRY(rf_folders_list(prefix, &steps));
    rf_status status = try_each(prefix, &steps, trial, context, out);
    free(steps.at);
    return status;
}

rf_status rf_checkpoint_latest(const char *prefix, char *path, size_t size)
{
    RF_REQUIRE(prefix);
    RF_REQUIRE(path);
    RF_TRY(rf_folders_check_prefix(prefix));
    rf_found found;
    RF_TRY(rf_find_intact(prefix, NULL, NULL, &found));
    size_t needed = strlen(found.path.text) + 1;
    if (needed > size)
        return rf_error(RF_ERR_ARGUMENT, "the path %s needs %zu bytes, and there is room for %zu",
                        found.path.text, needed, size);
    if (found.skipped[0])
        rf_report("%s", found.skipped);
    memcpy(path, found.path.text, needed);
    return RF_OK;
}

static rf_status set_aside_if_damaged(const char *prefix, int64_t step)
{
    rf_path path, aside;
    RF_TRY(rf_folders_path(prefix, step, &path));
    rf_status status = rf_checkpoint_check(path.text);
    if (status != RF_ERR_FORMAT) /* one that cannot be read is not known to be damaged */
        return RF_OK;
    rf_failure damage = { 0 };
    rf_failure_keep(&damage, status);
    RF_TRY(rf_folders_set_aside(prefix, step, &aside));
    rf_report("%s; its folder is now %s", damage.message, aside.text);
    return RF_OK;
}

rf_status rf_set_damaged_aside(const char *prefix, int64_t first, int64_t last)
{
    rf_steps steps;
    RF_TRY(rf_folders_list(prefix, &steps));
    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < steps.count; i++)
        if (steps.at[i] >= first && steps.at[i] <= last)
            status = set_aside_if_damaged(prefix, steps.at[i]);
    free(steps.at);
    return status;
}
