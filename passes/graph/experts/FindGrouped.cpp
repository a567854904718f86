// Finds the products of which each row keeps only the columns of its own group. Each becomes a
// product with the first group's columns, and the plan is told what to multiply instead.

#include "dialects/graph/FusionMarks.h"
#include "passes/graph/experts/Routing.h"
#include "passes/graph/experts/Selection.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/weights/ConstantColumns.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// The columns `first + step*(group*stride + n)` of a product.
struct Columns {
  int64_t first, step, stride;
};

/// `source` is an element of a product over `[rows, groups, N]`.
std::optional<Columns> matchColumns(const TensorElement &source, const Dim &rows) {
  const Dim &column = source.index[1];
  int64_t first = column.constantTerm();
  int64_t step = column.strideAlong(2).value_or(0).constantTerm();
  int64_t pitch = column.strideAlong(1).value_or(0).constantTerm();
  if (source.index[0] != coordinatesOf(rows)[0] || step <= 0 || pitch <= 0 || pitch % step != 0 ||
      column != first + pitch * Dim::coordinate(1) + step * Dim::coordinate(2))
    return std::nullopt;
  return Columns{first, step, pitch / step};
}

class Grouper {
public:
  Grouper(const Ranges &symbols, QuantizedProducts &quantized)
      : symbols(symbols), quantized(quantized) {}

  void visit(DotOp dot) {
    SetVector<Operation *> between;
    between.insert(dot);
    SmallVector<GatherOp> picks;
    for (size_t next = 0; next < between.size(); ++next)
      for (Operation *user : between[next]->getUsers()) {
        auto pick = dyn_cast<GatherOp>(user);
        if (pick && keepsOwnColumns(pick) && pick.getIndices()[0].getDefiningOp() != between[next])
          picks.push_back(pick);
        else if (isa<MapOp>(user) || isView(user))
          between.insert(user);
        else
          return;
      }
    if (picks.empty() || between.size() > mostOpsBetween ||
        !llvm::all_of(picks, [&](GatherOp pick) {
          return readsColumns({pick.getSource(), coordinatesOf(shapeOf(pick.getSource()))}, pick,
                              between);
        }))
      return;

    if (!quantized.contains(dot))
      alignWeights(dot);
    llvm::sort(picks, [](GatherOp a, GatherOp b) { return a->isBeforeInBlock(b); });
    for (GatherOp pick : picks)
      replace(pick, dot);
    quantized.erase(dot);
    eraseWithUsers(dot);
  }

  GroupedProducts grouped;

private:
  /// Precision adds a scale or two.
  static constexpr size_t mostOpsBetween = 16;

  /// The op that has sorted the rows by these subscripts, if one has.
  Operation *findSorter(const TensorElement &choice) const {
    auto result = dyn_cast<OpResult>(choice.tensor);
    bool isSorted = result && result.getResultNumber() == 0 &&
                    result.getOwner()->hasAttr(sortsAttr) &&
                    choice.index == coordinatesOf(shapeOf(result));
    return isSorted ? result.getOwner() : nullptr;
  }

  TensorElement findChoice(GatherOp pick) const {
    return skipViews({pick.getIndices()[0], coordinatesOf(shapeOf(pick))},
                     symbols.withDomain(shapeOf(pick)));
  }

  /// Whether it takes `[rows, groups, N]` to `[rows, N]`, and the rows are sorted or few.
  bool keepsOwnColumns(GatherOp pick) const {
    ArrayRef<Dim> from = shapeOf(pick.getSource());
    if (pick.getAxes() != ArrayRef<int64_t>{0, -1, 1} || !from[1].isConstant() ||
        !from[2].isConstant() || shapeOf(pick) != ArrayRef(Dims{from[0], from[2]}))
      return false;
    TensorElement choice = findChoice(pick);
    if (findSorter(choice))
      return shapeOf(choice.tensor)[0] == from[0];
    return llvm::none_of(choice.index, [](const Dim &at) { return at.dependsOn(1); }) &&
           areTooFewToSort(from[0], from[1].constantTerm(), symbols);
  }

  /// Whether every way from the element up to the product arrives at evenly spaced columns.
  bool readsColumns(TensorElement element, GatherOp pick,
                    const SetVector<Operation *> &between) const {
    element = skipViews(element, symbols.withDomain(shapeOf(pick.getSource())));
    Operation *op = element.tensor.getDefiningOp();
    if (!between.contains(op))
      return true;
    if (isa<DotOp>(op))
      return shapeOf(element.tensor)[0] == shapeOf(pick)[0] &&
             matchColumns(element, shapeOf(pick)[0]);
    return isa<MapOp>(op) && llvm::all_of(op->getOperands(), [&](Value input) {
             return readsColumns({input, element.index}, pick, between);
           });
  }

