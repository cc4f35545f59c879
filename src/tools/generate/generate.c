#include "tools/generate/generate.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "data/categories/tokens.h"
#include "launch/failure.h"
#include "tools/generate/generator.h"
#include "tools/generate/sampler.h"
#include "train/state/trained_model.h"

#define ID_SEPARATORS " ,\t\r\n"

typedef struct {
    const rf_generate_request *request;
    rf_generator generator;
    rf_sampler sampler;

    FILE *stream; /* fills `text` */
    char *text;
    size_t size, shown;
    json_t *ids, *log_probabilities;
} generation;

/* ---- The prompt ---- */

static rf_status read_ids(const char *prompt, rf_generator *gen)
{
    for (const char *at = prompt; *(at += strspn(at, ID_SEPARATORS));) {
        const size_t length = strcspn(at, ID_SEPARATORS);
        const int64_t id = strtoll(at, NULL, 10);
        if (strspn(at, "0123456789") != length || id >= gen->n_ids)
            return rf_error(RF_ERR_ARGUMENT,
                            "--prompt: the model takes ids from 0 to %" PRId64 ", not \"%.*s\"",
                            gen->n_ids - 1, (int)RF_MIN(length, 80), at);
        if (!RF_PUSH(gen->ids, id))
            return RF_ERR_MEMORY;
        at += length;
    }
    return RF_OK;
}

static rf_status read_tokens(const char *prompt, rf_generator *gen)
{
    rf_tokens tokens;
    rf_status status = rf_tokens_open(gen->input->spec, prompt, strlen(prompt), &tokens);
    size_t unknown = 0;
    for (const char *token; status == RF_OK && (token = rf_tokens_next(&tokens));) {
        const int64_t id = rf_vocabulary_find(&gen->input->vocabulary, token);
        if (id < 0 && !unknown++)
            rf_report("--prompt: \"%.80s\" is new to the model, and gets the id for unknown tokens",
                      token);
        status = RF_PUSH(gen->ids, RF_MAX(id, 0)) ? RF_OK : RF_ERR_MEMORY;
    }
    rf_tokens_close(&tokens);
    return status;
}

/* Close it even after a failure. */
static rf_status open_generation(const rf_generate_request *request, rf_config *config,
                                 generation *run)
{
    *run = (generation){ request, .ids = json_array(), .log_probabilities = json_array() };
    if (*config->trained_notice)
        rf_report("%s", config->trained_notice);
    rf_trained_choose_no_data(config);

    rf_generator *gen = &run->generator;
    RF_TRY(rf_generator_open(config, gen));
    RF_TRY((gen->input->spec->tokens ? read_tokens : read_ids)(request->prompt, gen));
    if (!gen->ids.count)
        return rf_error(RF_ERR_ARGUMENT,
                        "--prompt has no tokens, and the model needs one to go on from");
    run->sampler =
        (rf_sampler){ request->temperature, request->top_k, request->seed,
                      .first_id = rf_vocabulary_find(&gen->input->vocabulary, RF_UNKNOWN_TOKEN) + 1,
                      .n_ids = gen->n_ids };
    return RF_OK;
}

static void close_generation(generation *run)
{
    if (run->stream)
        fclose(run->stream);
    free(run->text);
    json_decref(run->ids);
    json_decref(run->log_probabilities);
    free(run->sampler.candidates.at);
    rf_generator_close(&run->generator);
}

/* ---- The text ---- */

static void write_token(const generation *run, int64_t id)
{
    const rf_input *input = run->generator.input;
    if (input->spec->tokens)
        rf_token_write(input->spec->tokens, input->vocabulary.names.at[id], run->stream);
    else
        fprintf(run->stream, " %" PRId64, id);
}

/* A terminal gets whole characters, and no control characters. */
static void show_text(generation *run)
{
    fflush(run->stream);
    const bool may_end_within_character = run->generator.input->spec->tokens == RF_TOKENS_BYTES &&
                                          (unsigned char)run->text[run->size - 1] >= 0x80;
    if (!isatty(STDOUT_FILENO)) {
        fwrite(run->text + run->shown, 1, run->size - run->shown, stdout);
    } else if (!may_end_within_character) {
        for (size_t at = run->shown; at < run->size; at += strlen(run->text + at) + 1)
            rf_write_plain_text(stdout, run->text + at);
        fflush(stdout);
    } else {
        return;
    }
    run->shown = run->size;
}

static rf_status add_token(generation *run)
{
    const float *logits;
    rf_sample sample;
    RF_TRY(rf_generator_score(&run->generator, &logits));
    RF_TRY(rf_sampler_draw(&run->sampler, logits, &sample));
    write_token(run, sample.id);
    if (run->request->json) {
        rf_json_append(&run->ids, json_integer(sample.id));
        rf_json_append(&run->log_probabilities, rf_json_number(sample.log_probability));
    } else {
        show_text(run);
    }
    return RF_PUSH(run->generator.ids, sample.id) ? RF_OK : RF_ERR_MEMORY;
}

/* A NUL, which only a model of bytes writes, becomes U+FFFD like any byte that is not text. */
static rf_status print_json(generation *run)
{
    fflush(run->stream);
    for (char *nul = run->text; (nul += strlen(nul)) < run->text + run->size;)
        *nul = '\xFF';
    return rf_json_print(stdout,
                         json_pack("{so sO sO}", "text", rf_json_text(run->text), "ids", run->ids,
                                   "log_probabilities", run->log_probabilities),
                         RF_JSON_LINE);
}

static rf_status add_tokens(generation *run)
{
    run->stream = open_memstream(&run->text, &run->size);
    if (!run->stream)
        return rf_error_errno(RF_ERR_MEMORY, "cannot hold the text");
    fputs(run->request->prompt, run->stream);
    for (size_t i = 0; i < run->request->length && !ferror(stdout); i++)
        RF_TRY(add_token(run));
    if (run->request->json)
        return print_json(run);
    fputc('\n', run->stream);
    show_text(run);
    return RF_OK;
}

static int generate(const rf_generate_request *request, rf_config *config)
{
    generation run;
    int status = open_generation(request, config, &run) == RF_OK ? EXIT_SUCCESS : rf_refuse();
    if (status == EXIT_SUCCESS && add_tokens(&run) != RF_OK) {
        rf_report("%s", rf_error_message());
        status = EXIT_FAILURE;
    }
    close_generation(&run);
    return status;
}

int rf_generate(const rf_generate_request *request)
{
    rf_config config = { 0 };
    rf_status loaded = rf_trained_load_config(request->model, request->overrides.at,
                                              request->overrides.count, &config);
    int exit_status = loaded == RF_OK ? generate(request, &config) : rf_refuse();
    rf_config_release(&config);
    return exit_status;
}
