// XLA's call of the recursion. It shares the slices of the episodes, and any vmapped models, among XLA's threads.

#include <sched.h>
#include <stdatomic.h>

#include "recursion.h"
#include "xla/ffi/api/c_api.h"

// In the order of recursion.py.
enum { START, TRANSITION, EMISSION, FIRST_EMISSION, REWARD, FIRST, ACTION, COLUMN, LEVEL, NEIGHBOUR, SHARE, SHOWN_FIRST, SHOWN, PAID, WEIGHTS };
enum { SUMMARY, COUNTS, POSTERIORS = COUNTS + 5 };
enum { LEAST_SHARED_WORK = 1 << 14 };  // steps × vectors; waking a thread takes about as long

// It outlives the call if a thread only starts when all is done.
typedef struct {
  const XLA_FFI_CallFrame *frame;
  int64_t slices, tasks;
  atomic_llong begun, done, holders;
  atomic_int has_failed;
} Job;

static const XLA_FFI_Buffer *argument(const XLA_FFI_CallFrame *frame, int at) { return frame->args.args[at]; }
static const XLA_FFI_Buffer *result(const XLA_FFI_CallFrame *frame, int at) { return frame->rets.rets[at]; }

// Each vmap puts an axis before every array, of size 1 where that is not mapped.
static int64_t mapped_axes(const XLA_FFI_CallFrame *frame) { return argument(frame, START)->rank - 1; }

static int64_t size_of(const XLA_FFI_Buffer *buffer, int64_t first_axis, int64_t end_axis) {
  int64_t size = 1;
  for (int64_t axis = first_axis; axis < end_axis; axis++) size *= buffer->dims[axis];
  return size;
}

// One model's part of an array, or NULL if that is empty.
static void *part_of(const XLA_FFI_CallFrame *frame, const XLA_FFI_Buffer *buffer, int64_t model) {
  const int64_t axes = mapped_axes(frame), size = size_of(buffer, axes, buffer->rank);
  int64_t offset = 0, stride = size;
  for (int64_t axis = axes - 1; axis >= 0; axis--) {
    const int64_t count = result(frame, SUMMARY)->dims[axis];
    offset += buffer->dims[axis] > 1 ? model % count * stride : 0;
    model /= count, stride *= buffer->dims[axis];
  }
  return size ? (char *)buffer->data + offset * (buffer->dtype == XLA_FFI_DataType_F64 ? 8 : 4) : NULL;
}

static Table table_of(const XLA_FFI_CallFrame *frame, int at, int64_t model, int64_t slice) {
  const XLA_FFI_Buffer *probs = argument(frame, at);
  const int64_t size = size_of(probs, mapped_axes(frame), probs->rank);
  const int64_t width = at == START ? 1 : probs->dims[probs->rank - 1];
  real *counts = part_of(frame, result(frame, COUNTS + at), model);
  static real nowhere;
  return (Table){part_of(frame, probs, model), counts ? counts + slice * size : &nowhere, size ? size / STATES / width : 0, width};
}

static int run_task(const Job *job, int64_t task) {
  const XLA_FFI_CallFrame *frame = job->frame;
  const int64_t model = task / job->slices, slice = task % job->slices, axes = mapped_axes(frame);
  const int64_t *shape = argument(frame, ACTION)->dims + axes, episodes = shape[0];
  real *summary = part_of(frame, result(frame, SUMMARY), model);
#define TABLE(at) table_of(frame, at, model, slice)
#define ARRAY(at) part_of(frame, argument(frame, at), model)
  const Work work = {
      TABLE(START), TABLE(TRANSITION), TABLE(EMISSION), TABLE(FIRST_EMISSION), TABLE(REWARD),
      argument(frame, TRANSITION)->dims[axes], shape[1], episodes,
      ARRAY(FIRST), ARRAY(ACTION), ARRAY(COLUMN), ARRAY(LEVEL), ARRAY(NEIGHBOUR),
      ARRAY(SHARE), ARRAY(SHOWN_FIRST), ARRAY(SHOWN), ARRAY(PAID), ARRAY(WEIGHTS),
      summary, summary + episodes, summary + 2 * episodes,
      part_of(frame, result(frame, POSTERIORS), model),
  };
  return run_slice(&work, episodes * slice / job->slices, episodes * (slice + 1) / job->slices);
}

static void take_tasks(Job *job) {
  for (int64_t task; (task = job->begun++) < job->tasks; job->done++)
    if (!run_task(job, task)) job->has_failed = 1;
}

static void let_go(Job *job) {
  if (--job->holders == 0) free(job);
}

static void help(void *job) { take_tasks(job), let_go(job); }

// Whether a call to XLA succeeded. It may have no threads to lend.
static int is_ok(const XLA_FFI_CallFrame *frame, XLA_FFI_Error *error) {
  XLA_FFI_Error_Destroy_Args args = {XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, NULL, error};
  if (error) frame->api->XLA_FFI_Error_Destroy(&args);
  return !error;
}

static void ask_for_help(const XLA_FFI_CallFrame *frame, Job *job, int64_t most) {
  int64_t threads = 0;
  XLA_FFI_ThreadPool_NumThreads_Args count = {XLA_FFI_ThreadPool_NumThreads_Args_STRUCT_SIZE, NULL, frame->ctx, &threads};
  XLA_FFI_ThreadPool_Schedule_Args task = {XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, NULL, frame->ctx, help, job};
  if (most < 2 || !is_ok(frame, frame->api->XLA_FFI_ThreadPool_NumThreads(&count))) return;
  for (int64_t helper = 1; helper < threads && helper < most; helper++) {
    job->holders++;
    if (!is_ok(frame, frame->api->XLA_FFI_ThreadPool_Schedule(&task))) job->holders--;
  }
}

XLA_FFI_Error *recursion(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return NULL;
  }
  const int64_t axes = mapped_axes(frame), models = size_of(result(frame, SUMMARY), 0, axes);
  const int64_t slices = result(frame, COUNTS)->dims[axes], *shape = argument(frame, ACTION)->dims + axes;
  const int64_t worth = models * shape[0] * (shape[1] + 1) * (1 + STATES * VECTORS / 8) / LEAST_SHARED_WORK;
  Job *job = malloc(sizeof(Job));
  int has_failed = !job;
  if (job) {
    *job = (Job){frame, slices, models * slices, 0, 0, 1, 0};
    ask_for_help(frame, job, worth < job->tasks ? worth : job->tasks);
    // This thread works too, and waits only for tasks that have begun, so a busy pool cannot block it.
    take_tasks(job);
    while (job->done < job->tasks) sched_yield();
    has_failed = job->has_failed;
    let_go(job);
  }
  XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, NULL, "no memory for the beliefs", XLA_FFI_Error_Code_RESOURCE_EXHAUSTED};
  return has_failed ? frame->api->XLA_FFI_Error_Create(&error) : NULL;
}
