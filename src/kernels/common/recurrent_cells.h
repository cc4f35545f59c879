/* The arithmetic of one unit of an LSTM or a GRU at one place, in Keras's order of gates. Include
 * it once for each float type, after defining:
 *
 *   NAMED(name)          a name of this type's own
 *   REAL                 the type
 *   CELL                 what stands before a function
 *   SIGMOID(x), TANH(x)
 *   EACH_UNIT(j, a, b)   a loop over a <= j < b, whose turns are independent
 *
 * With p the inputs' part of a gate and q the state's, each with its bias:
 *
 *   LSTM   i, f, o = sigmoid(p + q)   g = tanh(p + q)     c' = f c + i g       h' = o tanh(c')
 *   GRU    z, r = sigmoid(p + q)      n = tanh(p + r q)   h' = z h + (1 - z) n
 *
 * An LSTM saves i, f, g, o and c. A GRU saves z, r, n and the q of n. */
#include "kernels/common/recurrent.h"

/* The rows of rf_recurrence and rf_cell_state for one place. */
typedef struct {
    size_t units, n_gates;
    bool is_real;
    REAL *hidden, *memory, *through_gates, *gates, *previous, *saved;
    const REAL *projected, *bias, *d_sequence;
    REAL *sequence, *d_projected, *d_product;
} NAMED(rows);

CELL NAMED(rows)
    NAMED(rows_of)(const rf_recurrence *r, const rf_cell_state *s, size_t row, size_t place)
{
    size_t n_gates = RF_CELL_GATES(r->cell), narrow = place * r->units, wide = n_gates * narrow;
    NAMED(rows) at;
    at.units = r->units;
    at.n_gates = n_gates;
    at.is_real = !r->mask || r->mask[place];
    at.hidden = (REAL *)s->hidden + row * s->stride;
    at.memory = (REAL *)s->memory + row * s->stride;
    at.through_gates = (REAL *)s->through_gates + row * s->stride;
    at.gates = (REAL *)s->gates + row * s->gates_stride;
    at.previous = (REAL *)r->previous + narrow;
    at.saved = (REAL *)r->saved + RF_CELL_SAVED(r->cell) * narrow;
    at.bias = (const REAL *)r->bias;
    at.projected = r->projected ? (const REAL *)r->projected + wide : NULL;
    at.sequence = r->sequence ? (REAL *)r->sequence + narrow : NULL;
    at.d_sequence = r->d_sequence ? (const REAL *)r->d_sequence + narrow : NULL;
    at.d_projected = r->d_projected ? (REAL *)r->d_projected + wide : NULL;
    at.d_product = r->d_product ? (REAL *)r->d_product + wide : NULL;
    return at;
}

/* ---- Forward. Each takes the unit j, whose gates are at j, j + units, and so on. ---- */

CELL REAL NAMED(gate_input)(const NAMED(rows) * at, size_t k)
{
    return at->projected[k] + at->bias[k];
}

CELL void NAMED(advance)(const NAMED(rows) * at, size_t j, REAL hidden)
{
    at->previous[j] = at->hidden[j];
    at->sequence[j] = at->hidden[j] = hidden;
}

CELL void NAMED(lstm)(const NAMED(rows) * at, size_t j)
{
    size_t u = at->units;
    REAL i = SIGMOID(NAMED(gate_input)(at, j) + at->gates[j]);
    REAL f = SIGMOID(NAMED(gate_input)(at, j + u) + at->gates[j + u]);
    REAL g = TANH(NAMED(gate_input)(at, j + 2 * u) + at->gates[j + 2 * u]);
    REAL o = SIGMOID(NAMED(gate_input)(at, j + 3 * u) + at->gates[j + 3 * u]);
    REAL c = at->memory[j], next = f * c + i * g;
    at->saved[j] = i;
    at->saved[j + u] = f;
    at->saved[j + 2 * u] = g;
    at->saved[j + 3 * u] = o;
    at->saved[j + 4 * u] = c;
    at->memory[j] = next;
    NAMED(advance)(at, j, o * TANH(next));
}

