#include "compiler/retarget/Contrast.h"

#include "compiler/retarget/Graph.h"
#include "compiler/retarget/trace/Tracer.h"
#include "compiler/trial/Comparison.h"
#include "runtime/HostRun.h"

#include <deque>
#include <random>

namespace warpsmith::retarget {

using runtime::Device;

namespace {

/// The kernel as its author built it, on a device.
class Original {
public:
  Original(const KernelCode &code, const Invocation &invocation, const Device &device);

  /// Tensors are dense on the host, and strided as described on the device.
  std::vector<HostTensor> run(std::span<const HostTensor> inputs) const;

private:
  const KernelCode &code;
  const Invocation &invocation;
  const Device &device;
  std::shared_ptr<CUmod_st> module;
  CUfunction function = nullptr;
  CUlaunchConfig config;
};

} // namespace

Original::Original(const KernelCode &code, const Invocation &invocation, const Device &device)
    : code(code), invocation(invocation), device(device) {
  const runtime::Driver &driver = device.driver;
  bool runsCubin = !code.cubin.empty() && !driver.executesPtx &&
                   parseTarget("sm_80").cubinFit(device.capability);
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
}

std::vector<HostTensor> Original::run(std::span<const HostTensor> inputs) const {
  // These bytes read as NaN, so that an element that is never stored shows.
  constexpr std::byte poison{0xFF};
  std::deque<runtime::DeviceBuffer> buffers;
  std::vector<uint64_t> addresses;
  const HostTensor *input = inputs.data();
  for (const Tensor &tensor : invocation.tensors) {
    description::Bytes bytes(tensor.bytes(), poison);
    if (tensor.role == Role::Input) {
      for (int64_t index = 0; index < tensor.size(); ++index)
        storeElement(tensor.type, bytes.data(), tensor.offsetOf(index), input->get(index));
      ++input;
    }
    addresses.push_back(buffers.emplace_back(device, bytes.size()).address());
    device.upload(addresses.back(), bytes);
  }
  description::Arguments arguments = invocation.packParameters(code.parameterSizes, addresses);
  {
    Device::Scope scope(device);
    device.driver.check(
        device.driver.launchKernelEx(&config, function, arguments.pointers.data(), nullptr),
        "running the original kernel");
  }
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

static std::vector<HostTensor> drawInputs(const Invocation &invocation, double deviation) {
  std::mt19937_64 random; // NOLINT(*-random-generator-seed): a run must be repeatable
  std::normal_distribution<double> normal(0, deviation);
  std::vector<HostTensor> inputs;
  for (const Tensor &tensor : invocation.tensors) {
    if (tensor.role != Role::Input)
      continue;
    HostTensor &input = inputs.emplace_back(tensor.type, tensor.shape);
    for (int64_t index = 0; index < tensor.size(); ++index)
      input.set(index, normal(random));
  }
  return inputs;
}

std::vector<Agreement> contrast(const KernelCode &code, const Invocation &invocation,
                                const runtime::Model &model, trial::Budget budget) {
  // The large inputs give scores of several hundred, whose exponentials would overflow f32.
  constexpr std::pair<std::string_view, double> deviations[] = {{"ordinary", 1}, {"large", 8}};
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto decode = [&](const HostTensor &tensor) {
    return graph::Array::decode(
        typeOf(tensor.type, &context), tensor.shape,
        {reinterpret_cast<const char *>(tensor.bytes.data()), tensor.bytes.size()});
  };

  Original original(code, invocation, model.device());
  std::vector<Agreement> agreements;
  for (auto [size, deviation] : deviations) {
    std::vector<HostTensor> inputs = drawInputs(invocation, deviation);
    std::vector<HostTensor> expected = original.run(inputs);
    std::vector<HostTensor> actual = runOnHost(model, inputs, {.poison = true}).outputs;
    for (auto [output, got, wanted] : llvm::zip_equal(model.manifest().outputs, actual, expected)) {
      trial::Comparison comparison = trial::compare(decode(got), decode(wanted), budget);
      if (!comparison.passed)
        refuse("the new kernel for {} differs from the original on {} inputs: in '{}', {}",
               model.plan().target, size, output.name, comparison.describe());
      agreements.push_back({output.name, size, comparison.error});
    }
  }
  return agreements;
}

} // namespace warpsmith::retarget
