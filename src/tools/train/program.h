/* `rankflow train`: a trainer on each worker, and then rank 0's result on stdout. */
#ifndef RF_TOOLS_TRAIN_PROGRAM_H
#define RF_TOOLS_TRAIN_PROGRAM_H

#include "base/file.h"
#include "launch/rank_program.h"

typedef struct rf_train_request {
    const char *config_path;
    bool relative_to_cwd; /* the config's paths */
    rf_path folder;       /* of the run */
    bool json;
} rf_train_request;

/* It borrows the request. */
rf_rank_program rf_train_program(rf_train_request *request);

#endif
