#include "data/table/writer.h"

#include <locale.h>
#include <string.h>

#include "base/threads.h"

#define MOST_PIECES 64
#define LEAST_BYTES_A_THREAD ((size_t)256 << 10)

typedef struct rf_written_input {
    rf_vocabulary seen;
    RF_VECTOR(rf_stored_sighting) sightings;
    int64_t items, cell_width;
} written_input;

/* ---- Opening ---- */

static rf_status list_columns(rf_table_writer *w)
{
    const rf_table_request *request = w->request;
    size_t count = 0;
    for (size_t i = 0; i < request->n_inputs; i++)
        count += rf_input_columns(request->inputs[i]->spec).count;
    w->columns = rf_pool_alloc(&w->pool, count, sizeof *w->columns);
    w->large = rf_pool_alloc(&w->pool, count, sizeof *w->large);
    if (!w->columns || !w->large)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < request->n_inputs; i++) {
        rf_names names = rf_input_columns(request->inputs[i]->spec);
        for (size_t field = 0; field < names.count; field++)
            w->columns[w->n_columns++] = (rf_table_column){ names.at[field], i, field };
    }
    return RF_OK;
}

rf_status rf_table_writer_open(const rf_table_request *request, size_t bytes, rf_columns *stored,
                               rf_table_writer *w)
{
    *w = (rf_table_writer){ request, stored, .progress = rf_table_progress_begin(request, bytes) };
    RF_TRY(list_columns(w));
    size_t threads = RF_MIN(bytes / LEAST_BYTES_A_THREAD, MOST_PIECES);
    threads = threads > 1 ? RF_MIN(threads, (size_t)rf_core_count()) : 1;
    w->inputs = rf_pool_alloc(&w->pool, request->n_inputs, sizeof *w->inputs);
    w->pieces = rf_pool_alloc(&w->pool, threads, sizeof *w->pieces);
    w->failures = rf_pool_alloc(&w->pool, threads, sizeof *w->failures);
    if (!w->inputs || !w->pieces || !w->failures)
        return RF_ERR_MEMORY;
    while (w->n_pieces < threads) {
        rf_piece *piece = &w->pieces[w->n_pieces++];
        *piece = (rf_piece){ request, w->columns, .n_columns = w->n_columns };
        RF_TRY(rf_piece_open(piece));
        for (size_t i = 0; i < request->n_inputs; i++) /* which stay the same while threads fill */
            piece->inputs[i].values.earlier = &w->inputs[i].seen;
    }
    return RF_OK;
}

/* ---- Filling pieces ---- */

rf_piece *rf_table_begin_piece(const rf_table_writer *w, size_t index)
{
    rf_piece *piece = &w->pieces[index];
    rf_piece_clear(piece);
    piece->path = w->path;
    piece->numbers = w->numbers;
    piece->csv.quote = '\0';
    piece->csv.is_empty = false;
    for (size_t i = 0; i < w->request->n_inputs; i++)
        piece->inputs[i].cell_width = w->inputs[i].cell_width;
    return piece;
}

typedef struct {
    rf_piece_filler *fill;
    void *context;
    size_t index;
    rf_failure *failure;
    locale_t locale; /* the caller's, in which numbers have a decimal point */
    pthread_t thread;
    bool has_thread;
} filling;

static void *fill_piece(void *argument)
{
    const filling *f = argument;
    uselocale(f->locale);
    f->failure->status = RF_OK;
    rf_failure_keep(f->failure, f->fill(f->context, f->index));
    return NULL;
}

/* The pool of compute threads would spin while the pieces are written and the next are read. */
void rf_table_fill_pieces(const rf_table_writer *w, size_t count, rf_piece_filler *fill,
                          void *context)
{
    filling all[MOST_PIECES];
    for (size_t i = 0; i < count; i++) {
        filling *f = &all[i];
        *f = (filling){ fill, context, i, &w->failures[i], .locale = uselocale((locale_t)0) };
        f->has_thread = i + 1 < count && rf_thread_start(fill_piece, f, &f->thread) == RF_OK;
        if (!f->has_thread)
            fill_piece(f);
    }
    for (size_t i = 0; i < count; i++)
        if (all[i].has_thread)
            pthread_join(all[i].thread, NULL);
}

/* ---- Writing ---- */

static rf_status add_name(const rf_table_writer *w, written_input *all, const char *name,
                          const rf_sighting *where, int64_t *number)
{
    RF_TRY(rf_vocabulary_add(&all->seen, name, number));
    if ((size_t)*number == all->sightings.count &&
        !RF_PUSH(all->sightings, (rf_stored_sighting){ w->file, where->place.line,
                                                       where->place.column, where->field, false }))
        return RF_ERR_MEMORY;
    all->sightings.at[*number].is_written |= where->is_written;
    return RF_OK;
}

/* Gives the piece's names the numbers that they have in the whole table. */
static rf_status renumber(const rf_table_writer *w, written_input *all, const rf_piece_input *part)
{
    const rf_values *values = &part->values;
    int64_t *numbers = rf_alloc(values->seen.names.count, sizeof *numbers);
    rf_status status = numbers ? RF_OK : RF_ERR_MEMORY;
    for (size_t i = 0; i < values->seen.names.count && status == RF_OK; i++)
        status = add_name(w, all, values->seen.names.at[i], &values->sightings.at[i], &numbers[i]);
    int64_t *items = values->all.data;
    for (size_t i = 0; i < part->count && status == RF_OK; i++)
        items[i] = items[i] < 0 ? ~items[i] : numbers[items[i]];
    free(numbers);
    return status;
}

