/* Variables of every dtype and of awkward shapes, with values that follow from a seed.
 * tests/cli/state/test_checkpoints.py knows them too. */
#ifndef RF_TESTS_SAVED_VARIABLES_H
#define RF_TESTS_SAVED_VARIABLES_H

#include "support/test.h"

/* Adds them to the global variables. */
void test_add_variables(rf_graph *g);

/* Each covers all the global variables of the graph, whoever added them. */
void test_set_variables(rf_session *session, rf_graph *g, int seed);
void test_assert_variables(rf_session *session, rf_graph *g, int seed);

#endif
