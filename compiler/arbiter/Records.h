// Tuning records: what was measured for an op on a card. See docs/reference/tuning-file.md.

#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace warpsmith::arbiter {

enum class Outcome { Timed, Spilled, Wrong, Faulted };

struct Result {
  std::string candidate;
  /// The version of its schedule, or the digest of a hand-written kernel.
  std::string version;
  Outcome outcome = Outcome::Timed;
  int64_t nanoseconds = 0;
  /// What went wrong, if it was not timed.
  std::string detail;
};

/// "failed the oracle: ...", for a result that was not timed.
std::string describeFailure(const Result &result);

/// Identifies the ops to which a record applies.
struct Key {
  std::string card, target, opKind, types;
  /// A digest of the whole op: its extents, layouts, regions and mask.
  std::string op;
  /// For a product, a digest that leaves out its M and its tensors' shapes. Otherwise empty.
  std::string anyM;

  bool isForSameOp(const Key &other) const { return isAlike(other) && op == other.op; }
  bool isForSameProduct(const Key &other) const {
    return isAlike(other) && !anyM.empty() && anyM == other.anyM;
  }
  bool isAlike(const Key &other) const {
    return card == other.card && target == other.target && opKind == other.opKind &&
           types == other.types;
  }
};

struct Record {
  Key key;
  /// The bucket: values of the op's bucket extent. It was measured at the last.
  int64_t first = 0, last = 0;
  /// The values that the op's symbols had.
  std::map<std::string, int64_t, std::less<>> dims;
  /// The device's name, as the driver gives it.
  std::string device;
  bool isSimulated = false;
  std::vector<Result> results;
  /// "FILE:LINE", if it was read.
  std::string place;

  bool measuresSameAs(const Record &other) const {
    return key.isForSameOp(other.key) && last == other.last && dims == other.dims;
  }
};

struct Records {
  std::vector<Record> records;
  /// A line for each record that cannot be used, and why.
  std::vector<std::string> problems;
};

/// Refuses only text whose first line is not that of this format. `name` goes into places and
/// problems.
Records parseRecords(std::string_view text, const std::string &name);
Records readRecords(const std::filesystem::path &path);
/// Those of arch-tables/tuning/, which are compiled in.
const Records &shippedRecords();

/// Creates an empty tuning file unless one exists. Refuses an existing file of another kind.
void prepareFile(const std::filesystem::path &path);
/// Adds `record` atomically. It replaces any record of the same measurement, and keeps that one's
/// unknown members. Damaged lines are dropped.
void saveRecord(const std::filesystem::path &path, const Record &record);
/// A faster `saveRecord`, for a file that is known to have nothing to replace or drop.
void appendRecord(const std::filesystem::path &path, const Record &record);

} // namespace warpsmith::arbiter
