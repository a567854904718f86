#include "compiler/spills/Why.h"

#include "compiler/spills/Reassembly.h"
#include "support/Parallel.h"

#include <mutex>

namespace warpsmith::spills {

using Kernels = std::vector<const Measurement *>;

bool usesStack(const Measurement &kernel) {
  return kernel.failure.empty() && (kernel.code.stack != 0 || kernel.spills());
}

/// The source's PTX assembled with line information. Nothing if that is not the code that was
/// measured, as when another ptxas built a bundle.
static std::optional<std::string> withLines(const Survey &survey, const Kernels &kernels) try {
  ptxas::Toolkit toolkit = survey.toolkit ? *survey.toolkit : ptxas::findToolkit();
  toolkit.flags.emplace_back("--generate-line-info");
  std::string cubin = reassemble(*kernels.front()->source, *survey.target, toolkit).cubin;
  std::set<uint64_t> built;
  for (const binary::Kernel &kernel : readKernels(binary::Program(cubin)))
    built.insert(kernel.codeHash);
  for (const Measurement *kernel : kernels)
    if (!built.contains(kernel->code.codeHash))
      return std::nullopt;
  return cubin;
} catch (const Error &) {
  return std::nullopt;
}

/// For kernels of one source.
static TrafficByKernel findInSource(const Survey &survey, const Kernels &kernels, size_t most) {
  const Source &source = *kernels.front()->source;
  auto findIn = [&](std::string_view cubin, size_t linesBefore = 0) {
    binary::Program program(cubin);
    binary::TrafficFinder finder(program);
    TrafficByKernel found;
    for (const Measurement *kernel : kernels) {
      std::vector<binary::Traffic> &places = found[kernel] = finder.find(kernel->code.symbol);
      places.resize(std::min(places.size(), most));
      places.shrink_to_fit();
      for (binary::Traffic &place : places)
        place.ptxLine += place.ptxLine ? linesBefore : 0;
    }
    return found;
  };
  return reading(source, [&] {
    if (auto cubin = kernels.front()->isKnownByPtx() ? withLines(survey, kernels) : std::nullopt)
      return findIn(*cubin, source.linesBefore);
    if (kernels.front()->reading == Reading::Ptx)
      return findIn(reassemble(source, *survey.target, *survey.toolkit).cubin);
    return source.cubin->read(findIn);
  });
}

TrafficByKernel findTraffic(const Survey &survey, std::span<const Measurement *const> kernels,
                            size_t most) {
  std::map<const Source *, Kernels> bySource;
  for (const Measurement *kernel : kernels)
    if (usesStack(*kernel))
      bySource[kernel->source].push_back(kernel);
  std::vector groups(bySource.begin(), bySource.end());
  TrafficByKernel all;
  std::mutex merging;
  parallelFor(groups.size(), [&](size_t i) {
    TrafficByKernel found = findInSource(survey, groups[i].second, most);
    std::lock_guard lock(merging);
    all.merge(found);
  });
  return all;
}

} // namespace warpsmith::spills
