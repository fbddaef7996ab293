for (ptrdiff_t at = 0; at < OUTER * INNER; at++) {
    const ptrdiff_t start = at / INNER * SIZE * INNER + at % INNER;
    ptrdiff_t best = 0;
    for (ptrdiff_t place = 1; place < SIZE; place++) {
        if (x[start + place * INNER] @beats@ x[start + best * INNER]) best = place;
    }
    y[at] = best;
}
