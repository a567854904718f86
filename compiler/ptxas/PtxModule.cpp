#include "compiler/ptxas/PtxModule.h"

#include "compiler/ptxas/PtxLexer.h"
#include "support/Text.h"

#include <unordered_set>

namespace warpsmith::ptxas {

using Tokens = std::span<const std::string_view>;

static bool has(Tokens tokens, std::string_view token) {
  return std::ranges::find(tokens, token) != tokens.end();
}

/// A statement at module scope ends with a semicolon or with a function's body.
static size_t statementLength(Tokens tokens) {
  bool isFunction = false, inPragma = false;
  int depth = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    std::string_view token = tokens[i];
    isFunction |= token == ".entry" || token == ".func";
    inPragma |= token == ".pragma";
    depth += (token == "{") - (token == "}");
    // A pragma between a function's parameters and its body has a semicolon of its own.
    if (depth == 0 && (token == "}" ? isFunction : token == ";" && !(isFunction && inPragma)))
      return i + 1;
    inPragma &= token != ";";
  }
  return tokens.size();
}

/// The first identifier outside parentheses, which hold return values and attributes.
static std::string_view definedSymbol(Tokens statement) {
  int depth = 0;
  for (std::string_view token : statement) {
    depth += (token == "(") - (token == ")");
    if (depth == 0 && isIdentifier(token))
      return token;
  }
  return {};
}

/// The product of the comma-separated numbers after `directive`.
static std::optional<int64_t> productAfter(Tokens header, std::string_view directive) {
  constexpr int64_t beyondAnyBlock = 1 << 20;
  std::optional<int64_t> product;
  for (auto at = std::ranges::find(header, directive); header.end() - at >= 2; at += 2) {
    if (product && *at != ",")
      break;
    int64_t extent = std::strtoll(std::string(at[1]).c_str(), nullptr, /*base=*/0);
    product = std::min(product.value_or(1) * std::clamp<int64_t>(extent, 0, beyondAnyBlock),
                       beyondAnyBlock);
  }
  return product;
}

std::vector<std::string_view> splitPtxModules(std::string_view text) {
  // Most texts have one, and this spares lexing them twice.
  if (!contains(after(text, ".version"), ".version") && !contains(text, "Fatbin "))
    return {text};
  std::vector<size_t> starts;
  for (std::string_view token : lexPtx(text))
    if (token == ".version")
      starts.push_back(token.data() - text.data());
  starts.push_back(text.size());
  std::vector<std::string_view> modules;
  for (size_t i = 1; i < starts.size(); ++i) {
    std::string_view &module =
        modules.emplace_back(text.substr(starts[i - 1], starts[i] - starts[i - 1]));
    // Between modules may be cuobjdump's heading, or how the files that were joined end and start.
    for (std::string_view seam : {std::string_view("\nFatbin "), {"\0", 1}, byteOrderMark})
      module = before(module, seam);
  }
  return modules.empty() ? std::vector{text} : modules;
}

PtxModule::PtxModule(std::string text) : source(std::move(text)), tokens(lexPtx(source)) {
  for (Tokens rest = tokens; !rest.empty();) {
    size_t length = std::min<size_t>(2, rest.size());
    if (rest[0] == ".target")
      targetName = targetName.empty() ? rest[length - 1] : targetName;
    else if (rest[0] != ".version" && rest[0] != ".address_size" && rest[0] != ",")
      define(rest.first(length = statementLength(rest)));
    rest = rest.subspan(length);
  }
}

void PtxModule::define(Tokens statement) {
  PtxDefinition definition{definedSymbol(statement), statement};
  if (definition.symbol.empty() || statement.front() == ".alias")
    return;
  Tokens header(statement.begin(), std::ranges::find(statement, "{"));
  bool hasBody = statement.back() == "}";
  if (hasBody || !definitions.contains(definition.symbol))
    definitions[definition.symbol] = definition;
  if (!hasBody || !has(header, ".entry"))
    return;
  entryList.push_back({definition,
                       productAfter(header, has(header, ".reqntid") ? ".reqntid" : ".maxntid"),
                       productAfter(header, ".maxnreg"), productAfter(header, ".minnctapersm")});
}

std::vector<const PtxDefinition *> PtxModule::reachableFrom(const PtxEntry &entry) const {
  std::vector<const PtxDefinition *> reached = {&entry};
  std::unordered_set<std::string_view> seen = {entry.symbol};
  for (size_t i = 0; i < reached.size() && definitions.size() > 1; ++i)
    for (std::string_view token : reached[i]->tokens)
      if (isIdentifier(token))
        if (auto found = definitions.find(token);
            found != definitions.end() && seen.insert(token).second)
          reached.push_back(&found->second);
  return reached;
}

static std::string_view findOpcode(const std::vector<const PtxDefinition *> &definitions,
                                   std::string_view opcode) {
  for (const PtxDefinition *definition : definitions)
    for (std::string_view token : definition->tokens)
      if (token.starts_with(opcode) && token.substr(opcode.size()).starts_with('.'))
        return token;
  return {};
}

std::string_view PtxModule::findInstruction(const PtxEntry &entry, std::string_view opcode) const {
  return findOpcode(reachableFrom(entry), opcode);
}

std::string PtxModule::mmaInstruction(const PtxEntry &entry) const {
  std::vector<const PtxDefinition *> reached = reachableFrom(entry);
  for (std::string_view opcode : {"tcgen05.mma", "wgmma.mma_async", "mma", "wmma.mma"}) {
    std::string instruction(findOpcode(reached, opcode));
    for (std::string_view boilerplate : {".mma_async", ".sync", ".aligned", ".row.col"})
      instruction = replaceAll(std::move(instruction), boilerplate, "");
    if (!instruction.empty())
      return instruction;
  }
  return "";
}

bool PtxModule::usesDynamicShared(const PtxEntry &entry) const {
  return std::ranges::any_of(reachableFrom(entry), [](const PtxDefinition *definition) {
    return definition->tokens.front() == ".extern" && has(definition->tokens, ".shared");
  });
}

} // namespace warpsmith::ptxas
