#include "compiler/pipeline/Compilation.h"

#include "compiler/arbiter/Explanation.h"
#include "compiler/arbiter/KernelNames.h"
#include "compiler/import/Import.h"
#include "compiler/pipeline/Kernels.h"
#include "compiler/plan/LaunchPlan.h"
#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "dialects/tile/Faults.h"
#include "dialects/tile/Phases.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Convolution.h"
#include "passes/graph/numerics/KeepRules.h"
#include "passes/graph/refine/Boundaries.h"
#include "passes/graph/weights/quantize/Formats.h"
#include "support/Error.h"
#include "support/Parallel.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace warpsmith {

struct Compilation::State {
  explicit State(CompileOptions given) : options(std::move(given)), session(options.notify) {}

  CompileOptions options;
  Session session;
  OwningOpRef<ModuleOp> imported, quantized, simplified, fused;
};

static graph::Precision parsePrecision(const std::string &name) {
  if (name == "f16")
    return graph::Precision::F16;
  if (name == "bf16")
    return graph::Precision::BF16;
  if (name != "tf32")
    refuse("the precision '{}' is not f16, bf16 or tf32", name);
  return graph::Precision::TF32;
}

/// Refuses a dimension that is named like one of the compiler's own symbols.
static void checkDimensionNames(func::FuncOp model) {
  using namespace graph::cache;
  Ranges ranges = graph::getRanges(model);
  for (std::string_view name : {tile::KernelOp::smCountSymbol, tile::phaseSymbol,
                                tile::firstCheckSymbol, pastRoom, room, apart, length, longest})
    if (ranges.symbols().contains(name))
      refuse("the name '{}' is reserved, so that dimension must be renamed or fixed with --dim",
             name);
}

/// Refuses a `--keep` that could not do what it says.
static void checkKeeps(const CompileOptions &options) {
  for (const std::string &text : options.keeps) {
    std::optional<std::string> format = graph::KeepRule(text).format;
    if (format)
      graph::parseQuantizedFormat(*format);
    if (options.quantize.empty() && (format || options.precision.empty()))
      refuse("--keep {} needs --quantize{}", text, format ? "" : " or --precision");
    if (!format && options.precision == "tf32")
      refuse("--precision tf32 holds for the whole model, so --keep {} needs f16 or bf16", text);
  }
}

Compilation::Compilation(const std::filesystem::path &model, CompileOptions given)
    : state(std::make_unique<State>(std::move(given))) {
  const CompileOptions &options = state->options;
  Session &session = state->session;
  checkKeeps(options);
  ImportOptions import;
  for (const std::string &dim : options.dims)
    import.dims.push_back(DimSetting::parse(dim));
  state->imported = importModel(model, import, session.context);
  session.require(success(bool(state->imported)));
  checkDimensionNames(graph::getModel(*state->imported));
  // The reference that `check` compares with must round in the same places.
  session.run(*state->imported,
              [](PassManager &passes) { passes.addPass(graph::createRoundDecisions()); });

  state->simplified = state->imported->clone();
  session.run(*state->simplified, [](PassManager &passes) {
    passes.addPass(graph::createPadToBounds());
    passes.addPass(graph::createSimplify());
  });
  if (!options.paddingMask.empty() || options.pageSize)
    session.run(*state->simplified, [&](PassManager &passes) {
      passes.addPass(options.pageSize ? graph::createBatchTokens({options.pageSize})
                                      : graph::createPackTokens({options.paddingMask}));
      passes.addPass(graph::createSimplify());
    });
  if (llvm::any_of(state->simplified->getOps<func::FuncOp>(),
                   [](func::FuncOp function) { return graph::hasWindows(function.front()); }))
    session.run(*state->simplified, graph::buildConvolutionPipeline);
  session.run(*state->simplified, [](PassManager &passes) {
    passes.addPass(graph::createTabulateCodes());
    passes.addPass(graph::createMultiplyIntegers());
    passes.addPass(graph::createGroupExperts());
  });
  graph::checkKeepRules(options.keeps, *state->simplified);
  bool hasClusters =
      llvm::all_of(options.targets, [](auto *t) { return t->has(Feature::Clusters); });
  session.run(*state->simplified, [&](PassManager &passes) {
    passes.addPass(graph::createFormRecurrences({hasClusters}));
    passes.addPass(graph::createSplitGates());
  });
  auto keeps = llvm::to_vector_of<std::string>(options.keeps);
  bool keepsF32 = options.precision.empty();
  if (!options.quantize.empty()) {
    keepsF32 &= !graph::parseQuantizedFormat(options.quantize).quantizesActivations;
    session.run(*state->simplified, [&](PassManager &passes) {
      passes.addPass(graph::createMergeSiblings());
      passes.addPass(graph::createQuantize({options.quantize, keeps}));
    });
    state->quantized = state->simplified->clone();
  }
  if (!options.precision.empty())
    session.run(*state->simplified, [&](PassManager &passes) {
      passes.addPass(graph::createSetPrecision({parsePrecision(options.precision), keeps}));
      passes.addPass(graph::createSimplify());
    });
  session.run(*state->simplified,
              [](PassManager &passes) { passes.addPass(graph::createArrangeFilters()); });
  if (!options.sampling.empty())
    session.run(*state->simplified, [&](PassManager &passes) {
      passes.addPass(graph::createSampleTokens({options.sampling}));
      passes.addPass(graph::createSimplify());
    });
  if (keepsF32 && llvm::any_of(state->simplified->getOps<func::FuncOp>(), graph::hasF32Products))
    session.notify("note: this model's products keep f32 accuracy; --precision f16, bf16 or tf32 "
                   "makes them several times faster");
}

