/* Optimizers and clipping, against the formulas of their papers in double. */
#include "ops/state/apply.h"
#include "rankflow/embedding.h"
#include "support/numbers.h"

#define ROWS 13
#define WIDTH 37
#define COUNT ((size_t)ROWS * WIDTH)
#define STEPS 6
#define RATE 0.125

typedef struct {
    const char *name;
    double value;
} setting;

typedef struct {
    const char *type;
    setting settings[5];
} recipe;

static const recipe recipes[] = {
    { .type = "sgd" },
    { "sgd", { { "clipvalue", 0.5 } } },
    { "sgd", { { "global_clipnorm", 1e6 } } },
    { .type = "momentum" },
    { "momentum", { { "momentum", 0.5 }, { "nesterov", 1 }, { "global_clipnorm", 3 } } },
    { .type = "adagrad" },
    { "adagrad", { { "initial_accumulator_value", 2 } } },
    { .type = "rmsprop" },
    { "rmsprop", { { "rho", 0.75 }, { "momentum", 0.5 }, { "epsilon", 0.25 } } },
    { "rmsprop", { { "centered", 1 }, { "momentum", 0.5 }, { "initial_accumulator_value", 3 } } },
    { .type = "adam" },
    { "adam", { { "beta_1", 0.5 }, { "beta_2", 0.75 }, { "epsilon", 0.25 } } },
    { "adam", { { "epsilon", 0.25 }, { "clipvalue", 1 }, { "global_clipnorm", 2 } } },
    { .type = "adamw" },
    { "adamw", { { "weight_decay", 0.5 }, { "beta_2", 0.75 } } },
    { .type = "ftrl" },
    { "ftrl", { { "l1_regularization_strength", 2 }, { "l2_regularization_strength", 3 } } },
    { "ftrl",
      { { "l2_shrinkage_regularization_strength", 0.25 },
        { "learning_rate_power", -0.75 },
        { "initial_accumulator_value", 0 },
        { "beta", 1 } } },
};

static double get(const recipe *r, const char *name, double fallback)
{
    for (const setting *s = r->settings; s->name; s++)
        if (strcmp(s->name, name) == 0)
            return s->value;
    return fallback;
}

static bool is(const recipe *r, const char *type)
{
    return strcmp(r->type, type) == 0;
}

/* ---- The reference ---- */

typedef struct {
    double w, squares, velocity, mean;
} cell;

static cell first_cell(const recipe *r, double w)
{
    double squares = is(r, "rmsprop") ? 1 : is(r, "adagrad") || is(r, "ftrl") ? 0.1 : 0;
    return (cell){ .w = w, .squares = get(r, "initial_accumulator_value", squares) };
}

static void step_ftrl(const recipe *r, cell *c, double g)
{
    double power = -get(r, "learning_rate_power", -0.5), before = pow(c->squares, power);
    double l1 = get(r, "l1_regularization_strength", 0);
    c->squares += g * g;
    double sigma = (pow(c->squares, power) - before) / RATE;
    c->mean += g + (2 * get(r, "l2_shrinkage_regularization_strength", 0) - sigma) * c->w;
    double quadratic = (get(r, "beta", 0) + pow(c->squares, power)) / RATE +
                       2 * get(r, "l2_regularization_strength", 0);
    c->w = (fmin(fmax(c->mean, -l1), l1) - c->mean) / quadratic;
}

