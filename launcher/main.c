/* The `rankflow` command: its sub-commands, their flags, and help. */
#include <string.h>

#include "base/text.h"
#include "command.h"
#include "train/spelling.h"
#include "transport/startup.h"

/* Flags come in groups, and a command takes whole groups. */
enum {
    REPORT_FLAGS = 1,
    CONFIG_FLAGS = 2,
    RUN_FLAGS = 4,
    CLUSTER_FLAGS = 8,
    MODE_FLAGS = 16,
    DATA_FLAGS = 32,
    OUTPUT_FLAGS = 64,
    RANK_FLAGS = REPORT_FLAGS | CONFIG_FLAGS | CLUSTER_FLAGS, /* of all commands about ranks */
};

typedef struct command {
    const char *name, *operand;
    unsigned groups;
    int (*run)(const arguments *args);
    const char *summary;
} command;

static const command commands[] = {
    { "train", "CONFIG", RANK_FLAGS | MODE_FLAGS | RUN_FLAGS, command_train,
      "Train a model, or resume from the checkpoints in its run folder" },
    { "eval", "MODEL", RANK_FLAGS | DATA_FLAGS, command_eval,
      "Measure a model's loss and metrics, by default on its run's validation data" },
    { "predict", "MODEL", RANK_FLAGS | DATA_FLAGS | OUTPUT_FLAGS, command_predict,
      "Write a model's outputs for new data" },
    { "plan", "CONFIG", RANK_FLAGS | MODE_FLAGS, command_plan,
      "Show placement, memory and bytes per step, without starting ranks" },
    { "inspect", "FILE", REPORT_FLAGS, command_inspect,
      "Show what a run, a checkpoint or a model holds, and verify its checksums" },
};

typedef struct flag {
    const char *name;
    const char *value; /* what to call it in help; NULL if the flag takes none */
    unsigned group;
    size_t member; /* its offset in `arguments` */
    const char *summary;
} flag;

#define MEMBER(name) offsetof(arguments, name)

static const flag flags[] = {
    { "--out", "DIR", RUN_FLAGS, MEMBER(out), "the run folder (default: runs/NAME for NAME.yaml)" },
    { "--data", "[INPUT=]FILE", DATA_FLAGS, MEMBER(data),
      "examples, for all inputs or for one; may be repeated" },
    { "--output", "FILE", OUTPUT_FLAGS, MEMBER(output),
      "a .csv, .json, .npy or .h5 file (default: CSV on stdout)" },
    { "--probabilities", NULL, OUTPUT_FLAGS, MEMBER(probabilities),
      "apply the loss's softmax or sigmoid" },
    { "--classes", NULL, OUTPUT_FLAGS, MEMBER(classes),
      "give the likeliest class, by name where it has one" },
    { "--set", "KEY=VALUE", CONFIG_FLAGS, MEMBER(settings),
      "override a config key, as in model.fc1.units=256" },
    { "--mode", "sync|async", MODE_FLAGS, MEMBER(mode), "how the workers' updates are applied" },
    { "--workers", "N", CLUSTER_FLAGS, MEMBER(workers), "ranks that compute gradients" },
    { "--ps", "N|colocated", CLUSTER_FLAGS, MEMBER(ps),
      "ranks that hold variables, or a share on each worker" },
    { "--transport", "auto|mpi", CLUSTER_FLAGS, MEMBER(transport), "how tensors travel" },
    { "--threads", "N", CLUSTER_FLAGS, MEMBER(threads),
      "threads per rank (default: its share of the cores)" },
    { "--timeout", "SECONDS", CLUSTER_FLAGS, MEMBER(timeout),
      "how long a rank may be silent (default: 60)" },
    { "--hostfile", "FILE", CLUSTER_FLAGS, MEMBER(hostfile), "the hosts, in mpirun's format" },
    { "--json", NULL, REPORT_FLAGS, MEMBER(json), "write the result as JSON" },
};

static const char absent_commands[] = "run export watch bench doctor";
static const char absent_flags[] = "--restarts --ib-dev --ib-port --gid-index --sl --tclass --mtu";

int refuse(void)
{
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, RF_ERR_ARGUMENT);
    int rank = 0, size = 1;
    bool started = rf_mpi_launched() && rf_mpi_start(&rank, &size) == RF_OK;
    if (started)
        (void)rf_mpi_agree(rf_failure_raise(&failure));
    if (rank == 0)
        rf_report("%s", failure.message);
    if (started)
        rf_mpi_finish();
    return EXIT_BAD_INPUT;
}

static void print_help(FILE *stream)
{
    fputs("rankflow trains neural networks on parameter servers, over MPI.\n\n"
          "Usage: rankflow COMMAND [FLAGS]\n\n",
          stream);
    for (const command *c = commands; c < commands + RF_LENGTH(commands); c++)
        fprintf(stream, "  %s %-*s %s\n", c->name, 14 - (int)strlen(c->name), c->operand,
                c->summary);
    fputs("\n`rankflow COMMAND --help` lists a command's flags, and --version gives the version.\n"
          "Exit status: 0 done, 1 failed, 2 bad usage or input, 75 saved and stopped early.\n",
          stream);
}

static void print_command_help(const command *c)
{
    printf("Usage: rankflow %s %s [FLAGS]%s\n\n%s.\n\n", c->name, c->operand,
           c->groups & (RUN_FLAGS | DATA_FLAGS) ? " [-- MPIRUN_ARGUMENTS]" : "", c->summary);
    for (const flag *f = flags; f < flags + RF_LENGTH(flags); f++)
        if (f->group & c->groups)
            printf("  %s %-*s %s\n", f->name, 21 - (int)strlen(f->name), f->value ? f->value : "",
                   f->summary);
}

