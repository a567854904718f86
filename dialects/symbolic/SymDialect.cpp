#include "dialects/symbolic/SymDialect.h"

#include "dialects/symbolic/DimSyntax.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/symbolic/SymDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/symbolic/SymAttrs.cpp.inc"

using namespace mlir;

namespace warpsmith {
namespace {

class ParserTokens final : public DimTokens {
public:
  explicit ParserTokens(AsmParser &parser) : parser(parser) {}

  bool take(char punctuation) override {
    switch (punctuation) {
    case '+':
      return succeeded(parser.parseOptionalPlus());
    case '-':
      return succeeded(parser.parseOptionalMinus());
    case '*':
      return succeeded(parser.parseOptionalStar());
    case '(':
      return succeeded(parser.parseOptionalLParen());
    case ')':
      return succeeded(parser.parseOptionalRParen());
    default:
      return succeeded(parser.parseOptionalComma());
    }
  }

  std::optional<uint64_t> takeInteger() override {
    // MLIR would also read `-1` and `true` as integers.
    APInt value;
    if (!llvm::isDigit(*parser.getCurrentLocation().getPointer()) ||
        !parser.parseOptionalDecimalInteger(value).has_value())
      return std::nullopt;
    return value.getLimitedValue();
  }

  std::optional<std::string> takeName() override {
    StringRef name;
    return failed(parser.parseOptionalKeyword(&name)) ? std::nullopt : std::optional(name.str());
  }

  std::optional<std::string> takeString() override {
    std::string text;
    return failed(parser.parseOptionalString(&text)) ? std::nullopt : std::optional(text);
  }

private:
  AsmParser &parser;
};

} // namespace

void sym::SymDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/symbolic/SymAttrs.cpp.inc"
      >();
}

FailureOr<Dim> sym::parseDim(AsmParser &parser) {
  SMLoc start = parser.getCurrentLocation();
  ParserTokens tokens(parser);
  std::optional<Dim> dim = readDim(tokens);
  if (!dim)
    return parser.emitError(start, "expected a symbolic integer, such as 2*seq + 1");
  if (dim->hasOverflowed())
    return parser.emitError(start,
                            "symbolic integer does not fit in 64 bits, or has too many terms");
  return *dim;
}

FailureOr<sym::DimList> sym::parseDims(AsmParser &parser) {
  DimList dims;
  auto parseElement = [&]() -> ParseResult {
    FailureOr<Dim> dim = parseDim(parser);
    dims.push_back(dim.value_or(0));
    return success(succeeded(dim));
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseElement))
    return failure();
  return dims;
}

void sym::printDim(AsmPrinter &printer, const Dim &dim) { dim.print(printer.getStream()); }

void sym::printDims(AsmPrinter &printer, ArrayRef<Dim> dims) {
  llvm::interleaveComma(dims, printer.getStream() << '[');
  printer << ']';
}

ParseResult parseDim(AsmParser &parser, sym::DimAttr &attr) {
  FailureOr<Dim> dim = sym::parseDim(parser);
  if (succeeded(dim))
    attr = sym::DimAttr::get(parser.getContext(), *dim);
  return success(succeeded(dim));
}

ParseResult parseDims(AsmParser &parser, sym::DimsAttr &attr) {
  FailureOr<sym::DimList> dims = sym::parseDims(parser);
  if (succeeded(dims))
    attr = sym::DimsAttr::get(parser.getContext(), *dims);
  return success(succeeded(dims));
}

void printDim(AsmPrinter &printer, Operation *, sym::DimAttr attr) {
  sym::printDim(printer, attr.getValue());
}

void printDims(AsmPrinter &printer, Operation *, sym::DimsAttr attr) {
  sym::printDims(printer, attr.getValues());
}

} // namespace warpsmith
