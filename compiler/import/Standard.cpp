#include "compiler/import/Standard.h"

#include <algorithm>

namespace warpsmith::onnx {

std::span<const Definition> getDefinitions() {
  using namespace std::string_view_literals;
  static constexpr Definition definitions[] = {
#include "compiler/import/Standard.inc"
  };
  return definitions;
}

const Definition *findDefinition(std::string_view name, int64_t opset) {
  const Definition *found = nullptr;
  for (const Definition &version :
       std::ranges::equal_range(getDefinitions(), name, {}, &Definition::name))
    if (version.since <= opset)
      found = &version;
  return found;
}

} // namespace warpsmith::onnx
