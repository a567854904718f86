// A table of pinned figures, in the format that docs/reference/spill-gate.md describes. Lines that
// are not edited are written back as they were read.

#pragma once

#include "arch-tables/Target.h"

#include <filesystem>
#include <list>
#include <map>
#include <set>
#include <vector>

namespace warpsmith::spills {

/// Nothing for one that cannot be known.
using Figure = std::optional<int64_t>;

/// What the gate holds equal.
struct Figures {
  Figure spill = 0, spillLoads = 0, stack = 0, sharedSpill = 0, sharedSpillLoads = 0;
  /// Codes such as C7511 or `no-launch`.
  std::set<std::string> remarks;
  /// For the cards on which it has been measured.
  std::map<Capability, int64_t> jitLocal;
  /// Those of `requestableColumns` that are gated.
  std::map<std::string, Figure> requested;

  /// Whether anything is not as in a healthy kernel.
  bool needsReason() const;
  /// Whether the bytes and the remarks are equal.
  bool sameAssembly(const Figures &other) const;
  bool operator==(const Figures &) const = default;
};

/// The figures that are 0 in a healthy kernel. A table has the last two only once they are needed.
constexpr std::pair<std::string_view, Figure Figures::*> byteColumns[] = {
    {"spill", &Figures::spill},
    {"spill_loads", &Figures::spillLoads},
    {"stack", &Figures::stack},
    {"shared_spill", &Figures::sharedSpill},
    {"shared_spill_loads", &Figures::sharedSpillLoads}};
constexpr std::string_view requestableColumns[] = {"registers", "shared"};

/// `from-sm_80` says whose code stands in for the target's, and is no fault in itself. `not-sm_90a`
/// says that the code lacks the target's suffix.
constexpr std::string_view standInPrefix = "from-", lostSuffixPrefix = "not-";

struct PinRow {
  std::string entry;
  Figures figures;
  /// Without its `#`.
  std::string comment;

  /// Whether the comment holds `PIN(YYYY-MM-DD): reason`, with a real date and some reason.
  bool hasReason() const;
  bool operator==(const PinRow &) const = default;
};

std::string printRemarks(const std::set<std::string> &codes);
std::string jitLocalColumn(Capability card);

class PinTable {
public:
  static constexpr int newestFormat = 2;

  /// A table with no rows.
  PinTable();
  /// Refuses a malformed table, naming `path` and the line.
  PinTable(std::string_view text, const std::filesystem::path &path);
  /// It holds places in its own lines, which a copy would not have.
  PinTable(PinTable &&) = default;

  /// In the file's order.
  std::vector<const PinRow *> rows() const;
  bool hasColumn(std::string_view name) const;
  /// A table that does not state it has format 1.
  int format() const { return formatNumber; }
  void useNewestFormat();

  /// Puts `row` in place of the row of that name or, if there is none, in order by name.
  void put(PinRow row);
  /// The row keeps its place, and replaces any other that has the name `to`.
  void rename(std::string_view from, const std::string &to);
  /// Comment lines stay.
  void remove(std::string_view entry);

  std::string str() const;

private:
  struct Line {
    /// Empty for a row that must be printed afresh.
    std::string text;
    std::optional<PinRow> row;
    /// As it was read; 0 for a new row.
    size_t number = 0;
  };

  void readLine(std::string_view text);
  void readFormat(std::string_view comment);
  void addColumn(std::string_view name);
  std::string printRow(const PinRow &row) const;

  std::list<Line> lines;
  std::list<Line>::iterator headerLine;
  std::map<std::string, std::list<Line>::iterator, std::less<>> lineOfEntry;
  /// All but the comment, which is the rest of a row.
  std::vector<std::string> columns;
  int formatNumber = 1;
  std::string newline = "\n", prefix;
};

} // namespace warpsmith::spills
