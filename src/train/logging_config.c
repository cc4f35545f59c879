#include "train/logging_config.h"

const rf_key rf_logging_keys[] = {
    { 0 },
};
