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

  std::vector<TensorRef> inputRefs = describeTensors(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputRefs[i].data = allocate(inputs[i].bytes.size());
    device.upload(inputRefs[i].data, inputs[i].bytes);
  }

  std::map<size_t, std::pair<CUdeviceptr, std::vector<int64_t>>> outputs;
  PlacedBuffer workspace{};
  auto allocator = [&](std::optional<size_t> output, std::span<const int64_t> shape, size_t bytes) {
    CUdeviceptr address = allocateResult(bytes);
    if (output)
      outputs[*output] = {address, {shape.begin(), shape.end()}};
    else
      workspace = {address, int64_t(bytes)};
    return address;
  };
  model.setSeed(options.seed);
  model.run(inputRefs, allocator, nullptr);
  model.synchronize(nullptr);

  HostRun result;
  for (const auto &[index, output] : outputs) {
    HostTensor &tensor =
        result.outputs.emplace_back(model.manifest().outputs[index].type, output.second);
    device.download(tensor.bytes, output.first);
  }
  if (options.keepWorkspace) {
    result.workspace.resize(workspace.bytes);
    device.download(result.workspace, workspace.address);
  }
  return result;
}

} // namespace warpsmith::runtime
