// The grammar of a Dim, over any source of tokens: a string, or MLIR's parser.
//
//   sum    ::= [`-`] term ((`+` | `-`) term)*
//   term   ::= factor (`*` factor)*
//   factor ::= integer | coordinate | name | string | `(` sum `)`
//            | (`floordiv` | `min` | `max`) `(` sum `,` sum `)`

#pragma once

#include "dialects/symbolic/Dim.h"

namespace warpsmith {

/// Each method takes the next token if it is of that kind, and otherwise leaves it.
class DimTokens {
public:
  virtual ~DimTokens() = default;

  virtual bool take(char punctuation) = 0;
  virtual std::optional<uint64_t> takeInteger() = 0;
  virtual std::optional<std::string> takeName() = 0;
  virtual std::optional<std::string> takeString() = 0;
};

/// Nothing if the tokens are malformed. The result may have overflowed.
std::optional<Dim> readDim(DimTokens &tokens);

} // namespace warpsmith
