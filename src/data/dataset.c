#include "data/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/shuffle.h"

#define HOLD_OUT_STREAM (-1) /* epochs shuffle with the streams from 0 up */

const char *rf_split_name(rf_split split)
{
    return split == RF_TRAINING ? "train" : "validation";
}

static int64_t row_count(const rf_input *input, rf_split split)
{
    return rf_array_describe(input->arrays[split]).shape.dims[0];
}

static rf_status open_array(rf_input *input, rf_split split, const rf_input *first_input)
{
    RF_TRY(rf_array_open(input->paths[split], input->name, &input->arrays[split]));
    rf_tensor stored = rf_array_describe(input->arrays[split]);
    if (rf_dtype_in(stored.dtype, RF_COMPLEXES))
        return rf_error(RF_ERR_TYPE, "%s holds complex numbers", input->paths[split]);
    if (row_count(input, split) != row_count(first_input, split))
        return rf_error(RF_ERR_SHAPE,
                        "inputs differ in length: %s has %" PRId64 " examples, but \"%s\" (%s) has "
                        "%" PRId64,
                        input->paths[split], row_count(input, split), first_input->name,
                        first_input->paths[split], row_count(first_input, split));

    rf_tensor *layout = &input->layout;
    stored.shape.dims[0] = RF_UNKNOWN;
    if (split == RF_TRAINING)
        *layout = stored;
    if (!rf_shape_equal(stored.shape, layout->shape))
        return rf_error(RF_ERR_SHAPE, "%s has shape %s, but the training data has %s",
                        input->paths[split], rf_shape_text(stored.shape).text,
                        rf_shape_text(layout->shape).text);
    if (stored.dtype !=
        layout->dtype) { /* one graph takes both splits, in a type that holds both */
        bool floats = rf_dtype_in(stored.dtype, RF_FLOATS) || rf_dtype_in(layout->dtype, RF_FLOATS);
        layout->dtype = floats ? RF_FLOAT64 : RF_INT64;
    }
    return RF_OK;
}

static rf_status open_input(const rf_input_files *files, const rf_input *first_input,
                            int64_t largest_batch, rf_input *input)
{
    input->name = files->name;
    int64_t most_rows = 0;
    for (rf_split split = 0; split < RF_SPLITS && files->paths[split]; split++) {
        input->paths[split] = files->paths[split];
        rf_status status = open_array(input, split, first_input);
        if (status != RF_OK)
            return rf_error_wrap(status, "data.%s.%s", rf_split_name(split), input->name);
        most_rows = RF_MAX(most_rows, row_count(input, split));
    }
    rf_tensor batch = input->layout;
    batch.shape.dims[0] = RF_MIN(most_rows, largest_batch);
    input->layout.data = rf_alloc_buffer(rf_tensor_bytes(&batch));
    return input->layout.data ? RF_OK : RF_ERR_MEMORY;
}

static rf_status list_rows(rf_dataset *dataset, rf_split split, int64_t count)
{
    dataset->examples[split] = count;
    dataset->rows[split] = rf_alloc((size_t)count, sizeof(int64_t));
    if (!dataset->rows[split])
        return RF_ERR_MEMORY;
    for (int64_t row = 0; row < count; row++)
        dataset->rows[split][row] = row;
    return RF_OK;
}

