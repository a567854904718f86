#include "compiler/oracle/Oracle.h"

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

std::optional<ElementType> toElementType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.getWidth() == 1
               ? ElementType::Bool
               : parseElementType(
                     fmt::format("{}{}", integer.isUnsigned() ? 'u' : 'i', integer.getWidth()));
  return TypeSwitch<Type, std::optional<ElementType>>(type)
      .Case([](Float16Type) { return ElementType::F16; })
      .Case([](BFloat16Type) { return ElementType::BF16; })
      .Case([](Float32Type) { return ElementType::F32; })
      .Case([](Float64Type) { return ElementType::F64; })
      .Case([](Float8E4M3FNType) { return ElementType::F8E4M3; })
      .Case([](Float8E5M2Type) { return ElementType::F8E5M2; })
      .Case([](Float8E8M0FNUType) { return ElementType::F8E8M0; })
      .Case([](Float4E2M1FNType) { return ElementType::F4E2M1; })
      .Default(std::nullopt);
}

FailureOr<std::vector<HostTensor>> runOracle(func::FuncOp model, ArrayRef<HostTensor> inputs,
                                             const graph::EvaluationHooks &hooks) {
  std::vector<graph::Array> arrays;
  for (auto [input, argument] : llvm::zip(inputs, model.getArguments()))
    arrays.push_back(toArray(input, graph::elementTypeOf(argument)));
  auto results = graph::evaluateModel(model, arrays, hooks);
  if (failed(results))
    return failure();
  std::vector<HostTensor> outputs;
  for (graph::Array &result : *results)
    outputs.push_back(toHostTensor(std::move(result)));
  return outputs;
}

} // namespace warpsmith
