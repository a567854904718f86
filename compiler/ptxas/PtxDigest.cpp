#include "compiler/ptxas/PtxDigest.h"

#include "compiler/ptxas/Demangle.h"
#include "compiler/ptxas/PtxLexer.h"
#include "support/Sha256.h"
#include "support/Text.h"

#include <unordered_set>

namespace warpsmith::ptxas {

using Tokens = std::span<const std::string_view>;
using Names = std::unordered_map<std::string_view, std::string>;

static bool declaresVariable(std::string_view token) {
  std::string_view space = token.substr(0, token.find('.', 1));
  return space == ".reg" || space == ".param" || space == ".local" || space == ".shared";
}

namespace {

/// Writes one definition out again with its own names numbered in order of first use.
class Normalizer {
public:
  Normalizer(Tokens tokens, const Names &moduleNames) : tokens(tokens), moduleNames(moduleNames) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (isLabel(i))
        locals[tokens[i]] = "label";
      else if (isIdentifier(tokens[i]))
        mentioned.insert(tokens[i]);
      else if (declaresVariable(tokens[i]))
        declare(i);
    }
  }

  std::string run() {
    std::string text;
    int depth = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
      depth += (tokens[i] == "{") - (tokens[i] == "}");
      // A function's register counts follow from its code. In an inner block a declaration may
      // shadow another, so it stays.
      if (depth == 1 && tokens[i].starts_with(".reg"))
        i = std::ranges::find(tokens.subspan(i), ";") - tokens.begin();
      else if (isLabel(i) && !mentioned.contains(tokens[i]))
        ++i;
      else
        text.append(rename(tokens[i])).push_back(' ');
    }
    return text;
  }

private:
  bool isLabel(size_t i) const {
    return i + 1 < tokens.size() && tokens[i + 1] == ":" && isIdentifier(tokens[i]);
  }

  /// Reads `.reg .b32 a, %r<8>` up to its end, or to the next parameter.
  void declare(size_t start) {
    std::string type(tokens[start]);
    for (size_t i = start + 1; i + 1 < tokens.size(); ++i) {
      std::string_view token = tokens[i];
      if (token == ";" || token == ")" || token == "=" || (token == "," && tokens[i + 1][0] == '.'))
        return;
      if (token.starts_with('.'))
        type += token;
      else if (isIdentifier(token))
        (tokens[i + 1] == "<" ? registerRanges : locals)[token] = type;
    }
  }

  const std::string *typeOf(std::string_view name) const {
    if (auto found = locals.find(name); found != locals.end())
      return &found->second;
    std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    auto found = registerRanges.find(stem);
    return found == registerRanges.end() || stem == name ? nullptr : &found->second;
  }

  std::string rename(std::string_view token) {
    if (!isIdentifier(token))
      return std::string(token);
    // `%v1.x` is part of a register, while `max.s32` is no part of a variable called max.
    bool isComponent = token.starts_with('%') || after(token, ".").size() == 1;
    std::string_view name = isComponent ? before(token, ".") : token;
    if (const std::string *type = typeOf(name)) {
      size_t number = numbers.try_emplace(name, numbers.size()).first->second;
      return (*type + '#' + std::to_string(number)).append(token.substr(name.size()));
    }
    auto found = moduleNames.find(token);
    return found == moduleNames.end() ? std::string(token) : found->second;
  }

  Tokens tokens;
  const Names &moduleNames;
  /// Declared names, and the stems of ranges such as `%r<8>`, with their types.
  Names locals, registerRanges;
  std::unordered_set<std::string_view> mentioned;
  std::unordered_map<std::string_view, size_t> numbers;
};

} // namespace

/// Whether a name is numbered by the compiler (`$str$3`, `__unnamed_2`), and so left out of the
/// digest. Any other name counts, since the host or the linker may look it up.
static bool isCompilerNumbered(const PtxDefinition &definition) {
  return (definition.symbol.starts_with('$') || definition.symbol.starts_with("_$") ||
          definition.symbol.starts_with("__")) &&
         std::ranges::find(definition.tokens, "=") != definition.tokens.end();
}

std::string entryDigest(const PtxModule &module, const PtxEntry &entry) {
  std::vector<const PtxDefinition *> reached = module.reachableFrom(entry);
  Names names;
  for (const PtxDefinition *definition : reached) {
    std::string ordinal = "@" + std::to_string(names.size());
    bool isAnonymous = definition == &entry || isCompilerNumbered(*definition);
    names[definition->symbol] = isAnonymous ? ordinal : readableSignature(definition->symbol);
  }
  Sha256 digest;
  digest.update(module.target());
  for (const PtxDefinition *definition : reached)
    digest.update("\n").update(Normalizer(definition->tokens, names).run());
  return digest.hex();
}

} // namespace warpsmith::ptxas
