#include "compiler/pipeline/Kernels.h"

#include "compiler/arbiter/Explanation.h"
#include "compiler/arbiter/KernelNames.h"
#include "compiler/emit/Nvptx.h"
#include "compiler/pipeline/Admission.h"
#include "compiler/ptxas/PtxModule.h"
#include "dialects/graph/Control.h"
#include "passes/lower/Passes.h"
#include "passes/schedules/DependentLaunch.h"
#include "support/Parallel.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/Process.h"

#include <fmt/format.h>

using namespace mlir;

namespace warpsmith {
namespace {
/// A failure of one candidate, after which the arbiter can choose another.
struct CandidateFailure : Error {
  CandidateFailure() : Error("could not be built") {}
};
} // namespace

KernelCompiler::KernelCompiler(Session &session, const CompileOptions &options)
    : toolkit(ptxas::findToolkit(options.ptxas)), session(session), options(options),
      guidance(session, options), cache(Cache::fromEnvironment()) {}

static std::string textOf(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, OpPrintingFlags().assumeVerified());
  return text;
}

/// The same for two ops exactly when the same kernels serve both.
static std::string identityOf(graph::OpKind op, const Guidance &guidance,
                              ArrayRef<arbiter::CustomKernel> later) {
  std::string identity = arbiter::canonicalText(op);
  for (const arbiter::Force &force : guidance.forces)
    identity += force.appliesTo(op) ? '+' : '-';
  for (ArrayRef<arbiter::CustomKernel> customs : {ArrayRef(guidance.customs), later})
    for (const arbiter::CustomKernel &custom : customs)
      identity += custom.isFor(op) ? '+' : '-';
  return identity;
}

TargetKernels KernelCompiler::arbitrate(func::FuncOp model, const Target &target,
                                        ArrayRef<arbiter::CustomKernel> later) {
  TargetKernels result{&target};
  llvm::StringMap<size_t> families;
  arbiter::KernelNames names;
  SmallVector<const arbiter::Arbiter *> arbiters;
  for (auto op : graph::collectOps<graph::OpKind>(model)) {
    std::string identity = identityOf(op, guidance, later) + schedules::describeOverlap(op, target);
    auto [place, isNew] = families.try_emplace(identity, result.families.size());
    result.familyOfOp.push_back(place->second);
    if (!isNew)
      continue;
    KernelFamily &family = result.families.emplace_back(
        names.claim(op), std::make_unique<arbiter::Arbiter>(
                             op, target, options.card ? *options.card : defaultCard(target)));
    session.require(family.arbiter->gather(guidance.forces, guidance.customs));
    family.arbiter->consult(guidance.records());
    admitCustomKernels(session, *this, family);
    session.require(family.arbiter->checkCovered());
    arbiters.push_back(family.arbiter.get());
  }
  guidance.reportUnused(arbiters);
  return result;
}

static const arbiter::CustomKernel *writtenInPtx(const CompiledKernel &kernel) {
  const arbiter::CustomKernel *custom = kernel.choice.winner->custom;
  return custom && custom->isPtx() ? custom : nullptr;
}

std::string KernelCompiler::print(const CompiledKernel &kernel, Stage stage) {
  if (stage == Stage::Tile)
    return textOf(*kernel.module);
  if (stage == Stage::Ptx && !kernel.code.ptx.empty())
    return kernel.code.ptx;
  if (const arbiter::CustomKernel *custom = writtenInPtx(kernel))
    return stage == Stage::Ptx ? custom->ptxWithEntry(kernel.name) : "";

  OwningOpRef<ModuleOp> module = kernel.module.get().clone();
  session.run(*module, [&](PassManager &passes) {
    lower::buildLoweringPipeline(passes, stage == Stage::Nvvm);
  });
  if (stage == Stage::Nvvm)
    return textOf(*module);
  FailureOr<std::string> text =
      emit::translate(*module, *findTarget(kernel.op().getTarget()), toolkit.libdevice(),
                      stage == Stage::Ptx ? emit::Output::Ptx : emit::Output::LlvmIr);
  session.require(text);
  return *text;
}

void addAllocationPasses(OpPassManager &passes) {
  passes.addPass(createCSEPass());
  passes.addPass(lower::createAllocateShared());
}

void KernelCompiler::compile(const KernelFamily &family, CompiledKernel &kernel) {
  const Target &target = family.arbiter->problem.target;
  std::string emitted;
  try {
    kernel.module = ModuleOp::create(UnknownLoc::get(&session.context));
    family.arbiter->build(kernel.choice, *kernel.module, kernel.name);
    session.require(verify(*kernel.module));
    const arbiter::CustomKernel *ptx = writtenInPtx(kernel);
    if (!ptx)
      session.run(*kernel.module, addAllocationPasses);
    CacheKey key("kernel", target, toolkit);
    key.add(textOf(*kernel.module)).add(ptx ? ptx->digest : "");
    kernel.code = compileCached(cache, key, toolkit, target, ptx ? ptx->file : kernel.name,
                                [&] { return emitted = print(kernel, Stage::Ptx); });
  } catch (const Error &) {
    if (kernel.choice.winner->custom ||
        llvm::sys::Process::GetEnv(arbiter::strictBuildsVariable) == "1")
      throw;
    // If ptxas cannot even assemble the header, it is too old or the disk is full, and it says so.
    if (!emitted.empty())
      ptxas::assemble(toolkit,
                      emitted.substr(0, emitted.find('\n', emitted.find(".address_size")) + 1),
                      target, kernel.name);
    throw CandidateFailure();
  }
}

