// Gather and scatter, which share their subscripts.

#include "dialects/graph/GraphOps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

SmallVector<Subscript> joinSubscripts(ArrayRef<int64_t> axes, ValueRange indices) {
  auto next = indices.begin();
  return llvm::to_vector_of<Subscript>(llvm::map_range(
      axes, [&](int64_t axis) { return Subscript{axis < 0 ? *next++ : Value(), axis}; }));
}

std::pair<SmallVector<Value>, SmallVector<int64_t>> splitSubscripts(ArrayRef<Subscript> list) {
  SmallVector<Value> indices;
  SmallVector<int64_t> axes;
  for (const Subscript &subscript : list) {
    axes.push_back(subscript.index ? -1 : subscript.axis);
    if (subscript.index)
      indices.push_back(subscript.index);
  }
  return {indices, axes};
}

/// `%tensor[%index : i64, axis 1] : <type> -> <type>`, as both ops end.
struct IndexedSyntax {
  OpAsmParser::UnresolvedOperand tensor;
  SmallVector<std::pair<OpAsmParser::UnresolvedOperand, Type>> indices;
  SmallVector<int64_t> axes;
  TensorType from, to;

  ParseResult parse(OpAsmParser &parser, OperationState &state) {
    auto parseSubscript = [&]() -> ParseResult {
      axes.push_back(-1);
      if (succeeded(parser.parseOptionalKeyword("axis")))
        return parser.parseInteger(axes.back());
      auto &[index, type] = indices.emplace_back();
      return failure(parser.parseOperand(index) || parser.parseColonType(type));
    };
    if (parser.parseOperand(tensor) ||
        parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseSubscript) ||
        parser.parseOptionalAttrDict(state.attributes) || parser.parseColon() ||
        parser.parseCustomTypeWithFallback(from) || parser.parseArrow() ||
        parser.parseCustomTypeWithFallback(to))
      return failure();
    state.addAttribute("axes", parser.getBuilder().getDenseI64ArrayAttr(axes));
    state.addTypes(to);
    return success();
  }

  ParseResult resolve(OpAsmParser &parser, OperationState &state, TensorType indexed,
                      TensorType moved) {
    if (parser.resolveOperand(tensor, indexed, state.operands))
      return failure();
    for (auto &[index, element] : indices) {
      auto type = parser.getChecked<TensorType>(index.location, parser.getContext(),
                                                sym::DimList(moved.getShape()), element);
      if (!type || parser.resolveOperand(index, type, state.operands))
        return failure();
    }
    return success();
  }
};

template <typename Op>
void printIndexed(OpAsmPrinter &printer, Op op, Value indexed, TensorType from) {
  printer << ' ' << indexed << '[';
  llvm::interleaveComma(op.getSubscripts(), printer, [&](const Subscript &subscript) {
    if (subscript.index)
      printer << subscript.index << " : " << elementTypeOf(subscript.index);
    else
      printer << "axis " << subscript.axis;
  });
  printer << ']';
  printer.printOptionalAttrDict(op->getAttrs(), {"axes", "combine"});
  printer << " : ";
  printer.printStrippedAttrOrType(from);
  printer << " -> ";
  printer.printStrippedAttrOrType(op.getType());
}

template <typename Op>
LogicalResult verifyIndexed(Op op, TensorType indexed, TensorType moved) {
  if (indexed.getElementType() != moved.getElementType())
    return op.emitOpError("cannot move elements between ") << indexed << " and " << moved;
  ArrayRef<int64_t> axes = op.getAxes();
  if (std::ssize(axes) != indexed.getRank() ||
      llvm::count_if(axes, [](int64_t axis) { return axis < 0; }) != std::ssize(op.getIndices()))
    return op.emitOpError("needs one subscript for each axis of ") << indexed;
  if (llvm::any_of(axes, [&](int64_t axis) { return axis >= moved.getRank(); }))
    return op.emitOpError("follows an axis that ") << moved << " does not have";
  for (Value index : op.getIndices()) {
    Type element = elementTypeOf(index);
    if (shapeOf(index) != moved.getShape() ||
        !(element.isSignlessInteger(32) || element.isSignlessInteger(64)))
      return op.emitOpError("needs i32 or i64 indices of shape ")
             << toString(moved.getShape()) << ", not " << index.getType();
  }
  return success();
}

} // namespace

void GatherOp::build(OpBuilder &builder, OperationState &state, ArrayRef<Dim> shape, Value source,
                     ArrayRef<Subscript> subscripts) {
  auto [indices, axes] = splitSubscripts(subscripts);
  build(builder, state, typeOf(source).withShape(shape), source, indices, axes);
}

SmallVector<Subscript> GatherOp::getSubscripts() { return joinSubscripts(getAxes(), getIndices()); }

ParseResult GatherOp::parse(OpAsmParser &parser, OperationState &state) {
  IndexedSyntax syntax;
  return failure(syntax.parse(parser, state) ||
                 syntax.resolve(parser, state, syntax.from, syntax.to));
}

void GatherOp::print(OpAsmPrinter &printer) {
  printIndexed(printer, *this, getSource(), getSource().getType());
}

LogicalResult GatherOp::verify() { return verifyIndexed(*this, getSource().getType(), getType()); }

void ScatterOp::build(OpBuilder &builder, OperationState &state, Value updates, Value dest,
                      ArrayRef<Subscript> subscripts, std::optional<ReduceKind> combine) {
  auto [indices, axes] = splitSubscripts(subscripts);
  build(builder, state, dest.getType(), updates, dest, indices, axes,
        combine ? builder.getAttr<ReduceKindAttr>(*combine) : nullptr);
}

SmallVector<Subscript> ScatterOp::getSubscripts() {
  return joinSubscripts(getAxes(), getIndices());
}

ParseResult ScatterOp::parse(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand updates;
  IndexedSyntax syntax;
  if (StringRef kind; succeeded(parser.parseOptionalKeyword(&kind, {"sum", "prod", "max", "min"})))
    state.addAttribute(getCombineAttrName(state.name),
                       ReduceKindAttr::get(parser.getContext(), *symbolizeReduceKind(kind)));
  return failure(parser.parseOperand(updates) || parser.parseKeyword("into") ||
                 syntax.parse(parser, state) ||
                 parser.resolveOperand(updates, syntax.from, state.operands) ||
                 syntax.resolve(parser, state, syntax.to, syntax.from));
}

void ScatterOp::print(OpAsmPrinter &printer) {
  if (getCombine())
    printer << ' ' << stringifyEnum(*getCombine());
  printer << ' ' << getUpdates() << " into";
  printIndexed(printer, *this, getDest(), getUpdates().getType());
}

LogicalResult ScatterOp::verify() {
  if (Type element = getType().getElementType(); getCombine() && !canCombineInPlace(element))
    return emitOpError("cannot combine elements of type ") << element;
  return verifyIndexed(*this, getType(), getUpdates().getType());
}

} // namespace warpsmith::graph
