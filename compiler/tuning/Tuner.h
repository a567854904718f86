// `warpsmith tune`: for each op and bucket, checks and times the plausible candidates on a device,
// and adds a record to the file. What the file already has is not measured again.

#pragma once

#include "compiler/pipeline/Compilation.h"
#include "compiler/tuning/Supervisor.h"
#include "runtime/Device.h"

#include <chrono>

namespace warpsmith::tuning {

struct TuneOptions {
  std::vector<std::string> models;
  std::filesystem::path output;
  /// With one target, and the device's card.
  CompileOptions compile;
  std::shared_ptr<const runtime::Device> device;
  /// Op-kinds and nodes. Empty for all.
  std::vector<std::string> only;
  /// Candidates for each bucket.
  size_t breadth;
  double timeout;
  /// No bucket is begun after this.
  std::chrono::steady_clock::time_point deadline;
};

/// Progress goes to `compile.notify`.
void tune(const TuneOptions &options, Watch &watch);

} // namespace warpsmith::tuning
