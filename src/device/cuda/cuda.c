/* The CUDA plug-in's entry: finding the driver and the cards, and the table. */
#include <stdlib.h>
#include <string.h>

#include "device/cuda/state.h"

/* CUDA's versions are 1000 * major + 10 * minor. Any driver of our major version will do. */
#define MAJOR(version) ((int)(version) / 1000)
#define MINOR(version) ((int)(version) % 1000 / 10)
#define OUR_MAJOR MAJOR(CUDART_VERSION)
#define AMPERE 8

static const rf_gpu_backend backend;

/* ---- The machine ---- */

static rf_status explain_no_cards(cudaError_t result)
{
    int driver = 0;
    (void)cudaDriverGetVersion(&driver);
    (void)cudaGetLastError();
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (result == cudaErrorStubLibrary)
        return rf_cuda_error(RF_ERR_UNSUPPORTED,
                             "libcuda.so.1 is the toolkit's stub, and no driver; take its stubs "
                             "folder out of LD_LIBRARY_PATH");
    if (result == cudaErrorInsufficientDriver && !driver)
        return rf_cuda_error(RF_ERR_UNSUPPORTED,
                             "there is no NVIDIA driver (libcuda.so.1); install one for CUDA %d, "
                             "start a container with its GPUs, or use the device cpu",
                             OUR_MAJOR);
    if (result == cudaErrorInsufficientDriver)
        return rf_cuda_error(RF_ERR_UNSUPPORTED,
                             "the NVIDIA driver is for CUDA %d.%d, but rankflow was built with "
                             "%d.%d; update the driver, or build with an older CUDA, from 12 on",
                             MAJOR(driver), MINOR(driver), OUR_MAJOR, MINOR(CUDART_VERSION));
    if (result == cudaErrorNoDevice && visible)
        return rf_cuda_error(RF_ERR_UNSUPPORTED,
                             "there is no GPU with CUDA_VISIBLE_DEVICES=\"%s\"; name one that "
                             "nvidia-smi -L lists, or ask the batch system for one",
                             visible);
    if (result == cudaErrorNoDevice)
        return rf_cuda_error(RF_ERR_UNSUPPORTED,
                             "the NVIDIA driver finds no GPU; ask the batch system for one, as "
                             "with Slurm's --gpus, or use the device cpu");
    return rf_cuda_error(RF_ERR_UNSUPPORTED, "CUDA cannot start: %s (%s); %s",
                         cudaGetErrorString(result), cudaGetErrorName(result),
                         result == cudaErrorSystemDriverMismatch
                             ? "the driver was updated since its module loaded, so reboot the host"
                             : "check the driver with nvidia-smi");
}

/* The runtime applies CUDA_VISIBLE_DEVICES. */
static rf_status count(int *out)
{
    cudaError_t result = cudaGetDeviceCount(out);
    if (result != cudaSuccess || *out == 0)
        return explain_no_cards(result ? result : cudaErrorNoDevice);
    /* The loader has checked the others' versions, but cuDNN has one file name for every CUDA. */
    int theirs = MAJOR(cudnnGetCudartVersion());
    if (theirs != OUR_MAJOR)
        return rf_cuda_error(RF_ERR_UNSUPPORTED,
                             "libcudnn.so.%d is for CUDA %d, but rankflow was built with CUDA %d; "
                             "put the cuDNN for that first on LD_LIBRARY_PATH",
                             CUDNN_MAJOR, theirs, OUR_MAJOR);
    return RF_OK;
}

static rf_short_text describe(void)
{
    int driver = 0, runtime = CUDART_VERSION;
    (void)cudaDriverGetVersion(&driver);
    (void)cudaRuntimeGetVersion(&runtime);
    (void)cudaGetLastError();
    size_t cublas = cublasLtGetVersion(), cudnn = cudnnGetVersion();
    rf_short_text text;
    int used = driver ? snprintf(text.text, sizeof text.text, "a driver for CUDA %d.%d",
                                 MAJOR(driver), MINOR(driver))
                      : snprintf(text.text, sizeof text.text, "no driver");
    snprintf(text.text + used, sizeof text.text - (size_t)used,
             ", runtime %d.%d, cuBLASLt %zu.%zu.%zu, cuDNN %zu.%zu.%zu", MAJOR(runtime),
             MINOR(runtime), cublas / 10000, cublas / 100 % 100, cublas % 100, cudnn / 10000,
             cudnn / 100 % 100, cudnn % 100);
    return text;
}

/* As nvidia-smi -L writes a whole card's. */
static void write_uuid(const cudaUUID_t *uuid, rf_gpu_info *out)
{
    size_t used = (size_t)snprintf(out->id, sizeof out->id, "GPU");
    for (size_t i = 0; i < sizeof uuid->bytes; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        used += (size_t)snprintf(out->id + used, sizeof out->id - used, "%s%02x",
                                 starts_group ? "-" : "", (unsigned char)uuid->bytes[i]);
    }
}

