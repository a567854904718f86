// The names behind the symbols that nvcc writes.

#pragma once

#include <string>
#include <string_view>

namespace warpsmith::ptxas {

/// A C++ symbol demangled, with no return type and no spaces: `ns::scale<float,4>(float*,int)`.
/// This also drops the per-file hash in anonymous namespaces. Other symbols come back as they are.
std::string readableSignature(std::string_view symbol);
/// The same without the parameters: `ns::scale<float,4>`.
std::string readableName(std::string_view symbol);
std::string_view withoutParameters(std::string_view signature);

} // namespace warpsmith::ptxas
