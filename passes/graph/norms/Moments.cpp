#include "passes/graph/norms/Moments.h"

#include "dialects/graph/Caches.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

Dim Pieces::sizeOf(const Dim &piece) const {
  if (length.knownDivisor() % pieceRows == 0)
    return pieceRows;
  return min(length - pieceRows * (phases == 1 ? piece : mod(piece, perPhase())), pieceRows);
}

static TensorType getMomentsType(const ImageRows &rows, const Pieces &pieces, int64_t channels) {
  return typeOf(rows.op.getResult(0))
      .withElementType(rows.element.getType())
      .withShape({rows.images, pieces.count(), channels});
}

//===----------------------------------------------------------------------===//
// In the products that make the images
//===----------------------------------------------------------------------===//

namespace {

/// Some of the channels, which come from a tensor that has `pitch` of them. Its pixels may lie in
/// any order, even with those of other images between them.
struct Source {
  Moments::Part part;
  unsigned operand;
  int64_t pitch;
  Dim imageStride;
};

/// How a product's domain covers the images of one of its results.
struct Cover {
  Pieces pieces;
  /// How many images follow each other along M.
  Dim imagesInM;
  /// Over the coordinates of `[batch..., imagesInM, pieces.length, N]`.
  Dim image, phase, channel;

  /// Pieces must not cross images. Unless they divide them, each image needs tiles of its own.
  bool needsBatchAxis() const {
    return imagesInM != 1 && pieces.length.knownDivisor() % pieceRows != 0;
  }
};

} // namespace

/// Whether `offset` takes each value below the size of the domain once, as views of a dense tensor
/// do. Each division splits a coordinate, until they are the digits of one number.
static bool isPermutation(Dim offset, Dims domain, const Ranges &symbols) {
  for (bool hasSplit = true; std::exchange(hasSplit, false);) {
    Dim(offset).walk([&](const Atom &atom) {
      const Atom *whole = atom.kind == Atom::Kind::FloorDiv ? atom.lhs.getAtom() : nullptr;
      if (hasSplit || !whole || whole->kind != Atom::Kind::Coordinate)
        return;
      if (std::optional<Dim> outer = domain[whole->index].divideExactly(atom.rhs);
          outer && *outer != 1) {
        offset = offset.substituteCoordinate(whole->index,
                                             atom.lhs * atom.rhs + Dim::coordinate(domain.size()));
        domain[whole->index] = *outer;
        domain.push_back(atom.rhs);
        hasSplit = true;
      }
    });
    offset = symbols.withDomain(domain).simplify(offset);
  }
  for (Dim stride = 1; stride != product(domain);) {
    auto digits = llvm::seq<unsigned>(domain.size());
    auto digit =
        llvm::find_if(digits, [&](unsigned axis) { return offset.strideAlong(axis) == stride; });
    if (digit == digits.end())
      return false;
    offset -= stride * Dim::coordinate(*digit);
    stride *= domain[*digit];
  }
  return offset == 0;
}

