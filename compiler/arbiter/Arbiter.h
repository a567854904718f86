// Chooses the kernels for one op-kind on one target. In order of precedence: `--force`, a tuning
// record, a hand-written kernel, and then the cost model.

#pragma once

#include "compiler/arbiter/Measurements.h"
#include "compiler/arbiter/RecordKeys.h"
#include "compiler/arbiter/Requests.h"

#include <deque>

namespace warpsmith::arbiter {

/// If this variable of the environment is 1, a candidate that cannot be built ends the compile.
inline constexpr llvm::StringLiteral strictBuildsVariable = "WARPSMITH_STRICT_BUILDS";

/// A schedule or hand-written kernel that cannot handle the problem.
struct Illegal {
  const schedules::Schedule *schedule;
  std::string name, reason;
};

/// The forces, hand-written kernels and records that it is given must outlive it.
class Arbiter {
public:
  Arbiter(graph::OpKind op, const Target &target, const Card &card);
  /// Not copyable, because the candidates refer to `problem`.
  Arbiter(const Arbiter &) = delete;

  /// Gathers the candidates that `forces` allow. Fails, with a diagnostic, if there are none.
  mlir::LogicalResult gather(llvm::ArrayRef<Force> forces,
                             llvm::ArrayRef<CustomKernel> customs = {});
  /// Adds a hand-written kernel, if it is for this op.
  void enter(const CustomKernel &custom);

  /// Takes in the tuning records for this op. Stale ones are listed in `staleRecords`.
  void consult(llvm::ArrayRef<Record> records);
  /// Whether a record shows that it passed the oracle and did not spill.
  bool isTimed(const Contender &contender) const;

  /// Removes a contender that gives wrong results, even if no other is left.
  void disqualify(const Contender &loser, llvm::StringRef reason);
  /// Fails, with a diagnostic, if disqualifications have left some size without a contender.
  mlir::LogicalResult checkCovered() const;

  /// The best remaining contender for each bucket. Empty for an op with nothing to compute.
  llvm::SmallVector<Choice> choose() const;

  /// The contenders that can run a typical size, by their estimated seconds for it.
  std::multimap<double, const Contender *> rank() const;

  /// Removes a contender whose kernel spilled or was serialised, and those of its schedule with no
  /// more spare registers. Returns false and changes nothing if that would leave some size with
  /// only the generic tier, or with no kernel.
  bool reject(const Contender &loser, llvm::StringRef reason);

  /// Removes a contender that could not be built, and its whole schedule after many such failures.
  void strikeOut(const Contender &unbuilt);
  /// The names of the contenders that could not be built.
  llvm::ArrayRef<llvm::StringRef> unbuilt() const { return failedBuilds; }

  tile::KernelOp build(const Choice &choice, mlir::ModuleOp module, llvm::StringRef name) const;

  const std::deque<Contender> &contenders() const { return entered; }
  llvm::ArrayRef<Illegal> illegal() const { return excluded; }
  llvm::ArrayRef<Measurement> measurements() const { return measured; }
  /// The place of each stale record, and what has changed since it was measured.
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
  schedules::BucketLimits limits;
  std::vector<schedules::Regime> regimes;
  llvm::SmallVector<Illegal> excluded;
  std::vector<Measurement> measured;
  std::vector<std::string> stale;
  llvm::SmallVector<llvm::StringRef> failedBuilds;
  const Force *forced = nullptr;
  bool hasDisqualified = false;
};

} // namespace warpsmith::arbiter
