#include "dialects/symbolic/DimSyntax.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/ScopedPrinter.h"
#include "llvm/Support/raw_ostream.h"

using llvm::StringRef;

namespace warpsmith {
namespace {

struct Function {
  StringRef name;
  Atom::Kind kind;
  Dim (*apply)(const Dim &, const Dim &);
};

constexpr Function functions[] = {{"floordiv", Atom::Kind::FloorDiv, floorDiv},
                                  {"min", Atom::Kind::Min, min},
                                  {"max", Atom::Kind::Max, max}};

const Function *findFunction(StringRef name) {
  const Function *found = std::ranges::find(functions, name, &Function::name);
  return found == std::end(functions) ? nullptr : found;
}

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

std::optional<unsigned> coordinateNamed(StringRef name) {
  uint16_t index = 0;
  if (name.consume_front("i") && !name.getAsInteger(10, index))
    return index;
  return std::nullopt;
}

void printSymbol(llvm::raw_ostream &os, StringRef name) {
  if (!name.empty() && !llvm::isDigit(name.front()) && llvm::all_of(name, isNameCharacter) &&
      !coordinateNamed(name) && !findFunction(name)) {
    os << name;
    return;
  }
  os << '"';
  llvm::printEscapedString(name, os);
  os << '"';
}

void printAtom(llvm::raw_ostream &os, const Atom &atom) {
  if (atom.kind == Atom::Kind::Symbol)
    printSymbol(os, atom.name);
  else if (atom.kind == Atom::Kind::Coordinate)
    os << 'i' << atom.index;
  else
    os << std::ranges::find(functions, atom.kind, &Function::kind)->name << '(' << atom.lhs << ", "
       << atom.rhs << ')';
}

class Reader {
public:
  explicit Reader(DimTokens &tokens) : tokens(tokens) {}

  std::optional<Dim> readSum(unsigned depth) {
    if (depth > maxDepth)
      return std::nullopt;
    Dim sum;
    bool negative = tokens.take('-');
    do {
      std::optional<Dim> term = readTerm(negative, depth);
      if (!term)
        return std::nullopt;
      sum += *term;
      negative = tokens.take('-');
    } while (negative || tokens.take('+'));
    return sum;
  }

private:
  static constexpr unsigned maxDepth = 200;

  std::optional<Dim> readTerm(bool negative, unsigned depth) {
    Dim term = negative ? -1 : 1;
    do {
      if (std::optional<uint64_t> integer = tokens.takeInteger()) {
        // In two halves, because the magnitude of INT64_MIN is no int64_t.
        Dim half = term * static_cast<int64_t>(*integer / 2);
        term = half + half + term * static_cast<int64_t>(*integer % 2);
      } else if (std::optional<Dim> factor = readFactor(depth)) {
        term *= *factor;
      } else {
        return std::nullopt;
      }
    } while (tokens.take('*'));
    return term;
  }

  std::optional<Dim> readFactor(unsigned depth) {
    if (tokens.take('('))
      return readSumBefore(')', depth);
    if (std::optional<std::string> quoted = tokens.takeString())
      return Dim::symbol(*quoted);
    std::optional<std::string> name = tokens.takeName();
    if (!name)
      return std::nullopt;
    if (std::optional<unsigned> index = coordinateNamed(*name))
      return Dim::coordinate(*index);
    const Function *function = findFunction(*name);
    if (!function)
      return Dim::symbol(*name);
    std::optional<Dim> lhs = tokens.take('(') ? readSumBefore(',', depth) : std::nullopt;
    std::optional<Dim> rhs = lhs ? readSumBefore(')', depth) : std::nullopt;
    return rhs ? std::optional(function->apply(*lhs, *rhs)) : std::nullopt;
  }

  std::optional<Dim> readSumBefore(char closing, unsigned depth) {
    std::optional<Dim> sum = readSum(depth + 1);
    return sum && tokens.take(closing) ? sum : std::nullopt;
  }

  DimTokens &tokens;
};

class StringTokens final : public DimTokens {
public:
  explicit StringTokens(StringRef text) : text(text) {}

  bool atEnd() { return next().empty(); }
  bool take(char punctuation) override { return next().consume_front({&punctuation, 1}); }

  std::optional<uint64_t> takeInteger() override {
    uint64_t value = 0;
    return next().consumeInteger(10, value) ? std::nullopt : std::optional(value);
  }

  std::optional<std::string> takeName() override {
    StringRef name = next().take_while(isNameCharacter);
    if (name.empty() || llvm::isDigit(name.front()))
      return std::nullopt;
    text = text.drop_front(name.size());
    return name.str();
  }

  std::optional<std::string> takeString() override {
    StringRef rest = next();
    if (!rest.consume_front("\""))
      return std::nullopt;
    std::string value;
    while (!rest.consume_front("\"")) {
      uint8_t byte = 0;
      if (rest.empty())
        return std::nullopt;
      if (rest.front() == '\\' && !rest.substr(1, 2).getAsInteger(16, byte)) {
        value += static_cast<char>(byte);
        rest = rest.substr(3);
      } else {
        value += rest.front();
        rest = rest.drop_front(rest.starts_with("\\\\") ? 2 : 1);
      }
    }
    text = rest;
    return value;
  }

private:
  StringRef &next() { return text = text.ltrim(); }

  StringRef text;
};

} // namespace

std::optional<Dim> readDim(DimTokens &tokens) { return Reader(tokens).readSum(0); }

std::optional<Dim> Dim::parse(StringRef text) {
  StringTokens tokens(text);
  std::optional<Dim> dim = readDim(tokens);
  return dim && !dim->hasOverflowed() && tokens.atEnd() ? dim : std::nullopt;
}

void Dim::print(llvm::raw_ostream &os) const {
  if (terms().empty())
    os << (hasOverflowed() ? "<overflow>" : "0");
  for (const Term &term : terms()) {
    if (&term != terms().begin())
      os << (term.coefficient < 0 ? " - " : " + ");
    else if (term.coefficient < 0)
      os << '-';
    llvm::ListSeparator times("*");
    if (uint64_t size = llvm::AbsoluteValue(term.coefficient); size != 1 || term.factors.empty())
      os << times << size;
    for (const Atom &atom : term.factors)
      printAtom(os << times, atom);
  }
}

std::string Dim::str() const { return llvm::to_string(*this); }

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Dim &dim) {
  dim.print(os);
  return os;
}

} // namespace warpsmith
