#include "support/Npy.h"
#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view contents) {
    HostTensor tensor = parseNpy(contents);
    fuzz::expect(std::ssize(tensor.bytes) == byteSize(tensor.type, tensor.size()),
                 "the data fills the shape");
    ElementType narrow = isFloat(tensor.type) ? ElementType::BF16 : ElementType::I8;
    convert(std::move(tensor), narrow);
  });
}
