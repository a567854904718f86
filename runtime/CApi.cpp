// warpsmith.h over `Model`. Exceptions stop here, and become a status and a message.

#include "runtime/Model.h"
#include "runtime/include/warpsmith.h"

#include <dlfcn.h>

#include <algorithm>

using namespace warpsmith;
using namespace warpsmith::runtime;

static_assert(WS_MAX_RANK == maxRank && WS_U4 + 1 == elementTypeCount);

namespace {

/// A `ws_tensor_info`, with the arrays that it points to.
class TensorInfo {
public:
  TensorInfo(const Manifest &manifest, const Tensor &tensor) {
    for (ExprId extent : tensor.shape) {
      shape.push_back(manifest.exprs.constantValue(extent).value_or(-1));
      texts.push_back(printExpr(manifest, extent));
    }
    for (const std::string &text : texts)
      textPointers.push_back(text.c_str());
    info = {.name = tensor.name.c_str(),
            .type = static_cast<int32_t>(tensor.type),
            .rank = static_cast<int32_t>(shape.size()),
            .shape = shape.data(),
            .shape_text = textPointers.data(),
            .may_share_input =
                tensor.mayShareInput ? static_cast<int32_t>(*tensor.mayShareInput) : -1};
  }
  TensorInfo(TensorInfo &&) = default;

  ws_tensor_info info;

private:
  std::vector<int64_t> shape;
  std::vector<std::string> texts;
  std::vector<const char *> textPointers;
};

thread_local std::string lastError;

} // namespace

struct ws_model : Model {
  ws_model(Bundle bundle, std::shared_ptr<const Device> device)
      : Model(std::move(bundle), std::move(device)) {
    for (const Tensor &input : manifest().inputs)
      inputs.emplace_back(manifest(), input);
    for (const Tensor &output : manifest().outputs)
      outputs.emplace_back(manifest(), output);
  }

  std::vector<TensorInfo> inputs, outputs;
};

/// `refusal` is the status of an error that is not the device's.
template <typename Body>
static ws_status guard(Body body, ws_status refusal = WS_ERROR_ARGUMENT) noexcept {
  try {
    body();
    return WS_OK;
  } catch (const FaultError &error) {
    lastError = error.what();
    return WS_ERROR_FAULT;
  } catch (const DeviceError &error) {
    lastError = error.what();
    return WS_ERROR_DEVICE;
  } catch (const std::bad_alloc &) {
    lastError = "out of memory";
    return WS_ERROR_MEMORY;
  } catch (const std::exception &error) {
    lastError = error.what();
    return refusal;
  }
}

template <typename T>
static T *notNull(T *pointer, std::string_view name) {
  if (!pointer)
    refuse("the argument '{}' is null", name);
  return pointer;
}

static bool isType(int32_t type) { return type >= 0 && type < elementTypeCount; }

static CUdeviceptr toAddress(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

static std::vector<TensorRef> toRefs(std::string_view array, const ws_tensor *tensors,
                                     size_t count) {
  std::vector<TensorRef> refs;
  refs.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const ws_tensor &tensor = notNull(tensors, array)[i];
    if (!isType(tensor.type))
      refuse("{}[{}] has type {}, which is not a ws_type", array, i, tensor.type);
    if (tensor.rank < 0 || tensor.rank > WS_MAX_RANK)
      refuse("{}[{}] has rank {}, outside 0..{}", array, i, tensor.rank, WS_MAX_RANK);
    if (tensor.rank > 0 && !tensor.shape)
      refuse("{}[{}] has rank {}, but its shape is null", array, i, tensor.rank);
    refs.push_back({toAddress(tensor.data), static_cast<ElementType>(tensor.type),
                    std::span(tensor.shape, tensor.rank), tensor.strides});
  }
  return refs;
}

/// Resolved at load, since the library's path may be relative and the process may change folder.
static const std::filesystem::path simulatorPlugIn = [] {
  Dl_info self;
  std::error_code ignored;
  const char *library = dladdr(&simulatorPlugIn, &self) ? self.dli_fname : "";
  return std::filesystem::canonical(library, ignored).replace_filename("libwarpsmith-sim.so");
}();

static CUresult openSimulatorPlugIn(const char *target, Driver *driver, CUdevice *device) {
  void *library = dlopen(simulatorPlugIn.c_str(), RTLD_NOW | RTLD_LOCAL);
  void *entry = library ? dlsym(library, "warpsmithOpenSimulator") : nullptr;
  if (!entry)
    throw DeviceError(fmt::format("cannot load the simulator: {}", dlerror()));
  return reinterpret_cast<SimulatorEntry>(entry)(target, driver, device);
}

const char *ws_version() { return WARPSMITH_VERSION; }
const char *ws_last_error() { return lastError.c_str(); }
const char *ws_type_name(int32_t type) {
  return isType(type) ? nameOf(static_cast<ElementType>(type)) : nullptr;
}

int32_t ws_type_bits(int32_t type) {
  return isType(type) ? bitWidth(static_cast<ElementType>(type)) : 0;
}

ws_status ws_load(const char *path, const char *device, ws_model **model) {
  if (ws_status status = guard([&] { *notNull(model, "model") = nullptr, notNull(path, "path"); }))
    return status;
  auto load = [&] {
    Bundle bundle(path);
    auto opened = Device::open(device ? device : "", bundle.manifest.targets.front().target,
                               openSimulatorPlugIn);
    *model = new ws_model(std::move(bundle), std::move(opened));
  };
  return guard(load, WS_ERROR_BUNDLE);
}

void ws_unload(ws_model *model) { delete model; }

