#include "base/trace.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

#define MAX_BYTES ((size_t)64 << 20) /* about 700,000 events; viewers give up on far fewer */

static atomic_bool is_on;
static _Thread_local bool is_main;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    RF_VECTOR(char) bytes;
    size_t taken;
    int64_t lost;
} record;

void rf_trace_switch(bool on)
{
    is_main = on;
    atomic_store(&is_on, on);
}

rf_trace_lane rf_trace_own_lane(void)
{
    if (!atomic_load_explicit(&is_on, memory_order_relaxed))
        return (rf_trace_lane){ RF_UNTRACED, -1 };
    return (rf_trace_lane){ is_main ? RF_TRACE_MAIN : RF_TRACE_BACKGROUND, -1 };
}

static void append(const void *data, size_t size)
{
    memcpy(record.bytes.at + record.bytes.count, data, size);
    record.bytes.count += size;
}

void rf_trace_add(rf_trace_event event, const char *name, const char *op)
{
    size_t name_size = strlen(name) + 1, op_size = strlen(op) + 1;
    pthread_mutex_lock(&lock);
    size_t needed = record.bytes.count + sizeof event + name_size + op_size;
    if (record.lost || needed > MAX_BYTES ||
        !rf_reserve(&record.bytes.at, &record.bytes.capacity, needed, 1)) {
        record.lost++;
    } else {
        append(&event, sizeof event);
        append(name, name_size);
        append(op, op_size);
    }
    pthread_mutex_unlock(&lock);
}

void rf_trace_add_own(rf_trace_kind kind, const char *name, double begin)
{
    rf_trace_lane lane = rf_trace_own_lane();
    if (lane.thread != RF_UNTRACED)
        rf_trace_add((rf_trace_event){ begin, rf_now(), lane, .kind = kind }, name, "");
}

size_t rf_trace_take(void *out, size_t capacity, int64_t *lost)
{
    pthread_mutex_lock(&lock);
    size_t size = RF_MIN(capacity, record.bytes.count - record.taken);
    if (size)
        memcpy(out, record.bytes.at + record.taken, size);
    record.taken += size;
    *lost = record.lost;
    if (record.taken == record.bytes.count) {
        free(record.bytes.at);
        memset(&record, 0, sizeof record);
    }
    pthread_mutex_unlock(&lock);
    return size;
}
