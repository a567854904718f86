#include "compiler/binary/Kernel.h"

#include "compiler/binary/Instruction.h"
#include "support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/xxhash.h"

namespace warpsmith::binary {

static uint64_t combine(uint64_t hash, uint64_t next) { return hash * 0x9e3779b97f4a7c15 + next; }

namespace {

/// Adds up a kernel's functions.
struct Tally {
  void add(const Program &program, uint32_t index) {
    const Function &function = program.cubin.functions[index];
    const FunctionCode &code = program.code[index];
    for (const Access &access : code.accesses) {
      if (function.isHelper())
        helperSpills.add(access);
      isUnmarked |= access.kind == Access::Kind::Unmarked;
      if (access.kind == Access::Kind::Spill || access.kind == Access::Kind::Save)
        spills.add(access);
      else if (access.kind == Access::Kind::SharedSpill)
        kernel.sharedSpills.add(access);
    }
    registers = std::max(registers, function.registers);
    if (!function.missingCallee.empty())
      missingCallee = function.missingCallee;
    hasUnknownSpill |= code.hasUnknownSpill;
    usesAlloca |= code.usesAlloca;
    hasEffect |= code.hasEffect;
    kernel.mma = std::max(kernel.mma, code.mma);
    kernel.hasSerialWgmma |= code.hasSerialWgmma;
    llvm::append_range(kernel.registerLimits, code.registerLimits);
    kernel.codeHash = combine(kernel.codeHash, code.hash);
  }

  Kernel &kernel;
  Moved spills, helperSpills;
  std::optional<int64_t> registers;
  std::string_view missingCallee;
  bool isUnmarked = false, hasUnknownSpill = false, usesAlloca = false, hasEffect = false;
};

} // namespace

static void findStack(const Program &program, uint32_t index, const Tally &tally, Kernel &kernel) {
  const Function &entry = program.cubin.functions[index];
  std::optional<int64_t> deepest = program.deepestStack(index);
  // For optimised code with either of the first two, ptxas records a stack that leaves it out.
  if (!deepest)
    kernel.whyUnknown.emplace_back("it is recursive");
  else if (tally.usesAlloca)
    kernel.whyUnknown.emplace_back("it calls alloca");
  else if (entry.hasUnboundedStack)
    kernel.whyUnknown.emplace_back("ptxas could not bound its stack");
  else
    kernel.stack = entry.stack.value_or(*deepest);
}

static void findSpills(const Cubin &cubin, const Text &text, const Tally &tally, Kernel &kernel) {
  bool maySpill = kernel.stack != 0 || !text.spillSites.empty();
  if (tally.hasUnknownSpill || (!isEncodingKnown(cubin.architecture) && maySpill))
    kernel.whyUnknown.emplace_back("its instructions have an unknown encoding");
  else if (tally.isUnmarked)
    kernel.whyUnknown.emplace_back("its cubin does not mark spills, as ptxas does from 12.6 on");
  else
    kernel.spills = tally.spills;
  if (tally.isUnmarked && !tally.hasUnknownSpill)
    kernel.spillsBeyondLog = tally.helperSpills;
}

static Kernel readKernel(const Program &program, uint32_t index) {
  const Cubin &cubin = program.cubin;
  const Function &entry = cubin.functions[index];
  const Text &text = cubin.texts[entry.text];
  if (!entry.registers)
    refuse("the cubin is damaged: it has no register count for {}", entry.name);
  Kernel kernel{.symbol = std::string(entry.name),
                .staticShared = text.staticShared,
                // The device linker is the one that makes room for it.
                .mayUseDynamicShared = text.mayUseDynamicShared || !cubin.isLinked,
                .threads = text.threads,
                .registerCap = text.registerCap};
  Tally tally{kernel};
  for (uint32_t function : program.reachableFrom(index))
    tally.add(program, function);
  llvm::sort(kernel.registerLimits);
  kernel.registerLimits.erase(llvm::unique(kernel.registerLimits), kernel.registerLimits.end());
  if (!tally.missingCallee.empty()) {
    kernel.whyUnknown.push_back(
        fmt::format("it calls {}, and has not been linked", tally.missingCallee));
    return kernel;
  }
  kernel.registers = cubin.isLinked ? entry.registers : tally.registers;
  kernel.isEmpty = !tally.hasEffect && isEncodingKnown(cubin.architecture);
  findStack(program, index, tally, kernel);
  findSpills(cubin, text, tally, kernel);
  return kernel;
}

std::vector<Kernel> readKernels(const Program &program) {
  uint64_t dataHash = 0;
  for (std::string_view name : {".nv.constant3", ".nv.global.init"})
    dataHash = combine(dataHash, llvm::xxh3_64bits(program.cubin.section(name)));
  std::vector<Kernel> kernels;
  for (auto [index, function] : llvm::enumerate(program.cubin.functions))
    if (function.isEntry)
      kernels.emplace_back(readKernel(program, index)).dataHash = dataHash;
  return kernels;
}

} // namespace warpsmith::binary
