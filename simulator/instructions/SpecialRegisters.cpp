// The read-only registers that tell a thread where it is.

#include "simulator/decode/Lanewise.h"
#include "simulator/instructions/Families.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

namespace {

struct SpecialRegister {
  std::string_view name;
  /// A scalar register is the first of the three.
  Extent (*read)(const Warp &warp, int lane);
};

Extent scalar(uint64_t value) { return {static_cast<uint32_t>(value)}; }

uint64_t smOf(const Block &block) {
  const Extent &at = block.position, &grid = block.launch.grid;
  return (at[0] + grid[0] * (at[1] + uint64_t{grid[1]} * at[2])) % block.launch.smCount;
}

// clang-format off
constexpr SpecialRegister specialRegisters[] = {
    {"%tid", [](const Warp &w, int lane) { return unflatten(w.index * warpSize + lane, w.block.launch.block); }},
    {"%ntid", [](const Warp &w, int) { return w.block.launch.block; }},
    {"%ctaid", [](const Warp &w, int) { return w.block.position; }},
    {"%nctaid", [](const Warp &w, int) { return w.block.launch.grid; }},
    {"%laneid", [](const Warp &, int lane) { return scalar(lane); }},
    {"%warpid", [](const Warp &w, int) { return scalar(w.index); }},
    {"%smid", [](const Warp &w, int) { return scalar(smOf(w.block)); }},
    {"%nsmid", [](const Warp &w, int) { return scalar(w.block.launch.smCount); }},
    {"%lanemask_eq", [](const Warp &, int lane) { return scalar(1u << lane); }},
    {"%lanemask_lt", [](const Warp &, int lane) { return scalar(~(allLanes << lane)); }},
    {"%lanemask_le", [](const Warp &, int lane) { return scalar(~(~1u << lane)); }},
    {"%lanemask_gt", [](const Warp &, int lane) { return scalar(~1u << lane); }},
    {"%lanemask_ge", [](const Warp &, int lane) { return scalar(allLanes << lane); }},
    {"%dynamic_smem_size", [](const Warp &w, int) { return scalar(w.block.launch.dynamicSharedBytes); }},
    {"%clusterid", [](const Warp &w, int) { return w.block.cluster.position; }},
    {"%nclusterid", [](const Warp &w, int) { return w.block.launch.clustersInGrid(); }},
    {"%cluster_ctaid", [](const Warp &w, int) { return unflatten(w.block.rank, w.block.launch.cluster); }},
    {"%cluster_nctaid", [](const Warp &w, int) { return w.block.launch.cluster; }},
    {"%cluster_ctarank", [](const Warp &w, int) { return scalar(w.block.rank); }},
    {"%cluster_nctarank", [](const Warp &w, int) { return scalar(w.block.cluster.blocks.size()); }},
    {"WARP_SZ", [](const Warp &, int) { return scalar(warpSize); }},
};
// clang-format on

} // namespace

Slot readSpecialRegister(Decoder &d, std::string_view name, Type type) {
  std::string_view stem = name.substr(0, name.find('.')), suffix = name.substr(stem.size());
  const auto *found = std::ranges::find(specialRegisters, stem, &SpecialRegister::name);
  int axis = suffix == ".z" ? 2 : suffix == ".y" ? 1 : 0;
  if (found == std::end(specialRegisters) || (axis == 0 && !suffix.empty() && suffix != ".x"))
    d.malformed(
        fmt::format("{} is not declared, nor a special register that the simulator knows", name));
  if (stem.find("cluster") != stem.npos)
    d.require(Feature::Clusters);

  Slot result = d.builder.temporary(Width::Word);
  d.emitPerLane([read = found->read, axis, result](Warp &warp, int lane) {
    warp.set(result, lane, read(warp, lane)[axis]);
  });
  return bitsOf(type) == 64 ? d.compute(cast<uint64_t, uint32_t>, {result}) : result;
}

} // namespace warpsmith::sim
