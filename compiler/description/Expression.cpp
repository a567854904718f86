#include "compiler/description/Expression.h"

#include "support/Error.h"
#include "support/Text.h"

#include <cmath>
#include <numbers>

namespace warpsmith::description {

namespace {

struct Function {
  std::string_view name;
  size_t arity;
  double (*apply)(double, double);
};

constexpr Function functions[] = {
    {"+", 2, [](double a, double b) { return a + b; }},
    {"-", 2, [](double a, double b) { return a - b; }},
    {"*", 2, [](double a, double b) { return a * b; }},
    {"/", 2, [](double a, double b) { return a / b; }},
    {"floordiv", 2, [](double a, double b) { return std::floor(a / b); }},
    {"ceildiv", 2, [](double a, double b) { return std::ceil(a / b); }},
    {"min", 2, [](double a, double b) { return std::min(a, b); }},
    {"max", 2, [](double a, double b) { return std::max(a, b); }},
    {"sqrt", 1, [](double a, double) { return std::sqrt(a); }},
};

const Function &functionNamed(std::string_view name) {
  const Function *found = std::ranges::find(functions, name, &Function::name);
  if (found == std::end(functions))
    refuse("calls '{}', but the functions are floordiv, ceildiv, min, max and sqrt", name);
  return *found;
}

bool isInName(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }

class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  Expression parseAll() {
    Expression whole = parseSum();
    if (!trim(rest).empty())
      refuse("has an unexpected '{}'", trim(rest));
    return whole;
  }

private:
  /// Takes the next character if it is one of `choices`.
  char accept(std::string_view choices) {
    rest = trim(rest);
    char next = rest.empty() ? '\0' : rest.front();
    if (choices.find(next) == choices.npos)
      return '\0';
    rest.remove_prefix(1);
    return next;
  }

  void expectClosing() {
    if (!accept(")"))
      refuse("lacks a ')'");
  }

  Expression parseChain(std::string_view operators, Expression (Parser::*parseOperand)()) {
    Expression left = (this->*parseOperand)();
    while (char symbol = accept(operators))
      left = {.name = {symbol}, .operands = {left, (this->*parseOperand)()}};
    return left;
  }
  Expression parseSum() { return parseChain("+-", &Parser::parseProduct); }
  Expression parseProduct() { return parseChain("*/", &Parser::parseFactor); }

  Expression parseFactor() {
    if (accept("-"))
      return {.name = "-", .operands = {Expression{}, parseFactor()}};
    if (accept("(")) {
      Expression inner = parseSum();
      expectClosing();
      return inner;
    }
    std::string name(rest.begin(), std::ranges::find_if_not(rest, isInName));
    if (!isIdentifier(name))
      return parseNumber();
    rest.remove_prefix(name.size());
    if (!accept("("))
      return name == "log2e" ? Expression{.number = std::numbers::log2e} : Expression{name};

    Expression call{name};
    do
      call.operands.push_back(parseSum());
    while (accept(","));
    expectClosing();
    if (size_t arity = functionNamed(name).arity; arity != call.operands.size())
      refuse("gives {} arguments to {}, which takes {}", call.operands.size(), name, arity);
    return call;
  }

  Expression parseNumber() {
    Expression literal;
    auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), literal.number);
    if (error != std::errc())
      refuse("needs a number or a name {}",
             rest.empty() ? "at its end" : fmt::format("at '{}'", rest));
    rest.remove_prefix(end - rest.data());
    return literal;
  }

  std::string_view rest;
};

} // namespace

bool isIdentifier(std::string_view text) {
  return !text.empty() && !std::isdigit(static_cast<unsigned char>(text.front())) &&
         std::ranges::all_of(text, isInName);
}

Expression Expression::parse(std::string_view text) {
  // This also bounds the recursion.
  constexpr size_t longest = 256;
  if (text.size() > longest)
    refuse("is longer than {} characters", longest);
  return Parser(text).parseAll();
}

double Expression::evaluate(const std::function<double(const std::string &)> &valueOf) const {
  if (operands.empty())
    return isNumber() ? number : valueOf(name);
  double first = operands.front().evaluate(valueOf);
  return functionNamed(name).apply(first, operands.size() > 1 ? operands[1].evaluate(valueOf) : 0);
}

} // namespace warpsmith::description
