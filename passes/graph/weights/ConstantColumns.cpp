#include "passes/graph/weights/ConstantColumns.h"

#include "dialects/graph/Constants.h"
#include "dialects/graph/evaluate/Evaluate.h"
#include "passes/graph/rewrite/TensorBuilder.h"
#include "support/MappedPages.h"
#include "support/Parallel.h"

using namespace mlir;

namespace warpsmith::graph {

static int64_t valueAt(const Dim &offset, unsigned axis, int64_t coordinate) {
  std::array<int64_t, 2> point{};
  point[axis] = coordinate;
  return evaluateDim(offset, {}, point);
}

std::optional<std::vector<int64_t>> tabulate(const Dim &offset, ArrayRef<Dim> shape,
                                             unsigned axis) {
  Dim along = offset - offset.substituteCoordinate(axis, 0);
  std::optional<int64_t> length = shape[axis].getConstant();
  if (!length || along.dependsOn(1 - axis) || !along.symbols().empty())
    return std::nullopt;
  std::vector<int64_t> distances(*length);
  for (auto [index, distance] : llvm::enumerate(distances))
    distance = valueAt(along, axis, int64_t(index));
  return distances;
}

std::optional<ConstantColumns> ConstantColumns::of(Value matrix) {
  if (!typeOf(matrix).getStaticShape())
    return std::nullopt;
  return of({matrix, coordinatesOf(shapeOf(matrix))}, shapeOf(matrix), 0);
}

std::optional<ConstantColumns> ConstantColumns::of(const TensorElement &viewed, ArrayRef<Dim> shape,
                                                   int depth) {
  // Shared operands are read once for each use.
  constexpr int deepestMap = 6;
  Ranges ranges = Ranges().withDomain(shape);
  auto [tensor, index] = skipViews(viewed, ranges);
  Operation *op = tensor.getDefiningOp();
  ConstantColumns columns;
  columns.element = elementTypeOf(tensor);
  columns.count = shape[1].constantTerm();

  if (auto constant = dyn_cast_if_present<ConstantOp>(op); constant && hasData(constant)) {
    Dim offset = ranges.simplify(linearize(index, shapeOf(tensor)));
    std::optional<std::vector<int64_t>> offsets = tabulate(offset, shape, 0);
    if (!offsets || !offset.symbols().empty())
      return std::nullopt;
    columns.bytes = getBytes(constant);
    columns.start = offset.substituteCoordinate(0, 0);
    columns.offsets = std::move(*offsets);
    return columns;
  }

  auto map = dyn_cast_if_present<MapOp>(op);
  auto isKnown = [](Operation &scalar) { return getScalarFunction(&scalar) != nullptr; };
  if (!map || depth == deepestMap || map.getInputs().empty() ||
      !llvm::all_of(map.getBody()->without_terminator(), isKnown))
    return std::nullopt;
  for (Value input : map.getInputs()) {
    std::optional<ConstantColumns> operand = of({input, index}, shape, depth + 1);
    if (!operand)
      return std::nullopt;
    columns.inputs.push_back(std::move(*operand));
  }
  columns.program = *ScalarProgram::compile(*map.getBody(), Arithmetic::OwnType);
  return columns;
}

Array ConstantColumns::read(int64_t column) {
  if (!program)
    return Array::gather(element, bytes, valueAt(start, 1, column), offsets);
  auto operands =
      llvm::map_to_vector<3>(inputs, [&](ConstantColumns &input) { return input.read(column); });
  Array result = Array::zeros(element, operands.front().shape);
  (void)program->runOnAll(llvm::to_vector(llvm::make_pointer_range(operands)), result);
  return result;
}

void ConstantColumns::forEach(function_ref<void(int64_t, const Array &)> visit) const {
  constexpr int64_t perJob = 256;
  parallelFor(llvm::divideCeil(count, perJob), [&](size_t job) {
    // Programs keep their variables in themselves.
    ConstantColumns own = *this;
    int64_t first = int64_t(job) * perJob;
    for (int64_t column = first; column < std::min(first + perJob, count); ++column)
      visit(column, own.read(column));
  });
  releaseSources();
}

void ConstantColumns::releaseSources() const {
  releasePages(bytes.data(), bytes.size());
  llvm::for_each(inputs, std::mem_fn(&ConstantColumns::releaseSources));
}

ConstantRows::ConstantRows(Type element, int64_t rows, int64_t columns, int64_t alignment)
    : element(element), rows(rows), columns(columns),
      pitch(llvm::alignTo(columns, 8 * alignment / getStorageBits(element))),
      bytes(getStorageBytes(element, rows * pitch)) {}

void ConstantRows::set(int64_t row, std::vector<Scalar> elements) {
  llvm::copy(Array{element, {columns}, std::move(elements)}.encode(),
             bytes.begin() + getStorageBytes(element, row * pitch));
}

Value ConstantRows::create(OpBuilder &builder, Location loc, StringRef name) && {
  auto type = TensorType::get({rows, pitch}, element);
  Value padded = createConstant(builder, loc, type, std::move(bytes), name);
  return pitch == columns ? padded : TensorBuilder(loc, builder).slice(padded, {rows, columns});
}

std::string getWeightName(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  while (op && op->getNumOperands() > 0)
    op = op->getOperand(0).getDefiningOp();
  auto constant = dyn_cast_if_present<ConstantOp>(op);
  return constant && constant.getName() ? constant.getName()->str() : "constant";
}

} // namespace warpsmith::graph
