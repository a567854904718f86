// The contents of a register in one lane: bits where they are known, and terms where they are data.

#pragma once

#include "compiler/retarget/trace/Terms.h"

#include "llvm/ADT/ArrayRef.h"

namespace warpsmith::retarget {

/// Stands beside 16 bits of a register or of memory, and says which half of which term they hold.
/// Zero says that the bits themselves are the value.
using Tag = uint32_t;

inline Tag tagOf(Term term, bool isUpperHalf = false) { return term << 1 | Tag{isUpperHalf}; }
inline Term termOf(Tag tag) { return tag >> 1; }

struct Value {
  static constexpr int mostHalves = 4;

  /// In every half.
  static Value ofUnknown(Term unknown) {
    Tag tag = tagOf(unknown);
    return {.tags = {tag, tag, tag, tag}};
  }

  bool isData() const { return tags[0] | tags[1] | tags[2] | tags[3]; }
  uint16_t halfBits(int half) const { return bits >> 16 * half; }
  /// Copies a half of `from`.
  void setHalf(int half, const Value &from, int fromHalf) {
    bits = (bits & ~(uint64_t{0xFFFF} << 16 * half)) | uint64_t{from.halfBits(fromHalf)}
                                                           << 16 * half;
    tags[half] = from.tags[fromHalf];
  }

  uint64_t bits = 0;
  std::array<Tag, mostHalves> tags{};
};

/// What `value` holds as an f32, a truth value, or a 16-bit float in the half `half`. It is unknown
/// if the bits are those of another type.
Term readTerm(Terms &terms, const Value &value, ElementType type, int half = 0);
/// `term` has that type, or is a constant or unknown.
Value writeTerm(const Terms &terms, Term term, ElementType type);

/// The first unknown among `values`, or else a new one for `reason`.
Term unknownFrom(Terms &terms, llvm::ArrayRef<Value> values, const std::string &reason);

} // namespace warpsmith::retarget
