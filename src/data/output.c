#include "data/output.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "data/csv/decimal.h"
#include "data/csv/unicode.h"
#include "data/formats/npy.h"
#include "hdf5/file.h"

#define VALUES_NAME "output"

typedef enum {
    CSV,
    JSON,
    NPY,
    HDF5
} format;

struct rf_output {
    rf_output_options options;
    format format;
    rf_path draft;
    FILE *file; /* this or `hdf5` */
    rf_hdf5 *hdf5;
    int64_t done;
    size_t n_values, n_classes; /* per example */
    size_t name_size;           /* that holds any class's name; 0 if they have none */
};

static size_t per_example(rf_shape shape)
{
    return shape.rank ? (size_t)rf_shape_count(rf_shape_with_rows(shape, 1)) : 0;
}

static const char *classes_name(const rf_output *output)
{
    return output->n_values ? "class" : VALUES_NAME;
}

/* A model may have more outputs than its target has names. */
static const char *class_name(const rf_output *output, int64_t class, rf_short_text *room)
{
    const rf_vocabulary *names = output->options.names;
    if ((size_t) class < names->names.count)
        return names->names.at[class];
    snprintf(room->text, sizeof room->text, "%" PRId64, class);
    return room->text;
}

/* ---- CSV and JSON ---- */

static rf_short_text column_name(const rf_output *output, size_t column)
{
    rf_short_text out;
    if (column < output->n_values || !output->n_values)
        snprintf(out.text, sizeof out.text, VALUES_NAME "_%zu", column);
    else if (output->n_classes == 1)
        snprintf(out.text, sizeof out.text, "%s", classes_name(output));
    else
        snprintf(out.text, sizeof out.text, "%s_%zu", classes_name(output),
                 column - output->n_values);
    return out;
}

/* A spreadsheet would run what starts like a formula, quoted or not, unless an apostrophe comes
 * first. It runs nothing for a plain number such as -1. */
static void write_csv_text(FILE *file, const char *text)
{
    rf_decimal number;
    const char *start = text + strspn(text, " \t\r\n");
    bool formula =
        *start && strchr("=+-@", *start) && !rf_decimal_parse(text, strlen(text), &number);
    bool quoted = strpbrk(text, ",;\"\t\r\n");
    fputs(quoted ? "\"" : "", file);
    fputs(formula ? "'" : "", file);
    for (const char *c = text; *c; c++) {
        if (*c == '"')
            fputc('"', file);
        fputc(*c, file);
    }
    fputs(quoted ? "\"" : "", file);
}

static void write_csv_row(const rf_output *output, const float *values, const int64_t *classes)
{
    for (size_t i = 0; i < output->n_values + output->n_classes; i++) {
        fputs(i ? "," : "", output->file);
        rf_short_text room;
        if (i < output->n_values)
            fprintf(output->file, "%.9g", (double)values[i]);
        else
            write_csv_text(output->file, class_name(output, classes[i - output->n_values], &room));
    }
    fputc('\n', output->file);
}

static json_t *row_json(const rf_output *output, const float *values, const int64_t *classes)
{
    json_t *row = json_object();
    for (size_t i = 0; i < output->n_values; i++)
        rf_json_set(&row, column_name(output, i).text, rf_json_number(values[i]));
    for (size_t i = 0; i < output->n_classes; i++) {
        rf_short_text room;
        rf_json_set(&row, column_name(output, output->n_values + i).text,
                    output->name_size ? rf_json_text(class_name(output, classes[i], &room))
                                      : json_integer(classes[i]));
    }
    return row;
}

