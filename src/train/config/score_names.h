/* The names of scores, as configs and reports spell them. */
#ifndef RF_TRAIN_CONFIG_SCORE_NAMES_H
#define RF_TRAIN_CONFIG_SCORE_NAMES_H

#include "yaml/schema.h"

#define RF_VALIDATION_PREFIX "val_"

/* The name of a score, such as val_auc, which it puts in small letters. */
rf_check rf_check_score_name;

/* What follows "val_" in the name of a validation score; NULL for any other name. */
const char *rf_score_validates(const char *name);

#endif
