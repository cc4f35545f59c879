/* An ONNX file, parsed and checked: names are unique, and nodes come after their inputs. Whether
 * we can run its nodes is the importer's question. */
#ifndef RF_IMPORT_ONNX_MODEL_H
#define RF_IMPORT_ONNX_MODEL_H

#include "base/file.h"
#include "base/map.h"
#include "import/message_pool.h"
#include "import/onnx/node.h"
#include "tensor/tensor.h"

#define RF_ONNX_NEWEST_OPSET 27
#define RF_ONNX_MAX_NODES 1000000
#define RF_ONNX_MAX_BYTES ((size_t)INT32_MAX) /* protobuf's limit */
#define RF_ONNX_MAX_ATTRIBUTES 64             /* of a node */
#define RF_ONNX_MAX_DEPTH 16                  /* of graphs within nodes */

typedef enum rf_onnx_role {
    RF_ONNX_CONSTANT,
    RF_ONNX_PARAMETER,
    RF_ONNX_STATISTIC, /* a batch norm's running mean or variance */
} rf_onnx_role;

/* Where a name of the main graph gets its value. An input may have a stored default. */
typedef struct rf_onnx_name {
    const RfOx__ValueInfo *input;
    const RfOx__Tensor *stored;
    const RfOx__Node *node;
    rf_onnx_role role;    /* of a stored value */
    const char *variable; /* unless that is a constant: the name, as a graph can hold it */
    bool decides_shapes;  /* an import must know its value */
} rf_onnx_name;

typedef struct rf_onnx_model {
    rf_pool pool;
    rf_message_pool memory;
    RfOx__Model *message;
    RfOx__Graph *graph;
    int64_t opset;
    rf_map names;
    bool is_from_pytorch;
    bool is_in_training_mode; /* some batch norm or dropout is */
    rf_path folder;           /* where its external data is; empty for a model that has no file */
} rf_onnx_model;

/* Whether a file with that path, which may be NULL, and those first bytes is meant as ONNX. */
bool rf_onnx_recognize(const char *path, const void *head, size_t size);

/* `path` is where the bytes came from, or NULL. Errors: RF_ERR_FORMAT, RF_ERR_UNSUPPORTED. */
rf_status rf_onnx_model_parse(const char *path, const void *bytes, size_t size,
                              rf_onnx_model **out);
void rf_onnx_model_destroy(rf_onnx_model *model);

/* The graph in an attribute. The model owns it. */
rf_status rf_onnx_model_subgraph(rf_onnx_model *model, const RfOx__Attribute *attribute,
                                 const RfOx__Graph **out);

/* Whether `path` is, by any link, a file that holds external data of the model. */
bool rf_onnx_has_data_in(rf_onnx_model *model, const char *path);

#endif
