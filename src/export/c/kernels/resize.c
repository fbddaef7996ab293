for (ptrdiff_t line = 0; line < IMAGES * NEW_HEIGHT; line++) {
    for (ptrdiff_t at = 0; at < NEW_WIDTH; at++, y += COLUMNS) {
        const ptrdiff_t down = line % NEW_HEIGHT * TAPS, across = (NEW_HEIGHT + at) * TAPS;
        for (ptrdiff_t column = 0; column < COLUMNS; column += LANES) {
            @declaration@
            vec total = vec_splat(0);
            for (int i = 0; i < TAPS; i++) {
                const float *row = x + (line / NEW_HEIGHT * HEIGHT + sources[down + i]) * WIDTH * COLUMNS + column;
                vec along = vec_splat(0);
                for (int j = 0; j < TAPS; j++) {
                    along += vec_load(row + sources[across + j] * COLUMNS, @count@) * shares[across + j];
                }
                total += along * shares[down + i];
            }
            vec_store(y + column, total, @count@);
        }
    }
}
