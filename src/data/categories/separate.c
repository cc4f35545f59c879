#include "data/categories/separate.h"

#include <string.h>

rf_separate_id rf_separate_id_of(const rf_input *input, int64_t id)
{
    const rf_names columns = input->spec->columns;
    rf_separate_id found = { columns.count, false };
    if (id < input->n_ids && input->spec->buckets)
        found.column = (size_t)(id / input->spec->buckets);
    if (id < 1 || id > (int64_t)input->vocabulary.names.count)
        return found;

    /* It is spelt as RF_SEPARATE_NAME says. A column's own name may have an equals sign too. */
    const char *name = input->vocabulary.names.at[id - 1];
    for (const char *sign = name; (sign = strchr(sign, '=')); sign++) {
        size_t length = (size_t)(sign - name);
        for (size_t i = 0; i < columns.count; i++)
            if (strncmp(columns.at[i], name, length) == 0 && !columns.at[i][length])
                found = (rf_separate_id){ i, !sign[1] };
    }
    return found;
}
