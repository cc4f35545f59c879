#include "ops/nn/image/window.h"

#include <inttypes.h>
#include <string.h>

#include "ops/shape.h"

static const char *const padding_names[] = {
    [RF_PAD_VALID] = "VALID", [RF_PAD_SAME] = "SAME", [RF_PAD_EXPLICIT] = "EXPLICIT"
};

size_t rf_window_position(const rf_window_attrs *attrs, size_t axis)
{
    static const size_t in_nchw[] = { 0, 2, 3, 1 };
    return rf_channels_come_first(attrs->data_format) ? in_nchw[axis] : axis;
}

rf_status rf_shape_of_images(rf_shape shape, const char *name, rf_shape *out)
{
    if (!rf_shape_merge(shape, RF_SHAPE(RF_UNKNOWN, RF_UNKNOWN, RF_UNKNOWN, RF_UNKNOWN), out))
        return rf_error(RF_ERR_SHAPE, "%s has shape %s, expected 4 axes", name,
                        rf_shape_text(shape).text);
    return RF_OK;
}

/* ---- Geometry ---- */

/* A list with `per_axis` numbers for each axis. `least` means no effect, which is all that the
 * batch and the channels may have. The upper bound keeps products of two within 64 bits. */
static rf_status check_list(const rf_window_attrs *attrs, rf_int_list list, const char *name,
                            size_t per_axis, int64_t least)
{
    if (list.count != 4 * per_axis)
        return rf_error(RF_ERR_ARGUMENT, "%s has %zu numbers, expected %zu", name, list.count,
                        4 * per_axis);
    for (size_t i = 0; i < list.count; i++) {
        if (list.at[i] < least || list.at[i] > INT32_MAX)
            return rf_error(RF_ERR_ARGUMENT, "%s holds %" PRId64 ", expected %" PRId64 " to %d",
                            name, list.at[i], least, INT32_MAX);
        bool is_spatial = i >= per_axis && i / per_axis != rf_window_position(attrs, 3);
        if (!is_spatial && list.at[i] != least)
            return rf_error(RF_ERR_UNSUPPORTED,
                            "%s is %" PRId64 " along the %s; only %" PRId64 " is supported", name,
                            list.at[i], i < per_axis ? "batch" : "channels", least);
    }
    return RF_OK;
}

static rf_status check_attrs(const rf_window_attrs *attrs, rf_padding *padding)
{
    if (strlen(attrs->data_format) != 4)
        return rf_error(RF_ERR_ARGUMENT, "data_format is %s, but the images have 4 axes",
                        attrs->data_format);
    if (attrs->ksize.count)
        RF_TRY(check_list(attrs, attrs->ksize, "ksize", 1, 1));
    RF_TRY(check_list(attrs, attrs->strides, "strides", 1, 1));
    if (attrs->dilations.count)
        RF_TRY(check_list(attrs, attrs->dilations, "dilations", 1, 1));
    for (*padding = 0; strcmp(attrs->padding, padding_names[*padding]) != 0; ++*padding)
        if (*padding == RF_PAD_EXPLICIT)
            return rf_error(RF_ERR_ARGUMENT, "padding is \"%s\", expected VALID, SAME or EXPLICIT",
                            attrs->padding);
    if (*padding == RF_PAD_EXPLICIT)
        return check_list(attrs, attrs->explicit_paddings, "explicit_paddings", 2, 0);
    if (attrs->explicit_paddings.count)
        return rf_error(RF_ERR_ARGUMENT, "explicit_paddings are given, but padding is %s",
                        attrs->padding);
    return RF_OK;
}

static rf_status place_axis(const rf_window_attrs *attrs, rf_padding padding, size_t in_nhwc,
                            rf_window_axis *axis)
{
    const char *name = in_nhwc == 1 ? "height" : "width";
    size_t index = rf_window_position(attrs, in_nhwc);
    axis->stride = attrs->strides.at[index];
    axis->dilation = attrs->dilations.count ? attrs->dilations.at[index] : 1;
    axis->out = RF_UNKNOWN;
    if (axis->taps == 0 || axis->taps > INT32_MAX)
        return rf_error(RF_ERR_SHAPE, "the window's %s is %" PRId64, name, axis->taps);
    if (axis->in == RF_UNKNOWN || axis->taps == RF_UNKNOWN)
        return RF_OK;

    int64_t extent = rf_window_extent(axis), padded = axis->in;
    if (padding == RF_PAD_SAME) {
        axis->out = (axis->in + axis->stride - 1) / axis->stride;
        axis->before = RF_MAX((axis->out - 1) * axis->stride + extent - axis->in, 0) / 2;
        return RF_OK;
    }
    if (padding == RF_PAD_EXPLICIT) {
        axis->before = attrs->explicit_paddings.at[2 * index];
        padded += axis->before + attrs->explicit_paddings.at[2 * index + 1];
    }
    if (padded < extent)
        return rf_error(RF_ERR_SHAPE,
                        "the window's %s is %" PRId64 ", but the images' is only %" PRId64 "%s",
                        name, extent, padded, padded > axis->in ? " with padding" : "");
    axis->out = (padded - extent) / axis->stride + 1;
    return RF_OK;
}

