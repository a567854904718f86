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

static Object asDocument(const Object &members) { return Object{{"format_version", 1}} + members; }

std::string printDocument(const Object &members) { return Json(asDocument(members)).str() + '\n'; }

void LongObject::write(const Sink &sink) const {
  runtime::JsonLines object('{', sink);
  for (const Member &member : members)
    object.next()(runtime::jsonMember(member.key, member.value.str()));
  Sink last = object.next();
  last(runtime::jsonMember(arrayKey, count == 0 ? "[]" : ""));
  if (count > 0) {
    runtime::JsonLines array('[', last);
    for (size_t i = 0; i < count; ++i)
      writeElement(i, array.next());
    array.close(']');
  }
  object.close('}');
}

void LongObject::writeDocument(const Sink &sink) const {
  LongObject{asDocument(members), arrayKey, count, writeElement}.write(sink);
  sink("\n");
}

} // namespace warpsmith::report
