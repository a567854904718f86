// Runs any of Warpsmith's passes alone on MLIR text.

#include "compiler/arbiter/Passes.h"
#include "compiler/pipeline/Session.h"
#include "passes/graph/fusion/Passes.h"
#include "passes/graph/simplify/Passes.h"
#include "passes/lower/Passes.h"
#include "tools/warpsmith-opt/ModelPasses.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  warpsmith::registerDialects(registry);

  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  warpsmith::registerModelPasses();
  warpsmith::graph::registerSimplificationPasses();
  warpsmith::graph::registerFusionPasses();
  warpsmith::arbiter::registerArbiterPasses();
  warpsmith::lower::registerLowerPasses();

  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Warpsmith pass driver\n", registry));
}
