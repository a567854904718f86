#include "tools/warpsmith-fit/CostTable.h"

#include "arch-tables/EmbeddedTable.h"
#include "support/Error.h"
#include "support/Files.h"

#include "llvm/ADT/STLExtras.h"

namespace warpsmith::fit {

CostTable::CostTable(std::filesystem::path file, const Card &card)
    : costs(*card.costs), path(std::move(file)) {
  std::error_code error;
  text = exists(path, error) || error ? readFile(path) : std::string(costTableOf(card.name));
  try {
    costs.read(text);
    for (const TableRow &row : readEmbeddedTable(text))
      if (row.text("refit") == "yes")
        constants.push_back({row.text("name"), row.text("value"), costs.named(row.text("name"))});
  } catch (const Error &error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

void CostTable::write() const {
  std::string result = text;
  // Going backwards keeps the positions of the remaining cells valid.
  for (const Constant &constant : llvm::reverse(constants))
    if (constant.shift != 0) {
      double rounded = std::stod(fmt::format("{:.3g}", constant.value));
      result.replace(constant.cell.data() - text.data(), constant.cell.size(),
                     fmt::format("{}", rounded));
    }
  writeFileAtomically(path, result);
}

} // namespace warpsmith::fit
