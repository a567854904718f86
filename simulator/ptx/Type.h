// PTX's fundamental types and state spaces.

#pragma once

#include <optional>
#include <string_view>

namespace warpsmith::sim {

// clang-format off
enum class Type {
  Pred,
  B8, B16, B32, B64,
  U8, U16, U32, U64,
  S8, S16, S32, S64,
  F16, BF16, TF32, F32, F64, E4M3, E5M2, E2M1,
  U16x2, S16x2, F16x2, BF16x2, F32x2, E4M3x2, E5M2x2, E2M1x2,
};
// clang-format on

/// From a name without its dot.
std::optional<Type> findType(std::string_view name);
int bitsOf(Type type);
inline int bytesOf(Type type) { return (bitsOf(type) + 7) / 8; }
/// The type of each half of a packed pair; any other type itself.
Type elementOf(Type type);
inline bool isPacked(Type type) { return type >= Type::U16x2; }
inline bool isSigned(Type type) { return type >= Type::S8 && type <= Type::S64; }
inline bool isFloat(Type type) { return elementOf(type) >= Type::F16; }

enum class Space { Generic, Global, Shared, SharedCluster, Local, Const, Param };

std::optional<Space> findSpace(std::string_view name);

} // namespace warpsmith::sim
