// `--graph-simplify`: offers each op, in order, to the rewrites of Rewrites.h.

#include "dialects/graph/Constants.h"
#include "passes/graph/Passes.h"
#include "passes/graph/simplify/Rewrites.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SIMPLIFY
#include "passes/graph/Passes.h.inc"

namespace {

std::optional<Scalar> getSplat(ConstantOp constant) {
  Type type = constant.getType().getElementType();
  size_t size = getStorageBits(type) / 8;
  if (!hasData(constant) || size == 0 || constant.getValue().empty())
    return std::nullopt;
  ArrayRef<char> bytes = getBytes(constant);
  if (bytes.drop_front(size) != bytes.drop_back(size))
    return std::nullopt;
  return loadScalar(type, bytes, 0);
}

class Simplifier {
public:
  explicit Simplifier(func::FuncOp model) : facts(model) {}

  /// Replaced ops stay, unused, so that nothing that was noted about a value ever dangles.
  void run(Block &body) {
    for (auto next = body.begin(); next != body.end();) {
      Operation *op = &*next, *previous = op->getPrevNode();
      if (isPrimitive(op) && !replaced.contains(op)) {
        TensorBuilder builder(op->getLoc(), op);
        if (Value replacement = rewrite(builder, op)) {
          op->getResult(0).replaceAllUsesWith(replacement);
          replaced.insert(op);
          next = previous ? std::next(previous->getIterator()) : body.begin();
          continue;
        }
        noteSplat(op);
      }
      ++next;
    }
  }

private:
  Value rewrite(TensorBuilder &builder, Operation *op) {
    Value replacement = TypeSwitch<Operation *, Value>(op)
                            .Case([&](ConstantOp constant) -> Value {
                              if (!hasData(constant) || getStorageBits(elementTypeOf(constant)) < 8)
                                return nullptr;
                              Value mask = recoverMask(builder, constant);
                              return mask ? mask : weights.share(builder, constant);
                            })
                            .Case([&](MapOp map) {
                              return simplifyMap(builder, map, splats, folder.readsInputs(map));
                            })
                            .Default([&](auto) { return simplifyView(builder, op, facts); });
    return replacement ? replacement : folder.fold(builder, op, facts);
  }

  void noteSplat(Operation *op) {
    std::optional<Scalar> splat;
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      splat = getSplat(constant);
    } else if (auto map = dyn_cast<MapOp>(op)) {
      if (auto fill = map.getYielded().getDefiningOp<arith::ConstantOp>())
        splat = roundTo(elementTypeOf(map), toScalar(fill.getValue()));
    } else if (isView(op) && splats.contains(op->getOperand(0))) {
      splat = splats.at(op->getOperand(0));
    }
    if (splat)
      splats[op->getResult(0)] = *splat;
  }

  Facts facts;
  Splats splats;
  WeightPool weights;
  ConstantFolder folder;
  DenseSet<Operation *> replaced;
};

/// MLIR's own hash leaves out the body, so that all the maps of one tensor would collide.
size_t hashWithBody(Operation *op) {
  using Equivalence = OperationEquivalence;
  llvm::hash_code hash(0);
  op->walk([&](Operation *part) {
    auto hashOperand = part == op ? Equivalence::directHashValue : Equivalence::ignoreHashValue;
    hash = llvm::hash_combine(hash, Equivalence::computeHash(part, hashOperand,
                                                             Equivalence::ignoreHashValue,
                                                             Equivalence::IgnoreLocations));
  });
  return hash;
}

void mergeEqualOps(func::FuncOp model) {
  eraseDeadOps(model.front());
  IRRewriter rewriter(model.getContext());
  std::unordered_multimap<size_t, Operation *> kept;
  for (Operation &op : llvm::make_early_inc_range(model.front().without_terminator())) {
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, &op);
    if (!isMemoryEffectFree(&op))
      continue;
    size_t hash = hashWithBody(&op);
    auto alike = llvm::make_second_range(llvm::make_range(kept.equal_range(hash)));
    auto equal = llvm::find_if(alike, [&](Operation *earlier) {
      return OperationEquivalence::isEquivalentTo(earlier, &op,
                                                  OperationEquivalence::IgnoreLocations);
    });
    if (equal == alike.end())
      kept.emplace(hash, &op);
    else
      rewriter.replaceOp(&op, *equal);
  }
}

struct Simplify : impl::SimplifyBase<Simplify> {
  void runOnOperation() override {
    func::FuncOp model = getOperation();
    if (model.isExternal())
      return;
    mergeEqualOps(model);
    Simplifier(model).run(model.front());
    mergeEqualOps(model);
  }
};

} // namespace

bool Facts::provablyAtMost(const Dim &a, const Dim &b) const {
  return ranges.provablyLessOrEqual(a, b) || llvm::any_of(requirements, [&](RequireAttr known) {
           return ranges.provablyLessOrEqual(a - b, known.getLhs() - known.getRhs());
         });
}

} // namespace warpsmith::graph
