#include "tools/generate/generator.h"

#include <string.h>

#include "train/state/trained_model.h"

enum {
    TOKEN,
    POSITION,
    FIRST_STATE
};

/* ---- The graph ---- */

static rf_value logits_of(const rf_layer_output *output)
{
    const bool has_softmax = strcmp(output->activation, "softmax") == 0;
    return has_softmax && rf_value_is_valid(output->logits) ? output->logits : output->value;
}

static rf_status build_path(rf_generator *gen, rf_value ids, rf_decoding *decoding, rf_value *out)
{
    rf_layer_output output;
    RF_TRY(rf_forward_build_again(gen->job.graph, gen->job.config,
                                  (rf_forward_input){ .source = gen->input, .fed = ids }, decoding,
                                  &output));
    *out = logits_of(&output);
    return RF_OK;
}

static rf_status add_window(rf_generator *gen)
{
    rf_graph *g = gen->job.graph;
    const int64_t length = gen->decoding.window;
    gen->window = rf_placeholder(g, "window", RF_INT64, RF_SHAPE(1, length));
    gen->window_ids = rf_pool_alloc(&gen->pool, (size_t)length, sizeof *gen->window_ids);
    rf_value logits;
    RF_TRY(gen->window_ids ? build_path(gen, gen->window, NULL, &logits) : RF_ERR_MEMORY);
    gen->window_logits = rf_gather(g, logits, gen->decoding.position, 1);
    return rf_graph_status(g);
}

static rf_status add_decoder(rf_generator *gen)
{
    rf_value token = rf_placeholder(gen->job.graph, "token", RF_INT64, RF_SHAPE(1, 1)), logits;
    RF_TRY(build_path(gen, token, &gen->decoding, &logits));
    const size_t count = gen->decoding.states.count;
    gen->feeds = rf_pool_alloc(&gen->pool, FIRST_STATE + count, sizeof *gen->feeds);
    gen->fetches = rf_pool_alloc(&gen->pool, 1 + count, sizeof *gen->fetches);
    gen->results = rf_pool_alloc(&gen->pool, 1 + count, sizeof *gen->results);
    if (!gen->feeds || !gen->fetches || !gen->results)
        return RF_ERR_MEMORY;
    gen->feeds[TOKEN].value = token;
    gen->feeds[POSITION].value = gen->decoding.position;
    gen->fetches[0] = logits;
    for (size_t i = 0; i < count; i++) {
        const rf_carried_state *state = &gen->decoding.states.at[i];
        rf_tensor zeros = { RF_FLOAT32, rf_value_shape(state->fed), NULL };
        if (!(zeros.data = rf_pool_alloc(&gen->pool, rf_tensor_bytes(&zeros), 1)))
            return RF_ERR_MEMORY;
        gen->feeds[FIRST_STATE + i] = (rf_feed){ state->fed, zeros };
        gen->fetches[1 + i] = state->next;
    }
    return RF_OK;
}

static rf_status build(rf_generator *gen)
{
    gen->decoding.window = gen->input->spec->window;
    gen->decoding.position = rf_placeholder(gen->job.graph, "position", RF_INT64, RF_SCALAR);
    RF_TRY(add_window(gen));
    return rf_layers_decode(gen->job.config) ? add_decoder(gen) : RF_OK;
}

rf_status rf_generator_open(const rf_config *config, rf_generator *gen)
{
    *gen = (rf_generator){ 0 };
    RF_TRY(rf_job_open(config, &gen->job));
    const rf_comparison *comparison = gen->job.comparisons;
    gen->input = gen->job.data.inputs;
    if (!gen->input->spec->window || comparison->kind != RF_TARGET_CLASS_IDS)
        return rf_error(RF_ERR_ARGUMENT,
                        "%s is no language model: that has an input with a window, and a softmax "
                        "over its tokens",
                        config->trained);
    gen->n_ids =
        gen->input->n_ids ? RF_MIN(gen->input->n_ids, comparison->width) : comparison->width;

    rf_status status = RF_OK;
    RF_WITH (rf_scope_name(gen->job.graph, "generate"))
        status = build(gen);
    RF_TRY(status);
    const rf_setting *device = rf_setting_find(config->root, "cluster.device");
    RF_TRY(rf_session_create(gen->job.graph,
                             RF_OPTIONS(rf_session_options, .threads = config->threads,
                                        .device = device ? device->text : NULL),
                             &gen->session));
    return rf_restore_variables(gen->session, rf_job_variables(&gen->job),
                                gen->job.n_model_variables, config->trained);
}

void rf_generator_close(rf_generator *gen)
{
    rf_session_destroy(gen->session);
    rf_job_close(&gen->job);
    free(gen->ids.at);
    free(gen->decoding.states.at);
    rf_pool_release(&gen->pool);
}

/* ---- Running ---- */

static rf_status decode_next(rf_generator *gen)
{
    const size_t count = gen->decoding.states.count;
    const int64_t position = (int64_t)gen->n_decoded++;
    gen->feeds[TOKEN].tensor = rf_tensor_view(RF_INT64, RF_SHAPE(1, 1), &gen->ids.at[position]);
    gen->feeds[POSITION].tensor = rf_tensor_view(RF_INT64, RF_SCALAR, &position);
    RF_TRY(rf_session_run(gen->session, gen->feeds, FIRST_STATE + count, gen->fetches, 1 + count,
                          gen->results));
    for (size_t i = 0; i < count; i++)
        gen->feeds[FIRST_STATE + i].tensor = gen->results[1 + i];
    return RF_OK;
}

/* A short text is followed by zeros, which a causal model does not see. */
static rf_status score_window(rf_generator *gen, const float **logits)
{
    const size_t count = RF_MIN(gen->ids.count, (size_t)gen->decoding.window);
    const int64_t last = (int64_t)count - 1;
    memcpy(gen->window_ids, gen->ids.at + gen->ids.count - count, count * sizeof *gen->ids.at);
    const rf_feed feeds[] = {
        { gen->window, rf_tensor_view(RF_INT64, rf_value_shape(gen->window), gen->window_ids) },
        { gen->decoding.position, rf_tensor_view(RF_INT64, RF_SCALAR, &last) },
    };
    rf_tensor result;
    RF_TRY(rf_session_run(gen->session, feeds, RF_LENGTH(feeds), &gen->window_logits, 1, &result));
    *logits = result.data;
    return RF_OK;
}

rf_status rf_generator_score(rf_generator *gen, const float **logits)
{
    if (!gen->feeds || gen->ids.count > (size_t)gen->decoding.window)
        return score_window(gen, logits);
    while (gen->n_decoded < gen->ids.count)
        RF_TRY(decode_next(gen));
    *logits = gen->results->data;
    return RF_OK;
}
