#include "compiler/retarget/Printing.h"

#include <fmt/ranges.h>

#include <numbers>

namespace warpsmith::retarget {

namespace {

/// Prints scalar code. A part that is used twice gets a name, and a line in `clauses`.
class Printer {
public:
  Printer(std::span<const Tensor> tensors, std::span<const Access> accesses)
      : tensors(tensors), accesses(accesses) {}

  std::string printRoot(const Formula *formula, const Access *attention = nullptr) {
    Scope scope{attention};
    countUses(formula, scope);
    return print(formula, scope).text;
  }

  std::vector<std::string> clauses;

private:
  struct Text {
    std::string text;
    bool isInfix = false;
  };
  /// A score is a formula of its own, whose product reads the attention's Q and K.
  struct Scope {
    const Access *attention;
    std::map<const Formula *, int> uses;
    std::map<const Formula *, std::string> names;
  };

  static void countUses(const Formula *formula, Scope &scope) {
    if (scope.uses[formula]++ == 0)
      for (int index = 0; index < arityOf(formula->op); ++index)
        countUses(formula->operands[index], scope);
  }

  Text print(const Formula *formula, Scope &scope) {
    if (scope.uses[formula] < 2 || formula->op == Op::Constant || formula->op == Op::Element)
      return printNode(formula, scope);
    if (!scope.names.contains(formula))
      scope.names[formula] = define("t", printNode(formula, scope).text);
    return {scope.names[formula]};
  }

  std::string define(const std::string &stem, const std::string &text) {
    int count = ++definitions[stem];
    std::string name = count == 1 ? stem : fmt::format("{}{}", stem, count);
    clauses.push_back(fmt::format("{} = {}", name, text));
    return name;
  }

  Text printNode(const Formula *formula, Scope &scope);
  std::string printSource(const Formula *formula, const Access *access);
  std::string printElement(const Formula *formula, const Access *access, int operand) const;

  std::span<const Tensor> tensors;
  std::span<const Access> accesses;
  std::map<std::string, int> definitions;
};

} // namespace

static const char *spellingOf(Op op) {
  // In the order of `Op`, from `Negate` to `Select`.
  constexpr const char *spellings[] = {"-",  "abs", "exp2", "log2", "tanh", "sqrt", "not",
                                       "+",  "-",   "*",    "/",    "max",  "min",  "<",
                                       "<=", "==",  "and",  "or",   "where"};
  static_assert(std::size(spellings) == int(Op::Select) - int(Op::Negate) + 1);
  return spellings[int(op) - int(Op::Negate)];
}

Printer::Text Printer::printNode(const Formula *formula, Scope &scope) {
  Op op = formula->op;
  if (op == Op::Constant)
    return {fmt::to_string(formula->number)};
  if (formula->isSource()) {
    auto own = std::ranges::find(accesses, formula, &Access::formula);
    return {printSource(formula, scope.attention         ? scope.attention
                                 : own == accesses.end() ? nullptr
                                                         : &*own)};
  }
  bool isInfix = arityOf(op) == 2 && op != Op::Max && op != Op::Min;
  std::vector<std::string> operands;
  for (int index = 0; index < arityOf(op); ++index) {
    Text operand = print(formula->operands[index], scope);
    bool needsBrackets = operand.isInfix && (isInfix || op == Op::Negate);
    operands.push_back(needsBrackets ? "(" + operand.text + ")" : operand.text);
  }
  const char *spelling = op == Op::Convert ? nameOf(formula->type) : spellingOf(op);
  if (op == Op::Negate)
    return {spelling + operands[0]};
  if (isInfix)
    return {fmt::format("{} {} {}", operands[0], spelling, operands[1]), true};
  return {fmt::format("{}({})", spelling, fmt::join(operands, ", "))};
}

std::string Printer::printElement(const Formula *formula, const Access *access, int operand) const {
  const std::string &name = tensors[formula->tensors[operand]].name;
  if (!access)
    return name;
  std::vector<std::string> subscripts;
  for (auto [kind, axis, divisor] : access->subscripts[operand]) {
    constexpr const char *names[] = {"0", "i", "d", "j"};
    std::string &text = subscripts.emplace_back(names[int(kind)]);
    if (kind == Subscript::Kind::Output)
      text += divisor == 1 ? fmt::to_string(axis) : fmt::format("{} / {}", axis, divisor);
  }
  return fmt::format("{}[{}]", name, fmt::join(subscripts, ", "));
}

/// "j", or "i1 - 16 <= j <= i1".
static std::string printKeys(const Access *access) {
  auto end = [&](int64_t offset) {
    if (access->rowAxis < 0)
      return fmt::to_string(offset);
    return offset == 0 ? fmt::format("i{}", access->rowAxis)
                       : fmt::format("i{} {} {}", access->rowAxis, offset < 0 ? '-' : '+',
                                     std::abs(offset));
  };
  return (access && access->firstKey ? end(*access->firstKey) + " <= j" : "j") +
         (access && access->lastKey ? " <= " + end(*access->lastKey) : "");
}

std::string Printer::printSource(const Formula *formula, const Access *access) {
  auto element = [&](int operand) { return printElement(formula, access, operand); };
  if (formula->op == Op::Element)
    return element(0);
  if (formula->op == Op::Product)
    return fmt::format("sum(d: {} * {})", element(0), element(1));
  const Formula *function = formula->operands[0];
  std::string text = printRoot(function, access), keys = printKeys(access);
  std::string score =
      define("s", fmt::format("{:.7g} * {}", formula->number * std::numbers::ln2,
                              arityOf(function->op) == 2 ? "(" + text + ")" : text));
  if (formula->op == Op::LogSumExp)
    return fmt::format("log(sum({}: exp({})))", keys, score);
  return fmt::format("sum({}: softmax({}) * {})", keys, score, element(2));
}

std::string print(const Definition &definition, std::span<const Tensor> tensors) {
  const Tensor &output = tensors[definition.tensor];
  std::vector<std::string> coordinates;
  for (int axis = 0; axis < output.rank(); ++axis)
    coordinates.push_back(output.shape[axis] == 1 ? "0" : fmt::format("i{}", axis));
  Printer printer(tensors, definition.accesses);
  std::string text = fmt::format("{}[{}] = {}\n", output.name, fmt::join(coordinates, ", "),
                                 printer.printRoot(definition.formula));
  for (const std::string &clause : printer.clauses)
    text += fmt::format("  where {}\n", clause);
  return text;
}

std::string sketch(const Formula *formula, std::span<const Tensor> tensors) {
  Printer printer(tensors, {});
  std::string text = printer.printRoot(formula);
  for (const std::string &clause : printer.clauses)
    text += ", where " + clause;
  return text;
}

} // namespace warpsmith::retarget
