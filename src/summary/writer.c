#include "summary/writer.h"

#include <string.h>

#include "graph/graph.h"
#include "kernels/cpu/reduce/histogram.h"
#include "summary/event_file.h"
#include "summary/graph_drawing.h"
#include "summary/item.h"
#include "summary/png.h"

typedef struct {
    rf_pool pool;
    RF_VECTOR(RfEvents__Value *) values;
} value_list;

struct rf_summary_writer {
    rf_event_file file;
    value_list list; /* empty between calls, and kept for its memory */
};

rf_status rf_summary_writer_create(const char *folder, const rf_summary_writer_options *given,
                                   rf_summary_writer **out)
{
    RF_REQUIRE(folder);
    RF_REQUIRE(out);
    rf_summary_writer_options options;
    RF_TRY(rf_options_read(given, &options, sizeof options));
    if (!*folder)
        return rf_error(RF_ERR_ARGUMENT, "the folder's name is empty");
    if (options.purge_step < 0)
        return rf_error(RF_ERR_ARGUMENT, "purge_step is %lld", (long long)options.purge_step);
    rf_summary_writer *writer = rf_alloc(1, sizeof *writer);
    if (!writer)
        return RF_ERR_MEMORY;
    rf_status status = rf_event_file_create(folder, options.purge_step, &writer->file);
    if (status == RF_OK)
        *out = writer;
    else
        rf_summary_writer_destroy(writer);
    return status;
}

void rf_summary_writer_destroy(rf_summary_writer *writer)
{
    if (!writer)
        return;
    rf_event_file_close(&writer->file);
    free(writer->list.values.at);
    rf_pool_release(&writer->list.pool);
    free(writer);
}

static rf_status write_values(rf_summary_writer *writer, RfEvents__Value **values, size_t count,
                              int64_t step)
{
    RfEvents__Summary summary = RF_EVENTS__SUMMARY__INIT;
    summary.value = values;
    summary.n_value = count;
    RfEvents__Event event = RF_EVENTS__EVENT__INIT;
    event.summary = &summary;
    return count ? rf_event_file_add(&writer->file, &event, step) : RF_OK;
}

/* ---- Scalars ---- */

static RfEvents__Value scalar_value(const char *tag, double number)
{
    RfEvents__Value value = RF_EVENTS__VALUE__INIT;
    value.tag = (char *)tag;
    value.has_simple_value = true;
    value.simple_value = (float)number;
    return value;
}

rf_status rf_summary_writer_add_scalars(rf_summary_writer *writer, const rf_tagged_scalar *scalars,
                                        size_t count, int64_t step)
{
    RfEvents__Value values[RF_MAX_SCALARS], *pointers[RF_MAX_SCALARS];
    for (size_t i = 0; i < count; i++) {
        values[i] = scalar_value(scalars[i].tag, scalars[i].value);
        pointers[i] = &values[i];
    }
    return write_values(writer, pointers, count, step);
}

rf_status rf_summary_writer_add_scalar(rf_summary_writer *writer, const char *tag, double value,
                                       int64_t step)
{
    RF_REQUIRE(writer);
    RF_REQUIRE(tag);
    RF_TRY(rf_tag_check(tag));
    return rf_summary_writer_add_scalars(writer, &(rf_tagged_scalar){ tag, value }, 1, step);
}

/* ---- Fetched summaries ---- */

static rf_status append(value_list *list, RfEvents__Value value)
{
    RfEvents__Value *kept = value.tag ? rf_pool_copy(&list->pool, &value, 1, sizeof value) : NULL;
    return kept && RF_PUSH(list->values, kept) ? RF_OK : RF_ERR_MEMORY;
}

static rf_status append_histogram(value_list *list, const char *tag, const uint8_t *data)
{
    struct {
        RfEvents__Histogram message;
        rf_histogram counted;
        double limits[RF_HISTOGRAM_BUCKETS];
    } *parts = rf_pool_alloc(&list->pool, 1, sizeof *parts);
    if (!parts)
        return RF_ERR_MEMORY;
    rf_histogram *h = memcpy(&parts->counted, data, sizeof *h);
    size_t used = RF_HISTOGRAM_BUCKETS;
    while (used && h->buckets[used - 1] == 0)
        used--;
    for (size_t i = 0; i < used; i++)
        parts->limits[i] = rf_histogram_limit(h, i);

    RfEvents__Histogram *m = &parts->message;
    rf_events__histogram__init(m);
    m->has_min = m->has_max = m->has_num = m->has_sum = m->has_sum_squares = true;
    m->min = h->min;
    m->max = h->max;
    m->num = h->count;
    m->sum = h->sum;
    m->sum_squares = h->sum_squares;
    m->n_bucket = m->n_bucket_limit = used;
    m->bucket = h->buckets;
    m->bucket_limit = parts->limits;
    RfEvents__Value value = RF_EVENTS__VALUE__INIT;
    value.tag = (char *)tag;
    value.histo = m;
    return append(list, value);
}

