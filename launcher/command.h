/* What the sub-commands of `rankflow` share. Each returns the process's exit status. */
#ifndef RF_LAUNCHER_COMMAND_H
#define RF_LAUNCHER_COMMAND_H

#include "train/config.h"

enum {
    EXIT_BAD_INPUT = 2, /* bad usage, config or input */
    EXIT_STOPPED = 75,  /* saved and stopped early; EX_TEMPFAIL, on which a batch script requeues */
};

typedef RF_VECTOR(const char *) word_list;

/* The command line. A flag that was not given is NULL. */
typedef struct arguments {
    char **words; /* all that follows the program's name, up to any "--" */
    size_t n_words;
    char **mpirun_words; /* all that follows "--" */
    size_t n_mpirun_words;

    const char *operand; /* CONFIG, MODEL or FILE */
    const char *json;
    const char *out, *mode;
    const char *workers, *ps, *transport, *threads, *timeout, *hostfile;
    const char *output, *probabilities, *classes;
    word_list settings, data; /* each --set and each --data, in order */
} arguments;

/* Reports this thread's error message and returns EXIT_BAD_INPUT. Under mpirun all ranks call it,
 * and one prints. */
int refuse(void);

/* Reads the config that the operand names, with --set and then the flags on top. Release it even
 * after a failure. */
rf_status load_config(const arguments *args, rf_config *config);

/* The same for an operand that is no YAML file. */
typedef rf_status config_reader(const char *operand, const rf_override *overrides,
                                size_t n_overrides, rf_config *config);
rf_status load_config_with(config_reader *read, const arguments *args, rf_config *config);

int command_train(const arguments *args);
int command_eval(const arguments *args);
int command_predict(const arguments *args);
int command_plan(const arguments *args);
int command_inspect(const arguments *args);

#endif
