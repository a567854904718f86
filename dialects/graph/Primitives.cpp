// Builders, syntax and verifiers of the primitives that compute.

#include "dialects/graph/Constants.h"
#include "dialects/graph/GraphOps.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

TensorType getTypeOfConstant(ElementsAttr value) {
  return TensorType::get(toDims(value.getShapedType().getShape()), value.getElementType());
}

LogicalResult verifyAxis(Operation *op, Value tensor, int64_t axis) {
  if (axis < 0 || axis >= rankOf(tensor))
    return op->emitOpError("has axis ") << axis << ", but the rank is " << rankOf(tensor);
  return success();
}

LogicalResult verifyCombinable(Operation *op, Value input, int64_t axis) {
  if (elementTypeOf(input).isInteger(1))
    return op->emitOpError("cannot combine elements of type i1");
  return verifyAxis(op, input, axis);
}

/// The result must have this shape, and elements that are computed like the input's.
LogicalResult verifyAccumulated(Operation *op, Value input, ArrayRef<Dim> shape) {
  TensorType result = typeOf(op->getResult(0));
  if (result.getShape() != shape)
    return op->emitOpError("must have shape ")
           << toString(shape) << ", not " << toString(result.getShape());
  if (result.getComputeType() != typeOf(input).getComputeType())
    return op->emitOpError("computes in ")
           << typeOf(input).getComputeType() << ", and cannot store " << result.getElementType();
  return success();
}

} // namespace

void ConstantOp::build(OpBuilder &builder, OperationState &state, ElementsAttr value,
                       StringRef name) {
  build(builder, state, getTypeOfConstant(value), value,
        name.empty() ? nullptr : builder.getStringAttr(name));
}

ParseResult ConstantOp::parse(OpAsmParser &parser, OperationState &state) {
  Properties &properties = state.getOrAddProperties<Properties>();
  std::string name;
  if (succeeded(parser.parseOptionalString(&name)))
    properties.name = parser.getBuilder().getStringAttr(name);
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseAttribute(properties.value) || parser.parseOptionalAttrDict(state.attributes))
    return failure();
  ShapedType type = properties.value.getShapedType();
  Dims shape = toDims(type.getShape());
  auto result = parser.getChecked<TensorType>(loc, parser.getContext(), sym::DimList(shape),
                                              type.getElementType());
  if (!result)
    return failure();
  state.addTypes(result);
  return success();
}

void ConstantOp::print(OpAsmPrinter &printer) {
  if (getName())
    printer << ' ' << getNameAttr();
  printer << ' ' << getValue();
  printer.printOptionalAttrDict((*this)->getAttrs(), {getNameAttrName(), getValueAttrName()});
}

LogicalResult ConstantOp::verify() {
  Type element = getType().getElementType();
  bool dense = isa<DenseElementsAttr>(getValue()) && getStorageBits(element) >= 8;
  if (!dense && !isa<DenseResourceElementsAttr>(getValue()))
    return emitOpError("must be a dense_resource, or dense with elements of whole bytes");
  if (getValue().getElementType() != element ||
      getType().getStaticShape() != llvm::to_vector(getValue().getShapedType().getShape()))
    return emitOpError("has a value of type ") << getValue().getType() << ", not " << getType();
  int64_t needed = getStorageBytes(element, getValue().getNumElements());
  if (!dense && hasData(*this) && std::ssize(getBytes(*this)) != needed)
    return emitOpError("needs ") << needed << " bytes, but has " << getBytes(*this).size();
  return success();
}

LogicalResult IotaOp::verify() {
  if (getType().getRank() != 1 || !getType().getElementType().isSignlessInteger(64))
    return emitOpError("must be a vector of i64, not ") << getType();
  return success();
}

LogicalResult ExtentOp::verify() {
  if (getType().getRank() != 0 || !getType().getElementType().isSignlessInteger(64))
    return emitOpError("must be an i64 of rank 0, not ") << getType();
  if (getValue().hasCoordinates())
    return emitOpError("needs a value without coordinates, not ") << getValue().str();
  return success();
}

