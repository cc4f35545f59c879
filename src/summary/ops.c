/* The ops that make summaries. TensorFlow's yield strings, which we lack, so these are our own. */
#include <math.h>
#include <string.h>

#include "graph/graph.h"
#include "kernels/cpu/reduce/histogram.h"
#include "summary/item.h"

#define HISTOGRAM_SHAPE RF_SHAPE(sizeof(rf_histogram) / sizeof(double))
#define MAX_IMAGE_SIDE 16384
#define MAX_IMAGES 4096
#define MAX_TAG_BYTES 4096

/* ---- RfHistogram and RfMergeHistograms ---- */

static rf_status infer_histogram(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_FLOAT64, HISTOGRAM_SHAPE, NULL };
    return RF_OK;
}

static rf_status check_histogram(const rf_tensor *x)
{
    if (x->dtype == RF_FLOAT64 && rf_shape_equal(x->shape, HISTOGRAM_SHAPE))
        return RF_OK;
    return rf_error(RF_ERR_SHAPE, "%s %s is no histogram", rf_dtype_name(x->dtype),
                    rf_shape_text(x->shape).text);
}

static rf_status infer_merge(const rf_infer_args *args)
{
    for (size_t i = 0; i < args->n_in; i++)
        RF_TRY(check_histogram(&args->in[i]));
    return infer_histogram(args);
}

static rf_status compute_merge(const rf_kernel_args *args)
{
    rf_histogram *whole = memset(args->out[0].data, 0, sizeof *whole);
    for (size_t i = 0; i < args->n_in; i++)
        rf_histogram_merge(whole, args->in[i].data);
    return RF_OK;
}

static const rf_op_def op_merge_histograms = {
    .name = "RfMergeHistograms",
    .flags = RF_OP_FOR_HOST,
    .inputs = { { "parts", "T", RF_ONLY(RF_FLOAT64), RF_INPUT_LIST } },
    .n_outputs = 1,
    .infer = infer_merge,
    .compute = compute_merge,
};
RF_REGISTER_OP(op_merge_histograms)

static rf_status compute_histogram(const rf_kernel_args *args)
{
    rf_histogram_add(memset(args->out[0].data, 0, sizeof(rf_histogram)), &args->in[0]);
    return RF_OK;
}

