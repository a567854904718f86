// A libcuda.so.1 whose cards are described by the environment.
//   MOCK_CARDS        their capabilities, such as 12.0,8.6; `broken` is a card that fails queries
//   MOCK_LOCAL_BYTES  the local memory of every kernel; `broken` fails the query

#include "support/Text.h"

#include <cstdio>
#include <cuda.h>

using namespace warpsmith;

static std::vector<std::string> cards() {
  std::string list = environmentValue("MOCK_CARDS");
  std::vector<std::string_view> pieces = split(list, ",");
  return {pieces.begin(), pieces.end()};
}

template <typename T>
static CUresult give(T *result, std::type_identity_t<T> value) {
  *result = value;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return cards().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
  return give(name, error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN");
}

CUresult cuDeviceGetCount(int *count) { return give(count, static_cast<int>(cards().size())); }

CUresult cuDeviceGet(CUdevice *device, int ordinal) { return give(device, ordinal); }

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  std::snprintf(name, size, "Mock %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  std::string card = cards().at(device);
  if (card == "broken")
    return CUDA_ERROR_UNKNOWN;
  if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    return give(value, 132);
  if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    return give(value, 227 * 1024);
  bool isMajor = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  return give(value, static_cast<int>(*parseCount(isMajor ? before(card, ".") : after(card, "."))));
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
  std::optional<int64_t> bytes = parseCount(environmentValue("MOCK_LOCAL_BYTES"));
  if (!bytes || attribute != CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
    return CUDA_ERROR_UNKNOWN;
  return give(value, static_cast<int>(*bytes));
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t) {
  static CUdeviceptr regions = 0;
  return give(address, ++regions << 40);
}
