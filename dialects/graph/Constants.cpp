#include "dialects/graph/Constants.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Constants up to this size are printed inline in the IR.
constexpr int64_t maxDenseElements = 16;

/// MLIR packs booleans into bits and stores a splat once, so those are spelled out.
ArrayRef<char> getDenseBytes(DenseElementsAttr dense) {
  std::string bytes;
  if (dense.getElementType().isInteger(1)) {
    for (bool bit : dense.getValues<bool>())
      bytes.push_back(static_cast<char>(bit));
  } else if (dense.isSplat() && dense.size() != 1) {
    for (int64_t i = 0; i < dense.size(); ++i)
      bytes.append(dense.getRawData().begin(), dense.getRawData().end());
  } else {
    return dense.getRawData();
  }
  StringRef interned = StringAttr::get(dense.getContext(), bytes).getValue();
  return {interned.data(), interned.size()};
}

ElementsAttr makeDense(RankedTensorType type, ArrayRef<char> bytes) {
  if (!type.getElementType().isInteger(1))
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  SmallVector<bool> bits = llvm::map_to_vector(bytes, [](char byte) { return byte != 0; });
  return DenseElementsAttr::get(type, ArrayRef<bool>(bits));
}

} // namespace

unsigned getStorageBits(Type elementType) {
  return elementType.isInteger(1) ? 8 : elementType.getIntOrFloatBitWidth();
}

int64_t getStorageBytes(Type elementType, int64_t count) {
  return (count * getStorageBits(elementType) + 7) / 8;
}

bool hasData(ConstantOp op) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  return !resource || resource.getRawHandle().getBlob();
}

ArrayRef<char> getBytes(ConstantOp op) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue()))
    return resource.getData();
  return getDenseBytes(cast<DenseElementsAttr>(op.getValue()));
}

ConstantOp createConstant(OpBuilder &builder, Location loc, TensorType type, ArrayRef<char> bytes,
                          std::shared_ptr<const void> owner, StringRef name) {
  auto builtinType = RankedTensorType::get(*type.getStaticShape(), type.getElementType());
  if (builtinType.getNumElements() <= maxDenseElements &&
      getStorageBits(type.getElementType()) >= 8)
    return ConstantOp::create(builder, loc, makeDense(builtinType, bytes), name);

  AsmResourceBlob blob(
      bytes, /*dataAlignment=*/1, [owner = std::move(owner)](void *, size_t, size_t) {},
      /*dataIsMutable=*/false);
  // MLIR makes keys unique by counting up, which is quadratic unless they rarely collide.
  std::string key = fmt::format(
      "w{}", builder.getContext()->getLoadedDialect<GraphDialect>()->takeResourceNumber());
  return ConstantOp::create(
      builder, loc, DenseResourceElementsAttr::get(builtinType, key, std::move(blob)), name);
}

ConstantOp createConstant(OpBuilder &builder, Location loc, TensorType type,
                          std::vector<char> bytes, StringRef name) {
  auto owner = std::make_shared<const std::vector<char>>(std::move(bytes));
  return createConstant(builder, loc, type, *owner, owner, name);
}

OpPrintingFlags withoutWeights() { return OpPrintingFlags().elideLargeResourceString(0); }

} // namespace warpsmith::graph
