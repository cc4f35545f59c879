/* Input queues. A dequeue is a set of placeholders that the session feeds from the queue, so a
 * short last batch is just another feed shape, and no kernel ever waits. */
#include "rankflow/queue.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "graph/graph.h"
#include "kernels/cpu/random/philox.h"

#define DEFAULT_CAPACITY 1024

struct rf_queue {
    rf_queue_options options;
    rf_pool pool;
    rf_tensor *parts; /* by component: one example's dtype and shape, and `capacity` of them */
    size_t n_parts;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    int references;
    size_t head, count; /* a ring */
    uint64_t draws;
    bool closed;
};

typedef struct {
    rf_source source;
    rf_queue *queue;
    size_t batch;
} dequeue;

static char *slot_of(const rf_queue *q, size_t part, size_t position)
{
    size_t slot = (q->head + position) % q->options.capacity;
    return (char *)q->parts[part].data + slot * rf_tensor_bytes(&q->parts[part]);
}

static void release(rf_queue *q)
{
    pthread_mutex_lock(&q->lock);
    bool is_last = --q->references == 0;
    pthread_mutex_unlock(&q->lock);
    if (!is_last)
        return;
    pthread_cond_destroy(&q->changed);
    pthread_mutex_destroy(&q->lock);
    rf_pool_release(&q->pool);
    free(q);
}

static rf_status allocate(rf_queue *q, const rf_queue_component *components)
{
    q->parts = rf_pool_alloc(&q->pool, q->n_parts, sizeof *q->parts);
    if (!q->parts)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < q->n_parts; i++) {
        rf_tensor *part = &q->parts[i];
        *part = (rf_tensor){ components[i].dtype, components[i].shape, part };
        rf_status status = rf_tensor_check(part);
        if (status != RF_OK)
            return rf_error_wrap(status, "component %zu of the queue", i);
        part->data = rf_pool_alloc(&q->pool, q->options.capacity, rf_tensor_bytes(part));
        if (!part->data)
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

rf_status rf_queue_create(const rf_queue_component *components, size_t count,
                          const rf_queue_options *given, rf_queue **out)
{
    RF_REQUIRE(components);
    RF_REQUIRE(out);
    rf_queue_options options;
    RF_TRY(rf_options_read(given, &options, sizeof options));
    options.capacity = options.capacity ? options.capacity : DEFAULT_CAPACITY;
    if (!count)
        return rf_error(RF_ERR_ARGUMENT, "a queue needs at least one component");
    if (options.min_after_dequeue >= options.capacity)
        return rf_error(RF_ERR_ARGUMENT, "min_after_dequeue is %zu, but the capacity is only %zu",
                        options.min_after_dequeue, options.capacity);

    rf_queue *q = rf_alloc(1, sizeof *q);
    if (!q)
        return RF_ERR_MEMORY;
    *q = (rf_queue){ .options = options, .n_parts = count, .references = 1 };
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&q->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&q->lock, NULL);
    rf_status status = allocate(q, components);
    if (status == RF_OK)
        *out = q;
    else
        release(q);
    return status;
}

void rf_queue_close(rf_queue *q)
{
    if (!q)
        return;
    pthread_mutex_lock(&q->lock);
    q->closed = true;
    pthread_cond_broadcast(&q->changed);
    pthread_mutex_unlock(&q->lock);
}

void rf_queue_destroy(rf_queue *q)
{
    rf_queue_close(q);
    if (q)
        release(q);
}

static rf_status check_example(const rf_queue *q, const rf_tensor *example, size_t count)
{
    if (count != q->n_parts)
        return rf_error(RF_ERR_ARGUMENT, "the queue's examples have %zu components, not %zu",
                        q->n_parts, count);
    for (size_t i = 0; i < count; i++) {
        const rf_tensor *want = &q->parts[i], *got = &example[i];
        RF_TRY(rf_tensor_check(got));
        if (got->dtype != want->dtype || !rf_shape_equal(got->shape, want->shape))
            return rf_error(got->dtype != want->dtype ? RF_ERR_TYPE : RF_ERR_SHAPE,
                            "component %zu of the queue is %s %s, not %s %s", i,
                            rf_dtype_name(want->dtype), rf_shape_text(want->shape).text,
                            rf_dtype_name(got->dtype), rf_shape_text(got->shape).text);
    }
    return RF_OK;
}

rf_status rf_queue_push(rf_queue *queue, const rf_tensor *example, size_t count)
{
    RF_REQUIRE(queue);
    RF_REQUIRE(example);
    RF_TRY(check_example(queue, example, count));
    pthread_mutex_lock(&queue->lock);
    while (queue->count == queue->options.capacity && !queue->closed)
        pthread_cond_wait(&queue->changed, &queue->lock);
    bool accepted = !queue->closed;
    for (size_t i = 0; accepted && i < count; i++)
        if (example[i].data)
            memcpy(slot_of(queue, i, queue->count), example[i].data, rf_tensor_bytes(&example[i]));
    queue->count += accepted;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return accepted ? RF_OK : rf_error(RF_ERR_END, "the queue is closed");
}

