// An address is on the stack if every way of computing it starts at a `cvta.local`. The order of
// instructions is ignored, so a register stands for all that is ever assigned to it.

#include "compiler/ptxas/PtxEffects.h"

#include "compiler/ptxas/PtxLexer.h"
#include "support/Text.h"

#include <deque>
#include <utility>

namespace warpsmith::ptxas {

using Tokens = std::span<const std::string_view>;

/// The names in each comma-separated operand. What is in brackets counts as one operand.
static std::vector<std::vector<std::string_view>> operandsOf(Tokens tokens) {
  std::vector<std::vector<std::string_view>> operands(1);
  for (int depth = 0; std::string_view token : tokens) {
    depth += contains("([{", token) - contains(")]}", token);
    if (token == "," && depth == 0)
      operands.emplace_back();
    else if (isIdentifier(token))
      operands.back().push_back(token);
  }
  return operands;
}

namespace {

/// A register or a parameter.
struct Value {
  /// What it may be a copy of, give or take an offset.
  std::vector<Value *> sources;
  bool isStackAddress = false, isOpaque = false, isVisited = false;
};

struct Function {
  Tokens body;
  std::vector<Value *> results, parameters;
  std::unordered_map<std::string_view, Value *> names;
};

class EffectFinder {
public:
  bool run(std::span<const PtxDefinition *const> definitions) {
    for (const PtxDefinition *definition : definitions)
      if (definition->tokens.back() == "}")
        declare(*definition);
    for (auto &[symbol, function] : functions)
      readBody(function);
    // A load that nothing can observe would be gone from optimised code.
    if (prints)
      addresses.insert(addresses.end(), loaded.begin(), loaded.end());
    return hasEffect || mayLeaveStack();
  }

private:
  Value *valueOf(Function &function, std::string_view name) {
    Value *&value = function.names[name];
    return value ? value : value = &values.emplace_back();
  }

  void declare(const PtxDefinition &definition) {
    Function &function = functions[definition.symbol];
    auto brace = std::ranges::find(definition.tokens, "{");
    function.body = {brace, definition.tokens.end()};
    std::vector<Value *> *list = &function.results;
    for (std::string_view token : Tokens(definition.tokens.begin(), brace))
      if (token == definition.symbol)
        list = &function.parameters;
      else if (isIdentifier(token))
        list->push_back(valueOf(function, token));
  }

  void readBody(Function &function) {
    for (Tokens rest = function.body; !rest.empty();) {
      // Braces, labels and predicates come before a statement.
      size_t length = rest.size() > 1 && rest[1] == ":"  ? 2
                      : rest[0] == "@"                   ? 2 + (rest.size() > 1 && rest[1] == "!")
                      : rest[0] == "{" || rest[0] == "}" ? 1
                                                         : 0;
      if (length == 0) {
        Tokens statement(rest.begin(), std::ranges::find(rest, ";"));
        if (!statement.empty())
          read(function, statement.front(), statement.subspan(1));
        length = statement.size() + 1;
      }
      rest = rest.subspan(std::min(length, rest.size()));
    }
  }

  void read(Function &function, std::string_view opcode, Tokens tokens) {
    auto operands = operandsOf(tokens);
    // A literal has no name, and so no definition.
    auto operand = [&](size_t i) {
      return valueOf(function, i < operands.size() && !operands[i].empty() ? operands[i][0] : "");
    };
    std::string_view verb = before(opcode, ".");
    bool isParameter = contains(opcode, ".param"), isLocal = contains(opcode, ".local");
    if (verb.empty()) {
      // Each call declares its arguments afresh, under the same names.
      if (isParameter && !operands[0].empty())
        function.names.erase(operands[0][0]);
    } else if (verb == "call") {
      readCall(function, tokens);
    } else if (verb == "cvta" && isLocal) {
      operand(0)->isStackAddress = true;
    } else if (verb == "st" && isParameter) {
      operand(0)->sources.push_back(operand(1));
    } else if (verb == "st") {
      if (!isLocal)
        addresses.push_back(operand(0));
    } else if (verb == "mov" || verb == "add" || verb == "sub" || verb == "or" || verb == "and" ||
               verb == "selp" || (verb == "ld" && isParameter)) {
      for (std::string_view name : operands[0])
        for (size_t source = 1; source <= (verb == "selp" ? 2 : 1); ++source)
          valueOf(function, name)->sources.push_back(operand(source));
    } else {
      for (std::string_view name : operands[0])
        valueOf(function, name)->isOpaque = true;
      if (verb != "ld")
        hasEffect |= verb == "membar" || verb == "fence" || std::ranges::count(tokens, "[");
      else if (!isLocal && !contains(opcode, ".const"))
        (contains(opcode, ".volatile") ? addresses : loaded).push_back(operand(1));
    }
  }

  /// `(results), callee, (arguments)`, with either list left out if it is empty.
  void readCall(Function &caller, Tokens tokens) {
    auto operands = operandsOf(tokens);
    if (tokens.empty() || tokens.front() != "(")
      operands.emplace(operands.begin());
    operands.resize(3);
    std::string_view name = operands[1].empty() ? "" : operands[1][0];
    auto callee = functions.find(name);
    if (callee == functions.end()) {
      (name == "vprintf" ? prints : hasEffect) |= name != "__assertfail";
      return;
    }
    for (size_t i = 0; i < std::min(operands[0].size(), callee->second.results.size()); ++i)
      valueOf(caller, operands[0][i])->sources.push_back(callee->second.results[i]);
    for (size_t i = 0; i < std::min(operands[2].size(), callee->second.parameters.size()); ++i)
      callee->second.parameters[i]->sources.push_back(valueOf(caller, operands[2][i]));
  }

  /// What has no definition is a kernel's parameter, a variable's address or a literal.
  bool mayLeaveStack() {
    while (!addresses.empty()) {
      Value &value = *addresses.back();
      addresses.pop_back();
      if (value.isOpaque || (value.sources.empty() && !value.isStackAddress))
        return true;
      if (!std::exchange(value.isVisited, true))
        addresses.insert(addresses.end(), value.sources.begin(), value.sources.end());
    }
    return false;
  }

  std::deque<Value> values;
  std::unordered_map<std::string_view, Function> functions;
  /// Those that are an effect unless they are on the stack, and those of plain loads.
  std::vector<Value *> addresses, loaded;
  bool hasEffect = false, prints = false;
};

} // namespace

bool mayHaveEffect(const PtxModule &module, const PtxEntry &entry) {
  return EffectFinder().run(module.reachableFrom(entry));
}

} // namespace warpsmith::ptxas
