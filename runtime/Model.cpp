#include "runtime/Model.h"

#include "runtime/Run.h"
#include "support/Text.h"

namespace warpsmith::runtime {

static bool isOn(const char *variable) {
  std::string setting = environmentValue(variable);
  return !setting.empty() && setting != "0";
}

Model::Model(Bundle loaded, std::shared_ptr<const Device> device)
    : bundle(std::move(loaded)), owner(std::move(device)), kernels(bundle, *owner),
      logsRuns(isOn("WARPSMITH_LOG")), findsSizes(runtime::needsAllocator(manifest(), plan())) {
  if (!plan().checks.empty())
    faults = std::make_unique<Faults>(*owner, plan().checks);
  // A graph is not known to keep to the part of a card that its context has.
  if (owner->driver.graphAddDependencies && owner->hasWholeCard && !isOn("WARPSMITH_NO_REPLAY"))
    replays = std::make_unique<Replays>(*owner, kernels);
  bundle.mapWeights([this](const MappedWeights &mapped) { uploadWeights(mapped); });
  bundle.close();
}

void Model::uploadWeights(const MappedWeights &mapped) {
  int64_t total = 0;
  for (std::span<const std::byte> data : mapped.data)
    total += alignBuffer(data.size());
  CUdeviceptr address = weightMemory.emplace(*owner, std::max<int64_t>(total, 1)).address();
  for (std::span<const std::byte> data : mapped.data) {
    owner->upload(address, data);
    weights.push_back({address, std::ssize(data)});
    address += alignBuffer(data.size());
  }
}

void Model::requireKnownSizes() const {
  if (findsSizes)
    refuse("this model finds the sizes of its tensors as it runs, so use ws_run_allocating");
}

std::vector<std::vector<int64_t>> Model::outputShapes(std::span<const TensorRef> inputs) const {
  requireKnownSizes();
  Bindings bindings(manifest(), owner->smCount, inputs, std::nullopt);
  std::vector<std::vector<int64_t>> shapes;
  for (const Tensor &output : manifest().outputs)
    shapes.push_back(bindings.shapeOf(output));
  return shapes;
}

size_t Model::workspaceSize(std::span<const TensorRef> inputs,
                            std::optional<std::span<const TensorRef>> outputs) const {
  requireKnownSizes();
  if (!outputs) {
    std::vector<std::vector<int64_t>> shapes = outputShapes(inputs);
    std::vector<TensorRef> dense;
    for (size_t i = 0; i < shapes.size(); ++i)
      dense.push_back({.type = manifest().outputs[i].type, .shape = shapes[i]});
    return workspaceSize(inputs, dense);
  }
  Bindings bindings(manifest(), owner->smCount, inputs, outputs);
  return Placement(manifest(), inputs, *outputs, bindings[plan().workspaceBytes]).workspaceBytes;
}

void Model::run(std::span<const TensorRef> inputs, std::span<const TensorRef> outputs,
                CUdeviceptr workspace, size_t workspaceBytes, CUstream stream,
                const StepFilter &filter) const {
  requireKnownSizes();
  Bindings bindings(manifest(), owner->smCount, inputs, outputs, nextSeed++);
  Placement placement(manifest(), inputs, outputs, bindings[plan().workspaceBytes]);
  placement.checkAddresses(workspace, workspaceBytes);
  launch(bindings, placement, workspace, {}, stream, filter);
}

void Model::run(std::span<const TensorRef> inputs, const Allocator &allocator, CUstream stream,
                const StepFilter &filter) const {
  auto allocateWorkspace = [&](size_t bytes) {
    return bytes ? allocator(std::nullopt, {}, bytes) : 0;
  };
  if (!findsSizes) {
    // The plan of a model with caches needs its outputs' strides from the start.
    std::vector<std::vector<int64_t>> shapes = outputShapes(inputs);
    std::vector<TensorRef> outputs;
    for (size_t i = 0; i < shapes.size(); ++i) {
      TensorRef &output = outputs.emplace_back(0, manifest().outputs[i].type, shapes[i]);
      output.data = allocator(i, shapes[i], *output.spanBytes());
    }
    size_t bytes = workspaceSize(inputs, outputs);
    return run(inputs, outputs, allocateWorkspace(bytes), bytes, stream, filter);
  }
  Bindings bindings(manifest(), owner->smCount, inputs, std::nullopt, nextSeed++);
  Placement placement(manifest(), inputs, {}, bindings[plan().workspaceBytes]);
  CUdeviceptr workspace = allocateWorkspace(placement.workspaceBytes);
  placement.checkAddresses(workspace, placement.workspaceBytes);
  launch(bindings, placement, workspace, allocator, stream, filter);
}

void Model::launch(Bindings &bindings, const Placement &placement, CUdeviceptr workspace,
                   const Allocator &allocator, CUstream stream, const StepFilter &filter) const {
  Device::Scope scope(*owner);
  Memory memory(manifest(), plan(), bindings, *owner, stream,
                {weights, placement, workspace, faults ? faults->recordFor(stream) : 0}, allocator);
  Log log;
  if (logsRuns) {
    fmt::print(stderr, "warpsmith: running {} on {} with {}\n{}", plan().target, owner->name,
               bindings.describeSymbols(),
               kernels.choice.code == CodeKind::Ptx ? "  fallback to PTX, as no cubin fits\n" : "");
    log = [](const std::string &launches) { fmt::print(stderr, "{}", launches); };
  }
  // Unlike `synchronize`, this keeps the run's record of faults, which later launches still use.
  auto wait = [&] {
    owner->synchronize(stream);
    raiseFault(stream);
  };
  RunContext context{*owner, plan(), kernels, bindings, memory, filter, log};
  Run(context, stream, wait, filter ? nullptr : replays.get()).start();
  // No launch may have touched an empty output, but the caller still learns its shape.
  for (uint32_t output = 0; allocator && output < manifest().outputs.size(); ++output)
    memory.bufferOf({BufferKind::Output, output});
}

void Model::raiseFault(CUstream stream) const {
  if (faults)
    faults->raise(stream);
}

void Model::synchronize(CUstream stream) const {
  owner->synchronize(stream);
  if (faults)
    faults->raiseAfterWait(stream);
}

} // namespace warpsmith::runtime
