// What the op-kinds compute: products and attention fill in a row, and the body then runs over it.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Codes.h"
#include "dialects/graph/evaluate/BlockEvaluator.h"
#include "dialects/graph/evaluate/Reader.h"
#include "dialects/graph/evaluate/Recurrence.h"

#include "llvm/ADT/BitVector.h"

#include <complex>
#include <numbers>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Runs a prologue or a score region over a row.
LogicalResult filter(BlockEvaluator &evaluator, Block &block, const Extents &point, Row &row) {
  int64_t length = std::ssize(row);
  if (length == 0)
    return success();
  evaluator.rowOf(block.getArgument(0)) = row;
  LogicalResult result = evaluator.run(point, length);
  const Row &yielded = evaluator.rowOf(block.back().getOperand(0));
  row = yielded.size() == 1 ? Row(length, yielded.front()) : yielded;
  return result;
}

/// Fills in the accumulators of a product, a row at a time.
class Multiplier {
public:
  Multiplier(Product op, BlockMemory &memory, const SymbolValues &symbols)
      : op(op), reader(op, memory.operands, symbols), depth(reader.valueOf(op.getDepth())) {
    if (op.getPrologue())
      prologue.emplace(op, *op.getPrologue(), memory, symbols);
  }

  LogicalResult run(const Extents &point, int64_t columns, BlockEvaluator &epilogue) {
    Row left(std::max<int64_t>(reader.valueOf(op.getColumnsOfA()), 0));
    if (failed(readLeft(point, left)) || failed(applyChain(point, left)) ||
        (prologue && failed(filter(*prologue, *op.getPrologue(), point, left))) ||
        failed(scaleLeft(point, left)) || failed(findGroup(point)))
      return failure();
    for (BlockArgument accumulator : op.getBody()->getArguments()) {
      Row &sums = epilogue.rowOf(accumulator);
      sums.assign(columns, ofReal(0));
      unsigned factor = accumulator.getArgNumber();
      if (failed(op.isQuantized()
                     ? multiplyByCodes(left, factor, point, sums)
                     : reader.multiply(left, ofGroup(op.getBs()[factor]), point, sums)))
        return failure();
    }
    return success();
  }

private:
  LogicalResult readLeft(const Extents &point, Row &left) {
    int64_t row = point[point.size() - 2];
    if (std::optional<unsigned> sources = op.getSources()) {
      Row source(1);
      if (failed(reader.read(PlaceAttr::get(op.getContext(), *sources, row), {}, source)))
        return failure();
      row = source[0].integer;
      if (row < 0 || row >= reader.valueOf(op.getRowsOfA())) {
        llvm::fill(left, ofReal(0));
        return success();
      }
    }
    return reader.readRow(op.getA(), point, row, left);
  }

  /// It trusts the runs, so wrong ones show in the result.
  LogicalResult findGroup(const Extents &point) {
    GroupsAttr groups = op.getGroupsAttr();
    if (!groups)
      return success();
    auto read = [&](unsigned operand, int64_t offset, Row &into) {
      return reader.read(PlaceAttr::get(op.getContext(), operand, offset), {}, into);
    };
    int64_t row = point.front();
    if (RunsAttr runs = groups.getRuns()) {
      Row list(reader.valueOf(shapeOf(op->getOperand(runs.getOperand()))[0]));
      if (list.empty() || failed(read(runs.getOperand(), 0, list)))
        return op.emitOpError("has an empty list of runs");
      auto firsts = ArrayRef(list).drop_front().take_front(list[0].integer);
      const Scalar *next = llvm::find_if(firsts, [&](Scalar first) { return first.integer > row; });
      if (next == firsts.begin() || row - next[-1].integer >= reader.valueOf(runs.getLongest()))
        return op.emitOpError("has no run with row ") << row;
      row = next[-1].integer;
    }
    Row group(1);
    LogicalResult found = read(groups.getOperand(), row, group);
    firstColumn =
        std::clamp<int64_t>(group[0].integer, 0, groups.getCount() - 1) * groups.getStride();
    return found;
  }

  /// The columns of a right factor, or of its scales or zeros, that the current row meets.
  MatrixAttr ofGroup(MatrixAttr all) const {
    if (firstColumn == 0)
      return all;
    return MatrixAttr::get(all.getContext(), all.getOperand(),
                           all.getOffset() + all.getColumnStride() * firstColumn,
                           all.getRowStride(), all.getColumnStride(), all.getWindow());
  }

  LogicalResult applyChain(const Extents &point, Row &left) {
    if (!op.getChainAttr())
      return success();
    Row a = std::exchange(left, Row(depth, ofReal(0)));
    return reader.multiply(a, op.getChainAttr().getB(), point, left);
  }

