#include "compiler/trial/Rig.h"

#include "compiler/check/Comparison.h"
#include "compiler/plan/LaunchPlan.h"
#include "compiler/trial/TrialSizes.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "runtime/Placement.h"
#include "support/HostTensor.h"
#include "support/ScratchFolder.h"

#include "llvm/Support/Endian.h"

using namespace mlir;

namespace warpsmith::trial {

using runtime::TensorRef;

constexpr uint8_t nanBytes = 0xff;

/// An operand's shape may be `[batch*seq]`, from which no symbol can be read. So each symbol gets
/// an empty argument of its own.
static OwningOpRef<func::FuncOp> isolate(graph::OpKind op) {
  Ranges ranges = graph::getRanges(op->getParentOfType<func::FuncOp>());
  OpBuilder builder(op.getContext());
  SmallVector<Type> arguments(op->getOperandTypes());
  for (const std::string &name : llvm::make_first_range(ranges.symbols()))
    arguments.push_back(graph::TensorType::get(Dims{0, Dim::symbol(name)}, builder.getI8Type()));
  auto model = func::FuncOp::create(op.getLoc(), "trial",
                                    builder.getFunctionType(arguments, op->getResultTypes()));
  graph::setRanges(model, ranges);
  builder.setInsertionPointToEnd(model.addEntryBlock());
  Operation *copy = builder.clone(*op);
  copy->setOperands(model.getArguments().take_front(op->getNumOperands()));
  func::ReturnOp::create(builder, op.getLoc(), copy->getResults());
  return model;
}

static int64_t bytesOf(const TensorRef &tensor) { return *tensor.spanBytes(); }

int64_t Rig::bytesOf(const Trial &trial) {
  int64_t bytes = 0;
  for (ValueRange tensors :
       {ValueRange(trial.op->getOperands()), ValueRange(trial.op->getResults())})
    for (Value tensor : tensors)
      bytes += runtime::alignBuffer(graph::getStorageBytes(
          graph::elementTypeOf(tensor), valueOf(product(graph::shapeOf(tensor)), trial.symbols)));
  return bytes;
}

Rig::Rig(const Trial &trial, std::shared_ptr<const runtime::Device> given, int copies)
    : trial(trial), device(std::move(given)), alone(isolate(trial.op)), sets(copies) {
  CUdeviceptr next = memory.emplace(*device, copies * bytesOf(trial)).address();
  auto place = [&](TypeRange types, std::vector<TensorRef> &tensors) {
    for (Type type : types) {
      auto tensor = cast<graph::TensorType>(type);
      shapes.push_back(graph::evaluateShape(tensor.getShape(), trial.symbols));
      tensors.push_back({next, plan::storedType(tensor.getElementType()), shapes.back()});
      next += runtime::alignBuffer(trial::bytesOf(tensors.back()));
    }
  };
  for (Tensors &set : sets) {
    place(alone->getArgumentTypes(), set.inputs);
    place(alone->getResultTypes(), set.outputs);
  }
  workspaces.emplace_back(*device, 0);
  uploadOperands();
}

void Rig::uploadOperands() {
  for (auto [operand, tensor] : llvm::zip(trial.operands, sets.front().inputs))
    device->upload(tensor.data, std::as_bytes(std::span(operand)));
  runtime::Device::Scope scope(*device);
  int64_t bytes = bytesOf(trial);
  for (size_t set = 1; set < sets.size(); ++set)
    device->driver.check(device->driver.memcpyDtoDAsync(memory->address() + set * bytes,
                                                        memory->address(), bytes, nullptr),
                         "copying operands");
}

std::unique_ptr<runtime::Model> Rig::load(const Entrant &entrant) {
  bundle::BundleContents contents{.code = {{entrant.code}}};
  tile::KernelOp launch = entrant.launch;
  runtime::TargetPlan target{.target = launch.getTarget().str(), .kernels = {entrant.description}};
  plan::Interface interface(*alone, contents);
  plan::PlannedOp op{.op = cast<graph::OpKind>(alone->front().front()),
                     .name = entrant.description.name,
                     .uses = {{.index = 0, .kernel = launch}}};
  plan::planLaunches(interface, *alone, op, target);
  contents.manifest.targets.push_back(std::move(target));

  ScratchFolder folder;
  bundle::writeBundle(contents, folder.path);
  auto model = std::make_unique<runtime::Model>(runtime::Bundle(folder.path), device);
  if (size_t bytes = model->workspaceSize(sets.front().inputs, sets.front().outputs);
      bytes > workspaceBytes) {
    workspaces.emplace_back(*device, bytes);
    workspaceBytes = bytes;
  }
  return model;
}

void Rig::run(const runtime::Model &model, int set, CUstream stream) const {
  const Tensors &tensors = sets[set % sets.size()];
  model.run(tensors.inputs, tensors.outputs, workspaces.back().address(), workspaceBytes, stream);
}

/// The sampled elements of a result. Neighbours share a copy.
graph::Array Rig::download(size_t result) const {
  constexpr int64_t widestGap = 1 << 14, elementsPerByte = 8;
  const Sample &sample = trial.expected[result];
  const TensorRef &tensor = sets.front().outputs[result];
  Type type = sample.values.elementType;
  graph::Array actual{type, sample.values.shape};
  for (ArrayRef<int64_t> rest = sample.offsets; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && rest[count] - rest[count - 1] <= widestGap)
      ++count;
    int64_t first = llvm::alignDown(rest.front(), elementsPerByte);
    std::vector<char> bytes(graph::getStorageBytes(type, rest[count - 1] + 1 - first));
    device->download(std::as_writable_bytes(std::span(bytes)),
                     tensor.data + graph::getStorageBytes(type, first));
    for (int64_t offset : rest.take_front(count)) {
      const auto *data = reinterpret_cast<const std::byte *>(bytes.data());
      double value = loadElement(tensor.type, data, offset - first);
      actual.elements.push_back(
          actual.isFloat() ? graph::ofReal(value)
          : bitWidth(tensor.type) < 64
              ? graph::ofInteger(value)
              : graph::ofInteger(llvm::support::endian::read64le(data + 8 * (offset - first))));
    }
    rest = rest.drop_front(count);
  }
  return actual;
}

std::string Rig::whyWrong(const runtime::Model &model, double budget) {
  const Tensors &tensors = sets.front();
  for (const TensorRef &output : tensors.outputs)
    device->fill(output.data, trial::bytesOf(output), nanBytes);
  device->fill(workspaces.back().address(), workspaceBytes, nanBytes);
  if (trial.op.getTiedOperand(0))
    device->upload(tensors.outputs[0].data, std::as_bytes(std::span(trial.operands[0])));
  run(model, 0, nullptr);
  device->synchronize(nullptr);

  for (auto [result, sample] : llvm::enumerate(trial.expected)) {
    graph::Array actual = download(result);
    check::Comparison comparison = check::compare(actual, sample.values, {.limit = budget});
    if (comparison.passed)
      continue;
    uploadOperands();
    int64_t worst = comparison.worstIndex;
    return fmt::format(
        "element {} of result {} is {:.6g}, not {:.6g} (error {:.1e}, budget {:.0e})",
        sample.offsets[worst], result, actual.getAsDouble(worst), sample.values.getAsDouble(worst),
        comparison.error, budget);
  }
  return "";
}

} // namespace warpsmith::trial
