// `--graph-tabulate-codes`. A QDQ model rounds to codes after each operator, even after a reshape.
// Whatever is computed from one tensor of codes and single numbers has a value for each code.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/KernelSize.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/rewrite/TensorBuilder.h"
#include "passes/graph/weights/Dequantization.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_TABULATECODES
#include "passes/graph/Passes.h.inc"

namespace {

constexpr int64_t codeCount = 256;
/// The scalar ops that take as long as a lookup. Dequantising and quantising once takes fewer.
constexpr int64_t lookupWork = 24;

bool holdsCodes(Value tensor) { return elementTypeOf(tensor).isInteger(8); }

/// A tensor as a function of codes.
struct Table {
  Ingredient codes;
  /// By the codes' bits.
  Array values;
  int64_t work = 0;

  static Table startAt(Value codes) {
    Array values = Array::zeros(elementTypeOf(codes), codeCount);
    for (auto [bits, value] : llvm::enumerate(values.elements))
      value = fromBits(values.elementType, bits);
    return {{codes}, values};
  }

  bool changesNothing() const {
    return values.elementType == codes.getElementType() &&
           values.encode() == startAt(codes.source).values.encode();
  }
};

class Tabulator {
public:
  /// Otherwise each table starts at the nearest codes.
  explicit Tabulator(bool passesCodes) : passesCodes(passesCodes) {}

  /// Must see the ops in order. Null unless the op's result has a table.
  const Table *visit(Operation *op) {
    std::optional<Table> table;
    if (auto map = dyn_cast<MapOp>(op))
      table = tabulate(map);
    else if (isView(op) && (table = tableOf(op->getOperand(0))))
      table->codes.views.push_back(op);
    return table ? &(tables[op->getResult(0)] = std::move(*table)) : nullptr;
  }

private:
  std::optional<Table> tableOf(Value tensor) const {
    auto found = tables.find(tensor);
    bool restarts = holdsCodes(tensor) && !passesCodes && skipViews(tensor) == tensor;
    if (found != tables.end() && !restarts)
      return found->second;
    if (holdsCodes(tensor) && !skipViews(tensor).getDefiningOp<ConstantOp>())
      return Table::startAt(tensor);
    return std::nullopt;
  }

  std::optional<Table> tabulate(MapOp map) const {
    std::optional<Table> result;
    SmallVector<Array> operands;
    for (Value input : map.getInputs()) {
      auto number = skipViews(input).getDefiningOp<ConstantOp>();
      if (number && number.getType().getNumElements() == 1 && hasData(number)) {
        operands.push_back(Array::of(number).view(codeCount, int64_t{0}));
        continue;
      }
      std::optional<Table> own = tableOf(input);
      if (!own || (result && (own->codes.source != result->codes.source ||
                              own->codes.views != result->codes.views)))
        return std::nullopt;
      operands.push_back(own->values);
      if (!result || own->work > result->work)
        result = std::move(own);
    }
    auto isKnown = [](Operation &op) { return getScalarFunction(&op) != nullptr; };
    if (!result || !getChecks(map).empty() ||
        !llvm::all_of(map.getBody()->without_terminator(), isKnown))
      return std::nullopt;

    FailureOr<ScalarProgram> program = ScalarProgram::compile(*map.getBody(), Arithmetic::OwnType);
    result->values = Array::zeros(elementTypeOf(map), codeCount);
    auto arrays = llvm::map_to_vector(operands, [](const Array &array) { return &array; });
    if (failed(program) || failed(program->runOnAll(arrays, result->values)))
      return std::nullopt;
    for (Operation &op : map.getBody()->without_terminator())
      result->work += isSlow(op) ? lookupWork : !isa<arith::ConstantOp>(op);
    return result;
  }

  bool passesCodes;
  DenseMap<Value, Table> tables;
};

Value lookUp(MapOp map, const Table &table) {
  TensorBuilder builder(map.getLoc(), map);
  Value codes = table.codes.create(builder, 0);
  if (table.changesNothing())
    return codes;
  Value bits = builder.map(builder.getI32Type(), codes, [&](ValueRange x) {
    Value mask = arith::ConstantIntOp::create(builder, codeCount - 1, 32);
    return arith::AndIOp::create(builder, x[0], mask);
  });
  return GatherOp::create(builder, shapeOf(map), table.values.toConstant(builder, map.getLoc()),
                          Subscript{bits});
}

/// Replaces the maps to codes that change nothing, and with `looksUp` also the long ones.
void replaceMaps(Block &body, bool looksUp) {
  Tabulator tabulator(/*passesCodes=*/looksUp);
  SmallVector<std::pair<MapOp, Table>> chosen;
  for (Operation &op : body) {
    const Table *table = tabulator.visit(&op);
    if (auto map = dyn_cast<MapOp>(op);
        map && table && holdsCodes(map) &&
        (table->changesNothing() || (looksUp && table->work >= lookupWork)))
      chosen.emplace_back(map, *table);
  }
  if (chosen.empty())
    return;
  // The scores of an attention stay in its kernel only through maps.
  Attentions attentions = looksUp ? findAttentions(body) : Attentions();
  llvm::erase_if(chosen, [&](auto &entry) { return attentions.interior.contains(entry.first); });
  // From the last to the first, so that codes which are replaced in their turn have all their uses.
  for (auto &[map, table] : llvm::reverse(chosen))
    map.replaceAllUsesWith(lookUp(map, table));
  eraseDeadOps(body);
}

struct TabulateCodes : impl::TabulateCodesBase<TabulateCodes> {
  void rewrite(Block &body, const Ranges &) override {
    replaceMaps(body, /*looksUp=*/false);
    replaceMaps(body, /*looksUp=*/true);
  }
};

} // namespace
} // namespace warpsmith::graph
