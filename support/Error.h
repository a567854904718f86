// The one way that code outside MLIR passes refuses: an exception that carries the user's message.
// It is caught at the edges (the command line and the C API) and never crosses an LLVM frame.

#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace warpsmith {

class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args &&...args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

} // namespace warpsmith
