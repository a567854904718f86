// A failure that the driver table reports: the error code that a card would give, plus a message.

#pragma once

#include "support/Error.h"

#include <cuda.h>

namespace warpsmith::sim {

class Fault : public Error {
public:
  Fault(CUresult code, const std::string &message) : Error(message), code(code) {}
  CUresult code;
};

struct ErrorText {
  CUresult code;
  const char *name, *meaning;
};

const ErrorText &errorText(CUresult code);

/// Out of line, so that checks in hot loops stay small.
[[noreturn]] void throwFault(CUresult code, fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void fault(CUresult code, fmt::format_string<Args...> format, Args &&...args) {
  throwFault(code, format, fmt::make_format_args(args...));
}

/// A kernel did something whose outcome the PTX ISA leaves open, such as a race.
template <typename... Args>
[[noreturn]] void undefined(fmt::format_string<Args...> format, Args &&...args) {
  throwFault(CUDA_ERROR_LAUNCH_FAILED, format, fmt::make_format_args(args...));
}

/// Runs `body`, and names the kernel in any fault.
template <typename Body>
auto inKernel(std::string_view name, Body body) {
  try {
    return body();
  } catch (const Fault &cause) {
    fault(cause.code, "kernel {}: {}", name, cause.what());
  }
}

} // namespace warpsmith::sim
