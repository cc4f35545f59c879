#include "train/state/init_from.h"

#include "base/spelling.h"
#include "checkpoint/model.h"
#include "train/model/layers/layer.h"
#include "train/model/layers/standardize.h"
#include "train/state/resume.h"
#include "train/state/trained_model.h"

/* "fc1/kernel", for the tensor "fc1/kernel:0". */
static const char *variable_name(rf_value variable)
{
    return rf_value_name(rf_value_node(variable));
}

/* An item of init_skip names a variable, or a layer for all of its variables. */
static bool covers(const rf_setting *item, rf_value variable)
{
    return rf_name_is_under(variable_name(variable), item->text);
}

static rf_status check_skipped_name(const rf_job *job, const rf_setting *item)
{
    rf_nearest nearest = { .word = item->text };
    for (size_t i = 0; i < job->n_model_variables; i++) {
        if (covers(item, rf_job_variables(job)[i]))
            return RF_OK;
        rf_nearest_offer(&nearest, variable_name(rf_job_variables(job)[i]));
    }
    return RF_SETTING_ERROR(item,
                            "train.init_skip: the model has no variable \"%s\"; the nearest is "
                            "\"%s\"",
                            item->text, nearest.best);
}

static rf_status check_vocabularies(const rf_job *job, const char *path)
{
    rf_checkpoint *checkpoint = NULL;
    RF_TRY(rf_checkpoint_open(path, &checkpoint));
    rf_status status = rf_trained_check_vocabularies(job, checkpoint);
    rf_checkpoint_destroy(checkpoint);
    return status;
}

static rf_status take_variables(const rf_job *job, rf_session *session, const rf_value *wanted,
                                size_t count)
{
    rf_found found;
    RF_TRY(rf_model_choose(job->config->init_from, &found));
    if (found.skipped[0])
        rf_report("train.init_from: %s", found.skipped);
    rf_status status = rf_restore_variables(session, wanted, count, found.path.text);
    /* init_skip may leave out what the vocabularies affect. */
    if (status == RF_OK && !job->config->init_skip->count)
        status = check_vocabularies(job, found.path.text);
    rf_pin_release(&found.pin);
    return status;
}

rf_status rf_start_afresh(rf_job *job, rf_session *session)
{
    const rf_config *config = job->config;
    for (const rf_setting *item = config->init_skip->first; item; item = item->next)
        RF_TRY(check_skipped_name(job, item));
    RF_TRY(rf_session_eval(session, job->initialize, NULL));
    if (!config->init_from)
        return rf_normalize_adapt(job, session, NULL, 0);

    rf_value *wanted = rf_alloc(job->n_model_variables, sizeof *wanted);
    if (!wanted)
        return RF_ERR_MEMORY;
    size_t count = 0;
    for (size_t i = 0; i < job->n_model_variables; i++) {
        const rf_setting *item = config->init_skip->first;
        while (item && !covers(item, rf_job_variables(job)[i]))
            item = item->next;
        if (!item)
            wanted[count++] = rf_job_variables(job)[i];
    }
    rf_status status = take_variables(job, session, wanted, count);
    status = status == RF_OK ? rf_normalize_adapt(job, session, wanted, count)
                             : rf_error_wrap(status, "train.init_from");
    free(wanted);
    return status;
}
