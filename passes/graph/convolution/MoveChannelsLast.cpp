// `--graph-move-channels-last`, in one forward sweep. A transpose that takes the last axis of a
// computed tensor elsewhere starts an *image*. An op on an image is rebuilt on the tensor as it is
// stored, and its result is an image again: views of the new op, which readers look through.

#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/convolution/ChannelLayout.h"
#include "passes/graph/convolution/Convolutions.h"
#include "passes/graph/fusion/Plan.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_MOVECHANNELSLAST
#include "passes/graph/Passes.h.inc"

namespace {

using Piece = ChannelLayout::Piece;

struct Image {
  ChannelLayout layout;
  /// The elements in the layout's order, in any shape. Null if no tensor has them so yet.
  Value stored;
};

/// A stored shape in which the pieces of one axis have gathered where the last of them was.
struct Rows {
  Rows(const ChannelLayout &layout, int64_t gathered) : layout(layout) {
    for (const Piece &piece : layout.getPieces())
      if (piece.axis != gathered)
        kept.append(piece);
    Extents inRow;
    Dim length = 1;
    for (auto [place, number] : llvm::enumerate(layout.getOrder())) {
      const Piece &piece = layout.getPieces()[number];
      (piece.axis == gathered ? inRow : order).push_back(int64_t(place));
      if (piece.axis == gathered) {
        axis = order.size();
        length *= piece.extent;
      }
    }
    order.insert(order.begin() + axis, inRow.begin(), inRow.end());
    shape = kept.getStoredShape();
    shape.insert(shape.begin() + axis, length);
  }

  Dims getReducedShape() const {
    Dims reduced = shape;
    reduced[axis] = 1;
    return reduced;
  }

  /// With and without the axis.
  ChannelLayout layout, kept;
  /// The permutation of the stored pieces.
  Extents order;
  Dims shape;
  /// Along which the rows run, in `shape`.
  size_t axis = 0;
};

class Mover {
public:
  explicit Mover(Block &body)
      : computed(findComputedTensors(body)), attentions(findAttentions(body)),
        builder(body.getParentOp()->getLoc(), body.getParentOp()->getContext()) {}

  void visit(Operation *op) {
    auto isEmpty = [](Value tensor) { return llvm::is_contained(shapeOf(tensor), 0); };
    bool hasImage = llvm::any_of(op->getOperands(), [&](Value x) { return images.contains(x); });
    if ((!hasImage && !isa<TransposeOp>(op)) || attentions.interior.contains(op) ||
        llvm::any_of(op->getOperands(), isEmpty) || llvm::any_of(op->getResults(), isEmpty))
      return;
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    if (auto dot = dyn_cast<DotOp>(op))
      return reorderDepth(dot);
    std::optional<Image> image =
        TypeSwitch<Operation *, std::optional<Image>>(op)
            .Case<BroadcastOp, ConcatOp, GatherOp, MapOp, ReduceOp, ReshapeOp, SliceOp,
                  TransposeOp>([&](auto typed) { return move(typed); })
            .Default(std::nullopt);
    if (image)
      replace(op->getResult(0), *image);
  }

private:
  void replace(Value tensor, const Image &image) {
    const ChannelLayout &layout = image.layout;
    if (Value stored = image.stored) {
      if (!layout.isPlain())
        stored = builder.permute(builder.reshape(stored, layout.getStoredShape()),
                                 invertPermutationVector(layout.getOrder()));
      Value restored = builder.reshape(stored, shapeOf(tensor));
      tensor.replaceAllUsesWith(restored);
      computed.insert(tensor = restored);
    }
    if (!layout.isPlain())
      images[tensor] = image;
  }

  /// Any tensor in the stored shape of a layout.
  Value arrange(Value tensor, const ChannelLayout &layout) {
    if (auto known = images.find(tensor);
        known != images.end() && known->second.stored && known->second.layout == layout)
      return builder.reshape(known->second.stored, layout.getStoredShape());
    auto broadcast = tensor.getDefiningOp<BroadcastOp>();
    if (!broadcast)
      return builder.permute(builder.reshape(tensor, layout.getExtents()), layout.getOrder());

    // Only what is repeated moves, which for a vector of channels is nothing.
    Value source = broadcast.getInput();
    ChannelLayout own;
    Dims extents;
    for (Piece piece : layout.getPieces()) {
      piece.axis -= rankOf(tensor) - rankOf(source);
      if (piece.axis < 0 || shapeOf(source)[piece.axis] == 1)
        piece.extent = 1;
      own.append(piece);
      extents.push_back(piece.extent);
    }
    Dims shape = applyPermutation(ArrayRef<Dim>(extents), layout.getOrder());
    return builder.broadcast(builder.reshape(arrange(source, own), shape), layout.getStoredShape());
  }

