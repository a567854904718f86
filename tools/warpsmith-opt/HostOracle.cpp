#include "tools/warpsmith-opt/HostOracle.h"

#include "dialects/graph/ElementTypes.h"
#include "support/Error.h"

using namespace mlir;

namespace warpsmith {
namespace {

ElementType getStoredType(Type type) {
  std::optional<ElementType> stored = toElementType(type);
  if (!stored)
    refuse("the model has an input or output of an unsupported element type");
  return *stored;
}

graph::Array toArray(const HostTensor &tensor, Type type) {
  HostTensor stored = convert(tensor, getStoredType(type));
  return graph::Array::decode(
      type, stored.shape,
      {reinterpret_cast<const char *>(stored.bytes.data()), stored.bytes.size()});
}

HostTensor toHostTensor(graph::Array array) {
  if (array.isFloat())
    array.elementType = Float64Type::get(array.elementType.getContext());
  HostTensor tensor(getStoredType(array.elementType), {array.shape.begin(), array.shape.end()});
  std::ranges::copy(array.encode(), reinterpret_cast<char *>(tensor.bytes.data()));
  return tensor;
}

} // namespace

FailureOr<std::vector<HostTensor>> runOracle(func::FuncOp model, ArrayRef<HostTensor> inputs) {
  std::vector<graph::Array> arrays;
  for (auto [input, argument] : llvm::zip(inputs, model.getArguments()))
    arrays.push_back(toArray(input, graph::elementTypeOf(argument)));
  auto results = graph::evaluateModel(model, arrays);
  if (failed(results))
    return failure();
  std::vector<HostTensor> outputs;
  for (graph::Array &result : *results)
    outputs.push_back(toHostTensor(std::move(result)));
  return outputs;
}

} // namespace warpsmith
