/* `rankflow doctor`: each rank describes its machine, and rank 0 says what is wrong on stdout. */
#ifndef RF_TOOLS_DOCTOR_PROGRAM_H
#define RF_TOOLS_DOCTOR_PROGRAM_H

#include "launch/ranks.h"

typedef struct rf_doctor_options {
    bool json;
} rf_doctor_options;

/* It borrows the options. */
rf_rank_program rf_doctor_program(rf_doctor_options *options);

#endif
