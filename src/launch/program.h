/* Running any program on ranks: one that opens a cluster itself, in C or from Python. */
#ifndef RF_LAUNCH_PROGRAM_H
#define RF_LAUNCH_PROGRAM_H

#include <stddef.h>

typedef struct rf_launch_request {
    char **words;     /* the command line after our own name, which must lead each rank back here */
    size_t n_words;   /* a NULL follows them */
    size_t n_program; /* the last of those, which are the program and its arguments */
    const char *hostfile; /* or NULL */
    int ranks;
    double timeout; /* 0 for the default */
} rf_launch_request;

/* Starts the ranks and supervises them. On a rank it runs the program under a monitor. Returns the
 * job's exit status. */
int rf_launch_program(const rf_launch_request *request);

#endif
