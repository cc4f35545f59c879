/* Device names, as in TensorFlow: /job:ps/replica:0/task:1/device:CPU:0. Any part may be absent. */
#ifndef RF_GRAPH_DEVICE_H
#define RF_GRAPH_DEVICE_H

#include "base/text.h"

#define RF_JOB_WORKER "worker"
#define RF_JOB_PS "ps"

typedef struct rf_device {
    char job[32];             /* "" if absent */
    char type[16];            /* in capitals; "" if absent */
    int replica, task, index; /* -1 if absent */
} rf_device;

#define RF_ANY_DEVICE ((rf_device){ .replica = -1, .task = -1, .index = -1 })

rf_status rf_device_parse(const char *text, rf_device *out);
rf_short_text rf_device_text(const rf_device *device);

/* "/job:JOB/task:TASK", or only the job for a task of -1. */
rf_device rf_device_of(const char *job, int task);

/* `inner`, with its absent parts taken from `outer`. */
rf_device rf_device_merge(const rf_device *outer, const rf_device *inner);

bool rf_device_in_job(const rf_device *device, const char *job);

/* Within a task, a node or a tensor is on the host, or on one of the task's GPUs, from 0. */
#define RF_HOST (-1)
#define RF_MOST_GPUS 16

int rf_device_gpu(const rf_device *device);

/* The same task's GPU, or its host. */
rf_device rf_device_on(rf_device device, int gpu);

/* Names CPU:0 unless it names a GPU, so that a preference for GPUs does not move it. */
rf_device rf_device_in_full(rf_device device);

#endif