/// Brings each family's kernels up to date with its arbiter's choices. Returns the families that
/// must choose again, as a candidate could not be built.
SmallVector<KernelFamily *> KernelCompiler::compileChoices(ArrayRef<KernelFamily *> families) {
  // With dynamic sizes and a warm cache, costing the candidates is most of a compile.
  std::vector<SmallVector<arbiter::Choice>> chosen(families.size());
  parallelFor(chosen.size(), [&](size_t job) { chosen[job] = families[job]->arbiter->choose(); });

  SmallVector<std::pair<KernelFamily *, CompiledKernel *>> jobs;
  for (auto [family, choices] : llvm::zip_equal(families, chosen)) {
    family->kernels.resize(choices.size());
    for (auto [bucket, choice, kernel] : llvm::enumerate(choices, family->kernels)) {
      std::string name = arbiter::KernelNames::ofBucket(family->name, bucket, choices.size());
      if (kernel.name != name || kernel.choice != choice) {
        kernel = {.choice = choice, .name = name};
        jobs.emplace_back(family, &kernel);
      }
    }
  }

  std::mutex reporting;
  size_t done = 0;
  std::vector<char> hasFailed(jobs.size());
  parallelFor(jobs.size(), [&](size_t job) {
    try {
      compile(*jobs[job].first, *jobs[job].second);
    } catch (const CandidateFailure &) {
      hasFailed[job] = true;
    }
    std::lock_guard lock(reporting);
    if (options.progress)
      options.progress(++done, jobs.size());
  });

  SetVector<KernelFamily *> unsettled;
  for (auto [job, isLost] : llvm::zip_equal(jobs, hasFailed)) {
    if (isLost) {
      job.first->arbiter->strikeOut(*job.second->choice.winner);
      unsettled.insert(job.first);
    }
  }
  return llvm::to_vector(unsettled);
}

runtime::Kernel describe(const KernelFamily &family, const CompiledKernel &kernel) {
  tile::KernelOp op = kernel.op();
  ptxas::PtxModule ptx(kernel.code.ptx);
  return {.name = kernel.name,
          .opKind = family.arbiter->problem.op.getKindName().str(),
          .candidate = kernel.choice.winner->candidate.name,
          .tier = nameOf(kernel.choice.winner->schedule->tier).str(),
          .mma = ptx.mmaInstruction(ptx.entries().front()),
          .blockSize = op.getWarps() * tile::warpSize,
          .dynamicShared = *op.getSharedBytes(),
          .clusterSize = op.getCluster(),
          .resources = kernel.resources()};
}

trial::Entrant entrantOf(const KernelFamily &family, const CompiledKernel &kernel) {
  return {kernel.op(), describe(family, kernel), {kernel.code.ptx, kernel.code.assembly.cubin}};
}

std::string flawOf(const CompiledKernel &kernel) {
  if (int64_t bytes = kernel.resources().spillStores)
    return fmt::format("spilled: {} bytes", bytes);
  return ptxas::hasSerializedWgmma(kernel.resources()) ? "had its wgmma serialised by ptxas" : "";
}

void KernelCompiler::warnOfWeakKernels(const KernelFamily &family) const {
  if (ArrayRef<StringRef> unbuilt = family.arbiter->unbuilt(); !unbuilt.empty())
    session.notify(fmt::format(
        "warning: {} for {} takes its next best candidate, because {}{} could not be built",
        family.name, family.arbiter->problem.target.name, unbuilt.front().str(),
        unbuilt.size() > 1 ? fmt::format(" and {} more", unbuilt.size() - 1) : ""));
  for (const CompiledKernel &kernel : family.kernels) {
    auto warn = [&](const std::string &what) {
      session.notify(fmt::format("warning: {} for {} {}", kernel.name,
                                 family.arbiter->problem.target.name, what));
    };
    if (std::string flaw = flawOf(kernel); !flaw.empty())
      warn(flaw + (kernel.choice.winner->custom ? "" : ", and no other candidate did better"));
    if (std::string why = arbiter::whyGeneric(*family.arbiter, kernel.choice); !why.empty())
      warn("falls to the generic tier, which uses no tensor cores: " + why);
  }
}

std::vector<TargetKernels> KernelCompiler::compile(func::FuncOp model,
                                                   ArrayRef<arbiter::CustomKernel> later) {
  constexpr int mostRounds = 8;
  session.require(arbiter::checkRequests(guidance.forces, guidance.customs, model));
  std::vector<TargetKernels> targets;
  for (const Target *target : options.targets)
    targets.push_back(arbitrate(model, *target, later));

  SmallVector<KernelFamily *> all;
  for (TargetKernels &target : targets)
    llvm::append_range(all, llvm::make_pointer_range(target.families));
  SmallVector<KernelFamily *> unsettled = all;
  for (int round = 0; round < mostRounds && !unsettled.empty(); ++round) {
    for (auto left = compileChoices(unsettled); !left.empty(); left = compileChoices(left))
      for (KernelFamily *family : left)
        session.require(family->arbiter->checkCovered());
    parallelFor(unsettled.size(), [&](size_t job) {
      KernelFamily *&family = unsettled[job];
      bool rejected = false;
      for (const CompiledKernel &kernel : family->kernels)
        if (std::string flaw = flawOf(kernel); !flaw.empty())
          rejected |= family->arbiter->reject(*kernel.choice.winner, flaw);
      family = rejected ? family : nullptr;
    });
    llvm::erase(unsettled, nullptr);
  }

  for (KernelFamily *family : all)
    warnOfWeakKernels(*family);
  return targets;
}

} // namespace warpsmith
