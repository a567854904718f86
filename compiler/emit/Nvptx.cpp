#include "compiler/emit/Nvptx.h"

#include "compiler/emit/PtxVersion.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <fmt/format.h>

namespace warpsmith::emit {

void registerTranslations(mlir::DialectRegistry &registry) {
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  mlir::registerNVVMDialectTranslation(registry);
}

/// LLVM cannot continue after a fatal error, so print it and exit with a refusal's status.
static void exitOnFatalError(void *, const char *reason, bool) {
  llvm::errs() << "error: LLVM cannot compile a kernel, which is a fault in Warpsmith: " << reason
               << "\n";
  std::_Exit(1);
}

static const llvm::Target &backEnd(const llvm::Triple &triple) {
  static const llvm::Target *nvptx = [&] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    llvm::install_fatal_error_handler(exitOnFatalError);
    // Two settings exist only as command-line options: shared addresses in 32 bits, and leaving a
    // vector load whole when its elements are used one by one.
    for (llvm::StringRef option : {"nvptx-short-ptr", "disable-vector-combine"})
      llvm::cl::getRegisteredOptions()[option]->addOccurrence(0, option, "true");
    std::string unused;
    return llvm::TargetRegistry::lookupTarget(triple, unused);
  }();
  return *nvptx;
}

static std::unique_ptr<llvm::TargetMachine> machineFor(const Target &target, int ptxVersion) {
  llvm::Triple triple("nvptx64-nvidia-cuda");
  return std::unique_ptr<llvm::TargetMachine>(backEnd(triple).createTargetMachine(
      triple, target.name, fmt::format("+ptx{}", ptxVersion), {}, std::nullopt, std::nullopt,
      llvm::CodeGenOptLevel::Aggressive));
}

static mlir::LogicalResult linkLibdevice(llvm::Module &module, const std::filesystem::path &path,
                                         mlir::Location location) {
  if (llvm::none_of(module,
                    [](llvm::Function &each) { return each.getName().starts_with("__nv_"); }))
    return mlir::success();
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(path.string(), problem, module.getContext());
  if (!library)
    return mlir::emitError(location, "cannot read ")
           << path.string() << ": " << problem.getMessage();
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded))
    return mlir::emitError(location, "cannot link ") << path.string();
  for (llvm::Function &function : module)
    if (!function.isDeclaration() && function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  return mlir::success();
}

/// Keeps long libdevice functions, such as sine and power, from being inlined. An epilogue calls
/// one for each of a hundred registers, which would take LLVM and ptxas minutes to compile.
static void keepLongFunctionsApart(llvm::Module &module) {
  constexpr unsigned longFunction = 140, mostCopies = 16;
  for (llvm::Function &function : module) {
    if (function.getInstructionCount() < longFunction || function.getNumUses() <= mostCopies)
      continue;
    function.removeFnAttr(llvm::Attribute::AlwaysInline);
    function.addFnAttr(llvm::Attribute::NoInline);
  }
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // The schedule has already decided what is unrolled and what is a vector.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = tuning.LoopVectorization = tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2).run(module, modules);
}

static std::string printPtx(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
  passes.run(module);
  return text.str().str();
}

mlir::FailureOr<std::string> translate(mlir::ModuleOp source, const Target &target,
                                       const std::filesystem::path &libdevice, Output output) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      mlir::translateModuleToLLVMIR(source, context, "warpsmith");
  if (!module)
    return mlir::failure();
  preferOlderSpellings(*module, target);
  std::unique_ptr<llvm::TargetMachine> machine =
      machineFor(target, oldestPtxVersion(*module, target));
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  if (failed(linkLibdevice(*module, libdevice, source.getLoc())))
    return mlir::failure();
  keepLongFunctionsApart(*module);
  optimize(*module, *machine);
  if (output == Output::Ptx)
    return printPtx(*module, *machine);
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  return text;
}

} // namespace warpsmith::emit
