#include "compiler/retarget/Graph.h"

#include "compiler/import/Builder.h"
#include "dialects/graph/Model.h"

#include <numbers>

using namespace mlir;

namespace warpsmith::retarget {

using import::Expr;
using Kind = Subscript::Kind;

namespace {

/// An axis of an intermediate tensor: one of the output's, or one of these.
using Label = int;
constexpr Label unit = -1, depth = -2, key = -3;
using Labels = SmallVector<Label>;

/// Builds one output as an importer would, so that fusion finds the usual patterns.
class OutputBuilder {
public:
  OutputBuilder(import::Builder &b, std::span<const Tensor> tensors, ArrayRef<Value> inputs,
                const Definition &definition, Type element)
      : b(b), inputs(inputs), definition(definition), output(tensors[definition.tensor]),
        element(element) {}

  Value build();

private:
  Value align(const Access &access, int operand, const Labels &labels);
  Value toOutput(Value x, const Labels &labels);
  Value buildScores(const Access &access, const Labels &batch);
  Value buildSource(const Access &access, Type type);
  Labels batchOf(const Access &access) const;

  import::Builder &b;
  ArrayRef<Value> inputs;
  const Definition &definition;
  const Tensor &output;
  Type element;
};

} // namespace

Type typeOf(ElementType type, MLIRContext *context) {
  Builder types(context);
  return type == ElementType::F16    ? types.getF16Type()
         : type == ElementType::BF16 ? types.getBF16Type()
                                     : types.getF32Type();
}

static Labels operator+(Labels labels, const Labels &more) {
  labels.append(more);
  return labels;
}

/// `known` starts with the sources. `any` is some f32 of the body, which constants are made like.
static Expr emit(const Formula *formula, std::map<const Formula *, Expr> &known, Expr any) {
  if (auto found = known.find(formula); found != known.end())
    return found->second;
  SmallVector<Expr> x;
  for (int index = 0; index < arityOf(formula->op); ++index)
    x.push_back(emit(formula->operands[index], known, any));
  // clang-format off
  auto compute = [&]() -> Expr {
    switch (formula->op) {
    case Op::Constant: return any.like(formula->number);
    case Op::Convert: return x[0].cast(typeOf(formula->type, any.getValue().getContext()));
    case Op::Negate: return -x[0];
    case Op::Abs: return abs(x[0]);
    case Op::Exp2: return x[0].apply<math::Exp2Op>();
    case Op::Log2: return x[0].apply<math::Log2Op>();
    case Op::Tanh: return tanh(x[0]);
    case Op::Sqrt: return sqrt(x[0]);
    case Op::Not: return ~x[0];
    case Op::Add: return x[0] + x[1];
    case Op::Subtract: return x[0] - x[1];
    case Op::Multiply: return x[0] * x[1];
    case Op::Divide: return x[0] / x[1];
    case Op::Max: return x[0].apply<arith::MaxNumFOp>(x[1]);
    case Op::Min: return x[0].apply<arith::MinNumFOp>(x[1]);
    case Op::Less: return x[0] < x[1];
    case Op::LessOrEqual: return x[0] <= x[1];
    case Op::Equal: return equal(x[0], x[1]);
    case Op::And: return x[0] & x[1];
    case Op::Or: return x[0] | x[1];
    case Op::Select: return select(x[0], x[1], x[2]);
    default: llvm_unreachable("a source is known from the start");
    }
  };
  // clang-format on
  return known.emplace(formula, compute()).first->second;
}

/// The one product of a score.
static const Formula *sourceIn(const Formula *formula) {
  while (!formula->isSource())
    formula = formula->operands[formula->operands[0]->op == Op::Constant];
  return formula;
}

/// An input with the axes `labels`. It is repeated along those of the output that it lacks.
Value OutputBuilder::align(const Access &access, int operand, const Labels &labels) {
  Value x = inputs[access.formula->tensors[operand]];
  ArrayRef<Subscript> subscripts = access.subscripts[operand];
  auto labelOf = [](const Subscript &subscript) {
    return subscript.kind == Kind::Depth ? depth
           : subscript.kind == Kind::Key ? key
                                         : subscript.axis;
  };
  Labels own;
  Dims shape;
  for (auto [subscript, extent] : llvm::zip_equal(subscripts, import::shapeOf(x)))
    if (subscript.kind != Kind::Zero)
      own.push_back(labelOf(subscript)), shape.push_back(extent);
  SmallVector<int64_t> order;
  for (Label label : labels)
    if (const Label *found = llvm::find(own, label); found != own.end())
      order.push_back(found - own.begin());
  x = b.transpose(b.reshape(x, shape), order);

  for (auto [place, label] : llvm::enumerate(labels)) {
    auto axis = static_cast<int64_t>(place);
    const Subscript *found =
        llvm::find_if(subscripts, [&](const Subscript &s) { return labelOf(s) == label; });
    if (label == unit || found == subscripts.end())
      x = b.repeat(x, axis, label == unit ? 1 : output.shape[label]);
    else if (found->divisor > 1)
      x = b.mergeAxes(b.repeat(x, axis + 1, found->divisor), axis, axis + 2);
  }
  return x;
}

Value OutputBuilder::toOutput(Value x, const Labels &labels) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(labels.size()));
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(labels[i], i); });
  return b.reshape(b.transpose(x, order), Dims(output.shape.begin(), output.shape.end()));
}