  Value arrange(Value tensor, const Rows &rows) {
    return builder.reshape(builder.permute(arrange(tensor, rows.layout), rows.order), rows.shape);
  }

  /// Ops that address whole axes take their operands with one axis moved last.
  template <typename T>
  static SmallVector<T, 4> moveLast(ArrayRef<T> perAxis, int64_t axis) {
    SmallVector<T, 4> moved(perAxis);
    std::rotate(moved.begin() + axis, moved.begin() + axis + 1, moved.end());
    return moved;
  }

  static int64_t placeOf(int64_t axis, int64_t channelAxis, int64_t rank) {
    return axis == channelAxis ? rank - 1 : axis - (axis > channelAxis);
  }

  Value arrange(Value tensor, int64_t channelAxis) {
    return builder.reshape(arrange(tensor, ChannelLayout(shapeOf(tensor), channelAxis)),
                           moveLast(shapeOf(tensor), channelAxis));
  }

  /// The simplest layout among the operands, of which one at least is an image.
  ChannelLayout chooseLayout(ValueRange operands) const {
    const ChannelLayout *best = nullptr;
    for (Value operand : operands)
      if (auto found = images.find(operand); found != images.end())
        if (!best || found->second.layout.getPieces().size() < best->getPieces().size())
          best = &found->second.layout;
    return *best;
  }

  /// A product of flattened images reads them as they are stored, if its weights can follow.
  void reorderDepth(DotOp dot) {
    auto image = images.find(dot.getLhs());
    if (image == images.end() || rankOf(dot) != 2 || image->second.layout.countPieces(1) < 2 ||
        !skipViews(dot.getRhs()).getDefiningOp<ConstantOp>())
      return;
    Rows rows(image->second.layout, 1);
    if (!rows.kept.isPlain() || !isIdentityPermutation(rows.order) ||
        rows.axis + 1 != rows.shape.size())
      return;
    ChannelLayout filters(shapeOf(dot).back(), /*channelAxis=*/-1);
    for (const Piece &piece : rows.layout.getPieces())
      if (piece.axis == 1)
        filters.append(piece);
    Value right = arrange(builder.transpose(dot.getRhs()), filters);
    dot->setOperands({builder.reshape(arrange(dot.getLhs(), rows), shapeOf(dot.getLhs())),
                      builder.unstackFilters(right, shapeOf(dot.getRhs()))});
  }

  std::optional<Image> move(TransposeOp op) {
    Value input = op.getInput();
    bool isImage = images.contains(input);
    Image source =
        isImage ? images.at(input) : Image{ChannelLayout(shapeOf(input), rankOf(input) - 1), input};
    Image result;
    ArrayRef<Piece> pieces = source.layout.getPieces();
    Extents origins;
    for (auto [axis, from] : llvm::enumerate(op.getPermutation()))
      for (auto [number, piece] : llvm::enumerate(pieces))
        if (piece.axis == from) {
          result.layout.append({int64_t(axis), piece.extent, piece.isChannel});
          origins.push_back(int64_t(number));
        }
    if (!isImage && (!computed.contains(input) || result.layout.isPlain()))
      return std::nullopt;
    if (llvm::equal(applyPermutation(origins, result.layout.getOrder()), source.layout.getOrder()))
      result.stored = source.stored;
    return result;
  }

  std::optional<Image> move(ReshapeOp op) {
    const Image &source = images.at(op.getInput());
    std::optional<ChannelLayout> layout = source.layout.reshape(shapeOf(op));
    return layout ? std::optional(Image{*layout, source.stored}) : std::nullopt;
  }

  std::optional<Image> move(BroadcastOp op) {
    int64_t added = rankOf(op) - rankOf(op.getInput());
    ChannelLayout layout(shapeOf(op), images.at(op.getInput()).layout.getChannelAxis() + added);
    return Image{layout, arrange(op, layout)};
  }

