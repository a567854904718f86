// Chooses the coordinates of an op-kind: as few as possible, as long as no division comes of it.

#include "dialects/graph/Moments.h"
#include "passes/graph/rewrite/Draft.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

class DomainSimplifier {
public:
  DomainSimplifier(Draft &draft, const Ranges &symbols)
      : draft(draft), symbols(symbols), fixed(draft.factors.empty() ? usesRows(draft) : 2) {}

  void run() {
    while (splitOnce()) {
    }
    for (size_t axis = freeCount(); axis-- > 0;)
      if (draft.domain[axis] == 1 && draft.domain.size() > 1)
        replaceAxes(axis, 1, {}, {0});
    // Folding would move the pieces whose moments are stored.
    bool mayFold = draft.isProduct() && getMomentStores(*draft.body).empty();
    while (mayFold && freeCount() > 0 && foldIntoRows(freeCount() - 1)) {
    }
    for (size_t axis = freeCount(); axis-- > 1;)
      if (isMergeable(axis - 1))
        replaceAxes(axis - 1, 2, {draft.domain[axis - 1] * draft.domain[axis]},
                    {0, Dim::coordinate(axis - 1)});
  }

private:
  /// Whether the op reduces, scans or stores by row, so that its last coordinate must stay.
  static bool usesRows(const Draft &draft) {
    auto isPerRow = [&](StoreOp store) {
      return !store.getOffset().dependsOn(draft.domain.size() - 1);
    };
    return llvm::any_of(*draft.body, llvm::IsaPred<RowReduceOp, RowScanOp>) ||
           (!draft.inPlace && draft.domain.back() != 1 &&
            llvm::any_of(draft.body->getOps<StoreOp>(), isPerRow));
  }

  size_t freeCount() const { return draft.domain.size() - fixed; }

  SmallVector<Dim *> batchOffsets() const {
    SmallVector<Dim *> offsets;
    for (Draft::Matrix &matrix : draft.factors)
      offsets.push_back(&matrix.offset);
    if (draft.attention && draft.attention->valid)
      offsets.push_back(&draft.attention->valid->offset);
    return offsets;
  }

  WindowAttr getWindow() const { return draft.isProduct() ? draft.factors[0].window : nullptr; }

  Dims expressions() const {
    Dims all;
    if (WindowAttr window = getWindow())
      for (WindowAxisAttr axis : window.getAxes())
        all.push_back(axis.getBefore());
    for (const Dim *offset : batchOffsets())
      all.push_back(*offset);
    for (Block *block : draft.blocks())
      for (Operation &op : *block)
        llvm::append_range(all, getExpressions(&op));
    return all;
  }

  /// Puts `extents` in the place of `count` axes, whose coordinates become `values`.
  void replaceAxes(size_t first, size_t count, ArrayRef<Dim> extents, ArrayRef<Dim> values) {
    Dims old;
    for (size_t axis = 0; axis < draft.domain.size(); ++axis) {
      if (axis < first || axis >= first + count)
        old.push_back(Dim::coordinate(axis < first ? axis : axis + extents.size() - count));
      else
        old.push_back(values[axis - first]);
    }
    auto *gap =
        draft.domain.erase(draft.domain.begin() + first, draft.domain.begin() + first + count);
    draft.domain.insert(gap, extents.begin(), extents.end());

    Ranges ranges = symbols.withDomain(draft.domain);
    auto rewrite = substitution(old, ranges);
    rewriteExpressions(*draft.body, rewrite);
    for (Dim *offset : batchOffsets())
      *offset = rewrite(*offset);
    if (WindowAttr window = getWindow()) {
      AttrTypeReplacer replacer;
      addDimReplacements(replacer, rewrite);
      draft.factors.front().window = cast<WindowAttr>(replacer.replace(window));
    }
    if (draft.prologue) {
      ranges = symbols.withDomain(draft.innerDomain());
      rewriteExpressions(*draft.prologue, rewrite);
    }
  }

