// The readers of a cubin's attributes, instructions, unwinding table and line tables.

#include "compiler/binary/Parameters.h"
#include "compiler/binary/Traffic.h"
#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;
using namespace warpsmith::binary;

/// Weak, since a replay has no libFuzzer and never mutates.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/// Mostly changes one section in place. Moving bytes breaks the ELF file's offsets, and LLVM's
/// DWARF readers are not instrumented, so coverage alone would seldom lead into them.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  constexpr std::array names{".debug_line", ".nv_debug_line_sass", ".debug_frame", ".nv.info",
                             ".nv.info.k",  ".nv.callgraph",       ".symtab",      ".text.k",
                             "none"};
  std::string_view bytes(reinterpret_cast<const char *>(data), size), part;
  fuzz::allowingRefusal(data, size, [&](std::string_view) {
    part = Cubin(bytes).section(names[seed % names.size()]);
  });
  if (part.empty())
    return LLVMFuzzerMutate(data, size, room);
  LLVMFuzzerMutate(data + (part.data() - bytes.data()), part.size(), part.size());
  return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view bytes) {
    Program program(bytes);
    fuzz::expect(program.cubin.debugPtx().find('\0') == std::string::npos, "its PTX is text");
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
      for (Parameter parameter : readParameters(program.cubin, kernel.symbol))
        fuzz::expect(parameter.size > 0, "a parameter is not empty");
    }
  });
}
