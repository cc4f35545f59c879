/* A GPU, as a table of functions. CUDA's comes from a plug-in, and a simulated one is built in.
 * Code above asks the table, and never which of them it has. */
#ifndef RF_DEVICE_GPU_H
#define RF_DEVICE_GPU_H

#include "base/text.h"
#include "device/routine.h"
#include "kernels/gpu/kernel.h"

#define RF_GPU_ALIGNMENT 256 /* of allocations, and what the libraries' fastest kernels want */

typedef enum rf_gpu_memory {
    RF_GPU_PRIVATE,    /* on the GPU. The host may not touch it, and it starts as garbage. */
    RF_GPU_EXPORTABLE, /* the same, and other processes can map it */
    RF_GPU_PINNED,     /* on the host, where copies and kernels of any GPU reach it */
} rf_gpu_memory;

/* Each runs its work in order. Only events order the work of one against another's. */
typedef enum rf_gpu_stream {
    RF_STREAM_COMPUTE,
    RF_STREAM_UPLOAD,
    RF_STREAM_DOWNLOAD,
    RF_STREAMS
} rf_gpu_stream;

typedef struct rf_gpu_event rf_gpu_event;
typedef struct rf_gpu_graph rf_gpu_graph;
typedef struct rf_gpu_backend rf_gpu_backend;

/* Plain bytes, by which another process of the host maps an exportable allocation. */
typedef struct rf_gpu_handle {
    char bytes[64];
} rf_gpu_handle;

/* Plain bytes. */
typedef struct rf_gpu_info {
    char name[64];
    char id[48]; /* the same in every process of the host, as the index need not be */
    size_t memory;
    uint64_t peers; /* a bit for each other GPU, by index, whose memory it reaches directly */
} rf_gpu_info;

/* A back end's own struct starts with this. */
typedef struct rf_gpu {
    const rf_gpu_backend *backend;
    int index;          /* among those that this process sees */
    rf_short_text name; /* such as "NVIDIA H100 80GB HBM3" */
} rf_gpu;

/* Any thread may call these. Those that queue work on one GPU, and all from `begin_graph` to
 * `end_graph`, are for one thread at a time. None but `finish`, `release` and `close` waits.
 *
 * Once queued work has failed, the GPU is lost: every later call fails with the cause. */
struct rf_gpu_backend {
    const char *name;
    bool is_proven; /* whether its tests have passed on what it drives */

    /* Errors: RF_ERR_UNSUPPORTED if there is none, with the cause and the remedy. */
    rf_status (*count)(int *out);
    rf_short_text (*describe)(void); /* the driver and the libraries, with their versions */
    rf_status (*inspect)(int index, rf_gpu_info *out); /* without opening it */
    rf_status (*open)(int index, rf_gpu **out);
    void (*close)(rf_gpu *gpu);

    /* ---- Memory. No queued work may use what is released, unpinned or unmapped. ---- */

    rf_status (*free_bytes)(rf_gpu *gpu, size_t *free, size_t *total);
    /* `bytes` is not 0. Errors: RF_ERR_MEMORY, which leaves the GPU usable. */
    rf_status (*allocate)(rf_gpu *gpu, rf_gpu_memory kind, size_t bytes, void **out);
    void (*release)(rf_gpu *gpu, rf_gpu_memory kind, void *data);
    /* Lets copies of any GPU reach whole pages that the caller has. */
    rf_status (*pin)(rf_gpu *gpu, void *pages, size_t bytes);
    void (*unpin)(rf_gpu *gpu, void *pages);

    /* A process cannot map its own handle, nor one handle twice. It must unmap an allocation before
     * the owner releases it. A failure to map leaves the GPU usable. */
    rf_status (*export_memory)(rf_gpu *gpu, void *allocation, rf_gpu_handle *out);
    rf_status (*map)(rf_gpu *gpu, const rf_gpu_handle *handle, void **out);
    void (*unmap)(rf_gpu *gpu, void *mapped);

