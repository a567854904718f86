// What the commands print for `--json`, written as it reads: `Object{{"name", name}, {"size", 4}}`.

#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace warpsmith::report {

struct Member;
using Object = std::vector<Member>;

class Json {
public:
  /// Null.
  Json() = default;
  Json(std::string_view string);
  Json(const std::string &string) : Json(std::string_view(string)) {}
  Json(const char *string) : Json(std::string_view(string)) {}
  Json(bool value) : text(value ? "true" : "false") {}
  Json(std::integral auto number) : text(std::to_string(number)) {}
  Json(double number);
  Json(const Object &members);
  template <typename T>
  Json(const std::optional<T> &value) : Json(value ? Json(*value) : Json()) {}
  template <typename T>
  Json(const std::vector<T> &items) : Json(arrayOf(items, [](const T &item) { return item; })) {}

  /// Null for the empty string.
  static Json unlessEmpty(std::string_view string) { return string.empty() ? Json() : string; }

  template <typename Range, typename Convert>
  static Json arrayOf(const Range &items, Convert convert) {
    std::vector<std::string> elements;
    for (const auto &item : items)
      elements.push_back(Json(convert(item)).text);
    return array(elements);
  }

  const std::string &str() const { return text; }

private:
  static Json array(std::span<const std::string> elements);

  std::string text = "null";
};

struct Member {
  std::string_view key;
  Json value;
};

/// The members of both, in order.
Object operator+(Object first, const Object &second);

/// A whole report: `members` after the version of the reports' format.
std::string printDocument(const Object &members);

using Sink = std::function<void(std::string_view)>;

/// An object that ends in an array too long to hold in memory.
struct LongObject {
  void write(const Sink &sink) const;
  /// As a whole report.
  void writeDocument(const Sink &sink) const;

  Object members;
  std::string_view arrayKey;
  size_t count;
  std::function<void(size_t index, const Sink &)> writeElement;
};

} // namespace warpsmith::report
