// The constants of the cost models, from cost/CARD.tsv. The build turns the names in cost/h100.tsv
// into the fields below, so a new constant is one new row there.

#pragma once

#include <string_view>

namespace warpsmith {

struct MatmulCosts {
#include "arch-tables/cost/matmul.inc"
};
struct AttentionCosts {
#include "arch-tables/cost/attention.inc"
};
/// Attention's constants that differ between the two MMA instructions.
struct AttentionRates {
#include "arch-tables/cost/attentionWgmma.inc"
};
struct RowsCosts {
#include "arch-tables/cost/rows.inc"
};

struct Costs {
  double largeClusterShare;
  /// `plain` is for the products of `MatmulProblem::isPlain`, which are fitted apart.
  MatmulCosts matmul, plain;
  AttentionCosts attention;
  AttentionRates attentionWgmma, attentionMmaSync;
  RowsCosts rows;

  /// The field that the tables call `name`. Refuses an unknown name.
  double &named(std::string_view name);
  /// Sets the constants that `table` lists. A row for `matmul` also sets `plain`, until a later one
  /// does. Refuses a malformed table.
  void read(std::string_view table);
};

/// The text of the card's table, or of the H100's if it has none.
std::string_view costTableOf(std::string_view card);

/// Constants that the card's table does not list have the H100's values.
const Costs &costsOf(std::string_view card);

} // namespace warpsmith
