// Launch descriptions and their expressions.

#include "compiler/description/Invocation.h"
#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;
using namespace warpsmith::description;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view text) {
    Description description = Description::parse(text);
    Invocation invocation(description, {});
    for (const Tensor &tensor : invocation.tensors)
      for (auto index : {tensor.size() / 3, tensor.size() - 1})
        fuzz::expect(tensor.indexAt(tensor.offsetOf(index)) == index,
                     "an element is found at its offset");

    constexpr uint32_t structureBytes = 64;
    std::vector<uint32_t> sizes;
    for (const Description::Parameter &parameter : description.parameters)
      sizes.push_back(parameter.isStructure ? structureBytes
                                            : byteSize(parameter.fields.front().type, 1));
    std::vector<uint64_t> addresses(invocation.tensors.size());
    fuzz::expect(invocation.packParameters(sizes, addresses).values.size() == sizes.size(),
                 "every parameter is packed");
  });
}
