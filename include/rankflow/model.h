/* A model that `rankflow train` has made, loaded into this process. It gives the same bits as
 * `rankflow predict`, `eval` and `export`.
 *
 * Ranks:   none. It does not start MPI, even under mpirun, and it prints nothing.
 * Threads: any number may use a model, and take turns. fork() waits for the calls that are under
 *          way, and the child may go on using a model on the CPU. */
#ifndef RANKFLOW_MODEL_H
#define RANKFLOW_MODEL_H

#include "rankflow/data.h"

typedef struct rf_model rf_model;

typedef struct rf_model_options {
    size_t struct_size;
    const char *const *settings; /* each KEY=VALUE, as for --set; cluster.threads, for one */
    size_t n_settings;
} rf_model_options;

/* Takes a run folder, a checkpoint or a model file. No run prunes a checkpoint while it is loaded.
 *
 * Errors: RF_ERR_NOT_FOUND if the path is none of those; RF_ERR_FORMAT if it is damaged. */
RF_API RF_MUST_CHECK rf_status rf_model_load(const char *path, const rf_model_options *options,
                                             rf_model **out);

/* NULL is harmless. No other thread may be using the model. */
RF_API void rf_model_destroy(rf_model *model);

/* What the command would have warned of in this thread's latest call on any model, such as names
 * that are new to it. Each warning is a line. Valid until the thread's next such call. */
RF_API const char *rf_model_warnings(void);

/* ---- What it is. The model owns all that these point to. ---- */

typedef struct rf_model_input {
    const char *name;
    const char *const *columns; /* that it takes from a table */
    size_t n_columns;
    bool is_feature; /* or else only evaluation needs it */
} rf_model_input;

typedef struct rf_model_info {
    int64_t step; /* that the variables are from */
    const rf_model_input *inputs;
    size_t n_inputs;
    const char *const *variables;
    size_t n_variables;
    const char *const *classes; /* in the order of the outputs; none unless they have names */
    size_t n_classes;
} rf_model_info;

RF_API const rf_model_info *rf_model_describe(const rf_model *model);

/* ---- Running it. `data` is only borrowed for the call. ---- */

typedef struct rf_prediction_options {
    size_t struct_size;
    const char *layer;  /* whose output to give, from only the inputs that it needs */
    bool probabilities; /* apply the loss's softmax or sigmoid */
    bool classes;       /* give the likeliest class, and `values` only with `probabilities` */
} rf_prediction_options;

/* Each tensor has a row for each example, or has RF_NO_DTYPE if it was not asked for. */
typedef struct rf_prediction {
    rf_tensor values;               /* float32 */
    rf_tensor classes;              /* int64 */
    const char *const *class_names; /* of this output, as in rf_model_info */
    size_t n_class_names;
} rf_prediction;

/* The first call with given options, dtypes and number of examples compiles a plan.
 *
 * Ownership: after success, free the results with rf_prediction_release().
 * Errors:    RF_ERR_NOT_FOUND for a missing column; whatever else the command refuses in data. The
 *            model stays usable. */
RF_API RF_MUST_CHECK rf_status rf_model_predict(rf_model *model, const rf_data *data,
                                                const rf_prediction_options *options,
                                                rf_prediction *out);
RF_API void rf_prediction_release(rf_prediction *prediction);

/* The loss, and then the metrics. */
typedef struct rf_model_scores {
    int64_t examples;
    size_t count;
    char names[32][96];
    double values[32];
} rf_model_scores;

/* NULL stands for the run's own validation data. Errors: as above. */
RF_API RF_MUST_CHECK rf_status rf_model_evaluate(rf_model *model, const rf_data *data,
                                                 rf_model_scores *out);

/* ---- These read the model's files, and fail with RF_ERR_STATE once those are gone. ---- */

/* A variable's dtype and shape, with no data, and whether it is a table whose rows have keys.
 * Errors: RF_ERR_NOT_FOUND. */
RF_API RF_MUST_CHECK rf_status rf_model_variable(rf_model *model, const char *name, rf_tensor *out,
                                                 bool *has_keys);

/* As rf_checkpoint_read() and rf_checkpoint_read_keys(). */
RF_API RF_MUST_CHECK rf_status rf_model_read(rf_model *model, const char *name, void *data,
                                             size_t size);
RF_API RF_MUST_CHECK rf_status rf_model_read_keys(rf_model *model, const char *name, int64_t *keys,
                                                  size_t count);

/* The flags of `rankflow export`. */
typedef struct rf_export_options {
    size_t struct_size;
    const char *format; /* "graphdef" or "onnx"; by default, as the path ends in .pb or .onnx */
    const char *layer;
    bool probabilities;
    bool encoded;
} rf_export_options;

RF_API RF_MUST_CHECK rf_status rf_model_export(rf_model *model, const char *path,
                                               const rf_export_options *options);

#endif
