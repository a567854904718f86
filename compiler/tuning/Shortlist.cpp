#include "compiler/tuning/Shortlist.h"

using namespace mlir;

namespace warpsmith::tuning {

using arbiter::Contender;

Shortlist drawShortlist(const KernelFamily &family, Interval bucket, size_t breadth) {
  // To diversify the list, penalise a candidate for each word that its name shares with those
  // already on it. The cost model makes the same mistakes on similar candidates.
  constexpr double likenessCharge = 0.05, hopeless = 3;
  Shortlist list;
  llvm::StringMap<int> uses;
  auto add = [&](const Contender *contender) {
    if (!contender->canRun(bucket.hi) || llvm::is_contained(list.contenders, contender))
      return;
    list.contenders.push_back(contender);
    for (StringRef word : llvm::split(contender->candidate.name, '-'))
      ++uses[word];
  };
  for (Interval part : {Interval{bucket.hi, bucket.hi}, bucket})
    for (const CompiledKernel &kernel : family.kernels)
      for (const arbiter::Sizes &sizes : kernel.choice.sizes)
        if (sizes.range.lo <= part.hi && part.lo <= sizes.range.hi && sizes.isOfSameSort(bucket.hi))
          add(kernel.choice.winner);
  list.incumbents = list.contenders.size();

  std::vector<std::pair<double, const Contender *>> rivals;
  double best = INFINITY;
  for (const Contender &each : family.arbiter->contenders()) {
    if (each.custom)
      add(&each);
    else if (each.isRunning() && each.canRun(bucket.hi))
      best = std::min(best, rivals.emplace_back(each.candidate.cost(bucket.hi), &each).first);
  }
  llvm::erase_if(rivals, [&](const auto &rival) { return rival.first > hopeless * best; });
  // These are what compiles for one size of the bucket would choose. A record can overrule only a
  // choice that it has timed.
  constexpr int64_t probes = 8;
  int64_t step = std::max<int64_t>((bucket.hi - bucket.lo + 1) / probes, 1);
  for (int64_t size = bucket.hi; size >= std::max<int64_t>(bucket.lo, 1); size -= step) {
    auto costHere = [&](const auto &rival) { return rival.second->candidate.cost(size); };
    if (!rivals.empty() && list.contenders.size() < breadth)
      add(std::ranges::min_element(rivals, {}, costHere)->second);
  }

  auto charged = [&](const std::pair<double, const Contender *> &rival) {
    SmallVector<StringRef> words(llvm::split(rival.second->candidate.name, '-'));
    double likeness = 0;
    for (StringRef word : words)
      likeness += double(uses.lookup(word)) / words.size();
    return rival.first * (1 + likenessCharge * likeness);
  };
  while (list.contenders.size() < breadth && !rivals.empty()) {
    auto next = std::ranges::min_element(rivals, {}, charged);
    add(next->second);
    rivals.erase(next);
  }
  return list;
}

} // namespace warpsmith::tuning
