/* The first byte picks the options, and the rest is the file. */
#include "tables.h"

static rf_csv_options options_from(uint8_t bits)
{
    static const char *header[] = { "a", "b", "c", "d" };
    return (rf_csv_options){
        .delimiter = bits & 1 ? ";" : NULL,
        .skip_footer = bits & 1 ? 2 : 0,
        .footer_is_inherited = bits & 2,
        .keeps_empty_rows = bits & 4,
        .decimal = bits & 2 ? ',' : 0,
        .thousands = bits & 4 ? ' ' : 0,
        .encoding = bits & 8 ? "ISO-8859-2" : NULL,
        .header = { header, bits & 16 ? RF_LENGTH(header) : 0 },
    };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return -1;
    bool fills = data[0] & 32;
    rf_input_files inputs[] = {
        { .spec = { "x", RF_INPUT_NUMBER, NAMES("a", "b"), .fills_means = fills } },
        { .spec = { "c", RF_INPUT_CATEGORY, .fill = fills ? "?" : NULL } },
        { .spec = { "d", data[0] & 64 ? RF_INPUT_HASH : RF_INPUT_INTEGER, .buckets = 7 } },
    };
    return read_table(&rf_csv_format, data + 1, size - 1, inputs,
                      data[0] & 128 ? 1 : RF_LENGTH(inputs), options_from(data[0]));
}
