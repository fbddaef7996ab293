for (ptrdiff_t matrix = 0; matrix < MATRICES; matrix++) {
    double result = 1;
    for (ptrdiff_t at = 0; at < SIZE * SIZE; at++) work[at] = x[matrix * SIZE * SIZE + at];
    for (ptrdiff_t column = 0; column < SIZE && result != 0; column++) {
        double *top = work + column * SIZE, *pivot = top;
        for (ptrdiff_t row = column + 1; row < SIZE; row++) {
            if (fabs(work[row * SIZE + column]) > fabs(pivot[column])) pivot = work + row * SIZE;
        }
        for (ptrdiff_t at = column; at < SIZE; at++) {
            const double lower = pivot[at];
            pivot[at] = top[at];
            top[at] = lower;
        }
        result *= pivot == top ? top[column] : -top[column];
        for (ptrdiff_t row = column + 1; row < SIZE && result != 0; row++) {
            const double factor = work[row * SIZE + column] / top[column];
            for (ptrdiff_t at = column; at < SIZE; at++) work[row * SIZE + at] -= factor * top[at];
        }
    }
    y[matrix] = (@type@)result;
}
