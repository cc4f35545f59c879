/* The simulated GPU works as its table says, and punishes what a real one might. */
#include "device/sim/sim.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/test.h"

#define COUNT 1000 /* floats in each buffer */
#define BYTES (COUNT * sizeof(float))

static const rf_gpu_backend *const sim = &rf_sim_backend;

static rf_gpu *gpu;
static float *host, *device;
static rf_gpu_event *event;
static rf_gpu_faults faults;

typedef struct {
    float *x;
} params;

/* A negative number is a fault. */
RF_GPU_KERNEL(increment, params)
{
    RF_EACH_ELEMENT (i, COUNT)
        if (p->x[i]++ < 0)
            rf_gpu_raise(&block->faults, (rf_gpu_fault){ .index = (int64_t)i });
}

/* Wrong on purpose: the result depends on the order of threads, and on that of blocks. */
RF_GPU_KERNEL(race, params)
{
    RF_EACH_THREAD (t)
        p->x[0] = (float)t;
    RF_EACH_THREAD (t)
        if (t == 0)
            p->x[1] = (float)block->index;
}

static void *allocate(rf_gpu_memory kind, size_t bytes)
{
    void *data = NULL;
    ASSERT_OK(sim->allocate(gpu, kind, bytes, &data));
    return data;
}

static void open_with(const char *settings)
{
    setenv("RANKFLOW_SIM", settings, true);
    ASSERT_OK(sim->open(0, &gpu));
    host = memset(allocate(RF_GPU_PINNED, BYTES), 0, BYTES);
    device = allocate(RF_GPU_EXPORTABLE, BYTES);
    faults = (rf_gpu_faults){ allocate(RF_GPU_PRIVATE, sizeof(int)),
                              allocate(RF_GPU_PINNED, sizeof *faults.report), .site = 7 };
    faults.report->site = 0;
    ASSERT_OK(sim->clear(gpu, faults.raised, sizeof(int)));
    ASSERT_OK(sim->create_event(gpu, true, &event));
}

static void close_gpu(void)
{
    sim->destroy_event(gpu, event);
    sim->release(gpu, RF_GPU_PINNED, host);
    sim->release(gpu, RF_GPU_EXPORTABLE, device);
    sim->release(gpu, RF_GPU_PRIVATE, faults.raised);
    sim->release(gpu, RF_GPU_PINNED, faults.report);
    sim->close(gpu);
}

static void launch(const rf_gpu_kernel *kernel)
{
    ASSERT_OK(sim->launch(gpu, kernel, 3, &(params){ device }, &faults));
}

static void await(rf_gpu_stream stream)
{
    ASSERT_OK(sim->record(gpu, stream, event));
    for (bool is_reached = false; !is_reached;)
        ASSERT_OK(sim->is_reached(gpu, event, &is_reached));
}

static void download(void)
{
    ASSERT_OK(sim->copy(gpu, RF_STREAM_COMPUTE, host, device, BYTES));
    await(RF_STREAM_COMPUTE);
}

static bool all_are(float value)
{
    for (int i = 0; i < COUNT; i++)
        if (host[i] != value)
            return false;
    return true;
}

/* ---- Memory ---- */

START_TEST(memory_starts_as_nans_and_is_out_of_the_hosts_reach)
{
    open_with("");
    download();
    ck_assert(isnan(host[0]) && isnan(host[COUNT - 1]));
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0); /* the system reports the fault that would end this process */
    ck_assert_int_eq(write(ends[1], host, 4), 4);
    ck_assert_int_eq(write(ends[1], device, 4), -1);
    close(ends[0]);
    close(ends[1]);

    float unpinned[4];
    ASSERT_FAILS(sim->copy(gpu, RF_STREAM_UPLOAD, device, unpinned, sizeof unpinned),
                 RF_ERR_ARGUMENT, "nor pinned");
    ASSERT_FAILS(sim->clear(gpu, device, BYTES + 1), RF_ERR_ARGUMENT, "neither on this GPU");
    rf_gpu *other;
    ASSERT_OK(sim->open(1, &other));
    ASSERT_FAILS(sim->clear(other, device, BYTES), RF_ERR_ARGUMENT, "neither on this GPU");
    sim->close(other);
    close_gpu();
}
END_TEST

