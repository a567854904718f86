#include "passes/graph/fusion/Plan.h"

#include "dialects/graph/Caches.h"

using namespace mlir;

namespace warpsmith::graph {

bool isGiven(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return !op || !isPrimitive(op) || isa<ConstantOp, ScatterOp>(op);
}

FusionPlan::FusionPlan(Block &body, const Ranges &ranges, Attentions attentions)
    : body(body), ranges(ranges), attentions(std::move(attentions)) {
  for (Value argument : body.getArguments())
    getPlainBuffer(argument)->value = argument;
  for (Operation &op : body)
    for (Value result : op.getResults())
      if (isGiven(result))
        getPlainBuffer(result)->value = result;
  auto model = cast<func::FuncOp>(body.getParentOp());
  Dim room = Dim::symbol(ranges.symbols().contains(cache::room) ? cache::room : cache::capacity);
  for (OpOperand &output : body.getTerminator()->getOpOperands()) {
    Value source = skipReshapes(output.get());
    Dims extents(shapeOf(output.get()));
    // The buffer of a cache has spare positions.
    if (getContinuedInput(model, output.getOperandNumber()))
      llvm::replace(extents, getCacheExtents(model)->after, room);
    TensorType type = typeOf(output.get()).withShape(extents);
    ArrayRef<Dim> shape = type == output.get().getType() ? shapeOf(source) : type.getShape();
    outputs.push_back(getBuffer(source, type, rowMajor(shape)));
  }
}

Attention *FusionPlan::findAttention(Operation *op) {
  auto found = attentions.byOutput.find(op);
  return found == attentions.byOutput.end() ? nullptr : &found->second;
}

const Residence *FusionPlan::findResidence(Value tensor) const {
  auto found = residences.find(tensor);
  return found == residences.end() ? nullptr : &found->second;
}

Kernel *FusionPlan::kernelOf(Value tensor) const {
  const Residence *residence = findResidence(tensor);
  return residence ? residence->kernel : nullptr;
}

ArrayRef<Buffer *> FusionPlan::buffersOf(Value tensor) const {
  auto found = buffers.find(tensor);
  return found == buffers.end() ? ArrayRef<Buffer *>() : ArrayRef(found->second);
}

Buffer *FusionPlan::getBuffer(Value tensor, TensorType type, const Dim &layout) {
  for (Buffer *buffer : buffersOf(tensor))
    if (buffer->type == type && buffer->layout == layout)
      return buffer;
  return buffers[tensor].emplace_back(&allBuffers.emplace_back(Buffer{type, layout, nullptr}));
}

Buffer *FusionPlan::getPlainBuffer(Value tensor) {
  return getBuffer(tensor, typeOf(tensor), rowMajor(shapeOf(tensor)));
}

} // namespace warpsmith::graph
