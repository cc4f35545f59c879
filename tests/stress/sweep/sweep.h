/* Runs a task again and again, and each time makes another of the library's own allocations, or of
 * its calls of the system, fail. */
#ifndef RF_TESTS_SWEEP_H
#define RF_TESTS_SWEEP_H

#include "support/test.h"

typedef enum test_resource {
    TEST_MEMORY,
    TEST_SYSTEM, /* files, folders and threads */
    TEST_RESOURCES
} test_resource;

/* It writes only into the folder "out", and releases all that it holds even after a failure. */
typedef rf_status test_task(void);

/* Adds to the task's result. */
void test_sweep_note(const void *data, size_t size);

/* Each run must fail with a message that names the cause, or else give the result of an undisturbed
 * one. It must leave no file open. After a failure of the system, a second run on what the first
 * left behind must give that result too.
 *
 * A call fails once for each chain of callers that leads to it. RANKFLOW_CALLERS is how many of
 * them count: 1 by default, and up to 8. */
void test_sweep(test_task *task, test_resource resource);

#endif
