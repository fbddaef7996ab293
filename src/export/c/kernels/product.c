@zeros@
for (ptrdiff_t group = 0; group < GROUPS; group++) {
    for (ptrdiff_t band = 0; band < ROWS; band += BAND) {
        for (ptrdiff_t block = 0; block < VECTORS; block += TILE_VECTORS) {
            const ptrdiff_t first_vector = least(block, VECTORS - TILE_VECTORS);
            const @type@ *panels[TILE_VECTORS];
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                const ptrdiff_t column = @column@;
                panels[v] = @panel@;
            }
            for (ptrdiff_t tile = band; tile < least(band + BAND, ROWS); tile += TILE_ROWS) {
                const ptrdiff_t first_row = least(tile, ROWS - TILE_ROWS);
                @unit@ sums[TILE_ROWS][TILE_VECTORS], results[TILE_ROWS][TILE_VECTORS];
                @locate@
                UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
                    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = @zero@;
                }
                for (ptrdiff_t tap = 0; tap < TAPS; tap++) {
                    const @type@ *rows[TILE_ROWS];
                    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
                        @point@
                    }
                    for (ptrdiff_t k = 0; k < DEPTH; k++) {
                        @unit@ factors[TILE_VECTORS];
                        @prefetch@
                        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) factors[v] = @factor@;
                        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
                            const @unit@ element = @element@;
                            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = @sum@;
                        }
                    }
                }
                UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
                    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) results[r][v] = sums[r][v];
                }
                for (int r = 0; r < TILE_ROWS; r++) {
                    for (int v = 0; v < TILE_VECTORS; v++) {
                        const ptrdiff_t row = @result_row@, column = @result_column@;
                        @declaration@
                        @ending@
                    }
                }
            }
        }
    }
}
