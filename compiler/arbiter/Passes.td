include "mlir/Pass/PassBase.td"

def Schedule : Pass<"graph-schedule", "::mlir::ModuleOp"> {
  let summary = "Replace a fused model by the tile kernels that the cost model picks for it";
  let description = [{
    This is the arbiter without ptxas: a compile also drops candidates that turn out to spill.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"sm_80\"", "The target">,
    ListOption<"force", "force", "std::string", "Choices, as for `warpsmith compile --force`">,
    Option<"rank", "rank", "bool", "false", "Also remark on every candidate's estimated time">
  ];
  let dependentDialects = ["::warpsmith::tile::TileDialect"];
}
