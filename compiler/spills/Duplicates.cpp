#include "compiler/spills/Duplicates.h"

#include "compiler/ptxas/Demangle.h"
#include "compiler/spills/StableNames.h"

#include <unordered_map>
#include <utility>

namespace warpsmith::spills {

void joinSeparateBuilds(std::span<Source> sources) {
  std::map<size_t, int> sizes;
  for (const Source &source : sources)
    ++sizes[source.unit];
  std::vector<Source *> loose;
  std::set<const Target *> allTargets;
  for (Source &source : sources)
    if (!source.isFromBuild && !source.kernel && sizes[source.unit] == 1)
      allTargets.insert(loose.emplace_back(&source)->writtenFor);
  if (allTargets.size() < 2)
    return;
  std::map<std::set<std::string>, std::vector<Source *>> byKernels;
  for (Source *source : loose) {
    std::set<std::string> signatures;
    for (const ptxas::PtxEntry &entry : source->ptx->entries())
      signatures.insert(withoutBuildNamespaces(ptxas::readableSignature(entry.symbol)));
    byKernels[signatures].push_back(source);
  }
  for (const auto &[signatures, builds] : byKernels) {
    std::set<const Target *> targets;
    for (const Source *source : builds)
      targets.insert(source->writtenFor);
    for (Source *source : builds)
      if (targets.size() == builds.size() && !signatures.empty())
        source->unit = builds.front()->unit;
  }
}

using Builds = std::vector<Measurement *>;

static auto rankOf(const Measurement *kernel) { return std::pair(kernel->rank, kernel->isLinked); }

/// Loose PTX gives way only to what was built from it, as `nvcc --keep` leaves both.
static bool isReplaced(const Measurement &kernel, const Builds &best) {
  return rankOf(&kernel) < rankOf(best.front()) &&
         (kernel.source->isFromBuild || std::ranges::any_of(
                                            best,
                                            [&](const Measurement *other) {
                                              return other->source->isFromBuild &&
                                                     other->source->origin == kernel.source->origin;
                                            }));
}

/// All that decides a kernel's figures.
static std::string identityOf(const Measurement &kernel) {
  if (kernel.reading == Reading::LeftOut)
    return "";
  if (kernel.reading == Reading::Ptx)
    return kernel.digest() + kernel.source->ptxasFlags;
  const binary::Kernel &code = kernel.code;
  return fmt::format("{} {} {} {} {} {}", code.codeHash, code.registers.value_or(-1),
                     code.stack.value_or(-1), code.staticShared, code.threads.value_or(-1),
                     kernel.source->dynamicShared.value_or(-1));
}

void dropDuplicates(std::vector<Measurement> &kernels) {
  std::unordered_map<std::string_view, Builds> bySignature;
  for (Measurement &kernel : kernels)
    if (!kernel.source->kernel)
      bySignature[kernel.signature].push_back(&kernel);
  for (const auto &[signature, builds] : bySignature) {
    if (builds.size() == 1)
      continue;
    Builds best = builds;
    std::erase_if(best, [top = rankOf(std::ranges::max(builds, {}, rankOf))](const auto *kernel) {
      return rankOf(kernel) != top;
    });
    std::map<std::string, Measurement *> firstWithCode;
    for (Measurement *kernel : builds) {
      if (isReplaced(*kernel, best)) {
        kernel->copies = 0;
      } else if (kernel->source->isFromBuild) {
        Measurement *first = firstWithCode.try_emplace(identityOf(*kernel), kernel).first->second;
        if (first != kernel)
          first->copies += std::exchange(kernel->copies, 0);
      }
    }
  }
  std::erase_if(kernels, [](const Measurement &kernel) { return kernel.copies == 0; });
}

} // namespace warpsmith::spills