  /// Stores constant weights again, unless each column is contiguous and aligned.
  void alignWeights(DotOp dot) const {
    Value weights = dot.getRhs();
    ArrayRef<Dim> shape = shapeOf(weights);
    Ranges ranges = symbols.withDomain(shape);
    auto [source, index] = skipViews({weights, coordinatesOf(shape)}, ranges);
    std::optional<Strided> matrix = asMatrix(linearize(index, shapeOf(source)), shape, ranges);
    int64_t bytes = llvm::divideCeil(elementTypeOf(weights).getIntOrFloatBitWidth(), 8);
    auto isAligned = [&](const Dim &dim) {
      return dim.knownDivisor() * bytes % lineAlignment == 0;
    };
    if (!source.getDefiningOp<ConstantOp>() ||
        (matrix && matrix->rowStride == 1 && isAligned(matrix->offset) &&
         isAligned(matrix->columnStride)))
      return;
    std::optional<ConstantColumns> columns = ConstantColumns::of(weights);
    if (!columns)
      return;
    ConstantRows lines(elementTypeOf(weights), shape[1].constantTerm(), shape[0].constantTerm());
    columns->forEach([&](int64_t line, const Array &column) { lines.set(line, column.elements); });
    TensorBuilder builder(dot.getLoc(), dot);
    dot.getRhsMutable().set(builder.transpose(
        std::move(lines).create(builder, dot.getLoc(), getWeightName(weights) + ".packed")));
  }

  GroupedProduct describeGroups(TensorBuilder &builder, GatherOp pick) {
    GroupedProduct product{.count = shapeOf(pick.getSource())[1].constantTerm()};
    TensorElement choice = findChoice(pick);
    if (Operation *sorter = findSorter(choice)) {
      product.groups = choice.tensor;
      product.runs = sorter->getResult(1);
      product.longestRun = sorter->getAttrOfType<sym::DimAttr>(sortsAttr).getValue();
      return product;
    }
    // A gate and its partner must name the same tensor.
    Dim rows = shapeOf(pick)[0];
    for (const auto &[other, known] : resolved)
      if (other == choice && known.count == product.count && shapeOf(known.groups)[0] == rows &&
          known.groups.getDefiningOp()->isBeforeInBlock(pick))
        return known;
    Value choices = builder.reshape(builder.slice(pick.getIndices()[0], {rows, 1}), {rows});
    product.groups = resolveChoices(builder, choices, product.count);
    resolved.emplace_back(choice, product);
    return product;
  }

  void replace(GatherOp pick, DotOp dot) {
    TensorBuilder builder(dot.getLoc(), pick);
    auto pickFrom = [&](Value tensor) -> Value {
      return GatherOp::create(builder, shapeOf(pick), tensor, pick.getSubscripts());
    };
    Selection selection(symbols, [&](Value viewed, const TensorElement &source) -> Value {
      if (source.tensor != dot)
        return pickFrom(viewed);
      Columns columns = *matchColumns(source, shapeOf(pick)[0]);
      GroupedProduct product = describeGroups(builder, pick);
      product.stride = columns.stride;
      auto ofAllGroups = [&](Value matrix) -> Value {
        Dims shape{shapeOf(matrix)[0], (product.count - 1) * columns.stride + shapeOf(pick)[1]};
        return SliceOp::create(builder, typeOf(matrix).withShape(shape), matrix,
                               Dims{0, columns.first}, Extents{1, columns.step});
      };
      product.right = ofAllGroups(dot.getRhs());
      // The planner needs all that a product reads in front of it.
      std::optional<QuantizedProduct> codes;
      if (quantized.contains(dot)) {
        codes = quantized.at(dot);
        for (Value *matrix : {&codes->right.codes, &codes->right.scales, &codes->right.zeros})
          *matrix = *matrix ? ofAllGroups(*matrix) : nullptr;
        for (Value &scales : codes->sumScales)
          scales = pickFrom(Ingredient{scales, peelViews(viewed).views}.create(builder, 0));
      }
      Value first = builder.sliceAxis(product.right, 1, 0, shapeOf(pick)[1]);
      auto own = DotOp::create(builder, typeOf(dot).withShape(shapeOf(pick)), dot.getLhs(), first);
      grouped[own] = product;
      if (codes)
        quantized[own] = *codes;
      return own;
    });
    selection.passThroughMapsAfter(dot);
    Value selected = selection.apply(builder, pick.getSource());
    pick.replaceAllUsesWith(selected);
    for (QuantizedProduct &later : llvm::make_second_range(quantized))
      if (later.left == pick)
        later.left = selected;
  }

  /// Other dead ops must stay, since the plan names some of them.
  static void eraseWithUsers(Operation *op) {
    while (!op->use_empty())
      eraseWithUsers(*op->user_begin());
    op->erase();
  }

  const Ranges &symbols;
  QuantizedProducts &quantized;
  SmallVector<std::pair<TensorElement, GroupedProduct>, 0> resolved;
};

} // namespace

GroupedProducts findGroupedProducts(Block &body, const Ranges &ranges, const Attentions &attentions,
                                    QuantizedProducts &quantized) {
  Grouper grouper(ranges, quantized);
  for (DotOp dot : llvm::to_vector(body.getOps<DotOp>()))
    if (rankOf(dot) == 2 && shapeOf(dot)[1].getConstant().value_or(INT64_MAX) <= INT32_MAX &&
        !attentions.byOutput.contains(dot))
      grouper.visit(dot);
  return std::move(grouper.grouped);
}

} // namespace warpsmith::graph
