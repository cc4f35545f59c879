#include "graph/device.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Each take_* consumes from *text and says whether it found what it looks for. */

static bool take_prefix(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0)
        return false;
    *text += length;
    return true;
}

static bool take_word(const char **text, char *word, size_t size)
{
    size_t length = 0;
    while (isalnum((unsigned char)(*text)[length]) || (*text)[length] == '_')
        length++;
    if (length == 0 || length >= size)
        return false;
    memcpy(word, *text, length);
    word[length] = '\0';
    *text += length;
    return true;
}

static bool take_number(const char **text, int *number)
{
    if (take_prefix(text, "*"))
        return true;
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > 9)
        return false;
    *number = (int)strtol(*text, NULL, 10);
    *text += digits;
    return true;
}

static bool take_part(const char **text, rf_device *device)
{
    if (take_prefix(text, "job:"))
        return take_word(text, device->job, sizeof device->job);
    if (take_prefix(text, "replica:"))
        return take_number(text, &device->replica);
    if (take_prefix(text, "task:"))
        return take_number(text, &device->task);

    bool long_form = take_prefix(text, "device:");
    if (!take_word(text, device->type, sizeof device->type))
        return false;
    for (char *c = device->type; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    if (!long_form && strcmp(device->type, "CPU") != 0 && strcmp(device->type, "GPU") != 0)
        return false;
    return take_prefix(text, ":") ? take_number(text, &device->index) : long_form;
}

rf_status rf_device_parse(const char *text, rf_device *out)
{
    rf_device device = RF_ANY_DEVICE;
    const char *rest = text + (text[0] == '/');
    while (*rest) {
        if (!take_part(&rest, &device) || (*rest && !take_prefix(&rest, "/")))
            return rf_error(RF_ERR_ARGUMENT,
                            "\"%s\" is not a device name like /job:worker/task:1 or /cpu:0", text);
    }
    *out = device;
    return RF_OK;
}

static void append_number(rf_short_text *out, const char *prefix, int number)
{
    size_t used = strlen(out->text);
    if (number >= 0)
        snprintf(out->text + used, sizeof out->text - used, "%s%d", prefix, number);
}

static void append_word(rf_short_text *out, const char *prefix, const char *word)
{
    size_t used = strlen(out->text);
    if (word[0])
        snprintf(out->text + used, sizeof out->text - used, "%s%s", prefix, word);
}

rf_short_text rf_device_text(const rf_device *device)
{
    rf_short_text out = { "" };
    append_word(&out, "/job:", device->job);
    append_number(&out, "/replica:", device->replica);
    append_number(&out, "/task:", device->task);
    append_word(&out, "/device:", device->type);
    append_number(&out, ":", device->index);
    return out;
}

rf_device rf_device_of(const char *job, int task)
{
    rf_device device = RF_ANY_DEVICE;
    snprintf(device.job, sizeof device.job, "%s", job);
    device.task = task;
    return device;
}

rf_device rf_device_merge(const rf_device *outer, const rf_device *inner)
{
    rf_device device = *inner;
    if (!device.job[0])
        memcpy(device.job, outer->job, sizeof device.job);
    if (!device.type[0])
        memcpy(device.type, outer->type, sizeof device.type);
    device.replica = device.replica < 0 ? outer->replica : device.replica;
    device.task = device.task < 0 ? outer->task : device.task;
    device.index = device.index < 0 ? outer->index : device.index;
    return device;
}

bool rf_device_in_job(const rf_device *device, const char *job)
{
    return strcmp(device->job, job) == 0;
}

int rf_device_gpu(const rf_device *device)
{
    return strcmp(device->type, "GPU") == 0 ? RF_MAX(device->index, 0) : RF_HOST;
}

rf_device rf_device_on(rf_device device, int gpu)
{
    snprintf(device.type, sizeof device.type, "%s", gpu == RF_HOST ? "" : "GPU");
    device.index = gpu;
    return device;
}

rf_device rf_device_in_full(rf_device device)
{
    if (rf_device_gpu(&device) == RF_HOST) {
        snprintf(device.type, sizeof device.type, "CPU");
        device.index = 0;
    }
    return device;
}
