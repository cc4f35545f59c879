/* `rankflow doctor`: each rank describes its machine, and rank 0 says what is wrong on stdout. */
#ifndef RF_TOOLS_DOCTOR_PROGRAM_H
#define RF_TOOLS_DOCTOR_PROGRAM_H

#include "launch/rank_program.h"

typedef struct rf_doctor_request {
    bool json;
    const char *report; /* a file for support, or NULL */
} rf_doctor_request;

/* It borrows the request. */
rf_rank_program rf_doctor_program(rf_doctor_request *request);

#endif
