#include "dialects/graph/ElementTypes.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/TypeSwitch.h"

#include <fmt/format.h>

using namespace mlir;

namespace warpsmith {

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

} // namespace warpsmith
