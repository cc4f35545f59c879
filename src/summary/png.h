/* Images as PNG files, compressed by zlib. */
#ifndef RF_SUMMARY_PNG_H
#define RF_SUMMARY_PNG_H

#include "base/memory.h"

/* Rows of bytes. 1 channel is grey, 3 are RGB, and 4 add alpha. */
typedef struct rf_image {
    const uint8_t *pixels;
    size_t height, width, channels;
} rf_image;

/* *bytes lives in `pool`. */
rf_status rf_png_encode(rf_pool *pool, const rf_image *image, uint8_t **bytes, size_t *size);

#endif
