#include "runtime/Model.h"

#include "runtime/CommandList.h"
#include "support/Text.h"

namespace warpsmith::runtime {

static bool logIsOn() {
  std::string setting = environmentValue("WARPSMITH_LOG");
  return !setting.empty() && setting != "0";
}

Model::Model(Bundle loaded, std::shared_ptr<const Device> device)
    : bundle(std::move(loaded)), owner(std::move(device)), kernels(bundle, *owner),
      logsRuns(logIsOn()) {
  if (!plan().checks.empty())
    faults = std::make_unique<Faults>(*owner, plan().checks);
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

std::vector<std::vector<int64_t>> Model::outputShapes(std::span<const TensorRef> inputs) const {
  Bindings bindings(manifest(), owner->smCount, inputs, std::nullopt);
  std::vector<std::vector<int64_t>> shapes;
  for (const Tensor &output : manifest().outputs)
    shapes.push_back(bindings.shapeOf(output));
  return shapes;
}

size_t Model::workspaceSize(std::span<const TensorRef> inputs,
                            std::optional<std::span<const TensorRef>> outputs) const {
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
  Bindings bindings(manifest(), owner->smCount, inputs, outputs);
  Placement placement(manifest(), inputs, outputs, bindings[plan().workspaceBytes]);
  placement.checkAddresses(workspace, workspaceBytes);

  Device::Scope scope(*owner);
  CommandList commands({*owner, plan(), kernels, weights, bindings, placement, workspace,
                        faults ? faults->recordFor(stream) : 0, filter});
  if (logsRuns)
    fmt::print(stderr, "warpsmith: running {} on {} with {}\n{}{}", plan().target, owner->name,
               bindings.describeSymbols(),
               kernels.choice.code == CodeKind::Ptx ? "  fallback to PTX, as no cubin fits\n" : "",
               commands.describe());
  commands.submit(stream);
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
