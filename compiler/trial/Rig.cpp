#include "compiler/trial/Rig.h"

#include "compiler/plan/LaunchPlan.h"
#include "compiler/trial/Comparison.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "runtime/Placement.h"
#include "support/HostTensor.h"
#include "support/ScratchFolder.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/Support/Endian.h"

using namespace mlir;

namespace warpsmith::trial {

using runtime::TensorRef;

constexpr uint8_t nanBytes = 0xff;

/// Copies the op into a function of its own. Each symbol gets an empty argument, because a shape
/// such as `[batch*seq]` does not determine its symbols.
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
  // Map the operands first: other threads read their use lists, so the copy must not join them.
  IRMapping own;
  own.map(op->getOperands(), model.getArguments());
  Operation *copy = builder.clone(*op, own);
  copy->setOperands(model.getArguments().take_front(op->getNumOperands()));
  func::ReturnOp::create(builder, op.getLoc(), copy->getResults());
  return model;
}

static int64_t bytesOf(const TensorRef &tensor) { return *tensor.spanBytes(); }

/// Whether one kernel of the model writes it for another to read.
static bool isIntermediate(Value tensor) {
  return tensor.getDefiningOp<graph::OpKind>() &&
         llvm::any_of(tensor.getUsers(), llvm::IsaPred<graph::OpKind>);
}

Rig::Rig(const Trial &trial, std::shared_ptr<const runtime::Device> given, int64_t l2Bytes)
    : trial(trial), device(std::move(given)), alone(isolate(trial.op)) {
  constexpr int64_t mostSets = 64, huge = 1 << 30;
  auto describe = [&](Type type) -> TensorRef {
    auto tensor = cast<graph::TensorType>(type);
    shapes.push_back(graph::evaluateShape(tensor.getShape(), trial.symbols));
    return {0, plan::storedType(tensor.getElementType()), shapes.back()};
  };
  Tensors first;
  llvm::append_range(first.inputs, llvm::map_range(alone->getArgumentTypes(), describe));
  llvm::append_range(first.outputs, llvm::map_range(alone->getResultTypes(), describe));

  // All sets share the intermediates, since a real model would find them in L2 if they fit.
  SmallVector<TensorRef *> separate, shared;
  for (auto [index, tensor] : llvm::enumerate(first.inputs))
    (index < trial.operands.size() && isIntermediate(trial.op->getOperand(index)) ? shared
                                                                                  : separate)
        .push_back(&tensor);
  for (auto [result, tensor] : llvm::zip_equal(trial.op->getResults(), first.outputs))
    (isIntermediate(result) ? shared : separate).push_back(&tensor);
  auto bytesIn = [](ArrayRef<TensorRef *> tensors) {
    return llvm::sum_of(llvm::map_range(
        tensors, [](TensorRef *each) -> int64_t { return runtime::alignBuffer(bytesOf(*each)); }));
  };
  bytesPerSet = bytesIn(separate);
  // Intermediates that do not fit in L2 also evict the other tensors.
  int64_t turnover = bytesPerSet + (bytesIn(shared) > l2Bytes ? bytesIn(shared) : 0);
  int64_t count = l2Bytes == 0 || bytesPerSet == 0 || turnover > huge
                      ? 1
                      : std::min(2 * l2Bytes / turnover + 2, mostSets);

  CUdeviceptr start = memory.emplace(*device, count * bytesPerSet + bytesIn(shared)).address();
  auto place = [](ArrayRef<TensorRef *> tensors, CUdeviceptr next) {
    for (TensorRef *tensor : tensors)
      tensor->data = std::exchange(next, next + runtime::alignBuffer(bytesOf(*tensor)));
  };
  place(shared, start + count * bytesPerSet);
  for (int64_t set = 0; set < count; ++set) {
    place(separate, start + set * bytesPerSet);
    sets.push_back(first);
  }
  workspaces.emplace_back(*device, 0);
  uploadOperands();
}

void Rig::uploadOperands() {
  for (auto [operand, tensor] : llvm::zip(trial.operands, sets.front().inputs))
    device->upload(tensor.data, std::as_bytes(std::span(operand)));
  runtime::Device::Scope scope(*device);
  for (size_t set = 1; set < sets.size(); ++set)
    device->driver.check(device->driver.memcpyDtoDAsync(memory->address() + set * bytesPerSet,
                                                        memory->address(), bytesPerSet, nullptr),
                         "copying operands");
}

std::unique_ptr<runtime::Model> Rig::load(const Entrant &entrant) const {
  bundle::BundleContents contents{.code = {{entrant.code}}};
  tile::KernelOp launch = entrant.launch;
  runtime::TargetPlan target{.target = launch.getTarget().str(), .kernels = {entrant.description}};
  plan::Interface interface(*alone, contents);
  plan::PlannedOp op{.op = cast<graph::OpKind>(alone.get().front().front()),
                     .name = entrant.description.name,
                     .uses = {{.index = 0, .kernel = launch}}};
  plan::planLaunches(interface, *alone, op, target);
  contents.manifest.targets.push_back(std::move(target));

  ScratchFolder folder;
  bundle::writeBundle(contents, folder.path);
  return std::make_unique<runtime::Model>(runtime::Bundle(folder.path), device);
}

void Rig::run(const runtime::Model &model, int set, CUstream stream) const {
  const Tensors &tensors = sets[set % sets.size()];
  model.run(tensors.inputs, tensors.outputs, workspaces.back().address(), workspaceBytes, stream);
}

/// Downloads the sampled elements of a result, with one copy for each run of neighbours.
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

/// Whether more of a result has changed than the op stores.
bool Rig::overwritesOthers(size_t result) const {
  const Sample &sample = trial.expected[result];
  if (!sample.ownElements)
    return false;
  const TensorRef &tensor = sets.front().outputs[result];
  std::vector<uint8_t> bytes(bytesOf(tensor));
  device->download(std::as_writable_bytes(std::span(bytes)), tensor.data);
  return std::ssize(bytes) - llvm::count(bytes, nanBytes) >
         graph::getStorageBytes(sample.values.elementType, *sample.ownElements);
}

std::string Rig::whyWrong(const runtime::Model &model, double budget) {
  const Tensors &tensors = sets.front();
  if (size_t bytes = model.workspaceSize(tensors.inputs, tensors.outputs); bytes > workspaceBytes) {
    workspaces.emplace_back(*device, bytes);
    workspaceBytes = bytes;
  }
  for (const TensorRef &output : tensors.outputs)
    device->fill(output.data, bytesOf(output), nanBytes);
  device->fill(workspaces.back().address(), workspaceBytes, nanBytes);
  if (trial.op.getTiedOperand(0))
    device->upload(tensors.outputs[0].data, std::as_bytes(std::span(trial.operands[0])));
  run(model, 0, nullptr);
  device->synchronize(nullptr);

  for (auto [result, sample] : llvm::enumerate(trial.expected)) {
    graph::Array actual = download(result);
    Comparison comparison = compare(actual, sample.values, {.limit = budget});
    if (comparison.passed && !overwritesOthers(result))
      continue;
    uploadOperands();
    if (comparison.passed)
      return fmt::format("it overwrites elements of result {} that an earlier op stored", result);
    int64_t worst = comparison.worstIndex;
    return fmt::format(
        "element {} of result {} is {:.6g}, not {:.6g} (error {:.1e}, budget {:.0e})",
        sample.offsets[worst], result, actual.getAsDouble(worst), sample.values.getAsDouble(worst),
        comparison.error, budget);
  }
  return "";
}

} // namespace warpsmith::trial
