#include "data/arrays/survey.h"

#include <float.h>
#include <math.h>
#include <zlib.h>

void rf_dtype_range(rf_dtype dtype, double *least, double *most)
{
    if (rf_dtype_in(dtype, RF_FLOATS)) {
        *most = dtype == RF_FLOAT32 ? FLT_MAX : DBL_MAX;
        *least = -*most;
    } else if (dtype == RF_BOOL || dtype == RF_UINT8) {
        *most = dtype == RF_BOOL ? 1 : UINT8_MAX;
        *least = 0;
    } else {
        *least = -ldexp(1, 8 * (int)rf_dtype_size(dtype) - 1);
        *most = -*least - 1;
    }
}

/* The range of the others is that of their type, which saves time on images. */
static bool has_range_measured(rf_dtype dtype)
{
    return dtype == RF_INT32 || dtype == RF_INT64 || dtype == RF_FLOAT64;
}

rf_survey rf_survey_begin(rf_dtype dtype, rf_shape shape)
{
    int64_t kind[] = { dtype, shape.rank };
    uLong crc = crc32_z(0, (const Bytef *)kind, sizeof kind);
    crc = crc32_z(crc, (const Bytef *)shape.dims, (size_t)shape.rank * sizeof(int64_t));
    rf_survey survey = { .checksum = (uint32_t)crc, .first_nan = -1, .first_infinity = -1 };
    if (!has_range_measured(dtype))
        rf_dtype_range(dtype, &survey.least, &survey.most);
    return survey;
}

static double value_at(const rf_tensor *rows, size_t i)
{
    switch (rows->dtype) {
    case RF_INT32:
        return ((const int32_t *)rows->data)[i];
    case RF_INT64:
        return (double)((const int64_t *)rows->data)[i];
    case RF_FLOAT32:
        return ((const float *)rows->data)[i];
    default:
        return ((const double *)rows->data)[i];
    }
}

static void look_at_each(rf_survey *survey, const rf_tensor *rows)
{
    double least = survey->least, most = survey->most;
    for (size_t i = 0, count = rf_tensor_count(rows); i < count; i++) {
        double value = value_at(rows, i);
        if (isfinite(value)) {
            least = RF_MIN(least, value);
            most = RF_MAX(most, value);
            continue;
        }
        int64_t *first = isnan(value) ? &survey->first_nan : &survey->first_infinity;
        if (*first < 0)
            *first = survey->count + (int64_t)i;
    }
    survey->least = least;
    survey->most = most;
}

uint32_t rf_survey_add(rf_survey *survey, const rf_tensor *rows)
{
    if (has_range_measured(rows->dtype) ||
        (rows->dtype == RF_FLOAT32 && rf_tensor_find_non_finite(rows) >= 0))
        look_at_each(survey, rows);
    survey->count += (int64_t)rf_tensor_count(rows);
    uLong crc = crc32_z(0, rows->data, rf_tensor_bytes(rows));
    survey->checksum =
        (uint32_t)crc32_combine(survey->checksum, crc, (z_off_t)rf_tensor_bytes(rows));
    return (uint32_t)crc;
}