  LogicalResult multiplyByCodes(const Row &left, unsigned factor, const Extents &point, Row &sums) {
    Row right(sums.size());
    for (int64_t k = 0; k < depth; ++k) {
      if (failed(readRight(factor, point, k, right)))
        return failure();
      for (auto [sum, element] : llvm::zip(sums, right))
        sum.real += left[k].real * element.real;
    }
    return success();
  }

  LogicalResult scaleLeft(const Extents &point, Row &left) {
    BlocksAttr blocks = op.getBlocksAttr();
    if (!blocks || !blocks.getLeftScales())
      return success();
    Row scales(llvm::divideCeil(left.size(), blocks.getSize()));
    LogicalResult read =
        reader.readRow(blocks.getLeftScales(), point, point[point.size() - 2], scales);
    for (auto [k, element] : llvm::enumerate(left))
      element.real *= scales[k / blocks.getSize()].real;
    return read;
  }

  /// The values of row `k` of a right factor.
  LogicalResult readRight(unsigned factor, const Extents &point, int64_t k, Row &values) {
    int64_t stored = op.hasPreparedCodes()
                         ? Interleaving(op.getRightType(), op.getFactorType()).positionOf(k)
                         : k;
    if (failed(reader.readRow(ofGroup(op.getBs()[factor]), point, stored, values)))
      return failure();
    if (op.getRightType().isInteger())
      for (Scalar &code : values)
        code = ofReal(static_cast<double>(code.integer));
    BlocksAttr blocks = op.getBlocksAttr();
    if (!blocks)
      return success();

    Row zeros(values.size(), ofReal(0)), scales(values.size(), ofReal(1));
    auto lacks = [&](ArrayRef<MatrixAttr> list, Row &into) {
      return !list.empty() &&
             failed(reader.readRow(ofGroup(list[factor]), point, k / blocks.getSize(), into));
    };
    if (lacks(blocks.getZeros(), zeros) || lacks(blocks.getScales(), scales))
      return failure();
    for (auto [value, zero, scale] : llvm::zip(values, zeros, scales))
      value.real = (value.real - zero.real) * scale.real;
    return success();
  }

  Product op;
  Reader reader;
  int64_t depth, firstColumn = 0;
  std::optional<BlockEvaluator> prologue;
};

/// Fills in the output of an attention, a query at a time. It trusts the hints, so wrong ones show
/// in the result.
class Attender {
public:
  Attender(AttentionOp op, BlockMemory &memory, const SymbolValues &symbols)
      : op(op), reader(op, memory.operands, symbols),
        keys(std::max<int64_t>(reader.valueOf(op.getKeys()), 0)) {
    if (op.getScore())
      region.emplace(op, *op.getScore(), memory, symbols);
  }

  LogicalResult run(const Extents &point, BlockEvaluator &body) {
    Row scores(keys);
    llvm::BitVector isLeftOut(keys);
    if (failed(findSequence(point)) || failed(multiply(point, scores)) ||
        failed(mask(point, scores, isLeftOut)))
      return failure();
    double top = -INFINITY, total = 0;
    for (Scalar score : scores)
      top = combine(ReduceKind::Max, true, ofReal(top), score).real;
    bool isCleared = keys == 0 || (top == -INFINITY && op.getZeroDeadRows()) ||
                     (!std::isfinite(top) && op.getZeroNanRows());

    Row &output = body.rowOf(op.getBody()->getArgument(0));
    output.assign(op.getValueSize(), ofReal(0));
    Row value(output.size());
    for (int64_t key = 0; key < keys; ++key) {
      if (isLeftOut[key])
        continue;
      if (failed(readKey(op.getV(), valueStride(), point, key, value)))
        return failure();
      double weight = isCleared ? 0 : std::exp(scores[key].real - top);
      total += weight;
      for (auto [sum, element] : llvm::zip(output, value))
        sum.real += weight * element.real;
    }
    for (Scalar &sum : output)
      sum.real /= isCleared ? 1 : total;
    if (Value logSumExp = op.getLogSumExp())
      body.rowOf(logSumExp) = {ofReal(std::isfinite(top) ? top + std::log(total) : top)};
    return success();
  }

private:
  int64_t keyStride() { return op.getPages() ? op.getPages().getKeyStride() : 0; }
  int64_t valueStride() { return op.getPages() ? op.getPages().getValueStride() : 0; }

  LogicalResult readTable(unsigned operand, int64_t offset, Row &into) {
    return reader.read(PlaceAttr::get(op.getContext(), operand, offset), {}, into);
  }