/* `t` counts from 1. */
static void step_cell(const recipe *r, cell *c, double g, int t)
{
    if (is(r, "sgd")) {
        c->w -= RATE * g;
    } else if (is(r, "momentum")) {
        double momentum = get(r, "momentum", 0.9);
        c->velocity = momentum * c->velocity + g;
        c->w -= RATE * (get(r, "nesterov", 0) > 0 ? g + momentum * c->velocity : c->velocity);
    } else if (is(r, "adagrad")) {
        c->squares += g * g;
        c->w -= RATE * g / sqrt(c->squares);
    } else if (is(r, "rmsprop")) {
        double rho = get(r, "rho", 0.9);
        c->squares = rho * c->squares + (1 - rho) * g * g;
        c->mean = get(r, "centered", 0) * (rho * c->mean + (1 - rho) * g);
        c->velocity = get(r, "momentum", 0) * c->velocity +
                      RATE * g / sqrt(c->squares - c->mean * c->mean + get(r, "epsilon", 1e-10));
        c->w -= c->velocity;
    } else if (is(r, "ftrl")) {
        step_ftrl(r, c, g);
    } else {
        double beta1 = get(r, "beta_1", 0.9), beta2 = get(r, "beta_2", 0.999);
        c->w *= 1 - RATE * get(r, "weight_decay", is(r, "adamw") ? 0.004 : 0);
        c->mean = beta1 * c->mean + (1 - beta1) * g;
        c->squares = beta2 * c->squares + (1 - beta2) * g * g;
        c->w -= RATE * sqrt(1 - pow(beta2, t)) / (1 - pow(beta1, t)) * c->mean /
                (sqrt(c->squares) + get(r, "epsilon", 1e-8));
    }
}

static void clip(const recipe *r, double *gradient, size_t count)
{
    double limit = get(r, "clipvalue", INFINITY), squares = 0;
    for (size_t i = 0; i < count; i++) {
        gradient[i] = fmin(fmax(gradient[i], -limit), limit);
        squares += gradient[i] * gradient[i];
    }
    for (size_t i = 0; i < count; i++)
        gradient[i] *= fmin(1, get(r, "global_clipnorm", INFINITY) / sqrt(squares));
}

/* ---- Through the public API ---- */

static rf_optimizer *create(const recipe *r)
{
    rf_optimizer *optimizer = rf_optimizer_create(NULL, r->type, RATE);
    for (const setting *s = r->settings; s->name; s++)
        rf_optimizer_set(optimizer, s->name, s->value);
    return optimizer;
}

static rf_session *start(void)
{
    rf_value initialize = rf_global_variables_initializer(NULL);
    rf_session *session = NULL;
    ASSERT_OK(rf_session_create(NULL, NULL, &session));
    ASSERT_OK(rf_session_eval(session, initialize, NULL));
    return session;
}

/* A step rounds a few numbers below 4. Adam's 1 - beta_2 magnifies the rounding of 0.999 by 1000,
 * on a step of about RATE. */
static void assert_cells(rf_session *session, rf_value variable, const cell *want)
{
    rf_tensor got;
    ASSERT_OK(rf_session_eval(session, variable, &got));
    for (size_t i = 0; i < COUNT; i++)
        test_assert_element(rf_value_name(variable), &got, i, want[i].w,
                            STEPS * (16 + 1000 * RATE / 4) * test_epsilon(got.dtype));
}

#define LOOKUPS 11 /* of 13 rows: some rows come twice or more, and others not at all */

/* The loss is linear, so the fed slopes are its gradients. */
static rf_value linear(rf_value x, rf_value slopes)
{
    return rf_sum(NULL, rf_multiply(NULL, x, slopes));
}

