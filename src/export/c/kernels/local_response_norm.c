for (ptrdiff_t pixel = 0; pixel < PIXELS; pixel++, x += CHANNELS, y += CHANNELS) {
    for (ptrdiff_t at = 0; at < CHANNELS; at++) {
        const ptrdiff_t end = least(at + RADIUS + 1, CHANNELS);
        @type@ squares = 0;
        for (ptrdiff_t near_by = at - least(at, RADIUS); near_by < end; near_by++) squares += x[near_by] * x[near_by];
        y[at] = x[at] / (@type@)pow(@bias@ + @alpha@ * squares, @beta@);
    }
}
