#include "compiler/spills/StableNames.h"

#include "compiler/ptxas/Demangle.h"
#include "support/Text.h"

namespace warpsmith::spills {

static bool isDigit(char c) { return c >= '0' && c <= '9'; }

static bool isBuildNamespace(std::string_view word) {
  for (std::string_view prefix : {"CUB_", "THRUST_", "_V_"})
    if (word.starts_with(prefix) && word.size() > prefix.size() && isDigit(word[prefix.size()]))
      return true;
  return word.starts_with("_INTERNAL_") || (word.starts_with("__") && parseCount(word.substr(2)));
}

std::string withoutBuildNamespaces(std::string_view name) {
  std::string result;
  for (size_t end; (end = name.find("::")) != name.npos; name.remove_prefix(end + 2)) {
    size_t start = end;
    while (start > 0 &&
           (std::isalnum(static_cast<unsigned char>(name[start - 1])) || name[start - 1] == '_'))
      --start;
    result += name.substr(0, isBuildNamespace(name.substr(start, end - start)) ? start : end + 2);
  }
  return result.append(name);
}

/// Drops the parameters from `scope`, which may end like `f(float*)const::`.
static void dropEnclosingParameters(std::string &scope) {
  for (std::string_view ending : {")::", ")const::"})
    if (scope.ends_with(ending)) {
      scope.resize(scope.size() - ending.size() + 1);
      scope.resize(ptxas::withoutParameters(scope).size());
      scope += "::";
    }
}

std::string withPlainLambdas(std::string_view name) {
  if (!contains(name, "lambda"))
    return std::string(name);
  // The C++ library writes `{lambda(int)#2}`, and LLVM `'lambda0'(int)`.
  std::string result;
  while (!name.empty()) {
    if (name.starts_with("{lambda") || name.starts_with("'lambda")) {
      dropEnclosingParameters(result);
      result += "lambda";
      name.remove_prefix(std::min(name.find_first_of("(<"), name.size()));
    } else if (name.starts_with(")#")) {
      result += ')';
      name = after(name, "}");
    } else {
      result += name.front();
      name.remove_prefix(1);
    }
  }
  return result;
}

} // namespace warpsmith::spills
