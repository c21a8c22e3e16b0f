// What the recursion is given, and what it gives back.
#pragma once

#include "vectors.h"

enum { STEPS_PER_SUM = 1024 };  // at least; one running sum would stall in float32

// Where each step's columns of a table begin. The last step's serve any later ones, as traced episodes are not checked.
typedef struct {
  int64_t columns, last;
} Steps;

INLINE Steps steps_of(int64_t size, int64_t steps) { return (Steps){size / steps, size - size / steps}; }

INLINE int64_t step_at(Steps steps, int64_t t) { return t * steps.columns < steps.last ? t * steps.columns : steps.last; }

// [copies, STATES, width] as JAX holds it.
typedef struct {
  const real *probs;
  real *counts;
  int64_t copies, width;
} Table;

enum { START, TRANSITION, EMISSION, FIRST_EMISSION, REWARD, TABLES };

// The arrays of one model and of n episodes. Those that it lacks are NULL.
typedef struct {
  Table tables[TABLES];
  int64_t steps_with_tables, horizon, episodes;
  const int32_t *first, *action, *column, *level, *neighbour;  // [n], and then [n, H]
  const real *share;                                           // [n, H], of the neighbouring level
  const real *shown_first, *shown, *paid;                      // factors [S, n], and then [H, S, n]
  const real *weights;                                         // NULL for the forward pass alone
  real *log_likelihood, *least_scale, *least_mass;             // [n]
  real *posteriors;                                            // [H + 1, S, n]
} Work;

// Where an action's matrix begins. One past the table has left no mass, but for NaN, and must not lead outside it.
INLINE int64_t matrix_at(Steps moves, int64_t t, int64_t action) {
  return step_at(moves, t) + (action * STATES < moves.columns ? action * STATES : 0);
}