const char *ws_target(const ws_model *model) {
  return model ? model->plan().target.c_str() : nullptr;
}
size_t ws_notice_count(const ws_model *model) { return model ? model->notices().size() : 0; }
size_t ws_input_count(const ws_model *model) { return model ? model->inputs.size() : 0; }
size_t ws_output_count(const ws_model *model) { return model ? model->outputs.size() : 0; }

const char *ws_notice(const ws_model *model, size_t index) {
  return index < ws_notice_count(model) ? model->notices()[index].c_str() : nullptr;
}

const ws_tensor_info *ws_input_info(const ws_model *model, size_t index) {
  return index < ws_input_count(model) ? &model->inputs[index].info : nullptr;
}

const ws_tensor_info *ws_output_info(const ws_model *model, size_t index) {
  return index < ws_output_count(model) ? &model->outputs[index].info : nullptr;
}

const char *ws_folded_input(const ws_model *model, size_t index) {
  if (!model || index >= model->manifest().foldedInputs.size())
    return nullptr;
  return model->manifest().foldedInputs[index].c_str();
}

ws_status ws_output_shape(const ws_model *model, const ws_tensor *inputs, size_t input_count,
                          size_t index, int64_t *shape) {
  return guard([&] {
    if (index >= notNull(model, "model")->outputs.size())
      refuse("there is no output {}: the model has {}", index, model->outputs.size());
    std::vector<int64_t> extents =
        model->outputShapes(toRefs("inputs", inputs, input_count))[index];
    if (!extents.empty())
      std::ranges::copy(extents, notNull(shape, "shape"));
  });
}

ws_status ws_output_shapes(const ws_model *model, const ws_tensor *inputs, size_t input_count,
                           int64_t *shapes) {
  return guard([&] {
    for (const std::vector<int64_t> &extents :
         notNull(model, "model")->outputShapes(toRefs("inputs", inputs, input_count)))
      if (!extents.empty())
        shapes = std::ranges::copy(extents, notNull(shapes, "shapes")).out;
  });
}

ws_status ws_workspace_size(const ws_model *model, const ws_tensor *inputs, size_t input_count,
                            const ws_tensor *outputs, size_t output_count, size_t *bytes) {
  return guard([&] {
    std::optional<std::vector<TensorRef>> outputRefs;
    if (outputs)
      outputRefs = toRefs("outputs", outputs, output_count);
    *notNull(bytes, "bytes") =
        notNull(model, "model")->workspaceSize(toRefs("inputs", inputs, input_count), outputRefs);
  });
}

ws_status ws_run(const ws_model *model, const ws_tensor *inputs, size_t input_count,
                 const ws_tensor *outputs, size_t output_count, void *workspace,
                 size_t workspace_bytes, void *stream) {
  return guard([&] {
    notNull(model, "model")->raiseFault(static_cast<CUstream>(stream));
    model->run(toRefs("inputs", inputs, input_count), toRefs("outputs", outputs, output_count),
               toAddress(workspace), workspace_bytes, static_cast<CUstream>(stream));
  });
}

bool ws_needs_allocator(const ws_model *model) { return model && model->needsAllocator(); }

ws_status ws_run_allocating(const ws_model *model, const ws_tensor *inputs, size_t input_count,
                            ws_allocator allocator, void *user, void *stream) {
  auto allocate = [&](std::optional<size_t> output, std::span<const int64_t> shape, size_t bytes) {
    CUdeviceptr address =
        toAddress(allocator(user, output ? int32_t(*output) : -1, shape.data(), bytes));
    if (address == 0 && bytes > 0)
      throw std::bad_alloc();
    if (address % bufferAlignment != 0)
      refuse("the allocator gave {:#x}, which is not aligned to {}", address, bufferAlignment);
    return address;
  };
  return guard([&] {
    notNull(allocator, "allocator");
    notNull(model, "model")->raiseFault(static_cast<CUstream>(stream));
    model->run(toRefs("inputs", inputs, input_count), allocate, static_cast<CUstream>(stream));
  });
}

ws_status ws_set_seed(const ws_model *model, uint32_t seed) {
  return guard([&] { notNull(model, "model")->setSeed(seed); });
}

static const Device &deviceOf(const ws_model *model) { return notNull(model, "model")->device(); }

ws_status ws_device_alloc(const ws_model *model, size_t bytes, void **data) {
  return guard([&] {
    void *&result = *notNull(data, "data");
    result = reinterpret_cast<void *>(deviceOf(model).allocate(bytes));
  });
}

ws_status ws_device_free(const ws_model *model, void *data) {
  return guard([&] { deviceOf(model).free(toAddress(data)); });
}

ws_status ws_copy_to_device(const ws_model *model, void *to, const void *from, size_t bytes) {
  return guard([&] {
    if (bytes > 0)
      deviceOf(model).upload(toAddress(notNull(to, "to")),
                             {static_cast<const std::byte *>(notNull(from, "from")), bytes});
  });
}

ws_status ws_copy_to_host(const ws_model *model, void *to, const void *from, size_t bytes) {
  return guard([&] {
    if (bytes > 0)
      deviceOf(model).download({static_cast<std::byte *>(notNull(to, "to")), bytes},
                               toAddress(notNull(from, "from")));
    if (model)
      model->raiseFault(nullptr);
  });
}

ws_status ws_synchronize(const ws_model *model, void *stream) {
  return guard([&] { notNull(model, "model")->synchronize(static_cast<CUstream>(stream)); });
}

ws_status ws_query_fault(const ws_model *model, void *stream) {
  return guard([&] { notNull(model, "model")->raiseFault(static_cast<CUstream>(stream)); });
}
