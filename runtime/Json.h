// JSON as the bundle's files need it: reading with errors that say where, and stable printing.

#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <span>

namespace warpsmith::runtime {

/// A value within a document. Asking for what it is not is refused with its path: `inputs[2].type`.
class JsonValue {
public:
  static JsonValue parse(std::string_view text);

  bool has(std::string_view key) const;
  JsonValue operator[](std::string_view key) const;
  std::vector<JsonValue> elements() const;
  /// Of an object, sorted.
  std::vector<std::string> keys() const;
  bool isNull() const;
  /// A string's contents, or a number's digits.
  std::string scalarText() const;
  bool boolean() const;
  int64_t integer() const;
  const std::string &string() const;

  /// Refuses with "PATH `complaint`".
  [[noreturn]] void reject(std::string_view complaint) const;

private:
  JsonValue(std::shared_ptr<const nlohmann::json> node, std::string path)
      : node(std::move(node)), path(std::move(path)) {}

  std::shared_ptr<const nlohmann::json> node;
  std::string path;
};

// The printers take parts that are already printed. A short array or object stays on one line.
std::string jsonString(std::string_view text);
std::string jsonMember(std::string_view key, std::string_view value);
std::string jsonArray(std::span<const std::string> elements);
std::string jsonObject(std::span<const std::string> members);

using TextSink = std::function<void(std::string_view)>;

/// Writes an array or an object as its parts arrive, each on a line of its own.
class JsonLines {
public:
  JsonLines(char open, TextSink sink) : sink(std::move(sink)), separator{open, '\n'} {}

  /// Begins a part, and gives the sink for its text.
  TextSink next();
  /// There must have been a part.
  void close(char bracket);

private:
  TextSink sink;
  std::string separator;
};

} // namespace warpsmith::runtime
