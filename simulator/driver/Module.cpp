#include "simulator/driver/Module.h"

#include "simulator/Fault.h"
#include "simulator/instructions/Families.h"

#include <algorithm>

namespace warpsmith::sim {

static constexpr int64_t sharedBytesWithoutOptIn = 48 * 1024;
static constexpr uint64_t constantBankBytes = 64 * 1024;

Module::Module(std::string text, const Target &card, GlobalMemory &memory)
    : source(std::move(text)), syntax(ptx::parse(source)) {
  const Target *target = findTarget(syntax.target);
  if (!target)
    fault(CUDA_ERROR_INVALID_PTX, "the PTX names no known .target");
  if (!target->ptxFit(card.capability))
    fault(CUDA_ERROR_NO_BINARY_FOR_GPU, "PTX for {} does not run on a card of capability {}",
          target->name, card.capability.str());

  std::map<unsigned, Placement> placements;
  for (unsigned index = 0; index < syntax.variables.size(); ++index) {
    const ptx::Variable &variable = syntax.variables[index];
    if (variable.space == Space::Global)
      placements[index] = {Space::Global, placeGlobal(variable, memory)};
    else if (variable.space == Space::Const)
      placements[index] = {Space::Const, placeConstant(variable)};
  }
  for (const ptx::Function &entry : syntax.functions) {
    if (!entry.isKernel)
      continue;
    Kernel kernel = inKernel(entry.name, [&] {
      return KernelBuilder(syntax, *target, ptxInstructions, placements).build(entry);
    });
    kernel.constantBank = &constantBank;
    int64_t dynamicBytes = std::max<int64_t>(sharedBytesWithoutOptIn - kernel.staticSharedBytes, 0);
    functions.push_back({std::move(kernel), card, dynamicBytes});
  }
}

uint64_t Module::placeGlobal(const ptx::Variable &variable, GlobalMemory &memory) {
  uint64_t address = memory.allocate(variable.size);
  globals.emplace_back(memory.bytes(address, variable.size, Access::Write),
                       [&memory, address](std::byte *) { memory.free(address); });
  std::fill_n(globals.back().get(), variable.size, std::byte{0});
  std::ranges::copy(variable.initialBytes, globals.back().get());
  return address;
}

uint64_t Module::placeConstant(const ptx::Variable &variable) {
  uint64_t offset = variable.offsetAfter(constantBank.size());
  if (offset + variable.size > constantBankBytes)
    fault(CUDA_ERROR_INVALID_PTX, "{} does not fit in constant memory", variable.name);
  constantBank.resize(offset + variable.size);
  std::ranges::copy(variable.initialBytes, constantBank.begin() + offset);
  return offset;
}

Function &Module::function(std::string_view name) {
  for (Function &candidate : functions)
    if (candidate.kernel.name == name)
      return candidate;
  fault(CUDA_ERROR_NOT_FOUND, "the module has no kernel named {}", name);
}

} // namespace warpsmith::sim
