#include "passes/schedules/Placement.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

Placement TilePlace::placement(const Layout &layout, Point origin) const {
  Placement placed{layout, batch, m + origin.row, n + origin.column};
  Dim row = placed.rows.first + Indices::row();
  if (packed > 1)
    placed.coordinates.back() += mod(row, packed);
  placed.coordinates.append({floorDiv(row, packed), placed.columns.first + Indices::column()});
  return placed;
}

Dim Placement::withUniformQuotients(const Dim &placed) const {
  if (!findsUniformQuotients)
    return placed;
  return placed.substitute([&](const Atom &atom) -> std::optional<Dim> {
    if (atom.kind != Atom::Kind::FloorDiv)
      return std::nullopt;
    for (Axis axis : {Axis::Row, Axis::Column}) {
      Dim first = atom.lhs - (axis == Axis::Row ? Indices::row() : Indices::column());
      if (!first.dependsOn(Indices::rowCoordinate) && !first.dependsOn(Indices::columnCoordinate) &&
          layout.shape()[axis] <= std::gcd(first.knownDivisor(), atom.rhs.knownDivisor()))
        return floorDiv(first, atom.rhs);
    }
    return std::nullopt;
  });
}

Value Placement::isInside(KernelBuilder &kernel, Axis axis) const {
  const Span &span = axis == Axis::Row ? rows : columns;
  int size = layout.shape()[axis];
  Dim present = min(span.extent - span.first, size);
  if (!span.mayOverhang || present == size)
    return {};
  Value place = kernel.indices.i32(axis == Axis::Row ? Indices::row() : Indices::column());
  return arith::CmpIOp::create(kernel, arith::CmpIPredicate::slt, place,
                               kernel.indices.i32(present));
}

int64_t knownDivisorOf(Value offset, int64_t widest, const Assumptions &assumed) {
  APInt constant;
  if (matchPattern(offset, m_ConstantInt(&constant)))
    return std::gcd(constant.getSExtValue() % widest, widest);
  if (auto index = offset.getDefiningOp<graph::IndexOp>())
    return std::gcd(assumed.refine(index.getValue()).knownDivisor(), widest);
  if (auto sum = offset.getDefiningOp<arith::AddIOp>())
    return std::min(knownDivisorOf(sum.getLhs(), widest, assumed),
                    knownDivisorOf(sum.getRhs(), widest, assumed));
  if (auto product = offset.getDefiningOp<arith::MulIOp>())
    return std::min(widest, knownDivisorOf(product.getLhs(), widest, assumed) *
                                knownDivisorOf(product.getRhs(), widest, assumed));
  return 1;
}

static bool formsVectors(const graph::Address &address, int width) {
  auto at = [&](const Dim &expression, int place) {
    return expression.substituteCoordinate(Indices::columnCoordinate,
                                           Indices::column() * width + place);
  };
  Dim first = at(address.offset, 0);
  if (first.knownDivisor() % width ||
      (address.extra && knownDivisorOf(address.extra, width) < width))
    return false;
  for (int place = 1; place < width; ++place) {
    // A guard and its floor have the same sign, and equal floors can be proved.
    auto agrees = [&](const Dim &guard) {
      return floorDiv(at(guard, place), width) == floorDiv(at(guard, 0), width);
    };
    if (at(address.offset, place) != first + place || !llvm::all_of(address.guards, agrees))
      return false;
  }
  return true;
}

int Placement::widestVector(const graph::Address &address, int widest) const {
  int width = std::gcd(widest, layout.runLength(Axis::Column));
  if (columns.mayOverhang)
    width = std::gcd(width, (columns.extent - columns.first).knownDivisor());
  while (width > 1 && !formsVectors(address, width))
    width /= 2;
  return width;
}

} // namespace warpsmith::schedules
