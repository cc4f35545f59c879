/* A trained model, written as a file for another runtime. */
#ifndef RF_EXPORT_EXPORT_H
#define RF_EXPORT_EXPORT_H

#include <stdio.h>

#include "base/status.h"

typedef struct rf_export_request {
    const char *model;  /* a run folder, a checkpoint or a model file */
    const char *path;   /* to write */
    const char *format; /* "graphdef" or "onnx"; NULL to go by the path's ending */
    const char *layer;  /* NULL for the model's output */
    bool probabilities;
    bool encoded; /* ONNX takes ids and filled numbers, and not the data's own values */
    bool json;    /* for the description */
} rf_export_request;

/* Writes the file, and describes its inputs and its output on `stream`, unless that is NULL. */
rf_status rf_export(const rf_export_request *request, FILE *stream);

#endif
