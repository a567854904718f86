// The layout is that of PKWARE's APPNOTE, with its 64-bit extensions. LLVM's zlib wrapper reads
// neither raw deflate nor a part of a stream, so this calls zlib itself.

#include "compiler/binary/Zip.h"

#include "compiler/binary/Reader.h"
#include "support/Files.h"
#include "support/MappedPages.h"
#include "support/ScratchFolder.h"

#include "llvm/ADT/ScopeExit.h"

#define ZLIB_CONST
#include <zlib.h>

namespace warpsmith::binary {

constexpr const char *what = "the zip file";

/// Gives `sink` the member in pieces of at most `pieceSize`, for as long as it returns true.
static void stream(const ZipMember &member, size_t pieceSize,
                   const std::function<bool(std::string_view)> &sink) {
  std::string_view rest = member.stored;
  if (!member.isDeflated) {
    while (!rest.empty() && sink(rest.substr(0, pieceSize)))
      rest.remove_prefix(std::min(pieceSize, rest.size()));
    return;
  }
  z_stream state{};
  if (inflateInit2(&state, -MAX_WBITS) != Z_OK)
    throw std::bad_alloc();
  llvm::scope_exit end([&] { inflateEnd(&state); });
  std::string piece(pieceSize, '\0');
  for (int status = Z_OK; status != Z_STREAM_END;) {
    uInt offered = std::min<size_t>(rest.size(), 1 << 20);
    state.next_in = reinterpret_cast<const Bytef *>(rest.data());
    state.avail_in = offered;
    state.next_out = reinterpret_cast<Bytef *>(piece.data());
    state.avail_out = piece.size();
    status = inflate(&state, Z_NO_FLUSH);
    if ((status != Z_OK && status != Z_STREAM_END) || state.total_out > member.size)
      refuse("the compressed data is cut short or damaged");
    releasePages(rest.data(), offered - state.avail_in);
    rest.remove_prefix(offered - state.avail_in);
    if (!sink({piece.data(), piece.size() - state.avail_out}))
      return;
  }
}

std::string ZipMember::head(size_t count) const {
  std::string text;
  stream(*this, count, [&](std::string_view piece) { return text.append(piece).size() < count; });
  return text.substr(0, count);
}

Bytes ZipMember::extract() const {
  constexpr uint64_t mostInMemory = 1 << 20;
  auto copyTo = [&](auto write) {
    uLong sum = 0;
    stream(*this, std::clamp<uint64_t>(size, 1, mostInMemory), [&](std::string_view piece) {
      sum = crc32(sum, reinterpret_cast<const Bytef *>(piece.data()), piece.size());
      write(piece);
      return true;
    });
    if (sum != checksum)
      refuse("the data is damaged: its checksum differs");
  };
  if (size <= mostInMemory) {
    std::string contents;
    copyTo([&](std::string_view piece) { contents += piece; });
    return Bytes::own(std::move(contents));
  }
  // The mapping outlives the file's name.
  ScratchFolder scratch;
  FileWriter writer(scratch.path / "member");
  copyTo([&](std::string_view piece) { writer.write(piece); });
  writer.close();
  auto file = std::make_shared<MappedFile>(scratch.path / "member");
  return {asText(file->bytes()), file};
}

static Reader centralDirectory(std::string_view bytes) {
  constexpr size_t longestEnd = 22 + 0xffff, locatorSize = 20;
  size_t from = bytes.size() - std::min(bytes.size(), longestEnd);
  size_t end = bytes.substr(from).rfind("PK\5\6");
  if (end == bytes.npos)
    refuse("{} is cut short: it has no directory", what);
  end += from;
  Reader file(bytes, what);
  if (end < locatorSize || !bytes.substr(end - locatorSize).starts_with("PK\6\7"))
    return {file.slice(file.at<uint32_t>(end + 16), file.at<uint32_t>(end + 12)), what};
  Reader end64(file.slice(file.at<uint64_t>(end - locatorSize + 8), 56), what);
  return {file.slice(end64.at<uint64_t>(48), end64.at<uint64_t>(40)), what};
}

/// The extra field that holds the sizes and offsets that overflow 32 bits.
static Reader wideFields(Reader extras) {
  while (extras.size() >= 4) {
    auto tag = extras.next<uint16_t>();
    std::string_view field = extras.take(extras.next<uint16_t>());
    if (tag == 1)
      return {field, what};
  }
  return {{}, what};
}

std::vector<ZipMember> readZip(std::string_view bytes) {
  constexpr uint16_t deflated = 8, encrypted = 1;
  Reader file(bytes, what);
  std::vector<ZipMember> members;
  for (Reader directory = centralDirectory(bytes); !directory.empty();) {
    Reader entry(directory.take(46), what);
    if (entry.slice(0, 4) != "PK\1\2")
      refuse("{} has a damaged directory", what);
    ZipMember member{.name = directory.take(entry.at<uint16_t>(28)),
                     .checksum = entry.at<uint32_t>(16),
                     .isDeflated = entry.at<uint16_t>(10) == deflated};
    Reader wide = wideFields({directory.take(entry.at<uint16_t>(30)), what});
    directory.take(entry.at<uint16_t>(32));
    if ((entry.at<uint16_t>(10) && !member.isDeflated) || entry.at<uint16_t>(8) & encrypted)
      refuse("'{}' is encrypted, or packed by another method than deflate", member.name);
    auto widened = [&](size_t field) -> uint64_t {
      auto value = entry.at<uint32_t>(field);
      return value == UINT32_MAX ? wide.next<uint64_t>() : value;
    };
    member.size = widened(24);
    uint64_t storedSize = widened(20), offset = widened(42);
    Reader local(file.slice(offset, 30), what);
    member.stored =
        file.slice(offset + 30 + local.at<uint16_t>(26) + local.at<uint16_t>(28), storedSize);
    members.push_back(member);
    releasePages(bytes.data() + offset, 30);
  }
  return members;
}

} // namespace warpsmith::binary
