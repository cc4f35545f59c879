/* Allocation. Whatever fails here returns NULL or false and has set the error message, so callers
 * just return RF_ERR_MEMORY. */
#ifndef RF_BASE_MEMORY_H
#define RF_BASE_MEMORY_H

#include <stdlib.h>

#include "base/status.h"

#define RF_ALIGNMENT 64 /* a cache line, and the widest vector */

static inline size_t rf_align(size_t bytes)
{
    return (bytes + RF_ALIGNMENT - 1) / RF_ALIGNMENT * RF_ALIGNMENT;
}

/* Zeroed, and not NULL even for no elements. Release with free(). */
void *rf_alloc(size_t count, size_t size);
char *rf_strdup(const char *text);

/* For tensors: aligned, not zeroed, and in huge pages when large. Release with free(). */
void *rf_alloc_buffer(size_t bytes);

/* A growable array, empty when zeroed. Release `at` with free(). */
#define RF_VECTOR(type)         \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }

/* Appends an element, and yields whether there was memory for it. */
#define RF_PUSH(vector, ...)                                                               \
    (rf_reserve(&(vector).at, &(vector).capacity, (vector).count + 1, sizeof *(vector).at) \
         ? ((vector).at[(vector).count] = (__VA_ARGS__), (vector).count++, true)           \
         : false)

/* `array` points to the pointer to the elements, which may move. */
bool rf_reserve(void *array, size_t *capacity, size_t needed, size_t size);

/* Many small allocations that are released together. Empty when zeroed. */
typedef struct rf_pool {
    struct rf_pool_block *blocks;
    size_t used, capacity; /* of the first block */
} rf_pool;

void *rf_pool_alloc(rf_pool *pool, size_t count, size_t size); /* zeroed */
void *rf_pool_copy(rf_pool *pool, const void *data, size_t count, size_t size);
char *rf_pool_format(rf_pool *pool, const char *format, ...) RF_PRINTF(2, 3);
void rf_pool_release(rf_pool *pool);

/* Takes back all that it gave out, and keeps enough memory to give about as much again. */
void rf_pool_clear(rf_pool *pool);

#endif
