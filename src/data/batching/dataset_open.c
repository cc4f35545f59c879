/* From files to a dataset. Categories are numbered and means are filled in last, once it is known
 * what is held out. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/arrays/array_input.h"
#include "data/arrays/source.h"
#include "data/batching/dataset.h"
#include "data/batching/shuffle.h"
#include "data/categories/forms.h"
#include "data/memory/lookup.h"
#include "data/pairing.h"
#include "data/table/table.h"

#define HOLD_OUT_STREAM (-1) /* epochs shuffle with the streams from 0 up */

/* One input in one split. */
typedef struct {
    const rf_input_files *given;
    rf_input *input;
    rf_split split;
    rf_names files;
    const rf_data *memory;    /* what the one file holds, if that is columns; or NULL */
    int64_t *lengths;         /* the examples in each of them */
    rf_empty_rows skipped;    /* in the first input of its tables, which stands for the others */
    bool is_table, has_lists; /* the latter as rf_table_has_lists() says */
    rf_values values;         /* if it is a table or has names, until they become its array */
} slot;

typedef struct {
    const rf_dataset_options *options;
    rf_dataset *dataset;
    slot *slots[RF_SPLITS]; /* one for each input */
    rf_values **together;   /* room for the inputs that one table holds */
} opener;

static rf_tensor contents(const slot *s)
{
    const rf_array *array = s->input->arrays[s->split];
    return array ? rf_array_describe(array) : s->values.all;
}

static int64_t count_examples(const slot *s)
{
    return (s->values.is_list ? s->values.ends : contents(s)).shape.dims[0];
}

/* The files of a trained model's inputs may be the command line's, so no key stands for them. */
static rf_status in_slot(const slot *s, rf_status status)
{
    if (status == RF_OK || s->given->trained_layout.dtype)
        return status;
    return rf_error_wrap(status, "data.%s.%s", rf_split_name(s->split), s->input->name);
}

/* ---- Reading the files ---- */

static rf_status map_if_copy(const opener *o, slot *s)
{
    for (const slot *other = o->slots[s->split]; other < s; other++) {
        if (other->files.count && rf_names_equal(other->files, s->files)) {
            s->memory = other->memory;
            return RF_OK;
        }
    }
    rf_data_copy *copy = rf_pool_alloc(&o->dataset->pool, 1, sizeof *copy);
    if (!copy || !RF_PUSH(o->dataset->copies, copy))
        return RF_ERR_MEMORY;
    RF_TRY(rf_data_copy_open(s->files.at[0], copy));
    s->memory = copy->mapping ? &copy->data : NULL;
    return RF_OK;
}

static rf_status classify_columns(const opener *o, slot *s)
{
    const rf_input_spec *spec = &s->given->spec;
    if (rf_input_is_text_file(spec))
        return rf_error(RF_ERR_FORMAT, "%s is columns, but inputs.%s.window cuts a text file",
                        s->files.at[0], spec->name);
    s->is_table = s->given->trained_longest || !rf_data_array(s->memory, spec, &o->options->csv);
    const rf_column *first = NULL;
    s->has_lists =
        spec->is_pooled &&
        rf_data_find(s->memory, s->files.at[0], rf_input_columns(spec).at[0], &first) == RF_OK &&
        first->list_ends;
    return RF_OK;
}

