// What ptxas said while nvcc built an object. It is kept in a file beside the object, since the
// machine code does not record it.

#pragma once

#include "compiler/ptxas/Report.h"
#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// Runs `command`, in which nvcc makes one object, passes on what it prints, and writes the
/// record. Returns the command's exit status.
int compileAndRecord(const std::vector<std::string> &command);

/// The lines of a record for one run of ptxas, which made `program`.
std::string printRecordRows(const binary::Program &program, std::string_view log,
                            const ptxas::Report &report);

class WarningRecords {
public:
  /// Passes over an object that has no record, or if either has changed since it was recorded.
  void addObject(const std::filesystem::path &object);
  void addRows(std::string_view rows);

  /// Gives their warnings to those of `kernels` that were recorded. They are of one cubin.
  void apply(std::span<Measurement *const> kernels) const;

private:
  struct Build {
    /// The hash of its code or, since the device linker changes that, `unlinked`.
    std::string code;
    std::vector<std::string> remarks;
  };

  /// Adds the remarks of that build of a function. Returns whether it was recorded.
  bool collect(const Measurement &kernel, std::string_view symbol, std::string_view code,
               std::vector<std::string> &remarks) const;

  /// By target and function.
  std::multimap<std::string, Build> builds;
};

} // namespace warpsmith::spills
