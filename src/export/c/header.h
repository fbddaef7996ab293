/* The model `$`, written by graph-transforms @version@. Compile $$$.c as C99 or C++, and link with -lm.
 *
 *     static $_arena arena;
@usage@ *     int status = $_run(weights, &arena, @identifiers@);
 *
 * Tensors are in row-major order, with a byte for each bool. No output may overlap another tensor.
 * The function keeps no state, so threads can share the weights if each has an arena.
 */
#ifndef $$_MODEL_H
#define $$_MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

@macros@/* What $_run returns. After a failure the outputs hold nothing of use. */
enum {
    $$_OK = 0,
    $$_INDEX_OUT_OF_RANGE = 1,
    $$_DIVISION_BY_ZERO = 2, /* Of integers. */
    $$_NEGATIVE_POWER = 3 /* Of an integer. */
};

/* The file $$$.weights holds exactly these @weight_bytes@ bytes, little-endian. */
typedef struct $_weights {
@members@} $_weights;

/* Working memory. It need not be cleared, nor kept between runs. */
typedef struct $_arena {
@seed@    unsigned char bytes[@arena_bytes@];
} $_arena;
@flash@
int $_run@params@;

#ifdef __cplusplus
}
#endif

#endif
