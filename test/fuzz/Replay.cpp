// Stands in for libFuzzer: runs a target on each file, and on ever shorter beginnings of it.

#include "support/Files.h"
#include "test/fuzz/Fuzzer.h"

int main(int argc, char **argv) {
  for (const char *path : std::span(argv + 1, argc - 1)) {
    std::string contents = warpsmith::readFile(path);
    for (size_t size = contents.size(); size > 0; size = size * 7 / 8)
      LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t *>(contents.data()), size);
  }
  fmt::print("replayed {} files\n", argc - 1);
}