/// In the order of the first operand, so that an attention and its log-sum-exp get the same scores.
Labels OutputBuilder::batchOf(const Access &access) const {
  Labels batch;
  auto include = [&](int axis) {
    if (axis >= 0 && output.shape[axis] > 1 && axis != access.rowAxis &&
        axis != access.columnAxis && !llvm::is_contained(batch, axis))
      batch.push_back(axis);
  };
  for (const Subscript &subscript : access.subscripts.front())
    include(subscript.axis);
  for (int axis = 0; axis < output.rank(); ++axis)
    include(axis);
  return batch;
}

Value OutputBuilder::buildScores(const Access &access, const Labels &batch) {
  const Formula *function = access.formula->operands[0];
  Value products = b.matmul(align(access, 0, batch + Labels{access.rowAxis, depth}),
                            align(access, 1, batch + Labels{depth, key}), b.f32());
  Value scores = b.map({products}, [&](Expr product) {
    std::map<const Formula *, Expr> known{{sourceIn(function), product}};
    return emit(function, known, product) * (access.formula->number * std::numbers::ln2);
  });
  auto keepWhere = [&](auto isLive) {
    ArrayRef<Dim> shape = import::shapeOf(scores);
    Value live =
        b.map(b.boolean(), {b.iota(shape, std::ssize(batch)), b.iota(shape, std::ssize(batch) + 1)},
              isLive);
    scores = b.map({scores, live}, [](Expr s, Expr keep) { return select(keep, s, -INFINITY); });
  };
  if (access.lastKey)
    keepWhere([&](Expr row, Expr j) { return j <= row + double(*access.lastKey); });
  if (access.firstKey)
    keepWhere([&](Expr row, Expr j) { return j >= row + double(*access.firstKey); });
  return scores;
}

Value OutputBuilder::buildSource(const Access &access, Type type) {
  Labels batch = batchOf(access), labels = batch + Labels{access.rowAxis, access.columnAxis};
  Op op = access.formula->op;
  if (op == Op::Element)
    return toOutput(align(access, 0, batch), batch);
  if (op == Op::Product)
    return toOutput(b.matmul(align(access, 0, batch + Labels{access.rowAxis, depth}),
                             align(access, 1, batch + Labels{depth, access.columnAxis}), type),
                    labels);

  int64_t keyAxis = std::ssize(batch) + 1;
  Value scores = buildScores(access, batch);
  Value top = b.reduce(import::ReduceKind::Max, scores, keyAxis);
  Value weights = b.map({top, scores}, [](Expr m, Expr s) { return exp(s - m); });
  Value total = b.reduce(import::ReduceKind::Sum, weights, keyAxis);
  if (op == Op::LogSumExp)
    return toOutput(b.map(type, {top, total}, [](Expr m, Expr sum) { return m + log(sum); }),
                    labels);
  Value values = align(access, 2, batch + Labels{key, access.columnAxis});
  Value shares = b.map(import::elementTypeOf(values), {weights, total}, std::divides());
  return toOutput(b.matmul(shares, values, type), labels);
}

Value OutputBuilder::build() {
  if (definition.formula->isSource())
    return b.store(buildSource(definition.accesses.front(), element), element);
  auto sources = llvm::map_to_vector(
      definition.accesses, [&](const Access &access) { return buildSource(access, b.f32()); });
  return b.mapAll(element, sources, [&](ArrayRef<Expr> values) {
    std::map<const Formula *, Expr> known;
    for (auto [access, value] : llvm::zip_equal(definition.accesses, values))
      known.emplace(access.formula, value);
    return emit(definition.formula, known, values.front());
  });
}

std::string writeGraph(std::span<const Definition> definitions, std::span<const Tensor> tensors) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<graph::GraphDialect>();
  OpBuilder ops(&context);
  import::Symbols symbols;
  auto nameOf = [&](const Tensor &tensor) {
    return ops.getDictionaryAttr(ops.getNamedAttr(graph::nameAttr, ops.getStringAttr(tensor.name)));
  };
  Location unknown = ops.getUnknownLoc();
  OwningOpRef<func::FuncOp> model =
      func::FuncOp::create(unknown, "model", ops.getFunctionType({}, {}));
  Block *body = model->addEntryBlock();
  ops.setInsertionPointToEnd(body);

  SmallVector<Value> inputs(tensors.size()), results;
  SmallVector<DictionaryAttr> inputNames, outputNames;
  for (auto [tensor, input] : llvm::zip_equal(tensors, inputs)) {
    if (tensor.role != description::Role::Input)
      continue;
    input = body->addArgument(
        import::Builder(ops, symbols, unknown, tensor.name)
            .getType(Dims(tensor.shape.begin(), tensor.shape.end()), typeOf(tensor.type, &context)),
        unknown);
    inputNames.push_back(nameOf(tensor));
  }
  for (const Definition &definition : definitions) {
    const Tensor &output = tensors[definition.tensor];
    import::Builder b(ops, symbols, NameLoc::get(ops.getStringAttr(output.name)), output.name);
    results.push_back(
        OutputBuilder(b, tensors, inputs, definition, typeOf(output.type, &context)).build());
    outputNames.push_back(nameOf(output));
  }
  func::ReturnOp::create(ops, unknown, results);
  model->setType(ops.getFunctionType(body->getArgumentTypes(), ValueRange(results)));
  model->setAllArgAttrs(inputNames);
  model->setAllResultAttrs(outputNames);

  std::string text;
  llvm::raw_string_ostream stream(text);
  model->print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text;
}

} // namespace warpsmith::retarget
