#include "logging_flags.h"

const flag logging_flags[] = {
    { "--trace", "FILE", "write a timeline of all ranks, for Perfetto", .key = "logging.trace" },
    { "--trace-steps", "FIRST-LAST", "the steps to trace (default: ten, after the first ten)",
      .key = "logging.trace_steps" },
    { "--quiet", .summary = "show only warnings, errors and the result", .key = "logging.quiet" },
    { "--verbose", .summary = "show every logged step, and each worker's time",
      .key = "logging.verbose" },
    { 0 },
};
