// Where a kernel's spills and local arrays are stored and loaded.

#pragma once

#include "compiler/binary/Kernel.h"
#include "compiler/binary/Lines.h"

#include <map>

namespace warpsmith::binary {

/// The accesses of one kind at one place. The place is as exact as the cubin allows: a line of the
/// source, or else of the PTX, or else a range of offsets.
struct Traffic {
  Access::Kind kind;
  /// In a loop of its function, or in a function that a loop calls.
  bool isInLoop = false;
  Moved moved;
  /// The source line, then those of the calls that it was inlined at.
  std::vector<Line> source;
  uint32_t ptxLine = 0;
  std::string ptx;
  /// The function's symbol, and the first and last offset within its section.
  std::string function;
  uint32_t firstOffset = 0, lastOffset = 0;
};

class TrafficFinder {
public:
  explicit TrafficFinder(const Program &program);

  /// For the kernel called `symbol`: what is in loops first, and then the most bytes.
  std::vector<Traffic> find(std::string_view symbol);

private:
  Traffic locate(const Function &function, const Access &access);
  std::string_view ptxAt(const Line &line);

  const Program &program;
  Lines sourceLines, ptxLines;
  std::map<std::string_view, uint32_t> entries;
  /// The lines of the PTX that the cubin carries, by section.
  std::map<std::string, std::vector<std::string_view>> ptxTexts;
};

} // namespace warpsmith::binary