Compilation::~Compilation() = default;

Session &Compilation::session() { return state->session; }

ModuleOp Compilation::imported() { return *state->imported; }

ModuleOp Compilation::quantized() { return state->quantized.get(); }

ModuleOp Compilation::fused() {
  if (state->fused)
    return *state->fused;
  graph::FusionOptions fusion;
  fusion.caches = state->options.reuseWorkspace;
  fusion.deviceLength = state->options.deviceLength;
  fusion.pageSize = state->options.pageSize;
  state->fused = state->simplified->clone();
  state->session.run(*state->fused, [&](PassManager &passes) {
    // To save time only the result is verified. warpsmith-opt verifies after each pass.
    passes.enableVerifier(false);
    graph::buildFusionPipeline(passes, fusion);
    passes.addPass(graph::createCheckNarrowing());
    passes.addPass(graph::createPackWeights());
    passes.addPass(graph::createPlanMemory({.reuse = state->options.reuseWorkspace}));
  });
  state->session.require(verify(*state->fused));
  return *state->fused;
}

std::string Compilation::print(Stage stage) {
  std::string text;
  if (stage == Stage::Graph || stage == Stage::Fused) {
    llvm::raw_string_ostream stream(text);
    (stage == Stage::Graph ? *state->simplified : fused()).print(stream, graph::withoutWeights());
    return text;
  }
  KernelCompiler compiler(state->session, state->options);
  const char *comment = stage == Stage::Llvm ? ";" : "//";
  for (const TargetKernels &target : compiler.compile(graph::getModel(fused())))
    for (const KernelFamily &family : target.families)
      for (const CompiledKernel &kernel : family.kernels)
        text += fmt::format("{0}{1} {2} for {3}: {4}\n{5}",
                            text.empty() ? "" : fmt::format("{} -----\n", comment), comment,
                            kernel.name, target.target->name, kernel.choice.winner->candidate.name,
                            compiler.print(kernel, stage));
  return text;
}

static void explainFusion(func::FuncOp model, runtime::TargetPlan &plan) {
  SmallVector<graph::OpKind> ops = graph::collectOps<graph::OpKind>(model);
  DenseMap<Operation *, size_t> places;
  for (auto [place, operation] : llvm::enumerate(plan.operations))
    if (!operation.control)
      places.try_emplace(ops[places.size()], place);
  for (graph::OpKind op : ops) {
    runtime::Operation &operation = plan.operations[places.at(op)];
    Ranges ranges = graph::getRanges(op->getParentOfType<func::FuncOp>());
    std::map<size_t, graph::OpKind> readers;
    for (Operation *user : op->getUsers())
      if (auto reader = dyn_cast<graph::OpKind>(user))
        readers[places.at(reader)] = reader;
    operation.fusion = {graph::describeFusion(op)};
    for (auto [place, reader] : readers)
      operation.fusion->boundaries.push_back(plan.operations[place].name + ": " +
                                             graph::whyNotFused(op, reader, ranges));
  }
}

static void addTarget(const TargetKernels &target, func::FuncOp model, plan::Interface &interface,
                      bundle::BundleContents &contents) {
  runtime::TargetPlan plan{.target = target.target->name};
  std::vector<bundle::KernelCode> &code = contents.code.emplace_back();
  std::vector<SmallVector<plan::KernelUse>> uses;
  SmallVector<std::pair<const KernelFamily *, const CompiledKernel *>> sources;
  for (const KernelFamily &family : target.families) {
    uses.emplace_back();
    for (const CompiledKernel &kernel : family.kernels) {
      uses.back().push_back({uint32_t(code.size()), kernel.op(), kernel.choice.sizes});
      plan.kernels.push_back(describe(family, kernel));
      sources.emplace_back(&family, &kernel);
      code.push_back({kernel.code.ptx, kernel.code.assembly.cubin});
    }
  }
  // In parallel, as an explanation estimates the time of every candidate that lost.
  parallelFor(sources.size(), [&](size_t index) {
    auto [family, kernel] = sources[index];
    plan.kernels[index].explanation = arbiter::explain(*family->arbiter, kernel->choice);
  });

  std::vector<plan::PlannedOp> ops;
  arbiter::KernelNames names;
  for (auto [op, family] :
       llvm::zip_equal(graph::collectOps<graph::OpKind>(model), target.familyOfOp))
    ops.push_back({op, names.claim(op), target.families[family].arbiter->problem.bucketExtent(),
                   uses[family]});
  plan::planLaunches(interface, model, ops, plan);
  explainFusion(model, plan);
  contents.manifest.targets.push_back(std::move(plan));
}

bundle::BundleContents Compilation::build() {
  func::FuncOp model = graph::getModel(fused());
  KernelCompiler compiler(state->session, state->options);
  bundle::BundleContents contents;
  contents.manifest.producer = "warpsmith " WARPSMITH_VERSION;
  contents.manifest.ptxasVersion = compiler.toolkit.version;
  plan::Interface interface(model, contents);
  for (const TargetKernels &target : compiler.compile(model))
    addTarget(target, model, interface, contents);
  return contents;
}

} // namespace warpsmith
