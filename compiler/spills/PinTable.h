// A table of pinned figures: the file format that docs/guide/spill-gate.md describes. Lines that
// are not edited are written back as they were read.

#pragma once

#include "arch-tables/Target.h"

#include <filesystem>
#include <list>
#include <map>
#include <set>
#include <vector>

namespace warpsmith::spills {

/// The figures that the gate compares. All are zero or empty in a healthy kernel.
struct Figures {
  int64_t spill = 0, spillLoads = 0, stack = 0;
  /// Codes such as C7511.
  std::set<std::string> remarks;
  /// For the cards on which it has been measured.
  std::map<Capability, int64_t> jitLocal;

  bool isZero() const;
  /// Whether all that ptxas reports is equal.
  bool sameAssembly(const Figures &other) const;
  bool operator==(const Figures &) const = default;
};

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
  static constexpr int formatVersion = 1;

  /// A table with no rows.
  PinTable();
  /// Refuses a malformed table, naming `path` and the line.
  PinTable(std::string_view text, const std::filesystem::path &path);
  /// Not copyable, because its index points into its own lines.
  PinTable(PinTable &&) = default;

  /// In the file's order.
  std::vector<const PinRow *> rows() const;
  bool hasColumnFor(Capability card) const;

  /// Puts `row` in place of the row for `entry` or, if there is none, in order by name.
  void put(std::string_view entry, PinRow row);
  /// Comment lines stay.
  void remove(std::string_view entry);

  std::string str() const;

private:
  struct Line {
    /// Empty for a row that must be printed afresh.
    std::string text;
    std::optional<PinRow> row;
    /// The line number in the file; 0 for a new row.
    size_t number = 0;
  };

  void readLine(std::string_view text);
  void addColumn(const std::string &name);
  std::string printRow(const PinRow &row) const;

  std::list<Line> lines;
  std::list<Line>::iterator headerLine;
  std::map<std::string, std::list<Line>::iterator, std::less<>> lineOfEntry;
  /// All but the comment, which is the rest of a row.
  std::vector<std::string> columns;
  std::string newline = "\n", prefix;
};

} // namespace warpsmith::spills