  /// The two extents that a coordinate falls into if `atom` divides it evenly.
  std::optional<Dims> findSplit(const Atom &atom) const {
    // Shorter rows would be too short for vector accesses.
    constexpr int64_t shortestRow = 8;
    const Atom *dividend = atom.kind == Atom::Kind::FloorDiv ? atom.lhs.getAtom() : nullptr;
    if (!dividend || dividend->kind != Atom::Kind::Coordinate || dividend->index >= freeCount())
      return std::nullopt;
    std::optional<Dim> outer = draft.domain[dividend->index].divideExactly(atom.rhs);
    bool isRow = dividend->index + 1 == draft.domain.size();
    if (!outer || *outer == 0 || *outer == 1 || !symbols.provablyNonNegative(*outer) ||
        (isRow && atom.rhs.getConstant().value_or(shortestRow) < shortestRow))
      return std::nullopt;
    return Dims{*outer, atom.rhs};
  }

  bool splitOnce() {
    std::optional<Dims> extents;
    unsigned axis = 0;
    for (const Dim &expression : expressions())
      expression.walk([&](const Atom &atom) {
        if (!extents && (extents = findSplit(atom)))
          axis = atom.lhs.getAtom()->index;
      });
    if (extents)
      replaceAxes(axis, 1, *extents,
                  {Dim::coordinate(axis) * extents->back() + Dim::coordinate(axis + 1)});
    return extents.has_value();
  }

  /// Whether an expression sees `axis` and the next only through their row-major position.
  bool isLinearIn(const Dim &expression, size_t axis) const {
    Dim position = Dim::coordinate(axis) * draft.domain[axis + 1] + Dim::coordinate(axis + 1);
    Dim merged = expression.substituteCoordinate(axis, 0).substituteCoordinate(axis + 1, position);
    return draft.domain[axis + 1] == 1 || merged == expression;
  }

  bool isMergeable(size_t axis) const {
    return llvm::all_of(expressions(), [&](const Dim &dim) { return isLinearIn(dim, axis); });
  }

  /// Folds the last batch axis into M, if A runs on evenly and the right factors stay put. That is
  /// worth divisions in the stores only if it can leave a single large product.
  bool foldIntoRows(size_t axis) {
    Draft::Matrix &a = draft.factors.front();
    auto right = ArrayRef(draft.factors).drop_front();
    Dim rows = draft.domain[axis + 1];
    std::optional<Dim> stride = a.offset.strideAlong(axis);
    if (a.window || !stride || stride->hasCoordinates() || *stride == 0 ||
        llvm::any_of(right, [&](const Strided &b) { return b.offset.dependsOn(axis); }))
      return false;
    bool takesStride = rows == 1 && a.columnStride == 1 && symbols.provablyNonNegative(*stride);
    if (!takesStride && *stride != rows * a.rowStride)
      return false;
    if (llvm::any_of(right, [](const Strided &b) { return b.offset.hasCoordinates(); }) &&
        !llvm::all_of(draft.body->getOps<StoreOp>(),
                      [&](StoreOp store) { return isLinearIn(store.getOffset(), axis); }))
      return false;

    if (takesStride)
      a.rowStride = *stride;
    a.offset = a.offset.substituteCoordinate(axis, 0);
    Dim m = Dim::coordinate(axis);
    replaceAxes(axis, 2, {draft.domain[axis] * rows}, {floorDiv(m, rows), mod(m, rows)});
    return true;
  }

  Draft &draft;
  const Ranges &symbols;
  /// How many of the last coordinates must stay as they are.
  size_t fixed;
};

} // namespace

OpKind simplifyDomain(OpKind op, const Ranges &ranges) {
  if (!Draft::canHold(op))
    return op;
  // Guards and spans are worked out for the coordinates as they are.
  if (auto attention = dyn_cast<AttentionOp>(*op))
    if (attention.getWhere() || attention.getSpans())
      return op;
  Draft draft(op);
  DomainSimplifier(draft, ranges).run();
  return std::move(draft).replace(op);
}

} // namespace warpsmith::graph
