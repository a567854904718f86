// The reader of nvdisasm's listings, and their translation to PTX.

#include "compiler/retarget/sass/Translate.h"
#include "simulator/ptx/Syntax.h"
#include "test/fuzz/Fuzzer.h"

#include <algorithm>

using namespace warpsmith;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view listing) {
    sass::Translation translation = sass::translate(listing, {"attention", {{0x160, 64}}});
    size_t lines = std::ranges::count(translation.ptx, '\n');
    fuzz::expect(translation.origins.rbegin()->first == lines - 1, "an instruction is one line");
    fuzz::expect(sim::ptx::parse(translation.ptx).functions.size() == 1, "it has one function");
  });
}