static rf_status find_files(const opener *o, slot *s)
{
    rf_pool *pool = &o->dataset->pool;
    s->memory = s->given->memory;
    s->files = s->given->patterns[s->split];
    RF_TRY(s->memory ? RF_OK : rf_patterns_expand(s->files, pool, &s->files));
    s->lengths = rf_pool_alloc(pool, s->files.count, sizeof *s->lengths);
    if (!s->lengths)
        return RF_ERR_MEMORY;
    const char *first = s->files.at[0];
    rf_file_format format = RF_FORMAT_OTHER;
    if (!s->memory && !rf_input_is_text_file(&s->given->spec)) /* which may start like any format */
        RF_TRY(rf_file_format_of(first, s->input->name, &format));
    s->is_table = format == RF_FORMAT_OTHER;
    if (!s->memory && s->is_table && s->files.count == 1)
        RF_TRY(map_if_copy(o, s));
    if (s->memory)
        RF_TRY(classify_columns(o, s));
    s->input->paths[s->split] =
        s->files.count == 1 ? first
                            : rf_pool_format(pool, "%s with %zu more", first, s->files.count - 1);
    return s->input->paths[s->split] ? RF_OK : RF_ERR_MEMORY;
}

/* Where the settings do not ask for lists, a bag of one column takes those that its format has. */
static bool has_lists(const opener *o, size_t index)
{
    const rf_input_files *given = &o->options->inputs[index];
    const rf_input_spec *spec = &given->spec;
    if (given->trained_layout.dtype)
        return given->trained_longest > 0;
    return spec->takes_lists &&
           (spec->split || spec->max_length || spec->tokens ||
            (spec->columns.count < 2 &&
             (o->slots[RF_TRAINING][index].has_lists || o->slots[RF_VALIDATION][index].has_lists)));
}

static rf_status find_input(const opener *o, size_t index)
{
    rf_input *input = &o->dataset->inputs[index];
    for (rf_split split = 0; split < RF_SPLITS; split++) {
        slot *s = &o->slots[split][index];
        if (s->given->patterns[split].count)
            RF_TRY(in_slot(s, find_files(o, s)));
        if (s->is_table && !s->memory && s->given->spec.is_pooled)
            RF_TRY(rf_table_has_lists(s->files.at[0], &o->options->csv, &s->has_lists));
    }
    input->is_list = has_lists(o, index);
    for (rf_split split = 0; split < RF_SPLITS; split++)
        o->slots[split][index].values.is_list = input->is_list;
    if (input->is_list && input->spec->fills_means)
        return rf_error(RF_ERR_ARGUMENT, "inputs.%s.fill must be a number, since it has lists",
                        input->name);
    return RF_OK;
}

/* Reads all inputs that are in the same tables. The first tables also give the kept columns. */
static rf_status read_tables(const opener *o, slot *s)
{
    rf_dataset *dataset = o->dataset;
    rf_table_request request = { s->files,
                                 &o->options->csv,
                                 o->together,
                                 .lengths = s->lengths,
                                 .skipped = &s->skipped,
                                 .shows_progress = o->options->shows_progress,
                                 .settings = o->options->settings,
                                 .memory = s->memory,
                                 .has_no_file = s->given->memory,
                                 .is_for_training =
                                     s->split == RF_TRAINING && !s->given->trained_layout.dtype };
    for (slot *other = o->slots[s->split]; other < o->slots[s->split] + dataset->n_inputs;
         other++) {
        if (other->is_table && rf_names_equal(other->files, s->files)) {
            o->together[request.n_inputs++] = &other->values;
            other->lengths = s->lengths;
        }
    }
    for (size_t i = 0; i < dataset->n_kept && !dataset->kept->all.dtype; i++)
        o->together[request.n_inputs++] = &dataset->kept[i];
    if (!RF_PUSH(dataset->tables, NULL))
        return RF_ERR_MEMORY;
    RF_TRY(rf_table_read(&request, &dataset->tables.at[dataset->tables.count - 1]));
    if (!count_examples(s) && !s->given->spec.window)
        return rf_error(RF_ERR_FORMAT, "%s has no examples, only a header",
                        s->input->paths[s->split]);
    return RF_OK;
}

