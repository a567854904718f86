#include "compiler/spills/Reassembly.h"

#include "compiler/cache/Cache.h"
#include "compiler/ptxas/PtxLexer.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <utility>

namespace warpsmith::spills {

static std::string withVersion(std::string ptx, std::string_view version) {
  std::vector<std::string_view> tokens = ptxas::lexPtx(ptx);
  if (tokens.size() > 1 && tokens[0] == ".version")
    ptx.replace(tokens[1].data() - ptx.data(), tokens[1].size(), version);
  return ptx;
}

static void assembleLeniently(const Source &source, const Target &target, ptxas::Toolkit toolkit,
                              Reassembly &result) {
  std::string ptx = source.ptx->text();
  for (bool isRelocatable = false;;) {
    try {
      static_cast<ptxas::Assembly &>(result) = ptxas::assemble(toolkit, ptx, target, source.label);
      return;
    } catch (const ptxas::Rejection &rejection) {
      std::string_view newest =
          before(after(after(rejection.output, "Unsupported .version "), "'"), "'");
      if (!newest.empty() && result.loweredTo.empty())
        ptx = withVersion(std::move(ptx), result.loweredTo = newest);
      else if (contains(rejection.output, "Unresolved extern") &&
               !std::exchange(isRelocatable, true))
        toolkit.flags.emplace_back("--compile-only");
      else if (result.loweredTo.empty())
        throw;
      else
        refuse("{}\n  The PTX is newer than this ptxas, so it was tried as PTX {}",
               rejection.what(), result.loweredTo);
    }
  }
}

/// The flags that an input records may tune its code, but not make ptxas read or write files.
static bool mayNameFile(std::string_view flag) {
  return (flag.starts_with("-o") && !flag.starts_with("-opt-")) ||
         std::ranges::any_of(std::array{"file", "race", "dump", "knob", "/"},
                             [&](const char *part) { return contains(flag, part); });
}

Reassembly reassemble(const Source &source, const Target &target, ptxas::Toolkit toolkit) {
  std::vector<std::string_view> built = split(source.ptxasFlags, {" \t\r\n\0", 5});
  for (std::string_view flag : built)
    if (mayNameFile(flag))
      refuse("'{}' was built with the ptxas flag {}, which may name a file, so it is not assembled",
             source.label, flag);
  // The gate wants the warnings that the build hid, and they must not become errors.
  std::erase_if(built, [](std::string_view flag) {
    return hidesWarnings(flag) || flag == "-Werror" || flag == "--warning-as-error";
  });
  toolkit.flags.insert(toolkit.flags.begin(), built.begin(), built.end());
  Reassembly result{.flags = fmt::to_string(fmt::join(toolkit.flags, " "))};

  const std::string &ptx = source.ptx->text();
  Cache cache = Cache::fromEnvironment();
  CacheKey key = CacheKey("reassembly", target, toolkit).add(ptx);
  if (std::optional<Cache::Parts> parts = cache.load(key); parts && parts->size() == 3) {
    result.cubin = std::move((*parts)[0]);
    result.log = std::move((*parts)[1]);
    result.loweredTo = std::move((*parts)[2]);
    result.report = ptxas::parseReport(result.log, ptx);
    return result;
  }
  assembleLeniently(source, target, std::move(toolkit), result);
  cache.store(key, {result.cubin, result.log, result.loweredTo});
  return result;
}

} // namespace warpsmith::spills
