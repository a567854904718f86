/* The Warpsmith runtime: loads a compiled bundle and launches it through the NVIDIA driver, or on
 * the simulator. docs/reference/c-api.md has the rules.
 *
 * Any function but ws_unload may be called on a model from many threads at once. Runs that can
 * overlap on the device each need their own workspace. */

#ifndef WARPSMITH_H
#define WARPSMITH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WS_API __attribute__((visibility("default")))

#define WS_MAX_RANK 16

typedef enum ws_status {
  WS_OK = 0,
  WS_ERROR_ARGUMENT = 1, /* the call was refused, and nothing was launched */
  WS_ERROR_BUNDLE = 2,   /* the bundle is missing or damaged, or has no code for this card */
  WS_ERROR_DEVICE = 3,   /* there is no such device, or the driver or a kernel failed */
  WS_ERROR_MEMORY = 4,   /* the host, or a ws_allocator, is out of memory */
  WS_ERROR_FAULT = 5     /* a run met a value that it cannot take, such as an index out of range */
} ws_status;

typedef enum ws_type {
  WS_BOOL = 0, /* one byte, 0 or 1 */
  WS_I8 = 1,
  WS_I16 = 2,
  WS_I32 = 3,
  WS_I64 = 4,
  WS_U8 = 5,
  WS_U16 = 6,
  WS_U32 = 7,
  WS_U64 = 8,
  WS_F16 = 9,
  WS_BF16 = 10,
  WS_F32 = 11,
  WS_F64 = 12,
  WS_F8E4M3 = 13,
  WS_F8E5M2 = 14,
  WS_F8E8M0 = 15,
  WS_F4E2M1 = 16, /* the 4-bit types pack two to a byte, low half first */
  WS_I4 = 17,
  WS_U4 = 18
} ws_type;

typedef struct ws_model ws_model;

/* A tensor of the caller's, in device memory. Nothing in it is kept after a call returns. */
typedef struct ws_tensor {
  void *data;   /* may be NULL if the tensor has no elements */
  int32_t type; /* a ws_type */
  int32_t rank;
  const int64_t *shape;
  const int64_t *strides; /* in elements; NULL means dense and row-major */
} ws_tensor;

/* An input or output as the model declares it. The pointers live as long as the model. */
typedef struct ws_tensor_info {
  const char *name;
  int32_t type; /* a ws_type */
  int32_t rank;
  const int64_t *shape;          /* -1 where an extent is dynamic */
  const char *const *shape_text; /* every extent as text: "768", "past + seq" */
  int32_t may_share_input;       /* the input whose buffer this output may reuse, or -1 */
} ws_tensor_info;

/* The library's release, such as "0.1.0". */
WS_API const char *ws_version(void);
/* Why this thread's last failed call failed. Valid until its next failure. */
WS_API const char *ws_last_error(void);
/* "f16", "i64" and so on; NULL if `type` is not a ws_type. */
WS_API const char *ws_type_name(int32_t type);
/* The bits that one element takes; 0 if `type` is not a ws_type. */
WS_API int32_t ws_type_bits(int32_t type);

/* Loads the bundle at `path`, and copies its weights to `device`: a card's number ("0"), "sim" (the
 * simulator, as the bundle's first target) or "sim:TARGET". The model lives in the calling thread's
 * current context if that is on this card, which must then outlive it, and otherwise in the card's
 * primary context. NULL means the current context's card, or card 0 if there is none. */
WS_API ws_status ws_load(const char *path, const char *device, ws_model **model);
/* Waits for runs that are still queued, and leaves any capture whole. No other call on the model
 * may be under way, and CUDA graphs that captured its runs must not be replayed afterwards. */
WS_API void ws_unload(ws_model *model);

/* The target whose kernels were loaded, such as "sm_90a". */
WS_API const char *ws_target(const ws_model *model);
/* What the user should know about the load, such as that the driver had to compile PTX. */
WS_API size_t ws_notice_count(const ws_model *model);
WS_API const char *ws_notice(const ws_model *model, size_t index);