  LogicalResult findSequence(const Extents &point) {
    own = {.endKey = keys};
    SequencesAttr sequences = op.getSequencesAttr();
    if (!sequences)
      return success();
    Row owner(1), ends(2), length(1);
    if (failed(readTable(sequences.getOwners(), point[point.size() - 2], owner)) ||
        failed(readTable(sequences.getStarts(), owner[0].integer, ends)))
      return failure();
    own = {owner[0].integer, ends[0].integer, std::min(ends[1].integer, keys)};
    if (!op.getPages())
      return success();
    if (failed(readTable(op.getPages().getLengths(), own.number, length)))
      return failure();
    own = {own.number, 0, std::min(length[0].integer, keys), length[0].integer - ends[1].integer};
    return success();
  }

  LogicalResult readKey(MatrixAttr matrix, int64_t stride, const Extents &point, int64_t key,
                        Row &into) {
    PagesAttr pages = op.getPages();
    if (!pages)
      return reader.readRow(matrix, point, key, into);
    Row page(1);
    int64_t width = reader.valueOf(shapeOf(op.getOperand(pages.getTable())).back());
    if (failed(readTable(pages.getTable(), own.number * width + key / pages.getSize(), page)))
      return failure();
    auto inPage = MatrixAttr::get(op.getContext(), matrix.getOperand(),
                                  matrix.getOffset() + page[0].integer * stride,
                                  matrix.getRowStride(), matrix.getColumnStride(), nullptr);
    return reader.readRow(inPage, point, key % pages.getSize(), into);
  }

  LogicalResult multiply(const Extents &point, Row &scores) {
    Row query(op.getDepth()), key(op.getDepth());
    if (failed(reader.readRow(op.getQ(), point, point[point.size() - 2], query)))
      return failure();
    for (int64_t j = std::max<int64_t>(own.firstKey, 0); j < own.endKey; ++j) {
      if (failed(readKey(op.getK(), keyStride(), point, j, key)))
        return failure();
      double sum = 0;
      for (auto [a, b] : llvm::zip(query, key))
        sum += a.real * b.real;
      scores[j].real = sum * op.getScale().convertToDouble();
    }
    return success();
  }

  LogicalResult mask(Extents point, Row &scores, llvm::BitVector &isLeftOut) {
    using enum AttentionOp::SpanField;
    Row changed = scores, valid{ofInteger(keys)}, spans(op.getModerate() ? NearEnd + 1 : NearFirst);
    Row flags(reader.valueOf(op.countFlags()) > 0 ? op.moderateFlags : 0);
    spans[AliveFirst] = spans[PlainFirst] = spans[PlainEnd] = ofInteger(0);
    spans[AliveEnd] = ofInteger(keys);
    if ((region && failed(filter(*region, *op.getScore(), point, changed))) ||
        failed(reader.read(op.getValidAttr(), point, valid)) ||
        failed(reader.read(op.getSpansAttr(), point, spans)) ||
        (!flags.empty() && failed(reader.read(op.getModerateAttr(), point, flags))))
      return failure();
    auto isIn = [&](int64_t key, int first, int end) {
      return spans[first].integer <= key && key < spans[end].integer;
    };
    bool skipsFar = !flags.empty() && llvm::all_of(flags, [](Scalar x) { return x.integer == 1; });
    auto holds = [&](const Dim &guard) { return reader.valueOf(guard, point) >= 0; };
    point[point.size() - 2] += own.shift;
    for (int64_t key = 0; key < keys; point.back() = ++key) {
      isLeftOut[key] = key < own.firstKey || key >= own.endKey ||
                       !isIn(key, AliveFirst, AliveEnd) || key >= valid[0].integer ||
                       !llvm::all_of(op.getGuards(), holds) ||
                       (skipsFar && !isIn(key, NearFirst, NearEnd));
      if (isLeftOut[key])
        scores[key].real = -INFINITY;
      else if (!isIn(key, PlainFirst, PlainEnd))
        scores[key] = changed[key];
    }
    return success();
  }

  AttentionOp op;
  Reader reader;
  int64_t keys;
  std::optional<BlockEvaluator> region;
  /// The sequence of the query at hand. `shift` turns a query into the key that it counts as.
  struct {
    int64_t number = 0, firstKey = 0, endKey = 0, shift = 0;
  } own;
};

/// Fills in the spectrum of a signal, by the definition.
class Transformer {
public:
  Transformer(FourierOp op, const Array &signals) : op(op), signals(signals) {
    double turn = (op.getInverse() ? 2 : -2) * std::numbers::pi;
    for (int64_t step = 0; step < op.getLength(); ++step)
      roots.push_back(std::polar(1.0, turn * double(step) / double(op.getLength())));
  }

