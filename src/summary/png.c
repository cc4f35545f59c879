#include "summary/png.h"

#include <string.h>
#include <zlib.h>

#define SIGNATURE "\x89PNG\r\n\x1a\n"
#define CHUNK_HEAD 8   /* its length and its type */
#define FRAME_BYTES 64 /* more than the signature and three chunks take, apart from the pixels */

static uint8_t *put_number(uint8_t *out, size_t value)
{
    for (int shift = 24; shift >= 0; shift -= 8)
        *out++ = (uint8_t)(value >> shift);
    return out;
}

/* Completes a chunk whose `size` bytes of data are in place, and returns its end. */
static uint8_t *close_chunk(uint8_t *chunk, const char type[4], size_t size)
{
    uint8_t *checked = memcpy(put_number(chunk, size), type, 4);
    return put_number(checked + 4 + size, crc32_z(0, checked, 4 + size));
}

static uint8_t *put_header(uint8_t *chunk, const rf_image *image)
{
    static const uint8_t color_types[] = { [1] = 0, [3] = 2, [4] = 6 };
    const uint8_t format[] = { 8, color_types[image->channels], 0, 0, 0 };
    uint8_t *end = put_number(put_number(chunk + CHUNK_HEAD, image->width), image->height);
    end = mempcpy(end, format, sizeof format);
    return close_chunk(chunk, "IHDR", (size_t)(end - chunk) - CHUNK_HEAD);
}

rf_status rf_png_encode(rf_pool *pool, const rf_image *image, uint8_t **bytes, size_t *size)
{
    /* Each row starts with its filter, of which 0 is none. */
    size_t row_bytes = image->width * image->channels, raw_size = image->height * (1 + row_bytes);
    uLongf packed_size = compressBound(raw_size);
    uint8_t *raw = rf_pool_alloc(pool, raw_size, 1);
    uint8_t *file = rf_pool_alloc(pool, FRAME_BYTES + packed_size, 1);
    if (!raw || !file)
        return RF_ERR_MEMORY;
    for (size_t row = 0; row < image->height; row++)
        memcpy(raw + row * (1 + row_bytes) + 1, image->pixels + row * row_bytes, row_bytes);

    uint8_t *chunk = put_header(mempcpy(file, SIGNATURE, sizeof SIGNATURE - 1), image);
    if (compress(chunk + CHUNK_HEAD, &packed_size, raw, raw_size) != Z_OK)
        return rf_error(RF_ERR_MEMORY, "out of memory for compressing an image");
    chunk = close_chunk(chunk, "IDAT", packed_size);
    *size = (size_t)(close_chunk(chunk, "IEND", 0) - file);
    *bytes = file;
    return RF_OK;
}
