// The operators of ONNX's default domain, as the onnx package that the build pins defines them.

#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace warpsmith::onnx {

/// One version of an operator, which holds from the opset `since` until the next version.
struct Definition {
  std::string_view name;
  int64_t since;
  /// For `readFunction`. Empty unless one function of other operators defines all its uses.
  std::string_view function;
};

/// In order of name, and then of opset.
std::span<const Definition> getDefinitions();

/// Null if the opset has no such operator.
const Definition *findDefinition(std::string_view name, int64_t opset);

} // namespace warpsmith::onnx
