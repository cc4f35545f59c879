#include "data/categories/unicode.h"

#include <utf8proc.h>

static char *compose(const char *text, utf8proc_option_t more)
{
    utf8proc_uint8_t *out = NULL;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)text, 0, &out,
                     UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE | more);
    if (length < 0)
        (void)rf_error(RF_ERR_FORMAT, "cannot read \"%.80s\": %s", text, utf8proc_errmsg(length));
    return (char *)out;
}

char *rf_unicode_compose(const char *text)
{
    return compose(text, 0);
}

char *rf_unicode_fold(const char *text)
{
    return compose(text, UTF8PROC_CASEFOLD);
}
