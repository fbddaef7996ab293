/* Runs the model on one input, compares its outputs with those of the original graph, and prints the time.
 *
 *     cc -O2 $$$_test.c $$$.c@more_sources@ -lm && ./a.out
 */
#include "$$$.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

@tensors@
static $_arena arena;

/* A difference is measured against the wanted value plus the tensor's typical size. */
static int is_close(double found, double wanted, double tolerance, double typical) {
    if (found == wanted || (found != found && wanted != wanted)) return 1;
    return fabs(found - wanted) / (fabs(wanted) + typical) <= tolerance;
}

int main(void) {
    long wrong = 0, runs = 0;
    clock_t start;
    @weights@
    start = clock();
    do {
        int status = $_run(weights, &arena, @identifiers@);
        if (status != $$_OK) {
            printf("FAILED: $_run returned %d\n", status);
            return EXIT_FAILURE;
        }
    } while (++runs < 1000 && clock() - start < (clock_t)(CLOCKS_PER_SEC / 2));
    printf("%.4f ms a run\n", 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC / (double)runs);
    (void)is_close;
@checks@    if (wrong > 0) {
        printf("FAILED: %ld values differ from the original's\n", wrong);
        return EXIT_FAILURE;
    }
    printf("ok: the outputs agree with the original's\n");
    return EXIT_SUCCESS;
}
