for (ptrdiff_t outer = 0; outer < OUTER; outer++) {
    for (ptrdiff_t at = 0; at < COUNT; at++) {
        @locate@
        memcpy(y + (outer * COUNT + at) * INNER, x + (outer * SIZE + place) * INNER, INNER * sizeof *y);
    }
}
