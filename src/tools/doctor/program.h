/* `rankflow doctor`: each rank describes its machine, and rank 0 says what is wrong on stdout. */
#ifndef RF_TOOLS_DOCTOR_PROGRAM_H
#define RF_TOOLS_DOCTOR_PROGRAM_H

#include "launch/ranks.h"

typedef struct rf_doctor_request {
    bool json;
    const char *report; /* a file for support, or NULL */
} rf_doctor_request;

/* Refuses a report that would replace a file of any run. */
rf_status rf_doctor_request_check(const rf_doctor_request *request);

/* It borrows the request. */
rf_rank_program rf_doctor_program(rf_doctor_request *request);

#endif
