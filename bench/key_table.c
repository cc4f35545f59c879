/* Compares a key table with a fixed one of as many rows: their memory, and the time of a step that
 * does nothing but look up random rows and update them. It fails if a key table takes more than 1.3
 * times either, with or without keeping its keys in order for eviction. Usage: key_table [ROWS] */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "kernels/cpu/index/id_map.h"
#include "rankflow.h"

#define DIM 64
#define BATCH 26624 /* 26 ids for each of 1,024 examples */
#define TURNS 10
#define STEPS_IN_TURN 10
#define STEPS (TURNS * STEPS_IN_TURN)
#define MOST_RATIO 1.3

typedef struct {
    const char *name;
    bool is_keyed;
    int64_t evict_after;
    rf_graph *g;
    rf_session *session;
    rf_value ids, step;
    uint64_t draws;
    double bytes, seconds[STEPS];
} model;

static double resident_bytes(void)
{
    char line[128] = "", *rest = line;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        exit(EXIT_FAILURE);
    fclose(file);
    (void)strtol(line, &rest, 10);
    return (double)strtol(rest, NULL, 10) * (double)sysconf(_SC_PAGESIZE);
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* On the rows from `first` on, or on random ones if that is negative. Returns its time. */
static double take_step(model *m, int64_t rows, int64_t first)
{
    static int64_t ids[BATCH];
    for (int64_t i = 0; i < BATCH; i++) {
        uint64_t number = first < 0 ? rf_id_hash((int64_t)m->draws++) : (uint64_t)(first + i);
        int64_t row = (int64_t)(number % (uint64_t)rows);
        ids[i] = m->is_keyed ? (int64_t)rf_id_hash(~row) : row;
    }
    const rf_feed feed = { m->ids, rf_tensor_view(RF_INT64, RF_SHAPE(BATCH), ids) };
    double began = cpu_seconds();
    RF_CHECK(rf_session_run(m->session, &feed, 1, &m->step, 1, NULL));
    return cpu_seconds() - began;
}

static void open_full(model *m, int64_t rows)
{
    double before = resident_bytes();
    RF_CHECK(rf_graph_create(&m->g));
    rf_graph *g = m->g;
    rf_initializer start = rf_init_uniform(-0.05, 0.05, 1);
    rf_value table =
        m->is_keyed ? rf_key_table(g, "table", DIM, start,
                                   RF_OPTIONS(rf_key_table_options, .evict_after = m->evict_after))
                    : rf_embedding_table(g, "table", RF_FLOAT32, RF_SHAPE(rows, DIM), start);
    m->ids = rf_placeholder(g, "ids", RF_INT64, RF_SHAPE(BATCH));
    rf_value loss = RF_NONE;
    RF_WITH (rf_scope_training_keys(g))
        loss = rf_square(g, rf_embedding_lookup(g, table, m->ids));
    m->step = rf_optimizer_minimize(rf_optimizer_create(g, "rowwise_adagrad", 0.1), loss, RF_NONE);
    RF_CHECK(rf_session_create(g, RF_OPTIONS(rf_session_options, .threads = 1), &m->session));
    RF_CHECK(rf_session_eval(m->session, rf_global_variables_initializer(g), NULL));
    for (int64_t first = 0; first < rows; first += BATCH)
        take_step(m, rows, first);
    m->bytes = resident_bytes() - before;
}

static void close_model(model *m)
{
    rf_session_destroy(m->session);
    rf_graph_destroy(m->g);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_seconds(model *m)
{
    qsort(m->seconds, STEPS, sizeof *m->seconds, ascending);
    return m->seconds[STEPS / 2];
}

/* The two take turns, so that a change in the machine's speed meets both. */
static bool compare(model *fixed, model *keyed, int64_t rows)
{
    open_full(keyed, rows);
    for (int i = 0; i < 2 * STEPS; i++) {
        int turn = i / STEPS_IN_TURN;
        model *m = turn % 2 ? keyed : fixed;
        m->seconds[turn / 2 * STEPS_IN_TURN + i % STEPS_IN_TURN] = take_step(m, rows, -1);
    }
    close_model(keyed);
    double time = median_seconds(keyed) / median_seconds(fixed),
           bytes = keyed->bytes / fixed->bytes;
    bool is_within = time <= MOST_RATIO && bytes <= MOST_RATIO;
    printf("%-18s %6.2f ms against %6.2f (%.2fx)   %6.0f MiB against %6.0f (%.2fx)   %s\n",
           keyed->name, 1e3 * median_seconds(keyed), 1e3 * median_seconds(fixed), time,
           keyed->bytes / 0x1p20, fixed->bytes / 0x1p20, bytes, is_within ? "within" : "TOO MUCH");
    return is_within;
}

int main(int argc, char **argv)
{
    int64_t rows = argc > 1 ? strtoll(argv[1], NULL, 10) : 10000000;
    if (rows < 1) {
        fputs("usage: key_table [ROWS]\n", stderr);
        return EXIT_FAILURE;
    }
    printf("%lld rows of %d floats, %d ids a step; a key table against a fixed one\n",
           (long long)rows, DIM, BATCH);
    model fixed = { .name = "fixed" };
    open_full(&fixed, rows);
    bool is_within = compare(&fixed, &(model){ "with no limits", .is_keyed = true }, rows);
    is_within &=
        compare(&fixed, &(model){ "with evict_after", true, .evict_after = INT32_MAX }, rows);
    close_model(&fixed);
    return is_within ? EXIT_SUCCESS : EXIT_FAILURE;
}
