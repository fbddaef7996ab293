const ptrdiff_t whole = COLUMNS - COLUMNS % LANES;
for (ptrdiff_t row = 0; row < ROWS; row++, x += COLUMNS, y += COLUMNS) {
    vec peaks = vec_splat(x[0]), totals = vec_splat(0);
    float peak = x[0], total = 0;
    for (ptrdiff_t at = 0; at < whole; at += LANES) peaks = vec_at_least(peaks, vec_load(x + at, LANES));
    for (int lane = 0; lane < LANES; lane++) peak = vec_lane(peaks, lane) > peak ? vec_lane(peaks, lane) : peak;
    for (ptrdiff_t at = whole; at < COLUMNS; at++) peak = x[at] > peak ? x[at] : peak;
    for (ptrdiff_t at = 0; at < COLUMNS; at += LANES) {
        const ptrdiff_t count = least(LANES, COLUMNS - at);
        const vec shifted = vec_load(x + at, count) - peak, power = vec_exp(shifted);
        vec_store(y + at, @kept@, count);
        if (count == LANES) {
            totals += power;
        } else {
            for (int lane = 0; lane < COLUMNS % LANES; lane++) total += vec_lane(power, lane);
        }
    }
    total += vec_sum(totals);
    for (ptrdiff_t at = 0; at < COLUMNS; at += LANES) {
        const ptrdiff_t count = least(LANES, COLUMNS - at);
        const vec kept = vec_load(y + at, count);
        vec_store(y + at, @result@, count);
    }
}
