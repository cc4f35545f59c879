/* The simulated GPU's streams: queues of commands, which run as late as the events allow. */
#include <string.h>

#include "base/clock.h"
#include "device/sim/state.h"

struct rf_gpu_event {
    rf_gpu_stream stream;
    uint64_t position; /* reached once its stream has done so many commands */
    double reached_at;
};

struct rf_gpu_graph {
    rf_sim_commands commands;
    uint64_t count;
};

typedef struct {
    enum {
        COPY,
        CLEAR,
        LAUNCH,
        ROUTINE,
        RECORD,
        WAIT
    } kind;
    size_t params_bytes; /* that follow, aligned */
    union {
        struct {
            void *to;
            const void *from;
            size_t bytes;
        } copy;
        struct {
            const rf_gpu_kernel *kernel;
            size_t blocks;
            rf_gpu_faults faults;
        } launch;
        struct {
            const rf_gpu_routine *prepared;
            rf_gpu_operands operands;
        } routine;
        rf_gpu_event *recorded;
        rf_gpu_event awaited; /* as it was */
    };
} command;

/* SplitMix64. */
static uint64_t next_random(rf_sim *sim)
{
    uint64_t x = sim->random += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* ---- Running ---- */

static void run_until(rf_sim *sim, rf_gpu_stream stream, uint64_t position);

static void run_kernel(rf_sim *sim, const command *c)
{
    if (sim->kernels_run++ == sim->settings.fail_after) {
        rf_failure_keep(&sim->lost, rf_error(RF_ERR_STATE, "the simulated GPU has failed"));
        return;
    }
    uint64_t random = next_random(sim);
    rf_gpu_block block = { 0, c->launch.blocks, c->launch.faults,
                           (int)(random / 2 % RF_BLOCK_THREADS) };
    for (size_t i = 0; i < block.count; i++) {
        block.index = random % 2 ? i : block.count - 1 - i;
        c->launch.kernel->simulate(c + 1, &block);
    }
}

static void run_command(rf_sim *sim, const command *c)
{
    switch (c->kind) {
    case COPY:
        memcpy(c->copy.to, c->copy.from, c->copy.bytes);
        break;
    case CLEAR:
        memset(c->copy.to, 0, c->copy.bytes);
        break;
    case LAUNCH:
        run_kernel(sim, c);
        break;
    case ROUTINE:
        rf_failure_keep(&sim->lost, rf_sim_compute(c->routine.prepared, &c->routine.operands));
        break;
    case RECORD:
        c->recorded->reached_at = rf_now();
        break;
    case WAIT:
        run_until(sim, c->awaited.stream, c->awaited.position);
    }
}

/* A wait is only ever for what was queued before it, so this never reenters a stream. */
static void run_until(rf_sim *sim, rf_gpu_stream stream, uint64_t position)
{
    rf_sim_stream *s = &sim->streams[stream];
    for (; s->done < position && sim->lost.status == RF_OK; s->done++) {
        const command *c = (const command *)(s->commands.at + s->next);
        run_command(sim, c);
        s->next += sizeof *c + c->params_bytes;
        if (s->next == s->commands.count)
            s->next = s->commands.count = 0;
    }
}

/* One time in four, a stream first does all that it can. */
static void run_for(rf_sim *sim, rf_gpu_stream stream, uint64_t position)
{
    uint64_t eager = next_random(sim) % (4 * (uint64_t)RF_STREAMS);
    rf_sim_expose(sim, true);
    if (eager < RF_STREAMS)
        run_until(sim, (rf_gpu_stream)eager, sim->streams[eager].queued);
    run_until(sim, stream, position);
    rf_sim_expose(sim, false);
}

rf_status rf_sim_is_reached(rf_gpu *gpu, rf_gpu_event *event, bool *out)
{
    rf_sim *sim = (rf_sim *)gpu;
    rf_sim_lock();
    const rf_sim_stream *s = &sim->streams[event->stream];
    if (s->done < event->position && next_random(sim) % 2)
        run_for(sim, event->stream, event->position);
    *out = s->done >= event->position;
    rf_status status = rf_failure_raise(&sim->lost);
    rf_sim_unlock();
    return status;
}

rf_status rf_sim_finish(rf_gpu *gpu)
{
    rf_sim *sim = (rf_sim *)gpu;
    rf_sim_lock();
    for (rf_gpu_stream stream = 0; stream < RF_STREAMS; stream++)
        if (sim->streams[stream].commands.count)
            run_for(sim, stream, sim->streams[stream].queued);
    rf_status status = rf_failure_raise(&sim->lost);
    rf_sim_unlock();
    return status;
}

/* ---- Queueing ---- */

static char *extend(rf_sim_commands *commands, size_t bytes)
{
    if (!rf_reserve(&commands->at, &commands->capacity, commands->count + bytes, 1))
        return NULL;
    commands->count += bytes;
    return commands->at + commands->count - bytes;
}

/* Refuses what a real GPU would do wrongly, or only by waiting. */
static rf_status check(const rf_sim *sim, rf_gpu_stream stream, const command *c)
{
    RF_TRY(rf_failure_raise(&sim->lost));
    if (sim->recording && (stream != RF_STREAM_COMPUTE || c->kind == RECORD || c->kind == WAIT))
        return rf_error(RF_ERR_STATE, "a graph holds only work for the compute stream");
    if (c->kind == ROUTINE)
        return rf_sim_check_operands(sim, c->routine.prepared, &c->routine.operands);
    if (c->kind == LAUNCH && (!c->launch.blocks || c->launch.blocks > INT32_MAX))
        return rf_error(RF_ERR_ARGUMENT, "%s has %zu blocks", c->launch.kernel->name,
                        c->launch.blocks);
    if ((c->kind == COPY && !rf_sim_reaches(sim, c->copy.from, c->copy.bytes)) ||
        ((c->kind == COPY || c->kind == CLEAR) && !rf_sim_reaches(sim, c->copy.to, c->copy.bytes)))
        return rf_error(RF_ERR_ARGUMENT, "%zu bytes are neither on this GPU nor pinned",
                        c->copy.bytes);
    return RF_OK;
}

static rf_status append(rf_sim *sim, rf_gpu_stream stream, command c, const void *params)
{
    RF_TRY(check(sim, stream, &c));
    if ((c.kind == COPY && sim->copies++ == sim->settings.lose_copy) ||
        (c.kind == WAIT && sim->waits++ == sim->settings.lose_wait))
        return RF_OK;
    rf_sim_stream *s = &sim->streams[stream];
    size_t bytes = c.params_bytes;
    c.params_bytes = (bytes + _Alignof(command) - 1) / _Alignof(command) * _Alignof(command);
    char *room = extend(sim->recording ? &sim->recording->commands : &s->commands,
                        sizeof c + c.params_bytes);
    if (!room)
        return RF_ERR_MEMORY;
    memcpy(room, &c, sizeof c);
    if (params)
        memcpy(room + sizeof c, params, bytes);
    ++*(sim->recording ? &sim->recording->count : &s->queued);
    if (c.kind == RECORD)
        *c.recorded = (rf_gpu_event){ stream, s->queued, 0 };
    return RF_OK;
}

static rf_status queue(rf_gpu *gpu, rf_gpu_stream stream, command c, const void *params)
{
    rf_sim_lock();
    rf_status status = append((rf_sim *)gpu, stream, c, params);
    rf_sim_unlock();
    return status;
}

rf_status rf_sim_copy(rf_gpu *gpu, rf_gpu_stream stream, void *to, const void *from, size_t bytes)
{
    return bytes ? queue(gpu, stream, (command){ COPY, .copy = { to, from, bytes } }, NULL) : RF_OK;
}

rf_status rf_sim_clear(rf_gpu *gpu, void *data, size_t bytes)
{
    const command c = { CLEAR, .copy = { data, NULL, bytes } };
    return bytes ? queue(gpu, RF_STREAM_COMPUTE, c, NULL) : RF_OK;
}

rf_status rf_sim_launch(rf_gpu *gpu, const rf_gpu_kernel *kernel, size_t blocks, const void *params,
                        const rf_gpu_faults *faults)
{
    const command c = { LAUNCH, kernel->params_size, .launch = { kernel, blocks, *faults } };
    return queue(gpu, RF_STREAM_COMPUTE, c, params);
}

rf_status rf_sim_run_routine(rf_gpu *gpu, const rf_gpu_routine *routine,
                             const rf_gpu_operands *operands)
{
    const command c = { ROUTINE, .routine = { routine, *operands } };
    return queue(gpu, RF_STREAM_COMPUTE, c, NULL);
}

/* ---- Events ---- */

rf_status rf_sim_create_event(rf_gpu *gpu, bool is_timed, rf_gpu_event **out)
{
    (void)gpu;
    (void)is_timed;
    *out = rf_alloc(1, sizeof **out);
    return *out ? RF_OK : RF_ERR_MEMORY;
}

void rf_sim_destroy_event(rf_gpu *gpu, rf_gpu_event *event)
{
    rf_sim *sim = (rf_sim *)gpu;
    rf_sim_lock();
    if (sim->streams[event->stream].done < event->position) /* its record still points to it */
        run_for(sim, event->stream, event->position);
    rf_sim_unlock();
    free(event);
}

rf_status rf_sim_record(rf_gpu *gpu, rf_gpu_stream stream, rf_gpu_event *event)
{
    return queue(gpu, stream, (command){ RECORD, .recorded = event }, NULL);
}

rf_status rf_sim_wait(rf_gpu *gpu, rf_gpu_stream stream, rf_gpu_event *event)
{
    const command c = { WAIT, .awaited = { event->stream, event->position, 0 } };
    return queue(gpu, stream, c, NULL);
}

rf_status rf_sim_seconds_between(rf_gpu *gpu, rf_gpu_event *from, rf_gpu_event *to, double *out)
{
    (void)gpu;
    if (from->reached_at == 0 || to->reached_at == 0)
        return rf_error(RF_ERR_STATE, "an event has not been reached");
    *out = to->reached_at - from->reached_at;
    return RF_OK;
}

/* ---- Graphs ---- */

rf_status rf_sim_begin_graph(rf_gpu *gpu)
{
    rf_sim *sim = (rf_sim *)gpu;
    sim->recording = rf_alloc(1, sizeof *sim->recording);
    return sim->recording ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_sim_end_graph(rf_gpu *gpu, rf_gpu_graph **out)
{
    rf_sim *sim = (rf_sim *)gpu;
    *out = sim->recording;
    sim->recording = NULL;
    return RF_OK;
}

rf_status rf_sim_replay(rf_gpu *gpu, rf_gpu_graph *graph)
{
    rf_sim *sim = (rf_sim *)gpu;
    rf_sim_stream *s = &sim->streams[RF_STREAM_COMPUTE];
    rf_sim_lock();
    rf_status status = rf_failure_raise(&sim->lost);
    if (status == RF_OK && graph->count) {
        char *room = extend(&s->commands, graph->commands.count);
        if (room) {
            memcpy(room, graph->commands.at, graph->commands.count);
            s->queued += graph->count;
        }
        status = room ? RF_OK : RF_ERR_MEMORY;
    }
    rf_sim_unlock();
    return status;
}

void rf_sim_destroy_graph(rf_gpu *gpu, rf_gpu_graph *graph)
{
    (void)gpu;
    free(graph->commands.at);
    free(graph);
}
