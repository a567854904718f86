#include "simulator/Fault.h"

#include <algorithm>

namespace warpsmith::sim {

const ErrorText &errorText(CUresult code) {
#define ERROR_TEXT(code, meaning)                                                                  \
  {                                                                                                \
    code, #code, meaning                                                                           \
  }
  static constexpr ErrorText texts[] = {
      ERROR_TEXT(CUDA_SUCCESS, "no error"),
      ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
      ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
      ERROR_TEXT(CUDA_ERROR_INVALID_DEVICE, "no such device"),
      ERROR_TEXT(CUDA_ERROR_INVALID_IMAGE, "not PTX"),
      ERROR_TEXT(CUDA_ERROR_INVALID_CONTEXT, "no current context"),
      ERROR_TEXT(CUDA_ERROR_NO_BINARY_FOR_GPU, "the code is for another card"),
      ERROR_TEXT(CUDA_ERROR_INVALID_PTX, "the PTX cannot be run"),
      ERROR_TEXT(CUDA_ERROR_NOT_FOUND, "no such name"),
      ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "an access is out of bounds"),
      ERROR_TEXT(CUDA_ERROR_LAUNCH_TIMEOUT, "the kernel would never finish"),
      ERROR_TEXT(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an instruction has illegal operands"),
      ERROR_TEXT(CUDA_ERROR_MISALIGNED_ADDRESS, "an access is misaligned"),
      ERROR_TEXT(CUDA_ERROR_LAUNCH_FAILED, "the kernel trapped or did something undefined"),
      ERROR_TEXT(CUDA_ERROR_NOT_SUPPORTED, "not simulated"),
      ERROR_TEXT(CUDA_ERROR_INVALID_CLUSTER_SIZE, "invalid cluster size"),
      ERROR_TEXT(CUDA_ERROR_UNKNOWN, "unknown error"),
  };
#undef ERROR_TEXT
  const auto *found = std::ranges::find(texts, code, &ErrorText::code);
  return found == std::end(texts) ? errorText(CUDA_ERROR_UNKNOWN) : *found;
}

void throwFault(CUresult code, fmt::string_view format, fmt::format_args args) {
  throw Fault(code, fmt::vformat(format, args));
}

} // namespace warpsmith::sim
