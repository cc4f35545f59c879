/* Op-level and graph-level seeds, which behave as TensorFlow's do. */
#include <rankflow.h>

/* Draws twice in a new session of the default graph. */
static void show(const char *title, rf_value random)
{
    rf_session *session;
    RF_CHECK(rf_session_create(NULL, NULL, &session));
    printf("%-28s", title);
    for (int i = 0; i < 2; i++) {
        rf_tensor drawn;
        RF_CHECK(rf_session_eval(session, random, &drawn));
        printf(" %10.6f", rf_tensor_at(&drawn, 0));
    }
    putchar('\n');
    rf_session_destroy(session);
}

int main(void)
{
    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_graph_set_default(g); /* so NULL now means g */

    rf_value unseeded = rf_random_uniform(NULL, RF_FLOAT32, RF_SCALAR, -10, 10, RF_NO_SEED);
    show("no seed:", unseeded);
    show("no seed, new session:", unseeded);

    rf_value seeded = rf_random_uniform(NULL, RF_FLOAT32, RF_SCALAR, -10, 10, 2);
    show("op seed 2:", seeded);
    show("op seed 2, new session:", seeded);

    /* A graph seed makes every later op repeat, each with a sequence of its own. */
    rf_graph_set_seed(NULL, 1234);
    rf_value a = rf_random_uniform(NULL, RF_FLOAT32, RF_SCALAR, -10, 10, RF_NO_SEED);
    rf_value b = rf_random_uniform(NULL, RF_FLOAT32, RF_SCALAR, -10, 10, RF_NO_SEED);
    show("graph seed, a:", a);
    show("graph seed, a, new session:", a);
    show("graph seed, b:", b);

    rf_graph_destroy(g);
    return 0;
}
