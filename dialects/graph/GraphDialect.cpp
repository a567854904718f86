// Registration of the dialect, its tensor type, and the helpers of GraphOps.h.

#include "dialects/graph/Control.h"
#include "dialects/graph/GraphOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/graph/GraphDialect.cpp.inc"
#include "dialects/graph/GraphEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/graph/GraphTypes.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/graph/GraphAttrs.cpp.inc"

namespace warpsmith::graph {
namespace {

ParseResult parseTensorTypes(AsmParser &parser, SmallVectorImpl<Type> &types) {
  return parser.parseCommaSeparatedList([&] {
    TensorType type;
    ParseResult result = parser.parseCustomTypeWithFallback(type);
    types.push_back(type);
    return result;
  });
}

void printTensorTypes(AsmPrinter &printer, Operation *, TypeRange types) {
  llvm::interleaveComma(
      types, printer, [&](Type type) { printer.printStrippedAttrOrType(cast<TensorType>(type)); });
}

} // namespace

void GraphDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/graph/GraphTypes.cpp.inc"
      >();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/graph/GraphAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/GraphOps.cpp.inc"
      >();
  addOperations<ReadOp, LoopOp>();
  registerOpKinds();
}

Type getComputeType(Type elementType) {
  MLIRContext *context = elementType.getContext();
  unsigned width = elementType.getIntOrFloatBitWidth();
  if (isa<FloatType>(elementType))
    return width < 32 ? Float32Type::get(context) : elementType;
  if (width == 1)
    return elementType;
  bool fitsI32 = width < 32 || (width == 32 && !elementType.isUnsignedInteger());
  return IntegerType::get(context, fitsI32 ? 32 : 64);
}

bool isScalarArithmetic(Operation &op) {
  if (isa<CheckOp>(op))
    return true;
  if (!isa_and_present<arith::ArithDialect, math::MathDialect>(op.getDialect()) ||
      op.getNumResults() != 1)
    return false;
  Type type = op.getResult(0).getType();
  return type.isSignlessIntOrFloat() && type.getIntOrFloatBitWidth() >= 1 &&
         type.getIntOrFloatBitWidth() <= 64;
}

std::string toString(ArrayRef<Dim> shape) {
  auto extents = llvm::map_range(shape, [](const Dim &extent) { return extent.str(); });
  return "[" + llvm::join(extents, ", ") + "]";
}

Type TensorType::getComputeType() const { return graph::getComputeType(getElementType()); }

std::optional<SmallVector<int64_t>> TensorType::getStaticShape() const {
  if (!llvm::all_of(getShape(), std::mem_fn(&Dim::isConstant)))
    return std::nullopt;
  return llvm::map_to_vector(getShape(), std::mem_fn(&Dim::constantTerm));
}

LogicalResult TensorType::verify(function_ref<InFlightDiagnostic()> emitError, sym::DimList shape,
                                 Type elementType) {
  if (!elementType.isIntOrFloat() || elementType.isSignedInteger() ||
      elementType.isUnsignedInteger(1) || elementType.getIntOrFloatBitWidth() > 64 ||
      !llvm::isPowerOf2_32(elementType.getIntOrFloatBitWidth()))
    return emitError() << "a tensor cannot have elements of type " << elementType;
  for (const Dim &extent : shape)
    if (extent.hasOverflowed() || extent.hasCoordinates() || extent.getConstant().value_or(0) < 0)
      return emitError() << "a tensor cannot have the extent " << extent.str();
  return success();
}

void addDimReplacements(AttrTypeReplacer &replacer, function_ref<Dim(const Dim &)> rewrite) {
  replacer.addReplacement([=](sym::DimAttr dim) {
    return sym::DimAttr::get(dim.getContext(), rewrite(dim.getValue()));
  });
  replacer.addReplacement([=](sym::DimsAttr dims) {
    return sym::DimsAttr::get(dims.getContext(), llvm::map_to_vector(dims.getValues(), rewrite));
  });
  replacer.addReplacement([=](MatrixAttr matrix) {
    return MatrixAttr::get(matrix.getContext(), matrix.getOperand(), rewrite(matrix.getOffset()),
                           rewrite(matrix.getRowStride()), rewrite(matrix.getColumnStride()),
                           matrix.getWindow());
  });
  replacer.addReplacement([=](WindowAxisAttr axis) {
    return WindowAxisAttr::get(
        axis.getContext(), rewrite(axis.getExtent()), rewrite(axis.getPitch()), axis.getTaps(),
        axis.getStride(), axis.getDilation(), rewrite(axis.getBefore()), rewrite(axis.getAfter()));
  });
  replacer.addReplacement([=](ChainAttr chain) {
    return ChainAttr::get(chain.getContext(), rewrite(chain.getDepth()), chain.getB());
  });
  replacer.addReplacement([=](RunsAttr runs) {
    return RunsAttr::get(runs.getContext(), runs.getOperand(), rewrite(runs.getLongest()));
  });
  replacer.addReplacement([=](PlaceAttr place) {
    return PlaceAttr::get(place.getContext(), place.getOperand(), rewrite(place.getOffset()));
  });
}

} // namespace warpsmith::graph

#define GET_OP_CLASSES
#include "dialects/graph/GraphOps.cpp.inc"
