/* Configs, data, logs and checkpoints have a decimal point, whatever locale the program has set. So
 * the public functions that read or write them work in the C locale. */
#ifndef RF_BASE_C_LOCALE_H
#define RF_BASE_C_LOCALE_H

#include <locale.h>

/* Returns the thread's earlier locale. */
static inline locale_t rf_c_locale_enter(void)
{
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : (locale_t)0;
}

static inline void rf_c_locale_leave(locale_t earlier)
{
    if (earlier)
        freelocale(uselocale(earlier));
}

#endif
