#include "compiler/check/Oracle.h"

#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Storage.h"
#include "runtime/Bindings.h"

using namespace mlir;

namespace warpsmith::check {

using graph::Array;

static Array decode(Value tensor, ArrayRef<int64_t> shape, std::span<const std::byte> bytes) {
  Type type = graph::elementTypeOf(tensor);
  return Array::decode(type, shape,
                       {reinterpret_cast<const char *>(bytes.data()),
                        static_cast<size_t>(graph::getStorageBytes(type, *elementCount(shape)))});
}

static Arrays decodeAll(ValueRange values, std::span<const HostTensor> tensors) {
  Arrays arrays;
  for (auto [value, tensor] : llvm::zip_equal(values, tensors))
    arrays.push_back(decode(value, tensor.shape, tensor.bytes));
  return arrays;
}

Arrays evaluateReference(func::FuncOp reference, func::FuncOp planned,
                         std::span<const HostTensor> inputs, graph::OpKindEvaluator evaluateKind) {
  std::string errors;
  ScopedDiagnosticHandler handler(reference.getContext(),
                                  [&](Diagnostic &diagnostic) { errors += diagnostic.str(); });
  FailureOr<Arrays> results =
      graph::evaluateModel(reference, decodeAll(planned.getArguments(), inputs), evaluateKind);
  if (failed(results))
    refuse("the reference evaluator failed: {}", errors);
  return std::move(*results);
}

Arrays decodeOutputs(func::FuncOp planned, std::span<const HostTensor> outputs) {
  return decodeAll(planned.front().getTerminator()->getOperands(), outputs);
}

/// What the device left in a result of an op-kind.
static Array readBack(Value tensor, const runtime::HostRun &run,
                      const graph::SymbolValues &symbols) {
  graph::Storage storage = graph::getStorage(tensor);
  graph::Extents shape = graph::evaluateShape(graph::shapeOf(tensor), symbols);
  if (storage.kind == graph::Storage::Kind::Output)
    return decode(tensor, shape, run.outputs[storage.index].bytes);
  return decode(
      tensor, shape,
      std::span(run.workspace).subspan(graph::evaluateShape(storage.offset, symbols).front()));
}

static std::string describeKernels(const runtime::Operation &operation, const runtime::Model &model,
                                   std::span<const HostTensor> inputs,
                                   std::span<const HostTensor> outputs) {
  std::vector<runtime::TensorRef> inputRefs = runtime::describeTensors(inputs),
                                  outputRefs = runtime::describeTensors(outputs);
  runtime::Bindings bindings(model.manifest(), model.device().smCount, inputRefs, outputRefs);
  SmallVector<std::string> names;
  for (const runtime::Step &step : operation.variants[bindings.chooseVariant(operation)].steps)
    if (const auto *launch = std::get_if<runtime::Launch>(&step)) {
      const runtime::Kernel &kernel = model.plan().kernels[launch->kernel];
      names.push_back(fmt::format("{} ({})", kernel.name, kernel.candidate));
    }
  // A kernel with phases is launched once for each.
  names.erase(llvm::unique(names), names.end());
  return llvm::join(names, " then ");
}

std::optional<Divergence> findDivergence(func::FuncOp planned, const runtime::Model &model,
                                         std::span<const HostTensor> inputs) {
  if (graph::hasControl(planned))
    return std::nullopt;
  runtime::HostRun run = runOnHost(model, inputs, {.poison = true, .keepWorkspace = true});
  std::optional<Divergence> found;
  auto operation = model.plan().operations.begin();

  auto followDevice = [&](Operation *op, ArrayRef<const Array *> operands,
                          const graph::SymbolValues &symbols) -> FailureOr<Arrays> {
    FailureOr<Arrays> results = graph::evaluateOpKind(op, operands, symbols);
    if (failed(results))
      return failure();
    for (auto [result, array] : llvm::zip_equal(op->getResults(), *results)) {
      // A tensor that a later op updates in place is overwritten, so it is checked with that op.
      if (graph::getLastVersion(result) != result)
        continue;
      Array actual = readBack(result, run, symbols);
      if (trial::Comparison comparison = trial::compare(actual, array, trial::budgetFor(op));
          !comparison.passed) {
        found = {
            .operation = &*operation, .result = result.getResultNumber(), .comparison = comparison};
        return failure();
      }
      array = std::move(actual);
    }
    ++operation;
    return results;
  };

  try {
    evaluateReference(planned, planned, inputs, followDevice);
  } catch (const Error &) {
    if (!found)
      throw;
    found->kernels = describeKernels(*found->operation, model, inputs, run.outputs);
  }
  return found;
}

} // namespace warpsmith::check
