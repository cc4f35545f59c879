/* RfLSTM and RfGRU, for their GPU kernels and for export. rf_recurrence has the tensors' shapes. */
#ifndef RF_OPS_NN_RECURRENT_H
#define RF_OPS_NN_RECURRENT_H

#include "graph/graph.h"
#include "kernels/common/recurrent.h"

enum rf_recurrent_input {
    RF_RECURRENT_X, /* [batch, length, width]; only its shape is read */
    RF_RECURRENT_PROJECTED,
    RF_RECURRENT_KERNEL,
    RF_RECURRENT_BIAS,
    RF_RECURRENT_MASK, /* optional */
};

enum rf_recurrent_output {
    RF_RECURRENT_SEQUENCE,
    RF_RECURRENT_LAST,
    RF_RECURRENT_PREVIOUS,
    RF_RECURRENT_SAVED,
};

/* Of either op, or of its gradient's. */
rf_recurrence rf_recurrence_of(const rf_kernel_args *args);

#endif
