#include "compiler/ptxas/Demangle.h"

#include "support/Text.h"

#include "llvm/Demangle/Demangle.h"

#include <cctype>
#include <cxxabi.h>
#include <memory>

namespace warpsmith::ptxas {

/// Under -rdc, nvcc turns a static NAME into `__nv_static_LENGTH_HASH_NAME`.
static std::string_view withoutFilePrefix(std::string_view symbol) {
  constexpr std::string_view prefix = "__nv_static_";
  std::string_view rest = symbol.starts_with(prefix) ? symbol.substr(prefix.size()) : "";
  std::optional<int64_t> length = parseCount(before(rest, "_"));
  rest = after(rest, "_");
  return length && *length < std::ssize(rest) - 1 ? rest.substr(*length + 1) : symbol;
}

std::string readableSignature(std::string_view symbol) {
  std::string mangled(withoutFilePrefix(symbol));
  std::unique_ptr<char, decltype(&std::free)> demangled(
      mangled.starts_with("_Z") ? abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr)
                                : nullptr,
      std::free);
  // The C++ library gives up on symbols of over a thousand characters, which CUTLASS has. LLVM's
  // demangler spells some things differently, and recurses as deep as a symbol is long.
  constexpr size_t tooLongForLibrary = 1000, longest = 16384;
  if (!demangled && mangled.size() > tooLongForLibrary && mangled.size() < longest)
    demangled.reset(llvm::itaniumDemangle(mangled));
  if (!demangled)
    return mangled;
  std::string text = replaceAll(demangled.get(), "(anonymous namespace)::", "");
  // nvcc wraps what has internal linkage in a namespace named after a hash of the file.
  if (size_t at = text.find("_INTERNAL_"); at != text.npos && text.find("::", at) != text.npos)
    text.erase(at, text.find("::", at) + 2 - at);
  if (text.starts_with("void "))
    text.erase(0, 5);
  std::string name;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != ' ')
      name += text[i];
    else if (i > 0 && std::isalnum(text[i - 1]) && std::isalnum(text[i + 1]))
      name += '_';
  }
  return name;
}

std::string_view withoutParameters(std::string_view signature) {
  int depth = 0;
  for (size_t i = signature.size(); signature.ends_with(')') && i-- > 1;) {
    depth += (signature[i] == ')') - (signature[i] == '(');
    if (depth == 0)
      return signature.substr(0, i);
  }
  return signature;
}

std::string readableName(std::string_view symbol) {
  return std::string(withoutParameters(readableSignature(symbol)));
}

} // namespace warpsmith::ptxas
