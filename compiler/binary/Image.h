// One cubin or PTX module, as it lies in a file.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace warpsmith::binary {

/// Bytes, with whatever keeps them alive.
struct Bytes {
  static Bytes own(std::string contents);

  Bytes part(std::string_view within) const { return {within, owner}; }

  std::string_view view;
  std::shared_ptr<const void> owner;
};

struct Image {
  /// `Other` is code that a later step compiles, such as LTO IR.
  enum class Kind { Cubin, Ptx, Other };
  enum class Packing { None, Zstd, Lz4 };

  /// Calls `use` with the contents, which are valid only during the call. Unpacks into a buffer
  /// that the thread keeps, and releases the file's pages behind it, so memory stays flat.
  template <typename Use>
  auto read(Use use) const {
    Loan loan(*this);
    return use(loan.contents);
  }

  Kind kind = Kind::Cubin;
  Bytes stored;
  Packing packing = Packing::None;
  uint64_t unpackedSize = 0;
  /// What a fatbin says of its member: the target and, for PTX, the build's flags for ptxas.
  std::string target, flags;

private:
  struct Loan {
    explicit Loan(const Image &image);
    ~Loan();

    std::string_view stored, contents;
    std::string buffer;
  };
};

} // namespace warpsmith::binary
