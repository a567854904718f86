#include "compiler/binary/DataSearch.h"

#include "compiler/binary/Cubin.h"
#include "compiler/binary/Fatbin.h"
#include "support/Error.h"
#include "support/MappedPages.h"
#include "support/Text.h"

#include <cstring>

namespace warpsmith::binary {

constexpr size_t blockSize = 256, releaseStep = 8 << 20;

/// Whether `.ve`, a fatbin's magic or ELF's starts here. Free of branches, so that it vectorises.
static uint8_t mayStartCode(const char *at) {
  auto is = [&](int index, char c) -> uint8_t { return at[index] == c; };
  return (is(0, '.') & is(1, 'v') & is(2, 'e')) | (is(0, fatbinMagic[0]) & is(1, fatbinMagic[1])) |
         (is(0, '\177') & is(1, 'E'));
}

static bool blockMayStartCode(const char *block) {
  uint8_t any = 0;
  for (size_t i = 0; i < blockSize; ++i)
    any |= mayStartCode(block + i);
  return any;
}

static bool isText(unsigned char c) { return c >= ' ' || c == '\t' || c == '\n' || c == '\r'; }

/// The length of the text at the start of `rest`, which is recorded if it is PTX with a kernel.
static size_t takePtx(std::string_view rest, DataFinds &finds) {
  std::string_view text(rest.begin(), std::ranges::find_if_not(rest, isText));
  std::string_view version = trim(text.substr(strlen(".version"), 16));
  // Whatever follows unterminated PTX may be text too.
  std::string_view module = text.substr(0, text.rfind('}') + 1);
  size_t target = module.find(".target");
  bool hasTarget = target != module.npos && module[target - 1] <= ' ';
  if (parseCount(before(version, ".")) && hasTarget && contains(module, ".entry"))
    finds.ptx.push_back(module);
  return text.size();
}

/// Records the code that `rest` starts with, and returns how far to go on.
static size_t takeCode(std::string_view rest, DataFinds &finds) try {
  if (rest.starts_with(".version"))
    return takePtx(rest, finds);
  if (rest.starts_with(fatbinMagic))
    return finds.fatbins.emplace_back(rest.substr(0, Fatbin({rest}).size)).size();
  if (isCubin(rest) && !Cubin(rest).functions.empty())
    return finds.cubins.emplace_back(rest.substr(0, cubinSize(rest))).size();
  return 1;
} catch (const Error &) {
  return 1;
}

DataFinds searchData(std::string_view data) {
  DataFinds finds;
  size_t released = 0;
  for (size_t at = 0; at + 2 < data.size();) {
    size_t end = std::min(at + blockSize, data.size() - 2);
    if (end - at == blockSize && !blockMayStartCode(&data[at]))
      at = end;
    while (at < end)
      at += mayStartCode(&data[at]) ? takeCode(data.substr(at), finds) : 1;
    if (at - released >= releaseStep) {
      releasePages(&data[released], at - released);
      released = at;
    }
  }
  releasePages(data.data() + released, data.size() - released);
  return finds;
}

} // namespace warpsmith::binary
