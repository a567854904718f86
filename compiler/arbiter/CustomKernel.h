// `--candidate FILE`: a kernel written by hand, in the tile dialect or in PTX. A `tile.kernel` op
// describes its launch. In a PTX file that op has no body, and is written in `//!` comments,
// or comes from a launch description beside the file.

#pragma once

#include "dialects/tile/TileOps.h"
#include "passes/schedules/Schedule.h"

namespace warpsmith::arbiter {

/// The schedule of every hand-written kernel. It is not registered and proposes nothing.
extern const schedules::Schedule customSchedule;

class CustomKernel {
public:
  /// Fails, with a diagnostic, on a file that is malformed.
  static mlir::FailureOr<CustomKernel> read(const std::filesystem::path &path,
                                            mlir::MLIRContext &context);

  /// Whether it claims to compute `op`.
  bool isFor(graph::OpKind op) const;
  /// Empty if its target, arguments and multiples suit the problem.
  std::string whyIllegal(const schedules::Problem &problem) const;
  schedules::Candidate candidateFor(const schedules::Problem &problem) const;

  /// Adds a copy to `module`, with the problem's target and extents.
  tile::KernelOp instantiate(const schedules::Problem &problem, mlir::ModuleOp module,
                             llvm::StringRef kernelName) const;
  bool isPtx() const { return !ptx.empty(); }
  std::string ptxWithEntry(llvm::StringRef kernelName) const;

  std::string file;
  /// "custom-" and the file's name.
  std::string name;
  std::string digest;
  /// The op-kind or model node that it computes.
  std::string replaces;

private:
  tile::KernelOp kernel() const { return *parsed.get().getOps<tile::KernelOp>().begin(); }
  mlir::LogicalResult readConditions();
  mlir::LogicalResult checkEntry() const;

  mlir::OwningOpRef<mlir::ModuleOp> parsed;
  std::string ptx;
  /// What "$m", "$n" and "$k" must be multiples of.
  std::map<std::string, int64_t> multiples;
};

} // namespace warpsmith::arbiter
