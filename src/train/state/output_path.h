/* Whether a command may write to a path that the user named. Every flag that names an output asks
 * here. */
#ifndef RF_TRAIN_STATE_OUTPUT_PATH_H
#define RF_TRAIN_STATE_OUTPUT_PATH_H

#include "train/config/config.h"

/* A file, a pattern or a folder that a command reads. */
typedef struct rf_source_path {
    const char *path;
    const char *title; /* for messages, as in "the graph" */
} rf_source_path;

/* What a command must not lose. Any member may be zero. */
typedef struct rf_protected {
    const rf_config *config; /* its own file, every file that it names, its data and its model */
    const char *run;         /* the folder that is being trained in, which may still be empty */
    const rf_source_path *sources;
    size_t n_sources;
} rf_protected;

/* Refuses a path that reaches, by any link, one of those files or a file of any run.
 *
 * Errors: RF_ERR_ARGUMENT, which starts with `flag`. */
rf_status rf_output_path_check(const char *flag, const char *path, const rf_protected *protected);

/* The same for a plot. It must also end in .svg, in a folder that we can write to. */
rf_status rf_output_path_check_svg(const char *flag, const char *path,
                                   const rf_protected *protected);

#endif
