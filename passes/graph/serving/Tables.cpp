#include "passes/graph/serving/Tables.h"

#include "dialects/graph/Model.h"

using namespace mlir;

namespace warpsmith::graph {

static DictionaryAttr nameAttributes(func::FuncOp model, StringRef name) {
  Builder builder(model.getContext());
  return builder.getDictionaryAttr(builder.getNamedAttr(nameAttr, builder.getStringAttr(name)));
}

void keepTable(func::FuncOp model, StringRef name, Value tensor) {
  Operation *end = model.front().getTerminator();
  end->insertOperands(end->getNumOperands(), tensor);
  (void)model.insertResult(model.getNumResults(), tensor.getType(), nameAttributes(model, name));
}

Value findTable(func::FuncOp model, StringRef name) {
  for (OpOperand &output : llvm::reverse(model.front().getTerminator()->getOpOperands()))
    if (getOutputName(model, output.getOperandNumber()) == name)
      return output.get();
  return nullptr;
}

Value useTable(func::FuncOp model, StringRef name, Operation *user) {
  SetVector<Operation *> late;
  auto add = [&](Value tensor) {
    if (Operation *op = tensor.getDefiningOp(); op && user->isBeforeInBlock(op))
      late.insert(op);
  };
  Value tensor = findTable(model, name);
  add(tensor);
  for (size_t next = 0; next < late.size(); ++next)
    llvm::for_each(late[next]->getOperands(), add);
  auto ordered = late.takeVector();
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : ordered)
    op->moveBefore(user);
  return tensor;
}

void dropTables(func::FuncOp model) {
  using namespace table;
  for (unsigned number = model.getNumResults(); number-- > 0;) {
    if (!llvm::is_contained({starts, owners, lengths, pages, positions, homes, mask},
                            getOutputName(model, number)))
      break;
    model.front().getTerminator()->eraseOperand(number);
    (void)model.eraseResult(number);
  }
  eraseDeadOps(model.front());
}

Value addInput(func::FuncOp model, StringRef name, TensorType type) {
  (void)model.insertArgument(model.getNumArguments(), type, nameAttributes(model, name),
                             NameLoc::get(StringAttr::get(model.getContext(), name)));
  return model.getArguments().back();
}

BlockArgument findInput(func::FuncOp model, StringRef name) {
  for (BlockArgument input : model.getArguments())
    if (getInputName(model, input.getArgNumber()) == name)
      return input;
  return nullptr;
}

void updateType(func::FuncOp model) {
  Block &body = model.front();
  model.setType(FunctionType::get(model.getContext(), body.getArgumentTypes(),
                                  body.getTerminator()->getOperandTypes()));
}

Value TableBuilder::iota(const Dim &count) {
  return IotaOp::create(*this, TensorType::get(count, getI64Type()));
}

Value TableBuilder::fill(ArrayRef<Dim> shape, const Dim &value) {
  return broadcast(ExtentOp::create(*this, TensorType::get({}, getI64Type()), value), shape);
}

Value TableBuilder::spread(Value vector, ArrayRef<Dim> shape, size_t axis) {
  Dims own(shape.size(), 1);
  own[axis] = shape[axis];
  return broadcast(reshape(vector, own), shape);
}

Value TableBuilder::convert(Value x, Type element) {
  if (elementTypeOf(x) == element)
    return x;
  return map(element, x, [&](ValueRange given) -> Value {
    Type from = given[0].getType(), to = getComputeType(element);
    if (from == to)
      return given[0];
    if (to.isInteger(1))
      return arith::CmpIOp::create(*this, Predicate::ne, given[0],
                                   arith::ConstantOp::create(*this, getZeroAttr(from)));
    if (isa<FloatType>(to))
      return arith::SIToFPOp::create(*this, to, given[0]);
    if (from.isInteger(1))
      return arith::ExtUIOp::create(*this, to, given[0]);
    return to.isInteger(64) ? arith::ExtSIOp::create(*this, to, given[0]).getResult()
                            : arith::TruncIOp::create(*this, to, given[0]).getResult();
  });
}

Value TableBuilder::clamp(Value x, const Dim &least, const Dim &most) {
  Value below = integers<arith::MinSIOp>(x, fillLike(x, most));
  return integers<arith::MaxSIOp>(below, fillLike(x, least));
}

Value TableBuilder::compareEach(Value a, Predicate predicate, Value b) {
  return map(getI1Type(), {a, b},
             [&](ValueRange x) { return arith::CmpIOp::create(*this, predicate, x[0], x[1]); });
}

Value TableBuilder::isWithin(Value x, const Dim &least, const Dim &most) {
  Value isAbove = compare(x, Predicate::sge, least);
  return integers<arith::AndIOp>(isAbove, compare(x, Predicate::sle, most));
}

Value TableBuilder::select(Value condition, Value a, Value b) {
  return map(elementTypeOf(a), {condition, a, b},
             [&](ValueRange x) { return arith::SelectOp::create(*this, x[0], x[1], x[2]); });
}

Value TableBuilder::check(Value x, Value holds, StringRef before, StringRef after) {
  return map(elementTypeOf(x), {x, holds}, [&](ValueRange given) {
    return CheckOp::create(*this, given[0], given[1], before, after);
  });
}

Value TableBuilder::takeRows(Value x, Value rows) {
  Dims shape(shapeOf(x));
  shape.front() = shapeOf(rows).front();
  SmallVector<Subscript> subscripts{{spread(rows, shape, 0)}};
  for (int64_t axis = 1; axis < rankOf(x); ++axis)
    subscripts.push_back({.axis = axis});
  return GatherOp::create(*this, shape, x, subscripts);
}

} // namespace warpsmith::graph
