// XLA's call of a kernel, whose tasks it shares among XLA's threads.
//
// A kernel's first argument has one axis. Each vmap puts another before every array, of size 1 where that is not mapped.
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "xla/ffi/api/c_api.h"

typedef const XLA_FFI_CallFrame *Call;

typedef struct {
  int64_t count, operations;  // the latter on vectors, roughly and in all
} Tasks;

// Each kernel defines these two. A task gives 0 if there is no memory for it.
static Tasks tasks_of(Call call);
static int run_task(Call call, int64_t task);

enum { LEAST_SHARED_OPERATIONS = 1 << 18 };  // waking a thread takes about as long

static const XLA_FFI_Buffer *argument(Call call, int at) { return call->args.args[at]; }
static const XLA_FFI_Buffer *result(Call call, int at) { return call->rets.rets[at]; }
static int64_t mapped_axes(Call call) { return argument(call, 0)->rank - 1; }
static const int64_t *shape_of(Call call, int at) { return argument(call, at)->dims + mapped_axes(call); }

static int64_t size_of(const XLA_FFI_Buffer *buffer, int64_t first_axis, int64_t end_axis) {
  int64_t size = 1;
  for (int64_t axis = first_axis; axis < end_axis; axis++) size *= buffer->dims[axis];
  return size;
}

static int64_t models_in(Call call) { return size_of(result(call, 0), 0, mapped_axes(call)); }

// One model's part of an array, or NULL if that is empty.
static void *part_of(Call call, const XLA_FFI_Buffer *buffer, int64_t model) {
  const int64_t axes = mapped_axes(call), size = size_of(buffer, axes, buffer->rank);
  int64_t offset = 0, stride = size;
  for (int64_t axis = axes - 1; axis >= 0; axis--) {
    const int64_t count = result(call, 0)->dims[axis];
    offset += buffer->dims[axis] > 1 ? model % count * stride : 0;
    model /= count, stride *= buffer->dims[axis];
  }
  return size ? (char *)buffer->data + offset * (buffer->dtype == XLA_FFI_DataType_F64 ? 8 : 4) : NULL;
}

static void *given(Call call, int at, int64_t model) { return part_of(call, argument(call, at), model); }

// For a kernel whose results after the first have a row for each slice of the episodes.
static inline int64_t slices_in(Call call) { return result(call, 1)->dims[mapped_axes(call)]; }

// It outlives the call if a thread only starts when all is done.
typedef struct {
  Call call;
  int64_t tasks;
  atomic_llong begun, done, holders;
  atomic_int has_failed;
} Job;

static void take_tasks(Job *job) {
  for (int64_t task; (task = job->begun++) < job->tasks; job->done++)
    if (!run_task(job->call, task)) job->has_failed = 1;
}

static void let_go(Job *job) {
  if (--job->holders == 0) free(job);
}

static void help(void *job) { take_tasks(job), let_go(job); }

// Whether a call to XLA succeeded. It may have no threads to lend.
static int is_ok(Call call, XLA_FFI_Error *error) {
  XLA_FFI_Error_Destroy_Args args = {XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, NULL, error};
  if (error) call->api->XLA_FFI_Error_Destroy(&args);
  return !error;
}

static void ask_for_help(Call call, Job *job, int64_t most) {
  int64_t threads = 0;
  XLA_FFI_ThreadPool_NumThreads_Args count = {XLA_FFI_ThreadPool_NumThreads_Args_STRUCT_SIZE, NULL, call->ctx, &threads};
  XLA_FFI_ThreadPool_Schedule_Args task = {XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, NULL, call->ctx, help, job};
  if (most < 2 || !is_ok(call, call->api->XLA_FFI_ThreadPool_NumThreads(&count))) return;
  for (int64_t helper = 1; helper < threads && helper < most; helper++) {
    job->holders++;
    if (!is_ok(call, call->api->XLA_FFI_ThreadPool_Schedule(&task))) job->holders--;
  }
}

XLA_FFI_Error *handler(XLA_FFI_CallFrame *call) {
  if (call->extension_start && call->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)call->extension_start)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return NULL;
  }
  const Tasks tasks = tasks_of(call);
  const int64_t worth = tasks.operations / LEAST_SHARED_OPERATIONS;
  Job *job = malloc(sizeof(Job));
  int has_failed = !job;
  if (job) {
    *job = (Job){call, tasks.count, 0, 0, 1, 0};
    ask_for_help(call, job, worth < job->tasks ? worth : job->tasks);
    // This thread works too, and waits only for tasks that have begun, so a busy pool cannot block it.
    take_tasks(job);
    while (job->done < job->tasks) sched_yield();
    has_failed = job->has_failed;
    let_go(job);
  }
  XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, NULL, "no memory for a kernel", XLA_FFI_Error_Code_RESOURCE_EXHAUSTED};
  return has_failed ? call->api->XLA_FFI_Error_Create(&error) : NULL;
}
