#include "compiler/spills/RegisterCap.h"

#include "support/Text.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

/// Registers are given out in eights, and ptxas raises a lower cap than 24.
constexpr int64_t registerUnit = 8, lowestCap = 24, mostBlocks = 32;

int64_t registersFor(int64_t threads, int64_t blocks) {
  // Each of an SM's four schedulers has its own quarter of the register file.
  constexpr int64_t schedulers = 4;
  int64_t warps =
      std::max<int64_t>((threads + Target::warpSize - 1) / Target::warpSize * blocks, 1);
  int64_t lanes = (warps + schedulers - 1) / schedulers * schedulers * Target::warpSize;
  return std::min<int64_t>(Target::registersPerSm / lanes / registerUnit * registerUnit,
                           Target::maxRegistersPerThread);
}

static std::optional<int64_t> capInFlags(std::string_view flags) {
  size_t at = flags.rfind("-maxrregcount");
  std::vector<std::string_view> words = split(flags.substr(std::min(at, flags.size())), " =");
  return words.size() > 1 ? parseCount(words[1]) : std::nullopt;
}

/// The launch bounds that would give the cap; empty if none would.
static std::string boundsBehind(const Measurement &kernel, int64_t cap) {
  std::optional<int64_t> threads = kernel.code.threads;
  std::vector<int64_t> fitting;
  for (int64_t blocks = 1; threads && blocks <= mostBlocks; ++blocks)
    if (std::max(registersFor(*threads, blocks), lowestCap) == cap &&
        (!kernel.entry || blocks == 1 || blocks == kernel.entry->minBlocks))
      fitting.push_back(blocks);
  if (fitting.empty())
    return "";
  if (fitting.front() == 1)
    return fmt::format("its launch bound of {} threads", *threads);
  return fmt::format("its launch bounds of {} threads and {}{} blocks per SM", *threads,
                     fitting.front(), fitting.size() > 1 ? " or more" : "");
}

RegisterCap::RegisterCap(const Measurement &kernel)
    : registers(std::clamp<int64_t>(kernel.code.registerCap.value_or(INT16_MAX), 1,
                                    Target::maxRegistersPerThread)) {
  constexpr const char *attribute = "its .maxnreg (__maxnreg__)";
  std::vector<std::string> causes{boundsBehind(kernel, registers)};
  std::optional<int64_t> flag = capInFlags(kernel.ptxasFlags.value_or(""));
  if (flag && std::max(*flag, lowestCap) == registers)
    causes.push_back(fmt::format("-maxrregcount={}", *flag));
  std::erase(causes, "");
  if (registers == Target::maxRegistersPerThread)
    origin = "the hardware's limit";
  else if (kernel.entry && kernel.entry->maxRegisters)
    origin = attribute;
  else if (!causes.empty())
    origin = fmt::to_string(fmt::join(causes, " or "));
  else if (kernel.entry || kernel.ptxasFlags)
    origin = kernel.entry ? "-maxrregcount" : attribute;
  else
    origin = fmt::format("-maxrregcount or {}", attribute);
}

std::string explainRegisters(const Measurement &kernel) {
  RegisterCap cap(kernel);
  std::optional<int64_t> used = kernel.code.registers;
  std::string text =
      fmt::format("{} registers of at most {}, set by {}", used ? std::to_string(*used) : "unknown",
                  cap.registers, cap.origin);
  if (!kernel.code.registerLimits.empty())
    return fmt::format("{}; setmaxnreg then gives its warps {}", text,
                       fmt::join(kernel.code.registerLimits, " and "));
  if (kernel.spills() && used && *used + registerUnit <= cap.registers)
    text += "; the cap did not force its spills: they are saves around calls, or ptxas's choice "
            "for occupancy";
  return text;
}

} // namespace warpsmith::spills
