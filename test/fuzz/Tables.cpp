#include "compiler/spills/PinTable.h"
#include "test/fuzz/Fuzzer.h"

#include <algorithm>

using namespace warpsmith;
using spills::PinRow;
using spills::PinTable;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view text) {
    PinTable table(text, "table.tsv");
    table.put({.entry = "added", .figures = {.spill = 8, .stack = {}, .sharedSpill = 4}});
    table.useNewestFormat();
    PinTable reread(table.str(), "rewritten.tsv");
    auto areSame = [](const PinRow *first, const PinRow *second) {
      return *first == *second && first->hasReason() == second->hasReason();
    };
    fuzz::expect(std::ranges::equal(table.rows(), reread.rows(), areSame),
                 "a table that was written reads back the same");
  });
}
