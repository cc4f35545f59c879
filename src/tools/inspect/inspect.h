/* What a run, a checkpoint, a model or a graph holds, and whether it is intact. */
#ifndef RF_TOOLS_INSPECT_INSPECT_H
#define RF_TOOLS_INSPECT_INSPECT_H

#include <stdio.h>

#include "base/status.h"

/* Fails if there is nothing to inspect. A damaged checkpoint is described as far as it can be, and
 * `damage`, which starts zeroed, then says what is wrong. */
rf_status rf_inspect(const char *path, bool json, FILE *stream, rf_failure *damage);

#endif
