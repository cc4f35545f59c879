/* A config that is accepted must resolve to a text that resolves to itself. */
#include <string.h>

#include "fuzz.h"
#include "train/job/load_config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rf_config config, again = { 0 };
    if (accepted(rf_config_load(file_of(data, size), NULL, 0, &config))) {
        FUZZ_REQUIRE(rf_config_parse("resolved", config.text, NULL, 0, &again) == RF_OK);
        FUZZ_REQUIRE(strcmp(config.text, again.text) == 0);
    }
    rf_config_release(&again);
    rf_config_release(&config);
    return 0;
}
