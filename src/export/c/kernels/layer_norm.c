const ptrdiff_t whole = COLUMNS - COLUMNS % LANES;
for (ptrdiff_t row = 0; row < ROWS; row++, x += COLUMNS, y += COLUMNS) {
    vec sums = vec_splat(0), squares = vec_splat(0);
    float mean, factor, last_squares = 0;
    for (ptrdiff_t at = 0; at < COLUMNS; at += LANES) sums += vec_load(x + at, least(LANES, COLUMNS - at));
    mean = vec_sum(sums) / (float)COLUMNS;
    for (ptrdiff_t at = 0; at < whole; at += LANES) {
        const vec deviation = vec_load(x + at, LANES) - mean;
        squares += deviation * deviation;
    }
    for (ptrdiff_t at = whole; at < COLUMNS; at++) last_squares += (x[at] - mean) * (x[at] - mean);
    factor = 1 / sqrtf((vec_sum(squares) + last_squares) / (float)COLUMNS + @epsilon@);
    for (ptrdiff_t at = 0; at < COLUMNS; at += LANES) {
        const ptrdiff_t count = least(LANES, COLUMNS - at);
        const vec normal = (vec_load(x + at, count) - mean) * factor;
        vec_store(y + at, normal * vec_load(scale + at, count) + vec_load(shift + at, count), count);
    }
}