/* Queries by index give NULL past the end. */
WS_API size_t ws_input_count(const ws_model *model);
WS_API size_t ws_output_count(const ws_model *model);
WS_API const ws_tensor_info *ws_input_info(const ws_model *model, size_t index);
WS_API const ws_tensor_info *ws_output_info(const ws_model *model, size_t index);
/* The names of the graph's inputs that have an initializer. They are constants of the bundle. */
WS_API const char *ws_folded_input(const ws_model *model, size_t index);

/* Arrays of tensors are in the model's order. */

/* Whether the model finds the size of an output, or of its workspace, only as it runs. The next
 * four functions then refuse it, and ws_run_allocating runs it. */
WS_API bool ws_needs_allocator(const ws_model *model);

/* Writes the extents of output `index` to `shape`, which has room for its rank. The inputs' `data`
 * is not looked at. */
WS_API ws_status ws_output_shape(const ws_model *model, const ws_tensor *inputs, size_t input_count,
                                 size_t index, int64_t *shape);

/* The same for all outputs, at the cost of one. Each one's extents follow those of the last. */
WS_API ws_status ws_output_shapes(const ws_model *model, const ws_tensor *inputs,
                                  size_t input_count, int64_t *shapes);

/* The bytes of workspace that ws_run needs for these tensors. `data` matters only for its
 * alignment: a tensor that is less aligned than the kernels want is copied through the workspace.
 * NULL `data` counts as aligned, and NULL `outputs` as dense and aligned. */
WS_API ws_status ws_workspace_size(const ws_model *model, const ws_tensor *inputs,
                                   size_t input_count, const ws_tensor *outputs,
                                   size_t output_count, size_t *bytes);

/* Validates every argument, then queues the model on `stream` (a CUstream or cudaStream_t; NULL is
 * the default stream). Unless the model reads values back, it does not wait, and can be captured in
 * a CUDA graph. Outside a capture, repeated runs replay graphs of the model's own. `workspace` is
 * device memory aligned to 256 bytes, with any contents. If ws_query_fault would report an earlier
 * run's fault, this does so instead, and queues nothing. */
WS_API ws_status ws_run(const ws_model *model, const ws_tensor *inputs, size_t input_count,
                        const ws_tensor *outputs, size_t output_count, void *workspace,
                        size_t workspace_bytes, void *stream);

/* Gives device memory of `bytes`, aligned to 256, or NULL if there is none. It is for the dense
 * output of that index and shape or, if `output` is -1, for a piece of workspace. It is called once
 * for each output, even an empty one, for which NULL will do. */
typedef void *(*ws_allocator)(void *user, int32_t output, const int64_t *shape, size_t bytes);

/* As ws_run, for any model, but asks `allocator` for the outputs and the workspace as their sizes
 * become known. The caller frees them once the stream has finished the run, even a failed one. */
WS_API ws_status ws_run_allocating(const ws_model *model, const ws_tensor *inputs,
                                   size_t input_count, ws_allocator allocator, void *user,
                                   void *stream);

/* The next run draws its random numbers from `seed`, and each later run from 1 more. A model starts
 * at 0. */
WS_API ws_status ws_set_seed(const ws_model *model, uint32_t seed);

/* Memory on the model's device, for callers with no CUDA code of their own and for the simulator.
 * Allocations are aligned to 256 bytes, and 0 bytes gives NULL. The copies wait for the default
 * stream, and are complete when they return. ws_copy_to_host then does as ws_query_fault. */
WS_API ws_status ws_device_alloc(const ws_model *model, size_t bytes, void **data);
WS_API ws_status ws_device_free(const ws_model *model, void *data);
WS_API ws_status ws_copy_to_device(const ws_model *model, void *to, const void *from, size_t bytes);
WS_API ws_status ws_copy_to_host(const ws_model *model, void *to, const void *from, size_t bytes);

/* Waits for `stream`, and gives WS_ERROR_FAULT if a run on it has faulted. The results of the runs
 * queued there since the last wait are then not to be used, but the model is. */
WS_API ws_status ws_synchronize(const ws_model *model, void *stream);
/* Gives WS_ERROR_FAULT for a fault that has happened by now, on `stream` or in any run of this
 * thread's. It neither waits nor calls the driver. */
WS_API ws_status ws_query_fault(const ws_model *model, void *stream);

#ifdef __cplusplus
}
#endif

#endif
