// One pass of planning/point_based.py, with a lane for each belief. A task is one model.

#include "vectors.h"
#include "xla.h"

// In the order of planning/native.py.
enum { NUMBERS, FIRST, TRANSITION, EMISSION, REWARD, PREVIOUS };  // FIRST has the start as a further row
enum { DISCOUNT, OTHER_ACTION_WEIGHT, TIE_BREAK };
enum { VALUES, CHOSEN, SUCCESSORS, ENTRIES };

// The tables of one step, as JAX holds them.
typedef struct {
  const real *moves, *emission, *reward;
  int64_t actions, observations, emissions, nodes;
  real discount, tie_break;
} Step;

// The beliefs that may be chosen for a step, in registers.
typedef struct {
  States *roots;  // their masses, until `choose` takes the square roots of the beliefs
  wide *reach, *distance, *nearest;
  int64_t count;
} Candidates;

INLINE const real *emission_of(const Step *step, int64_t action) {
  return step->emission + (step->emissions > 1) * action * STATES * step->observations;
}

INLINE void predict(const Step *step, int64_t action, const States *beliefs, States *predicted) {
  EACH_STATE(u) predicted->at[u] = (wide){0};
  for (int s = 0; s < STATES; s++) EACH_STATE(u) predicted->at[u] += beliefs->at[s] * step->moves[(action * STATES + s) * STATES + u];
}

// The largest product with one of the nodes' values, and the first node that has it.
INLINE wide best_node(const real *values, int64_t nodes, const States *mass, wide *which) {
  wide best = spread(-INFINITY), node = {0}, number = {0};
  for (; nodes--; values += STATES, number += 1) {
    wide worth = {0};
    EACH_STATE(s) worth += mass->at[s] * values[s];
    node = either(worth > best, number, node), best = either(worth > best, worth, best);
  }
  *which = node;
  return best;
}

// Each belief's best action. `successors` [A, O + 1] gets the best node after each action and observation.
static wide best_actions(const Step *step, const States *beliefs, const real *later, wide *successors) {
  wide best = spread(-INFINITY), chosen = {0};
  for (int64_t action = 0; action < step->actions; action++) {
    const real *shown = emission_of(step, action);
    States predicted, mass;
    wide worth = {0};
    predict(step, action, beliefs, &predicted);
    for (int64_t seen = 0; seen <= step->observations; seen++) {
      const int is_missing = seen == step->observations;
      EACH_STATE(u) mass.at[u] = predicted.at[u] * (is_missing ? 1 : shown[u * step->observations + seen] + step->tie_break);
      const wide onward = best_node(later, step->nodes, &mass, successors++);
      if (!is_missing) worth += onward;
    }
    worth *= step->discount;
    EACH_STATE(s) worth += beliefs->at[s] * step->reward[action * STATES + s];
    chosen = either(worth > best, spread(action), chosen), best = either(worth > best, worth, best);
  }
  return chosen;
}

// The beliefs that cover the candidates, and the probability that each stands for.
static void choose(const Candidates all, int64_t nodes, States *chosen, real *covered) {
  for (int64_t c = 0; c < all.count; c++) {
    wide reach = {0};
    EACH_STATE(s) reach += all.roots[c].at[s];
    const wide gain = 1 / reach;
    for (int s = 0; s < STATES; s++) {
      wide *root = all.roots[c].at + s;
      *root = either(reach > 0, *root * gain, spread(1.0 / STATES));
      for (int lane = 0; lane < WIDTH; lane++) ((real *)root)[lane] = SQRT(((real *)root)[lane]);
    }
    all.reach[c] = reach, all.distance[c] = spread(2), all.nearest[c] = (wide){0};
  }
  real root[STATES] = {0};
  for (int64_t node = -1; node < nodes; node++) {
    wide best = {0}, where = {0};
    for (int64_t c = 0; c < all.count; c++) {
      wide apart = {0}, distance = all.distance[c];
      if (node >= 0) {
        EACH_STATE(s) apart += (all.roots[c].at[s] - root[s]) * (all.roots[c].at[s] - root[s]);
        all.nearest[c] = either(apart < distance, spread(node), all.nearest[c]);
        all.distance[c] = distance = lesser(apart, distance);
      }
      const wide need = all.reach[c] * distance;
      where = either(need > best, spread(c), where), best = either(need > best, need, best);
    }
    if (node + 1 == nodes) break;
    int lane = 0;
    real top = best[0], earliest = where[0];
    for (int other = 1; other < WIDTH; other++)
      if (best[other] > top || (best[other] == top && where[other] < earliest)) lane = other, top = best[other], earliest = where[other];
    for (int s = 0; s < STATES; s++) {
      root[s] = ((real *)(all.roots[(int64_t)earliest].at + s))[lane];
      ((real *)(chosen[(node + 1) / WIDTH].at + s))[(node + 1) % WIDTH] = root[s] * root[s];
    }
  }
  real sum = 0;
  memset(covered, 0, nodes * sizeof(real));
  for (int64_t c = 0; c < all.count * WIDTH; c++) covered[(int64_t)((real *)all.nearest)[c]] += ((real *)all.reach)[c];
  for (int64_t node = 0; node < nodes; node++) sum += covered[node];
  for (int64_t node = 0; node < nodes; node++) covered[node] /= sum;
}

// What follows a register of beliefs, weighted. The candidates of one observation and action lie `blocks` apart.
static void expand(const Step *step, const States *beliefs, wide reach, wide greedy, real other, States *masses, int64_t blocks) {
  for (int64_t action = 0; action < step->actions; action++) {
    const wide weight = either(greedy == (real)action, reach, reach * other);
    States predicted;
    predict(step, action, beliefs, &predicted);
    for (int64_t seen = 0; seen < step->observations; seen++)
      EACH_STATE(u) masses[(seen * step->actions + action) * blocks].at[u] =
          predicted.at[u] * emission_of(step, action)[u * step->observations + seen] * weight;
  }
}

