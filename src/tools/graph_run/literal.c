#include "tools/graph_run/literal.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/spelling.h"
#include "kernels/cpu/elementwise/cast.h"

#define TRUE_WORDS "true True"
#define FALSE_WORDS "false False"
#define SPACES " \t\n"

bool rf_is_literal(const char *text)
{
    char *end;
    (void)strtod(text, &end);
    bool is_number = end != text && !*end;
    return (is_number || *text == '[' || rf_word_in(text, TRUE_WORDS " " FALSE_WORDS)) &&
           !rf_path_exists(text);
}

/* ---- One element ---- */

static rf_status cannot_hold(rf_dtype dtype, const char *word)
{
    return rf_error(RF_ERR_TYPE, "%s cannot hold \"%s\"", rf_dtype_name(dtype), word);
}

/* Digits are read as an integer, since a double would round the large ones. */
static bool read_integer(const char *word, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(word, &end, 10);
    if (!*end)
        return !errno;
    double number = strtod(word, &end);
    if (*end || number != floor(number) || fabs(number) >= 0x1p53)
        return false;
    *out = (int64_t)number;
    return true;
}

static rf_status read_element(const char *word, const rf_tensor *element)
{
    bool is_true = rf_word_in(word, TRUE_WORDS);
    if (element->dtype == RF_BOOL && (is_true || rf_word_in(word, FALSE_WORDS))) {
        *(uint8_t *)element->data = is_true;
        return RF_OK;
    }
    if (rf_dtype_in(element->dtype, RF_INTEGERS | RF_ONLY(RF_BOOL))) {
        int64_t integer = 0;
        bool is_integer = read_integer(word, &integer);
        rf_cast_tensor(&(rf_tensor){ RF_INT64, RF_SCALAR, &integer }, element);
        return is_integer && rf_tensor_int(element, 0) == integer
                   ? RF_OK
                   : cannot_hold(element->dtype, word);
    }
    char *end;
    errno = 0;
    double number = strtod(word, &end);
    bool means_infinity = isinf(number) && !errno;
    rf_cast_tensor(&(rf_tensor){ RF_FLOAT64, RF_SCALAR, &number }, element);
    return *end || (isinf(rf_tensor_at(element, 0)) && !means_infinity)
               ? cannot_hold(element->dtype, word)
               : RF_OK;
}

/* ---- Lists ---- */

typedef struct {
    char *at;         /* in a copy of the text */
    rf_tensor tensor; /* a dimension is unknown until the first list of its depth ends */
    size_t count;     /* of the elements so far */
} reader;

static bool take(reader *r, char mark)
{
    r->at += strspn(r->at, SPACES);
    bool is_there = *r->at == mark;
    r->at += is_there;
    return is_there;
}

static rf_status expected(const reader *r, const char *what)
{
    return *r->at ? rf_error(RF_ERR_ARGUMENT, "expected %s at \"%.20s\"", what, r->at)
                  : rf_error(RF_ERR_ARGUMENT, "expected %s at the end", what);
}

static rf_status read_word(reader *r)
{
    r->at += strspn(r->at, SPACES);
    char *word = r->at, *end = word + strcspn(word, "[]," SPACES), after = *end;
    if (end == word)
        return expected(r, "a number");
    rf_dtype dtype = r->tensor.dtype;
    char *data = (char *)r->tensor.data + r->count++ * rf_dtype_size(dtype);
    *end = '\0';
    RF_TRY(read_element(word, &(rf_tensor){ dtype, RF_SCALAR, data }));
    *end = after;
    r->at = end;
    return RF_OK;
}

static rf_status read_value(reader *r, int depth)
{
    if (depth == r->tensor.shape.rank)
        return read_word(r);
    if (!take(r, '['))
        return expected(r, "[");
    int64_t length = 0, *dimension = &r->tensor.shape.dims[depth];
    for (; !take(r, ']'); length++) {
        if (length && !take(r, ','))
            return expected(r, "a comma or ]");
        RF_TRY(read_value(r, depth + 1));
    }
    if (*dimension != RF_UNKNOWN && *dimension != length)
        return rf_error(RF_ERR_SHAPE, "a list of %lld follows a list of %lld", (long long)length,
                        (long long)*dimension);
    *dimension = length;
    return RF_OK;
}

rf_status rf_literal_read(const char *text, rf_dtype dtype, rf_pool *pool, rf_tensor *out)
{
    char *copy = rf_pool_format(pool, "%s", text);
    void *data = rf_pool_alloc(pool, strlen(text) / 2 + 1, rf_dtype_size(dtype));
    if (!copy || !data)
        return RF_ERR_MEMORY;
    reader r = { copy, { dtype, RF_SCALAR, data }, 0 };
    rf_shape *shape = &r.tensor.shape;
    while (take(&r, '[')) {
        if (shape->rank == RF_MAX_RANK)
            return rf_error(RF_ERR_SHAPE, "a tensor has at most %d axes", RF_MAX_RANK);
        shape->dims[shape->rank++] = RF_UNKNOWN;
    }
    r.at = copy;
    RF_TRY(read_value(&r, 0));
    if (r.at[strspn(r.at, SPACES)])
        return expected(&r, "nothing more");
    *out = r.tensor;
    return RF_OK;
}
