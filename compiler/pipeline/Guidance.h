// What the user hands the arbiter: forces, hand-written kernels and tuning records.

#pragma once

#include "compiler/arbiter/Arbiter.h"
#include "compiler/pipeline/Compilation.h"
#include "compiler/pipeline/Session.h"

namespace warpsmith {

class Guidance {
public:
  /// Reads the files that the options name. A damaged record is a warning.
  Guidance(Session &session, const CompileOptions &options);

  llvm::ArrayRef<arbiter::Record> records() const {
    return file ? file->records : arbiter::shippedRecords().records;
  }

  /// Warns of hand-written kernels and records that none of one target's arbiters used.
  void reportUnused(llvm::ArrayRef<const arbiter::Arbiter *> arbiters) const;

  llvm::SmallVector<arbiter::Force> forces;
  std::vector<arbiter::CustomKernel> customs;

private:
  void reportRecords(llvm::ArrayRef<const arbiter::Arbiter *> arbiters) const;

  Session &session;
  std::string fileName;
  /// If absent, the shipped records are used.
  std::optional<arbiter::Records> file;
};

/// Refuses a malformed file, and two of one name.
std::vector<arbiter::CustomKernel> readCustomKernels(Session &session,
                                                     llvm::ArrayRef<std::string> files);

} // namespace warpsmith