/* These calls make no context, which would take memory on a card that is another rank's. */
static rf_status inspect(int index, rf_gpu_info *out)
{
    const rf_gpu gpu = { &backend, index, { "unknown" } };
    int cards;
    RF_TRY(count(&cards));
    struct cudaDeviceProp card;
    RF_TRY(rf_cuda_check(&gpu, cudaGetDeviceProperties(&card, index), "be found"));
    *out = (rf_gpu_info){ .memory = card.totalGlobalMem };
    snprintf(out->name, sizeof out->name, "%.*s", (int)sizeof out->name - 1, card.name);
    write_uuid(&card.uuid, out);
    for (int other = 0; other < RF_MIN(cards, 64); other++) {
        int reaches = 0;
        if (other != index)
            RF_TRY(rf_cuda_check(&gpu, cudaDeviceCanAccessPeer(&reaches, index, other),
                                 "list its peers"));
        out->peers |= (uint64_t)(reaches != 0) << other;
    }
    return RF_OK;
}

/* ---- A card ---- */

static void close_gpu(rf_gpu *gpu)
{
    rf_cuda *cuda = (rf_cuda *)gpu;
    rf_cuda_lock();
    for (int i = 0; i < RF_STREAMS && cuda->streams[i]; i++)
        RF_CUDA_TIDY(gpu, cudaStreamSynchronize(cuda->streams[i]));
    if (cuda->cudnn)
        cudnnDestroy(cuda->cudnn);
    if (cuda->cublas)
        cublasLtDestroy(cuda->cublas);
    for (int i = 0; i < RF_STREAMS && cuda->streams[i]; i++)
        RF_CUDA_TIDY(gpu, cudaStreamDestroy(cuda->streams[i]));
    if (cuda->capture)
        RF_CUDA_TIDY(gpu, cudaStreamDestroy(cuda->capture));
    rf_cuda_unlock();
    free(cuda);
}

/* It waits for no other, not even for the default stream of a program that uses CUDA itself. */
static rf_status create_stream(rf_gpu *gpu, cudaStream_t *out)
{
    return rf_cuda_check(gpu, cudaStreamCreateWithFlags(out, cudaStreamNonBlocking),
                         "create a stream");
}

static rf_status start(rf_cuda *cuda)
{
    rf_gpu *gpu = &cuda->gpu;
    struct cudaDeviceProp card;
    RF_TRY(rf_cuda_check(gpu, cudaGetDeviceProperties(&card, gpu->index), "be found"));
    snprintf(gpu->name.text, sizeof gpu->name.text, "%.*s", (int)sizeof gpu->name.text - 1,
             card.name);
    if (card.major < AMPERE)
        return rf_cuda_error(RF_ERR_UNSUPPORTED,
                             "GPU %d (%s) has compute capability %d.%d, expected 8.0 (Ampere) or "
                             "later; choose another with CUDA_VISIBLE_DEVICES, or use the device "
                             "cpu",
                             gpu->index, gpu->name.text, card.major, card.minor);
    RF_TRY(rf_cuda_check(gpu, cudaSetDevice(gpu->index), "be used"));
    RF_TRY(rf_cuda_check_kernels(gpu));
    for (int i = 0; i < RF_STREAMS; i++)
        RF_TRY(create_stream(gpu, &cuda->streams[i]));
    cuda->work = cuda->streams[RF_STREAM_COMPUTE];
    return create_stream(gpu, &cuda->capture);
}

static rf_status open_gpu(int index, rf_gpu **out)
{
    int cards;
    RF_TRY(count(&cards));
    rf_cuda *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return rf_cuda_error(RF_ERR_MEMORY, "out of memory");
    cuda->gpu = (rf_gpu){ &backend, index, .name = { "unknown" } };
    rf_cuda_lock();
    rf_status status = start(cuda);
    rf_cuda_unlock();
    if (status == RF_OK)
        *out = &cuda->gpu;
    else
        close_gpu(&cuda->gpu);
    return status;
}

static const rf_gpu_backend backend = {
    .name = "cuda",
    .is_proven = false,
    .count = count,
    .describe = describe,
    .inspect = inspect,
    .open = open_gpu,
    .close = close_gpu,

    .free_bytes = rf_cuda_free_bytes,
    .allocate = rf_cuda_allocate,
    .release = rf_cuda_release,
    .pin = rf_cuda_pin,
    .unpin = rf_cuda_unpin,
    .export_memory = rf_cuda_export,
    .map = rf_cuda_map,
    .unmap = rf_cuda_unmap,

    .copy = rf_cuda_copy,
    .clear = rf_cuda_clear,
    .launch = rf_cuda_launch,
    .prepare_routine = rf_cuda_prepare_routine,
    .run_routine = rf_cuda_run_routine,
    .release_routine = rf_cuda_release_routine,

    .create_event = rf_cuda_create_event,
    .destroy_event = rf_cuda_destroy_event,
    .record = rf_cuda_record,
    .wait = rf_cuda_wait,
    .is_reached = rf_cuda_is_reached,
    .seconds_between = rf_cuda_seconds_between,
    .finish = rf_cuda_finish,

    .begin_graph = rf_cuda_begin_graph,
    .end_graph = rf_cuda_end_graph,
    .replay = rf_cuda_replay,
    .destroy_graph = rf_cuda_destroy_graph,
};

RF_API rf_gpu_plugin rf_gpu_plugin_open;

rf_status rf_gpu_plugin_open(const char *version, rf_gpu_error_function *error,
                             const rf_gpu_backend **out)
{
    if (strcmp(version, RF_VERSION) != 0)
        return error(RF_ERR_UNSUPPORTED,
                     "the CUDA plug-in is of rankflow %s, not %s; build and install both together",
                     RF_VERSION, version);
    rf_cuda_lock();
    if (!rf_cuda_error)
        rf_cuda_error = error;
    rf_cuda_unlock();
    *out = &backend;
    return RF_OK;
}
