/* Unpacking a compressed file, or one member of a zip archive. */
#ifndef RF_DATA_FORMATS_DECODER_H
#define RF_DATA_FORMATS_DECODER_H

#include "data/formats/open_file.h"
#include "data/names.h"

#define RF_GZIP_MAGIC "\037\213"

typedef struct rf_decoder rf_decoder;

/* For gzip, bzip2, xz, zstd and LZ4. *out is NULL if the file is none of them. Borrows `file`. */
rf_status rf_decoder_open(const rf_open_file *file, rf_decoder **out);

/* The names of a zip archive's members, in `pool`. */
rf_status rf_decoder_list_members(const rf_open_file *file, rf_pool *pool, rf_names *out);

/* For the member at `index` in that list. *offset is where its stored bytes start in the file. */
rf_status rf_decoder_open_member(const rf_open_file *file, size_t index, rf_decoder **out,
                                 int64_t *offset, int64_t *size);

/* *count is less than `size` only at the end, by when every checksum has been compared.
 *
 * Errors: RF_ERR_IO; RF_ERR_FORMAT if the data is damaged, cut short, or followed by anything but
 * zeros. */
rf_status rf_decoder_read(rf_decoder *decoder, void *data, size_t size, size_t *count);

/* How far into the file it has read. */
int64_t rf_decoder_offset(const rf_decoder *decoder);

/* Such as "gzip". */
const char *rf_decoder_format(const rf_decoder *decoder);

void rf_decoder_destroy(rf_decoder *decoder);

#endif
