// The cost models' `fitted` constants, as they are met while costs are estimated.

#pragma once

#include "passes/schedules/CostModel.h"

#include <map>
#include <vector>

namespace warpsmith::fit {

struct Constant {
  std::source_location place;
  double written;
  /// The log of the factor by which the fit has changed it.
  double shift = 0;

  double value() const { return written * std::exp(shift); }
};

/// While it lives, the cost models use its values.
class Constants final : schedules::Refit {
public:
  Constants() { active = this; }
  Constants(const Constants &) = delete;
  ~Constants() { active = nullptr; }

  /// Puts the values into the sources that this program was built from. Refuses, and changes
  /// nothing, if those have been edited since.
  void rewriteSources() const;

  std::vector<Constant> all;

private:
  double valueOf(double written, const std::source_location &place) override;

  std::map<std::tuple<unsigned, unsigned, const char *>, size_t> numbers;
};

} // namespace warpsmith::fit
