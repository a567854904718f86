// How a measurement reads, in words and in JSON. A figure that was not measured is `-` or null.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// Stores and loads: `56/64`, or `0`.
std::string printSpills(const Measurement &kernel);
/// `512`, or `512+?` when the dynamic part is unknown.
std::string printShared(const Measurement &kernel);
/// `2`, or `<=2` when the dynamic shared memory is unknown.
std::string printBlocks(const Measurement &kernel);
std::string printOptional(std::optional<int64_t> figure);

/// One row per entry, then ptxas's remarks.
std::string printKernelTable(const Survey &survey);

/// Resident warps over the most that an SM can hold.
std::optional<double> occupancy(const Measurement &kernel, const Target &target);

std::string jsonOptional(std::optional<int64_t> figure);
std::string jsonStrings(std::span<const std::string> strings);
std::string kernelJson(const Measurement &kernel);
/// The members that say what a survey is: its target, ptxas and card.
std::vector<std::string> surveyJsonMembers(const Survey &survey);
/// A whole document: `members` after the version of the reports' JSON format.
std::string jsonDocument(std::vector<std::string> members);

} // namespace warpsmith::spills
