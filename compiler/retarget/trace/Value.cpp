#include "compiler/retarget/trace/Value.h"

#include <fmt/format.h>

namespace warpsmith::retarget {

static Term misread(Terms &terms, Tag tag, ElementType type) {
  Term term = termOf(tag);
  if (terms.is(term, Op::Unknown))
    return term;
  return terms.unknown(fmt::format("reads {}{} data as {}",
                                   terms[term].type == type ? "parts of " : "",
                                   nameOf(terms[term].type), nameOf(type)));
}

static Term readFloat(Terms &terms, const Value &value) {
  Tag low = value.tags[0], high = value.tags[1];
  if (!low && !high)
    return terms.constant(std::bit_cast<float>(static_cast<uint32_t>(value.bits)));
  Term term = termOf(high);
  if (low == tagOf(term) && high == tagOf(term, /*isUpperHalf=*/true))
    return term;
  // A bf16 is the upper half of the same number in f32.
  if (!low && value.halfBits(0) == 0 && terms[term].type == ElementType::BF16)
    return terms.convert(term, ElementType::F32);
  return misread(terms, low ? low : high, ElementType::F32);
}

Term readTerm(Terms &terms, const Value &value, ElementType type, int half) {
  if (type == ElementType::F32)
    return readFloat(terms, value);
  if (Tag tag = value.tags[half])
    return terms[termOf(tag)].type == type ? termOf(tag) : misread(terms, tag, type);
  uint16_t bits = value.halfBits(half);
  return terms.constant(
      static_cast<float>(loadElement(type, reinterpret_cast<const std::byte *>(&bits), 0)));
}

Value writeTerm(const Terms &terms, Term term, ElementType type) {
  Value value;
  if (terms.is(term, Op::Constant) && type == ElementType::F32)
    value.bits = terms[term].a;
  else if (terms.is(term, Op::Constant))
    storeElement(type, reinterpret_cast<std::byte *>(&value.bits), 0, terms[term].constant());
  else
    value.tags = {tagOf(term), type == ElementType::F32 ? tagOf(term, /*isUpperHalf=*/true) : 0};
  return value;
}

Term unknownFrom(Terms &terms, llvm::ArrayRef<Value> values, const std::string &reason) {
  for (const Value &value : values)
    for (Tag tag : value.tags)
      if (tag && terms.is(termOf(tag), Op::Unknown))
        return termOf(tag);
  return terms.unknown(reason);
}

} // namespace warpsmith::retarget
