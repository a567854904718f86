#include "compiler/tuning/Records.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Sha256.h"
#include "support/Text.h"

#include <nlohmann/json.hpp>

namespace warpsmith::tuning {

using nlohmann::json;

constexpr std::string_view formatName = "warpsmith-tuning";
constexpr int formatVersion = 1;
/// In the order of `Outcome`.
constexpr std::string_view outcomeNames[] = {"timed", "spilled", "wrong", "faulted"};

std::string describeFailure(const Result &result) {
  if (result.outcome == Outcome::Spilled)
    return result.detail;
  return (result.outcome == Outcome::Wrong ? "failed the oracle: " : "faulted: ") + result.detail;
}

static std::string compact(const json &value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// Over the values and not the text, so that the spacing and order of members do not matter.
static std::string checksumOf(json record) {
  constexpr size_t digits = 16;
  record.erase("check");
  return sha256(compact(record)).substr(0, digits);
}

static std::string print(const Record &record) {
  json results = json::array();
  for (const Result &result : record.results) {
    json &entry = results.emplace_back(json{{"candidate", result.candidate},
                                            {"version", result.version},
                                            {"outcome", outcomeNames[int(result.outcome)]}});
    if (result.outcome == Outcome::Timed)
      entry["ns"] = result.nanoseconds;
    else
      entry["detail"] = result.detail;
  }
  json line{{"card", record.key.card},
            {"target", record.key.target},
            {"op_kind", record.key.opKind},
            {"types", record.key.types},
            {"op", record.key.op},
            {"bucket", {record.first, record.last}},
            {"dims", record.dims},
            {"device", record.device},
            {"simulated", record.isSimulated},
            {"results", results}};
  if (!record.key.anyM.empty())
    line["any_m"] = record.key.anyM;
  line["check"] = checksumOf(line);
  return compact(line);
}

static int64_t countIn(const json &value, int64_t least) {
  constexpr uint64_t most = uint64_t{1} << 53;
  if (!value.is_number_unsigned() || value.get<uint64_t>() > most || value.get<int64_t>() < least)
    refuse("it has {} for a whole number from {}", value.is_number() ? compact(value) : "no number",
           least);
  return value;
}

static Result parseResult(const json &entry) {
  const auto *outcome = std::ranges::find(outcomeNames, entry.at("outcome").get<std::string>());
  if (outcome == std::end(outcomeNames))
    refuse("it has the unknown outcome {}", compact(entry.at("outcome")));
  Result result{entry.at("candidate"), entry.at("version"), Outcome(outcome - outcomeNames)};
  if (result.outcome == Outcome::Timed)
    result.nanoseconds = countIn(entry.at("ns"), 1);
  else
    result.detail = entry.at("detail");
  return result;
}

/// A discarded value if it is not JSON, or nests deeper than can safely be copied and printed.
static json parseLine(std::string_view line) {
  constexpr int deepest = 16;
  bool isTooDeep = false;
  auto isShallow = [&](int depth, json::parse_event_t, json &) {
    isTooDeep |= depth > deepest;
    return !isTooDeep;
  };
  json value = json::parse(line, isShallow, /*allow_exceptions=*/false);
  return isTooDeep ? json(json::value_t::discarded) : value;
}

static Record parseRecord(std::string_view text) try {
  json line = parseLine(text);
  if (!line.is_object())
    refuse("it is not a JSON object");
  if (line.at("check") != checksumOf(line))
    refuse("its checksum does not match");
  Record record{.key = {line.at("card"), line.at("target"), line.at("op_kind"), line.at("types"),
                        line.at("op"), line.value("any_m", "")},
                .first = countIn(line.at("bucket").at(0), 0),
                .device = line.at("device"),
                .isSimulated = line.at("simulated")};
  record.last = countIn(line.at("bucket").at(1), std::max<int64_t>(record.first, 1));
  for (const auto &[name, value] : line.at("dims").get<json::object_t>())
    record.dims[name] = countIn(value, 0);
  for (const json &entry : line.at("results").get<json::array_t>())
    record.results.push_back(parseResult(entry));
  return record;
} catch (const json::exception &error) {
  refuse("{}", after(error.what(), "] "));
}

static std::string header() {
  return compact({{"format", formatName}, {"version", formatVersion}}) + '\n';
}

namespace {
struct Line {
  size_t number;
  std::string_view text;
};
} // namespace

/// The lines after the header, less blank ones and comments. Refuses another header.
static std::vector<Line> recordLines(std::string_view text) {
  if (text.starts_with(byteOrderMark))
    text.remove_prefix(byteOrderMark.size());
  std::vector<Line> lines;
  for (size_t number = 1; !text.empty(); ++number, text = after(text, "\n"))
    if (std::string_view line = trim(before(text, "\n")); !line.empty() && line.front() != '#')
      lines.push_back({number, line});

  json first = lines.empty() ? json() : parseLine(lines.front().text);
  if (!first.is_object() || first["format"] != formatName)
    refuse("it is not a tuning file, or its first line is damaged");
  if (first["version"] != formatVersion)
    refuse("it has format version {}, and this release reads version {}", compact(first["version"]),
           formatVersion);
  lines.erase(lines.begin());
  return lines;
}

Records parseRecords(std::string_view text, const std::string &name) try {
  Records file;
  for (const Line &line : recordLines(text)) {
    std::string place = fmt::format("{}:{}", name, line.number);
    try {
      file.records.push_back(parseRecord(line.text));
      file.records.back().place = place;
    } catch (const Error &cause) {
      file.problems.push_back(fmt::format("{}: the record is damaged: {}", place, cause.what()));
    }
  }
  return file;
} catch (const Error &cause) {
  refuse("{}: {}", name, cause.what());
}

Records readRecords(const std::filesystem::path &path) {
  return parseRecords(readFile(path), path.string());
}

const Records &shippedRecords() {
  static const Records shipped = parseRecords(
#include "arch-tables/tuning/h100.jsonl.inc"
      , "arch-tables/tuning/h100.jsonl");
  return shipped;
}

void prepareFile(const std::filesystem::path &path) {
  std::error_code unreadable;
  std::string text = std::filesystem::exists(path, unreadable) ? readFile(path) : "";
  if (text.empty())
    return writeFileAtomically(path, header());
  try {
    recordLines(text);
  } catch (const Error &cause) {
    refuse("'{}' will not be replaced: {}", path.string(), cause.what());
  }
}

static void writeWith(const std::filesystem::path &path, const std::string &text,
                      const Record &record) {
  writeFileAtomically(path, text + (text.ends_with('\n') ? "" : "\n") + print(record) + '\n');
}

void appendRecord(const std::filesystem::path &path, const Record &record) {
  prepareFile(path);
  writeWith(path, readFile(path), record);
}

void saveRecord(const std::filesystem::path &path, const Record &record) {
  prepareFile(path);
  // Lines are kept as they are: they may be comments, or have members of a later release.
  std::string old = readFile(path), text;
  const char *kept = old.data();
  for (const Line &line : recordLines(old)) {
    try {
      if (!parseRecord(line.text).measuresSameAs(record))
        continue;
    } catch (const Error &) {
      // It was reported when the file was read.
    }
    text.append(kept, line.text.data());
    kept = old.data() + std::min(old.find('\n', line.text.data() - old.data()), old.size() - 1) + 1;
  }
  writeWith(path, text.append(old, kept - old.data()), record);
}

} // namespace warpsmith::tuning
