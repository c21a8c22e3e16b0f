// Numbers in vector registers. REAL_BYTES is given to the compiler.
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if REAL_BYTES == 4
typedef float real;
typedef int32_t whole;
#define SQRT __builtin_sqrtf
#else
typedef double real;
typedef int64_t whole;
#define SQRT __builtin_sqrt
#endif

#if defined(__AVX512F__)
#define REGISTER_BYTES 64
#elif defined(__AVX__)
#define REGISTER_BYTES 32
#else
#define REGISTER_BYTES 16
#endif

#define INLINE static inline __attribute__((always_inline))

// A whole register, with a lane for each of several models, beliefs or points.
enum { WIDTH = REGISTER_BYTES / REAL_BYTES };
typedef real wide __attribute__((vector_size(REGISTER_BYTES)));
typedef whole wholes __attribute__((vector_size(REGISTER_BYTES)));

INLINE wide spread(real number) { return number - (wide){0}; }

INLINE wide either(wholes condition, wide yes, wide no) {
  return (wide)(((wholes)yes & condition) | ((wholes)no & ~condition));
}

INLINE wide lesser(wide a, wide b) { return either(a < b, a, b); }

// Memory for registers, or NULL.
static void *allocated(size_t bytes) { return aligned_alloc(REGISTER_BYTES, (bytes / REGISTER_BYTES + 1) * REGISTER_BYTES); }
