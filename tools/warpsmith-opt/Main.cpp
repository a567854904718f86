// Runs any of Warpsmith's passes alone on MLIR text.

#include "compiler/arbiter/Passes.h"
#include "compiler/pipeline/Session.h"
#include "passes/graph/Passes.h"
#include "passes/lower/Passes.h"
#include "support/Error.h"
#include "support/Files.h"
#include "tools/warpsmith-opt/ModelPasses.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/MemoryBuffer.h"

/// MLIR's driver would empty the output before it reads the input, and delete it on a failure.
static mlir::LogicalResult runIntoFile(const std::filesystem::path &input,
                                       const std::string &output,
                                       mlir::DialectRegistry &registry) try {
  warpsmith::checkSparesInputs(output, {&input, 1});
  std::string problem, text;
  std::unique_ptr<llvm::MemoryBuffer> buffer = mlir::openInputFile(input.native(), &problem);
  if (!buffer)
    warpsmith::refuse("{}", problem);
  llvm::raw_string_ostream stream(text);
  if (failed(mlir::MlirOptMain(stream, std::move(buffer), registry,
                               mlir::MlirOptMainConfig::createFromCLOptions())))
    return mlir::failure();
  warpsmith::writeFileAtomically(output, text);
  return mlir::success();
} catch (const warpsmith::Error &error) {
  llvm::errs() << "error: " << error.what() << "\n";
  return mlir::failure();
}

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  warpsmith::registerDialects(registry);

  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  warpsmith::registerModelPasses();
  warpsmith::registerBuildEveryCandidate();
  warpsmith::graph::registerGraphPasses();
  warpsmith::arbiter::registerArbiterPasses();
  warpsmith::lower::registerLowerPasses();
  mlir::PassPipelineRegistration<>(
      "tile-lower", "Lowers allocated kernels to the LLVM dialect",
      [](mlir::OpPassManager &passes) { warpsmith::lower::buildLoweringPipeline(passes); });

  auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "Warpsmith pass driver\n", registry);
  return mlir::asMainReturnCode(output == "-"
                                    ? mlir::MlirOptMain(argc, argv, input, output, registry)
                                    : runIntoFile(input, output, registry));
}
