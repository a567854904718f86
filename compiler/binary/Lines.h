// One of a cubin's two line tables: from machine code to the source, or to the PTX.

#pragma once

#include "compiler/binary/Cubin.h"

#include <span>

namespace warpsmith::binary {

struct Line {
  /// For PTX, the section that holds its text, which may be left unnamed.
  std::string file;
  uint32_t number = 0;

  auto operator<=>(const Line &) const = default;
};

class Lines {
public:
  /// `section` is `.debug_line` or `.nv_debug_line_sass`. Without it, no address has a line.
  Lines(const Cubin &cubin, std::string_view section);

  /// The line of the code at `address`, then those of the calls that it was inlined at.
  std::vector<Line> at(uint64_t address) const;

private:
  struct Row {
    uint64_t address;
    uint32_t file, line;
    /// The row of the call that this one was inlined at.
    std::optional<uint32_t> caller;
  };
  struct Sequence {
    uint64_t begin, end;
    uint32_t firstRow, endRow;
  };

  std::vector<std::string> files;
  std::vector<Row> rows;
  /// Sorted by address.
  std::vector<Sequence> sequences;
};

} // namespace warpsmith::binary