/* Files that the whole split shares must have an array for each input. */
static rf_status check_sharing(const opener *o, const slot *s)
{
    const slot *other = o->slots[s->split];
    while (other < s && !(other->files.count && other->given->shared[s->split]))
        other++;
    for (size_t i = 0; other < s && s->given->shared[s->split] && i < s->files.count; i++) {
        rf_file_format format;
        RF_TRY(rf_file_format_of(s->files.at[i], s->input->name, &format));
        if (format == RF_FORMAT_ONE_ARRAY)
            return rf_error(RF_ERR_ARGUMENT,
                            "%s holds one array, so it cannot be both \"%s\" and \"%s\"; name a "
                            "file for each input",
                            s->files.at[i], other->input->name, s->input->name);
    }
    return RF_OK;
}

static rf_status adopt_array(const opener *o, slot *s)
{
    const rf_input_spec *spec = &s->given->spec;
    const rf_tensor values = rf_data_array(s->memory, spec, &o->options->csv)->values;
    rf_array **array = &s->input->arrays[s->split];
    s->lengths[0] = values.shape.dims[0];
    RF_TRY(rf_array_adopt((rf_held_values){ values, .is_borrowed = true }, array));
    rf_status status = rf_array_input_check(spec, *array);
    return status == RF_OK ? RF_OK
                           : rf_error_wrap(status, "%s: \"%s\"", s->files.at[0], spec->name);
}

/* Read cell by cell, an array has lost all axes but two. */
static void restore_shape(slot *s)
{
    const rf_column *own = s->memory ? rf_data_own_column(s->memory, &s->given->spec) : NULL;
    if (own && !own->list_ends && !s->values.is_list &&
        rf_shape_count(own->values.shape) == rf_shape_count(s->values.all.shape))
        s->values.all.shape = own->values.shape;
}

static rf_status open_array(const opener *o, slot *s)
{
    RF_TRY(check_sharing(o, s));
    if (s->given->spec.tokens)
        return rf_error(RF_ERR_FORMAT,
                        "%s is an array, but texts are read from tables; ids from another "
                        "tokenizer need no type",
                        s->files.at[0]);
    if (s->input->is_list || s->given->spec.max_length ||
        (s->given->spec.split && rf_input_has_names(&s->given->spec)))
        return rf_error(RF_ERR_FORMAT,
                        "%s is an array, but lists are read from tables; in an array, fill out "
                        "short ones with an embedding's padding_id",
                        s->files.at[0]);
    if (rf_input_has_names(&s->given->spec))
        return rf_values_from_arrays(&s->values, s->files, s->lengths);
    rf_array **array = &s->input->arrays[s->split];
    RF_TRY(rf_array_begin(s->files, s->input->name, array));
    for (size_t i = 0; i < s->files.count; i++)
        s->lengths[i] = rf_array_file_length(*array, i);
    return o->options->in_background && !s->given->spec.fill && !s->given->spec.window
               ? RF_OK
               : rf_array_input_check(&s->given->spec, *array);
}

static rf_file_list file_list(const slot *s)
{
    return (rf_file_list){ s->input->name,
                           s->input->paths[s->split],
                           s->given->patterns[s->split],
                           s->files,
                           s->lengths,
                           &s->skipped };
}

/* Where no input is in a table, a kept column is the array of its name in the files of `beside`. */
static rf_status read_kept_array(rf_values *kept, const slot *beside, rf_pool *pool)
{
    rf_file_list list = file_list(beside);
    int64_t *lengths = rf_pool_alloc(pool, list.files.count, sizeof *lengths);
    if (!lengths)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < list.files.count; i++) {
        rf_file_format format;
        RF_TRY(rf_file_format_of(list.files.at[i], kept->spec->name, &format));
        if (format == RF_FORMAT_ONE_ARRAY)
            return rf_error(RF_ERR_ARGUMENT, "%s is one array, which has no named columns",
                            list.files.at[i]);
    }
    RF_TRY(rf_values_from_arrays(kept, list.files, lengths));
    if (rf_elements_per_row(kept->all.shape) != 1)
        return rf_error(RF_ERR_SHAPE, "the array has shape %s, but a column has one value a row",
                        rf_shape_text(kept->all.shape).text);
    list.input = kept->spec->name;
    list.lengths = lengths;
    return rf_check_pairing(list, file_list(beside));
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

