// The forward and backward recursions of scaled.py on a slice of one model's episodes, with a lane for each state.
//
// One episode's step waits for the last, so a block of episodes takes each step in turn, and the processor overlaps them.
#pragma once

#include "rows.h"
#include "work.h"

enum { BLOCK = 8 };  // episodes

// A table's rows and their counts.
typedef struct {
  Row *probs, *counts;
  Steps steps;
} Rows;

typedef struct {
  Rows start, emission, first_emission, reward;
  Rows moves;     // a Row for each action and state that is left
  Row *arrivals;  // the same, for each state that is reached
  Row *beliefs;   // [H + 1, block]
  real *gains;    // the reciprocals of their scales
  Row ones;
} Scratch;

// With the episodes last, XLA computes the factors in whole registers.
INLINE Row loaded(const Work *work, const real *factors, int64_t t, int64_t episode) {
  Row a = {{{0}}};
#pragma GCC unroll 32
  for (int s = 0; s < STATES; s++) a.v[s / LANES][s % LANES] = factors[(t * STATES + s) * work->episodes + episode];
  return a;
}

// Ones for a missing symbol, and zeros for one past the table.
INLINE Row looked_up(const Scratch *own, const Rows *table, int64_t t, int32_t symbol) {
  if (symbol < 0) return own->ones;
  return symbol < table->steps.columns ? table->probs[step_at(table->steps, t) + symbol] : (Row){{{0}}};
}

INLINE void tally(const Rows *table, int64_t t, int32_t symbol, Row mass) {
  if (symbol >= 0 && symbol < table->steps.columns) add(table->counts + step_at(table->steps, t) + symbol, mass);
}

// The evidence of o_t.
INLINE Row shown_at(const Work *work, const Scratch *own, int64_t t, int64_t episode) {
  if (work->shown_first) return loaded(work, t ? work->shown : work->shown_first, t ? t - 1 : 0, episode);
  if (t == 0) return looked_up(own, &own->first_emission, 0, work->first[episode]);
  return looked_up(own, &own->emission, t - 1, work->column[episode * work->horizon + t - 1]);
}

static Row blended(Row nearest, Row other, real share) {
  for (int s = 0; s < STATES; s++)
    AT(&nearest, s) = AT(&nearest, s) > 0 ? AT(&nearest, s) * pow((double)AT(&other, s) / AT(&nearest, s), share) : 0;
  return nearest;
}

// A vector times the evidence of action t's reward.
INLINE Row with_reward(const Work *work, const Scratch *own, int64_t t, int64_t episode, Row a) {
  int64_t at = episode * work->horizon + t;
  if (work->paid) return times(a, loaded(work, work->paid, t, episode));
  if (!work->level) return a;
  Row factor = looked_up(own, &own->reward, t, work->level[at]);
  if (work->neighbour && work->neighbour[at] >= 0)
    factor = blended(factor, looked_up(own, &own->reward, t, work->neighbour[at]), work->share[at]);
  return times(a, factor);
}

// Filter a block, and give each episode's number of actions. Without counting, beliefs overwrite each other.
static void forward(const Work *shared, const Scratch *lent, int64_t begin, int size, int64_t *lengths) {
  const Work work = *shared;
  const Scratch own = *lent;
  const int64_t kept = work.weights ? size : 0;
  double logs[BLOCK], products[BLOCK];
  real least_scales[BLOCK];
  vector least_masses[BLOCK];
  for (int b = 0; b < size; b++) {
    Row mass = times(own.start.probs[0], shown_at(&work, &own, 0, begin + b));
    real scale = total(mass);
    own.beliefs[b] = scaled(mass, scale != 0 ? 1 / scale : 0);
    products[b] = least_scales[b] = work.first[begin + b] < 0 ? 1 : scale;
    least_masses[b] = least_positive((vector){0} + 1, mass);
    logs[b] = lengths[b] = 0;
  }
  for (int64_t t = 0, playing = size; t < work.horizon && playing; t++) {
    playing = 0;
    for (int b = 0; b < size; b++) {
      int32_t action = work.action[(begin + b) * work.horizon + t];
      if (action < 0 || lengths[b] < t) continue;
      playing++, lengths[b]++;
      const Row *source = own.beliefs + t * kept + b;
      Row paid, mass = {{{0}}};
      if (work.level || work.paid) paid = with_reward(&work, &own, t, begin + b, *source), source = &paid;
      if (action * (int64_t)STATES < own.moves.steps.columns)
        mass = product(source, own.moves.probs + step_at(own.moves.steps, t) + action * STATES);
      mass = times(mass, shown_at(&work, &own, t + 1, begin + b));
      real scale = total(mass), gain = scale != 0 ? 1 / scale : 0;
      own.beliefs[(t + 1) * kept + b] = scaled(mass, gain);
      own.gains[(t + 1) * kept + b] = gain;
      least_scales[b] = scale < least_scales[b] ? scale : least_scales[b];
      least_masses[b] = least_positive(least_masses[b], mass);
      double next = products[b] * scale;
      if (__builtin_expect(next < 1e-200, 0)) logs[b] += log(products[b]) + log(scale), next = 1;
      products[b] = next;
    }
  }
  for (int b = 0; b < size; b++) {
    real least = 1;
    for (int i = 0; i < LANES; i++) least = least_masses[b][i] < least ? least_masses[b][i] : least;
    work.log_likelihood[begin + b] = logs[b] + log(products[b]);
    work.least_scale[begin + b] = least_scales[b];
    work.least_mass[begin + b] = least;
  }
}

