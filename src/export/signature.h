/* What it takes to feed an exported model and to read its result. The data pipeline stays behind,
 * so this holds all that it knew: columns, fills, vocabularies and buckets. */
#ifndef RF_EXPORT_SIGNATURE_H
#define RF_EXPORT_SIGNATURE_H

#include "export/freeze.h"
#include "train/job/job.h"

/* Has the model take each input in the type that its training data was stored in, and notes which
 * are lists. The checkpoint must outlive the model. */
rf_status rf_signature_keep_stored_types(const rf_job *job, rf_checkpoint *checkpoint,
                                         rf_frozen *model);

/* One JSON object, as docs/export.md describes it. Release *out with free(). */
rf_status rf_signature_format(const rf_job *job, const rf_frozen *model, char **out);

/* A line for each input and one for the output, for people. */
void rf_signature_print(const rf_job *job, const rf_frozen *model, FILE *stream);

#endif
