// The recursions of scaled.py where each state shows a normal vector, with a lane for each episode.
//
// A task is a slice of one model's episodes. An episode with a density that is not finite gets a likelihood of NaN.

#include "elementary.h"
#include "xla.h"

// In the order of inference/native_normal.py. With z = W (x - m), the last two results are the sums of z and of z (x - m)'.
enum { START, TRANSITION, MEANS, WHITENING, OFFSETS, POINTS, WEIGHTS, ACTIONS };
enum { SUMMARY, STARTS, MOVES, VISITS, WHITENED, PRODUCTS, RESULTS };
enum { BLOCK_STEPS_PER_SUM = 4096 };  // at least; one running sum would stall in float32

typedef struct {
  const real *start, *transition, *means, *whitening, *offsets;
  int64_t tables, actions, dimensions, columns;  // the last of a whitening matrix: 1 if it is diagonal
} Model;

// A register's episodes, at each of their steps.
typedef struct {
  wide *points;          // [H + 1, D], with zeros for missing ones
  wide *actions, *gains; // the latter are the reciprocals of the scales
  wholes *is_seen;
  States *factors;       // the densities over their largest, until the backward pass leaves the posteriors there
  States *beliefs;
  wide *gaps;            // [D]: one point less one mean
  int64_t length;        // the most actions
} Block;

INLINE int is_anywhere(wholes flags) { return memcmp(&flags, &(wholes){0}, sizeof(flags)); }

static void load(Block *block, const real *points, const int32_t *actions, int count, int64_t horizon, int64_t dimensions) {
  block->length = 0;
  for (int64_t t = 0; t <= horizon; t++) block->actions[t] = spread(-1);
  for (int lane = 0; lane < count; lane++) {
    int64_t t = 0;
    for (; t < horizon && actions[lane * horizon + t] >= 0; t++) ((real *)(block->actions + t))[lane] = actions[lane * horizon + t];
    block->length = t > block->length ? t : block->length;
  }
  for (int lane = 0; lane < WIDTH; lane++) {
    const real *own = points + (lane < count ? lane : 0) * (horizon + 1) * dimensions;
    for (int64_t at = 0; at < (block->length + 1) * dimensions; at++) ((real *)(block->points + at))[lane] = own[at];
  }
  for (int64_t t = 0; t <= block->length; t++) {
    wide *point = block->points + t * dimensions;
    wholes is_seen = {0};
    for (int64_t d = 0; d < dimensions; d++) is_seen |= point[d] == point[d];
    if (t) is_seen &= block->actions[t - 1] >= 0;
    for (int64_t d = 0; d < dimensions; d++) point[d] = either(is_seen, point[d], (wide){0});
    block->is_seen[t] = is_seen;
  }
}

// Coordinate d of z. It also takes that of the gaps, so d must count up from 0.
INLINE wide whitened(const Model *model, int state, int64_t d, const wide *point, wide *gaps) {
  const real *row = model->whitening + (state * model->dimensions + d) * model->columns;
  wide sum = (gaps[d] = point[d] - model->means[state * model->dimensions + d]) * row[model->columns > 1 ? d : 0];
  for (int64_t e = 0; model->columns > 1 && e < d; e++) sum += gaps[e] * row[e];
  return sum;
}

// Gives the sum of the logarithms that were taken out of the factors.
static wide weigh(const Model model, const Block block) {
  wide taken = {0}, lost = {0};
  for (int64_t t = 0; t <= block.length; t++) {
    wide *logs = block.factors[t].at, top = spread(-INFINITY), spoiled = {0};
    for (int s = 0; s < STATES; s++) {
      wide squares = {0};
      for (int64_t d = 0; d < model.dimensions; d++) {
        const wide z = whitened(&model, s, d, block.points + t * model.dimensions, block.gaps);
        squares += z * z;
      }
      logs[s] = either(block.is_seen[t], model.offsets[s] - squares / 2, (wide){0});
      top = either(logs[s] > top, logs[s], top), spoiled += 0 * logs[s];
    }
    for (int s = 0; s < STATES; s++) logs[s] = exp_of(logs[s] - top);
    const wide term = top + spoiled - lost, sum = taken + term;  // Kahan's sum
    lost = (sum - taken) - term, taken = sum;
  }
  return taken;
}