START_TEST(memory_runs_out)
{
    open_with("memory=10000");
    size_t left, total;
    ASSERT_OK(sim->free_bytes(gpu, &left, &total));
    ck_assert_uint_eq(total - left, BYTES + sizeof(int));
    ASSERT_FAILS(sim->allocate(gpu, RF_GPU_PRIVATE, left + 1, &(void *){ NULL }), RF_ERR_MEMORY,
                 "");
    for (int i = 0; i < 2; i++)
        sim->release(gpu, RF_GPU_PRIVATE, allocate(RF_GPU_PRIVATE, left));
    close_gpu();
}
END_TEST

START_TEST(only_another_process_maps_memory)
{
    open_with("");
    rf_gpu_handle handle;
    void *mapped;
    ASSERT_FAILS(sim->export_memory(gpu, faults.raised, &handle), RF_ERR_ARGUMENT, "exportable");
    ASSERT_OK(sim->export_memory(gpu, device, &handle));
    ASSERT_FAILS(sim->map(gpu, &handle, &mapped), RF_ERR_UNSUPPORTED, "no access");
    pid_t child = fork();
    if (child == 0)
        _exit(sim->map(gpu, &handle, &mapped) || sim->clear(gpu, mapped, BYTES) ||
              sim->finish(gpu));
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    launch(&increment);
    download();
    ck_assert(all_are(1));
    close_gpu();
}
END_TEST

/* ---- Order ---- */

/* Uploads, computes and downloads on three streams, without the wait `lost` if that is one. */
static bool pipeline_works(int seed, rf_gpu_stream lost)
{
    char settings[32];
    snprintf(settings, sizeof settings, "seed=%d", seed);
    open_with(settings);
    ASSERT_OK(sim->copy(gpu, RF_STREAM_UPLOAD, device, host, BYTES));
    ASSERT_OK(sim->record(gpu, RF_STREAM_UPLOAD, event));
    if (lost != RF_STREAM_COMPUTE)
        ASSERT_OK(sim->wait(gpu, RF_STREAM_COMPUTE, event));
    launch(&increment);
    ASSERT_OK(sim->record(gpu, RF_STREAM_COMPUTE, event));
    if (lost != RF_STREAM_DOWNLOAD)
        ASSERT_OK(sim->wait(gpu, RF_STREAM_DOWNLOAD, event));
    ASSERT_OK(sim->copy(gpu, RF_STREAM_DOWNLOAD, host, device, BYTES));
    ck_assert(all_are(0)); /* nothing runs until it is needed */
    await(RF_STREAM_DOWNLOAD);
    bool works = all_are(1);
    ASSERT_OK(sim->finish(gpu));
    close_gpu();
    return works;
}

START_TEST(a_missing_wait_shows)
{
    int right = 0, without_first = 0, without_second = 0;
    for (int seed = 0; seed < 20; seed++) {
        right += pipeline_works(seed, RF_STREAMS);
        without_first += pipeline_works(seed, RF_STREAM_COMPUTE);
        without_second += pipeline_works(seed, RF_STREAM_DOWNLOAD);
    }
    ck_assert_int_eq(right, 20);
    ck_assert_int_le(without_first, 5);
    ck_assert_int_le(without_second, 5);
}
END_TEST

START_TEST(a_race_in_a_kernel_shows)
{
    open_with("");
    launch(&race);
    download();
    const float first[] = { host[0], host[1] };
    bool threads_differ = false, blocks_differ = false;
    for (int i = 0; i < 16; i++) {
        launch(&race);
        download();
        threads_differ |= host[0] != first[0];
        blocks_differ |= host[1] != first[1];
    }
    ck_assert(threads_differ && blocks_differ);
    close_gpu();
}
END_TEST

START_TEST(a_graph_runs_only_when_replayed)
{
    open_with("");
    ASSERT_OK(sim->clear(gpu, device, BYTES));
    rf_gpu_graph *graph;
    ASSERT_OK(sim->begin_graph(gpu));
    launch(&increment);
    launch(&increment);
    ASSERT_FAILS(sim->record(gpu, RF_STREAM_COMPUTE, event), RF_ERR_STATE, "a graph holds only");
    ASSERT_FAILS(sim->copy(gpu, RF_STREAM_UPLOAD, device, host, BYTES), RF_ERR_STATE,
                 "a graph holds only");
    ASSERT_OK(sim->end_graph(gpu, &graph));
    for (int i = 0; i < 3; i++)
        ASSERT_OK(sim->replay(gpu, graph));
    download();
    ck_assert(all_are(6));
    sim->destroy_graph(gpu, graph);
    close_gpu();
}
END_TEST

