#include "compiler/import/DimSetting.h"

#include "support/Error.h"

#include "llvm/ADT/StringRef.h"

namespace warpsmith {

DimSetting DimSetting::parse(std::string_view text) {
  auto [name, range] = llvm::StringRef(text).rsplit('=');
  auto [first, last] = range.contains("..") ? range.split("..") : std::pair(range, range);
  DimSetting setting{name.str(), 0, 0};
  if (name.empty() || first.getAsInteger(10, setting.lo) || last.getAsInteger(10, setting.hi))
    refuse("'{}' is not NAME=N or NAME=LO..HI", text);
  if (setting.lo < 0 || setting.lo > setting.hi || setting.hi > INT32_MAX)
    refuse("'{}' needs 0 <= LO <= HI <= {}", text, INT32_MAX);
  return setting;
}

} // namespace warpsmith
