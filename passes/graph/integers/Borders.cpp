#include "passes/graph/integers/Borders.h"

using namespace mlir;

namespace warpsmith::graph {

Borders::Borders(UnfoldOp windows, const Ranges &ranges) : windows(windows) {
  if (!windows)
    return;
  for (auto [taps, dilation, before, after] : llvm::zip_equal(
           windows.getTaps(), windows.getDilations(), windows.getBefore(), windows.getAfter()))
    for (const Dim &padding : {before, after}) {
      int64_t most = llvm::divideCeilSigned(ranges.bounds(padding).hi, dilation);
      losses.push_back(1 + std::clamp<int64_t>(most, 0, taps.constantTerm()));
    }
}

int64_t Borders::countKinds() const {
  return product(toDims(losses)).getConstant().value_or(INT64_MAX);
}

int64_t Borders::countTaps() const {
  return countKinds() == 1 ? 1 : product(windows.getTaps()).getConstant().value_or(INT64_MAX);
}

Value Borders::createMasks(TensorBuilder &builder) const {
  Array masks{builder.getI16Type(), {countKinds(), countTaps()}, {}};
  Extents taps = evaluateShape(windows.getTaps(), {});
  forEachCoordinate(losses, [&](ArrayRef<int64_t> lost) {
    forEachCoordinate(taps, [&](ArrayRef<int64_t> tap) {
      masks.elements.push_back(ofInteger(llvm::all_of(llvm::seq(taps.size()), [&](size_t axis) {
        return lost[2 * axis] <= tap[axis] && tap[axis] < taps[axis] - lost[2 * axis + 1];
      })));
    });
  });
  return masks.toConstant(builder, builder.getLoc());
}

Value Borders::createKinds(TensorBuilder &builder) const {
  size_t rank = windows.getSpatialRank();
  auto type = TensorType::get(shapeOf(windows).drop_back(rank + 1), builder.getI64Type());
  // For each axis: the window's position, and where the image starts and ends in the padded one.
  SmallVector<Value> inputs;
  for (size_t axis = 0; axis < rank; ++axis) {
    Dims column(rank - axis, 1);
    column.front() = windows.getPositions()[axis];
    Value positions = IotaOp::create(builder, type.withShape(column.front()));
    inputs.push_back(builder.broadcast(builder.reshape(positions, column), type.getShape()));
    const Dim &before = windows.getBefore()[axis];
    for (const Dim &edge : {before, before + windows.getExtents()[axis]})
      inputs.push_back(
          builder.broadcast(ExtentOp::create(builder, type.withShape({}), edge), type.getShape()));
  }

  return builder.map(type, inputs, [&](ValueRange x) {
    auto number = [&](int64_t value) { return arith::ConstantIntOp::create(builder, value, 64); };
    auto multiplyAdd = [&](Value a, int64_t factor, Value b) {
      return builder.createOrFold<arith::AddIOp>(
          builder.createOrFold<arith::MulIOp>(a, number(factor)), b);
    };
    Value kind = number(0);
    for (size_t axis = 0; axis < rank; ++axis) {
      int64_t dilation = windows.getDilations()[axis], stride = windows.getStrides()[axis];
      int64_t span = (windows.getTaps()[axis].constantTerm() - 1) * dilation + 1;
      // Counts the taps among the pixels from `first` up to `end`, which lie at a window's end.
      auto addLoss = [&](Value first, Value end, int64_t choices) {
        if (choices == 1)
          return;
        Value pixels = arith::SubIOp::create(builder, end, first);
        pixels = arith::MaxSIOp::create(builder, pixels, number(0));
        Value taps = builder.createOrFold<arith::DivSIOp>(
            multiplyAdd(pixels, 1, number(dilation - 1)), number(dilation));
        kind =
            multiplyAdd(kind, choices, arith::MinSIOp::create(builder, taps, number(choices - 1)));
      };
      addLoss(multiplyAdd(x[3 * axis], stride, number(0)), x[3 * axis + 1], losses[2 * axis]);
      addLoss(x[3 * axis + 2], multiplyAdd(x[3 * axis], stride, number(span)),
              losses[2 * axis + 1]);
    }
    return kind;
  });
}

} // namespace warpsmith::graph
