#include "data/csv/numbers.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "data/csv/decimal.h"

#define SHOWN(cell) (int)RF_MIN((cell)->length, 80), (cell)->text /* for "%.*s" */
#define MINUS_SIGN "\xE2\x88\x92"

static bool cell_is(const rf_cell *cell, const char *word)
{
    return cell->length == strlen(word) && strncasecmp(cell->text, word, cell->length) == 0;
}

static bool is_missing(const rf_cell *cell)
{
    static const char *const words[] = { "", "NA", "N/A", "#N/A", "NaN", "null", "None", "?" };
    for (size_t i = 0; i < RF_LENGTH(words); i++)
        if (cell_is(cell, words[i]))
            return true;
    return false;
}

static size_t prefix_length(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

/* The length of a separator at `at`, if a digit comes before it and just three after. A space may
 * also be a no-break one, wide or narrow. */
static size_t separator_length(const rf_cell *cell, const char *at, char separator)
{
    size_t length = *at == separator;
    if (separator == ' ')
        length += prefix_length(at, "\xC2\xA0") + prefix_length(at, "\xE2\x80\xAF");
    size_t digits = 0;
    while (at + length + digits < cell->text + cell->length &&
           isdigit((unsigned char)at[length + digits]))
        digits++;
    return at > cell->text && isdigit((unsigned char)at[-1]) && digits == 3 ? length : 0;
}

/* Spells the cell plainly, into `room`, and parses that. */
static bool parse_respelled(const rf_cell *cell, char thousands, char room[RF_DECIMAL_MAX_LENGTH],
                            rf_decimal *out)
{
    if (cell_is(cell, "true") || cell_is(cell, "false"))
        return rf_decimal_parse(cell_is(cell, "true") ? "1" : "0", 1, out);
    if (cell->length > RF_DECIMAL_MAX_LENGTH)
        return false;
    const char *at = cell->text + prefix_length(cell->text, MINUS_SIGN);
    size_t length = 0;
    if (at > cell->text)
        room[length++] = '-';
    for (bool in_fraction = false; at < cell->text + cell->length; at++) {
        if (thousands && !in_fraction)
            at += separator_length(cell, at, thousands);
        in_fraction |= *at == '.' || *at == ',';
        room[length++] = *at;
    }
    return rf_decimal_parse(room, length, out);
}

static rf_status refuse_cell(const rf_input_spec *spec, const rf_cell *cell)
{
    char room[RF_DECIMAL_MAX_LENGTH];
    rf_decimal number;
    for (const char *separator = ",. '"; *separator; separator++)
        if (parse_respelled(cell, *separator, room, &number))
            return rf_error(RF_ERR_FORMAT,
                            "\"%.*s\" is not a number, unless data.csv.thousands is \"%c\"",
                            SHOWN(cell), *separator);
    if (spec->columns.count > 1)
        return rf_error(RF_ERR_FORMAT,
                        "\"%.*s\" is not a number; a column of names needs an input of its own, "
                        "with type: category",
                        SHOWN(cell));
    return rf_error(RF_ERR_FORMAT,
                    "\"%.*s\" is not a number; a column of names needs inputs.%s.type: category",
                    SHOWN(cell), spec->name);
}

static rf_status note_mark(rf_csv_numbers *numbers, const rf_decimal *number, const rf_cell *cell,
                           const rf_sighting *where)
{
    const rf_csv_options *options = numbers->options;
    if (number->mark == options->thousands ||
        (options->decimal && number->mark != options->decimal))
        return rf_error(RF_ERR_FORMAT,
                        "\"%.*s\" is not a number as data.csv.decimal and data.csv.thousands "
                        "describe them",
                        SHOWN(cell));
    rf_mark_use *use = number->mark == '.' ? &numbers->point : &numbers->comma;
    if (!use->cell.text)
        *use = (rf_mark_use){ *where, *cell, options->decimal || options->thousands };
    use->is_decimal |= !number->may_be_whole;
    if (use->is_decimal)
        numbers->settled = number->mark;
    return RF_OK;
}

rf_status rf_csv_number(rf_csv_numbers *numbers, const rf_input_spec *spec, const rf_cell *cell,
                        const rf_sighting *where, void *out)
{
    char room[RF_DECIMAL_MAX_LENGTH], thousands = numbers->options->thousands;
    rf_decimal number;
    if ((!thousands && rf_decimal_parse(cell->text, cell->length, &number)) ||
        parse_respelled(cell, thousands, room, &number)) {
        if (number.mark)
            RF_TRY(note_mark(numbers, &number, cell, where));
    } else if (!is_missing(cell)) {
        return refuse_cell(spec, cell);
    } else if (spec->fills_means) {
        *(float *)out = NAN;
        return RF_OK;
    } else if (!spec->fill || !rf_decimal_parse(spec->fill, strlen(spec->fill), &number)) {
        return rf_error(RF_ERR_FORMAT,
                        "the value is missing (\"%.*s\"); inputs.%s.fill can stand in for it",
                        SHOWN(cell), spec->name);
    }

    if (spec->type == RF_INPUT_INTEGER) {
        if (rf_decimal_to_integer(&number, out))
            return RF_OK;
        return rf_error(RF_ERR_FORMAT, "\"%.*s\" is not a whole number within int64%s", SHOWN(cell),
                        number.may_be_whole ? ", unless data.csv.thousands says so" : "");
    }
    *(float *)out = rf_decimal_to_float(&number);
    if (isinf(*(float *)out))
        return rf_error(RF_ERR_FORMAT, "\"%.*s\" is too large for float32", SHOWN(cell));
    return RF_OK;
}

/* Where nothing else tells, semicolons go with decimal commas and other delimiters with points. */
rf_status rf_csv_numbers_finish(const rf_csv_numbers *numbers, char delimiter)
{
    const rf_mark_use *point = &numbers->point, *comma = &numbers->comma;
    const rf_mark_use *odd = delimiter == ';' ? point : comma;
    if (point->cell.text && comma->cell.text) {
        odd = point->cell.text > comma->cell.text ? point : comma;
        const rf_mark_use *other = odd == point ? comma : point;
        return rf_place_locate(rf_error(RF_ERR_FORMAT,
                                        "\"%.*s\" and \"%.*s\" on line %zu cannot both have a "
                                        "decimal mark; set data.csv.decimal and data.csv.thousands",
                                        SHOWN(&odd->cell), SHOWN(&other->cell),
                                        other->where.place.line),
                               odd->where.place, odd->where.column);
    }
    if (!odd->cell.text || odd->is_decimal)
        return RF_OK;
    char mark = odd == point ? '.' : ',';
    return rf_place_locate(rf_error(RF_ERR_FORMAT,
                                    "\"%.*s\" is ambiguous, as no number in the file shows whether "
                                    "\"%c\" marks decimals or thousands; set data.csv.decimal or "
                                    "data.csv.thousands to \"%c\"",
                                    SHOWN(&odd->cell), mark, mark),
                           odd->where.place, odd->where.column);
}
