for (ptrdiff_t at = 0; at < COUNT; at++) {
    const int64_t key = (int64_t)x[at];
    ptrdiff_t low = 0, high = KEYS;
    while (low < high) {
        const ptrdiff_t middle = low + (high - low) / 2;
        if (keys[middle] <= key) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    y[at] = @default@;
    if (low > 0 && keys[low - 1] == key) y[at] = values[low - 1];
}