/// Whether `element` is only loaded in the channels `[first, end)`. Concats select by channel.
static bool findSources(const ImageRows &rows, Value element, int64_t first, int64_t end,
                        SmallVectorImpl<Source> &sources) {
  Dim channel = Dim::coordinate(ImageRows::Channel);
  if (auto select = element.getDefiningOp<arith::SelectOp>()) {
    auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
    std::optional<Dim> inside = test ? asDim(test.getLhs()) : std::nullopt;
    if (!inside || test.getPredicate() != arith::CmpIPredicate::sge || asDim(test.getRhs()) != 0)
      return false;
    int64_t start = (channel - rows.place(*inside)).getConstant().value_or(first);
    return first < start && start < end &&
           findSources(rows, select.getFalseValue(), first, start, sources) &&
           findSources(rows, select.getTrueValue(), start, end, sources);
  }
  auto load = element.getDefiningOp<LoadOp>();
  if (!load || load.getNumOperands() != 0)
    return false;
  Dim offset = rows.place(load.getOffset());
  Dim size = load.getTensorType().getNumElements();
  int64_t pitch =
      size.divideExactly(rows.images * rows.pixels).value_or(0).getConstant().value_or(0);
  int64_t shift = offset.constantTerm();
  std::optional<Dim> imageStride = offset.strideAlong(ImageRows::Image);
  Ranges inPart = rows.ranges.withDomain({rows.images, rows.pixels, end - first});
  auto holds = [&](const Dim &guard) {
    return inPart.provablyNonNegative(
        rows.place(guard).substituteCoordinate(ImageRows::Channel, channel + first));
  };
  sources.push_back({{first, end, shift}, load.getTensor(), pitch, imageStride.value_or(0)});
  return pitch > 0 && imageStride && offset.strideAlong(ImageRows::Channel) == 1 &&
         isPermutation(offset - shift, {rows.images, rows.pixels, pitch}, rows.ranges) &&
         llvm::all_of(load.getGuards(), holds);
}

/// The domain with an axis for the images in M, and the old coordinates over its own.
static std::pair<Dims, Dims> splitRows(ArrayRef<Dim> domain, const Dim &images, const Dim &length) {
  unsigned m = domain.size() - 2;
  Dims split(domain), point = coordinatesOf(domain);
  split[m] = length;
  split.insert(&split[m], images);
  point[m] = coordinatesOf(split)[m] * length + Dim::coordinate(m + 1);
  point[m + 1] = Dim::coordinate(m + 2);
  return {split, point};
}

/// Sorts the product's axes into one that steps through the images, those that pick the channel,
/// and phases. The store reaches each element once, so this is right if phases and rows together
/// are exactly an image's pixels.
static std::optional<Cover> findCover(const ImageRows &rows, const Source &source, StoreOp store,
                                      const Dim &imagesInM) {
  auto op = cast<Product>(store->getParentOp());
  std::optional<Dim> length = op.getM().divideExactly(imagesInM);
  if (!length)
    return std::nullopt;
  auto [domain, point] = splitRows(op.getDomain(), imagesInM, *length);
  Ranges ranges = rows.ranges.withDomain(domain);
  Dim offset = substitution(point, ranges)(store.getOffset()), images = 1;
  Cover cover{{1, *length}, imagesInM, 0, 0, ranges.simplify(mod(offset, source.pitch))};
  unsigned row = domain.size() - 2;
  for (unsigned axis = 0; axis < row; ++axis) {
    if (domain[axis] == 1 || cover.channel.dependsOn(axis))
      continue;
    if (domain[axis] == rows.images && offset.strideAlong(axis) == source.imageStride) {
      cover.image = Dim::coordinate(axis);
      images *= domain[axis];
    } else {
      cover.phase = cover.phase * domain[axis] + Dim::coordinate(axis);
      cover.pieces.phases *= domain[axis];
    }
  }
  bool isWhole = images == rows.images && cover.pieces.phases * *length == rows.pixels &&
                 !cover.channel.dependsOn(row) && !cover.phase.dependsOn(row - 1);
  return isWhole ? std::optional(cover) : std::nullopt;
}

/// How far A moves from one image to the next, if that is even.
static std::optional<Dim> getImageStride(Product op, const Dim &length) {
  MatrixAttr a = op.getA();
  if (WindowAttr window = a.getWindow())
    return length == window.countWindows() ? std::optional(a.getRowStride()) : std::nullopt;
  return a.getColumnStride() == 1 ? std::optional(length * a.getRowStride()) : std::nullopt;
}

