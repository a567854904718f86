// `--graph-fold-norms`. A norm multiplies each row by one number, and a product's sums can take
// that factor in its place. So the *producer* of the norm's input also stores sums of short
// segments of its rows, and each *consumer* adds those up, multiplies the input itself, and scales
// its sums.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/Moments.h"
#include "dialects/graph/RowStatistics.h"
#include "dialects/graph/ScalarConstants.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/Passes.h"
#include "passes/graph/norms/NormWeights.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FOLDNORMS
#include "passes/graph/Passes.h.inc"

namespace {

constexpr int64_t fewRows = 256, someRows = 1024;

/// Adds code to the body of a product, and results to the product.
class Editor : public ImplicitLocOpBuilder {
public:
  Editor(Product op, Location norm)
      : ImplicitLocOpBuilder(norm, op.getContext()), op(op),
        row(rowMajor(op.getDomain().drop_back())),
        column(Dim::coordinate(op.getDomain().size() - 1)), draft(op) {
    draft.sources.push_back(norm);
    setInsertionPointToStart(draft.body.get());
  }

  Value plus(Value a, Value b) { return arith::AddFOp::create(*this, a, b); }
  Value times(Value a, Value b) { return arith::MulFOp::create(*this, a, b); }
  Value times(Value a, double b) { return times(a, createF32(*this, b)); }

  Value load(Value tensor, const Dim &offset, ArrayRef<Dim> guards = {}) {
    return LoadOp::create(*this, getF32Type(),
                          Address{draft.addOperand(tensor), offset, {}, Dims(guards)});
  }

  /// A new constant. It has `type` if that holds all of `numbers`, and otherwise f32.
  Value createVector(ArrayRef<double> numbers, Type type = {}) {
    Array array{getF32Type(), {std::ssize(numbers)}, {}};
    llvm::append_range(array.elements, llvm::map_range(numbers, ofReal));
    auto fits = [&](Scalar number) { return roundTo(type, number).real == number.real; };
    if (type && llvm::all_of(array.elements, fits))
      array.elementType = type;
    OpBuilder outside(op);
    return array.toConstant(outside, getLoc());
  }

  unsigned addResult(TensorType type) {
    draft.resultTypes.push_back(type);
    return draft.resultTypes.size() - 1;
  }

  void storeStatistic(Value value, const Address &address) {
    StoreOp::create(*this, value, address)->setAttr(statisticAttr, getUnitAttr());
  }

  Product finish() && {
    OpBuilder outside(op);
    OpKind created = std::move(draft).create(outside);
    op->replaceAllUsesWith(created->getResults().take_front(op->getNumResults()));
    op.erase();
    return cast<Product>(*created);
  }

  Product op;
  /// The row of the norm that the point is in, and the point's own column.
  Dim row, column;
  Draft draft;
};

/// What `term` is added to, if that is its only use; or null.
Value findAddend(Value term) {
  auto add = term.hasOneUse() ? dyn_cast<arith::AddFOp>(*term.user_begin()) : nullptr;
  return add ? add->getOperand(add.getLhs() == term) : Value();
}

/// If all that an epilogue does with `sum` is to add a constant bias, adds that to `shift` and
/// returns the total. Otherwise returns `sum`.
Value takeBias(Value sum, MutableArrayRef<double> shift) {
  Value addend = findAddend(sum);
  auto load = addend ? addend.getDefiningOp<LoadOp>() : nullptr;
  std::optional<std::vector<double>> bias = load ? readColumns(load) : std::nullopt;
  if (!bias)
    return sum;
  for (auto [total, term] : llvm::zip_equal(shift, *bias))
    total += term;
  return sum.user_begin()->getResult(0);
}

class Folder {
public:
  Folder(RowsOp op, RowNorm norm, const Ranges &symbols)
      : op(op), norm(std::move(norm)), symbols(symbols) {}

  /// False if the norm cannot fold, or would gain nothing by it.
  bool plan() {
    if (!onlyNormalizes() || !findReaders() || !findProducer())
      return false;
    chooseSegment();
    int64_t columns = 0;
    for (Product consumer : consumers) {
      if (consumer.getN().constantTerm() < countSegments())
        return false;
      columns += consumer.getN().constantTerm() * std::ssize(consumer.getBs());
    }
    return pays(columns) && chooseWhereScaleGoes(columns * norm.width);
  }

  void fold() {
    rewriteProducer();
    for (Product reader : readers) {
      bool loads = !findLoads(reader, op.getResult(0)).empty();
      if (llvm::is_contained(consumers, reader))
        reader = rewriteConsumer(reader);
      if (loads)
        rebuildLoads(reader);
    }
    op.erase();
  }

private:
  Value input() { return op.getOperand(norm.input.getDefiningOp<LoadOp>().getTensor()); }
  int64_t countSegments() const { return norm.width / segment; }

