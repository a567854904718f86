#include "compiler/arbiter/Measurements.h"

using namespace mlir;

namespace warpsmith::arbiter {

/// A smaller gain is as likely to be noise.
static constexpr double margin = 1.015;
/// The margin for an op between others, which it affects through L2 and the card's power. On an
/// H100, a kernel that was 3% faster alone made a whole model slower.
static constexpr double marginInModel = 1.04;
static constexpr size_t mostKernels = schedules::BucketLimits().mostKernels + 4;

/// The winner at `size`, among the sizes that pass the same divisibility test as `measured`.
/// Multiples and non-multiples run differently, so a measurement applies only to its own kind.
/// Of several regimes, the first counts.
static const Contender *holderOf(ArrayRef<Choice> choices, int64_t size, int64_t measured) {
  const Contender *holder = nullptr;
  const schedules::Regime *first = nullptr;
  for (const Choice &choice : choices)
    for (const Sizes &sizes : choice.sizes)
      if (sizes.range.lo <= size && size <= sizes.range.hi && sizes.isOfSameSort(measured) &&
          (!holder || sizes.regime < first))
        holder = choice.winner, first = sizes.regime;
  return holder;
}

/// Whether `challenger` is within the margin of `holder` in every record of the same bucket.
static bool keepsUp(const Contender *challenger, const Contender *holder, int64_t measured,
                    ArrayRef<Measurement> all) {
  return llvm::all_of(all, [&](const Measurement &other) {
    if (other.record->last != measured || !other.seconds.contains(holder))
      return true;
    return other.seconds.contains(challenger) &&
           other.seconds.lookup(challenger) <= other.seconds.lookup(holder) * margin;
  });
}

/// The fastest contender. One that needs a new kernel must win by the margin.
static const Contender *fastest(const Measurement &measurement, ArrayRef<Measurement> all,
                                ArrayRef<Choice> choices) {
  int64_t measured = measurement.record->last;
  const Contender *holder = holderOf(choices, measured, measured);
  const Contender *best = nullptr;
  double least = INFINITY;
  for (auto [contender, seconds] : measurement.seconds) {
    bool isNew = llvm::none_of(choices, [&](const Choice &c) { return c.winner == contender; });
    if (isNew)
      seconds *= choices.size() < mostKernels ? margin : INFINITY;
    if (contender->isRunning() && seconds < least && keepsUp(contender, holder, measured, all))
      best = contender, least = seconds;
  }
  return best;
}

/// Whether `challenger` should win at `size`. The cost model scales measured times to that size.
static bool isFaster(const Contender &challenger, const Contender &holder, int64_t size,
                     const Measurement &measurement) {
  int64_t measured = measurement.record->last;
  bool isTimed = measurement.seconds.contains(&holder);
  // A holder that was not timed, perhaps because it spilled there, may still be the best here.
  if (!isTimed && (holder.custom || measurement.isBorrowed))
    return false;
  if (!isTimed && size == measured)
    return true;
  auto expected = [&](const Contender &contender, const Contender &calibration) {
    return contender.candidate.cost(std::max<int64_t>(size, 1)) /
           calibration.candidate.cost(measured) * measurement.seconds.lookup(&calibration);
  };
  return expected(challenger, challenger) * (measurement.hasNeighbours ? marginInModel : margin) <
         expected(holder, isTimed ? holder : challenger);
}

static void joinNeighbours(SmallVectorImpl<Sizes> &pieces) {
  llvm::sort(pieces, [](const Sizes &a, const Sizes &b) {
    return std::tuple(a.regime, !a.multiples, a.range.lo) <
           std::tuple(b.regime, !b.multiples, b.range.lo);
  });
  for (size_t i = pieces.size(); i-- > 1;)
    if (pieces[i - 1].isFollowedBy(pieces[i])) {
      pieces[i - 1].range.hi = pieces[i].range.hi;
      pieces.erase(&pieces[i]);
    }
}

/// Gives `winner` the sizes in `part` that pass the same divisibility test as `measured`.
static void handOver(SmallVectorImpl<Choice> &choices, Interval part, int64_t measured,
                     const Contender &winner) {
  SmallVector<Sizes> won;
  for (Choice &choice : choices)
    for (const Sizes &sizes : std::exchange(choice.sizes, {})) {
      auto keep = [&](SmallVectorImpl<Sizes> &into, int64_t lo, int64_t hi) {
        Interval both{std::max(lo, sizes.range.lo), std::min(hi, sizes.range.hi)};
        if (both.lo <= both.hi)
          into.push_back({{both, sizes.divisor, sizes.multiples}, sizes.regime});
      };
      bool isWon = sizes.isOfSameSort(measured) &&
                   (sizes.multiples ? sizes.divisor : 1) % winner.candidate.multipleOf == 0;
      keep(choice.sizes, 0, part.lo - 1);
      keep(isWon ? won : choice.sizes, part.lo, part.hi);
      keep(choice.sizes, part.hi + 1, INT64_MAX);
    }
  auto *own = llvm::find_if(choices, [&](const Choice &c) { return c.winner == &winner; });
  llvm::append_range((own == choices.end() ? choices.emplace_back(&winner) : *own).sizes, won);
  llvm::erase_if(choices, [](const Choice &choice) { return choice.sizes.empty(); });
  for (Choice &choice : choices)
    joinNeighbours(choice.sizes);
}

void applyMeasurements(SmallVectorImpl<Choice> &choices, ArrayRef<Measurement> measurements,
                       Interval range) {
  constexpr int64_t probes = 16;
  for (const Measurement &measurement : measurements) {
    const Record &record = *measurement.record;
    const Contender *winner = fastest(measurement, measurements, choices);
    if (!winner)
      continue;
    Interval bucket{std::max({record.first, range.lo, winner->candidate.shortest}),
                    std::min(record.last, range.hi)};
    int64_t step = std::max<int64_t>((record.last - record.first + 1) / probes, 1);
    int64_t size = bucket.hi;
    for (; size >= bucket.lo; size -= step) {
      const Contender *holder = holderOf(choices, size, record.last);
      if (holder != winner && !(holder && isFaster(*winner, *holder, size, measurement)))
        break;
    }
    if (size < bucket.hi)
      handOver(choices, {std::max(size + 1, bucket.lo), bucket.hi}, record.last, *winner);
  }
}

} // namespace warpsmith::arbiter