START_TEST(a_table_and_a_dense_variable_follow_the_formulas)
{
    const recipe *r = &recipes[_i / 2];
    rf_dtype dtype = test_dtypes[_i % 2];
    const rf_shape shapes[] = { RF_SHAPE(LOOKUPS, WIDTH), RF_SHAPE(COUNT) };
    rf_initializer initializer = rf_init_uniform(-2, 2, 1);
    rf_value table = rf_embedding_table(NULL, "table", dtype, RF_SHAPE(ROWS, WIDTH), initializer);
    rf_value dense = rf_get_variable(NULL, "dense", dtype, shapes[1], initializer);
    rf_feed feeds[3];
    for (size_t k = 0; k < 2; k++)
        feeds[k].value = rf_placeholder(NULL, NULL, dtype, shapes[k]);
    int32_t ids[LOOKUPS];
    feeds[2] = (rf_feed){ rf_placeholder(NULL, NULL, RF_INT32, RF_SHAPE(LOOKUPS)),
                          rf_tensor_view(RF_INT32, RF_SHAPE(LOOKUPS), ids) };
    rf_value loss = linear(rf_embedding_lookup(NULL, table, feeds[2].value), feeds[0].value);
    loss = rf_add(NULL, loss, linear(dense, feeds[1].value));
    rf_optimizer *optimizer = create(r);
    if (_i % 4 > 1)
        rf_optimizer_set_sync(optimizer, RF_NONE);
    rf_value train = rf_optimizer_minimize(optimizer, loss, RF_NONE);
    rf_session *session = start();

    cell want[2 * COUNT]; /* the table's, and then the dense variable's */
    rf_tensor initial[2];
    ASSERT_OK(rf_session_run(session, RF_NO_FEEDS, RF_LIST(table, dense), initial));
    for (size_t i = 0; i < 2 * COUNT; i++)
        want[i] = first_cell(r, rf_tensor_at(&initial[i / COUNT], (int64_t)(i % COUNT)));

    uint64_t random = 1;
    for (int t = 1; t <= STEPS; t++) {
        double gradient[2 * COUNT] = { 0 };
        bool looked_up[ROWS] = { false };
        for (size_t k = 0; k < 2; k++)
            feeds[k].tensor = test_draw(dtype, shapes[k], &random);
        for (int i = 0; i < LOOKUPS; i++) {
            ids[i] = test_random_below(&random, ROWS);
            looked_up[ids[i]] = true;
            for (int j = 0; j < WIDTH; j++)
                gradient[ids[i] * WIDTH + j] += rf_tensor_at(&feeds[0].tensor, i * WIDTH + j);
        }
        for (size_t i = 0; i < COUNT; i++)
            gradient[COUNT + i] = rf_tensor_at(&feeds[1].tensor, (int64_t)i);
        ASSERT_OK(rf_session_run(session, feeds, 3, &train, 1, NULL));
        clip(r, gradient, 2 * COUNT);
        for (size_t i = 0; i < 2 * COUNT; i++)
            if (i >= COUNT || looked_up[i / WIDTH])
                step_cell(r, &want[i], gradient[i], t);
    }
    assert_cells(session, table, want);
    assert_cells(session, dense, want + COUNT);
    rf_session_destroy(session);
}
END_TEST

START_TEST(bad_settings_are_refused)
{
    const struct {
        const char *type, *name;
        double value;
        const char *message;
    } cases[] = {
        { "adagrad", "initial_accumulator_value", 0, "is 0, outside (0, inf)" },
        { "rmsprop", "rho", 1, "rho is 1, outside [0, 1)" },
        { "rmsprop", "centered", 0.5, "outside {0, 1}" },
        { "ftrl", "learning_rate_power", 0.5, "outside (-inf, 0]" },
        { "sgd", "global_clipnorm", NAN, "global_clipnorm is nan" },
        { "adamw", "weight_decay", INFINITY, "weight_decay is inf" },
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        rf_optimizer_set(rf_optimizer_create(NULL, cases[i].type, 1), cases[i].name,
                         cases[i].value);
        ASSERT_REFUSED(RF_NONE, RF_ERR_ARGUMENT, cases[i].message);
    }
    rf_optimizer_set(rf_optimizer_create(NULL, "adam", 1), "weight_decay", 0.1);
    ASSERT_REFUSED(RF_NONE, RF_ERR_NOT_FOUND, "adam has no setting \"weight_decay\"");
}
END_TEST