  /// Whether the op does nothing else, and loads its input as it stores its result.
  bool onlyNormalizes() {
    auto load = norm.input.getDefiningOp<LoadOp>();
    return load && isPlain(load.getAddress()) && load.getOffset() == rowMajor(op.getDomain()) &&
           elementTypeOf(input()) == norm.type && op.getNumResults() == 1 &&
           op.getOps<CheckOp>().empty();
  }

  /// Whether the product has a row for each of the norm's, and tiles of any width will do.
  bool hasSameRows(Product product) const {
    auto needsWholeRows = [](RowReduceOp sum) {
      return !sum.getSegment() && !countLeadingTerms(sum);
    };
    return warpsmith::product(product.getDomain().drop_back()) == norm.rows &&
           product.getN().isConstant() && !product.getA().getWindow() && !product.getChainAttr() &&
           !product.getGroupsAttr() && getMomentStores(*product.getBody()).empty() &&
           llvm::none_of(product.getBody()->getOps<RowReduceOp>(), needsWholeRows);
  }

  bool multipliesRows(Product product) const {
    MatrixAttr a = product.getA();
    Dims point = coordinatesOf(product.getDomain());
    return hasSameRows(product) && !product.getPrologue() && product.getDepth() == norm.width &&
           a.getColumnStride() == 1 &&
           a.getOffset() + point.end()[-2] * a.getRowStride() ==
               rowMajor(product.getDomain().drop_back()) * norm.width;
  }

  /// Whether the product reads the norm only as A, or element by element in its epilogue.
  bool canDoWithout(Product product) {
    Value result = op.getResult(0);
    SmallVector<MatrixAttr> others = product.getBs();
    if (BlocksAttr blocks = product.getBlocksAttr()) {
      llvm::append_range(others, blocks.getScales());
      llvm::append_range(others, blocks.getZeros());
      others.push_back(blocks.getLeftScales());
    }
    auto isResult = [&](MatrixAttr matrix) {
      return matrix && tensorOf(product, matrix) == result;
    };
    auto isAtOwnPoint = [&](LoadOp load) {
      return load->getBlock() == product.getBody() && isPlain(load.getAddress()) &&
             product.getN() == norm.width && load.getOffset() == rowMajor(product.getDomain());
    };
    return hasSameRows(product) && llvm::none_of(others, isResult) &&
           (!isResult(product.getA()) || multipliesRows(product)) &&
           llvm::all_of(findLoads(product, result), isAtOwnPoint);
  }

  /// The first reader must be a consumer, since it stores the statistics for those that load.
  bool findReaders() {
    Value result = op.getResult(0);
    SetVector<Operation *> users(llvm::from_range, result.getUsers());
    for (Operation *user : users) {
      auto product = dyn_cast<Product>(user);
      if (!product || !canDoWithout(product))
        return false;
      readers.push_back(product);
      isLoaded |= !findLoads(product, result).empty();
    }
    llvm::sort(readers, [](Product a, Product b) { return a->isBeforeInBlock(b); });
    consumers = llvm::filter_to_vector(
        readers, [&](Product reader) { return tensorOf(reader, reader.getA()) == result; });
    return !consumers.empty() && !findAppender(result) && findLoads(readers[0], result).empty();
  }

  bool findProducer() {
    auto result = dyn_cast<OpResult>(input());
    producer = input().getDefiningOp<Product>();
    if (!producer || !hasSameRows(producer) || producer.getN() != norm.width ||
        getAppendedTo(result) || findAppender(result) ||
        !llvm::all_of(producer.getBody()->getOps<RowReduceOp>(), countLeadingTerms))
      return false;
    store = findOnlyStore(*producer.getBody(), result.getResultNumber());
    return store && store.getOffset() == rowMajor(producer.getDomain());
  }

  /// Short segments leave the producer the narrow tiles that few rows need. Long ones give each
  /// tile of a consumer less to load. These lengths were the fastest on an H100.
  void chooseSegment() {
    struct Choice {
      int64_t shortest, mostSegments;
    };
    constexpr Choice forFewRows{16, 128}, forSomeRows{32, 64}, forManyRows{64, 24};
    Interval rows = symbols.bounds(norm.rows);
    Choice choice = rows.hi <= fewRows    ? forFewRows
                    : rows.lo <= someRows ? forSomeRows
                                          : forManyRows;
    segment = choice.shortest;
    while (countSegments() > choice.mostSegments)
      segment *= 2;
  }

