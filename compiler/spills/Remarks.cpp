#include "compiler/spills/Remarks.h"

#include "compiler/spills/RegisterCap.h"
#include "support/Sha256.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <unordered_map>

namespace warpsmith::spills {

void addReport(Measurement &kernel, const runtime::KernelResources &reported) {
  kernel.remarks = reported.remarks;
  if (std::optional<binary::Moved> spills = kernel.code.spillsBeyondLog) {
    kernel.code.spills = *spills += {reported.spillStores, reported.spillLoads};
    kernel.code.whyUnknown.pop_back();
  }
}

/// For each function's symbol, the kernels that reach it.
static std::map<std::string_view, std::set<std::string_view>>
findUsers(const binary::Program &program) {
  std::map<std::string_view, std::set<std::string_view>> users;
  const std::vector<binary::Function> &functions = program.cubin.functions;
  for (uint32_t entry = 0; entry < functions.size(); ++entry)
    if (functions[entry].isEntry)
      for (uint32_t reached : program.reachableFrom(entry)) {
        // A callee that is built into its caller is called `$caller$callee`.
        std::string_view name = functions[reached].name;
        users[name.starts_with('$') ? name.substr(name.rfind('$') + 1) : name].insert(
            functions[entry].name);
      }
  return users;
}

void addWarnings(std::string_view log, const binary::Program &program,
                 std::span<Measurement *const> kernels) {
  constexpr std::string_view marker = "warning : ";
  if (!contains(log, marker))
    return;
  auto users = findUsers(program);
  for (std::string_view line : split(log, "\n")) {
    if (!contains(line, marker) || contains(line, "(C75"))
      continue;
    // Without the function's name, a warning reads the same wherever it arises.
    std::set<std::string_view> named;
    std::vector<std::string_view> words;
    for (std::string_view word : split(after(line, marker), " ")) {
      bool mayBeName = word.starts_with('\'') || (!words.empty() && words.back() == "entry");
      if (auto found = users.find(trim(word, "'.,")); mayBeName && found != users.end())
        named.insert(found->second.begin(), found->second.end());
      else
        words.push_back(word);
    }
    std::string text = fmt::to_string(fmt::join(words, " "));
    std::string remark = fmt::format("warning-{:.4}: {}", sha256(text), text);
    for (Measurement *kernel : kernels)
      if ((named.empty() || named.contains(kernel->code.symbol)) &&
          !std::ranges::count(kernel->remarks, remark))
        kernel->remarks.push_back(remark);
  }
}

/// Each entry's .minnctapersm. A library's PTX is too long to lex for this alone.
static std::unordered_map<std::string, int64_t> findMinBlocks(std::string_view ptx) {
  constexpr std::string_view directive = ".minnctapersm", entry = ".entry";
  std::unordered_map<std::string, int64_t> blocks;
  while (const void *found = memmem(ptx.data(), ptx.size(), directive.data(), directive.size())) {
    std::string_view head(ptx.data(), static_cast<const char *>(found));
    ptx.remove_prefix(head.size() + directive.size());
    if (size_t at = head.rfind(entry); at != head.npos)
      blocks.emplace(trim(before(head.substr(at + entry.size()), "(")),
                     std::strtoll(std::string(ptx.substr(0, 9)).c_str(), nullptr, 10));
  }
  return blocks;
}

void addIgnoredBounds(const Source &source, std::span<Measurement> kernels) {
  const Target &target = *source.writtenFor;
  // A bound that took effect has lowered the cap, which spares unpacking the PTX.
  auto isSuspect = [](const Measurement &kernel) {
    std::optional<int64_t> threads = kernel.code.threads;
    return threads && kernel.code.registerCap == registersFor(*threads, 1);
  };
  if (!source.hasPtx() || !findTarget(target.name) || std::ranges::none_of(kernels, isSuspect))
    return;
  auto bounds =
      source.packedPtx ? source.packedPtx->read(findMinBlocks) : findMinBlocks(source.ptx->text());
  for (Measurement &kernel : kernels) {
    auto bound = bounds.find(kernel.code.symbol);
    if (bound != bounds.end() && isSuspect(kernel) &&
        (bound->second > target.maxBlocksPerSm ||
         bound->second * *kernel.code.threads > target.maxThreadsPerSm))
      kernel.remarks.push_back(fmt::format(
          "ignored-bounds: an SM cannot hold {} blocks of {} threads, so ptxas ignored that bound",
          bound->second, *kernel.code.threads));
  }
}

static std::string whyCannotLaunch(const Measurement &kernel, const Target &target) {
  if (findTarget(target.name) && kernel.sharedBytes() > target.sharedBytesPerBlock)
    return fmt::format("it needs {} bytes of shared memory, and a block can have {}",
                       kernel.sharedBytes(), target.sharedBytesPerBlock);
  if (!kernel.threads || !kernel.code.registers)
    return "";
  if (*kernel.threads < 1 || *kernel.threads > Target::maxThreadsPerBlock)
    return fmt::format("a block cannot have {} threads", *kernel.threads);
  if (int64_t most = registersFor(*kernel.threads, 1); *kernel.code.registers > most)
    return fmt::format("it needs {} registers, and a block of {} threads can have {} each",
                       *kernel.code.registers, *kernel.threads, most);
  return "";
}

void addOwnRemarks(Measurement &kernel, const Target &target) {
  if (std::string why = whyCannotLaunch(kernel, target); !why.empty())
    kernel.remarks.push_back("no-launch: " + why);
  // CUB has an empty kernel in every file, to ask the driver what was loaded.
  if (kernel.code.isEmpty && !contains(kernel.signature, "::EmptyKernel<") &&
      !kernel.source->kernel)
    kernel.remarks.push_back(fmt::format(
        "{}: it touches no memory, as if its body were compiled out for this target", emptyCode));
  // Where ptxas's log is known, its own remark says so, with the cause.
  if (kernel.code.hasSerialWgmma && !kernel.isKnownByPtx())
    kernel.remarks.emplace_back("serial-wgmma: each wgmma is awaited before the next one starts");
}

} // namespace warpsmith::spills
