// What each compile target can do, answered from targets.tsv and features.tsv.
// Code asks a target for a feature; it never compares names.

#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace warpsmith {

/// A card's compute capability, such as 9.0.
struct Capability {
  int major = 0;
  int minor = 0;

  /// From the number in a target's name: 120 is 12.0.
  static Capability fromNumber(int number) { return {number / 10, number % 10}; }
  int number() const { return major * 10 + minor; }
  std::string str() const;
  auto operator<=>(const Capability &) const = default;
};

enum class Feature {
  CpAsync,
  LdMatrix,
  MmaSync,
  Fp8Mma,
  Fp8Convert,
  StMatrix,
  /// Bulk tensor copies, and the mbarrier transaction counts that complete them.
  Tma,
  /// Only where it runs at full speed. Without it, copy to `.shared::cta`: on 12.x a
  /// `.shared::cluster` destination costs a helper call and a stack frame.
  TmaMulticast,
  Clusters,
  GridDependency,
  ElectSync,
  SetMaxNReg,
  Wgmma,
  Fp4Convert,
  BlockScaledMma,
  Tcgen05,
};

struct FeatureInfo {
  Feature feature;
  std::string_view name;
  std::string_view role;
  /// The lowest PTX version with the feature, times ten.
  int ptxVersion;
};

std::span<const FeatureInfo> allFeatures();
const FeatureInfo &featureInfo(Feature feature);

/// What one thread block holds while it is resident.
struct BlockFootprint {
  int64_t threads = 0;
  int64_t registersPerThread = 0;
  /// Static and dynamic together.
  int64_t sharedBytes = 0;
};

/// Targets live in the table for the whole run: hold them by reference or pointer.
struct Target {
  /// Where the code runs: on later cards too (sm_90), within a family (sm_100f), or on one
  /// capability (sm_90a). The narrower targets have more features.
  enum class Suffix { None, Family, Arch };

  static constexpr int warpSize = 32;
  static constexpr int maxThreadsPerBlock = 1024;
  static constexpr int maxRegistersPerThread = 255;
  static constexpr int registersPerSm = 65536;
  /// The driver keeps this much shared memory for each resident block.
  static constexpr int reservedSharedBytes = 1024;

  /// As ptxas and LLVM spell it: `sm_90a`.
  std::string name;
  Capability capability;
  Suffix suffix = Suffix::None;
  /// The lowest PTX version that names this target, times ten: 80 is 8.0.
  int ptxVersion = 0;
  int64_t sharedBytesPerBlock = 0;
  int64_t sharedBytesPerSm = 0;
  int maxThreadsPerSm = 0;
  int maxBlocksPerSm = 0;
  bool isTegra = false;
  uint32_t featureBits = 0;

  bool has(Feature feature) const { return featureBits >> static_cast<int>(feature) & 1; }

  /// How many such blocks one SM holds at once; 0 if the block cannot launch.
  int blocksPerSm(const BlockFootprint &block) const;

  /// Whether a cubin for this target loads on `card` and, if so, how well it suits it: of two
  /// targets, prefer the one with the higher number.
  std::optional<int> cubinFit(Capability card) const;
  /// The same for PTX, which the driver compiles for `card`.
  std::optional<int> ptxFit(Capability card) const;
  /// Whether ptxas takes PTX written for this target and assembles it for `other`.
  bool assemblesFor(const Target &other) const;

  bool operator==(const Target &other) const { return name == other.name; }
};

/// Every target, oldest first.
std::span<const Target> allTargets();

/// Takes `sm_90a`, `SM_90A`, `sm90a`, `90a`, `9.0a` and `compute_90a`. Null if there is none.
const Target *findTarget(std::string_view spelling);
/// Like `findTarget`, but refuses with the cause and the targets that exist.
const Target &parseTarget(std::string_view spelling);

/// The target whose cubins suit `card` best, or null if none load on it.
const Target *bestTarget(Capability card);

/// Says that `target` lacks `feature`, and what to do about it.
std::string whyLacks(const Target &target, Feature feature);

/// 86 as `8.6`.
std::string formatPtxVersion(int version);

} // namespace warpsmith
