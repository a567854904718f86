// Text to a syntax tree, by recursive descent.

#include "simulator/ptx/Lexer.h"
#include "simulator/ptx/Literal.h"

#include <algorithm>
#include <unordered_map>

namespace warpsmith::sim::ptx {

namespace {

using Kind = Operand::Kind;
template <typename T>
using NameMap = std::unordered_map<std::string_view, T>;

bool startsWithDigit(std::string_view text) { return !text.empty() && isDigit(text[0]); }

class Parser {
public:
  explicit Parser(std::string_view source) : lexer(source) {}

  Module parseModule() {
    while (!lexer.peek().empty())
      parseTopLevel();
    return std::move(module);
  }

private:
  struct RegisterRange {
    Type type;
    uint64_t count;
  };
  struct Scope {
    NameMap<std::pair<Kind, unsigned>> names;
    /// `%r<9>`. A member becomes a name when it is first used.
    NameMap<RegisterRange> ranges;
    NameMap<unsigned> labels;
    unsigned firstStatement = 0;
  };
  /// Bounds the recursion, so that no text overflows the stack.
  static constexpr int maxNesting = 64;
  static constexpr uint64_t maxVariableBytes = uint64_t{1} << 32;

  void parseTopLevel() {
    if (lexer.accept(".target")) {
      module.target = lexer.next();
      while (lexer.accept(","))
        lexer.next();
    } else if (lexer.accept(".address_size")) {
      lexer.expect("64");
    } else if (lexer.accept(".version")) {
      lexer.next();
    } else if (lexer.accept(".section")) {
      skipPast("}");
    } else if (!skipAnnotation()) {
      bool isExtern = lexer.accept(".extern");
      if (lexer.peek() == ".visible" || lexer.peek() == ".weak" || lexer.peek() == ".common")
        lexer.next();
      if (lexer.peek() == ".entry" || lexer.peek() == ".func")
        return parseFunction();
      module.variables[parseVariable()].isExtern = isExtern;
      lexer.expect(";");
    }
  }

  bool skipAnnotation() {
    if (lexer.peek() == ".file" || lexer.peek() == ".loc")
      lexer.skipLine();
    else if (lexer.peek() == ".pragma")
      skipPast(";");
    else
      return false;
    return true;
  }

  void skipPast(std::string_view end) {
    while (!lexer.peek().empty() && lexer.peek() != end)
      lexer.next();
    lexer.expect(end);
  }

  /// Takes the next token if it is a dot and a name that `find` knows.
  template <typename T>
  std::optional<T> acceptDirective(std::optional<T> (*find)(std::string_view)) {
    std::optional<T> found =
        lexer.peek().starts_with('.') ? find(lexer.peek().substr(1)) : std::nullopt;
    if (found)
      lexer.next();
    return found;
  }

  Type parseType() {
    if (std::optional<Type> type = acceptDirective(findType))
      return *type;
    lexer.fail("a type");
  }

  unsigned parseVariable() {
    std::optional<Space> space = acceptDirective(findSpace);
    if (!space)
      lexer.fail("a declaration");
    uint64_t alignment = lexer.accept(".align") ? parseCount() : 1;
    Type type = parseType();
    // What a pointer parameter promises about its target changes nothing here.
    while (lexer.peek().starts_with('.') || startsWithDigit(lexer.peek()))
      lexer.next();

    Variable variable{.name = lexer.next(), .space = *space, .size = uint64_t(bytesOf(type))};
    variable.alignment = std::max(alignment, variable.size);
    while (lexer.accept("[")) {
      variable.size *= lexer.peek() == "]" ? 0 : parseCount();
      if (variable.size >= maxVariableBytes)
        lexer.fail("a smaller array");
      lexer.expect("]");
    }
    if (lexer.accept("="))
      appendInitialiser(variable.initialBytes, parseOperand(), type);
    variable.size = std::max<uint64_t>(variable.size, variable.initialBytes.size());

    unsigned index = module.variables.size();
    scopes.back().names[variable.name] = {Kind::Variable, index};
    module.variables.push_back(std::move(variable));
    return index;
  }

