#include "train/config/train.h"

#include "device/routine.h"

static const char *const mode_names[] = { "sync", "async", "ssp" };
static const rf_choices modes = { RF_ROWS(mode_names) };

static const char *const wire_names[] = { "float32", "bfloat16" };
static const rf_choices wire_dtypes = { RF_ROWS(wire_names) };

static const char *const precision_names[] = { RF_PRECISION_NAMES };
static const rf_choices precisions = { RF_ROWS(precision_names) };

static const rf_key skipped_name = { .check = rf_check_text };

const rf_key rf_train_keys[] = {
    { "mode", rf_check_choice, "sync", .table = &modes },
    { "batch_size", rf_check_integer, "32", .min = 1, .max = INT32_MAX },
    { "micro_batch", rf_check_integer, .min = 1, .max = INT32_MAX },
    { "epochs", rf_check_integer, RF_FROM(1) },
    { "steps", rf_check_integer, RF_FROM(1) },
    { "staleness", rf_check_integer, "3", RF_FROM(0) },
    { "backup_workers", rf_check_integer, "0", .min = 0, .max = INT32_MAX },
    { "wire_dtype", rf_check_choice, "float32", .table = &wire_dtypes },
    { "precision", rf_check_choice, "float32", .table = &precisions },
    { "shuffle", rf_check_bool, .fallback = "true" },
    { "log_every", rf_check_integer, "100", RF_FROM(1) },
    { "max_time", rf_check_number, .max = FLT_MAX, .above_min = true },
    { "early_stopping", rf_check_section, .table = rf_early_stopping_keys },
    { "init_from", .check = rf_check_path },
    { "continue_from", .check = rf_check_path },
    { "init_skip", rf_check_list, .max = 10000, .table = &skipped_name },
    { 0 },
};
