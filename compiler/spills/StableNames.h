// Takes out of a demangled name what changes from one build of a kernel to the next.

#pragma once

#include <string>
#include <string_view>

namespace warpsmith::spills {

/// Drops the namespaces that hold a library's version, the list of architectures or a file's hash:
/// `cub::CUB_300001_SM_800::Reduce<cuda::std::__4::plus>` gives `cub::Reduce<cuda::std::plus>`.
std::string withoutBuildNamespaces(std::string_view name);

/// Drops each lambda's number and the parameters of the function around it:
/// `each<f(float*)::{lambda(int)#2}>` gives `each<f::lambda(int)>`.
std::string withPlainLambdas(std::string_view name);

} // namespace warpsmith::spills