  void appendInitialiser(std::vector<std::byte> &bytes, const Operand &value, Type type) {
    if (value.kind == Kind::List) {
      for (const Operand &element : value.elements)
        appendInitialiser(bytes, element, type);
      return;
    }
    if (!value.name.empty())
      lexer.fail("only numbers in an initialiser");
    uint64_t bits = literalBits(value, type);
    for (int i = 0; i < bytesOf(type); ++i)
      bytes.push_back(static_cast<std::byte>(bits >> 8 * i));
  }

  std::vector<unsigned> parseParameters() {
    std::vector<unsigned> parameters;
    if (lexer.accept("(") && !lexer.accept(")")) {
      do
        parameters.push_back(parseVariable());
      while (lexer.accept(","));
      lexer.expect(")");
    }
    return parameters;
  }

  void parseFunction() {
    function = {.isKernel = lexer.next() == ".entry"};
    scopes.emplace_back();
    function.results = parseParameters();
    function.name = lexer.next();
    function.parameters = parseParameters();
    parseBounds(function.bounds);
    if (!lexer.accept(";")) {
      parseBlock();
      module.functions.push_back(std::move(function));
    }
    function = {};
    scopes.pop_back();
  }

  void parseBounds(LaunchBounds &bounds) {
    while (lexer.peek().starts_with('.')) {
      if (lexer.accept(".reqntid"))
        bounds.requiredThreads = parseExtent();
      else if (lexer.accept(".maxntid"))
        bounds.maxThreads = parseExtent();
      else if (lexer.accept(".reqnctapercluster"))
        bounds.requiredCluster = parseExtent();
      else if (lexer.accept(".maxnreg"))
        bounds.maxRegisters = parseCount();
      else if (lexer.accept(".minnctapersm"))
        bounds.minBlocksPerSm = std::max(parseCount(), 1u);
      else if (lexer.accept(".explicitcluster"))
        bounds.needsCluster = true;
      else if (lexer.accept(".maxclusterrank"))
        parseCount();
      else if (!lexer.accept(".noreturn") && !skipAnnotation())
        lexer.fail("a known kernel directive");
    }
  }

  Extent parseExtent() {
    Extent extent{parseCount(), 1, 1};
    for (int axis = 1; axis < 3 && lexer.accept(","); ++axis)
      extent[axis] = parseCount();
    return extent;
  }

  void parseBlock() {
    if (scopes.size() > maxNesting)
      lexer.fail("blocks nested less deeply");
    lexer.expect("{");
    scopes.push_back({.firstStatement = statementCount()});
    while (!lexer.accept("}")) {
      if (lexer.peek() == "{") {
        parseBlock();
      } else if (lexer.accept(".reg")) {
        parseRegisters();
      } else if (!lexer.peek().starts_with('.') || lexer.peek() == ".branchtargets") {
        parseStatementOrLabel();
      } else if (!skipAnnotation()) {
        parseVariable();
        lexer.expect(";");
      }
    }
    resolveLabels(scopes.back());
    scopes.pop_back();
  }

  void resolveLabels(const Scope &scope) {
    for (unsigned i = scope.firstStatement; i < statementCount(); ++i)
      for (Operand &operand : function.statements[i].operands)
        if (operand.kind == Kind::Name && scope.labels.contains(operand.name))
          operand = {.kind = Kind::Label, .index = scope.labels.at(operand.name)};
  }

  void parseRegisters() {
    Type type = parseType();
    do {
      std::string_view name = lexer.next();
      if (lexer.accept("<")) {
        scopes.back().ranges[name] = {type, parseCount()};
        lexer.expect(">");
      } else {
        declareRegister(scopes.back(), name, type);
      }
    } while (lexer.accept(","));
    lexer.expect(";");
  }

  void declareRegister(Scope &scope, std::string_view name, Type type) {
    scope.names[name] = {Kind::Register, module.registers.size()};
    module.registers.push_back({.type = type});
    firstLabelCount.emplace_back();
  }