static void value_node(const Step *step, int64_t action, const int32_t *successors, const real *later, real *values) {
  real arriving[STATES] = {0};
  for (int64_t seen = 0; seen < step->observations; seen++)
    EACH_STATE(u) arriving[u] += emission_of(step, action)[u * step->observations + seen] * later[successors[seen] * STATES + u];
  for (int s = 0; s < STATES; s++) {
    real onward = 0;
    EACH_STATE(u) onward += step->moves[(action * STATES + s) * STATES + u] * arriving[u];
    values[s] = step->reward[action * STATES + s] + step->discount * onward;
  }
}

static const real *at_step(Call call, int at, int64_t model, int64_t t) {
  const XLA_FFI_Buffer *table = argument(call, at);
  return (real *)part_of(call, table, model) + (t < shape_of(call, at)[0] ? t : shape_of(call, at)[0] - 1) * size_of(table, mapped_axes(call) + 1, table->rank);
}

static Step step_of(Call call, int64_t model, int64_t t) {
  const real *numbers = given(call, NUMBERS, model);
  return (Step){
      at_step(call, TRANSITION, model, t), at_step(call, EMISSION, model, t), at_step(call, REWARD, model, t),
      shape_of(call, TRANSITION)[1], shape_of(call, EMISSION)[3], shape_of(call, EMISSION)[1], shape_of(call, PREVIOUS)[1],
      numbers[DISCOUNT], numbers[TIE_BREAK],
  };
}

static Tasks tasks_of(Call call) {
  const int64_t *shape = shape_of(call, PREVIOUS), outcomes = shape_of(call, TRANSITION)[1] * shape_of(call, FIRST)[0];
  return (Tasks){models_in(call), models_in(call) * shape[0] * shape[1] * (shape[1] / WIDTH + 1) * outcomes * 4 * (STATES + 4)};
}

static int run_task(Call call, int64_t model) {
  const int64_t horizon = shape_of(call, PREVIOUS)[0] - 1, nodes = shape_of(call, PREVIOUS)[1], layer = nodes * STATES;
  const int64_t actions = shape_of(call, TRANSITION)[1], slots = shape_of(call, EMISSION)[3] + 1;
  const int64_t blocks = (nodes + WIDTH - 1) / WIDTH, count = slots * actions * blocks;
  const real *numbers = given(call, NUMBERS, model), *first = given(call, FIRST, model);
  const real *previous = given(call, PREVIOUS, model);
  real *values = part_of(call, result(call, VALUES), model), *chosen = part_of(call, result(call, CHOSEN), model);
  int32_t *successors = part_of(call, result(call, SUCCESSORS), model), *entries = part_of(call, result(call, ENTRIES), model);

  const size_t bytes = (horizon * blocks + count) * sizeof(States) + (4 * count + blocks) * sizeof(wide);
  States *beliefs = allocated(bytes);
  if (!beliefs) return 0;
  memset(beliefs, 0, bytes);
  wide *spare = (wide *)(beliefs + horizon * blocks + count), *edges = spare + 3 * count, *covered = edges + count;
  Candidates all = {beliefs + horizon * blocks, spare, spare + count, spare + 2 * count, (slots + WIDTH - 1) / WIDTH};
  for (int64_t at = 0; at < slots * STATES; at++) ((real *)(all.roots[at / STATES / WIDTH].at + at % STATES))[at / STATES % WIDTH] = first[at];
  int is_informed = 0;
  for (int64_t at = 0; at < (horizon + 1) * layer && !is_informed; at++) is_informed = previous[at] != 0;

  for (int64_t t = 0; t < horizon; t++) {
    Step step = step_of(call, model, t);
    step.tie_break = 0;
    choose(all, nodes, beliefs + t * blocks, (real *)covered);
    all.count = count - actions * blocks;
    for (int64_t block = 0; block < blocks && t + 1 < horizon; block++) {
      const States *own = beliefs + t * blocks + block;
      const wide greedy = is_informed ? best_actions(&step, own, previous + (t + 1) * layer, edges) : (wide){0};
      expand(&step, own, covered[block], greedy, is_informed ? numbers[OTHER_ACTION_WEIGHT] : 1, all.roots + block, blocks);
    }
  }

  memset(values + horizon * layer, 0, layer * sizeof(real));
  for (int64_t t = horizon - 1; t >= 0; t--) {
    const Step step = step_of(call, model, t);
    wide greedy = {0};
    for (int64_t node = 0, at = t * nodes; node < nodes; node++, at++) {
      if (node % WIDTH == 0) greedy = best_actions(&step, beliefs + t * blocks + node / WIDTH, values + (t + 1) * layer, edges);
      const int64_t action = greedy[node % WIDTH];
      for (int64_t edge = 0; edge < actions * slots; edge++) successors[at * actions * slots + edge] = ((real *)(edges + edge))[node % WIDTH];
      for (int64_t other = 0; other < actions; other++) chosen[at * actions + other] = other == action;
      value_node(&step, action, successors + (at * actions + action) * slots, values + (t + 1) * layer, values + at * STATES);
    }
  }
  for (int64_t seen = 0; seen < slots; seen++) {
    States mass;
    for (int s = 0; s < STATES; s++) mass.at[s] = spread(first[seen * STATES + s] + numbers[TIE_BREAK] * first[slots * STATES + s]);
    best_node(values, nodes, &mass, edges);
    entries[seen] = *(real *)edges;
  }
  free(beliefs);
  return 1;
}
