#include "runtime/Safetensors.h"

#include "runtime/Json.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/HostTensor.h"

#include <cstring>

namespace warpsmith::runtime {

int64_t byteSize(const Weight &weight) {
  return byteSize(weight.type, *elementCount(weight.shape));
}

/// A weight's dtype and shape, as the file gives them.
static std::pair<std::string, std::vector<int64_t>> entryFor(const Weight &weight) {
  // The format has no 4-bit integers, so all packed types go in as plain bytes.
  if (bitWidth(weight.type) < 8)
    return {"U8", {byteSize(weight)}};
  std::string dtype = nameOf(weight.type);
  for (char &c : dtype)
    c = c >= 'a' ? c - 'a' + 'A' : c;
  if (dtype.starts_with("F8"))
    dtype.insert(2, 1, '_');
  return {dtype, weight.shape};
}

std::string safetensorsHeader(std::span<const Weight> weights) {
  std::vector<std::string> members;
  int64_t offset = 0;
  for (const Weight &weight : weights) {
    auto [dtype, shape] = entryFor(weight);
    int64_t end = offset + byteSize(weight);
    members.push_back(jsonMember(
        weight.name, fmt::format(R"({{"dtype": "{}", "shape": {}, "data_offsets": [{}, {}]}})",
                                 dtype, formatShape(shape), offset, end)));
    offset = end;
  }
  std::string header = jsonObject(members);
  header.append(-header.size() % sizeof(uint64_t), ' ');
  uint64_t length = header.size();
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) + header;
}

static std::vector<int64_t> integers(const JsonValue &array) {
  std::vector<int64_t> values;
  for (const JsonValue &element : array.elements())
    values.push_back(element.integer());
  return values;
}

static std::span<const std::byte>
findWeight(const JsonValue &header, std::span<const std::byte> data, const Weight &weight) {
  if (!header.has(weight.name))
    refuse("it lacks the weight '{}', which the manifest lists", weight.name);
  JsonValue json = header[weight.name];
  std::string dtype = json["dtype"].string();
  std::vector<int64_t> shape = integers(json["shape"]);
  if (auto [listedDtype, listedShape] = entryFor(weight);
      dtype != listedDtype || shape != listedShape)
    refuse("weight '{}' is {} {}, but the manifest says {} {}", weight.name, dtype,
           formatShape(shape), listedDtype, formatShape(listedShape));
  std::vector<int64_t> range = integers(json["data_offsets"]);
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0] ||
      range[1] - range[0] != byteSize(weight))
    refuse("weight '{}' takes {} bytes, but its offsets are {}", weight.name, byteSize(weight),
           formatShape(range));
  if (static_cast<uint64_t>(range[1]) > data.size())
    refuse("weight '{}' ends at byte {} of the data, and there are only {}", weight.name, range[1],
           data.size());
  return data.subspan(range[0], byteSize(weight));
}

std::vector<std::span<const std::byte>> findWeights(std::span<const std::byte> file,
                                                    std::span<const Weight> weights) {
  uint64_t length = 0;
  if (file.size() >= sizeof length)
    std::memcpy(&length, file.data(), sizeof length);
  if (file.size() < sizeof length || length > file.size() - sizeof length)
    refuse("it ends inside its header, after {} bytes", file.size());
  JsonValue header = JsonValue::parse(asText(file.subspan(sizeof length, length)));

  std::vector<std::span<const std::byte>> found;
  for (const Weight &weight : weights)
    found.push_back(findWeight(header, file.subspan(sizeof length + length), weight));
  return found;
}

} // namespace warpsmith::runtime
