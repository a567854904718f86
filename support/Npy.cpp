#include "support/Npy.h"

#include "support/Error.h"
#include "support/Files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace warpsmith {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t maxAxes = 64;

constexpr std::pair<ElementType, std::string_view> typeCodes[] = {
    {ElementType::Bool, "b1"}, {ElementType::I8, "i1"},  {ElementType::I16, "i2"},
    {ElementType::I32, "i4"},  {ElementType::I64, "i8"}, {ElementType::U8, "u1"},
    {ElementType::U16, "u2"},  {ElementType::U32, "u4"}, {ElementType::U64, "u8"},
    {ElementType::F16, "f2"},  {ElementType::F32, "f4"}, {ElementType::F64, "f8"},
};

struct Header {
  ElementType type{};
  bool bigEndian = false, fortranOrder = false;
  std::vector<int64_t> shape;
};

/// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : text(text) {}

  Header parse() {
    Header header;
    seek("descr");
    parseType(header);
    seek("fortran_order");
    header.fortranOrder = accept("True");
    if (!header.fortranOrder)
      expect("False");
    seek("shape");
    expect("(");
    while (!accept(")")) {
      if (header.shape.size() == maxAxes)
        refuse("it has more than {} axes", maxAxes);
      header.shape.push_back(parseExtent());
      accept("L");
      accept(",");
    }
    return header;
  }

private:
  void seek(std::string_view key) {
    size_t position = text.find(key);
    if (position == std::string_view::npos)
      refuse("its header has no '{}'", key);
    rest = text.substr(position + key.size());
    if (!acceptQuote())
      malformed();
    expect(":");
  }

  void parseType(Header &header) {
    if (!acceptQuote())
      refuse("it holds records, not numbers");
    std::string_view descr = rest.substr(0, rest.find_first_of("'\""));
    header.bigEndian = descr.starts_with('>');
    std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>=|"), descr.size()));
    for (auto [type, known] : typeCodes)
      if (code == known) {
        header.type = type;
        return;
      }
    refuse("its type '{}' is not bool, an integer or a float{}", descr,
           code.starts_with('V') ? "; save bfloat16 and smaller floats as float32" : "");
  }

  int64_t parseExtent() {
    int64_t extent;
    auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), extent);
    if (error != std::errc())
      malformed();
    rest.remove_prefix(end - rest.data());
    return extent;
  }

  bool accept(std::string_view token) {
    while (rest.starts_with(' '))
      rest.remove_prefix(1);
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  bool acceptQuote() { return accept("'") || accept("\""); }

  void expect(std::string_view token) {
    if (!accept(token))
      malformed();
  }

  [[noreturn]] void malformed() const {
    refuse("its header is malformed at byte {}", text.size() - rest.size());
  }

  std::string_view text, rest;
};

} // namespace

/// Removes everything before the data from `contents`, and returns the header's text.
static std::string_view takeHeader(std::string_view &contents) {
  auto take = [&](size_t count) {
    if (contents.size() < count)
      refuse("it ends inside its header");
    std::string_view taken = contents.substr(0, count);
    contents.remove_prefix(count);
    return taken;
  };
  if (contents.starts_with("PK"))
    refuse("it is a zip archive, such as .npz, and not a .npy file");
  if (!contents.starts_with(magic))
    refuse("it is not a .npy file");
  take(magic.size());
  int version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3)
    refuse("it has .npy format version {}, and only 1 to 3 are known", version);
  std::string_view lengthBytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  return take(length);
}

/// In `data` the first axis varies fastest.
static void copyFromFortranOrder(std::string_view data, HostTensor &tensor) {
  int64_t width = byteSize(tensor.type, 1);
  for (int64_t from = 0, size = tensor.size(); from < size; ++from) {
    int64_t to = 0, remaining = from;
    for (int64_t extent : tensor.shape) {
      to = to * extent + remaining % extent;
      remaining /= extent;
    }
    std::memcpy(&tensor.bytes[to * width], &data[from * width], width);
  }
}

HostTensor parseNpy(std::string_view contents) {
  Header header = HeaderParser(takeHeader(contents)).parse();
  std::optional<int64_t> count = elementCount(header.shape);
  if (!count)
    refuse("its shape {} is impossible", formatShape(header.shape));
  if (size_t needed = byteSize(header.type, *count); contents.size() != needed)
    refuse("it has {} bytes of data, but {} {} takes {}", contents.size(), nameOf(header.type),
           formatShape(header.shape), needed);

  HostTensor tensor(header.type, header.shape);
  if (header.fortranOrder)
    copyFromFortranOrder(contents, tensor);
  else
    std::ranges::copy(std::as_bytes(std::span(contents)), tensor.bytes.begin());
  if (header.bigEndian) {
    int64_t width = byteSize(tensor.type, 1);
    for (auto element = tensor.bytes.begin(); element != tensor.bytes.end(); element += width)
      std::reverse(element, element + width);
  }
  return tensor;
}

HostTensor readNpy(const std::filesystem::path &path) {
  MappedFile file(path);
  try {
    return parseNpy(asText(file.bytes()));
  } catch (const Error &error) {
    refuse("cannot read '{}': {}", path.string(), error.what());
  }
}

static std::string_view typeCode(ElementType type) {
  for (auto [known, code] : typeCodes)
    if (type == known)
      return code;
  return {};
}

ElementType npyCarrier(ElementType type) {
  if (!typeCode(type).empty())
    return type;
  if (isFloat(type))
    return ElementType::F32;
  return isSignedInteger(type) ? ElementType::I8 : ElementType::U8;
}

void writeNpy(const std::filesystem::path &path, HostTensor tensor) {
  ElementType type = npyCarrier(tensor.type);
  tensor = convert(std::move(tensor), type);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  bitWidth(type) == 8 ? '|' : '<', typeCode(type), fmt::join(tensor.shape, ", "),
                  tensor.shape.size() == 1 ? "," : "");
  // Spaces and a newline bring the data to a multiple of 64 bytes.
  constexpr size_t preamble = magic.size() + 4;
  header.append(63 - (preamble + header.size()) % 64, ' ').push_back('\n');

  std::string contents(magic);
  contents += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  writeFileAtomically(path, contents.append(header).append(asText(tensor.bytes)));
}

} // namespace warpsmith
