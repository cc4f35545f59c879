/* Bad arguments, files and configs that no other test brings, each refused by name. */
#include <math.h>

#include "data/arrays/array.h"
#include "support/files.h"
#include "train/job/load_config.h"

static rf_graph *g;

static void create_graph(void)
{
    ASSERT_OK(rf_graph_create(&g));
}

static void destroy_graph(void)
{
    rf_graph_destroy(g);
}

#define ASSERT_GRAPH_FAILS(builder, text)                        \
    do {                                                         \
        builder;                                                 \
        ASSERT_FAILS(rf_graph_status(g), RF_ERR_ARGUMENT, text); \
        rf_graph_clear_status(g);                                \
    } while (0)

START_TEST(options)
{
    rf_session *session;
    rf_cluster *cluster;
    rf_summary_writer *writer;
    const rf_session_options later = { .struct_size = sizeof later + 8 };
    ASSERT_FAILS(rf_session_create(g, &later, &session), RF_ERR_UNSUPPORTED, "a later rankflow");
    ASSERT_FAILS(rf_session_create(g, RF_OPTIONS(rf_session_options, .threads = -1), &session),
                 RF_ERR_ARGUMENT, "-1 threads");
    ASSERT_FAILS(rf_session_create(g, RF_OPTIONS(rf_session_options, .timeout = NAN), &session),
                 RF_ERR_ARGUMENT, "the timeout is");
    ASSERT_FAILS(rf_cluster_open(RF_OPTIONS(rf_cluster_options, .timeout = -1), &cluster),
                 RF_ERR_ARGUMENT, "the timeout is -1 s");
    ASSERT_FAILS(rf_summary_writer_create("", NULL, &writer), RF_ERR_ARGUMENT, "name is empty");
    ASSERT_FAILS(rf_summary_writer_create(
                     "log", RF_OPTIONS(rf_summary_writer_options, .purge_step = -1), &writer),
                 RF_ERR_ARGUMENT, "purge_step is -1");
}
END_TEST

START_TEST(builders)
{
    rf_value x = rf_scalar(g, RF_FLOAT32, 1);
    ASSERT_GRAPH_FAILS(rf_collection_add(g, NULL, x), "name is NULL");
    ASSERT_GRAPH_FAILS(rf_scope_end(rf_scope_variables(g, "a", (rf_reuse)9)),
                       "9 is not an rf_reuse");
    ASSERT_GRAPH_FAILS(rf_scope_end(rf_scope_after(g, RF_LIST(x, RF_NONE))),
                       "control dependency 1");
    ASSERT_GRAPH_FAILS(rf_dequeue(g, NULL, 1, &x, 1), "needs a queue");
    ASSERT_FAILS(rf_graph_print(g, RF_FORMAT_TEXT, NULL), RF_ERR_ARGUMENT, "is NULL");
    ASSERT_FAILS(rf_graph_print(g, (rf_format)7, stdout), RF_ERR_ARGUMENT, "7 is not an rf_format");
}
END_TEST

START_TEST(sessions)
{
    rf_get_variable(g, "w", RF_FLOAT32, RF_SCALAR, rf_init_constant(0));
    rf_session *session;
    ASSERT_OK(rf_session_create(g, NULL, &session));
    ASSERT_FAILS(rf_session_print_plan(session, RF_FORMAT_TEXT, stdout), RF_ERR_STATE, "no plan");
    rf_session_destroy(session);
}
END_TEST

START_TEST(queues)
{
    const rf_queue_component known = { RF_FLOAT32, RF_SCALAR };
    const rf_queue_component unknown = { RF_FLOAT32, RF_SHAPE(RF_UNKNOWN) };
    rf_queue *queue;
    ASSERT_FAILS(rf_queue_create(&known, 0, NULL, &queue), RF_ERR_ARGUMENT, "at least one");
    ASSERT_FAILS(rf_queue_create(&unknown, 1, NULL, &queue), RF_ERR_SHAPE, "component 0");
    ASSERT_FAILS(rf_queue_create(&known, 1,
                                 RF_OPTIONS(rf_queue_options, .capacity = 2, .shuffle = true,
                                            .min_after_dequeue = 3),
                                 &queue),
                 RF_ERR_ARGUMENT, "min_after_dequeue is 3");
    ASSERT_OK(rf_queue_create(&known, 1, NULL, &queue));
    const rf_tensor one = { RF_FLOAT32, RF_SCALAR, &(float){ 1 } }, two[] = { one, one };
    ASSERT_FAILS(rf_queue_push(queue, two, 2), RF_ERR_ARGUMENT, "1 components, not 2");
    rf_queue_destroy(queue);
}
END_TEST

static const struct {
    char version;
    const char *header, *cause;
} npy_files[] = {
    { 4, "{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}", "its version is 4" },
    { 1, "{'fortran_order': False, 'shape': (1,)}", "no type" },
    { 1, "{'descr': '<f4', 'shape': (1,)}", "no order" },
    { 1, "{'descr': '<f4', 'fortran_order': False}", "no shape" },
    { 1, "{'descr': '<f4', 'fortran_order': False, 'shape': (x,)}", "not a list of sizes" },
};

START_TEST(npy_headers)
{
    static const char *const path = "x.npy";
    char bytes[132] = "\223NUMPY";
    bytes[6] = npy_files[_i].version;
    bytes[8] = 118;
    sprintf(bytes + 10, "%-117s\n", npy_files[_i].header);
    test_write_file(path, bytes, sizeof bytes);
    rf_array *array;
    ASSERT_FAILS(rf_array_open((rf_names){ &path, 1 }, "x", &array), RF_ERR_FORMAT,
                 npy_files[_i].cause);
}
END_TEST

static const struct {
    const char *key, *value, *cause;
} settings[] = {
    { "inputs", "[x]", "a map from each input" },
    { "inputs.x", "{type: number, vocabulary: [a]}", "needs type: category" },
    { "inputs.x", "{type: integer, fill: 1.5}", "a whole number" },
    { "data.csv", "{decimal: ',', thousands: ','}", "must differ" },
    { "loss", "null", "needs the key \"loss\"" },
    { "optimizer", "[sgd]", "a name or a map" },
    { "model", "[{layer: dense, units: 1, input: x, name: a b}]", "ASCII letters" },
    { "train", "{<<: 1}", "<< takes a map" },
    { "train", "{[a]: 1}", "a key must be a name" },
    { "cluster.mtu", "large", "cluster.mtu must be 256" },
};

START_TEST(configs)
{
    static const char valid[] = "data: {train: data.csv}\n"
                                "model: [{layer: dense, units: 1, input: x}]\n"
                                "loss: {type: mean_squared_error, target: y}\n"
                                "optimizer: sgd\n"
                                "train: {epochs: 1}\n";
    const rf_override change = { "--set", settings[_i].key, settings[_i].value };
    rf_config config;
    ASSERT_OK(rf_config_parse("job.yaml", valid, NULL, 0, &config));
    rf_config_release(&config);
    ASSERT_FAILS(rf_config_parse("job.yaml", valid, &change, 1, &config), RF_ERR_ARGUMENT,
                 settings[_i].cause);
    rf_config_release(&config);
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_scratch_folders(cases);
    tcase_add_checked_fixture(cases, create_graph, destroy_graph);
    tcase_add_test(cases, options);
    tcase_add_test(cases, builders);
    tcase_add_test(cases, sessions);
    tcase_add_test(cases, queues);
    tcase_add_loop_test(cases, npy_headers, 0, LENGTH(npy_files));
    tcase_add_loop_test(cases, configs, 0, LENGTH(settings));
}
