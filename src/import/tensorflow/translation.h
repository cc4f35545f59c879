/* Most of TensorFlow's ops are ours as they are. These are the others: above all, those of resource
 * variables, which become the one kind of variable that we have. */
#ifndef RF_IMPORT_TENSORFLOW_TRANSLATION_H
#define RF_IMPORT_TENSORFLOW_TRANSLATION_H

#include "graph/op.h"

typedef enum rf_lowering {
    RF_LOWER_PLAINLY,
    RF_LOWER_CONSTANT,
    RF_LOWER_DEFAULT,
    RF_LOWER_VARIABLE,
    RF_LOWER_IDENTITY,
    RF_LOWER_IDENTITY_N,
    RF_LOWER_READ,
    RF_LOWER_GATHER,
    RF_LOWER_SCATTER,
    RF_LOWER_SWITCH,
    RF_LOWER_MERGE,
    RF_LOWER_ASSERT,
    RF_LOWER_IF,
    RF_LOWER_CASE,
    RF_LOWER_WHILE,
    RF_LOWER_ENTER,
    RF_LOWER_EXIT,
    RF_LOWER_LIST_OP,
    RF_LOWER_LIST_LENGTH,
    RF_LOWER_ARRAY,
    RF_LOWER_GRADIENTS,
    RF_LOWER_OPAQUE, /* makes a handle that loops and branches may pass on, and nothing can use */
} rf_lowering;

typedef struct rf_translation {
    const char *from; /* an op; or, with a '*' at the end, how a family's names start */
    const char *to;   /* for a family, how ours start */
    rf_lowering lowering;
    bool is_resource;       /* input 0, or a variable's output, is a handle */
    const char *dtype;      /* our name for the attribute "dtype", if it has another */
    const char *dropped[4]; /* attributes that the lowering sees to, or that change no result */
    const char *order;      /* for a list's op: a digit for each input that ours takes */
} rf_translation;

/* What a file's op becomes; NULL if we lack it or no file may have it. Sets *how in any case. */
const rf_op_def *rf_translate(const char *op, const rf_translation **how);

#endif
