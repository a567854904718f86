// `--graph-set-precision`. Element types only say how tensors are stored, so the pass chooses the
// tensors that are safe to store narrow and leaves all arithmetic as it is.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Decisions.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/Passes.h"
#include "passes/graph/numerics/KeepRules.h"
#include "passes/graph/numerics/Magnitudes.h"
#include "passes/graph/numerics/Rescale.h"
#include "passes/graph/numerics/TensorRoles.h"
#include "passes/graph/rewrite/IndexMaps.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SETPRECISION
#include "passes/graph/Passes.h.inc"

namespace {

/// A table smaller than this saves nothing worth a rounding.
constexpr int64_t minTableElements = 1 << 14;

/// A constant that enlarges a product's result this much also enlarges what f16 lost below its
/// range.
constexpr double leastAmplification = 0x1p12;

bool addsTwoTensors(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getInputs().size() == 2 &&
         llvm::all_of(map.getBody()->without_terminator(), llvm::IsaPred<arith::AddFOp>);
}

class Narrower {
public:
  Narrower(func::FuncOp model, Type narrowType, ArrayRef<std::string> keeps)
      : model(model), narrowType(narrowType), keeps(keeps), roles(model), magnitudes(model),
        builder(model.getContext()) {}

  LogicalResult run() {
    chooseProducts();
    markNarrowNodes();
    if (narrowType.isF16())
      rescaleSmallFactors();
    chooseTensors();
    builder.setInsertionPointToStart(&model.front());
    SmallVector<Operation *> ops = llvm::to_vector(llvm::make_pointer_range(model.front()));
    for (Value input : model.getArguments())
      if (chosen.contains(input))
        narrowOf[input] = createCopy(builder, input, narrowType);
    for (Operation *op : ops) {
      if (products.contains(op))
        op->setOperands({narrowOf.at(op->getOperand(0)), narrowOf.at(op->getOperand(1))});
      builder.setInsertionPointAfter(op);
      if (!isPrimitive(op)) {
        for (Value result : op->getResults())
          if (chosen.contains(result))
            narrowOf[result] = createCopy(builder, result, narrowType);
      } else if (chosen.contains(op->getResult(0))) {
        narrow(op);
      }
    }
    eraseDeadOps(model.front());
    return failure(overflowed);
  }

private:
  void chooseProducts() {
    SmallVector<Location> named, ofPositions, ofTinyFactors;
    DenseSet<Value> amplified = findFloatsBehind(
        model.front(), [&](Operation &op) { return narrowType.isF16() && amplifies(op); });
    bool readsCache = false;
    for (DotOp dot : model.getOps<DotOp>()) {
      if (!isF32MatrixProduct(dot))
        continue;
      if (std::optional<KeepRule> rule = findKeepRule(keeps, dot); rule && !rule->format)
        named.push_back(dot.getLoc());
      else if (!roles.isNarrowable(dot))
        ofPositions.push_back(dot.getLoc());
      // Caches are outputs, so they stay f32, and each run would convert all their positions.
      else if (roles.attendsToCache(dot))
        readsCache = true;
      else if (amplified.contains(dot) ||
               llvm::any_of(dot.getOperands(), [&](Value x) { return isTooSmall(x); }))
        ofTinyFactors.push_back(dot.getLoc());
      else
        products.insert(dot);
    }
    reportKept(named, "--keep names it");
    reportKept(ofPositions, "it multiplies positions or counts, which 16 bits would round");
    reportKept(ofTinyFactors, "its factors may be too small for f16; --precision bf16 takes them");
    // tf32 would round positions above 2048, or the other factors that were just spared.
    if (readsCache && named.empty() && ofPositions.empty() && ofTinyFactors.empty())
      model->setAttr(tf32CachesAttr, builder.getUnitAttr());
  }

  void reportKept(ArrayRef<Location> nodes, StringRef why) {
    if (nodes.empty())
      return;
    std::string others = nodes.size() > 1 ? fmt::format(", like {} more", nodes.size() - 1) : "";
    emitRemark(nodes.front()) << fmt::format("the product in {} stays f32{}: {}",
                                             describeNodes(nodes.front()), others, why.str());
  }

  /// Null unless the tensor is a view of an f32 constant that has its data.
  static ConstantOp getWeights(Value tensor) {
    auto weights = skipViews(tensor).getDefiningOp<ConstantOp>();
    return weights && elementTypeOf(weights).isF32() && hasData(weights) ? weights : nullptr;
  }

  bool isTooSmall(Value tensor) {
    ConstantOp weights = getWeights(tensor);
    double size = weights ? magnitudes.measure(weights).rootMeanSquare : 0;
    return narrowType.isF16() && 0 < size && size < leastNormalF16;
  }

