/* Hands out stretches of a range that grows as needed, each from the tightest gap that fits. */
#ifndef RF_BASE_RANGE_ALLOCATOR_H
#define RF_BASE_RANGE_ALLOCATOR_H

#include <stddef.h>

typedef struct rf_gap {
    size_t offset, bytes;
} rf_gap;

typedef struct rf_gaps {
    rf_gap
        *at; /* by offset, never adjacent. The caller gives it room for one more than are taken. */
    size_t count, end;
} rf_gaps;

/* Returns the offset. Neither function takes 0 bytes. */
size_t rf_gaps_take(rf_gaps *gaps, size_t bytes);
void rf_gaps_give_back(rf_gaps *gaps, rf_gap freed);

#endif
