#include "runtime/HostRun.h"

#include <deque>

namespace warpsmith::runtime {

std::vector<TensorRef> describeTensors(std::span<const HostTensor> tensors) {
  std::vector<TensorRef> refs;
  for (const HostTensor &tensor : tensors)
    refs.push_back({.type = tensor.type, .shape = tensor.shape});
  return refs;
}

HostRun runOnHost(const Model &model, std::span<const HostTensor> inputs, HostRunOptions options) {
  const Device &device = model.device();
  std::deque<DeviceBuffer> buffers;
  auto allocate = [&](size_t bytes) { return buffers.emplace_back(device, bytes).address(); };
  auto allocateResult = [&](size_t bytes) {
    CUdeviceptr address = allocate(bytes);
    if (options.poison)
      device.fill(address, bytes, 0xff);
    return address;
  };

  HostRun result;
  std::vector<TensorRef> inputRefs = describeTensors(inputs);
  for (std::vector<int64_t> &shape : model.outputShapes(inputRefs))
    result.outputs.emplace_back(model.manifest().outputs[result.outputs.size()].type,
                                std::move(shape));
  std::vector<TensorRef> outputRefs = describeTensors(result.outputs);
  size_t workspaceBytes = model.workspaceSize(inputRefs, outputRefs);

  for (size_t i = 0; i < inputs.size(); ++i) {
    inputRefs[i].data = allocate(inputs[i].bytes.size());
    device.upload(inputRefs[i].data, inputs[i].bytes);
  }
  for (size_t i = 0; i < outputRefs.size(); ++i)
    outputRefs[i].data = allocateResult(result.outputs[i].bytes.size());
  CUdeviceptr workspace = allocateResult(workspaceBytes);

  model.run(inputRefs, outputRefs, workspace, workspaceBytes, nullptr);
  model.synchronize(nullptr);

  for (size_t i = 0; i < outputRefs.size(); ++i)
    device.download(result.outputs[i].bytes, outputRefs[i].data);
  if (options.keepWorkspace) {
    result.workspace.resize(workspaceBytes);
    device.download(result.workspace, workspace);
  }
  return result;
}

} // namespace warpsmith::runtime
