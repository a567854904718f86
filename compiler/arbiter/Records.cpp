#include "compiler/arbiter/Records.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/FolderLock.h"
#include "support/Sha256.h"
#include "support/Text.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <functional>

namespace warpsmith::arbiter {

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

/// Hashes the values and not the text, so that spacing and the order of members do not matter.
static std::string checksumOf(json record) {
  constexpr size_t digits = 16;
  record.erase("check");
  return sha256(compact(record)).substr(0, digits);
}

static json toJson(const Record &record) {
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
  return line;
}

/// Data-frame libraries write 96 back as 96.0.
static int64_t countIn(const json &value, int64_t least) {
  constexpr double limit = 0x1p53;
  double number = value.is_number() ? value.get<double>() : -1;
  if (number < double(least) || number > limit || number != std::floor(number))
    refuse("it has {} for a whole number from {}", value.is_number() ? compact(value) : "no number",
           least);
  return int64_t(number);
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

/// Returns a discarded value if the line is not JSON. Deeply nested values are dropped, since
/// copying them could overflow the stack. No known member nests that deep.
static json parseLine(std::string_view line) {
  constexpr int deepest = 64;
  auto isShallow = [](int depth, json::parse_event_t, json &) { return depth <= deepest; };
  return json::parse(line, isShallow, /*allow_exceptions=*/false);
}

static Record parseRecord(std::string_view text) try {
  json line = parseLine(text);
  if (!line.is_object())
    refuse("it is not a JSON object");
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
  // Unknown members may have been added before or after the checksum was computed.
  if (line.at("check") != checksumOf(line) && line.at("check") != toJson(record).at("check"))
    refuse("its checksum does not match");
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
  // Concatenated files repeat the header.
  std::erase_if(lines, [header = lines.front().text](Line line) { return line.text == header; });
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

/// Replaces the file's text by `edit` of it. A lock is held throughout, because other tuners may be
/// adding to the same file.
static void editFile(const std::filesystem::path &path,
                     const std::function<std::string(const std::string &)> &edit) {
  FolderLock lock(std::filesystem::weakly_canonical(std::filesystem::absolute(path)).parent_path());
  std::error_code unreadable;
  std::string old = std::filesystem::exists(path, unreadable) ? readFile(path) : "";
  std::string text = old.empty() ? header() : old.ends_with('\n') ? old : old + '\n';
  try {
    recordLines(text);
  } catch (const Error &cause) {
    refuse("'{}' will not be replaced: {}", path.string(), cause.what());
  }
  if (text = edit(text); text != old)
    writeFileAtomically(path, text);
}

void prepareFile(const std::filesystem::path &path) { editFile(path, std::identity()); }

void appendRecord(const std::filesystem::path &path, const Record &record) {
  editFile(path, [&](const std::string &old) { return old + compact(toJson(record)) + '\n'; });
}

/// Copies into `fresh` what `old` holds beyond `known`, in itself and in each candidate's result.
static void keepUnknownMembers(const json &old, const json &known, json &fresh) {
  auto keep = [](const json &old, const json &known, json &fresh) {
    for (const auto &[name, value] : old.items())
      if (!known.contains(name))
        fresh.emplace(name, value);
  };
  keep(old, known, fresh);
  for (size_t i = 0; i < known["results"].size(); ++i)
    for (json &result : fresh["results"])
      if (result["candidate"] == known["results"][i]["candidate"])
        keep(old["results"][i], known["results"][i], result);
}

void saveRecord(const std::filesystem::path &path, const Record &record) {
  // Other lines are kept as they are: they may be comments, or have members of a later release.
  editFile(path, [&](const std::string &old) {
    json fresh = toJson(record);
    std::string text;
    const char *kept = old.data();
    for (const Line &line : recordLines(old)) {
      try {
        Record earlier = parseRecord(line.text);
        if (!earlier.measuresSameAs(record))
          continue;
        keepUnknownMembers(parseLine(line.text), toJson(earlier), fresh);
      } catch (const Error &) {
        // Drop a damaged line. It was reported when the file was read.
      }
      text.append(kept, line.text.data());
      kept = old.data() + old.find('\n', line.text.data() - old.data()) + 1;
    }
    return text.append(old, kept - old.data()) + compact(fresh) + '\n';
  });
}

} // namespace warpsmith::arbiter
