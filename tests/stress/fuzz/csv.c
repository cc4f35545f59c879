/* The first byte picks the options, and the rest is the file. */
#include "data/dataset.h"
#include "data/source.h"
#include "fuzz.h"

#define NAMES(...)                                                                    \
    {                                                                                 \
        (const char *[]){ __VA_ARGS__ }, RF_LENGTH(((const char *[]){ __VA_ARGS__ })) \
    }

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
    const char *path = file_of(data + 1, size - 1);
    rf_file_format format = RF_FORMAT_OTHER;
    if (accepted(rf_file_format_of(path, NULL, &format)) && format != RF_FORMAT_OTHER)
        return -1;

    bool fills = data[0] & 32;
    rf_input_files inputs[] = {
        { .spec = { "x", RF_INPUT_NUMBER, NAMES("a", "b"), .fills_means = fills } },
        { .spec = { "c", RF_INPUT_CATEGORY, .fill = fills ? "?" : NULL } },
        { .spec = { "d", data[0] & 64 ? RF_INPUT_HASH : RF_INPUT_INTEGER, .buckets = 7 } },
    };
    for (size_t i = 0; i < RF_LENGTH(inputs); i++)
        inputs[i].patterns[RF_TRAINING] = (rf_names){ &path, 1 };
    const rf_dataset_options options = {
        .inputs = inputs,
        .n_inputs = data[0] & 128 ? 1 : RF_LENGTH(inputs),
        .csv = options_from(data[0]),
        .largest_batch = 1,
    };
    rf_dataset dataset;
    if (accepted(rf_dataset_open(&options, &dataset))) {
        rf_span last = { { 0, dataset.examples[RF_TRAINING] - 1 }, 1 };
        FUZZ_REQUIRE(rf_dataset_read(&dataset, RF_TRAINING, last) == RF_OK);
    }
    rf_dataset_close(&dataset);
    return 0;
}
