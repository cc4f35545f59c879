/* Joins the pieces of a list of tables, in order, and stores them in columns. */
#ifndef RF_DATA_TABLE_WRITER_H
#define RF_DATA_TABLE_WRITER_H

#include "data/table/piece.h"
#include "data/table/progress.h"
#include "data/table/stored.h"

typedef struct rf_table_writer {
    const rf_table_request *request;
    rf_columns *stored;
    rf_table_column *columns;
    size_t n_columns;
    rf_piece *pieces;     /* one for each thread, for a format to fill */
    rf_failure *failures; /* of filling each */
    size_t n_pieces;
    rf_table_progress progress;

    /* Of the current file. */
    size_t file;
    const char *path;
    rf_stored_file written;
    rf_csv_numbers numbers;
    char delimiter; /* of a CSV file, which bears on what its decimal marks mean */

    struct rf_written_input *inputs;
    rf_large_numbers *large; /* for each column */
    rf_pool pool;
} rf_table_writer;

/* `bytes` is about the size of the files. Close the writer even after a failure. That completes the
 * columns, if `status` is RF_OK. */
rf_status rf_table_writer_open(const rf_table_request *request, size_t bytes, rf_columns *stored,
                               rf_table_writer *writer);
rf_status rf_table_writer_close(rf_table_writer *writer, rf_status status);

void rf_table_begin_file(rf_table_writer *writer, size_t index);
rf_status rf_table_end_file(rf_table_writer *writer);

/* Empties one of the pieces, for rows that follow those written so far, at once or later. Threads
 * may call it for different pieces. */
rf_piece *rf_table_begin_piece(const rf_table_writer *writer, size_t index);

/* `share` is how much of the file has then been read, from 0 to 1. */
rf_status rf_table_write(rf_table_writer *writer, rf_piece *piece, double share);

/* The first row of a file decides what the others must be like, so until that is written, there is
 * one piece at a time. */
static inline size_t rf_table_pieces_at_once(const rf_table_writer *writer)
{
    return writer->written.rows ? writer->n_pieces : 1;
}

typedef rf_status rf_piece_filler(void *context, size_t index);

/* Fills the first `count` pieces, each on a thread of its own, and sets their `failures`. */
void rf_table_fill_pieces(const rf_table_writer *writer, size_t count, rf_piece_filler *fill,
                          void *context);

/* The same, and then writes them. */
rf_status rf_table_write_pieces(rf_table_writer *writer, size_t count, rf_piece_filler *fill,
                                void *context, double share);

#endif
