#define IS_WORSE(a, b) (x[a] < x[b] || (!(x[b] < x[a]) && (a) > (b)))
for (ptrdiff_t row = 0; row < ROWS; row++, x += SIZE, y += KEPT, places += KEPT) {
    /* `places` is a heap with the worst on top. It is built, offered the other elements, and taken apart. */
    for (ptrdiff_t at = 0; at < KEPT; at++) places[at] = at;
    for (ptrdiff_t step = 0; step < SIZE + KEPT - 1; step++) {
        ptrdiff_t hole = 0, size = KEPT;
        int64_t sinking = step;
        if (step < KEPT) {
            hole = KEPT - 1 - step;
            sinking = places[hole];
        } else if (step >= SIZE) {
            size = KEPT - 1 - (step - SIZE);
            sinking = places[size];
            places[size] = places[0];
        } else if (IS_WORSE(sinking, places[0])) {
            continue;
        }
        for (ptrdiff_t child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
            if (child + 1 < size && IS_WORSE(places[child + 1], places[child])) child++;
            if (IS_WORSE(sinking, places[child])) break;
            places[hole] = places[child];
            hole = child;
        }
        places[hole] = sinking;
    }
    for (ptrdiff_t at = 0; at < KEPT; at++) y[at] = x[places[at]];
}
#undef IS_WORSE
