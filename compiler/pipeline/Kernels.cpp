#include "compiler/pipeline/Kernels.h"

#include "compiler/arbiter/KernelNames.h"
#include "compiler/emit/Nvptx.h"
#include "passes/lower/Passes.h"
#include "passes/schedules/DependentLaunch.h"
#include "support/Parallel.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/Passes.h"

#include <fmt/format.h>

using namespace mlir;

namespace warpsmith {

KernelCompiler::KernelCompiler(Session &session, const CompileOptions &options)
    : toolkit(ptxas::findToolkit(options.ptxas)), session(session), options(options),
      forces(options.forces.begin(), options.forces.end()), cache(Cache::fromEnvironment()) {}

static std::string textOf(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, OpPrintingFlags().assumeVerified());
  return text;
}

/// The same for two ops exactly when the same kernels serve both.
static std::string identityOf(graph::OpKind op, ArrayRef<arbiter::Force> forces) {
  OwningOpRef<Operation *> copy = op->clone();
  copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  std::string identity = textOf(*copy);
  for (const arbiter::Force &force : forces)
    identity += force.appliesTo(op) ? '+' : '-';
  return identity;
}

TargetKernels KernelCompiler::arbitrate(func::FuncOp model, const Target &target) {
  TargetKernels result{&target};
  llvm::StringMap<size_t> families;
  arbiter::KernelNames names;
  for (auto op : model.getOps<graph::OpKind>()) {
    std::string identity = identityOf(op, forces) + schedules::describeOverlap(op, target);
    auto [family, isNew] = families.try_emplace(identity, result.families.size());
    result.familyOfOp.push_back(family->second);
    if (!isNew)
      continue;
    auto arbiter = std::make_unique<arbiter::Arbiter>(
        op, target, options.card ? *options.card : defaultCard(target));
    session.require(arbiter->gather(forces));
    result.families.push_back({names.claim(op), std::move(arbiter)});
  }
  return result;
}

std::string KernelCompiler::print(const CompiledKernel &kernel, Stage stage) {
  if (stage == Stage::Tile)
    return textOf(*kernel.module);
  if (stage == Stage::Ptx && !kernel.code.ptx.empty())
    return kernel.code.ptx;

  OwningOpRef<ModuleOp> module = kernel.module.get().clone();
  session.run(*module, [&](PassManager &passes) {
    passes.addPass(lower::createApproximateMath());
    passes.addPass(lower::createTileToNvvm());
    passes.addPass(createCSEPass());
    if (stage != Stage::Nvvm)
      passes.addPass(lower::createScalarsToLlvm());
  });
  if (stage == Stage::Nvvm)
    return textOf(*module);
  FailureOr<std::string> text =
      emit::translate(*module, *findTarget(kernel.op().getTarget()), toolkit.libdevice(),
                      stage == Stage::Ptx ? emit::Output::Ptx : emit::Output::LlvmIr);
  session.require(text);
  return *text;
}

void KernelCompiler::compile(const KernelFamily &family, CompiledKernel &kernel) {
  kernel.module = ModuleOp::create(UnknownLoc::get(&session.context));
  family.arbiter->build(*kernel.choice.winner, *kernel.module, kernel.name);
  session.require(verify(*kernel.module));
  session.run(*kernel.module, [](PassManager &passes) {
    passes.addPass(createCSEPass());
    passes.addPass(lower::createAllocateShared());
  });
  const Target &target = family.arbiter->problem.target;
  kernel.code =
      compileCached(cache, CacheKey("kernel", target, toolkit).add(textOf(*kernel.module)), toolkit,
                    target, kernel.name, [&] { return print(kernel, Stage::Ptx); });
}

/// Brings each family's kernels up to date with its arbiter's choices.
void KernelCompiler::compileAll(ArrayRef<KernelFamily *> families) {
  SmallVector<std::pair<KernelFamily *, CompiledKernel *>> jobs;
  for (KernelFamily *family : families) {
    SmallVector<arbiter::Choice> choices = family->arbiter->choose();
    family->kernels.resize(choices.size());
    for (auto [bucket, choice, kernel] : llvm::enumerate(choices, family->kernels)) {
      std::string name = arbiter::KernelNames::ofBucket(family->name, bucket, choices.size());
      if (kernel.name != name || kernel.choice.winner != choice.winner) {
        kernel = {.name = name};
        jobs.emplace_back(family, &kernel);
      }
      kernel.choice = choice;
    }
  }

  std::mutex reporting;
  size_t done = 0;
  parallelFor(jobs.size(), [&](size_t job) {
    compile(*jobs[job].first, *jobs[job].second);
    std::lock_guard lock(reporting);
    if (options.progress)
      options.progress(++done, jobs.size());
  });
}

static std::string flawOf(const CompiledKernel &kernel) {
  if (int64_t bytes = kernel.resources().spillStores)
    return fmt::format("spills {} bytes", bytes);
  return ptxas::hasSerializedWgmma(kernel.resources()) ? "has its wgmma serialised by ptxas" : "";
}

std::vector<TargetKernels> KernelCompiler::compile(func::FuncOp model) {
  constexpr int mostRounds = 5;
  session.require(arbiter::checkForces(forces, model));
  std::vector<TargetKernels> targets;
  for (const Target *target : options.targets)
    targets.push_back(arbitrate(model, *target));

  SmallVector<KernelFamily *> all;
  for (TargetKernels &target : targets)
    llvm::append_range(all, llvm::make_pointer_range(target.families));
  SmallVector<KernelFamily *> unsettled = all;
  for (int round = 0; round < mostRounds && !unsettled.empty(); ++round) {
    compileAll(unsettled);
    llvm::erase_if(unsettled, [](KernelFamily *family) {
      bool rejected = false;
      for (const CompiledKernel &kernel : family->kernels)
        if (std::string flaw = flawOf(kernel); !flaw.empty())
          rejected |= family->arbiter->reject(*kernel.choice.winner, flaw);
      return !rejected;
    });
  }

  for (KernelFamily *family : all)
    for (const CompiledKernel &kernel : family->kernels)
      if (std::string flaw = flawOf(kernel); !flaw.empty())
        session.notify(fmt::format("warning: {} for {} {}, and no other candidate did better",
                                   kernel.name, family->arbiter->problem.target.name, flaw));
  return targets;
}

} // namespace warpsmith
