#include "compiler/spills/Remarks.h"

#include "compiler/ptxas/PtxEffects.h"
#include "compiler/spills/RegisterCap.h"
#include "support/Text.h"

#include <unordered_map>

namespace warpsmith::spills {

constexpr std::string_view serialCode = "serial-wgmma", boundsCode = "ignored-bounds";

void addReport(Measurement &kernel, const runtime::KernelResources &reported) {
  kernel.remarks = reported.remarks;
  if (std::optional<binary::Moved> spills = kernel.code.spillsBeyondLog) {
    kernel.code.spills = *spills += {reported.spillStores, reported.spillLoads};
    kernel.code.whyUnknown.pop_back();
  }
}

/// For each function's symbol, the kernels and unlinked functions that reach it.
static std::map<std::string_view, std::set<std::string_view>>
findUsers(const binary::Program &program) {
  std::map<std::string_view, std::set<std::string_view>> users;
  const std::vector<binary::Function> &functions = program.cubin.functions;
  for (uint32_t entry = 0; entry < functions.size(); ++entry)
    if (functions[entry].isEntry || !program.cubin.isLinked)
      for (uint32_t reached : program.reachableFrom(entry)) {
        // A callee that is built into its caller is called `$caller$callee`.
        std::string_view name = functions[reached].name;
        users[name.starts_with('$') ? name.substr(name.rfind('$') + 1) : name].insert(
            functions[entry].name);
      }
  return users;
}

static void addOnce(std::vector<std::string> &remarks, const std::string &remark) {
  if (!std::ranges::count(remarks, remark))
    remarks.push_back(remark);
}

RemarksBySymbol findRemarks(const binary::Program &program, std::string_view log,
                            const ptxas::Report &report) {
  RemarksBySymbol remarks;
  for (const binary::Function &function : program.cubin.functions)
    if (function.isEntry || !program.cubin.isLinked)
      remarks[std::string(function.name)];
  for (const auto &[symbol, resources] : report)
    remarks[symbol] = resources.remarks;
  if (ptxas::parseWarnings(log).empty())
    return remarks;
  auto users = findUsers(program);
  auto isFunction = [&](std::string_view name) { return users.contains(name); };
  for (const ptxas::Warning &warning : ptxas::parseWarnings(log, isFunction)) {
    std::set<std::string_view> named;
    for (std::string_view function : warning.functions)
      named.insert(users[function].begin(), users[function].end());
    // The report has the entries' numbered remarks, and knows better whose they are.
    for (auto &[symbol, said] : remarks)
      if ((named.empty() || named.contains(symbol)) &&
          !(warning.isNumbered && report.contains(symbol)))
        addOnce(said, warning.remark);
  }
  return remarks;
}

bool isFromLog(std::string_view remark) {
  return remark.starts_with('C') || remark.starts_with("warning-");
}

bool repeatsFigure(std::string_view remark) {
  return contains(remark, "Registers are spilled to") || contains(remark, "Local memory used") ||
         contains(remark, "cannot be statically determined");
}

static bool hasRemark(const Measurement &kernel, std::string_view code) {
  return std::ranges::count(kernel.remarks, code, ptxas::remarkCode);
}

void addBuildRemarks(Measurement &kernel, std::span<const std::string> remarks) {
  for (const std::string &remark : remarks) {
    if (kernel.code.hasSerialWgmma && contains(remark, "are serialized"))
      addOnce(kernel.remarks, fmt::format("{}: {}", serialCode, remark));
    else if (!repeatsFigure(remark) &&
             !(hasRemark(kernel, boundsCode) && contains(remark, ".minnctapersm will be ignored")))
      addOnce(kernel.remarks, remark);
  }
}

std::vector<binary::Kernel> readKernelsAndPtx(const binary::Program &program) {
  std::vector<binary::Kernel> kernels = readKernels(program);
  ptxas::PtxModule module(program.cubin.debugPtx());
  std::set<std::string_view> idle;
  for (const ptxas::PtxEntry &entry : module.entries())
    if (!ptxas::mayHaveEffect(module, entry))
      idle.insert(entry.symbol);
  for (binary::Kernel &kernel : kernels)
    kernel.isEmpty |= idle.contains(kernel.symbol);
  return kernels;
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
      kernel.remarks.push_back(
          fmt::format("{}: an SM cannot hold {} blocks of {} threads, so ptxas ignored that bound",
                      boundsCode, bound->second, *kernel.code.threads));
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
  if (kernel.code.hasSerialWgmma && !kernel.isKnownByPtx() && !hasRemark(kernel, serialCode))
    kernel.remarks.push_back(
        fmt::format("{}: each wgmma is awaited before the next one starts", serialCode));
}

} // namespace warpsmith::spills
