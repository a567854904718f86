#include "simulator/ptx/Type.h"

namespace warpsmith::sim {

namespace {

struct TypeInfo {
  std::string_view name;
  int bits;
  std::optional<Type> element;
};

// In the order of `Type`.
// clang-format off
constexpr TypeInfo types[] = {
    {"pred", 1},
    {"b8", 8}, {"b16", 16}, {"b32", 32}, {"b64", 64},
    {"u8", 8}, {"u16", 16}, {"u32", 32}, {"u64", 64},
    {"s8", 8}, {"s16", 16}, {"s32", 32}, {"s64", 64},
    {"f16", 16}, {"bf16", 16}, {"tf32", 32}, {"f32", 32}, {"f64", 64},
    {"e4m3", 8}, {"e5m2", 8}, {"e2m1", 4},
    {"u16x2", 32, Type::U16}, {"s16x2", 32, Type::S16},
    {"f16x2", 32, Type::F16}, {"bf16x2", 32, Type::BF16}, {"f32x2", 64, Type::F32},
    {"e4m3x2", 16, Type::E4M3}, {"e5m2x2", 16, Type::E5M2}, {"e2m1x2", 8, Type::E2M1},
};
// clang-format on

} // namespace

std::optional<Type> findType(std::string_view name) {
  for (const TypeInfo &info : types)
    if (info.name == name)
      return static_cast<Type>(&info - types);
  return std::nullopt;
}

int bitsOf(Type type) { return types[static_cast<int>(type)].bits; }

Type elementOf(Type type) { return types[static_cast<int>(type)].element.value_or(type); }

std::optional<Space> findSpace(std::string_view name) {
  if (name == "global")
    return Space::Global;
  if (name == "shared" || name == "shared::cta")
    return Space::Shared;
  if (name == "shared::cluster")
    return Space::SharedCluster;
  if (name == "local")
    return Space::Local;
  if (name == "const")
    return Space::Const;
  if (name == "param" || name == "param::entry" || name == "param::func")
    return Space::Param;
  return std::nullopt;
}

} // namespace warpsmith::sim
