// The readers of a cubin's attributes, instructions, unwinding table and line tables.

#include "compiler/binary/Traffic.h"
#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;
using namespace warpsmith::binary;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view bytes) {
    Program program(bytes);
    std::vector<Kernel> kernels = readKernels(program);
    TrafficFinder finder(program);
    for (const Kernel &kernel : kernels) {
      fuzz::expect((kernel.registers && kernel.stack && kernel.spills) == kernel.whyUnknown.empty(),
                   "an unknown figure has a cause");
      Moved located;
      for (const Traffic &place : finder.find(kernel.symbol))
        if (place.kind == Access::Kind::Spill || place.kind == Access::Kind::Save)
          located += place.moved;
      fuzz::expect(kernels.size() > 1 || kernel.spills.value_or(located) == located,
                   "the places add up to the kernel's spills");
    }
  });
}
