/* Runs a bundle once through the C API, on inputs of zeros, and prints its outputs' shapes.
 *
 *     run_bundle BUNDLE DEVICE
 */

#include <warpsmith.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The size given to every dynamic dimension. */
enum { DYNAMIC_EXTENT = 4 };

typedef int64_t Shape[WS_MAX_RANK];

static void check(ws_status status) {
  if (status != WS_OK) {
    fprintf(stderr, "error: %s\n", ws_last_error());
    exit(1);
  }
}

static ws_tensor zeros(const ws_model *model, const ws_tensor_info *info, const int64_t *shape) {
  size_t bits = ws_type_bits(info->type);
  for (int axis = 0; axis < info->rank; ++axis)
    bits *= shape[axis];
  size_t bytes = (bits + 7) / 8;

  ws_tensor tensor = {.type = info->type, .rank = info->rank, .shape = shape};
  void *host = calloc(bytes, 1);
  check(ws_device_alloc(model, bytes, &tensor.data));
  check(ws_copy_to_device(model, tensor.data, host, bytes));
  free(host);
  return tensor;
}

static void run(const ws_model *model) {
  size_t inputCount = ws_input_count(model), outputCount = ws_output_count(model);
  size_t count = inputCount + outputCount;
  ws_tensor tensors[count], *inputs = tensors, *outputs = tensors + inputCount;
  Shape shapes[count];

  for (size_t i = 0; i < inputCount; ++i) {
    const ws_tensor_info *info = ws_input_info(model, i);
    for (int axis = 0; axis < info->rank; ++axis)
      shapes[i][axis] = info->shape[axis] < 0 ? DYNAMIC_EXTENT : info->shape[axis];
    inputs[i] = zeros(model, info, shapes[i]);
  }
  for (size_t i = 0; i < outputCount; ++i) {
    check(ws_output_shape(model, inputs, inputCount, i, shapes[inputCount + i]));
    outputs[i] = zeros(model, ws_output_info(model, i), shapes[inputCount + i]);
  }

  size_t workspaceBytes;
  void *workspace;
  check(ws_workspace_size(model, inputs, inputCount, outputs, outputCount, &workspaceBytes));
  check(ws_device_alloc(model, workspaceBytes, &workspace));
  check(ws_run(model, inputs, inputCount, outputs, outputCount, workspace, workspaceBytes, NULL));
  check(ws_synchronize(model, NULL));

  for (size_t i = 0; i < outputCount; ++i) {
    printf("%s: %s [", ws_output_info(model, i)->name, ws_type_name(outputs[i].type));
    for (int axis = 0; axis < outputs[i].rank; ++axis)
      printf("%s%" PRId64, axis ? ", " : "", outputs[i].shape[axis]);
    puts("]");
  }
  for (size_t i = 0; i < count; ++i)
    check(ws_device_free(model, tensors[i].data));
  check(ws_device_free(model, workspace));
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: run_bundle BUNDLE DEVICE\n", stderr);
    return 2;
  }
  ws_model *model;
  check(ws_load(argv[1], argv[2], &model));
  for (size_t i = 0; i < ws_notice_count(model); ++i)
    fprintf(stderr, "note: %s\n", ws_notice(model, i));
  run(model);
  ws_unload(model);
  return 0;
}
