/* Stockham's form of the Cooley-Tukey algorithm, which needs no reordering, and Bluestein's
 * algorithm for lengths with a large prime factor. */
#include "kernels/cpu/fft/line.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#define MAX_RADIX 31

typedef double complex number;

/* C's own product calls a function, to rescue infinities from NaNs. */
static inline number times(number a, number b)
{
    return __builtin_complex(creal(a) * creal(b) - cimag(a) * cimag(b),
                             creal(a) * cimag(b) + cimag(a) * creal(b));
}

/* exp(-2 pi i k / n) for k < n. Whole quarter turns are exact, and the rest is at most an eighth.
 */
static number root(size_t k, size_t n)
{
    size_t quarters = (8 * k + n) / (2 * n);
    double angle = M_PI_2 * ((double)(4 * k) - (double)(quarters * n)) / (double)n;
    const number turns[] = { 1, -I, -1, I };
    return times(turns[quarters % 4], __builtin_complex(cos(angle), -sin(angle)));
}

/* 0 if n, which is above 1, has no small factor. */
static size_t first_radix(size_t n)
{
    if (n % 4 == 0)
        return 4;
    for (size_t radix = 2; radix <= MAX_RADIX; radix++)
        if (n % radix == 0)
            return radix;
    return 0;
}

static size_t padded_length(size_t length)
{
    size_t rest = length, power = 1;
    while (rest > 1 && first_radix(rest))
        rest /= first_radix(rest);
    if (rest <= 1)
        return length;
    while (power < 2 * length - 1)
        power *= 2;
    return power;
}

/* ---- Lengths with small factors ---- */

/* A pass splits each of `width` interleaved transforms into `radix` of length `rest`. */
typedef struct {
    const number *roots;
    size_t radix, rest, width;
} pass;

static void pass_of_4(pass p, const number *restrict x, number *restrict y)
{
    size_t w = p.width, apart = p.rest * w;
    for (size_t j = 0; j < p.rest; j++, x += w, y += 4 * w) {
        number w1 = p.roots[j * w], w2 = p.roots[2 * j * w], w3 = p.roots[3 * j * w];
        for (size_t i = 0; i < w; i++) {
            number a = x[i], b = x[i + apart], c = x[i + 2 * apart], d = x[i + 3 * apart];
            number turned = __builtin_complex(cimag(b - d), -creal(b - d));
            y[i] = (a + c) + (b + d);
            y[i + w] = times(w1, (a - c) + turned);
            y[i + 2 * w] = times(w2, (a + c) - (b + d));
            y[i + 3 * w] = times(w3, (a - c) - turned);
        }
    }
}

static void pass_of_any(pass p, const number *restrict x, number *restrict y)
{
    size_t w = p.width, apart = p.rest * w;
    for (size_t k = 0; k < p.radix; k++) {
        number factors[MAX_RADIX];
        for (size_t t = 0; t < p.radix; t++)
            factors[t] = p.roots[k * t % p.radix * apart];
        for (size_t j = 0; j < p.rest; j++)
            for (size_t i = 0; i < w; i++) {
                number sum = x[j * w + i];
                for (size_t t = 1; t < p.radix; t++)
                    sum += times(factors[t], x[j * w + i + t * apart]);
                y[(j * p.radix + k) * w + i] = times(p.roots[j * k * w], sum);
            }
    }
}

/* Passes go back and forth between the line's two halves, starting from x. */
static number *run_passes(const rf_fft_plan *plan, number *line, number *x)
{
    number *y = x == line ? line + plan->padded : line;
    for (pass p = { plan->roots, 1, plan->padded, 1 }; p.rest > 1; p.width *= p.radix) {
        p.radix = first_radix(p.rest);
        p.rest /= p.radix;
        (p.radix == 4 ? pass_of_4 : pass_of_any)(p, x, y);
        number *done = y;
        y = x;
        x = done;
    }
    return x;
}

/* ---- Any length ---- */

size_t rf_fft_table_length(size_t length)
{
    size_t padded = padded_length(length);
    return padded == length ? length : 2 * padded + length;
}

size_t rf_fft_line_length(size_t length)
{
    return 2 * padded_length(length);
}

/* A sine costs more than an element's share of the transform, so most roots are products of two. */
static void fill_roots(number *roots, size_t n)
{
    size_t block = (size_t)sqrt((double)n);
    for (size_t first = 0; first < n; first += block) {
        number start = root(first, n);
        for (size_t k = 0; k < block && first + k < n; k++)
            roots[first + k] = first ? times(start, roots[k]) : root(k, n);
    }
}

/* As 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with the conjugate of the chirp
 * exp(-pi i j^2 / n), between two products with the chirp. */
rf_fft_plan rf_fft_plan_make(size_t length, number *tables, number *line)
{
    size_t padded = padded_length(length);
    rf_fft_plan plan = { length, padded, tables, NULL, NULL };
    fill_roots(plan.roots, padded);
    if (padded == length)
        return plan;
    plan.filter = tables + padded;
    plan.chirp = tables + 2 * padded;
    memset(line, 0, padded * sizeof *line);
    for (size_t j = 0; j < length; j++) {
        plan.chirp[j] = root(j * j % (2 * length), 2 * length);
        line[j] = line[j ? padded - j : 0] = conj(plan.chirp[j]) / (double)padded;
    }
    memcpy(plan.filter, run_passes(&plan, line, line), padded * sizeof *line);
    return plan;
}

number *rf_fft_line(const rf_fft_plan *plan, number *line)
{
    if (!plan->chirp)
        return run_passes(plan, line, line);
    for (size_t j = 0; j < plan->padded; j++)
        line[j] = j < plan->length ? times(line[j], plan->chirp[j]) : 0;
    number *y = run_passes(plan, line, line);
    for (size_t k = 0; k < plan->padded; k++) /* between conjugations, a transform is the inverse */
        y[k] = conj(times(y[k], plan->filter[k]));
    y = run_passes(plan, line, y);
    for (size_t k = 0; k < plan->length; k++)
        y[k] = times(conj(y[k]), plan->chirp[k]);
    return y;
}