  bool pays(int64_t columns) const {
    // Narrower rows are normalised in the producer's epilogue, or in a launch that costs little.
    constexpr int64_t narrowest = 256, rowsOfOneTile = 64, mostColumns = 1 << 15;
    // Codes are multiplied with the operands swapped, which suits segments and sums only for few
    // rows.
    auto isQuantized = [](Product product) { return product.isQuantized(); };
    if (symbols.bounds(norm.rows).hi > fewRows &&
        (isQuantized(producer) || llvm::any_of(consumers, isQuantized)))
      return false;
    return norm.width >= narrowest && isSegmentLength(segment) && norm.width % segment == 0 &&
           (columns <= mostColumns || symbols.bounds(norm.rows).hi <= rowsOfOneTile);
  }

  /// Whether the input times the scale can be stored in the norm's type. With a scale of at most 1
  /// it cannot overflow. But f16 has few small numbers, and the norm may magnify their gaps.
  bool canStoreScaled() const {
    constexpr double mostMagnification = 0x1p14;
    if (norm.isCentred || norm.hasShift())
      return false;
    double squares = 0;
    for (double scale : norm.scale)
      squares += scale * scale;
    return norm.type.isBF16() ||
           findPeak(norm.scale) <=
               mostMagnification * std::sqrt(norm.epsilon * squares / double(norm.width));
  }

  /// A second store costs little for a few rows, and new weights take the compiler time and memory.
  bool chooseWhereScaleGoes(int64_t weights) {
    constexpr int64_t manyWeights = 1 << 24, mostWeights = 1 << 26;
    bool prefersStore = symbols.bounds(norm.rows).lo <= fewRows || weights > manyWeights;
    storesScaled = (prefersStore && canStoreScaled()) || weights > mostWeights ||
                   !llvm::all_of(consumers, NormWeights::canFold);
    return !storesScaled || canStoreScaled();
  }

  /// Where a row has the sum of one of its segments. Rows lie side by side, so that the stores of a
  /// warp fill whole sectors.
  Dim offsetOfSum(const Dim &row, const Dim &number) const { return number * norm.rows + row; }

  void rewriteProducer() {
    Editor edit(producer, op.getLoc());
    edit.setInsertionPointAfter(store);
    Value x = store.getValue();
    if (storesScaled) {
      gain = findGain(findPeak(norm.scale));
      auto scale = llvm::map_to_vector(norm.scale, [&](double own) { return own * gain; });
      Value scaled = edit.times(x, edit.load(edit.createVector(scale), edit.column));
      StoreOp::create(edit, scaled, Address{edit.addResult(typeOf(input())), store.getOffset()});
    }
    // The mean is taken from the stored input later, and must cancel it even in a constant row.
    if (norm.isCentred && isLoaded)
      x = arith::ExtFOp::create(edit, x.getType(),
                                arith::TruncFOp::create(edit, norm.type, x).getResult());
    auto storeSums = [&](Value term) {
      Value sum = RowReduceOp::create(edit, ReduceKind::Sum, term, segment);
      unsigned result = edit.addResult(TensorType::get({countSegments(), norm.rows}, x.getType()));
      Dim offset = offsetOfSum(edit.row, floorDiv(edit.column, segment));
      edit.storeStatistic(sum, {result, offset, {}, {-mod(edit.column, segment)}});
    };
    storeSums(edit.times(x, x));
    if (norm.isCentred)
      storeSums(x);

    unsigned next = producer->getNumResults();
    producer = std::move(edit).finish();
    left = storesScaled ? producer->getResult(next++) : input();
    squares = producer->getResult(next++);
    sums = norm.isCentred ? producer->getResult(next) : Value();
  }

  struct Statistics {
    Value mean, factor;
  };

  Statistics computeStatistics(Editor &edit) const {
    auto meanOf = [&](Value parts) {
      Value part =
          edit.load(parts, offsetOfSum(edit.row, edit.column), countSegments() - 1 - edit.column);
      return edit.times(RowReduceOp::create(edit, ReduceKind::Sum, part), 1.0 / double(norm.width));
    };
    Value variance = meanOf(squares), mean = sums ? meanOf(sums) : Value();
    if (mean) {
      // The difference loses less than rounding the input did, whose variance is the least it gets.
      int precision = int(norm.type.getFPMantissaWidth());
      Value square = edit.times(mean, mean);
      Value noise = edit.times(square, std::ldexp(1, -2 * (precision + 1)));
      variance =
          arith::MaximumFOp::create(edit, arith::SubFOp::create(edit, variance, square), noise);
    }
    return {mean, math::RsqrtOp::create(edit, edit.plus(variance, createF32(edit, norm.epsilon)))};
  }

