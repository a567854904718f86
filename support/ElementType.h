// The element types of tensors at rest: in files, in bundles and at the runtime's interface.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace warpsmith {

/// The values are those of the C API's `ws_type`. A `Bool` takes a byte. The 4-bit types pack two
/// to a byte, low half first. `F8E4M3` is the variant with no infinities.
enum class ElementType : int32_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  F8E4M3,
  F8E5M2,
  F8E8M0,
  F4E2M1,
  I4,
  U4,
};
constexpr int elementTypeCount = static_cast<int>(ElementType::U4) + 1;

/// "bool", "i32", "u8", "bf16", "f8e4m3"...
const char *nameOf(ElementType type);
std::optional<ElementType> parseElementType(std::string_view name);

int bitWidth(ElementType type);
bool isFloat(ElementType type);
bool isSignedInteger(ElementType type);
/// The bytes that `count` packed elements take.
int64_t byteSize(ElementType type, int64_t count);

/// Element `index` of packed data, which need not be aligned. Integers beyond 2^53 are rounded.
double loadElement(ElementType type, const std::byte *data, int64_t index);
/// Floats round to nearest even. Integers truncate and saturate, and NaN becomes 0.
void storeElement(ElementType type, std::byte *data, int64_t index, double value);
/// The value that storing and then loading would give.
double roundTo(ElementType type, double value);

} // namespace warpsmith
