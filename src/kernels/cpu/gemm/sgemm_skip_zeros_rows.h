/* The arithmetic of a product that skips zeros. A part of sgemm_strip.h, whose macros it uses.
 *
 * Each row of a has zeros of its own, so a tile of c is one row of eight vectors. */
#define VECTORS 8
#define SPAN ((size_t)VECTORS * LANES)

TARGET static void NAMED(find_terms)(rf_terms *terms, const rf_submatrix *a)
{
    for (size_t i = 0; i < a->rows; i++) {
        const float *row = a->at.data + i * a->at.down;
        rf_terms found = 0;
        size_t p = 0;
        for (; p + LANES <= a->columns; p += LANES)
            found |= (rf_terms)NONZERO(*(const vector *)(row + p)) << p;
        for (; p < a->columns; p++)
            found |= (rf_terms)(row[p] != 0) << p;
        terms[i] = found;
    }
}

/* Copies the slice from b if that has data, and returns whether all of it is finite. */
INLINE bool NAMED(load_slice)(const rf_sparse_tiles *tiles)
{
    rf_matrix from = tiles->b.data ? tiles->b : (rf_matrix){ tiles->slice, SPAN, 1 };
    vector *to = (vector *)tiles->slice, zeros[VECTORS] = { 0 };
    for (size_t p = 0, depth = tiles->depth; p < depth; p++) {
        RF_UNROLLED
        for (size_t v = 0; v < VECTORS; v++) {
            vector value = *(const vector *)(from.data + p * from.down + v * LANES);
            *to++ = value;
            zeros[v] = FMA(value, SPLAT(0), zeros[v]);
        }
    }
    RF_UNROLLED
    for (size_t v = 1; v < VECTORS; v++)
        zeros[0] += zeros[v];
    return !NONZERO(zeros[0]);
}

INLINE void NAMED(finish_row)(const rf_sparse_tiles *tiles, float *c, float *spare,
                              const vector *sums)
{
    bool whole = tiles->columns == SPAN;
    vector *out = (vector *)(whole ? c : spare);
    RF_UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        vector sum = sums[v] + SPLAT(0);
        if (whole && tiles->adds)
            sum += out[v];
        out[v] = sum;
    }
    for (size_t j = 0; !whole && j < tiles->columns; j++)
        c[j] = tiles->adds ? spare[j] + c[j] : spare[j];
}

TARGET static void NAMED(multiply_sparse)(const rf_sparse_tiles *given, rf_lookahead ahead)
{
    const rf_sparse_tiles tiles = *given;
    /* Zero times an infinity is no zero. */
    rf_terms forced = NAMED(load_slice)(&tiles) ? 0 : ~(rf_terms)0 >> (RF_TERMS - tiles.depth);
    size_t looks = (ahead.rows * ahead.bytes / (8 * LANES) + tiles.rows - 1) / tiles.rows;
    for (size_t i = 0; i < tiles.rows; i++) {
        const float *a = tiles.a.data + i * tiles.a.down;
        float *c = tiles.c.data + i * tiles.c.down;
        vector sums[VECTORS] = { 0 }, *kept = (vector *)(tiles.sums + i * SPAN);
        for (size_t look = 0; look < looks; look++)
            NAMED(look_ahead)(&ahead);
        RF_UNROLLED
        for (size_t at = 0; at < SPAN; at += RF_ALIGNMENT / sizeof(float)) {
            __builtin_prefetch(a + tiles.a.down + at);
            __builtin_prefetch((tiles.ends ? c + 2 * tiles.c.down : (float *)kept + SPAN) + at, 1);
        }
        RF_UNROLLED
        for (size_t v = 0; v < VECTORS; v++)
            if (!tiles.begins)
                sums[v] = kept[v];
        for (rf_terms terms = tiles.terms[i] | forced; terms; terms &= terms - 1) {
            size_t p = (size_t)__builtin_ctzll(terms);
            const vector factor = SPLAT(a[p]), *b = (const vector *)(tiles.slice + p * SPAN);
            RF_UNROLLED
            for (size_t v = 0; v < VECTORS; v++)
                sums[v] = FMA(factor, b[v], sums[v]);
        }
        if (tiles.ends) {
            NAMED(finish_row)(&tiles, c, (float *)kept, sums);
            continue;
        }
        RF_UNROLLED
        for (size_t v = 0; v < VECTORS; v++)
            kept[v] = sums[v];
    }
}

#undef SPAN
#undef VECTORS
