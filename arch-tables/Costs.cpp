#include "arch-tables/Costs.h"

#include "arch-tables/EmbeddedTable.h"
#include "support/Error.h"

#include <charconv>
#include <cmath>

namespace warpsmith {

static constexpr std::string_view referenceCard = "h100";
static constexpr std::pair<std::string_view, std::string_view> tables[] = {
#include "arch-tables/cost/tables.inc"
};

double &Costs::named(std::string_view name) {
  const std::pair<std::string_view, double *> fields[] = {
#include "arch-tables/cost/names.inc"
  };
  for (auto [known, field] : fields)
    if (known == name)
      return *field;
  refuse("no cost constant is named '{}'", name);
}

void Costs::read(std::string_view table) {
  for (const TableRow &row : readEmbeddedTable(table)) {
    std::string_view name = row.text("name"), cell = row.text("value");
    double &value = named(name);
    auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
    // A share of 0 turns its term off.
    bool isInRange = value > 0 || (value == 0 && row.text("unit") == "share");
    if (error != std::errc() || end != cell.end() || !std::isfinite(value) || !isInRange)
      refuse("{} must be a positive number, not '{}'", name, cell);
    if (constexpr std::string_view group = "matmul."; name.starts_with(group))
      named(fmt::format("plain.{}", name.substr(group.size()))) = value;
  }
}

std::string_view costTableOf(std::string_view card) {
  for (auto [name, text] : tables)
    if (name == card)
      return text;
  return costTableOf(referenceCard);
}

const Costs &costsOf(std::string_view card) {
  static const auto byCard = [] {
    std::map<std::string_view, Costs> result;
    Costs &reference = result[referenceCard];
    reference.read(costTableOf(referenceCard));
    for (auto [name, text] : tables)
      if (name != referenceCard)
        (result[name] = reference).read(text);
    return result;
  }();
  return byCard.at(byCard.contains(card) ? card : referenceCard);
}

} // namespace warpsmith