// Each message times its belief is the weighted posterior.
INLINE void count_state(const Work *work, const Scratch *own, int64_t t, int64_t episode, Row posterior) {
  if (work->posteriors)
    for (int s = 0; s < STATES; s++) work->posteriors[(t * STATES + s) * work->episodes + episode] = AT(&posterior, s);
  if (t == 0) add(own->start.counts, posterior);
  if (work->shown_first) return;
  if (t == 0) tally(&own->first_emission, 0, work->first[episode], posterior);
  else tally(&own->emission, t - 1, work->column[episode * work->horizon + t - 1], posterior);
}

// Count the steps of a block from `last` back to `first`.
static void backward(const Work *shared, const Scratch *lent, int64_t begin, int size, const int64_t *lengths,
                     Row *messages, int64_t first, int64_t last) {
  const Work work = *shared;
  const Scratch own = *lent;
  for (int64_t t = last; t >= first; t--) {
    for (int b = 0; b < size; b++) {
      if (t > lengths[b]) continue;
      const int64_t episode = begin + b, at = episode * work.horizon + t;
      const Row *belief = own.beliefs + t * size + b;
      if (t == lengths[b]) {
        messages[b] = scaled(own.ones, work.weights[episode]);
        count_state(&work, &own, t, episode, times(messages[b], *belief));
        continue;
      }
      // A state without mass gets no message, which would grow until it overflowed.
      Row arriving = scaled(shown_at(&work, &own, t + 1, episode), own.gains[(t + 1) * size + b]);
      arriving = times(arriving, messages[b]);
      EACH(v) arriving.v[v] = (vector)((mask)arriving.v[v] & (belief[size].v[v] != 0));
      const int64_t matrix = matrix_at(own.moves.steps, t, work.action[at]);
      const Row *source = belief;
      Row paid;
      if (work.level || work.paid) paid = with_reward(&work, &own, t, episode, *belief), source = &paid;
      for (int s = 0; s < STATES; s++)
        if (STATES < LEAST_SKIPPING || AT(source, s) != 0)
          add_scaled(own.moves.counts + matrix + s, &arriving, AT(source, s));
      const Row stored = arriving;
      Row onward = product(&stored, own.arrivals + matrix), posterior = times(onward, *source);
      messages[b] = with_reward(&work, &own, t, episode, onward);
      count_state(&work, &own, t, episode, posterior);
      if (!work.level) continue;
      const real share = work.neighbour ? work.share[at] : 0;
      tally(&own.reward, t, work.level[at], scaled(posterior, 1 - share));
      if (share != 0) tally(&own.reward, t, work.neighbour[at], scaled(posterior, share));
    }
  }
}