/* Every gradient is 1. Adam then moves by its rate in each step, if its powers are its own. */
START_TEST(a_variable_follows_the_first_group_that_has_it)
{
    rf_value x[3];
    for (int i = 0; i < LENGTH(x); i++)
        x[i] = rf_variable(NULL, NULL, rf_scalar(NULL, RF_FLOAT64, 0));
    rf_optimizer *optimizer = rf_optimizer_create(NULL, "adam", 1);
    rf_optimizer *quick = rf_optimizer_create(NULL, "adam", 2);
    rf_optimizer *clipped = rf_optimizer_create(NULL, "sgd", 10);
    rf_optimizer_set(quick, "beta_1", 0.5);
    rf_optimizer_set(clipped, "clipvalue", 0.5);
    rf_optimizer_add_group(optimizer, &x[1], 1, quick);
    rf_optimizer_add_group(optimizer, &x[1], 2, clipped);
    rf_value update = rf_optimizer_minimize(optimizer, rf_add_n(NULL, x, 3), RF_NONE);

    rf_session *session;
    ASSERT_OK(rf_session_create(NULL, NULL, &session));
    ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(NULL), NULL));
    for (int step = 0; step < STEPS; step++)
        ASSERT_OK(rf_session_eval(session, update, NULL));
    const double moves[] = { 1, 2, 5 };
    for (int i = 0; i < LENGTH(x); i++) {
        rf_tensor got;
        ASSERT_OK(rf_session_eval(session, x[i], &got));
        ck_assert_double_eq_tol(rf_tensor_at(&got, 0), -moves[i] * STEPS, 1e-4);
    }
    rf_session_destroy(session);

    rf_optimizer_add_group(optimizer, x, 1, quick);
    ASSERT_REFUSED(RF_NONE, RF_ERR_ARGUMENT, "an optimizer of its own");
}
END_TEST

/* ---- The sparse ops by themselves ---- */

#define OPS(suffix) &rf_op_apply_##suffix, &rf_op_sparse_apply_##suffix
static const rf_op_def *const op_pairs[] = {
    OPS(gradient_descent),  OPS(momentum), OPS(adagrad), OPS(rms_prop),
    OPS(centered_rms_prop), OPS(adam),     OPS(adamw),   OPS(ftrl),
    OPS(ftrl_v2),
};

typedef struct {
    const rf_op_def *def;
    rf_tensor in[RF_OP_MAX_INPUTS];
    size_t n_in;
} call;

/* Gives both ops of a pair the same numbers, which suit every rule. */
static call prepare(const rf_op_def *def, rf_tensor gradient, rf_tensor indices)
{
    call c = { .def = def };
    uint64_t random = 2;
    for (; c.n_in < RF_OP_MAX_INPUTS && def->inputs[c.n_in].name; c.n_in++) {
        unsigned flags = def->inputs[c.n_in].flags;
        rf_tensor *in = &c.in[c.n_in];
        *in = flags & RF_INPUT_IDS ? indices : gradient;
        if (flags & (RF_INPUT_REF | RF_INPUT_SCALAR)) {
            *in = test_zeros(gradient.dtype,
                             flags & RF_INPUT_REF ? RF_SHAPE(ROWS, WIDTH) : RF_SCALAR);
            for (size_t i = 0; i < rf_tensor_count(in); i++)
                test_set(in, i, 0.5 + test_random(&random) / 4);
        }
    }
    return c;
}

static rf_value add_node(const call *c, const rf_attr *attrs)
{
    rf_value values[RF_OP_MAX_INPUTS];
    for (size_t k = 0; k < c->n_in; k++) {
        values[k] = rf_placeholder(NULL, NULL, c->in[k].dtype, c->in[k].shape);
        if (c->def->inputs[k].flags & RF_INPUT_REF)
            values[k] = rf_variable(NULL, "v", values[k]);
    }
    return rf_graph_add(NULL, c->def, NULL, values, c->n_in, attrs);
}

static rf_kernel_args arguments(const call *c)
{
    rf_edge edge;
    ASSERT_OK(rf_value_edge(add_node(c, NULL), false, &edge));
    return (rf_kernel_args){ c->def, edge.node->parsed, c->in, c->n_in, .threads = 3 };
}

static rf_tensor row_of(rf_tensor matrix, int64_t row)
{
    return (rf_tensor){ matrix.dtype, RF_SHAPE(WIDTH),
                        (char *)matrix.data + (size_t)row * rf_tensor_row_bytes(&matrix) };
}

