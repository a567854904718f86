#include "compiler/retarget/trace/Tracer.h"

#include "compiler/retarget/trace/Instrumentation.h"
#include "compiler/retarget/trace/Site.h"
#include "simulator/driver/LaunchRules.h"
#include "simulator/machine/Cluster.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace warpsmith::retarget {

CUlaunchConfig configure(const Invocation &invocation, uint32_t extraSharedBytes) {
  const auto &[grid, block] = std::tie(invocation.grid, invocation.block);
  return {grid[0],
          grid[1],
          grid[2],
          block[0],
          block[1],
          block[2],
          invocation.sharedBytes + extraSharedBytes};
}

Tracer::Tracer(const std::string &ptx, const Invocation &invocation, uint32_t extraSharedBytes)
    : invocation(invocation), module(sim::ptx::parse(ptx)) {
  const Target *target = findTarget(module.target);
  if (!target)
    refuse("the PTX is for '{}', which is none of the known targets", module.target);
  build(*target);

  int64_t outputElements = 0;
  for (const Tensor &tensor : invocation.tensors) {
    if (tensor.type != ElementType::F16 && tensor.type != ElementType::BF16 &&
        tensor.type != ElementType::F32 && tensor.role != Role::Scratch)
      refuse("tensor '{}' is {}, but only f16, bf16 and f32 are traced", tensor.name,
             nameOf(tensor.type));
    addresses.push_back(memory.allocate(tensor.bytes()));
    (tensor.role == Role::Input ? inputElements : outputElements) += tensor.size();
  }
  std::vector<uint32_t> sizes;
  for (const sim::Kernel::Parameter &parameter : function->kernel.parameters)
    sizes.push_back(parameter.size);
  description::Arguments arguments = invocation.packParameters(sizes, addresses);
  launch.emplace(prepareLaunch(*function, configure(invocation, extraSharedBytes),
                               arguments.pointers.data(), nullptr, memory));
  if (sim::ptx::volume(launch->cluster) > 1)
    refuse("the kernel runs in clusters, which are not traced");
  if (blockCount() > uint64_t(std::max<int64_t>(outputElements, 1 << 16)))
    refuse("the grid has {} blocks, but there are only {} elements to write", blockCount(),
           outputElements);
  // No block that reads its inputs a few times takes a hundredth of this.
  launch->mostSeconds = 3 + 1e-4 * static_cast<double>(inputElements);
}

void Tracer::build(const Target &target) {
  auto entry = std::ranges::find_if(module.functions, &sim::ptx::Function::isKernel);
  if (entry == module.functions.end())
    refuse("the PTX has no entry");
  // The module's variables get no memory, so a kernel that uses one is refused.
  std::map<unsigned, sim::Placement> placements;
  for (unsigned index = 0; index < module.variables.size(); ++index)
    if (sim::Space space = module.variables[index].space;
        space == sim::Space::Global || space == sim::Space::Const)
      placements[index] = {space, 0};
  TracingBuilder builder(module, target, tracedInstructions, placements);
  function.emplace(sim::Function{std::move(builder).build(*entry), target, INT32_MAX});
  function->kernel.constantBank = &noConstants;
  registerCount = builder.tagsOfSlot.size(); // NOLINT(bugprone-use-after-move): it takes the kernel
}

Terms Tracer::makeTerms() const {
  // A term takes about 30 bytes. Attention needs 15 of them for each element of K and V.
  return Terms(std::min<int64_t>((1 << 22) + 256 * inputElements, 1 << 27));
}

Tape Tracer::makeTape() const {
  return Tape(llvm::map_to_vector(invocation.tensors, std::mem_fn(&Tensor::bytes)));
}

std::optional<std::vector<int64_t>> Tracer::replay(uint64_t block, const Tape &tape) const {
  sim::Arena arena;
  sim::Cluster cluster(*launch, block, arena);
  return tape.replay(cluster);
}

std::vector<Store> Tracer::run(uint64_t block, Terms &terms, Tape &tape,
                               std::function<int64_t(Term)> countKeys) const {
  const sim::Kernel &kernel = function->kernel;
  auto unwritten = [&](const char *what) {
    return tagOf(terms.unknown(fmt::format("it comes from {} that nothing has written", what)));
  };
  BlockTrace trace{.invocation = invocation,
                   .addresses = addresses,
                   .terms = terms,
                   .tape = tape,
                   .countKeys = std::move(countKeys),
                   .shared = {kernel.dynamicSharedOffset + launch->dynamicSharedBytes,
                              unwritten("shared memory")}};
  sim::Arena arena;
  sim::Cluster cluster(*launch, block, arena);
  RegisterTags fresh;
  for (sim::Lanes<Tag> &half : fresh.halves)
    half.fill(unwritten("a register"));
  trace.warps.resize(cluster.warps.size());
  for (WarpTags &warp : trace.warps) {
    warp.registers.assign(registerCount, fresh);
    warp.local.assign(size_t{kernel.localBytes / 2 + 1} * sim::warpSize, unwritten("local memory"));
    warp.localVaries.resize(warp.local.size());
  }
  llvm::SaveAndRestore running(BlockTrace::current, &trace);
  cluster.run();
  return std::move(trace.stores);
}

} // namespace warpsmith::retarget
