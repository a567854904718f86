// Lets go of the memory behind parts of mapped files.

#pragma once

#include <cstddef>
#include <span>

namespace warpsmith {

/// For `MappedFile`: says that a read-only mapping has begun, or is about to end.
void trackMapping(std::span<const std::byte> mapping, bool isLive);

/// For data that has been copied and is unlikely to be read again. It stays valid: a page comes
/// back from its file when it is touched. Nothing happens to memory that is no mapped file.
void releasePages(const void *data, size_t size);

} // namespace warpsmith
