for (ptrdiff_t row = 0; row < ROWS; row++) {
    @wide@ total = @neutral@;
    for (ptrdiff_t term = 0; term < TERMS; term++) {
        const @wide@ next = x[@index@];
        total = @combined@;
    }
    y[row] = (@type@)(@result@);
}