static rf_status write_input(rf_table_writer *w, size_t index, rf_piece_input *part)
{
    written_input *all = &w->inputs[index];
    const rf_tensor *items = &part->values.all;
    if (part->values.spec->type == RF_INPUT_CATEGORY)
        RF_TRY(renumber(w, all, part));
    if (part->values.forms)
        RF_TRY(rf_columns_append(w->stored, rf_stored_index(index, RF_STORED_FORMS),
                                 part->values.forms,
                                 rf_input_columns(part->values.spec).count * sizeof(rf_forms)));
    for (size_t i = 0; i < part->ends.count; i++)
        part->ends.at[i] += all->items;
    all->items += (int64_t)part->count;
    if (!all->cell_width && part->count && !part->values.is_list)
        all->cell_width = RF_MAX(part->cell_width, 1);
    RF_TRY(rf_columns_append(w->stored, rf_stored_index(index, RF_STORED_ITEMS), items->data,
                             part->count * rf_dtype_size(items->dtype)));
    return rf_columns_append(w->stored, rf_stored_index(index, RF_STORED_ENDS), part->ends.at,
                             part->ends.count * sizeof *part->ends.at);
}

rf_status rf_table_write(rf_table_writer *w, rf_piece *piece, double share)
{
    for (size_t i = 0; i < w->request->n_inputs; i++)
        RF_TRY(write_input(w, i, &piece->inputs[i]));
    for (size_t i = 0; i < w->n_columns; i++)
        RF_TRY(rf_large_numbers_add(&w->large[i], &piece->large[i]));
    for (size_t i = 0; i < piece->skipped.count; i++) {
        const rf_piece_empty_row *own = &piece->skipped.at[i];
        const rf_stored_empty_row row = { w->written.rows + own->examples, w->file, own->line };
        RF_TRY(rf_columns_append(w->stored, RF_STORED_EMPTY_ROWS, &row, sizeof row));
    }
    rf_csv_numbers_add(&w->numbers, &piece->numbers);
    w->written.rows += piece->rows;
    w->written.last_line = RF_MAX(w->written.last_line, piece->last_line);
    rf_table_progress_show(&w->progress, w->file, share, piece->rows);
    return RF_OK;
}

rf_status rf_table_write_pieces(rf_table_writer *w, size_t count, rf_piece_filler *fill,
                                void *context, double share)
{
    rf_table_fill_pieces(w, count, fill, context);
    for (size_t i = 0; i < count; i++) {
        RF_TRY(rf_failure_raise(&w->failures[i]));
        RF_TRY(rf_table_write(w, &w->pieces[i], share));
    }
    return RF_OK;
}

void rf_table_begin_file(rf_table_writer *w, size_t index)
{
    w->file = index;
    w->path = w->request->files.at[index];
    w->written = (rf_stored_file){ 0 };
    w->numbers = (rf_csv_numbers){ .options = w->request->options };
    w->delimiter = '\0';
}

rf_status rf_table_end_file(rf_table_writer *w)
{
    RF_TRY(rf_csv_numbers_finish(&w->numbers, w->delimiter));
    return rf_columns_append(w->stored, RF_STORED_FILES, &w->written, sizeof w->written);
}

/* ---- Closing ---- */

static rf_status write_names(const rf_table_writer *w, size_t index)
{
    const written_input *all = &w->inputs[index];
    RF_VECTOR(char) text = { 0 };
    rf_status status = RF_OK;
    for (size_t i = 0; i < all->seen.names.count && status == RF_OK; i++) {
        const size_t size = strlen(all->seen.names.at[i]) + 1;
        if (rf_reserve(&text.at, &text.capacity, text.count + size, 1))
            memcpy(text.at + text.count, all->seen.names.at[i], size);
        else
            status = RF_ERR_MEMORY;
        text.count += size;
    }
    if (status == RF_OK)
        status = rf_columns_append(w->stored, rf_stored_index(index, RF_STORED_NAMES), text.at,
                                   text.count);
    free(text.at);
    RF_TRY(status);
    return rf_columns_append(w->stored, rf_stored_index(index, RF_STORED_SIGHTINGS),
                             all->sightings.at, all->sightings.count * sizeof *all->sightings.at);
}

static rf_status finish(const rf_table_writer *w)
{
    const rf_names files = w->request->files;
    for (size_t i = 0; i < w->n_columns; i++) {
        rf_status status = rf_check_rounding(&w->large[i]);
        if (status != RF_OK)
            return rf_error_wrap(status, "%s%s: column \"%.80s\"", files.at[0],
                                 files.count > 1 ? " and others" : "", w->columns[i].name);
    }
    for (size_t i = 0; i < w->request->n_inputs; i++) {
        RF_TRY(write_names(w, i));
        RF_TRY(rf_columns_append(w->stored, RF_STORED_CELL_WIDTHS, &w->inputs[i].cell_width,
                                 sizeof(int64_t)));
    }
    return RF_OK;
}

rf_status rf_table_writer_close(rf_table_writer *w, rf_status status)
{
    if (status == RF_OK)
        status = finish(w);
    rf_table_progress_end(&w->progress, status == RF_OK);
    for (size_t i = 0; i < w->n_pieces; i++)
        rf_piece_release(&w->pieces[i]);
    for (size_t i = 0; w->inputs && i < w->request->n_inputs; i++) {
        rf_vocabulary_release(&w->inputs[i].seen);
        free(w->inputs[i].sightings.at);
    }
    for (size_t i = 0; i < w->n_columns; i++)
        free(w->large[i].at);
    rf_pool_release(&w->pool);
    return status;
}
