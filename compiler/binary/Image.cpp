#include "compiler/binary/Image.h"

#include "compiler/binary/Reader.h"
#include "support/MappedPages.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Compression.h"

#include <lz4.h>
#include <zstd.h>

#include <utility>

namespace warpsmith::binary {

Bytes Bytes::own(std::string contents) {
  auto owner = std::make_shared<const std::string>(std::move(contents));
  return {*owner, owner};
}

/// Fresh pages cost more than unpacking into them does, so each thread reuses its buffer.
static thread_local std::string spareBuffer;

/// Whether the stream could unpack to the size in the header, which is checked before allocating.
static bool isSizePlausible(const Image &image) {
  constexpr uint64_t lz4BestRatio = 255, zstdBestRatio = 1 << 15;
  std::string_view packed = image.stored.view;
  if (image.unpackedSize > LZ4_MAX_INPUT_SIZE || packed.size() > LZ4_MAX_INPUT_SIZE)
    return false;
  if (image.packing == Image::Packing::Lz4)
    return image.unpackedSize <= packed.size() * lz4BestRatio;
  uint64_t stated = ZSTD_getFrameContentSize(packed.data(), packed.size());
  return image.unpackedSize <= packed.size() * zstdBestRatio &&
         (stated == image.unpackedSize || stated == ZSTD_CONTENTSIZE_UNKNOWN);
}

static size_t unpack(const Image &image, char *buffer) {
  std::string_view packed = image.stored.view;
  size_t size = image.unpackedSize;
  if (image.packing == Image::Packing::Lz4)
    return LZ4_decompress_safe(packed.data(), buffer, packed.size(), size);
  require(llvm::compression::zstd::decompress(llvm::arrayRefFromStringRef(packed),
                                              reinterpret_cast<uint8_t *>(buffer), size),
          "the compressed code");
  return size;
}

/// Small images lie close together, so their pages go once the thread has moved on. Releasing each
/// at once would drop its neighbours, only to fetch them again.
static void releaseBehind(std::string_view stored) {
  constexpr uintptr_t region = 2 << 20;
  static thread_local std::string_view previous;
  auto regionOf = [](const char *at) { return reinterpret_cast<uintptr_t>(at) / region; };
  if (regionOf(previous.data()) != regionOf(stored.data() + stored.size()))
    releasePages(previous.data(), previous.size());
  if (stored.size() >= region)
    releasePages(stored.data(), stored.size());
  previous = stored;
}

Image::Loan::Loan(const Image &image) : stored(image.stored.view), contents(stored) {
  if (image.packing == Packing::None)
    return;
  if (!isSizePlausible(image))
    refuse("the compressed code is damaged: it cannot unpack to {} bytes", image.unpackedSize);
  buffer = std::exchange(spareBuffer, {});
  if (buffer.size() < image.unpackedSize) {
    // Growing it would hold the old one too, and then round up.
    std::string().swap(buffer);
    std::string(image.unpackedSize, '\0').swap(buffer);
  }
  if (unpack(image, buffer.data()) != image.unpackedSize)
    refuse("the compressed code is cut short or damaged");
  contents = {buffer.data(), image.unpackedSize};
}

Image::Loan::~Loan() {
  if (buffer.size() > spareBuffer.size())
    spareBuffer = std::move(buffer);
  releaseBehind(stored);
}

} // namespace warpsmith::binary
