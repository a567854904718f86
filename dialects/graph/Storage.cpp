#include "dialects/graph/Storage.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Model.h"

using namespace mlir;

namespace warpsmith::graph {

Storage getStorage(Value tensor) {
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return {.kind = Storage::Kind::Input, .index = argument.getArgNumber()};
  if (auto constant = tensor.getDefiningOp<ConstantOp>())
    return {.kind = Storage::Kind::Constant, .constant = constant};
  if (std::optional<unsigned> output = getOutputNumber(getLastVersion(tensor)))
    return {.kind = Storage::Kind::Output, .index = *output};
  auto offsets = tensor.getDefiningOp()->getAttrOfType<sym::DimsAttr>(offsetsAttr);
  assert(offsets && "memory has not been planned");
  return {.kind = Storage::Kind::Workspace,
          .offset = offsets.getValues()[cast<OpResult>(tensor).getResultNumber()]};
}

Dim getWorkspaceSize(Operation *start) {
  auto size = start->getAttrOfType<sym::DimAttr>(workspaceAttr);
  return size ? size.getValue() : 0;
}

Value getUpdated(OpResult result) {
  auto op = dyn_cast<OpKind>(result.getOwner());
  Value tied = op ? op.getTiedOperand(result.getResultNumber()) : nullptr;
  return tied ? tied : getAppendedTo(result);
}

Value getLastVersion(Value tensor) {
  if (Value longer = findAppender(tensor))
    return getLastVersion(longer);
  while (tensor.hasOneUse()) {
    auto user = dyn_cast<OpKind>(*tensor.user_begin());
    if (!user || user.getTiedOperand(0) != tensor)
      break;
    tensor = user->getResult(0);
  }
  return tensor;
}

std::optional<unsigned> getOutputNumber(Value tensor) {
  std::optional<unsigned> first;
  for (OpOperand &use : tensor.getUses())
    if (use.getOwner() == tensor.getParentBlock()->getTerminator())
      first = std::min(first.value_or(UINT_MAX), use.getOperandNumber());
  return first;
}

} // namespace warpsmith::graph