    /* ---- Work, which is only queued. All but copies go on the compute stream. ---- */

    /* Each end is on this GPU, mapped by it, or pinned. They do not overlap. */
    rf_status (*copy)(rf_gpu *gpu, rf_gpu_stream stream, void *to, const void *from, size_t bytes);
    rf_status (*clear)(rf_gpu *gpu, void *data, size_t bytes); /* to zero bytes */
    /* `blocks` is from 1 to INT32_MAX. The parameters are copied. */
    rf_status (*launch)(rf_gpu *gpu, const rf_gpu_kernel *kernel, size_t blocks, const void *params,
                        const rf_gpu_faults *faults);

    /* Chooses a deterministic algorithm, from the spec alone and never by timing. */
    rf_status (*prepare_routine)(rf_gpu *gpu, const rf_gpu_routine_spec *spec, rf_gpu_routine **out,
                                 size_t *workspace_bytes);
    rf_status (*run_routine)(rf_gpu *gpu, const rf_gpu_routine *routine,
                             const rf_gpu_operands *operands);
    void (*release_routine)(rf_gpu *gpu, rf_gpu_routine *routine);

    /* ---- Events. Each stands for its latest record; before any, it has been reached. ---- */

    rf_status (*create_event)(rf_gpu *gpu, bool is_timed, rf_gpu_event **out);
    void (*destroy_event)(rf_gpu *gpu, rf_gpu_event *event);
    rf_status (*record)(rf_gpu *gpu, rf_gpu_stream stream, rf_gpu_event *event);
    /* Holds the stream's later work back until the event, as recorded by now, is reached. */
    rf_status (*wait)(rf_gpu *gpu, rf_gpu_stream stream, rf_gpu_event *event);
    rf_status (*is_reached)(rf_gpu *gpu, rf_gpu_event *event, bool *out);
    /* Of two timed events that have been reached. */
    rf_status (*seconds_between)(rf_gpu *gpu, rf_gpu_event *from, rf_gpu_event *to, double *out);
    rf_status (*finish)(rf_gpu *gpu); /* waits for all streams */

    /* ---- Graphs: work for the compute stream that is kept, to be queued with one call ---- */

    /* Between the two, such work goes into the graph and does not run. Events and the other streams
     * are not to be used. Call `end_graph` even after a failure. */
    rf_status (*begin_graph)(rf_gpu *gpu);
    rf_status (*end_graph)(rf_gpu *gpu, rf_gpu_graph **out);
    rf_status (*replay)(rf_gpu *gpu, rf_gpu_graph *graph);
    void (*destroy_graph)(rf_gpu *gpu, rf_gpu_graph *graph);
};

/* What users may choose, for a schema or for help. */
#define RF_DEVICE_NAMES "cpu", "cuda", "sim"

/* Gives NULL for "cpu", or for NULL. Loads the plug-in for "cuda".
 * Errors: RF_ERR_ARGUMENT for another name; RF_ERR_UNSUPPORTED, with the remedy. */
rf_status rf_gpu_backend_find(const char *name, const rf_gpu_backend **out);

/* A back end that has a GPU for this process, or NULL. Without a driver it returns at once. */
const rf_gpu_backend *rf_gpu_backend_at_hand(void);

/* A plug-in's one symbol. It sets messages through `error`, which is the caller's rf_error(), and
 * refuses a caller whose RF_VERSION is not its own. */
typedef rf_status rf_gpu_error_function(rf_status status, const char *format, ...) RF_PRINTF(2, 3);
typedef rf_status rf_gpu_plugin(const char *version, rf_gpu_error_function *error,
                                const rf_gpu_backend **out);
#define RF_GPU_PLUGIN_SYMBOL "rf_gpu_plugin_open"

static inline size_t rf_gpu_align(size_t bytes)
{
    return (bytes + RF_GPU_ALIGNMENT - 1) / RF_GPU_ALIGNMENT * RF_GPU_ALIGNMENT;
}

#endif
