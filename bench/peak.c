/* What this process's cores can do at best, all at once: float32 multiply-adds on registers, and an
 * update in place of far more memory than the caches hold. Built for the host's own CPU, with
 * contraction into FMAs. Prints one JSON object. */
#include <float.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

/* There must be enough independent sums to hide an FMA's latency, and a register for each. */
#if defined(__AVX512F__)
enum {
    LANES = 16,
    SUMS = 24
};
#elif defined(__AVX__)
enum {
    LANES = 8,
    SUMS = 12
};
#elif defined(__aarch64__)
enum {
    LANES = 4,
    SUMS = 24
};
#else
enum {
    LANES = 4,
    SUMS = 12
};
#endif

#define ITERATIONS 5000000 /* about 10 ms, so that some trial goes undisturbed */
#define FMA_TRIALS 20
#define STREAMS 4 /* for each core: a single one leaves the prefetchers short of work */
#define STREAM_BYTES ((size_t)64 << 20)
#define STREAM_VECTORS (STREAM_BYTES / sizeof(vector))
#define MEMORY_TRIALS 8

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

/* Volatile, so that the compiler can neither fold the work nor drop it. */
static volatile float half = 0.5F;
static _Thread_local volatile float result;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void multiply_add(void)
{
    const vector factor = half + (vector){ 0 };
    vector sums[SUMS];
    for (int s = 0; s < SUMS; s++)
        sums[s] = factor * half;
    for (int i = 0; i < ITERATIONS; i++) {
#pragma GCC unroll 24
        for (int s = 0; s < SUMS; s++)
            sums[s] = sums[s] * factor + factor;
    }
    for (int s = 0; s < SUMS; s++)
        for (int lane = 0; lane < LANES; lane++)
            result += sums[s][lane];
}

static void update(vector *streams)
{
    const float increment = half;
    for (size_t i = 0; i < STREAM_VECTORS; i++)
        for (size_t s = 0; s < STREAMS; s++)
            streams[s * STREAM_VECTORS + i] += increment;
}

/* The shortest time in which every core updates its share of `memory` or, without it, computes. */
static double best_seconds(int cores, int trials, vector *memory)
{
    double best = DBL_MAX;
    for (int trial = 0; trial < trials; trial++) {
        double start = now();
#pragma omp parallel for num_threads(cores) schedule(static, 1)
        for (int core = 0; core < cores; core++) {
            if (memory)
                update(memory + (size_t)core * STREAMS * STREAM_VECTORS);
            else
                multiply_add();
        }
        double seconds = now() - start;
        best = seconds < best ? seconds : best;
    }
    return best;
}

int main(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        perror("cannot count the cores");
        return EXIT_FAILURE;
    }
    int cores = CPU_COUNT(&allowed);
    size_t bytes = (size_t)cores * STREAMS * STREAM_BYTES;
    vector *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        perror("cannot get memory to measure");
        return EXIT_FAILURE;
    }
    madvise(memory, bytes, MADV_HUGEPAGE); /* only a wish */

    double flops = 2.0 * LANES * SUMS * ITERATIONS * cores / best_seconds(cores, FMA_TRIALS, NULL);
    double bandwidth = 2.0 * (double)bytes / best_seconds(cores, MEMORY_TRIALS, memory);
    printf("{\"flops_per_s\": %.4g, \"bytes_per_s\": %.4g}\n", flops, bandwidth);
    return 0;
}
