// `--graph-fold-channel-scales`: a chain of maps that scale and shift each channel by constants
// becomes one map, with a vector of f32 for each. The weights are left alone, so nothing is rounded
// to 16 bits that was not before.

#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/convolution/Convolutions.h"
#include "passes/graph/rewrite/IndexMaps.h"

#include <cfloat>
#include <valarray>

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FOLDCHANNELSCALES
#include "passes/graph/Passes.h.inc"

namespace {

using PerChannel = std::valarray<double>;

/// `scale * x + shift`, or only `shift` for a constant.
struct Line {
  std::optional<PerChannel> scale;
  PerChannel shift;
};

/// Maps that together take `source` through `line`.
struct Chain {
  Value source;
  Line line;
  /// How many vectors of constants the maps load.
  unsigned vectors = 0;
  bool dividesByVector = false;
};

/// The values of a tensor that is a constant vector along its last axis.
std::optional<PerChannel> readVector(Value tensor, const Ranges &symbols) {
  auto constant = skipViews(tensor).getDefiningOp<ConstantOp>();
  if (!constant || !hasData(constant) || !isa<FloatType>(elementTypeOf(tensor)))
    return std::nullopt;
  ArrayRef<Dim> shape = shapeOf(tensor);
  Ranges ranges = symbols.withDomain(shape);
  auto [source, index] = skipViews({tensor, coordinatesOf(shape)}, ranges);
  if (source != constant ||
      ranges.simplify(linearize(index, shapeOf(source))) != coordinatesOf(shape).back())
    return std::nullopt;
  PerChannel values(shape.back().constantTerm());
  ArrayRef<char> bytes = getBytes(constant);
  for (size_t channel = 0; channel < values.size(); ++channel)
    values[channel] = loadScalar(elementTypeOf(tensor), bytes, int64_t(channel)).real;
  return values;
}

std::optional<Line> combine(Operation *op, Line a, Line b) {
  auto multiply = [](Line line, const PerChannel &factor) {
    if (line.scale)
      *line.scale *= factor;
    line.shift *= factor;
    return line;
  };
  if (a.scale && b.scale)
    return std::nullopt;
  if (isa<arith::MulFOp>(op))
    return b.scale ? multiply(b, a.shift) : multiply(a, b.shift);
  if (isa<arith::DivFOp>(op))
    return b.scale ? std::nullopt : std::optional(multiply(a, 1.0 / b.shift));
  if (isa<arith::SubFOp>(op))
    b = multiply(b, PerChannel(-1.0, b.shift.size()));
  return Line{a.scale ? a.scale : b.scale, a.shift + b.shift};
}

/// Whether each value keeps f32's precision in that type.
bool fitsF32(const PerChannel &values) {
  return llvm::all_of(ArrayRef(&values[0], values.size()), [](double value) {
    return value == 0 || (FLT_MIN <= std::abs(value) && std::abs(value) <= FLT_MAX);
  });
}

class ChainFinder {
public:
  ChainFinder(Block &body, const Ranges &ranges)
      : ranges(ranges), computed(findComputedTensors(body)) {}

  void visit(MapOp map) {
    constexpr int64_t mostChannels = 1 << 16;
    int64_t channels = rankOf(map) ? shapeOf(map).back().getConstant().value_or(0) : 0;
    // `a*x - a*mean` can lose digits that `a*(x - mean)` keeps. A product's result has already lost
    // them, but an input of the model has not.
    auto varying =
        llvm::filter_to_vector(map.getInputs(), [&](Value x) { return computed.contains(x); });
    if (channels < 1 || channels > mostChannels || varying.size() != 1 ||
        !llvm::all_of(map.getBody()->getArgumentTypes(), [](Type type) { return type.isF32(); }) ||
        !llvm::all_of(map.getBody()->without_terminator(),
                      llvm::IsaPred<arith::ConstantFloatOp, arith::AddFOp, arith::SubFOp,
                                    arith::MulFOp, arith::DivFOp>))
      return;

    Value previous = findPrevious(varying.front());
    Chain chain = previous
                      ? chains.lookup(previous)
                      : Chain{varying.front(), {PerChannel(1.0, channels), PerChannel(channels)}};
    DenseMap<Value, Line> lines;
    for (auto [argument, input] : llvm::zip(map.getBody()->getArguments(), map.getInputs())) {
      std::optional<PerChannel> vector = readVector(input, ranges);
      if (!vector && input != varying.front())
        return;
      lines[argument] = vector ? Line{std::nullopt, *vector} : chain.line;
      chain.vectors += vector.has_value();
    }
    for (Operation &op : map.getBody()->without_terminator()) {
      auto constant = dyn_cast<arith::ConstantFloatOp>(op);
      std::optional<Line> line =
          constant ? Line{std::nullopt, PerChannel(constant.value().convertToDouble(), channels)}
                   : combine(&op, lines.at(op.getOperand(0)), lines.at(op.getOperand(1)));
      if (!line)
        return;
      lines[op.getResult(0)] = *line;
      chain.dividesByVector |= isa<arith::DivFOp>(op) && isa<BlockArgument>(op.getOperand(1));
    }
    chain.line = lines.at(map.getYielded());
    if (!chain.line.scale || !fitsF32(*chain.line.scale) || !fitsF32(chain.line.shift))
      return;
    chains.erase(previous);
    chains[map] = std::move(chain);
  }

  /// By their last maps.
  DenseMap<Value, Chain> chains;

private:
  /// The end of a chain that goes nowhere but to `tensor`, or null.
  Value findPrevious(Value tensor) const {
    const Dim &channels = shapeOf(tensor).back();
    while (tensor.hasOneUse() && tensor.getDefiningOp<ReshapeOp>())
      tensor = tensor.getDefiningOp()->getOperand(0);
    bool continues =
        tensor.hasOneUse() && chains.contains(tensor) && shapeOf(tensor).back() == channels;
    return continues ? tensor : nullptr;
  }

  const Ranges &ranges;
  DenseSet<Value> computed;
};

Value createScaleAndShift(MapOp last, const Chain &chain) {
  ViewBuilder builder(last.getLoc(), last);
  auto spread = [&](const PerChannel &values) {
    Array vector{builder.getF32Type(), {std::ssize(values)}, {}};
    for (double value : values)
      vector.elements.push_back(ofReal(value));
    return builder.broadcast(vector.toConstant(builder, last.getLoc()), shapeOf(last));
  };
  SmallVector<Value> inputs{builder.reshape(chain.source, shapeOf(last)), spread(*chain.line.scale),
                            spread(chain.line.shift)};
  return builder.map(last.getType(), inputs, [&](ValueRange x) {
    return arith::AddFOp::create(builder, arith::MulFOp::create(builder, x[0], x[1]), x[2]);
  });
}

struct FoldChannelScales : impl::FoldChannelScalesBase<FoldChannelScales> {
  void rewrite(Block &body, const Ranges &ranges) override {
    if (!hasWindows(body))
      return;
    ChainFinder finder(body, ranges);
    SmallVector<MapOp> maps(body.getOps<MapOp>());
    for (MapOp map : maps)
      finder.visit(map);
    // Backwards, since one chain may be the source of a later one.
    for (MapOp map : llvm::reverse(maps))
      if (auto found = finder.chains.find(map); found != finder.chains.end())
        if (const Chain &chain = found->second; chain.vectors > 2 || chain.dividesByVector)
          map.replaceAllUsesWith(createScaleAndShift(map, chain));
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
