#include "data/values.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/keys.h"
#include "data/unicode.h"

#define ACCENT_START '\xCC' /* the first byte of U+0300 to U+033F */

void rf_values_release(rf_values *values)
{
    free(values->all.data);
    free(values->sightings.at);
    rf_vocabulary_release(&values->seen);
}

static rf_status encode(rf_values *values, const char *name, rf_sighting sighting, int64_t *out)
{
    if (values->spec->type == RF_INPUT_KEY)
        return rf_name_key(name, out);
    if (values->spec->type == RF_INPUT_HASH) {
        *out = rf_name_bucket(name, values->spec->buckets);
        return RF_OK;
    }
    RF_TRY(rf_vocabulary_add(&values->seen, name, out));
    if ((size_t)*out == values->sightings.count && !RF_PUSH(values->sightings, sighting))
        return RF_ERR_MEMORY;
    values->sightings.at[*out].is_written |= sighting.is_written;
    return RF_OK;
}

/* Models depend on the buckets, so a hash takes a name as it is unless that has a loose accent. */
rf_status rf_values_encode(rf_values *values, const char *name, rf_sighting sighting, int64_t *out)
{
    sighting.is_written = name;
    name = name ? name : values->spec->fill;
    if (values->spec->is_kept || rf_is_ascii(name, strlen(name)) ||
        (values->spec->type == RF_INPUT_HASH && !strchr(name, ACCENT_START)))
        return encode(values, name, sighting, out);
    char *composed = rf_unicode_compose(name);
    rf_status status = composed ? encode(values, composed, sighting, out) : RF_ERR_FORMAT;
    free(composed);
    return status;
}

rf_status rf_values_learn(const rf_values *values, const int64_t *rows, int64_t count,
                          rf_vocabulary *vocabulary)
{
    size_t n_seen = values->seen.names.count, n_names = 0;
    const char **names = rf_alloc(n_seen, sizeof *names);
    if (!names)
        return RF_ERR_MEMORY;
    const int64_t *numbers = values->all.data;
    int64_t width = (int64_t)(rf_tensor_row_bytes(&values->all) / sizeof *numbers);
    for (const int64_t *row = rows; row < rows + count; row++)
        for (int64_t i = *row * width; i < (*row + 1) * width; i++)
            names[numbers[i]] = values->seen.names.at[numbers[i]];
    for (size_t i = 0; i < n_seen; i++)
        if (names[i])
            names[n_names++] = names[i];
    rf_sort_names(names, n_names);

    rf_status status = RF_OK;
    for (size_t i = 0; i < n_names && status == RF_OK; i++)
        status = rf_vocabulary_add(vocabulary, names[i], NULL);
    free(names);
    return status;
}

rf_status rf_sighting_locate(rf_status status, rf_sighting where)
{
    return where.place.line ? rf_place_locate(status, where.place, where.column)
                            : rf_error_wrap(status, "%s", where.place.path);
}

rf_status rf_values_find_unseen(const rf_values *values, const rf_vocabulary *vocabulary,
                                rf_pool *pool, rf_unseen *out)
{
    *out = (rf_unseen){ 0 };
    for (size_t i = 0; i < values->seen.names.count; i++) {
        const char *name = values->seen.names.at[i];
        if (rf_vocabulary_find(vocabulary, name) < 0 && !out->count++)
            *out = (rf_unseen){ 1, rf_pool_format(pool, "%s", name), values->sightings.at[i] };
    }
    return out->count && !out->first ? RF_ERR_MEMORY : RF_OK;
}

rf_status rf_values_check_known(const rf_values *values, const rf_vocabulary *vocabulary)
{
    const char *unknown = NULL;
    for (size_t i = values->seen.names.count; i-- > 0;) {
        if (!values->sightings.at[i].is_written)
            continue;
        unknown = values->seen.names.at[i];
        if (rf_vocabulary_find(vocabulary, unknown) >= 0)
            return RF_OK;
    }
    if (!unknown || !vocabulary->names.count || values->spec->is_target)
        return RF_OK;
    return rf_error(RF_ERR_FORMAT,
                    "every name of \"%s\" is unknown: it has \"%.80s\", and the model's vocabulary "
                    "has names such as \"%.80s\"; spell them alike",
                    values->spec->name, unknown, vocabulary->names.at[0]);
}

static rf_status refuse_class(const rf_values *values, size_t number, size_t classes)
{
    const rf_input_spec *spec = values->spec;
    rf_status status = rf_error(RF_ERR_FORMAT,
                                "\"%.80s\" is not one of the %zu classes that the model is trained "
                                "on; inputs.%s.vocabulary can list them all",
                                values->seen.names.at[number], classes, spec->name);
    return rf_sighting_locate(status, values->sightings.at[number]);
}

rf_status rf_values_number(rf_values *values, const rf_vocabulary *vocabulary)
{
    int64_t *ids = rf_alloc(values->seen.names.count, sizeof *ids), *all = values->all.data;
    if (!ids)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < values->seen.names.count; i++) {
        ids[i] =
            rf_vocabulary_find(vocabulary, values->seen.names.at[i]) + !values->spec->is_target;
        if (ids[i] < 0) {
            free(ids);
            return refuse_class(values, i, vocabulary->names.count);
        }
    }
    for (size_t i = 0, count = rf_tensor_count(&values->all); i < count; i++)
        all[i] = ids[all[i]];
    free(ids);
    return RF_OK;
}

rf_status rf_values_average(const rf_values *values, const int64_t *rows, int64_t count,
                            float *means)
{
    rf_names columns = rf_input_columns(values->spec);
    const float *all = values->all.data;
    for (size_t column = 0; column < columns.count; column++) {
        double sum = 0, terms = 0;
        for (int64_t i = 0; all && i < count; i++) {
            float value = all[(size_t)rows[i] * columns.count + column];
            sum += isnan(value) ? 0 : value;
            terms += !isnan(value);
        }
        if (terms == 0)
            return rf_error(RF_ERR_FORMAT,
                            "inputs.%s.fill is mean, but the training data has no column \"%s\" "
                            "with a number in it",
                            values->spec->name, columns.at[column]);
        means[column] = (float)(sum / terms);
    }
    return RF_OK;
}

void rf_values_fill(rf_values *values, const float *means)
{
    float *all = values->all.data;
    size_t width = rf_input_columns(values->spec).count;
    for (size_t i = 0, count = rf_tensor_count(&values->all); i < count; i++)
        if (isnan(all[i]))
            all[i] = means[i % width];
}
