for (ptrdiff_t at = 0; at < OUTER * INNER; at++) {
    const ptrdiff_t start = at / INNER * SIZE * INNER + at % INNER;
    @type@ best = @worst@;
    y[at] = 0;
    for (ptrdiff_t place = 0; place < SIZE; place++) {
        if (x[start + place * INNER] @beats@ best) {
            best = x[start + place * INNER];
            y[at] = place;
        }
    }
}
