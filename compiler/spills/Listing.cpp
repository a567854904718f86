#include "compiler/spills/Listing.h"

#include "compiler/spills/EntryNames.h"
#include "compiler/spills/Remarks.h"
#include "support/Parallel.h"

#include <unordered_map>
#include <utility>

namespace warpsmith::spills {

using Measurements = std::vector<Measurement>;

static Measurements listCubin(const Choice &choice, std::string_view bytes) {
  const Source &source = *choice.source;
  binary::Program program(bytes);
  const binary::Cubin &cubin = program.cubin;
  std::unordered_map<std::string_view, const ptxas::PtxEntry *> entries;
  if (source.ptx && !source.packedPtx)
    for (const ptxas::PtxEntry &entry : source.ptx->entries())
      entries[entry.symbol] = &entry;
  Measurements kernels;
  for (binary::Kernel &code : readKernelsAndPtx(program)) {
    Measurement &kernel = kernels.emplace_back(Measurement{choice});
    kernel.code = std::move(code);
    kernel.entry = entries.empty() ? nullptr : entries[kernel.code.symbol];
    kernel.isLinked = cubin.isLinked;
    kernel.virtualArchitecture = cubin.virtualArchitecture;
    kernel.ptxasFlags = cubin.ptxasFlags;
    kernel.ptxasVersion = source.kernel                ? source.ptxasVersion
                          : cubin.ptxasVersion.empty() ? "unknown"
                                                       : cubin.ptxasVersion;
    if (source.kernel)
      addReport(kernel, source.kernel->resources);
  }
  for (const Measurement &kernel : kernels)
    entries.erase(kernel.code.symbol);
  if (!entries.empty())
    refuse("it lacks {}, which the PTX beside it has; build it again, or pass --from-ptx",
           entries.begin()->first);
  return kernels;
}

static bool readsCubin(const Choice &choice) {
  return choice.source->cubin && choice.reading != Reading::Ptx;
}

static Measurements listSource(const Choice &choice) {
  const Source &source = *choice.source;
  Measurements kernels;
  if (readsCubin(choice)) {
    reading(source, [&] {
      kernels =
          source.cubin->read([&](std::string_view bytes) { return listCubin(choice, bytes); });
      addIgnoredBounds(source, kernels);
    });
  } else {
    for (const ptxas::PtxEntry &entry : source.ptx->entries()) {
      Measurement &kernel = kernels.emplace_back(Measurement{choice});
      kernel.entry = &entry;
      kernel.code.symbol = entry.symbol;
    }
  }
  for (Measurement &kernel : kernels)
    startName(kernel);
  return kernels;
}

Measurements listKernels(std::span<const Choice> choices) {
  std::vector<Measurements> parts(choices.size());
  parallelFor(choices.size(), [&](size_t i) {
    Source &source = *choices[i].source;
    if (!readsCubin(choices[i]) && !source.ptx)
      source.setPtx(reading(source, [&] { return source.ptxText(); }));
    parts[i] = listSource(choices[i]);
  });
  size_t count = 0;
  for (const Measurements &part : parts)
    count += part.size();
  Measurements kernels;
  kernels.reserve(count);
  for (Measurements &part : parts)
    std::ranges::move(std::exchange(part, {}), std::back_inserter(kernels));
  return kernels;
}

} // namespace warpsmith::spills
