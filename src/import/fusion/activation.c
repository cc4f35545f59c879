/* GELU and its relatives. People write them in many orders, so an expression in x is multiplied out
 * into the form p(x) + q(x) * f(r(x)), with polynomials p, q and r. */
#include <math.h>

#include "import/fusion/rules.h"
#include "kernels/common/gelu.h"
#include "rankflow/transformer.h"

#define TERMS 4
#define MOST_DEPTH 10
#define TOLERANCE 3e-7 /* of constants that were rounded to float32 */

typedef struct {
    double at[TERMS]; /* by power */
} polynomial;

typedef enum {
    NO_FUNCTION,
    ERF,
    SIGMOID
} function;

typedef struct {
    polynomial p, q, r;
    function f;
} form;

static polynomial combined(double a, polynomial x, double b, polynomial y)
{
    for (int i = 0; i < TERMS; i++)
        x.at[i] = a * x.at[i] + b * y.at[i];
    return x;
}

static bool multiply(polynomial x, polynomial y, polynomial *out)
{
    *out = (polynomial){ { 0 } };
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                out->at[i + j] += x.at[i] * y.at[j];
            else if (x.at[i] != 0 && y.at[j] != 0)
                return false;
        }
    return true;
}

static bool multiply_forms(form a, form b, form *out)
{
    const form plain = a.f ? b : a;
    *out = a.f ? a : b;
    return !plain.f && multiply(out->p, plain.p, &out->p) && multiply(out->q, plain.p, &out->q);
}

/* erfc(r) = 1 - erf(r), and tanh(r) = 2 sigmoid(2 r) - 1. */
static bool apply(const rf_node *node, form a, form *out)
{
    if (RF_NODE_OP_IS(node, "Neg", "Square"))
        return multiply_forms(a, RF_NODE_OP_IS(node, "Neg") ? (form){ .p = { { -1 } } } : a, out);
    if (RF_NODE_OP_IS(node, "Erfc"))
        *out = (form){ { { 1 } }, { { 1 } }, combined(-1, a.p, 0, a.p), ERF };
    else if (RF_NODE_OP_IS(node, "Tanh"))
        *out = (form){ { { -1 } }, { { 2 } }, combined(2, a.p, 0, a.p), SIGMOID };
    else
        *out = (form){ { { 0 } }, { { 1 } }, a.p, RF_NODE_OP_IS(node, "Erf") ? ERF : SIGMOID };
    return !a.f;
}

static bool combine(const rf_node *node, form a, form b, form *out)
{
    if (RF_NODE_OP_IS(node, "Mul"))
        return multiply_forms(a, b, out);
    if (RF_NODE_OP_IS(node, "Add", "AddV2")) {
        *out = a.f ? a : b;
        out->p = combined(1, a.p, 1, b.p);
        return !a.f || !b.f;
    }
    if (!rf_edge_is_number(node->in[1]))
        return false;
    if (RF_NODE_OP_IS(node, "RealDiv"))
        return multiply_forms(a, (form){ .p = { { 1 / b.p.at[0] } } }, out);
    return b.p.at[0] == 3 && multiply_forms(a, a, out) && multiply_forms(a, *out, out);
}

static bool expand(rf_edge edge, rf_edge x, int depth, form *out)
{
    bool is_x = rf_edges_are_same(edge, x);
    if (is_x || rf_edge_is_number(edge)) {
        *out = (form){ .p = { { is_x ? 0 : rf_edge_number(edge), is_x } } };
        return true;
    }
    const rf_node *node = rf_edge_source(edge).node;
    bool is_unary = RF_NODE_OP_IS(node, "Neg", "Square", "Erf", "Erfc", "Tanh", "Sigmoid");
    form a, b;
    if (!(is_unary || RF_NODE_OP_IS(node, "Mul", "Add", "AddV2", "RealDiv", "Pow")) ||
        !rf_node_is_plain(node) || depth == MOST_DEPTH || !expand(node->in[0], x, depth + 1, &a))
        return false;
    return is_unary ? apply(node, a, out)
                    : expand(node->in[1], x, depth + 1, &b) && combine(node, a, b, out);
}

static bool is_near(polynomial got, double factor, polynomial want)
{
    for (int i = 0; i < TERMS; i++)
        if (!(fabs(got.at[i] - factor * want.at[i]) <= TOLERANCE * fabs(factor * want.at[i])))
            return false;
    return true;
}

static rf_value fuse(rf_graph *g, rf_edge y, rf_edge x)
{
    static const struct {
        rf_activation *add;
        form is;
    } known[] = {
        { rf_gelu, { { { 0, 0.5 } }, { { 0, 0.5 } }, { { 0, M_SQRT1_2 } }, ERF } },
        { rf_gelu_tanh,
          { { { 0 } }, { { 0, 1 } }, { { 0, RF_GELU_LINEAR, 0, RF_GELU_CUBIC } }, SIGMOID } },
        { rf_silu, { { { 0 } }, { { 0, 1 } }, { { 0, 1 } }, SIGMOID } },
    };
    form got;
    if (!expand(y, x, 0, &got))
        return RF_NONE;
    for (size_t i = 0; i < RF_LENGTH(known); i++) {
        const form *want = &known[i].is;
        double factor = got.q.at[1] / want->q.at[1];
        if (got.f != want->f || !is_near(got.p, factor, want->p) ||
            !is_near(got.q, factor, want->q) || !is_near(got.r, 1, want->r))
            continue;
        rf_value fused = known[i].add(g, rf_edge_value(g, x));
        return factor == 1 ? fused : rf_scale(g, fused, factor);
    }
    return RF_NONE;
}

/* One factor of the last product is x, or a multiple of it. */
rf_value rf_fuse_activation(rf_graph *g, rf_edge y)
{
    rf_value fused = RF_NONE;
    for (size_t i = 0; i < 2 && RF_NODE_OP_IS(y.node, "Mul") && !rf_value_is_valid(fused); i++) {
        rf_match m = { 0 };
        fused = fuse(g, y, y.node->in[i]);
        if (!rf_value_is_valid(fused) &&
            rf_pattern_match(RF_PRODUCT_OF(RF_NUMBER(0), RF_ANY(1)), y.node->in[i], &m))
            fused = fuse(g, y, m.at[1]);
    }
    return fused;
}
