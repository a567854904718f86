// Reads little-endian fields from bytes that may be cut or damaged. Every overrun is a refusal.

#pragma once

#include "support/Error.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/Error.h"

#include <string_view>

namespace warpsmith::binary {

class Reader {
public:
  /// A refusal calls the bytes `what`: "the fatbin".
  Reader(std::string_view bytes, const char *what) : bytes(bytes), what(what) {}

  size_t size() const { return bytes.size(); }
  bool empty() const { return bytes.empty(); }

  std::string_view slice(uint64_t offset, uint64_t size) const {
    if (offset > bytes.size() || size > bytes.size() - offset)
      refuse("{} is cut short or damaged", what);
    return bytes.substr(offset, size);
  }

  template <typename T>
  T at(uint64_t offset) const {
    return llvm::support::endian::read<T, llvm::endianness::little>(
        slice(offset, sizeof(T)).data());
  }

  /// The text from `offset` to the next NUL, or to the end.
  std::string_view stringAt(uint64_t offset) const {
    slice(offset, 0);
    return bytes.substr(offset, bytes.find('\0', offset) - offset);
  }

  /// These two move past what they read. Offsets then count from there.
  std::string_view take(uint64_t size) {
    std::string_view taken = slice(0, size);
    bytes.remove_prefix(size);
    return taken;
  }

  template <typename T>
  T next() {
    return Reader(take(sizeof(T)), what).at<T>(0);
  }

private:
  std::string_view bytes;
  const char *what;
};

/// Turns a failure of one of LLVM's readers into a refusal.
inline void require(llvm::Error error, const char *what) {
  if (!error)
    return;
  // The message may quote the damaged bytes.
  std::string cause = llvm::toString(std::move(error));
  std::erase_if(cause, [](unsigned char c) { return c < ' ' || c > '~'; });
  refuse("{} is cut short or damaged: {}", what, cause);
}

template <typename T>
T require(llvm::Expected<T> value, const char *what) {
  require(value.takeError(), what);
  return std::move(*value);
}

} // namespace warpsmith::binary
