// `--candidate FILE`: a kernel written by hand, in the tile dialect or in PTX. Either way a
// `tile.kernel` says how it is launched; for PTX that op has no body, and stands in comments.

#pragma once

#include "dialects/tile/TileOps.h"
#include "passes/schedules/Schedule.h"

namespace warpsmith::arbiter {

/// Stands for all hand-written kernels. It is in no registry, and proposes nothing itself.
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
  /// An op-kind, or a node of the model.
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