static int compare_rows(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static rf_status hold_out(rf_dataset *dataset, double fraction)
{
    int64_t all = dataset->examples[RF_TRAINING], held = llround(fraction * (double)all);
    if (held < 1 || held >= all)
        return rf_error(RF_ERR_ARGUMENT,
                        "data.validation: holding out %g of %" PRId64 " examples leaves none to %s",
                        fraction, all, held < 1 ? "validate on" : "train on");
    RF_TRY(list_rows(dataset, RF_VALIDATION, held));

    int64_t *rows = dataset->rows[RF_TRAINING];
    rf_shuffle(rows, all, dataset->seed, HOLD_OUT_STREAM);
    memcpy(dataset->rows[RF_VALIDATION], rows + all - held, (size_t)held * sizeof *rows);
    dataset->examples[RF_TRAINING] -= held;
    for (rf_split split = 0; split < RF_SPLITS; split++)
        qsort(dataset->rows[split], (size_t)dataset->examples[split], sizeof *rows, compare_rows);

    for (rf_input *input = dataset->inputs; input < dataset->inputs + dataset->n_inputs; input++) {
        input->paths[RF_VALIDATION] = input->paths[RF_TRAINING];
        input->arrays[RF_VALIDATION] = input->arrays[RF_TRAINING];
    }
    return RF_OK;
}

rf_status rf_dataset_open(const rf_dataset_options *options, rf_dataset *dataset)
{
    *dataset = (rf_dataset){ .seed = options->seed, .shuffled_epoch = -1 };
    rf_input *inputs = dataset->inputs = rf_alloc(options->n_inputs, sizeof *inputs);
    if (!inputs)
        return RF_ERR_MEMORY;
    dataset->n_inputs = options->n_inputs;
    for (size_t i = 0; i < options->n_inputs; i++)
        RF_TRY(open_input(&options->inputs[i], inputs, options->largest_batch, &inputs[i]));

    for (rf_split split = 0; split < RF_SPLITS && inputs->arrays[split]; split++)
        RF_TRY(list_rows(dataset, split, row_count(inputs, split)));
    if (options->held_out > 0)
        RF_TRY(hold_out(dataset, options->held_out));
    if (!options->shuffle)
        return RF_OK;
    dataset->shuffled = rf_alloc((size_t)dataset->examples[RF_TRAINING], sizeof(int64_t));
    return dataset->shuffled ? RF_OK : RF_ERR_MEMORY;
}

void rf_dataset_close(rf_dataset *dataset)
{
    for (size_t i = 0; i < dataset->n_inputs; i++) {
        rf_input *input = &dataset->inputs[i];
        if (input->arrays[RF_VALIDATION] != input->arrays[RF_TRAINING])
            rf_array_destroy(input->arrays[RF_VALIDATION]);
        rf_array_destroy(input->arrays[RF_TRAINING]);
        free(input->layout.data);
    }
    for (rf_split split = 0; split < RF_SPLITS; split++)
        free(dataset->rows[split]);
    free(dataset->shuffled);
    free(dataset->inputs);
    *dataset = (rf_dataset){ 0 };
}

const int64_t *rf_dataset_rows(rf_dataset *dataset, rf_split split, rf_span span)
{
    if (split != RF_TRAINING || !dataset->shuffled)
        return dataset->rows[split] + span.start.first;
    if (dataset->shuffled_epoch != span.start.epoch) {
        int64_t count = dataset->examples[split];
        memcpy(dataset->shuffled, dataset->rows[split], (size_t)count * sizeof(int64_t));
        rf_shuffle(dataset->shuffled, count, dataset->seed, span.start.epoch);
        dataset->shuffled_epoch = span.start.epoch;
    }
    return dataset->shuffled + span.start.first;
}

/* In place, to int64 or float64. Going backwards overwrites only what was already read. */
static void widen(const rf_tensor *narrow, rf_dtype dtype)
{
    for (size_t i = rf_tensor_count(narrow); i-- > 0;) {
        if (dtype == RF_INT64)
            ((int64_t *)narrow->data)[i] = rf_tensor_int(narrow, i);
        else
            ((double *)narrow->data)[i] = rf_tensor_at(narrow, (int64_t)i);
    }
}

rf_status rf_input_read(const rf_input *input, rf_split split, const int64_t *rows, int64_t count,
                        rf_tensor *out)
{
    rf_tensor batch = input->layout;
    batch.shape.dims[0] = count;
    RF_TRY(rf_array_read_rows(input->arrays[split], rows, (size_t)count, batch.data));
    rf_tensor stored = { rf_array_describe(input->arrays[split]).dtype, batch.shape, batch.data };
    if (stored.dtype != batch.dtype)
        widen(&stored, batch.dtype);
    *out = batch;
    return RF_OK;
}
