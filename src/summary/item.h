/* What a summary tensor holds: items end to end, so that merging is concatenation. An item's size
 * follows from shapes alone, as a plan needs; protobuf and PNG are left to the writer. */
#ifndef RF_SUMMARY_ITEM_H
#define RF_SUMMARY_ITEM_H

#include "rankflow/summary.h"
#include "tensor/tensor.h"

#define RF_ITEM_MAGIC 0x53667221U

typedef enum rf_item_kind {
    RF_ITEM_SCALAR,    /* a double */
    RF_ITEM_HISTOGRAM, /* an rf_histogram */
    RF_ITEM_IMAGES,    /* uint8 pixels */
} rf_item_kind;

/* The tag follows it, with a NUL, and then the data. Nothing is aligned. */
typedef struct rf_item_head {
    uint32_t magic, kind;
    uint32_t tag_size;
    int32_t images, height, width, channels;
} rf_item_head;

/* SIZE_MAX for a head that makes no sense. */
size_t rf_item_data_bytes(const rf_item_head *head);

/* Refuses a tag that is empty, very long, or not UTF-8, which would spoil its whole event. */
rf_status rf_tag_check(const char *tag);

/* Whether rf_summary_image() takes such a tensor. */
bool rf_is_image_batch(const rf_tensor *tensor);

#endif