  std::optional<Image> move(MapOp op) {
    // Fusion finds the scales of a product's factors right in front of it.
    if (llvm::all_of(op->getUsers(), llvm::IsaPred<DotOp>))
      return std::nullopt;
    ChannelLayout layout = chooseLayout(op.getInputs());
    for (Value input : op.getInputs())
      if (std::optional<int64_t> axis = findSpreadAxis(input);
          axis && layout.countPieces(*axis) > 1)
        return moveAlongRows(op, layout, *axis);
    auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value x) { return arrange(x, layout); });
    return Image{layout, builder.rebuild(op, inputs, layout.getStoredShape())->getResult(0)};
  }

  /// The one axis along which a broadcast repeats a computed tensor, such as a norm's mean.
  std::optional<int64_t> findSpreadAxis(Value tensor) const {
    auto broadcast = tensor.getDefiningOp<BroadcastOp>();
    if (!broadcast || !computed.contains(broadcast.getInput()) ||
        rankOf(broadcast.getInput()) != rankOf(tensor))
      return std::nullopt;
    auto axes = llvm::filter_to_vector(llvm::seq(rankOf(tensor)), [&](int64_t axis) {
      return shapeOf(broadcast.getInput())[axis] != shapeOf(tensor)[axis];
    });
    return axes.size() == 1 ? std::optional(axes.front()) : std::nullopt;
  }

  /// A map joins the kernel of its statistics only if they are spread along that kernel's rows.
  Image moveAlongRows(MapOp op, const ChannelLayout &layout, int64_t axis) {
    Rows rows(layout, axis);
    auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value x) {
      if (findSpreadAxis(x) != axis)
        return arrange(x, rows);
      Value statistics = arrange(x.getDefiningOp()->getOperand(0), rows.kept);
      return builder.broadcast(builder.reshape(statistics, rows.getReducedShape()), rows.shape);
    });
    Dims pieces = applyPermutation(ArrayRef<Dim>(layout.getStoredShape()), rows.order);
    Value result = builder.reshape(builder.rebuild(op, inputs, rows.shape)->getResult(0), pieces);
    return {layout, builder.permute(result, invertPermutationVector(rows.order))};
  }

  std::optional<Image> move(ReduceOp op) {
    Rows rows(images.at(op.getInput()).layout, int64_t(op.getAxis()));
    auto moved =
        cast<ReduceOp>(builder.rebuild(op, arrange(op.getInput(), rows), rows.getReducedShape()));
    moved.setAxis(rows.axis);
    return Image{rows.kept, moved};
  }

  std::optional<Image> move(SliceOp op) {
    int64_t channels = images.at(op.getInput()).layout.getChannelAxis();
    Value moved =
        SliceOp::create(builder, op.getType().withShape(moveLast(shapeOf(op), channels)),
                        arrange(op.getInput(), channels), moveLast(op.getStarts(), channels),
                        moveLast(op.getSteps(), channels));
    return Image{{shapeOf(op), channels}, moved};
  }

  std::optional<Image> move(ConcatOp op) {
    int64_t channels = chooseLayout(op.getInputs()).getChannelAxis();
    auto parts = llvm::map_to_vector(op.getInputs(), [&](Value x) { return arrange(x, channels); });
    auto moved = cast<ConcatOp>(builder.rebuild(op, parts, moveLast(shapeOf(op), channels)));
    moved.setAxis(placeOf(int64_t(op.getAxis()), channels, rankOf(op)));
    return Image{{shapeOf(op), channels}, moved};
  }

  std::optional<Image> move(GatherOp op) {
    if (!images.contains(op.getSource()))
      return std::nullopt;
    int64_t from = images.at(op.getSource()).layout.getChannelAxis();
    SmallVector<Subscript> subscripts = op.getSubscripts();
    // Channels that are picked by indices stay where they are.
    int64_t channels = subscripts[from].index ? from : subscripts[from].axis;
    if (channels >= rankOf(op))
      return std::nullopt;
    for (Subscript &subscript : subscripts)
      subscript = subscript.index
                      ? Subscript{arrange(subscript.index, channels)}
                      : Subscript{.axis = placeOf(subscript.axis, channels, rankOf(op))};
    Value moved =
        GatherOp::create(builder, moveLast(shapeOf(op), channels), arrange(op.getSource(), from),
                         moveLast<Subscript>(subscripts, from));
    return Image{{shapeOf(op), channels}, moved};
  }

  DenseSet<Value> computed;
  /// Their scores keep the shapes in which fusion recognises them.
  Attentions attentions;
  ViewBuilder builder;
  DenseMap<Value, Image> images;
};

struct MoveChannelsLast : impl::MoveChannelsLastBase<MoveChannelsLast> {
  void rewrite(Block &body, const Ranges &) override {
    if (!hasWindows(body))
      return;
    Mover mover(body);
    for (Operation &op : body.without_terminator())
      mover.visit(&op);
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