static rf_status append_images(value_list *list, const char *tag, const rf_item_head *head,
                               const uint8_t *data)
{
    rf_image image = { data, (size_t)head->height, (size_t)head->width, (size_t)head->channels };
    for (int i = 0; i < head->images; i++) {
        RfEvents__Image m = RF_EVENTS__IMAGE__INIT;
        m.has_height = m.has_width = m.has_colorspace = m.has_encoded_image_string = true;
        m.height = head->height;
        m.width = head->width;
        m.colorspace = head->channels;
        RF_TRY(rf_png_encode(&list->pool, &image, &m.encoded_image_string.data,
                             &m.encoded_image_string.len));
        RfEvents__Value value = RF_EVENTS__VALUE__INIT;
        value.tag = rf_pool_format(&list->pool, "%s/image/%d", tag, i);
        value.image = rf_pool_copy(&list->pool, &m, 1, sizeof m);
        RF_TRY(value.image ? append(list, value) : RF_ERR_MEMORY);
        image.pixels += image.height * image.width * image.channels;
    }
    return RF_OK;
}

static rf_status refuse_summary(void)
{
    return rf_error(RF_ERR_ARGUMENT, "the tensor is not a fetched summary");
}

/* Reads the item at *at, and moves past it. */
static rf_status append_item(value_list *list, const uint8_t **at, const uint8_t *end)
{
    rf_item_head head;
    size_t left = (size_t)(end - *at);
    if (left < sizeof head)
        return refuse_summary();
    memcpy(&head, *at, sizeof head);
    left -= sizeof head;
    const char *tag = (const char *)*at + sizeof head;
    if (head.magic != RF_ITEM_MAGIC || !head.tag_size || head.tag_size > left ||
        tag[head.tag_size - 1] || rf_item_data_bytes(&head) > left - head.tag_size)
        return refuse_summary();
    const uint8_t *data = (const uint8_t *)tag + head.tag_size;
    *at = data + rf_item_data_bytes(&head);

    if (head.kind == RF_ITEM_HISTOGRAM)
        return append_histogram(list, tag, data);
    if (head.kind == RF_ITEM_IMAGES)
        return append_images(list, tag, &head, data);
    double number;
    memcpy(&number, data, sizeof number);
    return append(list, scalar_value(tag, number));
}

rf_status rf_summary_writer_add(rf_summary_writer *writer, rf_tensor summary, int64_t step)
{
    RF_REQUIRE(writer);
    if (summary.dtype != RF_UINT8 || summary.shape.rank != 1)
        return refuse_summary();
    RF_TRY(rf_tensor_check(&summary));
    if (!rf_tensor_count(&summary))
        return RF_OK;
    value_list *list = &writer->list;
    rf_status status = RF_OK;
    for (const uint8_t *at = summary.data, *end = at + rf_tensor_count(&summary);
         status == RF_OK && at < end;)
        status = append_item(list, &at, end);
    if (status == RF_OK)
        status = write_values(writer, list->values.at, list->values.count, step);
    list->values.count = 0;
    rf_pool_clear(&list->pool);
    return status;
}

/* ---- Graphs ---- */

/* Releases the drawing. */
static rf_status write_drawing(rf_summary_writer *writer, rf_drawing *drawing, rf_status drawn)
{
    RfEvents__Event event = RF_EVENTS__EVENT__INIT;
    event.has_graph_def = true;
    event.graph_def = (ProtobufCBinaryData){ drawing->count, drawing->at };
    rf_status status = drawn == RF_OK ? rf_event_file_add(&writer->file, &event, 0) : drawn;
    free(drawing->at);
    return status;
}

rf_status rf_summary_writer_add_graph(rf_summary_writer *writer, rf_graph *g,
                                      const rf_cluster *cluster)
{
    RF_REQUIRE(writer);
    g = rf_graph_resolve(g);
    if (!g)
        return RF_ERR_ARGUMENT;
    RF_TRY(rf_graph_status(g));
    rf_drawing drawing = { 0 };
    return write_drawing(writer, &drawing, rf_draw_graph(g, cluster, &drawing));
}

rf_status rf_summary_writer_add_plan(rf_summary_writer *writer, const rf_session *session)
{
    rf_drawing drawing = { 0 };
    return write_drawing(writer, &drawing, rf_draw_plan(session, &drawing));
}