static rf_status list_windows(rf_dataset *dataset, const slot *s)
{
    const rf_shape shape = contents(s).shape;
    const int64_t window = s->given->spec.window;
    if (rf_elements_per_row(shape) != 1)
        return rf_error(RF_ERR_SHAPE,
                        "%s has shape %s, but inputs.%s.window cuts one long vector of ids",
                        s->input->paths[s->split], rf_shape_text(shape).text, s->input->name);
    if (shape.dims[0] <= window)
        return rf_error(RF_ERR_FORMAT,
                        "%s has %" PRId64 " tokens, but a window of %" PRId64
                        " and the token after it need %" PRId64,
                        s->input->paths[s->split], shape.dims[0], window, window + 1);
    if (dataset->n_kept)
        return rf_error(RF_ERR_ARGUMENT, "--keep copies a column, but windows have none");
    return list_rows(dataset, s->split, (shape.dims[0] - 1) / window);
}

static rf_status read_split(const opener *o, rf_split split)
{
    slot *slots = o->slots[split], *end = slots + o->options->n_inputs, *first = NULL;
    for (slot *s = slots; s < end; s++) {
        if (!s->files.count)
            continue;
        if (!s->is_table)
            RF_TRY(in_slot(s, s->memory ? adopt_array(o, s) : open_array(o, s)));
        else if (!s->values.all.dtype)
            RF_TRY(read_tables(o, s));
        if (s->is_table)
            restore_shape(s);
        first = first ? first : s;
        for (const slot *other = first; other < s; other++)
            if (other->files.count)
                RF_TRY(in_slot(s, rf_check_pairing(file_list(s), file_list(other))));
    }
    if (first && first->given->spec.window) /* which is then the only input */
        return list_windows(o->dataset, first);
    for (size_t i = 0; first && i < o->dataset->n_kept; i++) {
        rf_values *kept = &o->dataset->kept[i];
        if (kept->all.dtype)
            continue;
        rf_status status = read_kept_array(kept, first, &o->dataset->pool);
        if (status != RF_OK)
            return rf_error_wrap(status, "--keep %s", kept->spec->name);
    }
    return first ? list_rows(o->dataset, split, count_examples(first)) : RF_OK;
}

/* ---- Holding out ---- */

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
    if (!dataset->inputs->spec->window) /* a text's end is held out, as neighbours are alike */
        rf_shuffle(rows, all, dataset->seed, HOLD_OUT_STREAM);
    int64_t *chosen = dataset->rows[RF_VALIDATION];
    memcpy(chosen, rows + all - held, (size_t)held * sizeof *rows);
    qsort(chosen, (size_t)held, sizeof *rows, compare_rows);
    for (int64_t row = 0, passed = 0; row < all; row++) { /* the others, in order too */
        if (passed < held && chosen[passed] == row)
            passed++;
        else
            rows[row - passed] = row;
    }
    dataset->examples[RF_TRAINING] -= held;
    return RF_OK;
}

/* ---- Finishing each input ---- */

static rf_status make_vocabulary(const rf_dataset *dataset, const slot *training)
{
    const rf_input_spec *spec = &training->given->spec;
    rf_vocabulary *vocabulary = &training->input->vocabulary;
    if (training->given->parsed_vocabulary) {
        *vocabulary = *training->given->parsed_vocabulary;
        training->input->borrows_vocabulary = true;
        return RF_OK;
    }
    if (training->given->trained_vocabulary)
        return rf_vocabulary_parse(training->given->trained_vocabulary, vocabulary);
    if (rf_input_lists_names(spec))
        return rf_category_list(spec, vocabulary);
    if (training->given->earlier_vocabulary)
        RF_TRY(rf_vocabulary_parse(training->given->earlier_vocabulary, vocabulary));
    const size_t earlier = vocabulary->names.count;
    RF_TRY(rf_category_learn(&training->values, dataset->rows[RF_TRAINING],
                             dataset->examples[RF_TRAINING], vocabulary));
    training->input->n_appended = earlier ? vocabulary->names.count - earlier : 0;
    return RF_OK;
}

