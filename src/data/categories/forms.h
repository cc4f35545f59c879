/* Programs write one bool, whole number or time in several ways: pandas has `True` and `7.0` where
 * others have `true` and `7`. As names those differ, and a hash or a key would never show it. So a
 * model stores the forms that each column had in training, and other forms are refused. */
#ifndef RF_DATA_FORMS_H
#define RF_DATA_FORMS_H

#include "data/values.h"

/* Adds the form of a name to values->forms. */
rf_status rf_forms_note(rf_values *values, size_t field, const char *name);

/* Adds a set to that of each column. With NULL, it only makes room for them. */
rf_status rf_forms_add(rf_values *values, const rf_forms *forms);

/* What a model stores: a number for each column, with the forms of `values` and of `earlier`, which
 * is such a text or NULL. Gives NULL if no column has forms to compare. */
rf_status rf_forms_format(const rf_values *values, const char *earlier, rf_pool *pool,
                          const char **out);

/* `trained` is such a text, or NULL. A name that the vocabulary has is right in any form. */
rf_status rf_forms_check(const rf_values *values, const rf_vocabulary *vocabulary,
                         const char *trained);

#endif