/* ---- Draining ---- */

static size_t pick(rf_queue *q)
{
    if (!q->options.shuffle)
        return 0;
    uint64_t seed = (uint64_t)q->options.seed, draw = q->draws++;
    uint32_t bits[4];
    rf_philox((uint32_t[4]){ (uint32_t)draw, (uint32_t)(draw >> 32) },
              (uint32_t[2]){ (uint32_t)seed, (uint32_t)(seed >> 32) }, bits);
    return (((uint64_t)bits[0] << 32) | bits[1]) % q->count;
}

static void pop(rf_queue *q, const rf_tensor *batch, size_t row)
{
    size_t position = pick(q);
    for (size_t i = 0; i < q->n_parts; i++) {
        size_t bytes = rf_tensor_bytes(&q->parts[i]);
        memcpy((char *)batch[i].data + row * bytes, slot_of(q, i, position), bytes);
        if (position)
            memcpy(slot_of(q, i, position), slot_of(q, i, 0), bytes);
    }
    q->head = (q->head + 1) % q->options.capacity;
    q->count--;
}

static rf_shape batched(rf_shape example, int64_t rows)
{
    rf_shape shape = { example.rank + 1, { rows } };
    for (int i = 0; i < RF_MIN(example.rank, RF_MAX_RANK - 1); i++)
        shape.dims[i + 1] = example.dims[i];
    return shape;
}

/* Takes a whole batch at once or nothing, so a timeout loses no example. */
static rf_status take(rf_source *source, double deadline, rf_tensor *tensors)
{
    const dequeue *d = (const dequeue *)source;
    rf_queue *q = d->queue;
    size_t wanted = RF_MAX(d->batch, 1);
    struct timespec until = rf_timespec(deadline);

    pthread_mutex_lock(&q->lock);
    int timed_out = 0;
    while (!timed_out && !q->closed && q->count < wanted + q->options.min_after_dequeue)
        timed_out = pthread_cond_timedwait(&q->changed, &q->lock, &until);
    size_t rows = timed_out ? 0 : RF_MIN(wanted, q->count);
    for (size_t row = 0; row < rows; row++)
        pop(q, tensors, row);
    pthread_cond_broadcast(&q->changed);
    pthread_mutex_unlock(&q->lock);

    if (!rows)
        return timed_out ? rf_error(RF_ERR_TIMEOUT, "it was waiting for an input queue")
                         : rf_error(RF_ERR_END, "the input queue is closed and empty");
    for (size_t i = 0; i < q->n_parts; i++) {
        rf_shape shape = q->parts[i].shape;
        tensors[i] =
            (rf_tensor){ q->parts[i].dtype, d->batch ? batched(shape, (int64_t)rows) : shape,
                         tensors[i].data };
    }
    return RF_OK;
}

static void destroy_dequeue(rf_source *source)
{
    release(((dequeue *)source)->queue);
}

static rf_status add_dequeue(rf_graph *g, rf_queue *queue, size_t batch, rf_value *values,
                             size_t count)
{
    if (!queue || !values || count != queue->n_parts)
        return rf_error(RF_ERR_ARGUMENT, "rf_dequeue needs a queue, and a value per component");
    if (batch > queue->options.capacity - queue->options.min_after_dequeue)
        return rf_error(RF_ERR_ARGUMENT,
                        "a queue of capacity %zu that holds back %zu can never give a batch of %zu",
                        queue->options.capacity, queue->options.min_after_dequeue, batch);
    dequeue *d = rf_pool_alloc(&g->pool, 1, sizeof *d);
    rf_node **outputs = rf_pool_alloc(&g->pool, count, sizeof(rf_node *));
    size_t *most_bytes = rf_pool_alloc(&g->pool, count, sizeof *most_bytes);
    if (!d || !outputs || !most_bytes)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const rf_tensor *part = &queue->parts[i];
        most_bytes[i] = RF_MAX(batch, 1) * rf_tensor_bytes(part);
        values[i] = rf_placeholder(g, "dequeue", part->dtype,
                                   batch ? batched(part->shape, RF_UNKNOWN) : part->shape);
        RF_TRY(rf_graph_status(g));
        outputs[i] = g->nodes.at[values[i].node];
    }

    *d = (dequeue){ { { outputs, count }, most_bytes, take, destroy_dequeue }, queue, batch };
    if (!RF_PUSH(g->sources, &d->source))
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        outputs[i]->source = &d->source;
    pthread_mutex_lock(&queue->lock);
    queue->references++;
    pthread_mutex_unlock(&queue->lock);
    return RF_OK;
}

rf_status rf_dequeue(rf_graph *g, rf_queue *queue, size_t batch, rf_value *values, size_t count)
{
    for (size_t i = 0; values && i < count; i++)
        values[i] = RF_NONE;
    if (rf_graph_building(g))
        rf_graph_fail(g, add_dequeue(rf_graph_resolve(g), queue, batch, values, count));
    return rf_graph_status(g);
}
