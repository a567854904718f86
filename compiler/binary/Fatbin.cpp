// NVIDIA does not document the format. The fields here were found by experiment.

#include "compiler/binary/Fatbin.h"

#include "compiler/binary/Reader.h"

namespace warpsmith::binary {
namespace {

enum HeaderField { HeaderSizeAt = 6, MembersSizeAt = 8, SmallestHeader = 16 };

enum MemberField {
  KindAt = 0,
  MemberHeaderSizeAt = 4,
  PaddedSizeAt = 8,
  PackedSizeAt = 16,
  /// Where the offset and length of ptxas's flags are; 0 if there are none.
  OptionsAt = 20,
  ArchitectureAt = 28,
  FlagsAt = 40,
  UnpackedSizeAt = 56,
};

enum MemberKind { PtxMember = 1, CubinMember = 2 };

enum MemberFlag : uint64_t {
  PackedWithLz4 = 0x2000,
  PackedWithZstd = 0x8000,
  ArchSpecific = 0x100000,
  FamilySpecific = 0x200000,
};

} // namespace

static Image readMember(const Reader &header, const Bytes &payload, Image::Kind kind) {
  auto flags = header.at<uint64_t>(FlagsAt);
  Image image{.kind = kind, .stored = payload};
  image.target = fmt::format("sm_{}{}", header.at<uint32_t>(ArchitectureAt),
                             flags & ArchSpecific     ? "a"
                             : flags & FamilySpecific ? "f"
                                                      : "");
  if (flags & (PackedWithLz4 | PackedWithZstd)) {
    image.packing = flags & PackedWithZstd ? Image::Packing::Zstd : Image::Packing::Lz4;
    image.stored.view =
        Reader(payload.view, "the fatbin").slice(0, header.at<uint32_t>(PackedSizeAt));
    image.unpackedSize = header.at<uint64_t>(UnpackedSizeAt);
  }
  if (uint64_t options = header.at<uint32_t>(OptionsAt); options && kind == Image::Kind::Ptx)
    image.flags = header.slice(header.at<uint32_t>(options), header.at<uint32_t>(options + 4));
  return image;
}

Fatbin::Fatbin(const Bytes &bytes) {
  Reader whole(bytes.view, "the fatbin");
  auto headerSize = whole.at<uint16_t>(HeaderSizeAt);
  if (!bytes.view.starts_with(fatbinMagic) || headerSize < SmallestHeader)
    refuse("the fatbin has a damaged header, or one of an unknown version");
  Reader members(whole.slice(headerSize, whole.at<uint64_t>(MembersSizeAt)), "the fatbin");
  size = headerSize + members.size();
  while (!members.empty()) {
    Reader header(members.take(members.at<uint32_t>(MemberHeaderSizeAt)), "the fatbin");
    Bytes payload = bytes.part(members.take(header.at<uint64_t>(PaddedSizeAt)));
    auto kind = header.at<uint16_t>(KindAt);
    if (kind == PtxMember || kind == CubinMember)
      images.push_back(
          readMember(header, payload, kind == PtxMember ? Image::Kind::Ptx : Image::Kind::Cubin));
    else
      images.push_back({.kind = Image::Kind::Other});
  }
}

} // namespace warpsmith::binary
