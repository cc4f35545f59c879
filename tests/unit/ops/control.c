/* The ops of an imported tf.cond, in a graph that a C program goes on building. */
#include "ops/control.h"

#include "rankflow/debug.h"
#include "rankflow/ops.h"
#include "support/test.h"

START_TEST(test_values_stop_at_a_branch)
{
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_value flag = rf_placeholder(g, "flag", RF_BOOL, RF_SCALAR);
    rf_set_test_value(g, flag, rf_tensor_view(RF_BOOL, RF_SCALAR, &(bool){ false }));
    rf_value gate = rf_graph_add(g, &rf_op_gate, NULL, RF_LIST(flag, flag),
                                 RF_ATTRS(RF_ATTR_BOOL(RF_GATE_WHEN_ATTR, true)));
    rf_graph_add(g, &rf_op_assert, NULL, &flag, 1, NULL);
    ASSERT_OK(rf_graph_status(g));
    ck_assert_ptr_null(g->nodes.at[gate.node]->test_values);
    rf_graph_destroy(g);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, test_values_stop_at_a_branch);
}
