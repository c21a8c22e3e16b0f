// The recursions of by_state.h with a lane for each model, for the searches that try many on the same episodes.
//
// The models take the same branches and read the same places, so even two states fill a register.
#pragma once

#include "elementary.h"
#include "work.h"

enum { MOST_STATES_BY_MODEL = 20 };

// A table's columns, or the transition's rows.
typedef struct {
  States *probs, *counts;
  Steps steps;
} Shared;

typedef struct {
  Shared tables[TABLES];
  States *beliefs, *sources;  // [H + 1], and the same times the evidence of the rewards
  wide *gains;                // the reciprocals of their scales
  States ones, zeros, spare;  // the last takes the counts of what has no column
} Lanes;

INLINE const States *column_of(const Lanes *own, const Shared *table, int64_t t, int64_t symbol) {
  return symbol < 0 ? &own->ones : symbol < table->steps.columns ? table->probs + step_at(table->steps, t) + symbol : &own->zeros;
}

INLINE States *counts_of(Lanes *own, const Shared *table, int64_t t, int64_t symbol) {
  return symbol >= 0 && symbol < table->steps.columns ? table->counts + step_at(table->steps, t) + symbol : &own->spare;
}

static void blend(States *blended, const States *nearest, const States *other, real share) {
  const real *near = (const real *)nearest, *far = (const real *)other;
  for (int at = 0; at < STATES * WIDTH; at++)
    ((real *)blended)[at] = near[at] > 0 ? near[at] * pow((double)far[at] / near[at], share) : 0;
}

// Gives the episode's number of actions. `paid` [H] keeps the evidence of its rewards.
static int64_t filter_lanes(const Work *works, int count, const Lanes *own, States *paid, int64_t episode, wholes *is_possible) {
  const Work *work = works;
  const int64_t offset = episode * work->horizon, kept = work->weights != NULL;
  const States *shown = column_of(own, own->tables + FIRST_EMISSION, 0, work->first[episode]);
  wide product = spread(1), least_scale = spread(1), least_mass = spread(1), spoiled = {0};
  wholes exponent = {0};
  States mass = own->tables[START].probs[0];
  int64_t t = 0;
  for (;; t++) {
    wide scale = {0};
    EACH_STATE(s) {
      scale += mass.at[s] *= shown->at[s];
      least_mass = either((mass.at[s] > 0) & (mass.at[s] < least_mass), mass.at[s], least_mass);
    }
    const wide gain = own->gains[t * kept] = either(scale != 0, 1 / scale, (wide){0});
    States *source = own->beliefs + t * kept;
    EACH_STATE(s) source->at[s] = mass.at[s] * gain;
    if (t || work->first[episode] >= 0) {
      product = normalised(product * scale, &exponent);
      least_scale = lesser(scale, least_scale), spoiled += 0 * scale;  // which keeps a NaN
    }
    const int64_t action = t < work->horizon ? work->action[offset + t] : -1;
    if (action < 0) break;
    if (work->level) {
      const States *factor = column_of(own, own->tables + REWARD, t, work->level[offset + t]), *belief = source;
      if (work->neighbour && work->neighbour[offset + t] >= 0)
        blend(paid + t * kept, factor, column_of(own, own->tables + REWARD, t, work->neighbour[offset + t]), work->share[offset + t]);
      else
        paid[t * kept] = *factor;
      source = own->sources + t * kept;
      EACH_STATE(s) source->at[s] = belief->at[s] * paid[t * kept].at[s];
    }
    EACH_STATE(u) mass.at[u] = (wide){0};
    const States *matrix = own->tables[TRANSITION].probs + step_at(own->tables[TRANSITION].steps, t) + action * STATES;
    if (action * STATES < own->tables[TRANSITION].steps.columns)
      for (int s = 0; s < STATES; s++) EACH_STATE(u) mass.at[u] += source->at[s] * matrix[s].at[u];
    shown = column_of(own, own->tables + EMISSION, t, work->column[offset + t]);
  }
  *is_possible = least_scale != 0;
  const wide logs = either(*is_possible, log_of(product, exponent), spread(-INFINITY)) + spoiled;
  for (int lane = 0; lane < count; lane++) {
    works[lane].log_likelihood[episode] = logs[lane];
    works[lane].least_scale[episode] = least_scale[lane];
    works[lane].least_mass[episode] = least_mass[lane];
  }
  return t;
}

