#include "compiler/retarget/Original.h"

#include "compiler/retarget/trace/Tracer.h"

namespace warpsmith::retarget {

using runtime::Device;

Original::Original(const KernelCode &code, const Invocation &invocation, const Device &device)
    : isTranslated(!code.cubin.empty() && (device.driver.executesPtx ||
                                           !parseTarget("sm_80").cubinFit(device.capability))),
      code(code), invocation(invocation), device(device) {
  const runtime::Driver &driver = device.driver;
  bool runsCubin = !code.cubin.empty() && !isTranslated;
  config = configure(invocation, runsCubin ? 0 : code.extraSharedBytes);
  Device::Scope scope(device);
  CUmodule loaded = nullptr;
  constexpr std::string_view action = "loading the original kernel";
  driver.check(driver.moduleLoadDataEx(&loaded, (runsCubin ? code.cubin : code.ptx).c_str(), 0,
                                       nullptr, nullptr),
               action);
  module = device.own(loaded, driver.moduleUnload);
  driver.check(driver.moduleGetFunction(&function, loaded, code.entry.c_str()), action);
  driver.check(driver.funcSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(config.sharedMemBytes)),
               action);
  for (const Tensor &tensor : invocation.tensors)
    addresses.push_back(buffers.emplace_back(device, tensor.bytes()).address());
}

void Original::launch(CUstream stream) const {
  description::Arguments arguments = invocation.packParameters(code.parameterSizes, addresses);
  CUlaunchConfig onStream = config;
  onStream.hStream = stream;
  Device::Scope scope(device);
  device.driver.check(
      device.driver.launchKernelEx(&onStream, function, arguments.pointers.data(), nullptr),
      "running the original kernel");
}

std::vector<HostTensor> Original::run(std::span<const HostTensor> inputs) {
  // These bytes read as NaN, so that an element that is never stored shows.
  constexpr std::byte poison{0xFF};
  const HostTensor *input = inputs.data();
  for (auto [tensor, address] : llvm::zip_equal(invocation.tensors, addresses)) {
    description::Bytes bytes(tensor.bytes(), poison);
    if (tensor.role == Role::Input) {
      for (int64_t index = 0; index < tensor.size(); ++index)
        storeElement(tensor.type, bytes.data(), tensor.offsetOf(index), input->get(index));
      ++input;
    }
    device.upload(address, bytes);
  }
  launch(nullptr);
  device.synchronize(nullptr);

  std::vector<HostTensor> outputs;
  for (auto [tensor, address] : llvm::zip_equal(invocation.tensors, addresses)) {
    if (tensor.role != Role::Output)
      continue;
    description::Bytes bytes(tensor.bytes());
    device.download(bytes, address);
    HostTensor &output = outputs.emplace_back(tensor.type, tensor.shape);
    for (int64_t index = 0; index < tensor.size(); ++index)
      output.set(index, loadElement(tensor.type, bytes.data(), tensor.offsetOf(index)));
  }
  return outputs;
}

} // namespace warpsmith::retarget
