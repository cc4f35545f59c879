/* What the sub-commands of `rankflow` share. Each returns the process's exit status. */
#ifndef RF_LAUNCHER_COMMAND_H
#define RF_LAUNCHER_COMMAND_H

#include "base/memory.h"
#include "base/text.h"
#include "launch/failure.h"
#include "train/job/overrides.h"

typedef RF_VECTOR(const char *) word_list;

/* A table of flags ends with a zeroed row. */
typedef struct flag {
    const char *name;
    const char *value; /* what to call it in help; NULL if the flag takes none */
    const char *summary;
    const char *key;  /* of the config, if the flag is only a short way to set that */
    bool takes_files; /* operands that follow it are further values, as the shell expands *.csv */
} flag;

typedef struct given_flag {
    const flag *flag;
    word_list values; /* one for each time that it was given */
} given_flag;

/* The command line. */
typedef struct arguments {
    char **words; /* all that follows the program's name, up to any "--" */
    size_t n_words;
    char **mpirun_words; /* all that follows "--" */
    size_t n_mpirun_words;

    const char *operand; /* CONFIG, MODEL or FILE */
    word_list operands;  /* that, and those after it */
    RF_VECTOR(given_flag) flags;
    rf_pool pool;
} arguments;

typedef struct command {
    const char *name;
    const char *operand; /* what to call it in help; NULL if the command takes none */
    const char *summary;
    int (*run)(const arguments *args);
    const flag *flags[8]; /* tables, up to the first NULL */
    size_t more_operands; /* the most that may follow the first */
    bool starts_ranks;    /* so arguments for mpirun may follow "--" */
    bool takes_program;   /* which follows "--" in their place */
} command;

extern const command train_command, eval_command, predict_command, generate_command, run_command,
    plan_command, inspect_command, export_command, watch_command, bench_command, doctor_command,
    launch_command;

/* Tables that several commands take. */
extern const flag cluster_flags[], mode_flags[], set_flags[], json_flags[];

/* Fills in the operands and flags from the words after the command's name. */
rf_status arguments_read(const command *c, arguments *args);
void arguments_release(arguments *args);

word_list flag_values(const arguments *args, const char *name);

/* The last value, or NULL if the flag was not given. One that takes no value gives its name. */
const char *flag_value(const arguments *args, const char *name);

/* What the command line sets in a config: --set, and then the flags on top. `pool` owns them. */
rf_status read_overrides(const arguments *args, rf_pool *pool, rf_overrides *out);

#endif