static StoreOp findProductStore(Value tensor) {
  auto op = tensor.getDefiningOp<Product>();
  if (!op || op.getGroupsAttr() || getAppendedTo(cast<OpResult>(tensor)) ||
      product(op.getDomain()) != typeOf(tensor).getNumElements())
    return nullptr;
  StoreOp store = findOnlyStore(*op.getBody(), cast<OpResult>(tensor).getResultNumber());
  auto comesFirst = [&](StoreOp other) {
    return other.getValue() == store.getValue() && other->isBeforeInBlock(store);
  };
  return store && canHaveMoments(store) &&
                 llvm::none_of(op.getBody()->getOps<StoreOp>(), comesFirst)
             ? store
             : nullptr;
}

static std::optional<Cover> findCover(const ImageRows &rows, const Source &source) {
  // With fewer pixels, the unused rows of each image's last tile would cost more than a read.
  constexpr int64_t leastForBatchAxis = 1024;
  StoreOp store = findProductStore(rows.op.getOperand(source.operand));
  if (!store)
    return std::nullopt;
  auto op = cast<Product>(store->getParentOp());
  for (const Dim &imagesInM : {rows.images, Dim(1)}) {
    std::optional<Cover> cover = findCover(rows, source, store, imagesInM);
    if (!cover)
      continue;
    const Dim &length = cover->pieces.length;
    bool canSplit = rows.ranges.bounds(length).hi >= leastForBatchAxis &&
                    getImageStride(op, length) && getMomentStores(*op.getBody()).empty();
    return !cover->needsBatchAxis() || canSplit ? cover : std::nullopt;
  }
  return std::nullopt;
}

bool canSumInProducts(const ImageRows &rows) {
  SmallVector<Source, 2> sources;
  if (!findSources(rows, rows.element, 0, rows.channels, sources))
    return false;
  std::optional<Cover> first = findCover(rows, sources.front());
  return llvm::all_of(sources, [&](const Source &source) {
    std::optional<Cover> cover = findCover(rows, source);
    return first && cover && cover->pieces.agreesWith(first->pieces);
  });
}

static void addBatchAxis(Product op, const Cover &cover, const Ranges &symbols) {
  Dim step = *getImageStride(op, cover.pieces.length) * Dim::coordinate(op.getBatch().size());
  auto [domain, point] = splitRows(op.getDomain(), cover.imagesInM, cover.pieces.length);
  Draft draft(op);
  draft.domain = domain;
  draft.factors.front().offset += step;
  rewriteExpressions(*draft.body, substitution(point, symbols.withDomain(domain)));
  if (draft.prologue)
    rewriteExpressions(*draft.prologue,
                       substitution(point, symbols.withDomain(draft.innerDomain())));
  std::move(draft).replace(op);
}

/// Where the moment of a point's piece goes, over the product's coordinates.
static Dim locateMoment(Product op, const Cover &cover, int64_t channels, const Ranges &symbols) {
  unsigned m = op.getBatch().size();
  Dim perPhase = cover.pieces.perPhase(), piece = floorDiv(Dim::coordinate(m), pieceRows);
  Dims point = coordinatesOf(op.getDomain());
  point[m] = cover.imagesInM == 1 ? 0 : floorDiv(piece, perPhase);
  point.insert(&point[m + 1], piece - point[m] * perPhase);
  Dim run = cover.image * cover.pieces.phases + cover.phase;
  Dim offset = (run * perPhase + Dim::coordinate(m + 1)) * channels + cover.channel;
  return substitution(point, symbols.withDomain(op.getDomain()))(offset);
}

/// The result that holds a moment of `source`, which is added unless an earlier norm has done so.
static unsigned addMoment(const ImageRows &rows, const Source &source, unsigned moment) {
  Cover cover = *findCover(rows, source);
  StoreOp summed = findProductStore(rows.op.getOperand(source.operand));
  auto op = cast<Product>(summed->getParentOp());
  Dim offset = locateMoment(op, cover, source.pitch, rows.ranges);
  TensorType type = getMomentsType(rows, cover.pieces, source.pitch);
  for (StoreOp store : getMomentStores(*op.getBody()))
    if (store.getMoment() == moment && findSummedStore(store) == summed &&
        store.getOffset() == offset && store.getTensorType() == type)
      return store.getTensor();

  Draft draft(op);
  unsigned number = draft.resultTypes.size();
  draft.resultTypes.push_back(type);
  auto builder = OpBuilder(op.getContext());
  builder.setInsertionPointToEnd(draft.body.get());
  StoreOp::create(builder, rows.op.getLoc(), summed.getValue(), Address{number, offset})
      .setMoment(moment);
  builder.setInsertionPoint(op);
  op->replaceAllUsesWith(std::move(draft).create(builder)->getResults().drop_back());
  op.erase();
  return number;
}

