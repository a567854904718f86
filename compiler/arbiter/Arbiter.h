// Decides how one op-kind runs on one target: candidates, legal ones, ranked ones, chosen ones.

#pragma once

#include "compiler/arbiter/Buckets.h"
#include "compiler/arbiter/Force.h"
#include "dialects/tile/TileOps.h"

namespace warpsmith::arbiter {

struct Contender {
  const schedules::Schedule *schedule;
  schedules::Candidate candidate;
  /// Why it is out of the running; empty while it is in.
  std::string rejection;
};

struct Choice {
  const Contender *winner;
  llvm::SmallVector<Sizes> sizes;
};

class Arbiter {
public:
  Arbiter(graph::OpKind op, const Target &target, const Card &card);
  /// Candidates refer to the problem.
  Arbiter(const Arbiter &) = delete;

  /// Gathers the candidates that `forces` allow. Fails, with a diagnostic, if there are none.
  mlir::LogicalResult gather(llvm::ArrayRef<Force> forces);

  /// The cheapest contenders still in the running, by bucket. None for an op with nothing to do.
  llvm::SmallVector<Choice> choose() const;

  /// The contenders that can run a typical size, by their estimated seconds for it.
  std::multimap<double, const Contender *> rank() const;

  /// Takes out a contender whose kernel turned out badly, and with it those of its schedule that
  /// are as short of registers. False, and no change, if only a lower tier would be left.
  bool reject(const Contender &loser, llvm::StringRef reason);

  tile::KernelOp build(const Contender &contender, mlir::ModuleOp module,
                       llvm::StringRef name) const;

  const schedules::Problem problem;

private:
  mlir::LogicalResult refuse(const Force &force) const;

  std::vector<Contender> contenders;
  /// Why each schedule that handles the op-kind proposed nothing.
  llvm::SmallVector<std::pair<const schedules::Schedule *, std::string>> illegal;
};

/// Fails, with a diagnostic, on a force that names no schedule or no op of `model`.
mlir::LogicalResult checkForces(llvm::ArrayRef<Force> forces, mlir::func::FuncOp model);

} // namespace warpsmith::arbiter
