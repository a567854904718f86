#include "compiler/report/Json.h"

#include "runtime/Json.h"

#include <fmt/format.h>

namespace warpsmith::report {

Json::Json(std::string_view string) : text(runtime::jsonString(string)) {}

Json::Json(double number) : text(fmt::to_string(number)) {}

Json::Json(const Object &members) {
  std::vector<std::string> parts;
  for (const Member &member : members)
    parts.push_back(runtime::jsonMember(member.key, member.value.text));
  text = runtime::jsonObject(parts);
}

Json Json::array(std::span<const std::string> elements) {
  Json json;
  json.text = runtime::jsonArray(elements);
  return json;
}

Object operator+(Object first, const Object &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string printDocument(const Object &members) {
  return Json(Object{{"format_version", 1}} + members).str() + '\n';
}

} // namespace warpsmith::report
