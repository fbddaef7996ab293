for (ptrdiff_t at = 0; at < COUNT; at++) {
    @locate@
    for (ptrdiff_t inner = 0; inner < INNER; inner++) {
        y[place * INNER + inner] = @value@;
    }
}
