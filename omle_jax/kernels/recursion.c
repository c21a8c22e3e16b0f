// The kernel of the likelihood. A task is a slice of the episodes, for one model or for as many as a register holds.

#include "by_model.h"
#include "by_state.h"
#include "xla.h"

// In the order of inference/native.py, which begins with the tables.
enum { FIRST = TABLES, ACTION, COLUMN, LEVEL, NEIGHBOUR, SHARE, SHOWN_FIRST, SHOWN, PAID, WEIGHTS };
enum { SUMMARY, COUNTS, POSTERIORS = COUNTS + TABLES };

// The operations of one step, fitted to their times.
enum { BY_STATE = 3 * STATES * VECTORS + 80, BY_MODEL = 3 * STATES * STATES + 10 * STATES + 40 };

// How many neighbouring models are to run as the lanes of registers, or 1. They must share their episodes.
static int64_t side_by_side(Call call) {
  const int64_t axis = mapped_axes(call) - 1;
  if (axis < 0 || STATES > MOST_STATES_BY_MODEL) return 1;
  if (shape_of(call, SHOWN_FIRST)[0] || shape_of(call, PAID)[0]) return 1;
  for (int at = FIRST; at <= WEIGHTS; at++)
    if (argument(call, at)->dims[axis] != 1) return 1;
  const int64_t models = result(call, SUMMARY)->dims[axis];
  return (models + WIDTH - 1) / WIDTH * BY_MODEL < models * BY_STATE ? models : 1;
}

static Table table_of(Call call, int at, int64_t model, int64_t slice) {
  const XLA_FFI_Buffer *probs = argument(call, at);
  const int64_t size = size_of(probs, mapped_axes(call), probs->rank);
  const int64_t width = at == START ? 1 : probs->dims[probs->rank - 1];
  real *counts = part_of(call, result(call, COUNTS + at), model);
  static real nowhere;
  return (Table){part_of(call, probs, model), counts ? counts + slice * size : &nowhere, size ? size / STATES / width : 0, width};
}

static Work work_of(Call call, int64_t model, int64_t slice) {
  const int64_t *shape = shape_of(call, ACTION), episodes = shape[0];
  real *summary = part_of(call, result(call, SUMMARY), model);
#define TABLE(at) table_of(call, at, model, slice)
  return (Work){
      {TABLE(START), TABLE(TRANSITION), TABLE(EMISSION), TABLE(FIRST_EMISSION), TABLE(REWARD)},
      shape_of(call, TRANSITION)[0], shape[1], episodes,
      given(call, FIRST, model), given(call, ACTION, model), given(call, COLUMN, model), given(call, LEVEL, model), given(call, NEIGHBOUR, model),
      given(call, SHARE, model), given(call, SHOWN_FIRST, model), given(call, SHOWN, model), given(call, PAID, model), given(call, WEIGHTS, model),
      summary, summary + episodes, summary + 2 * episodes,
      part_of(call, result(call, POSTERIORS), model),
  };
}

static Tasks tasks_of(Call call) {
  const int64_t together = side_by_side(call), *shape = shape_of(call, ACTION);
  const int64_t groups = models_in(call) / together * ((together + WIDTH - 1) / WIDTH);
  return (Tasks){groups * slices_in(call), groups * shape[0] * (shape[1] + 1) * (together > 1 ? BY_MODEL : BY_STATE)};
}

static int run_task(Call call, int64_t task) {
  const int64_t together = side_by_side(call), registers = (together + WIDTH - 1) / WIDTH;
  const int64_t slices = slices_in(call), slice = task % slices, group = task / slices, episodes = shape_of(call, ACTION)[0];
  const int64_t before = group % registers * WIDTH, count = together - before < WIDTH ? together - before : WIDTH;
  const int64_t begin = episodes * slice / slices, end = episodes * (slice + 1) / slices;
  Work works[WIDTH];
  for (int lane = 0; lane < count; lane++) works[lane] = work_of(call, group / registers * together + before + lane, slice);
  return STATES <= MOST_STATES_BY_MODEL && together > 1 ? run_by_model(works, count, begin, end) : run_by_state(works, begin, end);
}
