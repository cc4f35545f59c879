/* Summaries for TensorBoard, as in TensorFlow 1: build them into the graph, fetch them in a run,
 * and hand the result to a writer. */
#ifndef RANKFLOW_SUMMARY_H
#define RANKFLOW_SUMMARY_H

#include "rankflow/session.h"

/* Builders. Each yields a uint8 vector that only a writer can read, and joins the collection
 * RF_SUMMARIES. Its tag is `name`, any UTF-8 text, after the open name scopes' prefix. */

/* `x` is real, and has one element. */
RF_API rf_value rf_summary_scalar(rf_graph *g, const char *name, rf_value x);

/* `x` is real. NaNs and infinities are left out. The shards of a variable are counted where they
 * live, and only the counts travel. */
RF_API rf_value rf_summary_histogram(rf_graph *g, const char *name, rf_value x);

/* The first `max_images` of [batch, height, width, channels], with 1, 3 or 4 channels, or of
 * [batch, height, width]. uint8 is shown as it is. Each float image is scaled so that its largest
 * magnitude is the brightest value; if it has a negative element, 0 becomes grey. */
RF_API rf_value rf_summary_image(rf_graph *g, const char *name, rf_value images, int max_images);

/* One summary that holds them all. It joins no collection. */
RF_API rf_value rf_summary_merge(rf_graph *g, const rf_value *summaries, size_t count);

/* The same for the collection RF_SUMMARIES, which may be empty. */
RF_API rf_value rf_summary_merge_all(rf_graph *g);

/* Writes one event file. Each call's data reaches the system before it returns, so TensorBoard
 * shows it live. A call that fails with RF_ERR_IO leaves the file whole, and later ones may work.
 *
 * Ranks:   local. Give each worker that writes a folder of its own.
 * Threads: one thread at a time per writer. */
typedef struct rf_summary_writer rf_summary_writer;

typedef struct rf_summary_writer_options {
    size_t struct_size;
    /* For a program that resumes: drops what earlier writers put in the folder for this step and
     * later ones, so that each step has one value. By default nothing is dropped. */
    int64_t purge_step;
} rf_summary_writer_options;

/* Creates `folder` if need be, and a new file in it. */
RF_API RF_MUST_CHECK rf_status rf_summary_writer_create(const char *folder,
                                                        const rf_summary_writer_options *options,
                                                        rf_summary_writer **out);
RF_API void rf_summary_writer_destroy(rf_summary_writer *writer);

/* `summary` is a fetched summary. Errors: RF_ERR_ARGUMENT for any other tensor. */
RF_API RF_MUST_CHECK rf_status rf_summary_writer_add(rf_summary_writer *writer, rf_tensor summary,
                                                     int64_t step);

/* For a number that the program has worked out itself. */
RF_API RF_MUST_CHECK rf_status rf_summary_writer_add_scalar(rf_summary_writer *writer,
                                                            const char *tag, double value,
                                                            int64_t step);

/* The graph, with each node on the device that a session of `cluster` gives it. That may be
 * NULL, as for a session. */
RF_API RF_MUST_CHECK rf_status rf_summary_writer_add_graph(rf_summary_writer *writer, rf_graph *g,
                                                           const rf_cluster *cluster);

#endif