/* A JSON list is written row by row too, so that it need not fit in memory. */
static rf_status write_rows(const rf_output *output, const float *values, const int64_t *classes,
                            size_t count)
{
    for (size_t row = 0; row < count; row++) {
        const float *row_values = values + row * output->n_values;
        const int64_t *row_classes = classes + row * output->n_classes;
        if (output->format == JSON) {
            fputs(output->done || row ? ",\n " : "[", output->file);
            RF_TRY(rf_json_write(output->file, row_json(output, row_values, row_classes),
                                 RF_JSON_LINE));
        } else {
            write_csv_row(output, row_values, row_classes);
        }
    }
    return RF_OK;
}

/* ---- .npy, in which names are UTF-32 ---- */

static void write_npy_name(const rf_output *output, const char *name)
{
    for (size_t i = 0; i < output->name_size; i++) {
        uint32_t code = rf_take_letter(&name);
        fwrite(&code, sizeof code, 1, output->file);
    }
}

static void write_npy(const rf_output *output, const float *values, const int64_t *classes,
                      size_t count)
{
    rf_short_text room;
    if (output->n_values)
        fwrite(values, sizeof *values, count * output->n_values, output->file);
    else if (!output->name_size)
        fwrite(classes, sizeof *classes, count * output->n_classes, output->file);
    else
        for (size_t i = 0; i < count * output->n_classes; i++)
            write_npy_name(output, class_name(output, classes[i], &room));
}

/* ---- HDF5 ---- */

static rf_tensor some(rf_dtype dtype, rf_shape shape, int64_t count, const void *data)
{
    return rf_tensor_view(dtype, rf_shape_with_rows(shape, count), data);
}

static rf_tensor some_names(const rf_output *output, int64_t count)
{
    rf_tensor names = some(RF_UINT8, output->options.classes, count, NULL);
    names.shape.dims[names.shape.rank++] = (int64_t)output->name_size;
    return names;
}

static rf_status start_hdf5(rf_output *output)
{
    const rf_output_options *options = &output->options;
    RF_TRY(rf_hdf5_create(output->draft.text, &output->hdf5));
    if (output->n_values)
        RF_TRY(rf_hdf5_declare(output->hdf5, VALUES_NAME,
                               &(rf_tensor){ RF_FLOAT32, options->values, NULL }));
    if (!output->n_classes)
        return RF_OK;
    if (!output->name_size)
        return rf_hdf5_declare(output->hdf5, classes_name(output),
                               &(rf_tensor){ RF_INT64, options->classes, NULL });
    rf_tensor names = some_names(output, options->classes.dims[0]);
    return rf_hdf5_declare_texts(output->hdf5, classes_name(output), &names);
}

static rf_status write_hdf5(const rf_output *output, const float *values, const int64_t *classes,
                            int64_t count)
{
    rf_tensor rows = some(RF_FLOAT32, output->options.values, count, values);
    if (output->n_values)
        RF_TRY(rf_hdf5_write_rows(output->hdf5, VALUES_NAME, output->done, &rows));
    if (!output->n_classes)
        return RF_OK;
    rows = some(RF_INT64, output->options.classes, count, classes);
    if (!output->name_size)
        return rf_hdf5_write_rows(output->hdf5, classes_name(output), output->done, &rows);

    rows = some_names(output, count);
    char *names = rows.data = rf_alloc(rf_tensor_bytes(&rows), 1);
    if (!names)
        return RF_ERR_MEMORY;
    rf_short_text room;
    for (size_t i = 0; i < (size_t)count * output->n_classes; i++)
        snprintf(names + i * output->name_size, output->name_size, "%s",
                 class_name(output, classes[i], &room));
    rf_status status =
        rf_hdf5_write_text_rows(output->hdf5, classes_name(output), output->done, &rows);
    free(names);
    return status;
}

/* ---- Any format ---- */

