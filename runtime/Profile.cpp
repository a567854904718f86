// Times each kernel's launches as a graph of their own. Events between launches would prevent their
// overlap, and cost more than a short kernel takes.

#include "runtime/Profile.h"

#include "runtime/Bindings.h"
#include "runtime/HostRun.h"
#include "runtime/Timing.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>

namespace warpsmith::runtime {
namespace {

class Profiler {
public:
  Profiler(const Model &model, std::span<const HostTensor> hostInputs);

  Profile measure() const;

private:
  CUdeviceptr allocate(size_t bytes) {
    return buffers.emplace_back(model.device(), bytes).address();
  }
  void shareBuffer(TensorRef &input, const TensorRef &output);
  void run(CUstream stream, const StepFilter &filter = {}) const {
    model.run(inputs, outputs, workspace, workspaceBytes, stream, filter);
  }
  double time(const StepFilter &filter, const StepFilter &beforeEach) const;

  const Model &model;
  std::deque<DeviceBuffer> buffers;
  std::vector<TensorRef> inputs, outputs;
  std::vector<std::vector<int64_t>> outputShapes;
  std::deque<std::vector<int64_t>> strides;
  CUdeviceptr workspace;
  size_t workspaceBytes;
};

} // namespace

Profiler::Profiler(const Model &model, std::span<const HostTensor> hostInputs)
    : model(model), inputs(describeTensors(hostInputs)), outputShapes(model.outputShapes(inputs)) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].data = allocate(hostInputs[i].bytes.size());
    model.device().upload(inputs[i].data, hostInputs[i].bytes);
  }
  for (const Tensor &declared : model.manifest().outputs) {
    TensorRef output{.type = declared.type, .shape = outputShapes[outputs.size()]};
    output.data = allocate(*output.spanBytes());
    outputs.push_back(output);
  }
  workspaceBytes = model.workspaceSize(inputs, outputs);
  workspace = allocate(workspaceBytes);

  // This run also copies each cache into its output, where it then stays. It alone may raise a
  // fault, as the partial runs that follow read what other kernels left in the workspace.
  run(nullptr);
  model.synchronize(nullptr);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (std::optional<uint32_t> input = model.manifest().outputs[i].mayShareInput)
      shareBuffer(inputs[*input], outputs[i]);
}

void Profiler::shareBuffer(TensorRef &input, const TensorRef &output) {
  std::vector<int64_t> &own = strides.emplace_back();
  for (size_t axis = 0; axis < output.shape.size(); ++axis)
    own.push_back(output.denseStride(axis));
  input.data = output.data;
  input.strides = own.data();
}

double Profiler::time(const StepFilter &filter, const StepFilter &beforeEach) const {
  constexpr size_t mostSamples = 51;
  constexpr double enoughSeconds = 0.1;
  TimedLoop loop(model.device(), 1, [&](int, CUstream stream) { run(stream, filter); });
  auto sample = [&] {
    run(nullptr, beforeEach);
    return loop.replay();
  };
  // The simulator has no caches or clocks to warm.
  if (model.device().driver.executesPtx)
    return sample();
  std::vector<double> samples(std::clamp<size_t>(enoughSeconds / sample(), 5, mostSamples));
  std::ranges::generate(samples, sample);
  return median(samples);
}

Profile Profiler::measure() const {
  const TargetPlan &plan = model.plan();
  Bindings bindings(model.manifest(), model.device().smCount, inputs, outputs);
  Profile profile{bindings.describeSymbols(), time({}, [](auto &&...) { return false; })};

  for (const Kernel &kernel : plan.kernels) {
    auto launchesIt = [&](const Operation &, const Step &step) {
      const auto *launch = std::get_if<Launch>(&step);
      return launch && &plan.kernels[launch->kernel] == &kernel && bindings[launch->grid[0]] != 0;
    };
    KernelProfile row{&kernel};
    const Operation *last = nullptr;
    for (const Operation &operation : plan.operations)
      for (const Step &step : operation.variants[bindings.chooseVariant(operation)].steps)
        if (launchesIt(operation, step)) {
          ++row.launches;
          row.steps.emplace_back(&operation, &step);
          // An operation's work counts once, however many launches it takes.
          if (std::exchange(last, &operation) == &operation)
            continue;
          row.flops += bindings[operation.flops.value_or(ExprId::Zero)];
          row.bytes += bindings[operation.bytes.value_or(ExprId::Zero)];
        }
    if (!last)
      continue;
    // Run the earlier operations, so that the workspace holds what the kernel really reads.
    run(nullptr, [&](const Operation &operation, const Step &) { return &operation < last; });
    row.seconds = time(launchesIt, [](const Operation &, const Step &step) {
      return std::holds_alternative<Clear>(step);
    });
    profile.kernels.push_back(row);
  }
  std::ranges::sort(profile.kernels, std::greater(), &KernelProfile::seconds);
  return profile;
}

/// A plan with control operations has no fixed launches, so only whole runs are timed, on the
/// host's clock. Later runs reuse the first one's memory.
static Profile profileWhole(const Model &model, std::span<const HostTensor> hostInputs) {
  const Device &device = model.device();
  std::deque<DeviceBuffer> buffers;
  std::vector<TensorRef> inputs = describeTensors(hostInputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].data = buffers.emplace_back(device, hostInputs[i].bytes.size()).address();
    device.upload(inputs[i].data, hostInputs[i].bytes);
  }
  std::map<std::pair<int, size_t>, DeviceBuffer> pool;
  auto sample = [&] {
    int requests = 0;
    auto allocator = [&](std::optional<size_t>, std::span<const int64_t>, size_t bytes) {
      return pool.try_emplace({requests++, bytes}, device, bytes).first->second.address();
    };
    auto start = std::chrono::steady_clock::now();
    model.setSeed(0);
    model.run(inputs, allocator, nullptr);
    model.synchronize(nullptr);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  std::vector<double> samples(device.driver.executesPtx ? 1 : 11);
  std::ranges::generate(samples, sample);
  return {Bindings(model.manifest(), device.smCount, inputs, std::nullopt).describeSymbols(),
          median(samples)};
}

Profile profile(const Model &model, std::span<const HostTensor> inputs) {
  if (model.plan().hasControl())
    return profileWhole(model, inputs);
  return Profiler(model, inputs).measure();
}

} // namespace warpsmith::runtime