  void run(int64_t row, int64_t columns, BlockEvaluator &body) {
    int64_t length = op.getLength(), parts = op.getParts();
    const Scalar *signal = &signals.elements[row * length * parts];
    Row &spectrum = body.rowOf(op.getBody()->getArgument(0));
    spectrum.clear();
    for (int64_t bin = 0; bin < columns / 2; ++bin) {
      std::complex<double> sum;
      for (int64_t i = 0; i < length; ++i)
        sum += roots[i * bin % length] *
               std::complex(signal[i * parts].real, parts == 2 ? signal[2 * i + 1].real : 0);
      llvm::append_values(spectrum, ofReal(sum.real()), ofReal(sum.imag()));
    }
  }

private:
  FourierOp op;
  const Array &signals;
  std::vector<std::complex<double>> roots;
};

LogicalResult allocateResults(OpKind op, BlockMemory &memory, const SymbolValues &symbols) {
  for (OpResult result : op->getResults()) {
    Extents shape = evaluateShape(shapeOf(result), symbols);
    if (llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
      return op.emitError("has no valid shape for these inputs: ") << toString(shapeOf(result));
    bool isTied = static_cast<bool>(op.getTiedOperand(result.getResultNumber()));
    Value old = isTied ? op->getOperand(0) : getAppendedTo(result);
    size_t operand = llvm::find(op->getOperands(), old) - op->operand_begin();
    memory.results.push_back(old ? *memory.operands[operand]
                                 : Array::zeros(elementTypeOf(result), shape));
    memory.stored.emplace_back(memory.results.back().size(), isTied);
  }
  return success();
}

/// Runs the rows with the given numbers, or all.
LogicalResult runRows(OpKind op, BlockMemory &memory, const SymbolValues &symbols,
                      std::optional<ArrayRef<int64_t>> only) {
  if (auto recurrence = dyn_cast<RecurrenceOp>(*op))
    return runRecurrence(recurrence, memory, symbols, only);
  BlockEvaluator body(op, *op.getBody(), memory, symbols);
  std::optional<Transformer> transformer;
  if (auto fourier = dyn_cast<FourierOp>(*op))
    transformer.emplace(fourier, *memory.operands.front());
  std::optional<Multiplier> multiplier;
  if (auto product = dyn_cast<Product>(*op))
    multiplier.emplace(product, memory, symbols);
  std::optional<Attender> attender;
  if (auto attention = dyn_cast<AttentionOp>(*op))
    attender.emplace(attention, memory, symbols);
  Extents starts = evaluateShape(op.getDomain(), symbols);
  int64_t length = std::exchange(starts.back(), 1);
  bool isSound = length >= 0;
  if (length <= 0 && !RowUniformity(op).storesPerRow())
    return success(isSound);

  auto run = [&](ArrayRef<int64_t> start) {
    Extents point(start);
    if (transformer)
      transformer->run(point.front(), length, body);
    isSound = isSound && (!multiplier || succeeded(multiplier->run(point, length, body))) &&
              (!attender || succeeded(attender->run(point, body))) &&
              succeeded(body.run(point, length));
  };
  if (!only)
    forEachCoordinate(starts, run);
  for (int64_t row : only.value_or(ArrayRef<int64_t>())) {
    Extents start(starts.size());
    for (size_t axis = starts.size(); axis-- > 0; row /= starts[axis])
      start[axis] = row % starts[axis];
    run(start);
  }
  return success(isSound);
}

} // namespace

FailureOr<std::vector<Store>> evaluateRows(Operation *op, ArrayRef<const Array *> operands,
                                           const SymbolValues &symbols, ArrayRef<int64_t> rows) {
  BlockMemory memory{.operands = operands, .log = std::vector<Store>()};
  for (Value result : op->getResults())
    memory.results.push_back({elementTypeOf(result), evaluateShape(shapeOf(result), symbols)});
  if (failed(runRows(cast<OpKind>(op), memory, symbols, rows)))
    return failure();
  return std::move(*memory.log);
}

FailureOr<SmallVector<Array, 1>> evaluateOpKind(Operation *operation,
                                                ArrayRef<const Array *> operands,
                                                const SymbolValues &symbols) {
  auto op = dyn_cast<OpKind>(operation);
  if (!op)
    return operation->emitOpError("cannot be evaluated");
  BlockMemory memory{.operands = operands};
  if (failed(allocateResults(op, memory, symbols)) ||
      failed(runRows(op, memory, symbols, std::nullopt)))
    return failure();

  for (auto [result, stored] : llvm::zip_equal(op->getResults(), memory.stored))
    if (auto missing = llvm::find(stored, false);
        missing != stored.end() && !getAppendedTo(result) && !findAppender(result))
      return op.emitOpError("never stores element ")
             << missing - stored.begin() << " of result " << result.getResultNumber();
  return std::move(memory.results);
}

} // namespace warpsmith::graph
