for (ptrdiff_t row = 0; row < ROWS; row++) {
    vec total = vec_splat(0);
    for (ptrdiff_t term = 0; term < TERMS; term += LANES) {
        total += vec_load(x + (@start@ + term), least(LANES, TERMS - term));
    }
    y[row] = @result@;
}
