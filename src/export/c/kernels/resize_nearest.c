for (ptrdiff_t line = 0; line < IMAGES * NEW_HEIGHT; line++) {
    const ptrdiff_t start = (line / NEW_HEIGHT * HEIGHT + sources[line % NEW_HEIGHT]) * WIDTH;
    for (ptrdiff_t at = 0; at < NEW_WIDTH; at++, y += COLUMNS) {
        memcpy(y, x + (start + sources[NEW_HEIGHT + at]) * COLUMNS, COLUMNS * sizeof *y);
    }
}