Moments sumInProducts(const ImageRows &rows) {
  SmallVector<Source, 2> sources;
  findSources(rows, rows.element, 0, rows.channels, sources);
  auto producerOf = [&](const Source &source) {
    return rows.op.getOperand(source.operand).getDefiningOp<Product>();
  };
  for (const Source &source : sources)
    if (Cover cover = *findCover(rows, source); cover.needsBatchAxis())
      addBatchAxis(producerOf(source), cover, rows.ranges);

  // Each new result replaces its product, so the first round adds them and the second finds them.
  Moments moments{findCover(rows, sources.front())->pieces};
  for (int round = 0; round < 2; ++round)
    for (Source &source : sources)
      for (unsigned moment = 1; moment <= 1U + rows.hasSquares(); ++moment) {
        unsigned number = addMoment(rows, source, moment);
        source.part.tensors[moment - 1] = producerOf(source)->getResult(number);
      }
  for (const Source &source : sources)
    moments.parts.push_back(source.part);
  return moments;
}

//===----------------------------------------------------------------------===//
// In an op of their own
//===----------------------------------------------------------------------===//

Moments sumApart(const ImageRows &rows) {
  Pieces pieces{1, rows.pixels};
  TensorType type = getMomentsType(rows, pieces, rows.channels);
  Draft draft = rows.startDraft({rows.images, pieces.count(), rows.channels, pieceRows});
  ScalarBuilder builder(rows.op.getLoc(), *draft.body, rows.ranges.withDomain(draft.domain));
  IRMapping copies;
  for (Operation *scalar : findOpsBehind(rows.element.getDefiningOp()))
    builder.clone(*scalar, copies);
  Dim piece = Dim::coordinate(1), pixel = piece * pieceRows + Dim::coordinate(3);
  rewriteExpressions(*draft.body, [&](const Dim &dim) {
    return builder.getRanges().simplify(
        rows.place(dim).substituteCoordinate(ImageRows::Pixel, pixel));
  });
  bool hasTail = pieces.sizeOf(piece) != pieceRows;
  if (hasTail)
    addGuards(*draft.body, rows.pixels - 1 - pixel);

  auto addSum = [&](Value term) {
    if (hasTail)
      term = arith::SelectOp::create(builder, builder.isNonNegative(rows.pixels - 1 - pixel), term,
                                     createF32(builder, 0));
    Value sum = RowReduceOp::create(builder, ReduceKind::Sum, term);
    StoreOp::create(builder, sum,
                    Address{unsigned(draft.resultTypes.size()), rowMajor(type.getShape())});
    draft.resultTypes.push_back(type);
    return sum;
  };
  Value element = copies.lookup(rows.element), sum = addSum(element);
  if (rows.hasSquares()) {
    Value size =
        builder.createOrFold<arith::SIToFPOp>(sum.getType(), builder.valueOf(pieces.sizeOf(piece)));
    Value distance =
        arith::SubFOp::create(builder, element, arith::DivFOp::create(builder, sum, size));
    addSum(arith::MulFOp::create(builder, distance, distance));
  }
  OpBuilder outer(rows.op);
  Moments moments{pieces, {{0, rows.channels, 0}}};
  llvm::copy(simplifyDomain(std::move(draft).create(outer), rows.ranges)->getResults(),
             moments.parts.front().tensors.begin());
  return moments;
}

} // namespace warpsmith::graph
