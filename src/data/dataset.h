/* A model's inputs, split into training and validation examples and read in batches. */
#ifndef RF_DATA_DATASET_H
#define RF_DATA_DATASET_H

#include "data/array.h"
#include "data/schedule.h"

typedef enum rf_split {
    RF_TRAINING,
    RF_VALIDATION,
    RF_SPLITS
} rf_split;

/* "train" or "validation". */
const char *rf_split_name(rf_split split);

typedef struct rf_input_files {
    const char *name;
    const char *paths[RF_SPLITS]; /* all inputs have a validation file, or none has */
} rf_input_files;

typedef struct rf_dataset_options {
    const rf_input_files *inputs; /* at least one */
    size_t n_inputs;
    double held_out; /* without validation files: the fraction to take from the training data */
    bool shuffle;
    int64_t seed;
    int64_t largest_batch;
} rf_dataset_options;

typedef struct rf_input {
    const char *name;
    const char *paths[RF_SPLITS]; /* where each split's rows are; NULL if it has none */
    rf_array *arrays[RF_SPLITS];
    rf_tensor layout; /* of a batch: its first dimension is unknown; `data` is the buffer */
} rf_input;

typedef struct rf_dataset {
    rf_input *inputs;
    size_t n_inputs;
    int64_t examples[RF_SPLITS];
    int64_t *rows[RF_SPLITS]; /* each example's row in its file, ascending */
    int64_t seed;
    int64_t *shuffled; /* the training rows in the order of `shuffled_epoch`; NULL if unshuffled */
    int64_t shuffled_epoch;
} rf_dataset;

/* Checks that the files fit together. Borrows the options' texts. Close it even after a failure. */
rf_status rf_dataset_open(const rf_dataset_options *options, rf_dataset *dataset);
void rf_dataset_close(rf_dataset *dataset);

/* The rows of a span. Only training examples are shuffled, by the seed and the epoch alone. The
 * result lasts until another epoch is asked for. */
const int64_t *rf_dataset_rows(rf_dataset *dataset, rf_split split, rf_span span);

/* Reads up to `largest_batch` rows. *out lasts until the input's next read. Allocates nothing. */
rf_status rf_input_read(const rf_input *input, rf_split split, const int64_t *rows, int64_t count,
                        rf_tensor *out);

#endif
