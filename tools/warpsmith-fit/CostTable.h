// A card's cost table, as a file whose constants the fit changes.

#pragma once

#include "arch-tables/Card.h"
#include "arch-tables/Costs.h"

#include <cmath>
#include <filesystem>
#include <vector>

namespace warpsmith::fit {

struct Constant {
  /// Views into the table's text.
  std::string_view name, cell;
  /// The field that the cost models read.
  double &value;
  double written = value;
  /// The log of the factor by which the fit has changed it.
  double shift = 0;

  void move(double by) { value = written * std::exp(shift += by); }
};

class CostTable {
public:
  /// If `path` does not exist, it starts as a copy of the table that `card` was built with.
  CostTable(std::filesystem::path path, const Card &card);
  CostTable(const CostTable &) = delete;

  /// Saves the constants that have moved, and keeps the rest of the text.
  void write() const;

  Costs costs;
  /// Those that the table allows to be refitted, in its order.
  std::vector<Constant> constants;

private:
  std::filesystem::path path;
  std::string text;
};

} // namespace warpsmith::fit
