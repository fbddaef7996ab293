/* What the kernels share. A section starts at a line `//: NAME`, and is copied if later code mentions that name. */

//: KERNEL
#if defined(__GNUC__)
#define KERNEL static __attribute__((noinline))
#define HELPER static inline __attribute__((always_inline, unused))
#else
#define KERNEL static
#define HELPER static inline
#endif

//: LANES
/* A `vec` is LANES floats. It is one float where the compiler or the processor has no vectors, or if $$_PLAIN is
   defined. The weights are the same for all. */
#if defined($$_PLAIN) || !(defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 5))
#define LANES 1
#elif defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#elif defined(__SSE2__) || defined(__ARM_NEON) || defined(__wasm_simd128__)
#define LANES 4
#else
#define LANES 1
#endif

#if LANES > 1
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef float vec_in_memory __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int vec_mask __attribute__((vector_size(4 * LANES)));
typedef unsigned vec_bits __attribute__((vector_size(4 * LANES)));
#else
typedef float vec;
#endif

//: UNROLLED
/* Arrays stay in registers only if the loops over them are unrolled. */
#if defined(__clang__)
#define UNROLLED _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8
#define UNROLLED _Pragma("GCC unroll 32")
#else
#define UNROLLED
#endif

//: PREFETCH
/* Asks for the line that is `bytes` after `start`, which need not exist. Locality 3 is the first cache, 2 the second. */
#if LANES == 16
#define PREFETCH(start, bytes, locality) __builtin_prefetch((const void *)((uintptr_t)(start) + (bytes)), 0, locality)
#else
#define PREFETCH(start, bytes, locality) (void)(bytes)
#endif

//: flush_denormals
/* x86 is a hundred times slower on denormal numbers, so TensorFlow has it take them for zeros. This does the same. */
#if defined(__GNUC__) && defined(__SSE2__) && !defined($$_PLAIN)
HELPER unsigned flush_denormals(void) {
    const unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
    return mode;
}

HELPER void restore_denormals(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
HELPER unsigned flush_denormals(void) { return 0; }

HELPER void restore_denormals(unsigned mode) { (void)mode; }
#endif

//: LEAST
#define LEAST(a, b) ((a) < (b) ? (a) : (b))

//: least
HELPER ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

//: inside
HELPER int inside(ptrdiff_t place, ptrdiff_t size) { return (size_t)place < (size_t)size; }

//: covered
/* How many of a window's taps are not padding. */
HELPER ptrdiff_t covered(ptrdiff_t start, ptrdiff_t taps, ptrdiff_t size) {
    return least(start + taps, size) - (start < 0 ? 0 : start);
}

//: floor_mod
HELPER int64_t floor_mod(int64_t a, int64_t b) {
    int64_t rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

//: wrapping_power
HELPER uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent != 0; exponent /= 2, base *= base) {
        if (exponent % 2 != 0) result *= base;
    }
    return result;
}

//: whole_part
/* C leaves a cast undefined if the number does not fit. */
HELPER uint64_t whole_part(double x) {
    if (x >= 0 && x < 18446744073709551616.0) return (uint64_t)x;
    return x < 0 && x >= -9223372036854775808.0 ? (uint64_t)(int64_t)x : (uint64_t)1 << 63;
}

//: draw
/* A number from 0 up to 1 with this many bits, by SplitMix64. */
HELPER double draw(uint64_t *seed, int bits) {
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
    return ldexp((double)((mixed ^ mixed >> 31) >> (64 - bits)), -bits);
}

//: vec_splat
HELPER vec vec_splat(float x) {
    vec zero = {0};
    return x - zero;
}

//: vec_lane
HELPER float vec_lane(vec x, ptrdiff_t lane) {
#if LANES > 1
    return x[lane];
#else
    (void)lane;
    return x;
#endif
}

//: vec_gather
/* Reads `count` floats that are `stride` apart. The other lanes are zero. */
HELPER vec vec_gather(const float *from, ptrdiff_t stride, ptrdiff_t count) {
    float lanes[LANES] = {0};
    vec x;
    for (ptrdiff_t lane = 0; lane < count && lane < LANES; lane++) lanes[lane] = from[lane * stride];
    memcpy(&x, lanes, sizeof x);
    return x;
}

//: vec_load
HELPER vec vec_load(const float *from, ptrdiff_t count) {
#if LANES == 1
    (void)count;
    return *from;
#else
    if (count == LANES) return *(const vec_in_memory *)from;
#if LANES == 16
    return __builtin_ia32_loadups512_mask(from, vec_splat(0), (unsigned short)((1u << count) - 1));
#else
    return vec_gather(from, 1, count);
#endif
#endif
}

