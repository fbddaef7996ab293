for (ptrdiff_t row = 0; row < ROWS; row++) {
    for (ptrdiff_t column = 0; column < COLUMNS; column += @step@) {
        @declaration@
        @ending@
    }
}
