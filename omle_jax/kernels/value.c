// A policy graph's value, as planning/value.py finds it, and the gradient of that by the model. A task is one model.
//
// Only the nodes that the graph can reach are valued, and only by the actions that they take.

#include "rows.h"
#include "xla.h"

// In the order of planning/native.py. The gradients follow the value, in the order of their arguments.
enum { DISCOUNT, FIRST, TRANSITION, EMISSION, REWARD, ACTION_PROBS, SUCCESSORS, ENTRIES, ENTRY_PROBS };

// A table with a Row for each line of STATES numbers, and its gradient.
typedef struct {
  Row *rows, *gradient;
  int64_t by_step, by_action;  // the distances between them
} Lines;

typedef struct {
  int64_t horizon, nodes, actions, observations;
  real discount;
  const real *action_probs;
  const int32_t *successors;
  Lines first, moves, arrivals, emission, reward;  // arrivals are the transposed moves
  Row *values;                                     // [H + 1, N]
  char *is_reached;                                // [H + 1, N]
} Graph;

// As JAX indexes, so that no traced policy can lead outside the graph.
INLINE int64_t node_at(const int32_t *edges, int64_t at, int64_t nodes) {
  const int64_t node = edges[at] < 0 ? edges[at] + nodes : edges[at];
  return __builtin_expect((uint64_t)node < (uint64_t)nodes, 1) ? node : node < 0 ? 0 : nodes - 1;
}

INLINE int64_t place(const Lines *table, int64_t t, int64_t action) { return t * table->by_step + action * table->by_action; }

#define EACH_CHOICE(graph, t, node, action, choice)                                    \
  for (int64_t node = 0; node < graph.nodes; node++)                                   \
    if (graph.is_reached[t * graph.nodes + node])                                      \
      for (int64_t action = 0, choice = (t * graph.nodes + node) * graph.actions;      \
           action < graph.actions; action++, choice++)                                 \
        if (graph.action_probs[choice] != 0)

// The value of arriving in each state after a node's action.
INLINE Row on_arrival(const Graph *graph, int64_t t, int64_t action, int64_t choice) {
  const Row *shown = graph->emission.rows + place(&graph->emission, t, action), *later = graph->values + (t + 1) * graph->nodes;
  const int32_t *edges = graph->successors + choice * (graph->observations + 1);
  Row sum = {{{0}}};
  for (int64_t seen = 0; seen < graph->observations; seen++) add(&sum, times(shown[seen], later[node_at(edges, seen, graph->nodes)]));
  return sum;
}

static void back_up(const Graph graph) {
  for (int64_t t = 0; t + 1 < graph.horizon; t++)
    EACH_CHOICE(graph, t, node, action, choice)
      for (int64_t seen = 0; seen < graph.observations; seen++)
        graph.is_reached[(t + 1) * graph.nodes + node_at(graph.successors, choice * (graph.observations + 1) + seen, graph.nodes)] = 1;
  for (int64_t t = graph.horizon - 1; t >= 0; t--)
    EACH_CHOICE(graph, t, node, action, choice) {
      const Row arriving = on_arrival(&graph, t, action, choice);
      Row worth = scaled(product(&arriving, graph.arrivals.rows + place(&graph.arrivals, t, action)), graph.discount);
      add(&worth, graph.reward.rows[place(&graph.reward, t, action)]);
      add_scaled(graph.values + t * graph.nodes + node, &worth, graph.action_probs[choice]);
    }
}

// Follow the discounted chance of each node and state, from that at the start in `now`.
static void differentiate(const Graph graph, Row *now, Row *next) {
  for (int64_t t = 0; t < graph.horizon; t++) {
    memset(next, 0, graph.nodes * sizeof(Row));
    EACH_CHOICE(graph, t, node, action, choice) {
      const int64_t matrix = place(&graph.moves, t, action), shown = place(&graph.emission, t, action);
      const Row acting = scaled(now[node], graph.action_probs[choice]), leaving = scaled(acting, graph.discount);
      const Row reached = product(&leaving, graph.moves.rows + matrix), *later = graph.values + (t + 1) * graph.nodes;
      Row arriving = {{{0}}};
      for (int64_t seen = 0; seen < graph.observations; seen++) {
        const int64_t successor = node_at(graph.successors, choice * (graph.observations + 1) + seen, graph.nodes);
        const Row chances = graph.emission.rows[shown + seen], worth = later[successor];
        add(&arriving, times(chances, worth));
        add(graph.emission.gradient + shown + seen, times(reached, worth));
        add(next + successor, times(reached, chances));
      }
      for (int s = 0; s < STATES; s++)
        if (STATES < LEAST_SKIPPING || AT(&leaving, s) != 0) add_scaled(graph.moves.gradient + matrix + s, &arriving, AT(&leaving, s));
      add(graph.reward.gradient + place(&graph.reward, t, action), acting);
    }
    Row *spare = now;
    now = next, next = spare;
  }
}

