// Finds the two parts of the CUDA toolkit that the compiler needs: ptxas and libdevice.

#pragma once

#include "arch-tables/Target.h"

#include <filesystem>
#include <string>
#include <vector>

namespace warpsmith::ptxas {

struct Toolkit {
  std::filesystem::path ptxas;
  /// `13.0.88`. Register allocation can change with any part of it.
  std::string version;
  /// Tells two programs of one version apart. A script has none, as it could run anything.
  std::optional<std::string> fingerprint = "";
  /// Given to ptxas after Warpsmith's own.
  std::vector<std::string> flags;

  /// libdevice.10.bc, from the same toolkit as ptxas. Refuses if it is not there.
  std::filesystem::path libdevice() const;
};

/// Takes `named` if it is not empty, then WARPSMITH_PTXAS; either may be ptxas or a toolkit's
/// folder. Otherwise takes the toolkit that came with this program, or searches CUDA_HOME,
/// CUDA_PATH, PATH and /usr/local/cuda. Refuses if there is no ptxas, or one too old to use.
Toolkit findToolkit(const std::filesystem::path &named = {});

/// Refuses if the default ptxas is known to write wrong machine code for one of `targets`.
void requireSoundToolkit(std::span<const Target *const> targets);

} // namespace warpsmith::ptxas
