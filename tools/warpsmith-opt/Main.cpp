// Runs any of Warpsmith's passes alone on MLIR text.

#include "dialects/graph/GraphOps.h"
#include "dialects/symbolic/SymDialect.h"
#include "passes/graph/fusion/Passes.h"
#include "passes/graph/simplify/Passes.h"
#include "tools/warpsmith-opt/ModelPasses.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<mlir::arith::ArithDialect, mlir::func::FuncDialect, mlir::math::MathDialect>();
  registry.insert<warpsmith::sym::SymDialect>();
  registry.insert<warpsmith::graph::GraphDialect>();

  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  warpsmith::registerModelPasses();
  warpsmith::graph::registerSimplificationPasses();
  warpsmith::graph::registerFusionPasses();

  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Warpsmith pass driver\n", registry));
}
