/* Which files a model may make us read, besides the one that the user has named. */
#ifndef RF_IMPORT_MODEL_FOLDER_H
#define RF_IMPORT_MODEL_FOLDER_H

#include "base/file.h"

/* The real path of the regular file `name` in the model's folder. With all links followed it must
 * still be in there or, for a folder in a snapshot of Hugging Face's cache, among that repository's
 * blobs. Errors: RF_ERR_FORMAT; RF_ERR_IO if there is no such file. */
rf_status rf_model_folder_find(const char *folder, const char *name, rf_path *out);

#endif