INLINE int64_t matrix_at(const Model *model, int64_t t, int64_t action) {
  return ((t < model->tables ? t : model->tables - 1) * model->actions + action) * STATES * STATES;
}

// Gives the log-likelihood of the factors.
static wide filter(const Model model, const Block block, wide *least_scale) {
  wide product = spread(1), least = spread(1);
  wholes exponent = {0};
  States mass;
  EACH_STATE(s) mass.at[s] = spread(model.start[s]);
  for (int64_t t = 0; t <= block.length; t++) {
    wide scale = {0};
    EACH_STATE(s) scale += mass.at[s] *= block.factors[t].at[s];
    const wide gain = block.gains[t] = either(scale != 0, 1 / scale, (wide){0});
    EACH_STATE(s) block.beliefs[t].at[s] = mass.at[s] * gain, mass.at[s] = (wide){0};
    scale = either(t ? block.actions[t - 1] >= 0 : block.is_seen[0], scale, spread(1));
    product = normalised(product * scale, &exponent), least = lesser(scale, least) + 0 * scale;
    for (int64_t action = 0; action < model.actions && t < block.length; action++) {
      const wholes is_taken = block.actions[t] == (real)action;
      if (!is_anywhere(is_taken)) continue;
      const real *matrix = model.transition + matrix_at(&model, t, action);
      for (int s = 0; s < STATES; s++) {
        const wide leaving = either(is_taken, block.beliefs[t].at[s], (wide){0});
        EACH_STATE(u) mass.at[u] += leaving * matrix[s * STATES + u];
      }
    }
  }
  *least_scale = least;
  return either(least != 0, log_of(product, exponent), spread(-INFINITY)) + 0 * least;
}

static void smooth(const Model model, const Block block, wide weights, wide *const *sums) {
  States message, arriving;
  for (int64_t t = block.length; t >= 0; t--) {
    EACH_STATE(s) message.at[s] = either(block.actions[t] < 0, weights, (wide){0});
    for (int64_t action = 0; action < model.actions && t < block.length; action++) {
      const wholes is_taken = block.actions[t] == (real)action;
      if (!is_anywhere(is_taken)) continue;
      const real *matrix = model.transition + matrix_at(&model, t, action);
      wide *flows = sums[MOVES] + matrix_at(&model, t, action);
      for (int s = 0; s < STATES; s++) {
        const wide leaving = either(is_taken, block.beliefs[t].at[s], (wide){0});
        wide onward = {0};
        EACH_STATE(u) onward += arriving.at[u] * matrix[s * STATES + u], flows[s * STATES + u] += leaving * arriving.at[u];
        message.at[s] = either(is_taken, onward, message.at[s]);
      }
    }
    wide *visits = sums[VISITS] + (t < model.tables ? t : model.tables) * STATES;
    for (int s = 0; s < STATES; s++) {
      const wide belief = block.beliefs[t].at[s], posterior = belief * message.at[s];
      // A state without mass gets no message, which would grow until it overflowed.
      arriving.at[s] = either(belief != 0, block.factors[t].at[s] * block.gains[t] * message.at[s], (wide){0});
      visits[s] += block.factors[t].at[s] = either(block.is_seen[t], posterior, (wide){0});
      if (t == 0) sums[STARTS][s] += posterior;
    }
  }
}

static void add_moments(const Model model, const Block block, wide *const *sums) {
  for (int s = 0; s < STATES; s++)
    for (int64_t t = 0; t <= block.length; t++)
      for (int64_t d = 0, at = s * model.dimensions; d < model.dimensions; d++, at++) {
        const wide z = block.factors[t].at[s] * whitened(&model, s, d, block.points + t * model.dimensions, block.gaps);
        wide *products = sums[PRODUCTS] + at * model.columns;
        sums[WHITENED][at] += z;
        if (model.columns == 1) *products += z * block.gaps[d];
        else for (int64_t e = 0; e <= d; e++) products[e] += z * block.gaps[e];
      }
}

