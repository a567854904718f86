#include "passes/graph/norms/ImageRows.h"

#include "dialects/graph/Caches.h"
#include "passes/graph/rewrite/Accesses.h"

using namespace mlir;

namespace warpsmith::graph {

/// Whether all reductions of the op are sums of one element, or of its squared distances.
static bool matchSums(ImageRows &rows) {
  RowUniformity uniformity(rows.op);
  for (RowReduceOp reduce : rows.op.getBody()->getOps<RowReduceOp>()) {
    ImageRows::Sum &sum = rows.sums.emplace_back(reduce);
    Value element = reduce.getValue();
    if (auto square = element.getDefiningOp<arith::MulFOp>();
        square && square.getLhs() == square.getRhs()) {
      sum.isOfSquares = true;
      element = square.getLhs();
      if (auto distance = element.getDefiningOp<arith::SubFOp>();
          distance && element != rows.element && uniformity.isRowUniform(distance.getRhs()))
        std::tie(element, sum.centre) = std::pair(distance.getLhs(), distance.getRhs());
    }
    if (reduce.getKind() != ReduceKind::Sum || !element.getType().isF32() ||
        (rows.element && element != rows.element))
      return false;
    rows.element = element;
  }
  return rows.element && llvm::none_of(findOpsBehind(rows.element.getDefiningOp()),
                                       llvm::IsaPred<RowReduceOp, CheckOp>);
}

/// Whether `load` finds the groups of channels side by side along `axis`. Fills in the shape.
static bool matchShape(ImageRows &rows, LoadOp load, unsigned axis, const Ranges &symbols) {
  ArrayRef<Dim> domain = rows.op.getDomain();
  int64_t size = load.getOffset().strideAlong(axis).value_or(0).getConstant().value_or(0);
  std::optional<Dim> pixels = size > 0 ? domain.back().divideExactly(size) : std::nullopt;
  if (!pixels || *pixels == 1 || !domain[axis].isConstant())
    return false;
  Dims images(domain.drop_back());
  images[axis] = 1;
  rows.images = product(images);
  rows.pixels = *pixels;
  rows.channels = size * domain[axis].constantTerm();
  rows.groupSize = size;
  rows.groupAxis = axis;
  rows.elementBytes =
      llvm::divideCeil(load.getTensorType().getElementType().getIntOrFloatBitWidth(), 8);
  rows.ranges = symbols.withDomain(rows.shape());

  Dim pixel = Dim::coordinate(ImageRows::Pixel), inGroup = Dim::coordinate(ImageRows::Channel + 1);
  rows.point = delinearize(Dim::coordinate(ImageRows::Image), images, rows.ranges);
  rows.point[axis] = Dim::coordinate(ImageRows::Channel);
  rows.point.emplace_back();
  for (bool isByChannel : {false, true}) {
    rows.isByChannel = isByChannel;
    rows.point.back() = isByChannel ? inGroup * *pixels + pixel : pixel * size + inGroup;
    Dim offset = rows.place(load.getOffset());
    if (offset.strideAlong(ImageRows::Channel) == 1 && offset.dependsOn(ImageRows::Pixel))
      return true;
  }
  return false;
}

std::optional<ImageRows> ImageRows::match(RowsOp op, const Ranges &symbols) {
  ImageRows rows{op};
  if (op.getInPlace() || op->hasAttr(appendsAttr) || !matchSums(rows))
    return std::nullopt;
  for (Operation *scalar : findOpsBehind(rows.element.getDefiningOp()))
    if (auto load = dyn_cast<LoadOp>(scalar))
      for (unsigned axis = 0; axis + 1 < op.getDomain().size(); ++axis)
        if (matchShape(rows, load, axis, symbols))
          return rows;
  return std::nullopt;
}

Dim ImageRows::place(const Dim &expression) const {
  // Under a guard, a divisor is kept from being zero. The images have pixels wherever a row has
  // any.
  auto unclamp = [&](const Atom &atom) -> std::optional<Dim> {
    const Atom *clamp = atom.kind == Atom::Kind::FloorDiv ? atom.rhs.getAtom() : nullptr;
    if (!clamp || clamp->kind != Atom::Kind::Max || !atom.lhs.dependsOn(point.size() - 1))
      return std::nullopt;
    const Dim &extent = clamp->lhs == 1 ? clamp->rhs : clamp->lhs;
    bool isOccupied = atom.rhs == max(extent, 1) && pixels.divideExactly(extent) &&
                      ranges.provablyNonNegative(extent);
    return isOccupied ? std::optional(floorDiv(atom.lhs, extent)) : std::nullopt;
  };
  // The divisions by a group's size cancel only while the place in it is a coordinate.
  Ranges inGroups = ranges.withDomain({images, pixels, channels / groupSize, groupSize});
  Dim channel = Dim::coordinate(Channel);
  Dims split{Dim::coordinate(Image), Dim::coordinate(Pixel), floorDiv(channel, groupSize),
             mod(channel, groupSize)};
  return substitution(split, ranges)(substitution(point, inGroups)(expression.substitute(unclamp)));
}

Dims ImageRows::pointInRow() const {
  Dims extents(op.getDomain().drop_back());
  extents[groupAxis] = 1;
  Dim inRow = Dim::coordinate(extents.size());
  return {rowMajor(extents), floorDiv(inRow, groupSize),
          groupSize * Dim::coordinate(groupAxis) + mod(inRow, groupSize)};
}

Draft ImageRows::startDraft(ArrayRef<Dim> domain) const {
  Draft draft(op.getLoc(), domain);
  draft.operands = op.getInputs();
  return draft;
}

} // namespace warpsmith::graph
