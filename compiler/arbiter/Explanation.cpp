#include "compiler/arbiter/Explanation.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {
namespace {

/// Why a contender lost. The time is formatted later, since only a few of thousands are listed.
struct Loss {
  StringRef reason;
  std::optional<double> seconds;
};

/// Compares the contenders at one size of a choice: one that was measured, if there is any.
class Explainer {
public:
  Explainer(const Arbiter &arbiter, const Choice &choice);

  int64_t comparedSize() const { return size; }
  std::string whyWon() const;
  std::vector<runtime::Loser> losers() const;

private:
  /// `seconds` is its measured time, or else its estimate.
  Loss whyLost(const Contender &loser, double seconds, double winnerEstimate) const;
  double estimate(const Contender &each) const { return each.candidate.costAt(size, regime); }
  bool isTimed(const Contender &each) const {
    return measurement && measurement->seconds.contains(&each);
  }

  const Arbiter &arbiter;
  const Contender &winner;
  const Measurement *measurement = nullptr;
  const Regime *regime;
  int64_t size;
  std::string cannotRun;
};

} // namespace

static StringRef extentName(graph::OpKind op) {
  if (isa<graph::Product>(op.getOperation()))
    return "M";
  if (isa<graph::AttentionOp>(op.getOperation()))
    return "queries";
  return op.getBody()->getNumArguments() ? "rows" : "row length";
}

static std::string describeBucket(graph::OpKind op, ArrayRef<Sizes> pieces) {
  auto describe = [](const SizeSet &sizes) {
    auto [lo, hi] = sizes.range;
    std::string text = lo == hi          ? std::to_string(lo)
                       : hi == INT64_MAX ? fmt::format("from {}", lo)
                                         : fmt::format("{}..{}", lo, hi);
    if (sizes.divisor > 1)
      text += fmt::format(" if {}a multiple of {}", sizes.multiples ? "" : "not ", sizes.divisor);
    return text;
  };
  // One regime stands for all, as a kernel may serve a dozen.
  const Regime *regime = pieces.front().regime;
  ArrayRef<Sizes> first =
      pieces.take_while([&](const Sizes &each) { return each.regime == regime; });
  std::string text =
      extentName(op).str() + " " + llvm::join(llvm::map_range(first, describe), ", ");
  if (regime)
    for (auto [index, condition] : llvm::enumerate(regime->conditions))
      text += fmt::format("{} {} is {}", index ? " and" : ", where", condition.first,
                          describe(condition.second));
  return first.size() < pieces.size() ? text + ", and for some other shapes" : text;
}

/// The size in `sizes` that is nearest to `wanted`, to within the divisor.
static int64_t sizeNear(int64_t wanted, const Sizes &sizes) {
  int64_t size = std::max<int64_t>(std::clamp(wanted, sizes.range.lo, sizes.range.hi), 1);
  return sizes.multiples ? llvm::alignTo(size, sizes.divisor) : size + (size % sizes.divisor == 0);
}

Explainer::Explainer(const Arbiter &arbiter, const Choice &choice)
    : arbiter(arbiter), winner(*choice.winner), regime(choice.sizes.front().regime),
      size(
          sizeNear(arbiter.problem.typical(arbiter.problem.bucketExtent()), choice.sizes.front())) {
  for (const Measurement &each : arbiter.measurements())
    for (const Sizes &sizes : choice.sizes)
      if (int64_t last = each.record->last;
          each.seconds.contains(&winner) && sizeNear(last, sizes) == last)
        measurement = &each, size = last;
  // Otherwise use a record whose bucket contains the size.
  for (const Measurement &each : arbiter.measurements())
    if (!measurement && each.seconds.contains(&winner) && each.record->first <= size &&
        size <= each.record->last)
      measurement = &each, size = each.record->last;
  cannotRun =
      fmt::format("illegal: it cannot run {} {}", extentName(arbiter.problem.op).str(), size);
}

static std::string microseconds(double seconds) { return fmt::format("{:.2f} us", seconds * 1e6); }

std::string Explainer::whyWon() const {
  std::string at = fmt::format("at {} {}", extentName(arbiter.problem.op).str(), size), text;
  if (measurement)
    text =
        fmt::format("measured {} {} on {} ({})", microseconds(measurement->seconds.lookup(&winner)),
                    at, measurement->record->device, measurement->record->place);
  else if (winner.custom)
    text = "written by hand, and it passed the oracle";
  else if (winner.schedule->tier == Tier::Generic &&
           isa<graph::Product, graph::AttentionOp>(*arbiter.problem.op))
    text = "it takes any op of its kind";
  else
    text = fmt::format("estimated {} {} on {}", microseconds(estimate(winner)), at,
                       arbiter.problem.card.name);
  return arbiter.force() ? fmt::format("--force {}; {}", arbiter.force()->text, text) : text;
}

