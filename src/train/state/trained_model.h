/* Using a trained model. It holds its config, and each input's layout, vocabulary and means, so its
 * graph can be built again without the training data. */
#ifndef RF_TRAIN_STATE_TRAINED_MODEL_H
#define RF_TRAIN_STATE_TRAINED_MODEL_H

#include "train/job/load_config.h"
#include "train/job/worker.h"

#define RF_CONFIG_NOTE "config"

/* Makes every later save hold all that. */
rf_status rf_trained_describe(const rf_job *job, rf_saver *saver);

/* Refuses a checkpoint in which a category's ids stand for other names than in the job. */
rf_status rf_trained_check_vocabularies(const rf_job *job, rf_checkpoint *checkpoint);

/* Refuses a checkpoint that was trained from another imported graph. The file may have moved. */
rf_status rf_trained_check_graph(const rf_job *job, rf_checkpoint *checkpoint);

/* Reads the config of a run folder, a checkpoint or a model file, with the default cluster in place
 * of its own, and then the overrides. Release it even after a failure. */
rf_status rf_trained_load_config(const char *model, const rf_override *overrides,
                                 size_t n_overrides, rf_config *config);

/* Makes the validation split the data to work on. Each of `data` is FILE or INPUT=FILE, and is
 * borrowed; with none, it is the run's own. */
rf_status rf_trained_choose_data(rf_config *config, rf_names data, bool with_target);

/* Leaves both splits without files, which is enough to build the job's graph. */
void rf_trained_choose_no_data(rf_config *config);

/* Sets those variables from a checkpoint, or from any HDF5 file with /variables. */
rf_status rf_restore_variables(rf_session *session, const rf_value *variables, size_t count,
                               const char *model);

/* Opens a worker on the model, and restores its variables. On the chief, *step is the step that
 * they are from. Close the worker even after a failure. Ranks: all workers. */
rf_status rf_trained_open(const rf_config *config, rf_cluster *cluster, rf_worker *worker,
                          int64_t *step);

/* The type that an input's training data was stored in, if reading widened that; otherwise NULL.
 * The checkpoint owns the text. */
const char *rf_trained_widened_from(rf_checkpoint *checkpoint, const char *input);

#endif
