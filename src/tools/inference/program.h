/* `rankflow eval` and `rankflow predict`: a trained model, run on ranks. The chief reports on
 * stdout. */
#ifndef RF_TOOLS_INFERENCE_PROGRAM_H
#define RF_TOOLS_INFERENCE_PROGRAM_H

#include "data/names.h"
#include "launch/rank_program.h"

typedef struct rf_inference_request {
    const char *model; /* a run folder, a checkpoint or a model file */
    rf_names data;     /* each FILE or INPUT=FILE; with none, the run's validation data */
    bool json;

    /* For predictions. */
    const char *layer;  /* NULL for the model's output */
    rf_names kept;      /* columns of the data */
    const char *output; /* NULL for stdout */
    bool probabilities, classes;
} rf_inference_request;

/* They borrow the request. */
rf_rank_program rf_eval_program(rf_inference_request *request);
rf_rank_program rf_predict_program(rf_inference_request *request);

#endif