static const rf_op_def op_histogram = {
    .name = "RfHistogram",
    .label = "histogram",
    .inputs = { { "values", "T", RF_REALS, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_ADDITIVE | RF_OP_ANY_LENGTH | RF_OP_FOR_HOST,
    .infer = infer_histogram,
    .compute = compute_histogram,
    .merge = &op_merge_histograms,
};
RF_REGISTER_OP(op_histogram)

/* ---- Items ---- */

typedef struct {
    const char *tag;
    int64_t max_images;
} item_attrs;

static const rf_attr_def item_attr_defs[] = {
    RF_REQUIRED(item_attrs, tag, STRING),
    RF_DEFAULT(item_attrs, max_images, INT, 1),
    { 0 },
};

rf_status rf_tag_check(const char *tag)
{
    if (!*tag || strlen(tag) > MAX_TAG_BYTES)
        return rf_error(RF_ERR_ARGUMENT, "a tag must have 1 to %d bytes", MAX_TAG_BYTES);
    for (const char *c = tag; *c; c += RF_MAX(rf_utf8_length(c), 1))
        if ((unsigned char)*c >= 0x80 && !rf_utf8_length(c))
            return rf_error(RF_ERR_ARGUMENT, "a tag must be UTF-8, but its byte %td is not",
                            c - tag);
    return RF_OK;
}

static bool is_side(int64_t length)
{
    return length >= 1 && length <= MAX_IMAGE_SIDE;
}

static bool is_channel_count(int64_t channels)
{
    return channels == 1 || channels == 3 || channels == 4;
}

size_t rf_item_data_bytes(const rf_item_head *head)
{
    if (head->kind == RF_ITEM_SCALAR || head->kind == RF_ITEM_HISTOGRAM)
        return head->kind == RF_ITEM_SCALAR ? sizeof(double) : sizeof(rf_histogram);
    if (head->kind != RF_ITEM_IMAGES || head->images < 0 || head->images > MAX_IMAGES ||
        !is_side(head->height) || !is_side(head->width) || !is_channel_count(head->channels))
        return SIZE_MAX;
    return (size_t)head->images * (size_t)head->height * (size_t)head->width *
           (size_t)head->channels;
}

bool rf_is_image_batch(const rf_tensor *x)
{
    const int64_t *dims = x->shape.dims;
    if (x->shape.rank != 3 && x->shape.rank != 4)
        return false;
    return rf_dtype_in(x->dtype, RF_FLOATS | RF_ONLY(RF_UINT8)) &&
           (dims[1] == RF_UNKNOWN || is_side(dims[1])) &&
           (dims[2] == RF_UNKNOWN || is_side(dims[2])) &&
           (x->shape.rank == 3 || dims[3] == RF_UNKNOWN || is_channel_count(dims[3]));
}

static rf_item_head head_for(const rf_op_def *def, const item_attrs *attrs, rf_shape x)
{
    rf_item_head head = { RF_ITEM_MAGIC, *(const rf_item_kind *)def->context,
                          .tag_size = (uint32_t)strlen(attrs->tag) + 1 };
    if (head.kind == RF_ITEM_IMAGES) {
        head.images = (int32_t)RF_MIN(x.dims[0], attrs->max_images);
        head.height = (int32_t)x.dims[1];
        head.width = (int32_t)x.dims[2];
        head.channels = x.rank == 4 ? (int32_t)x.dims[3] : 1;
    }
    return head;
}

static rf_status check_input(rf_item_kind kind, const item_attrs *attrs, const rf_tensor *x)
{
    if (kind == RF_ITEM_HISTOGRAM)
        return check_histogram(x);
    if (kind == RF_ITEM_SCALAR && rf_shape_is_known(x->shape) && rf_tensor_count(x) != 1)
        return rf_error(RF_ERR_SHAPE, "a scalar summary needs one element, not %s",
                        rf_shape_text(x->shape).text);
    if (kind == RF_ITEM_IMAGES && x->shape.rank != RF_UNKNOWN && !rf_is_image_batch(x))
        return rf_error(RF_ERR_SHAPE,
                        "images have shape %s, expected [batch,height,width] with sides of 1 to "
                        "%d, and optionally 1, 3 or 4 channels",
                        rf_shape_text(x->shape).text, MAX_IMAGE_SIDE);
    if (attrs->max_images < 1 || attrs->max_images > MAX_IMAGES)
        return rf_error(RF_ERR_ARGUMENT, "max_images is %lld, expected 1 to %d",
                        (long long)attrs->max_images, MAX_IMAGES);
    return RF_OK;
}

static rf_status infer_item(const rf_infer_args *args)
{
    const item_attrs *attrs = args->attrs;
    const rf_tensor *x = &args->in[0];
    RF_TRY(rf_tag_check(attrs->tag));
    RF_TRY(check_input(*(const rf_item_kind *)args->def->context, attrs, x));
    args->out[0] = (rf_tensor){ RF_UINT8, RF_SHAPE(RF_UNKNOWN), NULL };
    if (rf_shape_is_known(x->shape)) {
        rf_item_head head = head_for(args->def, attrs, x->shape);
        args->out[0].shape.dims[0] =
            (int64_t)(sizeof head + head.tag_size + rf_item_data_bytes(&head));
    }
    return RF_OK;
}

/* The `count` floats of one image, from element `first` on. What is not finite comes out black. */
static void scale_to_pixels(const rf_tensor *x, int64_t first, int64_t count, uint8_t *out)
{
    double largest = 0;
    bool has_negative = false;
    for (int64_t i = 0; i < count; i++) {
        double value = rf_tensor_at(x, first + i);
        largest = isfinite(value) ? fmax(largest, fabs(value)) : largest;
        has_negative |= isfinite(value) && value < 0;
    }
    double zero = has_negative ? 128 : 0;
    for (int64_t i = 0; i < count; i++) {
        double share = rf_tensor_at(x, first + i) / (largest > 0 ? largest : 1);
        out[i] = isfinite(share) ? (uint8_t)lround(zero + share * (UINT8_MAX - zero)) : 0;
    }
}

static rf_status compute_item(const rf_kernel_args *args)
{
    const item_attrs *attrs = args->attrs;
    const rf_tensor *x = &args->in[0];
    rf_item_head head = head_for(args->def, attrs, x->shape);
    uint8_t *data =
        mempcpy(mempcpy(args->out[0].data, &head, sizeof head), attrs->tag, head.tag_size);
    if (head.kind == RF_ITEM_SCALAR) {
        memcpy(data, &(double){ rf_tensor_at(x, 0) }, sizeof(double));
    } else if (head.kind == RF_ITEM_IMAGES && x->dtype != RF_UINT8) {
        int64_t count = (int64_t)head.height * head.width * head.channels;
        for (int64_t i = 0; i < head.images; i++)
            scale_to_pixels(x, i * count, count, data + i * count);
    } else if (rf_item_data_bytes(&head)) {
        memcpy(data, x->data, rf_item_data_bytes(&head));
    }
    return RF_OK;
}

#define ITEM_OP(def, op_name, node_name, kind, dtypes) \
    static const rf_op_def def = {                     \
        .flags = RF_OP_FOR_HOST,                       \
        .name = (op_name),                             \
        .label = (node_name),                          \
        .inputs = { { "values", "T", (dtypes), 0 } },  \
        .n_outputs = 1,                                \
        .attrs = item_attr_defs,                       \
        .attrs_size = sizeof(item_attrs),              \
        .context = &(const rf_item_kind){ (kind) },    \
        .infer = infer_item,                           \
        .compute = compute_item,                       \
    };                                                 \
    RF_REGISTER_OP(def)

ITEM_OP(op_scalar_summary, "RfScalarSummary", "scalar_summary", RF_ITEM_SCALAR, RF_REALS)
ITEM_OP(op_histogram_summary, "RfHistogramSummary", "histogram_summary", RF_ITEM_HISTOGRAM,
        RF_ONLY(RF_FLOAT64))
ITEM_OP(op_image_summary, "RfImageSummary", "image_summary", RF_ITEM_IMAGES,
        RF_FLOATS | RF_ONLY(RF_UINT8))

/* ---- Builders ---- */

static rf_value add_item(rf_graph *g, const rf_op_def *def, const char *name, rf_value x,
                         int max_images)
{
    g = rf_graph_building(g);
    if (!g)
        return RF_NONE;
    if (!name || !*name)
        return rf_graph_fail(g, rf_error(RF_ERR_ARGUMENT, "a summary needs a name"));
    const char *tag = rf_pool_format(&g->pool, "%s%s", g->scope.names, name);
    if (!tag)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    rf_value summary =
        rf_graph_add(g, def, NULL, &x, 1,
                     RF_ATTRS(RF_ATTR_STRING("tag", tag), RF_ATTR_INT("max_images", max_images)));
    rf_collection_add(g, RF_SUMMARIES, summary);
    return summary;
}

rf_value rf_summary_scalar(rf_graph *g, const char *name, rf_value x)
{
    return add_item(g, &op_scalar_summary, name, x, 1);
}

rf_value rf_summary_histogram(rf_graph *g, const char *name, rf_value x)
{
    return add_item(g, &op_histogram_summary, name,
                    rf_graph_add(g, &op_histogram, NULL, &x, 1, NULL), 1);
}

rf_value rf_summary_image(rf_graph *g, const char *name, rf_value images, int max_images)
{
    return add_item(g, &op_image_summary, name, images, max_images);
}

rf_value rf_summary_merge(rf_graph *g, const rf_value *summaries, size_t count)
{
    return count ? rf_concat(g, summaries, count, 0)
                 : rf_constant(g, (rf_tensor){ RF_UINT8, RF_SHAPE(0), &(uint8_t){ 0 } });
}

rf_value rf_summary_merge_all(rf_graph *g)
{
    size_t count = 0;
    const rf_value *summaries = rf_collection_get(g, RF_SUMMARIES, &count);
    return rf_summary_merge(g, summaries, count);
}
