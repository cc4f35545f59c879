#include "data/dataset.h"

#include <math.h>
#include <string.h>

#include "data/elements.h"
#include "data/formats/stream.h"
#include "data/shuffle.h"

const char *rf_split_name(rf_split split)
{
    return split == RF_TRAINING ? "train" : "validation";
}

/* The result lasts until another epoch is asked for. */
static const int64_t *rows_of(rf_dataset *dataset, rf_batch batch)
{
    rf_position start = batch.span.start;
    if (batch.split != RF_TRAINING || !dataset->shuffled)
        return dataset->rows[batch.split] + start.first;
    if (dataset->shuffled_epoch != start.epoch) {
        int64_t count = dataset->examples[RF_TRAINING];
        memcpy(dataset->shuffled, dataset->rows[RF_TRAINING], (size_t)count * sizeof(int64_t));
        rf_shuffle(dataset->shuffled, count, dataset->seed, start.epoch);
        dataset->shuffled_epoch = start.epoch;
    }
    return dataset->shuffled + start.first;
}

static void fill_gaps(const rf_input *input, const rf_tensor *batch)
{
    size_t width = (size_t)rf_elements_per_row(batch->shape);
    float *narrow = batch->data;
    double *wide = batch->data;
    for (size_t i = 0, count = rf_tensor_count(batch); i < count; i++) {
        if (batch->dtype == RF_FLOAT32 ? !isnan(narrow[i]) : !isnan(wide[i]))
            continue;
        float fill = input->means ? input->means[i % width] : input->fill;
        if (batch->dtype == RF_FLOAT32)
            narrow[i] = fill;
        else
            wide[i] = fill;
    }
}

static rf_status read_rows(const rf_input *input, rf_split split, const int64_t *rows,
                           const rf_tensor *batch)
{
    const rf_array *array = input->arrays[split];
    RF_TRY(rf_array_read_rows(array, rows, (size_t)batch->shape.dims[0], batch->data));
    rf_dtype stored = rf_array_describe(array).dtype;
    if (stored != batch->dtype)
        RF_TRY(rf_elements_convert(rf_element_type_of(stored), batch));
    if (input->fills_batches)
        fill_gaps(input, batch);
    return RF_OK;
}

rf_status rf_input_read(const rf_input *input, rf_split split, const int64_t *rows, int64_t count,
                        rf_tensor *out)
{
    *out = input->layout;
    out->shape.dims[0] = count;
    return read_rows(input, split, rows, out);
}

static rf_status read_batch(rf_dataset *dataset, rf_batch batch, bool into_spares)
{
    const int64_t *rows = rows_of(dataset, batch);
    for (size_t i = 0; i < dataset->n_inputs; i++) {
        const rf_input *input = &dataset->inputs[i];
        rf_tensor values = { input->layout.dtype, input->layout.shape,
                             into_spares ? input->spare : input->layout.data };
        values.shape.dims[0] = batch.span.count;
        if (input->arrays[batch.split])
            RF_TRY(read_rows(input, batch.split, rows, &values));
    }
    return RF_OK;
}

static rf_status read_expected(void *context)
{
    rf_dataset *dataset = context;
    return read_batch(dataset, dataset->expected, true);
}

static bool same_pass(rf_batch a, rf_batch b)
{
    return a.split == b.split && a.span.start.epoch == b.span.start.epoch;
}

/* A batch that failed in the background is read again, and so reports its error here. */
static bool take_read_ahead(rf_dataset *dataset, rf_batch batch)
{
    rf_batch expected = dataset->expected;
    if (!rf_read_ahead_wait(dataset->ahead) || !same_pass(batch, expected) ||
        batch.span.start.first != expected.span.start.first ||
        batch.span.count > expected.span.count)
        return false;
    for (rf_input *input = dataset->inputs; input < dataset->inputs + dataset->n_inputs; input++) {
        void *filled = input->spare;
        input->spare = input->layout.data;
        input->layout.data = filled;
    }
    return true;
}

static void start_read_ahead(rf_dataset *dataset, rf_batch batch)
{
    int64_t stride = batch.span.start.first - dataset->latest.span.start.first;
    bool foreseeable = same_pass(batch, dataset->latest) && stride > 0;
    dataset->latest = batch;
    batch.span.start.first += stride;
    batch.span.count =
        RF_MIN(batch.span.count, dataset->examples[batch.split] - batch.span.start.first);
    dataset->expected = batch;
    if (foreseeable && batch.span.count > 0)
        rf_read_ahead_start(dataset->ahead);
}

rf_status rf_dataset_read(rf_dataset *dataset, rf_split split, rf_span span)
{
    const rf_batch batch = { split, span };
    if (!dataset->ahead || !take_read_ahead(dataset, batch))
        RF_TRY(read_batch(dataset, batch, false));
    if (dataset->ahead)
        start_read_ahead(dataset, batch);
    return RF_OK;
}

rf_status rf_dataset_prepare(rf_dataset *dataset, const rf_dataset_options *options)
{
    int64_t most = RF_MAX(dataset->examples[RF_TRAINING], dataset->examples[RF_VALIDATION]);
    bool streamed = false;
    for (rf_input *input = dataset->inputs; input < dataset->inputs + dataset->n_inputs; input++) {
        rf_tensor batch = input->layout;
        batch.shape.dims[0] = RF_MIN(most, options->largest_batch);
        input->layout.data = rf_alloc_buffer(rf_tensor_bytes(&batch));
        input->spare = rf_alloc_buffer(rf_tensor_bytes(&batch));
        if (!input->layout.data || !input->spare)
            return RF_ERR_MEMORY;
        for (rf_split split = 0; split < RF_SPLITS; split++)
            streamed |= input->arrays[split] && rf_array_is_streamed(input->arrays[split]);
    }
    if (options->shuffle) {
        dataset->shuffled = rf_alloc((size_t)dataset->examples[RF_TRAINING], sizeof(int64_t));
        if (!dataset->shuffled)
            return RF_ERR_MEMORY;
    }
    return streamed ? rf_read_ahead_create(read_expected, dataset, &dataset->ahead) : RF_OK;
}

void rf_dataset_close(rf_dataset *dataset)
{
    rf_read_ahead_destroy(dataset->ahead);
    for (size_t i = 0; i < dataset->n_inputs; i++) {
        rf_input *input = &dataset->inputs[i];
        if (input->arrays[RF_VALIDATION] != input->arrays[RF_TRAINING])
            rf_array_destroy(input->arrays[RF_VALIDATION]);
        rf_array_destroy(input->arrays[RF_TRAINING]);
        rf_vocabulary_release(&input->vocabulary);
        free(input->layout.data);
        free(input->spare);
    }
    for (rf_split split = 0; split < RF_SPLITS; split++)
        free(dataset->rows[split]);
    for (size_t i = 0; i < dataset->n_kept; i++)
        rf_values_release(&dataset->kept[i]);
    free(dataset->shuffled);
    rf_pool_release(&dataset->pool);
    rf_stream_forget_copies();
    *dataset = (rf_dataset){ 0 };
}
