/* From a tree back to YAML, which any reader takes to mean the same. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "yaml/tree.h"

static bool needs_quotes(const char *text)
{
    static const char *const reserved[] = { "null", "true", "false", "yes", "no", "on", "off" };
    for (size_t i = 0; i < RF_LENGTH(reserved); i++)
        if (strcasecmp(text, reserved[i]) == 0)
            return true;
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("_./-", *c))
            return true;
    return !isalpha((unsigned char)*text) && *text != '/';
}

/* The character that starts `c` if YAML would refuse it or take it for a line break, or else 0. */
static unsigned unsafe_in_yaml(const unsigned char *c, size_t length)
{
    if (length == 2)
        return c[0] == 0xC2 && c[1] < 0xA0 ? c[1] : 0;
    unsigned code = length == 3 ? (c[0] & 0xFU) << 12 | (c[1] & 0x3FU) << 6 | (c[2] & 0x3FU) : 0;
    return code == 0x2028 || code == 0x2029 || code == 0xFEFF || code >= 0xFFFE ? code : 0;
}

/* Bytes that are not UTF-8 become U+FFFD. */
static void write_quoted(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        size_t length = rf_utf8_length((const char *)c);
        unsigned escaped = unsafe_in_yaml(c, length);
        if (escaped)
            fprintf(stream, "\\u%04x", escaped);
        else if (length)
            fwrite(c, length, 1, stream);
        else if (*c >= 0x80)
            fputs("\\ufffd", stream);
        else if (*c == '"' || *c == '\\')
            fprintf(stream, "\\%c", *c);
        else if (*c < 0x20 || *c == 0x7F)
            fprintf(stream, "\\u%04x", *c);
        else
            fputc(*c, stream);
        c += length ? length - 1 : 0;
    }
    fputc('"', stream);
}

static void write_text(FILE *stream, const char *text)
{
    if (needs_quotes(text))
        write_quoted(stream, text);
    else
        fputs(text, stream);
}

static void write_inline(FILE *stream, const rf_setting *setting)
{
    bool map = setting->kind == RF_SETTING_MAP;
    if (setting->kind == RF_SETTING_NULL) {
        fputs("null", stream);
    } else if (setting->is_literal) {
        fputs(setting->text, stream);
    } else if (setting->kind == RF_SETTING_SCALAR) {
        write_text(stream, setting->text);
    } else {
        fputc(map ? '{' : '[', stream);
        for (const rf_setting *child = setting->first; child; child = child->next) {
            if (map) {
                write_text(stream, child->key);
                fputs(": ", stream);
            }
            write_inline(stream, child);
            fputs(child->next ? ", " : "", stream);
        }
        fputc(map ? '}' : ']', stream);
    }
}

/* Maps take a line for each key, and lists of maps a line for each item. */
static void write_block(FILE *stream, const rf_setting *parent, int indent)
{
    for (const rf_setting *child = parent->first; child; child = child->next) {
        fprintf(stream, "%*s", indent, "");
        if (child->key)
            write_text(stream, child->key);
        fputc(child->key ? ':' : '-', stream);
        bool nested = child->key && child->first &&
                      (child->kind == RF_SETTING_MAP || child->first->kind == RF_SETTING_MAP);
        fputc(nested ? '\n' : ' ', stream);
        if (nested) {
            write_block(stream, child, indent + 2);
        } else {
            write_inline(stream, child);
            fputc('\n', stream);
        }
    }
}

rf_status rf_settings_format(const rf_setting *root, char **out)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (stream)
        write_block(stream, root, 0);
    if (!stream || fclose(stream) != 0) {
        free(text);
        return rf_error_errno(RF_ERR_MEMORY, "cannot write out the config");
    }
    *out = text;
    return RF_OK;
}

rf_short_text rf_setting_excerpt(const rf_setting *setting)
{
    enum {
        SHOWN = 80
    };
    if (!setting)
        return (rf_short_text){ "not set" };
    rf_short_text out = { "" };
    if (setting->kind == RF_SETTING_SCALAR && *setting->text) {
        snprintf(out.text, sizeof out.text, "%s", setting->text);
    } else {
        FILE *stream = fmemopen(out.text, sizeof out.text - 1, "w");
        if (stream) {
            write_inline(stream, setting);
            fclose(stream);
        }
    }
    if (strlen(out.text) > SHOWN)
        memcpy(out.text + SHOWN, "...", sizeof "...");
    return out;
}
