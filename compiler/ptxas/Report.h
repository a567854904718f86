// Reads what `ptxas -v` prints into resources per entry.

#pragma once

#include "runtime/Manifest.h"

#include <functional>
#include <map>

namespace warpsmith::ptxas {

/// By entry symbol. Spills, stack and remarks include those of the entry's callees. A remark reads
/// `C7511: wgmma.mma_async instructions are serialized due to ...`.
using Report = std::map<std::string, runtime::KernelResources, std::less<>>;

/// `ptx` is what was assembled: some remarks name no function, and only the source tells whose
/// they are. Warnings are among the remarks only if the module has one entry. Refuses a log that
/// leaves out an entry's figures.
Report parseReport(std::string_view log, std::string_view ptx);

/// A warning or a remark in ptxas's log.
struct Warning {
  /// `CODE: words`. Without the function's name, it reads the same wherever it arises.
  std::string remark;
  /// The functions that it names.
  std::vector<std::string_view> functions;
  /// ptxas numbers its remarks, and not its warnings.
  bool isNumbered = false;
};

/// `isFunction` tells a function's name from other quoted words.
std::vector<Warning> parseWarnings(std::string_view log,
                                   const std::function<bool(std::string_view)> &isFunction = {});

/// The `C7511` of a remark.
std::string_view remarkCode(std::string_view remark);

/// Whether ptxas made each wgmma wait for the one before.
bool hasSerializedWgmma(const runtime::KernelResources &resources);

} // namespace warpsmith::ptxas
