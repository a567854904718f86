// The last wave of a persistent product seldom has a tile for every block. Its tiles can be cut
// along the depth, so that all blocks have about as much to do.

#pragma once

#include <algorithm>
#include <type_traits>

namespace warpsmith::schedules {

/// Each tile of the last wave is cut into equal *parts*, one for a block. The blocks that are left
/// over, the *helpers*, take the same short *rest* off several tiles in turn. So the blocks of one
/// part stay in step, and share their operands in L2 as those of whole tiles do.
///
/// With `Dim`s, the host works the cut out for each run. The cost model uses integers.
template <typename Number>
struct Tail {
  /// A shorter part would spend more time on its partial sums than it saves.
  static constexpr int fewestSteps = 4, mostParts = 32;
  /// The stages that a rest must take off each part, and those that storing a tile's sums takes.
  static constexpr int leastSaving = 8, storingSteps = 3;

  /// For `all` tiles of `steps` stages each, on `resident` blocks.
  Tail(const Number &all, const Number &resident, const Number &steps) : steps(steps) {
    Number last = all - over(all, resident) * resident;
    parts = most(least(over(resident, last), least(over(steps, fewestSteps), mostParts)), 1);
    Number spare = resident - last * parts;
    Number hasRest = least(over(steps * spare, resident * parts * leastSaving), 1);
    helpers = least(spare, last) * hasRest;
    tiles = last * least(parts - 1 + hasRest, 1);
  }

  /// The blocks that work on the tiles that are cut.
  Number workers() const { return tiles * parts + helpers; }
  /// The sets of partial sums of one tile.
  Number slots() const { return parts + least(helpers, 1); }
  /// The tiles that a helper takes, at most.
  Number turns() const { return over(tiles - 1, helpers) + 1; }
  /// The stages of a rest. Helpers then end with the others, although they store more often.
  Number rest() const {
    Number shared = most(steps - parts * (turns() - 1) * storingSteps, 0);
    return least(helpers, 1) * most(over(shared, parts * turns() + 1), 1);
  }

  /// The tiles that are cut. There are none if that would not pay.
  Number tiles;
  Number parts, helpers, steps;

private:
  static Number over(const Number &a, const Number &b) {
    if constexpr (std::is_integral_v<Number>)
      return a / most(b, 1);
    else
      return floorDiv(a, most(b, 1));
  }
  static Number least(const Number &a, const Number &b) {
    using std::min;
    return min(a, b);
  }
  static Number most(const Number &a, const Number &b) {
    using std::max;
    return max(a, b);
  }
};

} // namespace warpsmith::schedules
