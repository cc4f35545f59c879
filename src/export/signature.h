/* What it takes to feed an exported model and to read its result. Where the data pipeline stays
 * behind, this holds all that it knew: columns, fills, vocabularies and buckets. */
#ifndef RF_EXPORT_SIGNATURE_H
#define RF_EXPORT_SIGNATURE_H

#include "export/freeze.h"
#include "train/job/job.h"

/* The placeholder of an input, and that of its lists' spans. NULL if the output does not depend on
 * it, as on a target. */
const rf_node *rf_signature_find_input(const rf_frozen *model, const rf_input *input);
const rf_node *rf_signature_find_spans(const rf_frozen *model, const rf_input *input);

/* Whether the file takes strings for the input, and then their shape. */
bool rf_signature_takes_text(const rf_frozen *model, const rf_input *input);
rf_shape rf_signature_text_shape(const rf_input *input);

/* Has the model take each input in the type that its training data was stored in. The checkpoint
 * must outlive the model. */
rf_status rf_signature_keep_stored_types(const rf_job *job, rf_checkpoint *checkpoint,
                                         rf_frozen *model);

/* One JSON object, as docs/export.md describes it. Release *out with free(). */
rf_status rf_signature_format(const rf_job *job, const rf_frozen *model, char **out);

/* A line for each input and one for the output, for people. */
void rf_signature_print(const rf_job *job, const rf_frozen *model, FILE *stream);

#endif