  /// Null unless the scalar, in a map, is an element of an f32 constant that has its data.
  static ConstantOp getWeightsOfElement(Value scalar) {
    auto element = dyn_cast<BlockArgument>(scalar);
    return element
               ? getWeights(element.getOwner()->getParentOp()->getOperand(element.getArgNumber()))
               : nullptr;
  }

  bool amplifies(Operation &op) {
    auto measure = [&](Value scalar) {
      if (auto known = scalar.getDefiningOp<arith::ConstantFloatOp>()) {
        double size = std::abs(known.value().convertToDouble());
        return Magnitude{size, size, size};
      }
      ConstantOp weights = getWeightsOfElement(scalar);
      return weights ? magnitudes.measure(weights) : Magnitude{};
    };
    if (isa<arith::DivFOp>(op))
      return measure(op.getOperand(1)).leastNonzero * leastAmplification <= 1;
    return isa<arith::MulFOp>(op) && llvm::any_of(op.getOperands(), [&](Value factor) {
             return measure(factor).largest >= leastAmplification;
           });
  }

  bool isTooLarge(ConstantOp weights) {
    return std::isinf(roundTo(narrowType, ofReal(magnitudes.measure(weights).largest)).real);
  }

  /// Lists the nodes that had 16 bits already. An overflow there is not caused by this pass.
  void markNarrowNodes() {
    SetVector<Attribute> nodes;
    for (Operation &op : model.front())
      if (isPrimitive(&op) && !isa<ConstantOp>(op) && elementTypeOf(op.getResult(0)).isFloat(16))
        nodes.insert(LocationAttr(op.getLoc()));
    model->setAttr(narrowedAttr, builder.getArrayAttr(nodes.getArrayRef()));
  }

  /// In an exponent, such as an attention's score, only the absolute error counts.
  void rescaleSmallFactors() {
    DenseSet<Value> exponents =
        findFloatsBehind(model.front(), [](Operation &op) { return isa<math::ExpOp>(op); });
    SmallVector<OpOperand *> small;
    for (DotOp dot : model.getOps<DotOp>()) {
      bool isScore = exponents.contains(dot) && multipliesActivations(dot);
      for (OpOperand &factor : dot->getOpOperands())
        if (products.contains(dot) && !isScore &&
            !skipViews(factor.get()).getDefiningOp<ConstantOp>() &&
            magnitudes.typicalOf(factor.get()) < leastNormalF16)
          small.push_back(&factor);
    }
    for (OpOperand *factor : small) {
      rescaleFactor(cast<DotOp>(factor->getOwner()), *factor);
      rescaled.insert(factor->get());
    }
  }

  bool multipliesActivations(Operation *dot) const {
    return llvm::all_of(dot->getOperands(), [&](Value x) { return roles.isActivation(x); });
  }

  /// Works back from the factors of products to the ops that compute them.
  void chooseTensors() {
    keptWide = findFloatsBehind(model.front(), isDecision);
    DenseSet<Value> outputs, reachProducts, attended, factors;
    for (Operation *product : products)
      for (Value factor : product->getOperands())
        factors.insert(skipViews(factor));
    outputs.insert_range(model.front().getTerminator()->getOperands());
    for (Operation &op : llvm::reverse(model.front())) {
      if (!isPrimitive(&op))
        continue;
      Value result = op.getResult(0);
      if (products.contains(&op)) {
        chosen.insert_range(op.getOperands());
        if (multipliesActivations(&op))
          attended.insert_range(op.getOperands());
      }
      if (products.contains(&op) || reachProducts.contains(result))
        reachProducts.insert_range(op.getOperands());
      if (outputs.contains(result)) {
        outputs.insert_range(getMovedOperands(&op));
        keptWide.insert(result);
      }
      if (llvm::all_of(result.getUses(), [&](OpOperand &use) { return toleratesRounding(use); }))
        tolerated.insert(result);
      // A table that is a factor too is stored once, for both uses.
      bool isLookup = reachProducts.contains(result) && isTableLookup(&op);
      if (!tolerated.contains(result) &&
          !(isLookup && factors.contains(skipViews(op.getOperand(0)))))
        keptWide.insert(result);
      if (keptWide.contains(result))
        continue;
      if (isLookup)
        chosen.insert(result);
      if (!chosen.contains(result))
        continue;
      // Q, K and V are one product only if they are stored alike, ahead of their scales and
      // rotations.
      SmallVector<Value> sources(getMovedOperands(&op));
      if (auto map = dyn_cast<MapOp>(op);
          map && isLinear(map) && attended.contains(result) && !rescaled.contains(result))
        for (Value input : map.getInputs())
          if (roles.isProjection(input) && elementTypeOf(input).isF32()) {
            sources.push_back(input);
            scalings.insert(map);
          }
      chosen.insert_range(sources);
      if (attended.contains(result))
        attended.insert_range(sources);
    }
  }

