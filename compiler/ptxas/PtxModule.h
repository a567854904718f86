// The outline of a PTX module from any producer: its target, its entries and what they refer to.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace warpsmith::ptxas {

/// A function or variable at module scope, from its first directive to its last token.
struct PtxDefinition {
  std::string_view symbol;
  std::span<const std::string_view> tokens;
};

struct PtxEntry : PtxDefinition {
  /// Per block, from .reqntid or else .maxntid.
  std::optional<int64_t> threads;
  /// From .maxnreg and .minnctapersm. From either, ptxas knows the entry's register count.
  std::optional<int64_t> maxRegisters, minBlocks;
};

/// The modules of a text that may hold several, as `--emit ptx` and `cuobjdump -ptx` print them.
std::vector<std::string_view> splitPtxModules(std::string_view text);

class PtxModule {
public:
  /// Never refuses. Text that is not PTX has no target and no entries.
  explicit PtxModule(std::string text);
  PtxModule(const PtxModule &) = delete;

  const std::string &text() const { return source; }
  /// The first word of `.target`, which may be one that the target table lacks.
  std::string_view target() const { return targetName; }
  const std::vector<PtxEntry> &entries() const { return entryList; }

  /// `entry`, then all it refers to directly or not, in order of first mention.
  std::vector<const PtxDefinition *> reachableFrom(const PtxEntry &entry) const;

  /// The first instruction of `entry` or its callees that is `opcode` plus modifiers, or empty.
  std::string_view findInstruction(const PtxEntry &entry, std::string_view opcode) const;
  /// The entry's tensor-core instruction without its boilerplate, as in
  /// `mma.m16n8k16.f32.f16.f16.f32`. Empty if it has none.
  std::string mmaInstruction(const PtxEntry &entry) const;
  bool usesDynamicShared(const PtxEntry &entry) const;

private:
  void define(std::span<const std::string_view> statement);

  std::string source;
  std::vector<std::string_view> tokens;
  std::string_view targetName;
  std::vector<PtxEntry> entryList;
  std::unordered_map<std::string_view, PtxDefinition> definitions;
};

} // namespace warpsmith::ptxas
