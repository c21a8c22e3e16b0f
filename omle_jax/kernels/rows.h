// A number for each state, in a few vector registers. STATES is given to the compiler.
#pragma once

#include "vectors.h"

#define BYTES (STATES * REAL_BYTES <= 16 ? 16 : STATES * REAL_BYTES <= 32 && REGISTER_BYTES > 32 ? 32 : REGISTER_BYTES)
enum {
  LANES = BYTES / sizeof(real),
  VECTORS = (STATES + LANES - 1) / LANES,
  LEAST_SKIPPING = 24,  // the states from which it pays to skip those without mass
};

typedef real vector __attribute__((vector_size(BYTES)));
typedef __typeof__((vector){0} > 0) mask;

// A number for each state, and zeros past them.
typedef struct {
  vector v[VECTORS];
} Row;

#define AT(row, state) ((real *)(row))[state]  // of a Row in memory

#define EACH(v) _Pragma("GCC unroll 16") for (int v = 0; v < VECTORS; v++)

INLINE Row times(Row a, Row b) {
  EACH(v) a.v[v] *= b.v[v];
  return a;
}

INLINE Row scaled(Row a, real factor) {
  EACH(v) a.v[v] *= factor;
  return a;
}

INLINE void add(Row *sum, Row a) { EACH(v) sum->v[v] += a.v[v]; }

INLINE void add_scaled(Row *sum, const Row *a, real factor) { EACH(v) sum->v[v] += a->v[v] * factor; }

// The sum of a vector's two halves.
#define HALVED(name, whole, bytes)                                 \
  real __attribute__((vector_size(bytes))) name, name##_upper;     \
  memcpy(&name, &whole, bytes);                                    \
  memcpy(&name##_upper, (char *)&whole + bytes, bytes);            \
  name += name##_upper

INLINE real total(Row a) {
  vector sum = a.v[0];
  EACH(v) if (v) sum += a.v[v];
#if BYTES == 64
  HALVED(half, sum, 32);
  HALVED(few, half, 16);
#elif BYTES == 32
  HALVED(few, sum, 16);
#else
  vector few = sum;
#endif
  enum { LAST = 16 / REAL_BYTES - 1 };
  return STATES <= 2 || LAST == 1 ? few[0] + few[1] : (few[0] + few[LAST - 1]) + (few[1] + few[LAST]);
}

INLINE vector least_positive(vector least, Row a) {
  EACH(v) {
    mask is_less = (a.v[v] > 0) & (a.v[v] < least);
    least = (vector)(((mask)a.v[v] & is_less) | ((mask)least & ~is_less));
  }
  return least;
}

// The sum of a matrix's rows with these weights. Two running sums halve the chain of additions.
INLINE Row product(const Row *weights, const Row *matrix) {
  Row even = {{{0}}}, odd = {{{0}}};
  if (STATES >= LEAST_SKIPPING) {
    for (int s = 0; s < STATES; s++)
      if (AT(weights, s) != 0) add_scaled(&even, matrix + s, AT(weights, s));
    return even;
  }
#pragma GCC unroll 24
  for (int s = 0; s < STATES; s++) add_scaled(s % 2 ? &odd : &even, matrix + s, AT(weights, s));
  add(&even, odd);
  return even;
}