/* ---- Failures ---- */

START_TEST(the_first_fault_is_kept_and_stops_updates)
{
    open_with("");
    host[613] = -2;
    ASSERT_OK(sim->copy(gpu, RF_STREAM_COMPUTE, device, host, BYTES));
    launch(&increment);
    faults.site++;
    launch(&increment);
    faults.updates = true;
    launch(&increment);
    download();
    ck_assert(faults.report->site == 7 && faults.report->fault.index == 613 && host[0] == 2);
    close_gpu();
}
END_TEST

START_TEST(a_lost_gpu_stays_lost)
{
    open_with("fail_after=1");
    launch(&increment);
    ASSERT_OK(sim->finish(gpu));
    launch(&increment);
    ASSERT_FAILS(sim->finish(gpu), RF_ERR_STATE, "has failed");
    ASSERT_FAILS(sim->clear(gpu, device, BYTES), RF_ERR_STATE, "has failed");
    close_gpu();
}
END_TEST

START_TEST(settings_are_checked)
{
    int count;
    setenv("RANKFLOW_SIM", "seed=1,gpus=3", true);
    ASSERT_OK(sim->count(&count));
    ck_assert_int_eq(count, 3);
    setenv("RANKFLOW_SIM", "gpus=0", true);
    ASSERT_FAILS(sim->count(&count), RF_ERR_UNSUPPORTED, "no GPU");
    const char *const wrong[] = { "cards=1", "gpus", "gpus=two", "gpus=2x" };
    for (int i = 0; i < LENGTH(wrong); i++) {
        setenv("RANKFLOW_SIM", wrong[i], true);
        ASSERT_FAILS(sim->count(&count), RF_ERR_ARGUMENT, wrong[i]);
    }
}
END_TEST

/* ---- Routines ---- */

START_TEST(products_round_their_operands_as_tensor_cores_do)
{
    open_with("");
    const float rounded[] = {
        [RF_PRECISION_FLOAT32] = 1 + 0x1p-7F + 0x1p-10F + 0x1p-20F,
        [RF_PRECISION_TF32] = 1 + 0x1p-7F + 0x1p-10F,
        [RF_PRECISION_BFLOAT16] = 1 + 0x1p-7F,
    };
    const rf_gpu_routine_spec spec = { RF_ROUTINE_PRODUCT, RF_FLOAT32, (rf_precision)_i,
                                       sizeof(float),
                                       .product = { .batch = 1, .m = 1, .n = 1, .k = 1 } };
    rf_gpu_routine *routine;
    size_t bytes;
    ASSERT_OK(sim->prepare_routine(gpu, &spec, &routine, &bytes));
    void *workspace = allocate(RF_GPU_PRIVATE, bytes + 1);
    host[0] = rounded[RF_PRECISION_FLOAT32];
    host[1] = 2;
    ASSERT_OK(sim->copy(gpu, RF_STREAM_COMPUTE, device, host, BYTES));
    ASSERT_OK(sim->run_routine(
        gpu, routine, &(rf_gpu_operands){ device, device + 1, NULL, device + 2, workspace }));
    download();
    ck_assert_float_eq(host[2], 2 * rounded[_i]);
    sim->release_routine(gpu, routine);
    sim->release(gpu, RF_GPU_PRIVATE, workspace);
    close_gpu();
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, memory_starts_as_nans_and_is_out_of_the_hosts_reach);
    tcase_add_test(cases, memory_runs_out);
    tcase_add_test(cases, only_another_process_maps_memory);
    tcase_add_test(cases, a_missing_wait_shows);
    tcase_add_test(cases, a_race_in_a_kernel_shows);
    tcase_add_test(cases, a_graph_runs_only_when_replayed);
    tcase_add_test(cases, the_first_fault_is_kept_and_stops_updates);
    tcase_add_test(cases, a_lost_gpu_stays_lost);
    tcase_add_test(cases, settings_are_checked);
    tcase_add_loop_test(cases, products_round_their_operands_as_tensor_cores_do, 0, 3);
}