CELL void NAMED(gru)(const NAMED(rows) * at, size_t j)
{
    size_t u = at->units;
    const REAL *bias = at->bias + 3 * u;
    REAL z = SIGMOID(NAMED(gate_input)(at, j) + (at->gates[j] + bias[j]));
    REAL r = SIGMOID(NAMED(gate_input)(at, j + u) + (at->gates[j + u] + bias[j + u]));
    REAL q = at->gates[j + 2 * u] + bias[j + 2 * u];
    REAL n = TANH(NAMED(gate_input)(at, j + 2 * u) + r * q);
    at->saved[j] = z;
    at->saved[j + u] = r;
    at->saved[j + 2 * u] = n;
    at->saved[j + 3 * u] = q;
    NAMED(advance)(at, j, z * at->hidden[j] + (1 - z) * n);
}

CELL void NAMED(padding)(const NAMED(rows) * at, size_t j)
{
    for (size_t k = 0; k <= at->n_gates; k++)
        at->saved[j + k * at->units] = 0;
    NAMED(advance)(at, j, at->hidden[j]);
}

/* ---- Gradients ---- */

CELL REAL NAMED(d_hidden)(const NAMED(rows) * at, size_t j)
{
    return at->hidden[j] + at->through_gates[j] + at->d_sequence[j];
}

CELL void NAMED(lstm_gradient)(const NAMED(rows) * at, size_t j)
{
    size_t u = at->units;
    REAL i = at->saved[j], f = at->saved[j + u], g = at->saved[j + 2 * u];
    REAL o = at->saved[j + 3 * u], c = at->saved[j + 4 * u];
    REAL squashed = TANH(f * c + i * g), dh = NAMED(d_hidden)(at, j);
    REAL dc = at->memory[j] + dh * o * (1 - squashed * squashed);
    at->d_projected[j] = at->gates[j] = dc * g * (i * (1 - i));
    at->d_projected[j + u] = at->gates[j + u] = dc * c * (f * (1 - f));
    at->d_projected[j + 2 * u] = at->gates[j + 2 * u] = dc * i * (1 - g * g);
    at->d_projected[j + 3 * u] = at->gates[j + 3 * u] = dh * squashed * (o * (1 - o));
    at->memory[j] = dc * f;
    at->hidden[j] = 0;
}

CELL void NAMED(gru_gradient)(const NAMED(rows) * at, size_t j)
{
    size_t u = at->units;
    REAL z = at->saved[j], r = at->saved[j + u], n = at->saved[j + 2 * u], q = at->saved[j + 3 * u];
    REAL dh = NAMED(d_hidden)(at, j), dn = dh * (1 - z) * (1 - n * n);
    REAL dz = dh * (at->previous[j] - n) * (z * (1 - z)), dr = dn * q * (r * (1 - r));
    at->d_projected[j] = at->d_product[j] = at->gates[j] = dz;
    at->d_projected[j + u] = at->d_product[j + u] = at->gates[j + u] = dr;
    at->d_projected[j + 2 * u] = dn;
    at->d_product[j + 2 * u] = at->gates[j + 2 * u] = dn * r;
    at->hidden[j] = dh * z;
}

CELL void NAMED(padding_gradient)(const NAMED(rows) * at, size_t j)
{
    at->hidden[j] = NAMED(d_hidden)(at, j);
    for (size_t k = j; k < at->n_gates * at->units; k += at->units) {
        at->d_projected[k] = at->gates[k] = 0;
        if (at->d_product)
            at->d_product[k] = 0;
    }
}

/* Works on the units [first, end) of one place. */
CELL void NAMED(update_units)(const rf_recurrence *r, const rf_cell_state *state, size_t row,
                              size_t place, size_t first, size_t end)
{
    const NAMED(rows) at = NAMED(rows_of)(r, state, row, place);
    bool is_lstm = r->cell == RF_CELL_LSTM;
    if (!at.is_real && !r->is_gradient) {
        EACH_UNIT(j, first, end) NAMED(padding)(&at, j);
    } else if (!at.is_real) {
        EACH_UNIT(j, first, end) NAMED(padding_gradient)(&at, j);
    } else if (is_lstm && !r->is_gradient) {
        EACH_UNIT(j, first, end) NAMED(lstm)(&at, j);
    } else if (is_lstm) {
        EACH_UNIT(j, first, end) NAMED(lstm_gradient)(&at, j);
    } else if (!r->is_gradient) {
        EACH_UNIT(j, first, end) NAMED(gru)(&at, j);
    } else {
        EACH_UNIT(j, first, end) NAMED(gru_gradient)(&at, j);
    }
}

#undef NAMED
#undef REAL
