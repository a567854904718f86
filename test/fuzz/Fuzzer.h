// What the fuzz targets share. A reader may refuse any input; it may not crash, hang or leak.

#pragma once

#include "support/Error.h"

#include <cstdint>
#include <cstdlib>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace warpsmith::fuzz {

inline void expect(bool holds, const char *property) {
  if (holds)
    return;
  fmt::print(stderr, "broken: {}\n", property);
  std::abort();
}

template <typename Reader>
int allowingRefusal(const uint8_t *data, size_t size, Reader read) {
  try {
    read(std::string_view(reinterpret_cast<const char *>(data), size));
  } catch (const Error &refusal) {
    expect(*refusal.what(), "a refusal gives its cause");
  }
  return 0;
}

} // namespace warpsmith::fuzz