static bool asks_for_help(const char *word)
{
    return rf_word_in(word, "--help -h");
}

static rf_status find_command(const char *name, const command **out)
{
    rf_nearest nearest = { .word = name };
    for (const command *c = commands; c < commands + RF_LENGTH(commands); c++) {
        if (strcmp(c->name, name) == 0) {
            *out = c;
            return RF_OK;
        }
        rf_nearest_offer(&nearest, c->name);
    }
    if (rf_word_in(name, absent_commands))
        return rf_error(RF_ERR_UNSUPPORTED, "this version does not have the command %s", name);
    return rf_error(RF_ERR_ARGUMENT, "unknown command \"%s\"; did you mean \"%s\"?", name,
                    nearest.best);
}

/* `word` is --NAME or --NAME=VALUE. */
static rf_status find_flag(const command *c, const char *word, const flag **out)
{
    rf_short_text name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(word, "="), word);
    rf_nearest nearest = { .word = name.text };
    rf_nearest_offer(&nearest, "--help");
    for (const flag *f = flags; f < flags + RF_LENGTH(flags); f++) {
        if (strcmp(f->name, name.text) == 0) {
            if (!(f->group & c->groups))
                return rf_error(RF_ERR_ARGUMENT, "%s does not take %s", c->name, f->name);
            *out = f;
            return RF_OK;
        }
        if (f->group & c->groups)
            rf_nearest_offer(&nearest, f->name);
    }
    if (rf_word_in(name.text, absent_flags))
        return rf_error(RF_ERR_UNSUPPORTED, "this version does not have %s", name.text);
    return rf_error(RF_ERR_ARGUMENT, "unknown flag %s; did you mean %s?", name.text, nearest.best);
}

/* Reads the flag at word *i, and moves *i to the last word that belongs to it. */
static rf_status read_flag(const command *c, arguments *args, size_t *i)
{
    const char *word = args->words[*i], *equals = strchr(word, '=');
    const flag *f = NULL;
    RF_TRY(find_flag(c, word, &f));
    if (!f->value && equals)
        return rf_error(RF_ERR_ARGUMENT, "%s takes no value", f->name);

    const char *value = f->value ? "" : word;
    if (equals)
        value = equals + 1;
    else if (f->value && *i + 1 < args->n_words && strncmp(args->words[*i + 1], "--", 2) != 0)
        value = args->words[++*i];
    if (!*value)
        return rf_error(RF_ERR_ARGUMENT, "%s needs a value: %s %s", f->name, f->name, f->value);

    if (f->member == MEMBER(settings))
        return RF_PUSH(args->settings, value) ? RF_OK : RF_ERR_MEMORY;
    if (f->member == MEMBER(data))
        return RF_PUSH(args->data, value) ? RF_OK : RF_ERR_MEMORY;
    memcpy((char *)args + f->member, &value, sizeof value);
    return RF_OK;
}

static rf_status read_operand(const command *c, arguments *args, const char *word,
                              bool follows_data)
{
    if (args->operand && follows_data) /* as the shell expands --data *.csv */
        return RF_PUSH(args->data, word) ? RF_OK : RF_ERR_MEMORY;
    if (args->operand)
        return rf_error(RF_ERR_ARGUMENT, "%s takes one %s, but got \"%s\" and \"%s\"", c->name,
                        c->operand, args->operand, word);
    args->operand = word;
    return RF_OK;
}

static rf_status read_arguments(const command *c, arguments *args)
{
    bool follows_data = false;
    for (size_t i = 1; i < args->n_words; i++) {
        const char *word = args->words[i];
        size_t n_data = args->data.count;
        if (word[0] == '-' && word[1])
            RF_TRY(read_flag(c, args, &i));
        else
            RF_TRY(read_operand(c, args, word, follows_data));
        follows_data = args->data.count > n_data;
    }
    if (!args->operand)
        return rf_error(RF_ERR_ARGUMENT, "%s needs a %s; see `rankflow %s --help`", c->name,
                        c->operand, c->name);
    if (args->n_mpirun_words && !(c->groups & CLUSTER_FLAGS))
        return rf_error(RF_ERR_ARGUMENT, "%s starts no ranks, so nothing may follow --", c->name);
    return RF_OK;
}

static int run_command(arguments *args)
{
    if (!args->n_words) {
        print_help(stderr);
        return EXIT_BAD_INPUT;
    }
    const char *name = args->words[0];
    if (asks_for_help(name) || strcmp(name, "help") == 0) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--version") == 0) {
        printf("rankflow %s\n", rf_version());
        return EXIT_SUCCESS;
    }

    const command *c = NULL;
    if (find_command(name, &c) != RF_OK)
        return refuse();
    for (size_t i = 1; i < args->n_words; i++) {
        if (asks_for_help(args->words[i])) {
            print_command_help(c);
            return EXIT_SUCCESS;
        }
    }
    return read_arguments(c, args) == RF_OK ? c->run(args) : refuse();
}

int main(int argc, char **argv)
{
    size_t count = argc > 0 ? (size_t)argc - 1 : 0;
    arguments args = { .words = argv + 1 };
    while (args.n_words < count && strcmp(args.words[args.n_words], "--") != 0)
        args.n_words++;
    if (args.n_words < count) {
        args.mpirun_words = args.words + args.n_words + 1;
        args.n_mpirun_words = count - args.n_words - 1;
    }

    int exit_status = run_command(&args);
    free(args.settings.at);
    free(args.data.at);
    if (exit_status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        rf_report("cannot write to standard output");
        return EXIT_FAILURE;
    }
    return exit_status;
}
