for (ptrdiff_t row = 0; row < ROWS; row++, y += COLUMNS) {
    for (ptrdiff_t stretch = 0; stretch < TERMS; stretch += 16) {
        for (ptrdiff_t column = 0; column < COLUMNS; column += LANES) {
            @declaration@
            vec total = stretch == 0 ? @neutral@ : vec_load(y + column, @count@);
            for (ptrdiff_t term = stretch; term < least(stretch + 16, TERMS); term++) {
                const vec next = @next@;
                total = @combined@;
            }
            @finish@
            vec_store(y + column, total, @count@);
        }
    }
}
