// A loaded PTX module: its variables in memory, and its kernels decoded.

#pragma once

#include "arch-tables/Target.h"
#include "simulator/machine/GlobalMemory.h"
#include "simulator/machine/Kernel.h"

namespace warpsmith::sim {

/// A kernel, and the attributes that the host has set on it.
struct Function {
  Kernel kernel;
  const Target &card;
  int64_t maxDynamicSharedBytes;
  bool allowsLargeClusters = false;
};

class Module {
public:
  /// Faults unless `card` can run all of `text`.
  Module(std::string text, const Target &card, GlobalMemory &memory);
  Module(const Module &) = delete;

  Function &function(std::string_view name);

private:
  uint64_t placeGlobal(const ptx::Variable &variable, GlobalMemory &memory);
  uint64_t placeConstant(const ptx::Variable &variable);

  const std::string source;
  const ptx::Module syntax;
  std::vector<std::shared_ptr<std::byte>> globals;
  std::vector<std::byte> constantBank;
  std::vector<Function> functions;
};

} // namespace warpsmith::sim