static int64_t entries_in(Call call, int at) { return size_of(result(call, at), mapped_axes(call) + 1, result(call, at)->rank); }

// Move the running sums to the results. The transition's are of flows, which its probabilities multiply.
static void hand_over(Call call, const Model *model, real *const *results, wide *const *sums) {
  for (int at = STARTS; at < RESULTS; at++)
    for (int64_t entry = 0, entries = entries_in(call, at); entry < entries; entry++) {
      real sum = 0;
      for (int lane = 0; lane < WIDTH; lane++) sum += sums[at][entry][lane];
      results[at][entry] += at != MOVES ? sum : model->transition[entry] != 0 ? model->transition[entry] * sum : 0;
      sums[at][entry] = (wide){0};
    }
}

static Tasks tasks_of(Call call) {
  const int64_t *shape = shape_of(call, POINTS);
  return (Tasks){models_in(call) * slices_in(call), models_in(call) * shape[0] * shape[1] / WIDTH * STATES * (3 * STATES + 10 * shape[2] + 40)};
}

static int run_task(Call call, int64_t task) {
  const int64_t slices = slices_in(call), number = task / slices, slice = task % slices;
  const int64_t episodes = shape_of(call, POINTS)[0], steps = shape_of(call, POINTS)[1], dimensions = shape_of(call, POINTS)[2];
  const Model model = {given(call, START, number), given(call, TRANSITION, number), given(call, MEANS, number), given(call, WHITENING, number), given(call, OFFSETS, number),
                       shape_of(call, TRANSITION)[0], shape_of(call, TRANSITION)[1], dimensions, shape_of(call, WHITENING)[2]};
  const real *points = given(call, POINTS, number), *weights = given(call, WEIGHTS, number);
  const int32_t *actions = given(call, ACTIONS, number);

  int64_t entries = 0;
  for (int at = STARTS; at < RESULTS; at++) entries += entries_in(call, at);
  wide *memory = allocated((entries + steps * (dimensions + 3 + 2 * STATES) + dimensions) * sizeof(wide)), *next = memory, *sums[RESULTS];
  if (!memory) return 0;
  memset(memory, 0, entries * sizeof(wide));
  real *results[RESULTS] = {part_of(call, result(call, SUMMARY), number)};
  for (int at = STARTS; weights && at < RESULTS; next += entries_in(call, at++)) {
    sums[at] = next, results[at] = (real *)part_of(call, result(call, at), number) + slice * entries_in(call, at);
    memset(results[at], 0, entries_in(call, at) * sizeof(real));
  }
  Block block = {.actions = next, .gains = next + steps, .is_seen = (wholes *)(next + 2 * steps), .factors = (States *)(next + 3 * steps)};
  block.beliefs = block.factors + steps, block.gaps = (wide *)(block.beliefs + steps), block.points = block.gaps + dimensions;

  const int64_t blocks = (episodes + WIDTH - 1) / WIDTH;
  for (int64_t at = blocks * slice / slices, summed = 0; at < blocks * (slice + 1) / slices; at++) {
    const int64_t first = at * WIDTH, count = episodes - first < WIDTH ? episodes - first : WIDTH;
    load(&block, points + first * steps * dimensions, actions + first * (steps - 1), count, steps - 1, dimensions);
    wide least_scale, weight = {0};
    const wide taken = weigh(model, block), scaled = filter(model, block, &least_scale), summary[] = {taken + scaled, scaled, least_scale};
    for (int row = 0; row < 3; row++) memcpy(results[SUMMARY] + row * episodes + first, summary + row, count * sizeof(real));
    if (weights) memcpy(&weight, weights + first, count * sizeof(real));
    if (!is_anywhere(weight != 0)) continue;
    smooth(model, block, either(least_scale != 0, weight, (wide){0}), sums);
    add_moments(model, block, sums);
    if ((summed += block.length + 1) >= BLOCK_STEPS_PER_SUM) hand_over(call, &model, results, sums), summed = 0;
  }
  if (weights) hand_over(call, &model, results, sums);
  free(memory);
  return 1;
}
