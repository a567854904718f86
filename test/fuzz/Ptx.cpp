// Both readers of PTX: the spill gate's outline, and the simulator's parser and decoder.
// The input also stands for a log of ptxas.

#include "compiler/ptxas/PtxDigest.h"
#include "compiler/ptxas/PtxEffects.h"
#include "compiler/ptxas/Report.h"
#include "simulator/driver/Module.h"
#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view text) {
    ptxas::parseWarnings(text, [](std::string_view name) { return name.size() % 2 == 0; });
    fuzz::expect(!ptxas::splitPtxModules(text).empty(), "any text is at least one module");
    ptxas::PtxModule outline{std::string(text)};
    for (const ptxas::PtxEntry &entry : outline.entries()) {
      ptxas::entryDigest(outline, entry);
      ptxas::mayHaveEffect(outline, entry);
      outline.mmaInstruction(entry);
      outline.usesDynamicShared(entry);
    }
    sim::GlobalMemory memory;
    sim::Module decoded(std::string(text), parseTarget("sm_90a"), memory);
  });
}
