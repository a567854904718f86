#include "compiler/import/ProtoFields.h"

#include <optional>

namespace warpsmith::onnx {

static std::optional<uint64_t> takeVarint(std::string_view &bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80)
      return value;
  }
  return std::nullopt;
}

namespace {
/// One field of a serialised message.
struct Field {
  int number;
  std::string_view whole, payload;
};
} // namespace

/// False if the message is malformed, or as soon as `visit` returns false.
static bool forEachField(std::string_view bytes, const std::function<bool(const Field &)> &visit) {
  enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };
  while (!bytes.empty()) {
    const char *start = bytes.data();
    uint64_t tag = takeVarint(bytes).value_or(0);
    std::optional<uint64_t> size;
    if (tag % 8 == Delimited)
      size = takeVarint(bytes);
    else if (tag % 8 == Fixed64 || tag % 8 == Fixed32)
      size = tag % 8 == Fixed64 ? 8 : 4;
    else if (tag % 8 == Varint && takeVarint(bytes))
      size = 0;
    if (tag < 8 || !size || *size > bytes.size())
      return false;
    std::string_view payload = bytes.substr(0, *size);
    bytes.remove_prefix(*size);
    if (!visit({static_cast<int>(tag / 8), {start, bytes.data()}, payload}))
      return false;
  }
  return true;
}

bool parseExcept(std::string_view bytes, google::protobuf::MessageLite &message, int number,
                 const std::function<bool(std::string_view)> &divert) {
  return forEachField(bytes, [&](const Field &field) {
    return field.number == number ? divert(field.payload)
                                  : message.MergeFromString(std::string(field.whole));
  });
}

} // namespace warpsmith::onnx
