// What makes a kernel's name: the rewriting of demangled symbols, and the reader of Triton's IR.

#include "compiler/spills/DisplayNames.h"
#include "compiler/spills/StableNames.h"
#include "compiler/spills/Triton.h"
#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;
using namespace warpsmith::spills;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view text) {
    readTritonIr(text);
    std::string name = withPlainLambdas(withoutBuildNamespaces(text));
    fuzz::expect(KernelFilter{{shortened(name)}}.matches(name),
                 "a name that is shown can be asked for");
  });
}
