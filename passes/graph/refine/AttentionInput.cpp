#include "passes/graph/refine/AttentionInput.h"

#include "dialects/graph/evaluate/Evaluate.h"
#include "passes/graph/caches/NewPositions.h"
#include "passes/graph/rewrite/Accesses.h"

using namespace mlir;

namespace warpsmith::graph {

static Dims pick(ArrayRef<Dim> values, ArrayRef<unsigned> axes) {
  return llvm::map_to_vector<4>(axes, [&](unsigned axis) { return values[axis]; });
}

/// Sorts the axes into those of rows and of places, if `row` visits each of `rows` once.
static bool splitAxes(AttentionInput &input, const Dim &row, const Dim &rows) {
  constexpr size_t mostRowAxes = 4;
  for (unsigned axis = 0; axis < input.domain.size(); ++axis)
    (row.dependsOn(axis) ? input.rowAxes : input.placeAxes).push_back(axis);
  std::optional<int64_t> places = product(pick(input.domain, input.placeAxes)).getConstant();
  if (!places || input.rowAxes.size() > mostRowAxes ||
      product(pick(input.domain, input.rowAxes)) != rows)
    return false;
  input.places = *places;
  do {
    if (row == linearize(pick(coordinatesOf(input.domain), input.rowAxes),
                         pick(input.domain, input.rowAxes)))
      return true;
  } while (std::ranges::next_permutation(input.rowAxes).found);
  return false;
}

/// `column` at each place where the guards hold, if none of them depends on the row or a symbol.
static std::optional<std::vector<int64_t>> tabulateColumns(const AttentionInput &input,
                                                           const Dim &column, ArrayRef<Dim> guards,
                                                           int64_t width) {
  auto isUnknown = [&](const Dim &dim) {
    return !dim.symbols().empty() ||
           llvm::any_of(input.rowAxes, [&](unsigned axis) { return dim.dependsOn(axis); });
  };
  if (isUnknown(column) || llvm::any_of(guards, isUnknown))
    return std::nullopt;
  SmallVector<int64_t> point(input.domain.size());
  auto valueOf = [&](const Dim &dim) { return evaluateDim(dim, {}, point); };
  std::vector<int64_t> columns(input.places, -1);
  for (auto [place, read] : llvm::enumerate(columns)) {
    auto rest = int64_t(place);
    for (unsigned axis : llvm::reverse(input.placeAxes)) {
      point[axis] = rest % input.domain[axis].constantTerm();
      rest /= input.domain[axis].constantTerm();
    }
    if (llvm::any_of(guards, [&](const Dim &guard) { return valueOf(guard) < 0; }))
      continue;
    read = valueOf(column);
    if (read < 0 || read >= width)
      return std::nullopt;
  }
  return columns;
}

/// Where the product's result holds what a norm makes its element at `offset` from.
static std::optional<Dim> lookThroughNorm(AttentionInput &input, const Dim &offset,
                                          const Ranges &ranges, Dim &inHead) {
  std::optional<Dims> point = input.norm->findPoint(offset, ranges);
  if (!point)
    return std::nullopt;
  Dim source = input.norm->source.substituteCoordinates(*point);
  inHead = point->pop_back_val();
  if (!input.reads.empty() && input.normRow != *point)
    return std::nullopt;
  input.normRow = *point;
  return source;
}

std::optional<AttentionInput> AttentionInput::of(StoreOp store, Product product,
                                                 ArrayRef<HeadNorm> norms, const Ranges &symbols) {
  auto op = cast<RowsOp>(store->getParentOp());
  AttentionInput input{.store = store, .ops = findOpsBehind(store)};
  std::tie(input.origin, input.domain) = findNewPositions(op);
  Ranges ranges = symbols.withDomain(input.domain);
  Dims point = coordinatesOf(input.domain);
  for (auto [coordinate, start] : llvm::zip_equal(point, input.origin))
    coordinate += start;
  auto translate = substitution(point, ranges);

  int64_t width = product.getN().constantTerm();
  std::optional<Dim> sharedRow;
  for (Operation *scalar : input.ops) {
    auto load = dyn_cast<LoadOp>(scalar);
    Operation *source = load ? op.getOperand(load.getTensor()).getDefiningOp() : nullptr;
    const HeadNorm *norm =
        llvm::find_if(norms, [&](const HeadNorm &each) { return each.op == source; });
    norm = norm == norms.end() ? nullptr : norm;
    if (source != product && !norm)
      continue;
    if (std::exchange(input.norm, norm) != norm && sharedRow)
      return std::nullopt;
    Dim inHead;
    std::optional<Dim> offset = translate(load.getOffset());
    if (norm && !(offset = lookThroughNorm(input, *offset, ranges, inHead)))
      return std::nullopt;
    auto [row, column] = offset->splitMultiples(width);
    if (!sharedRow && !splitAxes(input, row, product.getM()))
      return std::nullopt;
    if (load.getExtra() || load.getMask() || row != sharedRow.value_or(row) || input.places > width)
      return std::nullopt;
    sharedRow = row;
    Dims guards = llvm::map_to_vector<4>(load.getGuards(), translate);
    llvm::erase_if(guards, [&](const Dim &guard) { return ranges.provablyNonNegative(guard); });
    std::optional<std::vector<int64_t>> columns = tabulateColumns(input, column, guards, width);
    if (!columns || (norm && !tabulateColumns(input, inHead, guards, norm->size())))
      return std::nullopt;
    input.reads.emplace_back(load, std::move(*columns));
  }
  auto isUsable = [&](int64_t place) {
    return llvm::is_contained({size_t(1), size_t(2)}, input.columnsAt(place).size());
  };
  if (input.places == 0 || !llvm::all_of(llvm::seq(input.places), isUsable))
    return std::nullopt;
  return input;
}

Dims AttentionInput::pointAt(const Dim &row, const Dim &place, const Ranges &ranges) const {
  Dims point = origin;
  for (const auto &[axes, position] : {std::pair(&rowAxes, row), std::pair(&placeAxes, place)})
    for (auto [axis, index] : llvm::zip(*axes, delinearize(position, pick(domain, *axes), ranges)))
      point[axis] += index;
  return point;
}

std::optional<Strided> AttentionInput::findInRows(MatrixAttr matrix, ArrayRef<Dim> shape,
                                                  const Ranges &symbols) const {
  graph::Address stored = StoreOp(store).getAddress();
  if (!isPlain(stored) || stored.offset != rowMajor(domain) ||
      StoreOp(store).getTensorType().getNumElements() != product(domain))
    return std::nullopt;
  Ranges ranges = symbols.withDomain(shape);
  Dims at = coordinatesOf(shape);
  Dims point = delinearize(matrix.getOffset() + at[at.size() - 2] * matrix.getRowStride() +
                               at.back() * matrix.getColumnStride(),
                           domain, ranges);
  auto position = [&](ArrayRef<unsigned> axes) {
    return linearize(pick(point, axes), pick(domain, axes));
  };
  std::optional<Strided> found =
      asMatrix(position(rowAxes) * places + position(placeAxes), shape, ranges);
  return found && found->columnStride == 1 ? found : std::nullopt;
}

SmallVector<int64_t, 2> AttentionInput::columnsAt(int64_t place) const {
  SmallVector<int64_t, 2> found;
  for (const std::vector<int64_t> &columns : llvm::make_second_range(reads))
    if (columns[place] >= 0 && !llvm::is_contained(found, columns[place]))
      found.insert(llvm::lower_bound(found, columns[place]), columns[place]);
  return found;
}

} // namespace warpsmith::graph
