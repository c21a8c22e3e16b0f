// What the recursion is given, and what it gives back.
#pragma once

#include "vectors.h"

enum { STEPS_PER_SUM = 1024 };  // at least; one running sum would stall in float32

// [copies, STATES, width] as JAX holds it.
typedef struct {
  const real *probs;
  real *counts;
  int64_t copies, width;
} Table;

// The arrays of one model and of n episodes. Those that it lacks are NULL.
typedef struct {
  Table start, transition, emission, first_emission, reward;
  int64_t steps_with_tables, horizon, episodes;
  const int32_t *first, *action, *column, *level, *neighbour;  // [n], and then [n, H]
  const real *share;                                           // [n, H], of the neighbouring level
  const real *shown_first, *shown, *paid;                      // factors [S, n], and then [H, S, n]
  const real *weights;                                         // NULL for the forward pass alone
  real *log_likelihood, *least_scale, *least_mass;             // [n]
  real *posteriors;                                            // [H + 1, S, n]
} Work;
