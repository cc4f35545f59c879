#include "base/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_WIDTH 80
#define MAX_WIDTH 1000

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool locale_is_utf8(void)
{
    const char *locale = variable("LC_ALL");
    locale = *locale ? locale : variable("LC_CTYPE");
    locale = *locale ? locale : variable("LANG");
    return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
}

static long own_width(void)
{
    if (!isatty(STDERR_FILENO) || strcmp(variable("TERM"), "dumb") == 0)
        return 0;
    struct winsize size = { 0 };
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : DEFAULT_WIDTH;
}

rf_terminal rf_terminal_of_stderr(void)
{
    const char *told = variable(RF_TERMINAL_VARIABLE);
    long width = *told ? strtol(told, NULL, 10) : own_width();
    if (width <= 0)
        return (rf_terminal){ 0 };
    return (rf_terminal){
        .width = width < MAX_WIDTH ? (int)width : MAX_WIDTH,
        .has_color = !*variable("NO_COLOR") && (!*told || strstr(told, "color")),
        .has_utf8 = *told ? strstr(told, "utf8") != NULL : locale_is_utf8(),
    };
}

void rf_terminal_export(void)
{
    rf_terminal terminal = rf_terminal_of_stderr();
    char text[32];
    snprintf(text, sizeof text, "%d%s%s", terminal.width, terminal.has_color ? ",color" : "",
             terminal.has_utf8 ? ",utf8" : "");
    setenv(RF_TERMINAL_VARIABLE, text, 1);
}

const char *rf_terminal_wipe(void)
{
    return rf_terminal_of_stderr().width ? "\r\033[K" : "";
}