Loss Explainer::whyLost(const Contender &loser, double seconds, double winnerEstimate) const {
  if (!loser.isRunning())
    return {loser.rejection};
  if (!loser.takes(size) || std::isinf(seconds))
    return {cannotRun};
  if (isTimed(loser))
    return {seconds >= measurement->seconds.lookup(&winner)
                ? "slower: measured"
                : "faster only here, or by too little: measured",
            seconds};
  if (winner.custom)
    return {"outranked by a hand-written kernel"};
  if (loser.schedule->tier == Tier::Generic && winner.schedule->tier != Tier::Generic)
    return {"slower: a last resort"};
  return {measurement                 ? "not measured: estimated"
          : seconds >= winnerEstimate ? "slower: estimated"
                                      : "slower over the whole bucket: estimated",
          seconds};
}

/// Lists every timed candidate, and the best few of the untimed ones for each cause of losing.
std::vector<runtime::Loser> Explainer::losers() const {
  constexpr size_t listed = 2;
  std::multimap<std::pair<bool, double>, const Contender *> ranking;
  for (const Contender &each : arbiter.contenders())
    if (&each != &winner)
      ranking.emplace(std::pair(!isTimed(each), isTimed(each) ? measurement->seconds.lookup(&each)
                                                              : estimate(each)),
                      &each);

  std::vector<runtime::Loser> losers;
  std::map<std::pair<StringRef, StringRef>, std::pair<size_t, size_t>> countsAndPlaces;
  double winnerEstimate = estimate(winner);
  for (const auto &[rank, loser] : ranking) {
    auto [reason, seconds] = whyLost(*loser, rank.second, winnerEstimate);
    StringRef cause = reason.split(':').first;
    auto &[count, place] = countsAndPlaces[{loser->schedule->name, cause}];
    if (isTimed(*loser) || loser->custom || ++count <= listed) {
      losers.push_back(
          {loser->candidate.name, reason.str() + (seconds ? " " + microseconds(*seconds) : "")});
      continue;
    }
    if (count == listed + 1) {
      place = losers.size();
      losers.push_back({.reason = cause.str()});
    }
  }
  for (const auto &[group, countAndPlace] : countsAndPlaces)
    if (auto [count, place] = countAndPlace; count > listed)
      losers[place].candidate = fmt::format("{} more of {}", count - listed, group.first.str());
  for (const Illegal &illegal : arbiter.illegal())
    losers.push_back({illegal.name, "illegal: " + illegal.reason});
  return losers;
}

runtime::Explanation explain(const Arbiter &arbiter, const Choice &choice) {
  Explainer explainer(arbiter, choice);
  const Contender &winner = *choice.winner;
  std::vector<std::string> notes = arbiter.staleRecords();
  if (!winner.candidate.note.empty())
    notes.push_back(winner.candidate.note);
  if (winner.candidate.describeGap)
    if (std::string gap = winner.candidate.describeGap(explainer.comparedSize()); !gap.empty())
      notes.push_back(gap);
  return {.bucket = describeBucket(arbiter.problem.op, choice.sizes),
          .reason = explainer.whyWon(),
          .budget = fmt::format("{:.0e}", winner.schedule->budget(arbiter.problem)),
          .notes = notes,
          .losers = explainer.losers()};
}

std::string whyGeneric(const Arbiter &arbiter, const Choice &choice) {
  // Below this many multiply-adds, the launch costs as much as the arithmetic.
  constexpr int64_t heavy = 1 << 24;
  auto op = dyn_cast<graph::Product>(arbiter.problem.op.getOperation());
  if (!op || choice.winner->schedule->tier != Tier::Generic || arbiter.force() ||
      arbiter.problem.ranges.bounds(product(op.getDomain()) * op.getDepth()).hi < heavy)
    return "";

  // Prefer the portable tier's reason, since that tier has the weakest requirements.
  std::string obstacle = "no configuration of another schedule fits it";
  for (Tier tier : {Tier::Native, Tier::Portable})
    for (const Illegal &illegal : arbiter.illegal())
      if (illegal.schedule->tier == tier)
        obstacle = illegal.reason;
  bool isWide = op.getFactorType().getIntOrFloatBitWidth() > 32 ||
                (op.getFactorType().isInteger() && !op.multipliesBytes());
  return fmt::format("{}. To avoid it, {}, or enter a kernel with --candidate", obstacle,
                     isWide ? "cast the factors to f32, bf16 or f16 in the model"
                            : "change that in the model");
}

} // namespace warpsmith::arbiter