START_TEST(a_sparse_op_is_its_dense_op_on_each_row_in_turn)
{
    const int64_t count = 3001; /* enough for three threads */
    uint64_t random = 3;
    rf_tensor gradient = test_draw(test_dtypes[_i % 2], RF_SHAPE(count, WIDTH), &random);
    rf_tensor indices = test_zeros(_i % 4 < 2 ? RF_INT32 : RF_INT64, RF_SHAPE(count));
    for (size_t i = 0; i < (size_t)count; i++) /* the odd rows stay as they are */
        test_set(&indices, i, 2 * test_random_below(&random, ROWS / 2 + 1));
    call sparse = prepare(op_pairs[_i / 2 * 2 + 1], gradient, indices);
    call dense = prepare(op_pairs[_i / 2 * 2], gradient, indices), one_row = dense;
    rf_kernel_args args = arguments(&sparse);
    ASSERT_OK(sparse.def->compute(&args));

    for (int64_t i = 0; i < count; i++) {
        for (size_t k = 0; k < dense.n_in; k++)
            if (dense.in[k].shape.rank)
                one_row.in[k] = row_of(dense.in[k], dense.def->inputs[k].flags & RF_INPUT_REF
                                                        ? rf_tensor_int(&indices, (size_t)i)
                                                        : i);
        args = i ? args : arguments(&one_row);
        ASSERT_OK(dense.def->compute(&args));
    }
    for (size_t k = 0; dense.def->inputs[k].flags & RF_INPUT_REF; k++) {
        ASSERT_OK(rf_tensor_check_finite(&sparse.in[k]));
        ck_assert_mem_eq(sparse.in[k].data, dense.in[k].data, rf_tensor_bytes(&dense.in[k]));
    }
}
END_TEST

START_TEST(sparse_misfits_are_refused)
{
    const rf_op_def *def = &rf_op_sparse_apply_adagrad;
    uint64_t random = 4;
    rf_tensor gradient = test_draw(RF_FLOAT32, RF_SHAPE(2, WIDTH), &random);
    const int64_t bad[] = { -1, ROWS, (INT64_C(1) << 32) + 5 };
    for (int i = 0; i < LENGTH(bad); i++) {
        rf_tensor indices = { RF_INT64, RF_SHAPE(2), (int64_t[]){ 0, bad[i] } };
        call c = prepare(def, gradient, indices), untouched = prepare(def, gradient, indices);
        rf_kernel_args args = arguments(&c);
        ASSERT_FAILS(def->compute(&args), RF_ERR_ARGUMENT, "outside [0, 13), at position 1");
        test_assert_element("var", &c.in[0], 0, test_get(&untouched.in[0], 0), 0);
    }
    call c = prepare(def, gradient, test_zeros(RF_INT32, RF_SHAPE(3)));
    ASSERT_REFUSED(add_node(&c, NULL), RF_ERR_SHAPE, "grad has shape [2,37], expected [3,37]");
    c = prepare(def, gradient, test_zeros(RF_INT32, RF_SHAPE(2, 1)));
    ASSERT_REFUSED(add_node(&c, NULL), RF_ERR_SHAPE, "expected a vector");
    c = prepare(&rf_op_sparse_apply_ftrl, gradient, test_zeros(RF_INT32, RF_SHAPE(2)));
    ASSERT_REFUSED(add_node(&c, RF_ATTRS(RF_ATTR_BOOL("multiply_linear_by_lr", true))),
                   RF_ERR_UNSUPPORTED, "multiply_linear_by_lr");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, a_table_and_a_dense_variable_follow_the_formulas, 0,
                        2 * LENGTH(recipes));
    tcase_add_test(cases, bad_settings_are_refused);
    tcase_add_test(cases, a_variable_follows_the_first_group_that_has_it);
    tcase_add_loop_test(cases, a_sparse_op_is_its_dense_op_on_each_row_in_turn, 0,
                        LENGTH(op_pairs));
    tcase_add_test(cases, sparse_misfits_are_refused);
}