//: vec_store
HELPER void vec_store(float *to, vec x, ptrdiff_t count) {
#if LANES == 1
    (void)count;
    *to = x;
#else
    if (count == LANES) {
        *(vec_in_memory *)to = x;
        return;
    }
#if LANES == 16
    __builtin_ia32_storeups512_mask(to, x, (unsigned short)((1u << count) - 1));
#else
    for (ptrdiff_t lane = 0; lane < count && lane < LANES; lane++) to[lane] = x[lane];
#endif
#endif
}

//: vec_select
#if LANES > 1
HELPER vec vec_select(vec_mask holds, vec a, vec b) { return (vec)((holds & (vec_mask)a) | (~holds & (vec_mask)b)); }
#else
HELPER vec vec_select(int holds, vec a, vec b) { return holds ? a : b; }
#endif

//: vec_at_least
HELPER vec vec_at_least(vec x, vec bound) { return vec_select(x < bound, bound, x); }

//: vec_at_most
HELPER vec vec_at_most(vec x, vec bound) { return vec_select(x > bound, bound, x); }

//: vec_max
HELPER vec vec_max(vec a, vec b) { return vec_select(b != b, b, vec_at_least(a, b)); }

//: vec_min
HELPER vec vec_min(vec a, vec b) { return vec_select(b != b, b, vec_at_most(a, b)); }

//: vec_sum
HELPER float vec_sum(vec x) {
    float lanes[LANES];
    memcpy(lanes, &x, sizeof x);
    UNROLLED for (int lane = LANES - 1; lane > 0; lane--) lanes[(lane - 1) / 2] += lanes[lane];
    return lanes[0];
}

//: vec_each
HELPER vec vec_each(float (*function)(float), vec x) {
    float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = function(vec_lane(x, lane));
    return vec_load(lanes, LANES);
}

//: vec_each_pair
HELPER vec vec_each_pair(float (*function)(float, float), vec a, vec b) {
    float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = function(vec_lane(a, lane), vec_lane(b, lane));
    return vec_load(lanes, LANES);
}

//: vec_fabs
HELPER vec vec_fabs(vec x) {
#if LANES > 1
    return (vec)((vec_bits)x & 0x7fffffffu);
#else
    return fabsf(x);
#endif
}

//: vec_exp
HELPER vec vec_exp(vec x) {
#if LANES > 1
    /* exp(x) is 2^(n - 1) * 2 exp(r), for a whole n and a small r. Adding `shift` rounds n into the lowest bits. */
    const float shift = 12582912.0f + 126;
    vec bounded = vec_at_most(vec_at_least(x, vec_splat(-87.5f)), vec_splat(88.8f));
    vec_bits exponent = (vec_bits)(bounded * 1.44269504f + shift);
    vec n = (vec)exponent - shift;
    vec r = bounded - n * 0.693359375f + n * 2.12194440e-4f;
    vec twice = ((((r * 0.01666769f + 0.08379757f) * r + 0.33333773f) * r + 0.99998282f) * r + 2.0f) * r + 2.0f;
    return twice * (vec)(exponent << 23);
#else
    return expf(x);
#endif
}

//: vec_tanh
HELPER vec vec_tanh(vec x) {
#if LANES > 1
    vec square = x * x;
    vec series = (((square * (62.0f / 2835) - 17.0f / 315) * square + 2.0f / 15) * square - 1.0f / 3) * square;
    return vec_select(square < 0.09f, x + x * series, 1.0f - 2.0f / (vec_exp(x + x) + 1.0f));
#else
    return tanhf(x);
#endif
}

//: vec_erfc
HELPER vec vec_erfc(vec x) {
#if LANES > 1
    /* A least-squares fit of erfc(x) exp(x^2) / t. */
    vec t = 2.0f / (2.0f + vec_fabs(x));
    vec fit = (((t * -0.060663916f + 0.29161489f) * t - 0.50025809f) * t + 0.29129899f) * t - 0.034594543f;
    vec tail = ((((fit * t + 0.20559084f) * t + 0.24248229f) * t + 0.28244627f) * t + 0.28208312f) * t;
    tail *= vec_exp(-x * x);
    return vec_select(x < 0.0f, 2.0f - tail, tail);
#else
    return erfcf(x);
#endif
}

//: vec_erf
HELPER vec vec_erf(vec x) {
#if LANES > 1
    vec square = x * x;
    vec series = (((square * (1.0f / 216) - 1.0f / 42) * square + 0.1f) * square - 1.0f / 3) * square + 1.0f;
    return vec_select(square < 0.16f, x * series * 1.12837917f, 1.0f - vec_erfc(x));
#else
    return erff(x);
#endif
}