static rf_status find_means(rf_dataset *dataset, const slot *training)
{
    training->input->means = training->given->trained_means;
    if (training->given->trained_layout.dtype)
        return RF_OK;
    size_t width = (size_t)rf_elements_per_row(contents(training).shape);
    if (training->input->means && width != training->given->n_trained_means)
        return rf_error(RF_ERR_SHAPE,
                        "%s has %zu numbers of \"%s\" in an example, but there were %zu",
                        training->input->paths[RF_TRAINING], width, training->input->name,
                        training->given->n_trained_means);
    if (training->input->means)
        return RF_OK;
    float *means = rf_pool_alloc(&dataset->pool, width, sizeof *means);
    training->input->means = means;
    if (!means)
        return RF_ERR_MEMORY;
    const int64_t *rows = dataset->rows[RF_TRAINING], count = dataset->examples[RF_TRAINING];
    const rf_array *array = training->input->arrays[RF_TRAINING];
    return array ? rf_array_input_average(&training->given->spec, array, rows, count, means)
                 : rf_values_average(&training->values, rows, count, means);
}

/* Numbers are filled batch by batch, since the array may be streamed. */
static rf_status prepare_fill(slot *s)
{
    const rf_input_spec *spec = &s->given->spec;
    rf_input *input = s->input;
    if (!spec->fill || !rf_dtype_in(contents(s).dtype, RF_FLOATS))
        return RF_OK;
    if (spec->type == RF_INPUT_INTEGER)
        return rf_array_input_to_integers(spec, &input->arrays[s->split]);
    input->fills_batches = true;
    input->fill = spec->fills_means ? 0 : (float)strtod(spec->fill, NULL);
    return RF_OK;
}

static rf_status finish_values(slot *s, rf_pool *pool)
{
    const bool is_trained = s->given->trained_layout.dtype;
    if (s->memory)
        RF_TRY(rf_data_respell(s->memory, &s->input->vocabulary, pool, &s->values));
    if (rf_forms_check(&s->values, &s->input->vocabulary, s->input->forms) != RF_OK)
        return rf_error_wrap(RF_ERR_FORMAT, "%s", s->input->paths[s->split]);
    if (s->split == RF_TRAINING && rf_input_has_names(&s->given->spec))
        RF_TRY(rf_forms_format(&s->values, s->input->forms, pool, &s->input->forms));
    if (!is_trained && rf_category_check_known(&s->values, &s->input->vocabulary) != RF_OK)
        return rf_error_wrap(RF_ERR_FORMAT, "%s", s->input->paths[s->split]);
    if (s->split == RF_VALIDATION)
        RF_TRY(rf_category_find_unseen(&s->values, &s->input->vocabulary, pool, &s->input->unseen));
    rf_held_values held = { s->values.all, s->values.is_borrowed, .means = s->input->means };
    if (s->given->spec.type == RF_INPUT_CATEGORY)
        RF_TRY(rf_category_number(&s->values, &s->input->vocabulary, &held.ids));
    s->values.all.data = NULL;
    return rf_array_adopt(held, &s->input->arrays[s->split]);
}

