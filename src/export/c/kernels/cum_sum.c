for (ptrdiff_t line = 0; line < OUTER * INNER; line++) {
    @type@ total = 0;
    for (ptrdiff_t step = 0; step < SIZE; step++) {
        const ptrdiff_t at = (line / INNER * SIZE + @place@) * INNER + line % INNER;
        const @type@ before = total;
        total = @sum@;
        y[at] = @result@;
    }
}
