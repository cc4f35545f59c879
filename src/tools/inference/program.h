/* `rankflow eval` and `rankflow predict`: a trained model, run on ranks. The chief reports on
 * stdout. */
#ifndef RF_TOOLS_INFERENCE_PROGRAM_H
#define RF_TOOLS_INFERENCE_PROGRAM_H

#include "launch/ranks.h"

typedef struct rf_inference_request {
    rf_names data; /* each FILE or INPUT=FILE; with none, the run's validation data */
    bool json;

    /* For predictions. */
    const char *layer;  /* NULL for the model's output */
    rf_names kept;      /* columns of the data */
    const char *output; /* NULL for stdout */
    bool probabilities, classes;
} rf_inference_request;

/* Point a config from rf_trained_load_config() at what is asked for. It then borrows the request's
 * texts. */
rf_status rf_eval_configure(const rf_inference_request *request, rf_config *config);
rf_status rf_predict_configure(const rf_inference_request *request, rf_config *config);

/* They borrow the request. */
rf_rank_program rf_eval_program(rf_inference_request *request);
rf_rank_program rf_predict_program(rf_inference_request *request);

#endif
