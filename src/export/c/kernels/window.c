for (ptrdiff_t line = 0; line < LINES; line++) {
    for (ptrdiff_t tile = 0; tile < OUTPUT_WIDTH; tile += PIXELS) {
        const ptrdiff_t first = least(tile, OUTPUT_WIDTH - PIXELS), left = first * STRIDE - BEFORE;
        for (ptrdiff_t column = 0; column < COLUMNS; column += @step@) {
            @declaration@
            @unit@ sums[PIXELS], results[PIXELS];
            UNROLLED for (int p = 0; p < PIXELS; p++) sums[p] = @neutral@;
            for (ptrdiff_t tap = 0; tap < LINE_TAPS; tap++) {
                @unit@ pixels[SPAN];
                @locate@
                UNROLLED for (int i = 0; i < SPAN; i++) {
                    pixels[i] = @is_inside@ ? @pixel@ : @neutral@;
                }
                UNROLLED for (int k = 0; k < TAPS; k++) {
                    @factor@
                    UNROLLED for (int p = 0; p < PIXELS; p++) sums[p] = @sum@;
                }
            }
            UNROLLED for (int p = 0; p < PIXELS; p++) results[p] = sums[p];
            for (int p = 0; p < PIXELS; p++) {
                const ptrdiff_t row = line * OUTPUT_WIDTH + first + p;
                @ending@
            }
        }
    }
}
