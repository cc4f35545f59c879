/* Which column an id of a separate category or hash belongs to. */
#ifndef RF_DATA_SEPARATE_H
#define RF_DATA_SEPARATE_H

#include "data/batching/dataset.h"

typedef struct rf_separate_id {
    size_t column;       /* the number of columns, for an id that none of them gives */
    bool is_for_unknown; /* it stands for the column's unknown names */
} rf_separate_id;

rf_separate_id rf_separate_id_of(const rf_input *input, int64_t id);

#endif
