// Where a kernel's spills and local arrays are, and what capped its registers.

#pragma once

#include "compiler/binary/Traffic.h"
#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

using TrafficByKernel = std::map<const Measurement *, std::vector<binary::Traffic>>;

/// Whether the kernel may have any traffic to find.
bool usesStack(const Measurement &kernel);

/// Reads the code of `kernels` again, which are of `survey`, and keeps the `most` worst places of
/// each. PTX is assembled again with line information.
TrafficByKernel findTraffic(const Survey &survey, std::span<const Measurement *const> kernels,
                            size_t most = SIZE_MAX);

/// `spill`, `local array`, and so on.
std::string_view nameOf(binary::Access::Kind kind);

/// `a.cuh:9, inlined at b.cu:7`, `PTX line 88: add.f32 %f1, %f2, %f3;` or `solve+0x230..0x4f0`.
std::string printPlace(const binary::Traffic &traffic);

/// For Warpsmith's own kernels, the model's first few nodes; otherwise empty.
std::string printNodes(const Measurement &kernel);

/// What `spills why` prints about one kernel.
struct Explanation {
  const Survey *survey;
  const Measurement *kernel;
  std::vector<binary::Traffic> traffic;
};

/// Lists at most `mostPlaces` places for each kernel.
std::string printText(std::span<const Explanation> explanations, size_t mostPlaces);
std::string printJson(std::span<const Explanation> explanations);

} // namespace warpsmith::spills
