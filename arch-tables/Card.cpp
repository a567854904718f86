#include "arch-tables/Card.h"

#include "arch-tables/Costs.h"
#include "arch-tables/EmbeddedTable.h"
#include "support/Error.h"

#include <algorithm>
#include <cassert>
#include <cctype>

namespace warpsmith {

std::span<const Card> allCards() {
  static const std::vector<Card> cards = [] {
    std::vector<Card> result;
    for (const TableRow &row : readEmbeddedTable(
#include "arch-tables/cards.tsv.inc"
             ))
      result.push_back({.name = std::string(row.text("name")),
                        .capability = Capability::fromNumber(row.number("capability")),
                        .smCount = row.number("sms"),
                        .clockHz = row.number("mhz") * 1e6,
                        .memoryBytesPerSecond = row.number("gb_per_s") * 1e9,
                        .l2Bytes = int64_t{row.number("l2_mib")} << 20,
                        .tensorFlopsPerClock = row.number("flops"),
                        .costs = &costsOf(row.text("name"))});
    return result;
  }();
  return cards;
}

const Card &defaultCard(const Target &target) {
  auto found = std::ranges::find(allCards(), target.capability, &Card::capability);
  assert(found != allCards().end() && "cards.tsv has a card for every target");
  return *found;
}

static std::string lettersAndDigits(std::string_view text) {
  std::string result;
  for (unsigned char c : text)
    if (std::isalnum(c))
      result += static_cast<char>(std::tolower(c));
  return result;
}

const Card &parseCard(std::string_view spelling) {
  std::string known;
  for (const Card &card : allCards()) {
    if (lettersAndDigits(card.name) == lettersAndDigits(spelling))
      return card;
    known += (known.empty() ? "" : ", ") + card.name;
  }
  refuse("unknown card '{}'. The cards are {}", spelling, known);
}

} // namespace warpsmith
