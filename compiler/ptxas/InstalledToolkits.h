// Finds the ptxas that built some machine code, among all that are installed.

#pragma once

#include "compiler/ptxas/Toolkit.h"

namespace warpsmith::ptxas {

/// Every ptxas that `findToolkit` could take, any beside the named one, and those of
/// /usr/local/cuda-*.
class InstalledToolkits {
public:
  explicit InstalledToolkits(const std::filesystem::path &named);

  /// `version` may be only a release, such as `12.8`.
  std::optional<Toolkit> withVersion(std::string_view version) const;

private:
  /// In order of preference, and with no fingerprints yet.
  std::vector<Toolkit> toolkits;
};

} // namespace warpsmith::ptxas
