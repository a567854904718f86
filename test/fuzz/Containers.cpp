// The readers of fatbins, ELF files, archives and wheels, and the unpacking of what they find.

#include "compiler/binary/Containers.h"

#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view bytes) {
    for (const binary::Unit &unit : binary::findUnits({bytes}, {}))
      for (const binary::Image &image : unit.images)
        image.read([&](std::string_view contents) {
          bool isPacked = image.packing != binary::Image::Packing::None;
          fuzz::expect(std::string(contents).size() ==
                           (isPacked ? image.unpackedSize : image.stored.view.size()),
                       "an image has the size that its header states");
        });
  });
}
