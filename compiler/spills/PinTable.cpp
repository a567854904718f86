#include "compiler/spills/PinTable.h"

#include "support/Error.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <chrono>
#include <utility>

namespace warpsmith::spills {

constexpr std::string_view formatMarker = "warpsmith spill table, format ";
constexpr std::string_view requiredColumns[] = {"entry", "spill", "spill_loads", "stack",
                                                "remarks"};
constexpr std::string_view jitLocalPrefix = "jit_local@", unmeasured = "-", noRemarks = "none",
                           unknown = "unknown";

bool Figures::needsReason() const {
  return std::ranges::any_of(byteColumns, [&](auto column) { return this->*column.second != 0; }) ||
         std::ranges::any_of(remarks,
                             [](auto &code) { return !code.starts_with(standInPrefix); }) ||
         std::ranges::any_of(jitLocal, [](auto &card) { return card.second != 0; });
}

bool Figures::sameAssembly(const Figures &other) const {
  return remarks == other.remarks && std::ranges::all_of(byteColumns, [&](auto column) {
           return this->*column.second == other.*column.second;
         });
}

/// Null if `column` is not one of `byteColumns`.
static Figure Figures::*memberOfColumn(std::string_view column) {
  for (const auto &[name, member] : byteColumns)
    if (name == column)
      return member;
  return nullptr;
}

static bool isDate(std::string_view text) {
  if (text.size() != 10 || text[4] != '-' || text[7] != '-')
    return false;
  auto year = parseCount(text.substr(0, 4)), month = parseCount(text.substr(5, 2)),
       day = parseCount(text.substr(8));
  return year && month && day && (std::chrono::year(*year) / *month / *day).ok();
}

bool PinRow::hasReason() const {
  std::string_view pin = after(comment, "PIN(");
  return isDate(before(pin, "):")) && !trim(after(pin, "):")).empty();
}

std::string printRemarks(const std::set<std::string> &codes) {
  return codes.empty() ? std::string(noRemarks) : fmt::format("{}", fmt::join(codes, ","));
}

std::string jitLocalColumn(Capability card) { return std::string(jitLocalPrefix) + card.str(); }

static std::optional<Capability> cardOfColumn(std::string_view column) {
  std::optional<int64_t> major = parseCount(before(after(column, "@"), ".")),
                         minor = parseCount(after(column, "."));
  if (!major || !minor)
    return std::nullopt;
  Capability card{static_cast<int>(*major), static_cast<int>(*minor)};
  return column == jitLocalColumn(card) ? std::optional(card) : std::nullopt;
}

/// Spreadsheets put quotes around cells, and double those inside.
static std::string unquote(std::string_view cell) {
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"'))
    return std::string(cell);
  return replaceAll(std::string(trim(cell.substr(1, cell.size() - 2))), "\"\"", "\"");
}

/// A spreadsheet would run a cell that starts with one of these signs. An apostrophe in front keeps
/// it text, and a name that already looks so gets one more, so that each reads back as it was.
static bool looksLikeFormula(std::string_view name) {
  size_t first = name.find_first_not_of('\'');
  return first != name.npos && contains("=+-@", name.substr(first, 1));
}

/// Takes one word off the front of `rest`. Any run of tabs and spaces separates.
static std::string takeCell(std::string_view &rest) {
  rest = trim(rest);
  std::string_view cell = rest.substr(0, rest.find_first_of(whitespace));
  rest.remove_prefix(cell.size());
  return unquote(cell);
}

static std::vector<std::string> readHeader(std::string_view text) {
  std::vector<std::string> columns;
  while (!trim(text).empty())
    columns.push_back(lowerCase(takeCell(text)));
  if (columns.back() == "comment")
    columns.pop_back();
  for (std::string_view required : requiredColumns)
    if (std::ranges::count(columns, required) == 0)
      refuse("expected the header, with the columns {} separated by tabs; '{}' is missing",
             fmt::join(requiredColumns, ", "), required);
  for (const std::string &column : columns) {
    if (std::ranges::count(columns, column) > 1)
      refuse("the header has the column '{}' twice", column);
    if (!std::ranges::count(requiredColumns, column) && !memberOfColumn(column) &&
        !std::ranges::count(requestableColumns, column) && !cardOfColumn(column))
      refuse("unknown column '{}'; notes belong in the last column, 'comment'", column);
  }
  return columns;
}

static int64_t readBytes(std::string_view column, std::string_view cell) {
  // Data-frame libraries write 96 back as 96.0.
  bool isWhole = !contains(cell, ".") || after(cell, ".") == "0";
  if (std::optional<int64_t> bytes = parseCount(before(cell, ".")); bytes && isWhole)
    return *bytes;
  refuse("{} is '{}', which is not a whole number of bytes", column, cell);
}

static Figure readFigure(std::string_view column, std::string_view cell) {
  return lowerCase(cell) == unknown ? std::nullopt : Figure(readBytes(column, cell));
}

static bool isRemarkCode(std::string_view code) {
  if (code.starts_with('C'))
    return parseCount(code.substr(1)).has_value();
  return code.front() >= 'a' && code.front() <= 'z' && code != noRemarks &&
         code.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == code.npos;
}

static std::set<std::string> readRemarks(std::string_view cell) {
  std::set<std::string> codes;
  for (std::string_view code : split(lowerCase(cell) == noRemarks ? "" : cell, ",")) {
    if (!isRemarkCode(code))
      refuse("remarks is '{}'; expected '{}' or codes such as C7510,no-launch", cell, noRemarks);
    codes.emplace(code);
  }
  return codes;
}

static PinRow readRow(std::string_view text, std::span<const std::string> columns) try {
  PinRow row;
  std::string_view rest = text;
  for (const std::string &column : columns) {
    std::string cell = takeCell(rest);
    if (cell.empty() || cell.starts_with('#'))
      refuse("the row has no value for {}", column);
    if (column == "entry")
      row.entry = cell.substr(cell.starts_with('\'') && looksLikeFormula(cell));
    else if (column == "remarks")
      row.figures.remarks = readRemarks(cell);
    else if (Figure Figures::*member = memberOfColumn(column))
      row.figures.*member = readFigure(column, cell);
    else if (cell != unmeasured && cardOfColumn(column))
      row.figures.jitLocal[*cardOfColumn(column)] = readBytes(column, cell);
    else if (cell != unmeasured)
      row.figures.requested[column] = readFigure(column, cell);
  }
  row.comment = trim(unquote(trim(rest)), "# \t");
  return row;
} catch (const Error &cause) {
  refuse("{}{}", cause.what(),
         contains(trim(text), "\t\t") ? "; an empty cell lets the next take its place" : "");
}

void PinTable::readFormat(std::string_view comment) {
  std::string_view version = trim(after(comment, formatMarker), "\" \t");
  if (version.empty())
    return;
  std::optional<int64_t> number = parseCount(version);
  if (number < 1 || number > newestFormat)
    refuse("the table has format {}, and this version of warpsmith reads formats up to {}", version,
           newestFormat);
  formatNumber = *number;
}

void PinTable::useNewestFormat() {
  if (std::exchange(formatNumber, newestFormat) == newestFormat)
    return;
  std::erase_if(lines, [&](const Line &line) {
    return !line.row && &line != &*headerLine && contains(line.text, formatMarker);
  });
  lines.push_front({.text = fmt::format("# {}{}", formatMarker, newestFormat)});
}

void PinTable::readLine(std::string_view text) {
  Line &line = lines.emplace_back(Line{.text = std::string(text), .number = lines.size() + 1});
  std::string_view content = trim(text, "\" \t");
  if (content.starts_with("<<<<<<<") || content.starts_with(">>>>>>>"))
    refuse("the table has an unresolved merge conflict");
  if (content.empty() || content.starts_with('#')) {
    readFormat(content);
  } else if (columns.empty()) {
    columns = readHeader(text);
    headerLine = std::prev(lines.end());
  } else {
    line.row = readRow(text, columns);
    auto [first, isNew] = lineOfEntry.try_emplace(line.row->entry, std::prev(lines.end()));
    if (!isNew)
      refuse("{} already has a row, on line {}", line.row->entry, first->second->number);
    // The row may have lost its apostrophe to a spreadsheet.
    if (looksLikeFormula(line.row->entry))
      line.text.clear();
  }
}

PinTable::PinTable()
    : PinTable(fmt::format("# {}{}\n{}\tcomment\n", formatMarker, newestFormat,
                           fmt::join(requiredColumns, "\t")),
               {}) {}

PinTable::PinTable(std::string_view text, const std::filesystem::path &path) {
  if (text.find('\0') != text.npos)
    refuse("{}: the table is UTF-16 or binary; save it as UTF-8", path.string());
  if (text.starts_with(byteOrderMark))
    prefix = byteOrderMark;
  if (contains(text, "\r\n"))
    newline = "\r\n";
  std::string unified =
      replaceAll(replaceAll(std::string(text.substr(prefix.size())), "\r\n", "\n"), "\r", "\n");
  for (std::string_view rest = unified; !rest.empty(); rest = after(rest, "\n")) {
    try {
      readLine(before(rest, "\n"));
    } catch (const Error &error) {
      refuse("{}:{}: {}", path.string(), lines.size(), error.what());
    }
  }
  if (columns.empty())
    refuse("{}: the table has no header; delete the file and pin again", path.string());
}

std::vector<const PinRow *> PinTable::rows() const {
  std::vector<const PinRow *> result;
  for (const Line &line : lines)
    if (line.row)
      result.push_back(&*line.row);
  return result;
}

bool PinTable::hasColumn(std::string_view name) const { return std::ranges::count(columns, name); }

void PinTable::addColumn(std::string_view name) {
  if (hasColumn(name))
    return;
  columns.emplace_back(name);
  headerLine->text = fmt::format("{}\tcomment", fmt::join(columns, "\t"));
  for (Line &line : lines)
    if (line.row)
      line.text.clear();
}

void PinTable::put(PinRow row) {
  for (const auto &[column, member] : byteColumns)
    if (row.figures.*member != 0)
      addColumn(column);
  for (const auto &[column, figure] : row.figures.requested)
    addColumn(column);
  for (const auto &[card, bytes] : row.figures.jitLocal)
    addColumn(jitLocalColumn(card));
  auto known = lineOfEntry.find(row.entry);
  std::list<Line>::iterator line;
  if (known != lineOfEntry.end()) {
    line = lineOfEntry.extract(known).mapped();
  } else {
    // Straight after the row before it, so that comment lines stay above the rows they describe.
    auto next = lineOfEntry.lower_bound(row.entry);
    line = lines.emplace(
        std::next(next == lineOfEntry.begin() ? headerLine : std::prev(next)->second));
  }
  lineOfEntry[row.entry] = line;
  *line = {"", std::move(row)};
}

void PinTable::rename(std::string_view from, const std::string &to) {
  auto known = lineOfEntry.find(from);
  if (known == lineOfEntry.end())
    return;
  auto line = lineOfEntry.extract(known).mapped();
  remove(to);
  line->text.clear();
  lineOfEntry[line->row->entry = to] = line;
}

void PinTable::remove(std::string_view entry) {
  if (auto known = lineOfEntry.find(entry); known != lineOfEntry.end())
    lines.erase(lineOfEntry.extract(known).mapped());
}

static std::string printCell(const PinRow &row, std::string_view column) {
  const Figures &figures = row.figures;
  if (column == "entry")
    return looksLikeFormula(row.entry) ? '\'' + row.entry : row.entry;
  if (column == "remarks")
    return printRemarks(figures.remarks);
  auto print = [](Figure figure) {
    return figure ? std::to_string(*figure) : std::string(unknown);
  };
  if (Figure Figures::*member = memberOfColumn(column))
    return print(figures.*member);
  if (!cardOfColumn(column)) {
    auto found = figures.requested.find(std::string(column));
    return found == figures.requested.end() ? std::string(unmeasured) : print(found->second);
  }
  auto found = figures.jitLocal.find(*cardOfColumn(column));
  return found == figures.jitLocal.end() ? std::string(unmeasured) : std::to_string(found->second);
}

std::string PinTable::printRow(const PinRow &row) const {
  std::vector<std::string> cells;
  for (const std::string &column : columns)
    cells.push_back(printCell(row, column));
  if (!row.comment.empty())
    cells.push_back("# " + row.comment);
  return fmt::format("{}", fmt::join(cells, "\t"));
}

std::string PinTable::str() const {
  std::string text = prefix;
  for (const Line &line : lines)
    text += (line.row && line.text.empty() ? printRow(*line.row) : line.text) + newline;
  return text;
}

} // namespace warpsmith::spills
