// Decides how one op-kind runs on one target: candidates, legal ones, ranked ones, chosen ones.
// A force comes first, then a measurement, then a hand-written kernel, then the cost model.

#pragma once

#include "compiler/arbiter/Measurements.h"
#include "compiler/arbiter/RecordKeys.h"
#include "compiler/arbiter/Requests.h"

#include <deque>

namespace warpsmith::arbiter {

/// If this variable of the environment is 1, a candidate that cannot be built ends the compile.
inline constexpr llvm::StringLiteral strictBuildsVariable = "WARPSMITH_STRICT_BUILDS";

/// A schedule or a hand-written kernel that can do nothing for the problem.
struct Illegal {
  const schedules::Schedule *schedule;
  std::string name, reason;
};

/// It refers to the forces, kernels and records that it is given.
class Arbiter {
public:
  Arbiter(graph::OpKind op, const Target &target, const Card &card);
  /// Candidates refer to the problem.
  Arbiter(const Arbiter &) = delete;

  /// Gathers the candidates that `forces` allow. Fails, with a diagnostic, if there are none.
  mlir::LogicalResult gather(llvm::ArrayRef<Force> forces,
                             llvm::ArrayRef<CustomKernel> customs = {});
  /// Adds a hand-written kernel, if it is for this op.
  void enter(const CustomKernel &custom);

  /// Takes in the records that speak of this op. Those that are stale go to `staleRecords`.
  void consult(llvm::ArrayRef<Record> records);
  /// Whether a record shows that it passed the oracle and did not spill.
  bool isTimed(const Contender &contender) const;

  /// Takes out a contender that is wrong, whatever is left.
  void disqualify(const Contender &loser, llvm::StringRef reason);
  /// Fails, with a diagnostic, if disqualifications have left some size without a contender.
  mlir::LogicalResult checkCovered() const;

  /// The best contenders still in the running, by bucket. None for an op with nothing to do.
  llvm::SmallVector<Choice> choose() const;

  /// The contenders that can run a typical size, by their estimated seconds for it.
  std::multimap<double, const Contender *> rank() const;

  /// Takes out a contender whose kernel turned out badly, and with it those of its schedule that
  /// are as short of registers. False, and no change, if that would leave some size to the generic
  /// tier or to nothing.
  bool reject(const Contender &loser, llvm::StringRef reason);

  /// Takes out a contender whose kernel could not be built. After many such, all of its schedule
  /// go.
  void strikeOut(const Contender &unbuilt);
  /// The names of those that were struck out one by one.
  llvm::ArrayRef<llvm::StringRef> unbuilt() const { return failedBuilds; }

  tile::KernelOp build(const Choice &choice, mlir::ModuleOp module, llvm::StringRef name) const;

  const std::deque<Contender> &contenders() const { return entered; }
  llvm::ArrayRef<Illegal> illegal() const { return excluded; }
  llvm::ArrayRef<Measurement> measurements() const { return measured; }
  /// For each: its place, and what has changed.
  llvm::ArrayRef<std::string> staleRecords() const { return stale; }
  /// Null if none applies.
  const Force *force() const { return forced; }

  const schedules::Problem problem;

private:
  void obeyForce();
  std::string whyStale(const Record &record) const;
  const Contender *find(const Result &result) const;
  mlir::LogicalResult refuseForce() const;

  std::deque<Contender> entered;
  llvm::SmallVector<Illegal> excluded;
  std::vector<Measurement> measured;
  std::vector<std::string> stale;
  llvm::SmallVector<llvm::StringRef> failedBuilds;
  const Force *forced = nullptr;
  bool hasDisqualified = false;
};

} // namespace warpsmith::arbiter