static int64_t lines_in(Call call, int at) { return size_of(argument(call, at), mapped_axes(call), argument(call, at)->rank) / STATES; }

// Between an array [copies, STATES, width] and its columns as Rows. With a width of 1 those are its lines.
static void exchange(real *array, Row *rows, int64_t lines, int64_t width, int is_outward) {
  for (int64_t copy = 0; copy < lines / width; copy++)
    for (int s = 0; s < STATES; s++)
      for (int64_t column = 0; column < width; column++, array++) {
        real *own = &AT(rows + copy * width + column, s);
        *(is_outward ? array : own) = *(is_outward ? own : array);
      }
}

// Takes its rows from `*spare`, which is zeroed.
static Lines lines_of(Call call, int at, int64_t model, int64_t width, Row **spare) {
  const int64_t lines = lines_in(call, at), *shape = shape_of(call, at);
  const Lines table = {*spare, *spare + lines, shape[0] > 1 ? lines / shape[0] : 0, shape[1] > 1 ? lines / shape[0] / shape[1] : 0};
  exchange(part_of(call, argument(call, at), model), table.rows, lines, width, 0);
  *spare += 2 * lines;
  return table;
}

static Tasks tasks_of(Call call) {
  const int64_t *shape = shape_of(call, SUCCESSORS);
  return (Tasks){models_in(call), models_in(call) * shape[0] * shape[1] * shape[2] * (shape[3] + STATES) * VECTORS * 4};
}

static int run_task(Call call, int64_t model) {
  const int64_t *shape = shape_of(call, SUCCESSORS), nodes = shape[1], slots = shape[3], layers = (shape[0] + 1) * nodes;
  int64_t rows = layers + 2 * nodes + 2 * lines_in(call, TRANSITION);
  for (int at = FIRST; at <= REWARD; at++) rows += 2 * lines_in(call, at);
  Row *memory = allocated(rows * sizeof(Row) + layers), *starting = memory + layers, *free_rows = starting + 2 * nodes;
  if (!memory) return 0;
  memset(memory, 0, rows * sizeof(Row) + layers);
  Graph graph = {shape[0], nodes, shape[2], slots - 1, *(real *)given(call, DISCOUNT, model), given(call, ACTION_PROBS, model), given(call, SUCCESSORS, model)};
  graph.first = lines_of(call, FIRST, model, 1, &free_rows);
  graph.moves = lines_of(call, TRANSITION, model, 1, &free_rows);
  graph.arrivals = lines_of(call, TRANSITION, model, STATES, &free_rows);
  graph.emission = lines_of(call, EMISSION, model, slots - 1, &free_rows);
  graph.reward = lines_of(call, REWARD, model, 1, &free_rows);
  graph.values = memory, graph.is_reached = (char *)(memory + rows);

  const int32_t *entries = given(call, ENTRIES, model);
  const real *shares = given(call, ENTRY_PROBS, model);
  const int64_t edges = shape_of(call, ENTRIES)[0] * slots;
  for (int64_t edge = 0; edge < edges; edge++) graph.is_reached[node_at(entries, edge, nodes)] = 1;
  back_up(graph);
  double value = 0;
  for (int64_t edge = 0; edge < edges; edge++) {
    const int64_t node = node_at(entries, edge, nodes);
    value += shares[edge / slots] * total(times(graph.first.rows[edge % slots], graph.values[node]));
    add_scaled(graph.first.gradient + edge % slots, graph.values + node, shares[edge / slots]);
    add_scaled(starting + node, graph.first.rows + edge % slots, shares[edge / slots]);
  }
  *(real *)part_of(call, result(call, 0), model) = value;
  if (call->rets.size > 1) {
    differentiate(graph, starting, starting + nodes);
    Row *gradients[] = {NULL, graph.first.gradient, graph.moves.gradient, graph.emission.gradient, graph.reward.gradient};
    for (int at = FIRST; at <= REWARD; at++)
      exchange(part_of(call, result(call, at), model), gradients[at], lines_in(call, at), at == EMISSION ? slots - 1 : 1, 1);
  }
  free(memory);
  return 1;
}
