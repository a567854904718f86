#include "runtime/Json.h"

#include "support/Error.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <utility>

namespace warpsmith::runtime {

using nlohmann::json;

JsonValue JsonValue::parse(std::string_view text) {
  try {
    return {std::make_shared<json>(json::parse(text)), ""};
  } catch (const json::parse_error &error) {
    refuse("it is not valid JSON at byte {} of {}", std::min(error.byte, text.size()), text.size());
  } catch (const json::out_of_range &) {
    refuse("it holds a number that is too large");
  }
}

bool JsonValue::has(std::string_view key) const { return node->contains(key); }

JsonValue JsonValue::operator[](std::string_view key) const {
  if (!node->is_object())
    reject("must be an object");
  auto member = node->find(key);
  if (member == node->end())
    reject(fmt::format("has no '{}'", key));
  return {{node, &*member}, path + (path.empty() ? "" : ".") + std::string(key)};
}

std::vector<JsonValue> JsonValue::elements() const {
  if (!node->is_array())
    reject("must be an array");
  std::vector<JsonValue> result;
  result.reserve(node->size());
  for (const json &element : *node)
    result.push_back({{node, &element}, fmt::format("{}[{}]", path, result.size())});
  return result;
}

std::vector<std::string> JsonValue::keys() const {
  if (!node->is_object())
    reject("must be an object");
  std::vector<std::string> result;
  for (const auto &member : node->items())
    result.push_back(member.key());
  return result;
}

bool JsonValue::isNull() const { return node->is_null(); }

std::string JsonValue::scalarText() const {
  if (!node->is_number() && !node->is_string())
    reject("must be a number or a string");
  return node->is_string() ? string() : node->dump();
}

bool JsonValue::boolean() const {
  if (!node->is_boolean())
    reject("must be true or false");
  return node->get<bool>();
}

int64_t JsonValue::integer() const {
  if (!node->is_number_integer() || (node->is_number_unsigned() && node->get<int64_t>() < 0))
    reject("must be a 64-bit integer");
  return node->get<int64_t>();
}

const std::string &JsonValue::string() const {
  if (!node->is_string())
    reject("must be a string");
  return node->get_ref<const std::string &>();
}

void JsonValue::reject(std::string_view complaint) const {
  refuse("{} {}", path.empty() ? "the document" : path, complaint);
}

std::string jsonString(std::string_view text) {
  return json(text).dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string jsonMember(std::string_view key, std::string_view value) {
  return fmt::format("{}: {}", jsonString(key), value);
}

TextSink JsonLines::next() {
  sink(std::exchange(separator, ",\n") + "  ");
  return [this](std::string_view text) {
    std::string indented;
    for (size_t end; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1))
      indented.append(text, 0, end).append("\n  ");
    sink(indented.append(text));
  };
}

void JsonLines::close(char bracket) { sink(std::string{'\n', bracket}); }

static std::string enclose(char open, std::span<const std::string> parts, char close) {
  constexpr size_t longestLine = 80;
  std::string line = fmt::format("{}", fmt::join(parts, ", "));
  if (line.size() <= longestLine && line.find('\n') == std::string::npos)
    return open + line + close;

  std::string text;
  JsonLines lines(open, [&](std::string_view piece) { text += piece; });
  for (const std::string &part : parts)
    lines.next()(part);
  lines.close(close);
  return text;
}

std::string jsonArray(std::span<const std::string> elements) { return enclose('[', elements, ']'); }
std::string jsonObject(std::span<const std::string> members) { return enclose('{', members, '}'); }

} // namespace warpsmith::runtime