static rf_status choose_format(rf_output *output)
{
    static const struct {
        const char *extension;
        format format;
    } formats[] = {
        { ".csv", CSV }, { ".json", JSON }, { ".npy", NPY }, { ".h5", HDF5 }, { ".hdf5", HDF5 },
    };
    const char *path = output->options.path, *dot = strrchr(path, '.');
    size_t i = 0;
    while (i < RF_LENGTH(formats) && !(dot && strcasecmp(dot, formats[i].extension) == 0))
        i++;
    if (i == RF_LENGTH(formats))
        return rf_error(RF_ERR_ARGUMENT, "%s must end in .csv, .json, .npy or .h5", path);
    output->format = formats[i].format;
    if (output->format == NPY && output->n_values && output->n_classes)
        return rf_error(RF_ERR_ARGUMENT, "%s can hold probabilities or classes, but not both",
                        path);
    if (rf_path_is_folder(path))
        return rf_error(RF_ERR_ARGUMENT, "%s is a folder, not a file", path);
    return rf_path_format(&output->draft, "%s.partial-%d", path, (int)getpid());
}

static rf_status cannot_write(const rf_output *output)
{
    const char *path = output->options.path;
    return rf_error_errno(RF_ERR_IO, "cannot write %s", path ? path : "to standard output");
}

static void write_header(const rf_output *output)
{
    if (output->format == NPY) {
        rf_element_type type = rf_element_type_of(output->n_values ? RF_FLOAT32 : RF_INT64);
        if (!output->n_values && output->name_size)
            type = (rf_element_type){ 'U', output->name_size, type.big_endian };
        rf_npy_write_header(output->file, type,
                            output->n_values ? output->options.values : output->options.classes);
    }
    for (size_t i = 0, n = output->n_values + output->n_classes; output->format == CSV && i < n;
         i++) {
        fputs(column_name(output, i).text, output->file);
        fputc(i + 1 < n ? ',' : '\n', output->file);
    }
}

static rf_status start(rf_output *output)
{
    const rf_vocabulary *names = output->options.names;
    for (size_t i = 0; i < names->names.count; i++)
        output->name_size = RF_MAX(output->name_size, strlen(names->names.at[i]) + 1);
    if (output->name_size)
        output->name_size = RF_MAX(output->name_size, sizeof "2147483647");

    if (output->options.path)
        RF_TRY(choose_format(output));
    if (output->format == HDF5)
        return start_hdf5(output);
    output->file = output->options.path ? fopen(output->draft.text, "we") : stdout;
    if (!output->file)
        return cannot_write(output);
    write_header(output);
    return RF_OK;
}

rf_status rf_output_open(const rf_output_options *options, rf_output **out)
{
    rf_output *output = rf_alloc(1, sizeof *output);
    if (!output)
        return RF_ERR_MEMORY;
    output->options = *options;
    output->format = options->json ? JSON : CSV;
    output->n_values = per_example(options->values);
    output->n_classes = per_example(options->classes);
    rf_status status = start(output);
    if (status != RF_OK)
        return rf_output_close(output, status);
    *out = output;
    return RF_OK;
}

rf_status rf_output_write(rf_output *output, const float *values, const int64_t *classes,
                          int64_t count)
{
    if (output->format == HDF5)
        RF_TRY(write_hdf5(output, values, classes, count));
    else if (output->format == NPY)
        write_npy(output, values, classes, (size_t)count);
    else
        RF_TRY(write_rows(output, values, classes, (size_t)count));
    output->done += count;
    return output->file && ferror(output->file) ? cannot_write(output) : RF_OK;
}

rf_status rf_output_close(rf_output *output, rf_status status)
{
    if (!output)
        return status;
    status = rf_hdf5_close(output->hdf5, status);
    if (output->file && status == RF_OK && output->format == JSON)
        fputs("]\n", output->file);
    if (output->file && (output->options.path ? fclose : fflush)(output->file) != 0 &&
        status == RF_OK)
        status = cannot_write(output);
    if (output->options.path && status == RF_OK)
        status = rf_path_commit(output->draft.text, output->options.path);
    if (*output->draft.text && status != RF_OK)
        unlink(output->draft.text);
    free(output);
    return status;
}