static int64_t next_power_of_two(int64_t least)
{
    int64_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

static rf_status finish_lists(const opener *o, size_t index)
{
    const rf_input_files *given = &o->options->inputs[index];
    rf_input *input = &o->dataset->inputs[index];
    const int64_t columns = (int64_t)given->spec.columns.count;
    input->spans = (rf_tensor){
        RF_INT64, columns > 1 ? RF_SHAPE(RF_UNKNOWN, columns, 2) : RF_SHAPE(RF_UNKNOWN, 2), NULL
    };
    input->bounds.longest = RF_MAX(RF_MAX(given->spec.max_length, given->trained_longest), 1);
    for (rf_split split = 0; split < RF_SPLITS; split++) {
        const rf_tensor ends = o->slots[split][index].values.ends;
        if (!ends.dtype)
            continue;
        RF_TRY(rf_array_adopt((rf_held_values){ ends, .is_borrowed = true }, &input->ends[split]));
        const int64_t most =
            RF_MAX(o->dataset->examples[RF_TRAINING], o->dataset->examples[RF_VALIDATION]);
        const int64_t largest_batch = RF_MIN(o->options->largest_batch, most);
        RF_TRY(rf_lists_measure(input->ends[split], largest_batch, &input->bounds));
        /* Or each call on a loaded model would need a plan for its own number of items. */
        for (int64_t n = 1; given->memory && n <= largest_batch; n++)
            input->bounds.most_items[n] = next_power_of_two(input->bounds.most_items[n]);
    }
    return RF_OK;
}

/* One number per example may be [n] or [n, 1]. */
static rf_shape example_shape(rf_shape shape)
{
    return shape.rank == 1 ? RF_SHAPE(RF_UNKNOWN, 1) : rf_shape_with_rows(shape, RF_UNKNOWN);
}

/* One graph takes both splits, in a type that holds both. */
static rf_status fit_layout(const slot *s)
{
    rf_tensor stored = contents(s), *layout = &s->input->layout;
    stored.shape.dims[0] = RF_UNKNOWN;
    if (s->given->spec.window)
        stored.shape = layout->shape = RF_SHAPE(RF_UNKNOWN, s->given->spec.window + 1);
    stored.data = NULL;
    if (!layout->dtype)
        *layout = stored;
    if (!rf_shape_equal(example_shape(stored.shape), example_shape(layout->shape)))
        return rf_error(RF_ERR_SHAPE, "%s has shape %s, but the training data has %s",
                        s->input->paths[s->split], rf_shape_text(stored.shape).text,
                        rf_shape_text(layout->shape).text);
    size_t columns = s->given->spec.columns.count;
    if (columns && !s->is_table && (int64_t)columns != rf_elements_per_row(stored.shape))
        return rf_error(RF_ERR_SHAPE,
                        "%s has shape %s, but inputs.%s.columns lists %zu; columns are picked from "
                        "tables only",
                        s->input->paths[s->split], rf_shape_text(stored.shape).text, s->input->name,
                        columns);
    layout->dtype = rf_dtype_for_both(layout->dtype, stored.dtype);
    return RF_OK;
}

static rf_status finish_input(const opener *o, size_t index)
{
    const rf_input_files *given = &o->options->inputs[index];
    rf_input *input = &o->dataset->inputs[index];
    input->n_ids =
        given->spec.buckets * (given->spec.is_separate ? (int64_t)given->spec.columns.count : 1);
    if (given->spec.type == RF_INPUT_CATEGORY) {
        RF_TRY(make_vocabulary(o->dataset, &o->slots[RF_TRAINING][index]));
        input->n_ids = (int64_t)input->vocabulary.names.count + !given->spec.is_target;
    }
    if (given->spec.fills_means)
        RF_TRY(find_means(o->dataset, &o->slots[RF_TRAINING][index]));
    input->forms = given->trained_forms;
    input->layout = given->trained_layout;
    input->is_sequence = given->spec.window;
    if (given->spec.window) /* without data, there are no targets to feed */
        input->layout.shape = RF_SHAPE(RF_UNKNOWN, given->spec.window);
    for (rf_split split = 0; split < RF_SPLITS; split++) {
        slot *s = &o->slots[split][index];
        if (input->arrays[split])
            RF_TRY(in_slot(s, prepare_fill(s)));
        if (s->files.count)
            RF_TRY(in_slot(s, fit_layout(s)));
        if (s->values.all.dtype)
            RF_TRY(finish_values(s, &o->dataset->pool));
        if (s->files.count && given->spec.window)
            RF_TRY(rf_array_cut_windows(&input->arrays[split], given->spec.window));
    }
    if (input->is_list)
        RF_TRY(finish_lists(o, index));
    if (o->options->held_out > 0) {
        input->ends[RF_VALIDATION] = input->ends[RF_TRAINING];
        input->paths[RF_VALIDATION] = input->paths[RF_TRAINING];
        input->arrays[RF_VALIDATION] = input->arrays[RF_TRAINING];
    }
    return RF_OK;
}

static rf_status open_inputs(const opener *o)
{
    for (size_t i = 0; i < o->options->n_inputs; i++)
        RF_TRY(find_input(o, i));
    for (rf_split split = 0; split < RF_SPLITS; split++)
        RF_TRY(read_split(o, split));
    if (o->options->held_out > 0)
        RF_TRY(hold_out(o->dataset, o->options->held_out));
    for (size_t i = 0; i < o->options->n_inputs; i++)
        RF_TRY(finish_input(o, i));
    return rf_dataset_prepare(o->dataset, o->options);
}

static rf_status list_kept(rf_dataset *dataset, rf_names columns)
{
    rf_input_spec *specs = rf_pool_alloc(&dataset->pool, columns.count, sizeof *specs);
    dataset->kept = rf_pool_alloc(&dataset->pool, columns.count, sizeof *dataset->kept);
    if (!specs || !dataset->kept)
        return RF_ERR_MEMORY;
    dataset->n_kept = columns.count;
    for (size_t i = 0; i < columns.count; i++) {
        specs[i] = (rf_input_spec){ columns.at[i], RF_INPUT_CATEGORY, .fill = "", .is_kept = true };
        dataset->kept[i].spec = &specs[i];
    }
    return RF_OK;
}

rf_status rf_dataset_open(const rf_dataset_options *options, rf_dataset *dataset)
{
    *dataset = (rf_dataset){ .seed = options->seed, .shuffled_epoch = -1 };
    RF_TRY(list_kept(dataset, options->csv.kept));
    size_t count = options->n_inputs;
    slot *slots = rf_pool_alloc(&dataset->pool, RF_SPLITS * count, sizeof *slots);
    rf_values **together = rf_pool_alloc(&dataset->pool, count + dataset->n_kept, sizeof *together);
    dataset->inputs = rf_pool_alloc(&dataset->pool, count, sizeof *dataset->inputs);
    if (!slots || !together || !dataset->inputs)
        return RF_ERR_MEMORY;
    dataset->n_inputs = count;
    for (size_t i = 0; i < RF_SPLITS * count; i++) {
        const rf_input_files *given = &options->inputs[i % count];
        slots[i] = (slot){ given, &dataset->inputs[i % count], (rf_split)(i / count),
                           .values.spec = &given->spec };
        slots[i].input->name = given->spec.name;
        slots[i].input->spec = &given->spec;
    }
    rf_status status =
        open_inputs(&(opener){ options, dataset, { slots, slots + count }, together });
    for (size_t i = 0; i < RF_SPLITS * count; i++) {
        rf_values_release(&slots[i].values);
        free(slots[i].skipped.inner.at);
    }
    return status;
}

rf_status rf_dataset_wait(const rf_dataset *dataset)
{
    for (rf_split split = 0; split < RF_SPLITS; split++) {
        for (size_t i = 0; i < dataset->n_inputs; i++) {
            const rf_input *input = &dataset->inputs[i];
            rf_array *array = input->arrays[split];
            rf_status status = array ? rf_array_input_check(input->spec, array) : RF_OK;
            if (status != RF_OK)
                return rf_error_wrap(status, "data.%s.%s", rf_split_name(split), input->name);
        }
    }
    return RF_OK;
}