  Product rewriteConsumer(Product consumer) {
    std::optional<NormWeights> weights;
    if (!storesScaled)
      weights.emplace(consumer, norm);
    SmallVector<Value, 2> replaced(consumer.getBody()->getArguments());
    if (norm.hasShift())
      for (auto [sum, factor] : llvm::zip_equal(replaced, weights->factors))
        sum = takeBias(sum, factor.shift);

    Editor edit(consumer, op.getLoc());
    edit.draft.factors[0].operand = edit.draft.addOperand(left);
    auto [mean, factor] = computeStatistics(edit);
    bool storesStatistics = isLoaded && !statistics;
    if (storesStatistics) {
      int64_t count = mean ? 2 : 1;
      unsigned result = edit.addResult(TensorType::get({norm.rows, count}, factor.getType()));
      edit.storeStatistic(factor, {result, edit.row * count});
      if (mean)
        edit.storeStatistic(edit.times(edit.times(mean, -1), factor),
                            {result, edit.row * count + 1});
    }
    // It is loaded, so that layers still share their kernels.
    factor =
        edit.times(factor, edit.load(edit.createVector(1 / (weights ? weights->gain : gain)), 0));
    for (auto [index, old] : llvm::enumerate(replaced)) {
      Value scaled = edit.times(edit.draft.body->getArgument(index), factor), sum = scaled;
      if (weights)
        edit.draft.factors[index + 1] = {{0, 1, norm.width},
                                         edit.draft.addOperand(weights->factors[index].weights)};
      if (norm.hasShift())
        sum = edit.plus(sum,
                        edit.load(edit.createVector(weights->factors[index].shift), edit.column));
      old.replaceAllUsesExcept(sum, scaled.getDefiningOp());
    }
    consumer = std::move(edit).finish();
    if (storesStatistics)
      statistics = consumer->getResults().back();
    return consumer;
  }

  /// A post-norm layer adds the norm's result to a later product.
  void rebuildLoads(Product reader) {
    SmallVector<LoadOp> loads = findLoads(reader, op.getResult(0));
    std::vector<double> shift = norm.shift;
    // One vector can hold the shift and a bias, if the two are only added together.
    Value beside = norm.hasShift() && loads.size() == 1 ? findAddend(loads.front()) : Value();
    Value sum = reader.getBody()->getArgument(0);
    bool takesBias =
        beside && beside.hasOneUse() && llvm::is_contained(sum.getUsers(), beside.getDefiningOp());
    if (takesBias && takeBias(sum, shift) == beside)
      beside.replaceAllUsesWith(sum);

    Editor edit(reader, op.getLoc());
    Dim first = edit.row * shapeOf(statistics)[1];
    Value value = edit.load(input(), loads.front().getOffset());
    value = edit.times(value, edit.load(statistics, first));
    if (norm.isCentred)
      value = edit.plus(value, edit.load(statistics, first + 1));
    value = edit.times(value, edit.load(edit.createVector(norm.scale, norm.type), edit.column));
    if (norm.hasShift())
      value = edit.plus(value, edit.load(edit.createVector(shift), edit.column));
    for (LoadOp load : loads)
      load.replaceAllUsesWith(value);
    std::move(edit).finish();
  }

  RowsOp op;
  mutable RowNorm norm;
  const Ranges &symbols;

  Product producer;
  StoreOp store;
  /// All that use the norm's result, in order, and those of them that multiply it.
  SmallVector<Product> readers, consumers;
  bool isLoaded = false;
  int64_t segment = 0;
  /// Whether the producer also stores its result times the scale and `gain`. If not, the scale goes
  /// into the consumers' weights.
  bool storesScaled = false;
  double gain = 1;

  /// What the consumers multiply, the sums of its segments, and each row's factor and offset.
  Value left, squares, sums, statistics;
};

struct FoldNorms : impl::FoldNormsBase<FoldNorms> {
  void rewrite(Block &body, const Ranges &ranges) override {
    // `--precision` proves from the norms that what it narrows cannot overflow.
    if (getOperation()->hasAttr(narrowedAttr) || convolvesImages(body))
      return;
    for (RowsOp op : llvm::to_vector(body.getOps<RowsOp>()))
      if (std::optional<RowNorm> norm =
              op->use_empty() ? std::nullopt : RowNorm::match(op->getResult(0)))
        if (Folder folder(op, std::move(*norm), ranges); folder.plan())
          folder.fold();
  }
};

} // namespace
} // namespace warpsmith::graph
