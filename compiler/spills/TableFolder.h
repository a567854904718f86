// A folder of spill tables: one for each target and ptxas version.

#pragma once

#include "compiler/spills/Pairing.h"

namespace warpsmith::spills {

/// FOLDER/sm_90a.ptxas-13.0.88.tsv. For a cubin that says only `12.8`, a table of 12.8.93 serves.
std::filesystem::path tablePath(const std::filesystem::path &folder, const Survey &survey);

/// Refuses if there is no table for the survey, saying which there are and how to make one.
PinTable loadTable(const std::filesystem::path &folder, const Survey &survey);

/// A line for each table whose target the inputs are no longer built for.
std::vector<std::string> findLostTargets(const std::filesystem::path &folder,
                                         std::span<const Survey> surveys);

/// A line for each table of a surveyed target whose ptxas has no kernel left among the inputs.
std::vector<std::string> findLostVersions(const std::filesystem::path &folder,
                                          std::span<const Survey> surveys, const GateScope &scope);

} // namespace warpsmith::spills
