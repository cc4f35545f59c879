#include "checkpoint/latest.h"

#include <string.h>

#include "base/text.h"
#include "rankflow/checkpoint.h"

#define MOST_LISTINGS 1000 /* while a live run prunes what was listed */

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

/* Errors: RF_ERR_END if it has been pruned since it was listed; RF_ERR_NOT_FOUND, with an empty
 *         path, if the folder is someone else's. */
static rf_status try_one(rf_checkpoint_trial *trial, void *context, rf_found *found)
{
    const char *path = found->path.text;
    found->pin = rf_pin_take(path);
    bool is_ours = rf_folder_may_be_checkpoint(path);
    rf_status status = RF_ERR_NOT_FOUND;
    if (is_ours)
        status = trial ? trial(path, context) : rf_checkpoint_check(path);
    if (rf_pin_is_stale(&found->pin, path))
        status = rf_error(RF_ERR_END, "%s was removed while it was being read", path);
    if (status != RF_OK)
        rf_pin_release(&found->pin);
    if (!is_ours)
        found->path.text[0] = '\0';
    return status;
}

static rf_status try_each(const char *prefix, const rf_steps *steps, rf_checkpoint_trial *trial,
                          void *context, rf_found *out)
{
    for (size_t i = steps->count; i-- > 0;) {
        RF_TRY(rf_folders_path(prefix, steps->at[i], &out->path));
        rf_status status = try_one(trial, context, out);
        if (status == RF_OK && out->skipped[0]) {
            const rf_found causes = *out;
            snprintf(out->skipped, sizeof out->skipped, "using %.200s, since %.800s",
                     causes.path.text, causes.skipped);
        }
        if (status == RF_ERR_FORMAT)
            note_damage(out);
        else if (status != RF_ERR_NOT_FOUND || out->path.text[0])
            return status;
    }
    if (!out->skipped[0])
        return rf_error(RF_ERR_NOT_FOUND, "there is no checkpoint %s-STEP", prefix);
    return rf_error(RF_ERR_FORMAT, "no checkpoint is intact: %s", out->skipped);
}

rf_status rf_find_intact(const char *prefix, rf_checkpoint_trial *trial, void *context,
                         rf_found *out)
{
    rf_status status = RF_ERR_END;
    for (int listings = 0; status == RF_ERR_END && listings < MOST_LISTINGS; listings++) {
        *out = (rf_found){ 0 };
        rf_steps steps;
        RF_TRY(rf_folders_list(prefix, &steps));
        status = try_each(prefix, &steps, trial, context, out);
        free(steps.at);
    }
    return status == RF_ERR_END ? RF_ERR_IO : status;
}

rf_status rf_checkpoint_latest(const char *prefix, char *path, size_t size)
{
    RF_REQUIRE(prefix);
    RF_REQUIRE(path);
    RF_TRY(rf_folders_check_prefix(prefix));
    rf_found found;
    RF_TRY(rf_find_intact(prefix, NULL, NULL, &found));
    rf_pin_release(&found.pin);
    size_t needed = strlen(found.path.text) + 1;
    if (needed > size)
        return rf_error(RF_ERR_ARGUMENT, "the path %s needs %zu bytes, and there is room for %zu",
                        found.path.text, needed, size);
    if (found.skipped[0])
        rf_report("%s", found.skipped);
    memcpy(path, found.path.text, needed);
    return RF_OK;
}

static rf_status set_aside_if_damaged(const char *prefix, int64_t step, bool *is_gone)
{
    rf_path path, aside;
    RF_TRY(rf_folders_path(prefix, step, &path));
    rf_status status = rf_checkpoint_check(path.text);
    *is_gone = status == RF_ERR_FORMAT; /* one that cannot be read is not known to be damaged */
    if (!*is_gone)
        return RF_OK;
    rf_failure damage = { 0 };
    rf_failure_keep(&damage, status);
    RF_TRY(rf_folders_set_aside(prefix, step, &aside));
    rf_report("%s; its folder is now %s", damage.message, aside.text);
    return RF_OK;
}

rf_status rf_set_damaged_aside(rf_save_series *series, int64_t first, int64_t last)
{
    rf_steps *steps = &series->steps;
    for (size_t i = steps->count; i-- > 0 && steps->at[i] >= first;) {
        bool is_gone = false;
        if (steps->at[i] <= last)
            RF_TRY(set_aside_if_damaged(series->prefix.text, steps->at[i], &is_gone));
        if (is_gone)
            memmove(steps->at + i, steps->at + i + 1, (--steps->count - i) * sizeof *steps->at);
    }
    return RF_OK;
}
