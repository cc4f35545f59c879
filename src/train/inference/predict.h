/* A trained model's outputs for the validation split, in its order.
 *
 * The batches are the same for any number of workers, who take them in turn, so the bits are too.
 * All workers call each function of a predictor, and the chief writes. Errors are as in worker.h.
 */
#ifndef RF_TRAIN_INFERENCE_PREDICT_H
#define RF_TRAIN_INFERENCE_PREDICT_H

#include "data/output.h"
#include "train/job/worker.h"

/* Each is fetched unless it is not wanted, and takes that many bytes for one example. */
typedef struct rf_prediction_fetches {
    rf_value values, classes;
    size_t value_bytes, class_bytes;
} rf_prediction_fetches;

/* Adds them to the job's graph. With neither flag, they are the outputs as they are. */
rf_status rf_prediction_fetches_add(const rf_job *job, bool probabilities, bool classes,
                                    rf_prediction_fetches *out);

/* By one worker, into memory. What is not wanted is left alone. Release both tensors' data with
 * free(), even after a failure. */
rf_status rf_predict_alone(rf_worker *worker, const rf_prediction_fetches *fetches,
                           rf_tensor *values, rf_tensor *classes);

/* ---- By all workers, into a file ---- */

typedef struct rf_predict_options {
    bool probabilities, classes; /* with neither, the outputs as they are */
    const char *path;            /* NULL for stdout */
    bool json;
} rf_predict_options;

typedef struct rf_predictor {
    rf_worker *model;
    rf_output *output; /* on worker 0 */
    rf_prediction_fetches fetches;

    /* Each worker fills its own slot and leaves zeros in the others, so that a sum gathers them. */
    size_t slot_bytes;
    rf_feed slots;
    rf_value gathered;
} rf_predictor;

/* Takes what rf_trained_open() filled in. Close it even after a failure. */
rf_status rf_predictor_open(rf_worker *model, const rf_predict_options *options, rf_predictor *p);

/* Errors: RF_ERR_STATE once the cluster is asked to stop. */
rf_status rf_predictor_run(rf_predictor *p);

/* As rf_output_close(). */
rf_status rf_predictor_close(rf_predictor *p, rf_status status);

#endif