  /// Whether the reader loses no more by a rounded operand than a product does. A logarithm, say,
  /// would turn a probability that was rounded to 0 into an infinity.
  bool toleratesRounding(OpOperand &use) const {
    Operation *reader = use.getOwner();
    if (llvm::is_contained(getMovedOperands(reader), use.get()))
      return tolerated.contains(reader->getResult(0));
    return products.contains(reader) || scalings.contains(reader) || addsTwoTensors(reader);
  }

  bool isTableLookup(Operation *op) {
    ConstantOp table = isa<GatherOp>(op) ? getWeights(op->getOperand(0)) : nullptr;
    return table && table.getValue().getNumElements() >= minTableElements && !isTooLarge(table) &&
           !isTooSmall(table);
  }

  Value narrowConstant(ConstantOp constant) {
    if (!hasData(constant))
      return createCopy(builder, constant, narrowType);
    if (isTooLarge(constant)) {
      emitError(constant.getLoc())
          << fmt::format("{} holds {:g}, which overflows ",
                         constant.getName() ? fmt::format("weight '{}'", constant.getName()->str())
                                            : "a weight from " + describeNodes(constant.getLoc()),
                         magnitudes.measure(constant).largest)
          << narrowType << "; use --precision " << (narrowType.isF16() ? "bf16 or tf32" : "tf32");
      overflowed = true;
      return createCopy(builder, constant, narrowType);
    }
    ConstantOp narrow = transformConstants(builder, constant.getLoc(),
                                           constant.getType().withElementType(narrowType), constant,
                                           [](ArrayRef<Array> pieces) { return pieces.front(); });
    narrow.setNameAttr(constant.getNameAttr());
    return narrow;
  }

  void narrow(Operation *op) {
    Value wide = op->getResult(0);
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      narrowOf[wide] = narrowConstant(constant);
      return;
    }
    if (keptWide.contains(wide) || isa<ScatterOp, ScanOp>(op)) {
      narrowOf[wide] = createCopy(builder, wide, narrowType);
      return;
    }
    Operation *clone = builder.clone(*op);
    Value result = narrowOf[wide] = clone->getResult(0);
    result.setType(typeOf(wide).withElementType(narrowType));
    for (auto [index, operand] : llvm::enumerate(getMovedOperands(op)))
      clone->setOperand(index, narrowOf.at(operand));
    // Maps take any storage type. Other users get a widened copy, which fusion inlines.
    Value widened = createCopy(builder, result, elementTypeOf(wide));
    narrowOf[widened] = result;
    wide.replaceUsesWithIf(result, [](OpOperand &use) { return isa<MapOp>(use.getOwner()); });
    wide.replaceAllUsesWith(widened);
  }

  func::FuncOp model;
  Type narrowType;
  ArrayRef<std::string> keeps;
  TensorRoles roles;
  Magnitudes magnitudes;
  OpBuilder builder;
  /// Scalings are the biases, scales and rotations between a projection and an attention.
  DenseSet<Operation *> products, scalings;
  DenseSet<Value> chosen, rescaled, tolerated;
  /// The model's outputs, what its decisions depend on, and what a reader needs unrounded. A
  /// product that needs one of these gets a narrow copy.
  DenseSet<Value> keptWide;
  DenseMap<Value, Value> narrowOf;
  bool overflowed = false;
};

struct SetPrecision : impl::SetPrecisionBase<SetPrecision> {
  using SetPrecisionBase::SetPrecisionBase;

  void runOnOperation() override {
    func::FuncOp model = getOperation();
    if (model.isExternal())
      return;
    Builder builder(&getContext());
    if (llvm::none_of(model.getOps<DotOp>(), isF32MatrixProduct)) {
      if (!model.isPrivate() && model.getOps<LoopOp>().empty())
        emitRemark(builder.getUnknownLoc(),
                   "--precision changes nothing: the model has no f32 product");
      return;
    }
    if (precision == Precision::TF32)
      return model->setAttr(tf32Attr, builder.getUnitAttr());
    Type type = precision == Precision::F16 ? builder.getF16Type() : builder.getBF16Type();
    if (failed(Narrower(model, type, *keeps).run()))
      signalPassFailure();
  }
};

} // namespace

bool hasF32Products(func::FuncOp model) {
  if (model.isExternal())
    return false;
  TensorRoles roles(model);
  return llvm::any_of(model.front(), [&](Operation &op) { return roles.isNarrowable(&op); });
}

} // namespace warpsmith::graph
