#include "runtime/executor/gpu_timer.h"

rf_status rf_gpu_timer_start(rf_gpu_timer *timer, rf_card *card, rf_trace_lane lane)
{
    RF_TRY(rf_card_align_clock(card));
    *timer = (rf_gpu_timer){ .card = card, .lane = lane };
    return RF_OK;
}

rf_status rf_gpu_timer_before(rf_gpu_timer *timer, const rf_node *node, rf_gpu_stream stream)
{
    if (!timer->card)
        return RF_OK;
    if (!RF_PUSH(timer->spans, (rf_gpu_span){ .node = node, .stream = stream }))
        return RF_ERR_MEMORY;
    rf_gpu *gpu = timer->card->gpu;
    rf_gpu_span *span = &timer->spans.at[timer->spans.count - 1];
    RF_TRY(gpu->backend->create_event(gpu, true, &span->begin));
    RF_TRY(gpu->backend->create_event(gpu, true, &span->end));
    return gpu->backend->record(gpu, stream, span->begin);
}

rf_status rf_gpu_timer_after(rf_gpu_timer *timer, rf_status status)
{
    if (!timer->card || status != RF_OK)
        return status;
    rf_gpu *gpu = timer->card->gpu;
    const rf_gpu_span *span = &timer->spans.at[timer->spans.count - 1];
    return gpu->backend->record(gpu, span->stream, span->end);
}

static rf_status report_span(const rf_gpu_timer *timer, const rf_gpu_span *span)
{
    rf_gpu *gpu = timer->card->gpu;
    bool is_over = false;
    RF_TRY(gpu->backend->is_reached(gpu, span->end, &is_over));
    if (!is_over) /* the upload of the next run's input may outlast this run */
        rf_card_finish(timer->card);
    rf_trace_event event = {
        .lane = timer->lane,
        .kind = RF_TRACE_OP,
        .stream = 1 + rf_node_gpu(span->node) * RF_STREAMS + (int)span->stream,
    };
    RF_TRY(rf_card_time_of(timer->card, span->begin, &event.begin));
    RF_TRY(rf_card_time_of(timer->card, span->end, &event.end));
    rf_trace_add(event, span->node->name, span->node->def->name);
    return RF_OK;
}

rf_status rf_gpu_timer_report(rf_gpu_timer *timer)
{
    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < timer->spans.count; i++)
        status = report_span(timer, &timer->spans.at[i]);
    rf_gpu_timer_release(timer);
    return status;
}

void rf_gpu_timer_release(rf_gpu_timer *timer)
{
    for (size_t i = 0; i < timer->spans.count; i++) {
        rf_gpu *gpu = timer->card->gpu;
        const rf_gpu_span *span = &timer->spans.at[i];
        if (span->begin)
            gpu->backend->destroy_event(gpu, span->begin);
        if (span->end)
            gpu->backend->destroy_event(gpu, span->end);
    }
    free(timer->spans.at);
    *timer = (rf_gpu_timer){ 0 };
}