void MapOp::build(OpBuilder &builder, OperationState &state, TensorType type, ValueRange inputs,
                  ScalarBodyBuilder body) {
  state.addOperands(inputs);
  state.addTypes(type);
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(state.addRegion());
  for (Value input : inputs)
    block->addArgument(typeOf(input).getComputeType(), state.location);
  YieldOp::create(builder, state.location, body(builder, state.location, block->getArguments()));
}

ParseResult MapOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  auto parseInput = [&] {
    OpAsmParser::Argument &argument = arguments.emplace_back();
    return failure(parser.parseArgument(argument) || parser.parseEqual() ||
                   parser.parseOperand(operands.emplace_back()) ||
                   parser.parseColonType(argument.type));
  };
  TensorType type;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseInput) ||
      parser.parseArrow() || parser.parseCustomTypeWithFallback(type))
    return failure();
  for (auto [argument, operand] : llvm::zip(arguments, operands)) {
    auto input = parser.getChecked<TensorType>(operand.location, parser.getContext(),
                                               sym::DimList(type.getShape()), argument.type);
    if (!input || parser.resolveOperand(operand, input, state.operands))
      return failure();
    argument.type = input.getComputeType();
  }
  state.addTypes(type);
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

void MapOp::print(OpAsmPrinter &printer) {
  printer << '(';
  llvm::interleaveComma(llvm::zip(getBody()->getArguments(), getInputs()), printer, [&](auto pair) {
    auto [argument, input] = pair;
    printer << argument << " = " << input << " : " << elementTypeOf(input);
  });
  printer << ") -> ";
  printer.printStrippedAttrOrType(getType());
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult MapOp::verifyRegions() {
  SmallVector<Type> elements;
  for (Value input : getInputs()) {
    if (shapeOf(input) != getType().getShape())
      return emitOpError("has shape ") << toString(getType().getShape()) << ", but an operand has "
                                       << toString(shapeOf(input));
    elements.push_back(typeOf(input).getComputeType());
  }
  if (getBody()->getArgumentTypes() != TypeRange(elements))
    return emitOpError("must have a body that takes (") << elements << ")";
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || yield->getNumOperands() != 1 ||
      getYielded().getType() != getType().getComputeType())
    return emitOpError("must yield one ") << getType().getComputeType();
  for (Operation &op : getBody()->without_terminator())
    if (!isScalarArithmetic(op))
      return op.emitOpError(
          "is not a scalar arith or math op of 1 to 64 bits, so it cannot be in a graph.map");
  return success();
}

LogicalResult CheckOp::verify() {
  if (getWhere() && isa<MapOp>((*this)->getParentOp()))
    return emitOpError("cannot have guards in a graph.map, which has no coordinates");
  return success();
}

OpFoldResult CheckOp::fold(FoldAdaptor) {
  return matchPattern(getHolds(), m_One()) ? getValue() : OpFoldResult();
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyCombinable(*this, getInput(), getAxis())))
    return failure();
  bool compares = getKind() == ReduceKind::Max || getKind() == ReduceKind::Min;
  if (compares && elementTypeOf(getInput()).isUnsignedInteger(64))
    return emitOpError("compares integers as signed, so it cannot take ui64");
  Dims shape(shapeOf(getInput()));
  shape[getAxis()] = 1;
  return verifyAccumulated(*this, getInput(), shape);
}

LogicalResult ScanOp::verify() { return verifyCombinable(*this, getInput(), getAxis()); }

LogicalResult DotOp::verify() {
  ArrayRef<Dim> lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs());
  if (lhs.size() < 2 || rhs.size() < 2 || lhs.drop_back(2) != rhs.drop_back(2) ||
      lhs.back() != rhs[rhs.size() - 2])
    return emitOpError("cannot multiply ") << toString(lhs) << " by " << toString(rhs);
  Type left = elementTypeOf(getLhs()), right = elementTypeOf(getRhs());
  if (left.isInteger(8) ? !right.isInteger(8)
                        : left != right || !(isa<FloatType>(left) || left.isSignlessInteger(16)))
    return emitOpError("needs operands of one float type, of i16 or of 8-bit integers, not ")
           << left << " and " << right;
  Dims shape(lhs);
  shape.back() = rhs.back();
  return verifyAccumulated(*this, getLhs(), shape);
}

} // namespace warpsmith::graph