  void parseStatementOrLabel() {
    Statement statement{.line = lexer.line()};
    const char *start = lexer.peek().data();
    if (lexer.accept("@"))
      statement.guard = parseOperand();
    if (lexer.peek().empty())
      lexer.fail("an instruction or '}'");
    statement.opcode = lexer.next();
    if (lexer.accept(":")) {
      scopes.back().labels[statement.opcode] = statementCount();
      ++labelCount;
      return;
    }
    if (lexer.peek() != ";")
      statement.operands = parseOperands(0);
    statement.text = {start, lexer.peek().data()};
    lexer.expect(";");
    function.statements.push_back(std::move(statement));
  }

  std::vector<Operand> parseOperands(int depth) {
    std::vector<Operand> operands;
    do {
      operands.push_back(parseOperand(depth));
      if (lexer.accept("|"))
        operands.back() = {.kind = Kind::List, .elements = {operands.back(), parseOperand(depth)}};
    } while (lexer.accept(","));
    return operands;
  }

  Operand parseOperand(int depth = 0) {
    if (depth > maxNesting)
      lexer.fail("operands nested less deeply");
    if (lexer.accept("{"))
      return parseGroup(Kind::List, "}", depth);
    if (lexer.accept("("))
      return parseGroup(Kind::List, ")", depth);
    if (lexer.accept("[")) {
      Operand address = parseGroup(Kind::Address, "]", depth);
      if (address.elements.empty())
        lexer.fail("an address between the brackets");
      std::swap(address.value, address.elements[0].value);
      return address;
    }
    if (lexer.peek() == "-" || startsWithDigit(lexer.peek()))
      return parseLiteral();
    if (lexer.accept("_"))
      return {.kind = Kind::Sink};

    bool negated = lexer.accept("!");
    if (lexer.peek().empty() || lexer.peek().find_first_of(";,)]}") == 0)
      lexer.fail("an operand");
    Operand operand = lookUp(lexer.next());
    operand.negated = negated;
    if (lexer.accept("+") || lexer.peek() == "-")
      operand.value = parseLiteral().value;
    return operand;
  }

  Operand parseGroup(Kind kind, std::string_view close, int depth) {
    Operand group{.kind = kind};
    if (lexer.peek() != close)
      group.elements = parseOperands(depth + 1);
    lexer.expect(close);
    return group;
  }

  Operand parseLiteral() {
    bool negative = lexer.accept("-");
    std::optional<Operand> literal = toLiteral(lexer.peek());
    if (!literal)
      lexer.fail("a number");
    lexer.next();
    return negative ? negate(*literal) : *literal;
  }

  uint32_t parseCount() {
    std::optional<Operand> literal = toLiteral(lexer.peek());
    if (!literal || literal->kind != Kind::Integer || literal->value >> 32)
      lexer.fail("a count");
    lexer.next();
    return literal->value;
  }

  Operand lookUp(std::string_view name) {
    size_t digits = name.find_last_not_of("0123456789") + 1;
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      auto found = scope->names.find(name);
      if (found == scope->names.end()) {
        auto range = scope->ranges.find(name.substr(0, digits));
        if (range == scope->ranges.end() ||
            toInteger(name.substr(digits), 10).value_or(UINT64_MAX) >= range->second.count)
          continue;
        declareRegister(*scope, name, range->second.type);
        found = scope->names.find(name);
      }
      auto [kind, index] = found->second;
      if (kind == Kind::Register)
        noteUse(index);
      else
        function.usedVariables.insert(index);
      return {.kind = kind, .index = index, .name = name};
    }
    return {.kind = Kind::Name, .name = name};
  }

  void noteUse(unsigned index) {
    module.registers[index].lastUse = statementCount();
    if (!firstLabelCount[index])
      firstLabelCount[index] = labelCount;
    module.registers[index].isShortLived = firstLabelCount[index] == labelCount;
  }

  unsigned statementCount() const { return function.statements.size(); }

  Lexer lexer;
  Module module;
  Function function;
  std::vector<Scope> scopes{1};
  unsigned labelCount = 0;
  /// For each register, how many labels had been seen at its first use.
  std::vector<std::optional<unsigned>> firstLabelCount;
};

} // namespace

Module parse(std::string_view source) { return Parser(source).parseModule(); }

} // namespace warpsmith::sim::ptx