// Takes its rows from `*spare`, which is zeroed.
static Rows rows_of(const Table *table, int64_t steps, int is_turned, Row **spare) {
  const int64_t count = table->copies * table->width;
  Rows rows = {*spare, *spare + count, steps_of(count, steps)};
  const real *probs = table->probs;
  for (int64_t copy = 0; copy < table->copies; copy++)
    for (int s = 0; s < STATES; s++)
      for (int64_t column = 0; column < table->width; column++)
        *(is_turned ? &AT(rows.probs + copy * table->width + column, s) : &AT(rows.probs + copy * STATES + s, column)) =
            *probs++;
  *spare += 2 * count;
  return rows;
}

// Move the running sums to the results. The transition's are of flows, which its probabilities multiply.
static void hand_over(const Table *table, const Rows *rows, int is_turned) {
  real *counts = table->counts;
  for (int64_t copy = 0, at = 0; copy < table->copies; copy++)
    for (int s = 0; s < STATES; s++)
      for (int64_t column = 0; column < table->width; column++, at++) {
        if (is_turned) counts[at] += AT(rows->counts + copy * table->width + column, s);
        else if (table->probs[at] != 0) counts[at] += table->probs[at] * AT(rows->counts + copy * STATES + s, column);
      }
  memset(rows->counts, 0, table->copies * table->width * sizeof(Row));
}

static void hand_all_over(const Work *work, const Scratch *own) {
  hand_over(work->tables + START, &own->start, 1);
  hand_over(work->tables + TRANSITION, &own->moves, 0);
  hand_over(work->tables + EMISSION, &own->emission, 1);
  hand_over(work->tables + FIRST_EMISSION, &own->first_emission, 1);
  hand_over(work->tables + REWARD, &own->reward, 1);
}

// Episodes `begin` to `end`. Gives 0 if there is no memory for them.
static int run_by_state(const Work *work, int64_t begin, int64_t end) {
  const Table *tables = work->tables;
  const int64_t steps = work->steps_with_tables, block = end - begin < BLOCK ? end - begin : BLOCK;
  const int64_t stored = (work->weights ? work->horizon + 1 : 1) * block;
  int64_t rows = 2 * tables[TRANSITION].copies * STATES;
  for (int at = 0; at < TABLES; at++) {
    rows += 2 * tables[at].copies * tables[at].width;
    if (work->weights) memset(tables[at].counts, 0, tables[at].copies * tables[at].width * STATES * sizeof(real));
  }
  Row *memory = allocated((rows + stored + stored / LANES + 1) * sizeof(Row)), *free_rows = memory;
  if (!memory) return 0;
  memset(memory, 0, rows * sizeof(Row));
  Scratch own = {
      .beliefs = memory + rows,
      .gains = (real *)(memory + rows + stored),
  };
  own.start = rows_of(work->tables + START, 1, 1, &free_rows);
  own.moves = rows_of(work->tables + TRANSITION, steps, 0, &free_rows);
  own.emission = rows_of(work->tables + EMISSION, steps, 1, &free_rows);
  own.first_emission = rows_of(work->tables + FIRST_EMISSION, 1, 1, &free_rows);
  own.reward = rows_of(work->tables + REWARD, steps, 1, &free_rows);
  if (work->weights) own.arrivals = rows_of(work->tables + TRANSITION, steps, 1, &free_rows).probs;
  for (int s = 0; s < STATES; s++) AT(&own.ones, s) = 1;
  for (int64_t row = 0; work->posteriors && row < (work->horizon + 1) * STATES; row++)
    memset(work->posteriors + row * work->episodes + begin, 0, (end - begin) * sizeof(real));

  const int64_t span = STEPS_PER_SUM + 4 * rows;
  for (int64_t first = begin, summed = 0; first < end; first += block) {
    const int size = end - first < block ? end - first : block;
    int64_t lengths[BLOCK], last = -1;
    Row messages[BLOCK];
    forward(work, &own, first, size, lengths);
    for (int b = 0; work->weights && b < size; b++) {
      if (work->weights[first + b] == 0 || work->log_likelihood[first + b] == -INFINITY) lengths[b] = -1;
      last = lengths[b] > last ? lengths[b] : last;
    }
    while (last >= 0) {
      const int64_t earliest = last * size > span ? last - span / size : 0;
      backward(work, &own, first, size, lengths, messages, earliest, last);
      if ((summed += (last - earliest + 1) * size) >= span) hand_all_over(work, &own), summed = 0;
      last = earliest - 1;
    }
  }
  if (work->weights) hand_all_over(work, &own);
  free(memory);
  return 1;
}