rf_status rf_window_place(const rf_window_attrs *attrs, rf_shape images, int64_t height,
                          int64_t width, rf_window *out)
{
    *out = (rf_window){ images.dims[0],
                        images.dims[3],
                        { .in = images.dims[1], .taps = height },
                        { .in = images.dims[2], .taps = width } };
    rf_padding padding = RF_PAD_VALID;
    RF_TRY(check_attrs(attrs, &padding));
    RF_TRY(place_axis(attrs, padding, 1, &out->y));
    return place_axis(attrs, padding, 2, &out->x);
}

/* ---- Builders ---- */

static rf_value add_node(rf_graph *g, const rf_op_def *def, const rf_value *in, size_t n_in,
                         const rf_window_attrs *a)
{
    const rf_attr lists[] = {
        RF_ATTR_INTS("ksize", a->ksize.at, a->ksize.count),
        RF_ATTR_INTS("strides", a->strides.at, a->strides.count),
        RF_ATTR_INTS("dilations", a->dilations.at, a->dilations.count),
        RF_ATTR_INTS("explicit_paddings", a->explicit_paddings.at, a->explicit_paddings.count),
    };
    rf_attr attrs[RF_LENGTH(lists) + 3] = { RF_ATTR_STRING("padding", a->padding),
                                            RF_ATTR_STRING("data_format", a->data_format) };
    for (size_t i = 0, count = 2; i < RF_LENGTH(lists); i++)
        if (lists[i].as.ints.count)
            attrs[count++] = lists[i];
    return rf_graph_add(g, def, NULL, in, n_in, attrs);
}

static rf_status read_options(const rf_window_options *options, bool pools, rf_window_options *o)
{
    RF_TRY(rf_options_read(options, o, sizeof *o));
    if ((unsigned)o->padding >= RF_LENGTH(padding_names))
        return rf_error(RF_ERR_ARGUMENT, "%d is no kind of padding", (int)o->padding);
    for (size_t i = 0; i < 2; i++) {
        o->dilations[i] = o->dilations[i] ? o->dilations[i] : 1;
        if (pools && o->dilations[i] != 1)
            return rf_error(RF_ERR_UNSUPPORTED, "pooling has no dilations");
        if ((o->before[i] || o->after[i]) && o->padding != RF_PAD_EXPLICIT)
            return rf_error(RF_ERR_ARGUMENT, "`before` and `after` need RF_PAD_EXPLICIT");
    }
    return RF_OK;
}

rf_value rf_window_op(rf_graph *g, const rf_op_def *def, const rf_value *in, size_t n_in,
                      const int64_t *ksize, const rf_window_options *options)
{
    rf_window_options o;
    rf_status status = read_options(options, ksize != NULL, &o);
    if (status != RF_OK)
        return rf_graph_fail(g, rf_error_wrap(status, "%s", def->symbol));
    const int64_t sizes[] = { 1, ksize ? ksize[0] : 1, ksize ? ksize[1] : 1, 1 };
    const int64_t strides[] = { 1, o.strides[0] ? o.strides[0] : sizes[1],
                                o.strides[1] ? o.strides[1] : sizes[2], 1 };
    const int64_t dilations[] = { 1, o.dilations[0], o.dilations[1], 1 };
    const int64_t paddings[] = { 0, 0, o.before[0], o.after[0], o.before[1], o.after[1], 0, 0 };
    const rf_window_attrs attrs = {
        .ksize = { sizes, ksize ? 4 : 0 },
        .strides = { strides, 4 },
        .dilations = { dilations, ksize ? 0 : 4 },
        .explicit_paddings = { paddings, o.padding == RF_PAD_EXPLICIT ? 8 : 0 },
        .padding = padding_names[o.padding],
        .data_format = "NHWC",
    };
    return add_node(g, def, in, n_in, &attrs);
}

rf_value rf_window_op_like(rf_graph *g, const rf_grad_args *args, const rf_op_def *def,
                           const rf_value *in, size_t n_in)
{
    return add_node(g, def, in, n_in, args->attrs);
}

rf_value rf_ensure_images(rf_graph *g, rf_value images)
{
    rf_shape shape;
    rf_status status = rf_shape_of_images(rf_value_shape(images), rf_value_name(images), &shape);
    return status == RF_OK ? rf_ensure_shape(g, images, shape) : rf_graph_fail(g, status);
}

rf_value rf_sizes_of(rf_graph *g, rf_value x)
{
    return rf_cast(g, rf_shape_of(g, x), RF_INT32);
}