// Count the state at step t, whose message is given, and the action that led to it. That leaves the message before.
INLINE void count_lanes(const Work *work, Lanes *own, const States *paid, int64_t episode, int64_t t, States *message) {
  const int64_t at = episode * work->horizon + t - 1;
  const States *belief = own->beliefs + t;
  if (t == 0) {
    States *shown = counts_of(own, own->tables + FIRST_EMISSION, 0, work->first[episode]);
    EACH_STATE(s) {
      const wide posterior = message->at[s] * belief->at[s];
      own->tables[START].counts->at[s] += posterior, shown->at[s] += posterior;
    }
    return;
  }
  const States *shown = column_of(own, own->tables + EMISSION, t - 1, work->column[at]);
  const States *source = (work->level ? own->sources : own->beliefs) + t - 1;
  States arriving, *seen = counts_of(own, own->tables + EMISSION, t - 1, work->column[at]);
  EACH_STATE(u) {
    seen->at[u] += message->at[u] * belief->at[u];
    // A state without mass gets no message, which would grow until it overflowed.
    arriving.at[u] = either(belief->at[u] != 0, shown->at[u] * own->gains[t] * message->at[u], (wide){0});
  }
  const int64_t matrix = matrix_at(own->tables[TRANSITION].steps, t - 1, work->action[at]);
  const States *probs = own->tables[TRANSITION].probs + matrix;
  States *flows = own->tables[TRANSITION].counts + matrix;
  for (int s = 0; s < STATES; s++) {
    const wide leaving = source->at[s];
    wide onward = {0};
    EACH_STATE(u) onward += probs[s].at[u] * arriving.at[u], flows[s].at[u] += leaving * arriving.at[u];
    message->at[s] = onward;
  }
  if (!work->level) return;
  const real share = work->neighbour ? work->share[at] : 0;
  States *nearest = counts_of(own, own->tables + REWARD, t - 1, work->level[at]);
  States *other = share != 0 ? counts_of(own, own->tables + REWARD, t - 1, work->neighbour[at]) : NULL;
  for (int s = 0; s < STATES; s++) {
    const wide posterior = message->at[s] * source->at[s];
    nearest->at[s] += posterior * (1 - share);
    if (other) other->at[s] += posterior * share;
    message->at[s] *= paid[t - 1].at[s];
  }
}

// Between the models' tables and their lanes: probabilities in, or else counts out. The transition's are of flows.
static void exchange(const Work *works, int count, Lanes *own, int is_counts) {
  for (int at = 0; at < TABLES; at++) {
    const Shared *shared = own->tables + at;
    const int64_t copies = works->tables[at].copies, width = works->tables[at].width, is_moves = at == TRANSITION;
    const real *probs[WIDTH];
    real *counts[WIDTH];
    for (int lane = 0; lane < count; lane++) probs[lane] = works[lane].tables[at].probs, counts[lane] = works[lane].tables[at].counts;
    for (int64_t row = 0, entry = 0; row < copies * STATES; row++)
      for (int64_t column = 0; column < width; column++, entry++) {
        const int64_t place = is_moves ? entry : (row / STATES * width + column) * STATES + row % STATES;
        wide *chance = (wide *)shared->probs + place, *sum = (wide *)shared->counts + place;
        if (!is_counts) {
          for (int lane = 0; lane < count; lane++) ((real *)chance)[lane] = probs[lane][entry];
          continue;
        }
        if (is_moves) *sum = either(*chance != 0, *chance * *sum, (wide){0});
        for (int lane = 0; lane < count; lane++) counts[lane][entry] += ((real *)sum)[lane];
        *sum = (wide){0};
      }
  }
}

// Episodes `begin` to `end`. Gives 0 if there is no memory for them.
static int run_by_model(const Work *works, int count, int64_t begin, int64_t end) {
  const int64_t stored = works->weights ? works->horizon + 1 : 1;
  int64_t columns = 0;
  for (int at = 0; at < TABLES; at++) columns += works->tables[at].copies * works->tables[at].width;
  States *memory = allocated((2 * columns + 4 * stored) * sizeof(States)), *next = memory;
  if (!memory) return 0;
  memset(memory, 0, 2 * columns * sizeof(States));
  Lanes own = {0};
  for (int at = 0; at < TABLES; at++) {
    const int64_t size = works->tables[at].copies * works->tables[at].width;
    const int64_t steps = at == START || at == FIRST_EMISSION ? 1 : works->steps_with_tables;
    own.tables[at] = (Shared){next, next + size, steps_of(size, steps)};
    next += 2 * size;
    for (int lane = 0; works->weights && lane < count; lane++) memset(works[lane].tables[at].counts, 0, size * STATES * sizeof(real));
  }
  States *paid = next + 2 * stored;
  own.beliefs = next, own.sources = next + stored, own.gains = (wide *)(next + 3 * stored);
  EACH_STATE(s) own.ones.at[s] = spread(1);
  exchange(works, count, &own, 0);

  for (int64_t episode = begin, summed = 0; episode < end; episode++) {
    wholes is_possible, none = {0};
    const int64_t length = filter_lanes(works, count, &own, paid, episode, &is_possible);
    if (!works->weights || works->weights[episode] == 0 || !memcmp(&is_possible, &none, sizeof(none))) continue;
    States message;
    EACH_STATE(s) message.at[s] = either(is_possible, spread(works->weights[episode]), (wide){0});
    for (int64_t t = length; t >= 0; t--) {
      count_lanes(works, &own, paid, episode, t, &message);
      if (++summed >= STEPS_PER_SUM + 32 * columns) exchange(works, count, &own, 1), summed = 0;
    }
  }
  if (works->weights) exchange(works, count, &own, 1);
  free(memory);
  return 1;
}
