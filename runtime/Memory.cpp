#include "runtime/Memory.h"

#include "support/HostTensor.h"

namespace warpsmith::runtime {

PlacedBuffer Memory::bufferOf(const Pointer &pointer) {
  auto placed = [&](const PlacedTensor &tensor) {
    return PlacedBuffer{tensor.address(given.workspace), tensor.bytes};
  };
  switch (pointer.buffer) {
  case BufferKind::Input:
    return placed(given.placement.inputs[pointer.index]);
  case BufferKind::Output:
    return given.placement.outputs.empty() ? getOutput(pointer.index)
                                           : placed(given.placement.outputs[pointer.index]);
  case BufferKind::Weight:
    return given.weights[pointer.index];
  case BufferKind::Workspace:
    return {given.workspace, given.placement.planBytes};
  case BufferKind::Area:
    return getArea(pointer.index);
  case BufferKind::Fault:
    break;
  }
  return {given.faultRecord, 0};
}

CUdeviceptr Memory::locate(const Pointer &pointer, int64_t bytes) {
  PlacedBuffer buffer = bufferOf(pointer);
  int64_t offset = bindings[pointer.offset];
  if (bytes < 0 || offset < 0 || bytes > buffer.bytes - offset)
    refuse("it would touch {} bytes at offset {} of a buffer of {}", bytes, offset, buffer.bytes);
  return buffer.address + offset;
}

/// In a loop an area may have to grow, and it then keeps its contents. It at least doubles, since
/// the old memory is not given back before the run ends.
PlacedBuffer Memory::getArea(size_t index) {
  PlacedBuffer &area = areas[index];
  int64_t bytes = bindings[plan.areas[index]];
  if (bytes <= area.bytes)
    return area;
  if (bytes > maxElementCount)
    refuse("it would need an impossible workspace of {} bytes", bytes);
  bytes = std::max(bytes, 2 * area.bytes);
  PlacedBuffer larger{allocator(std::nullopt, {}, bytes), bytes};
  if (area.bytes > 0)
    device.driver.check(
        device.driver.memcpyDtoDAsync(larger.address, area.address, area.bytes, stream),
        "growing the workspace");
  return area = larger;
}

PlacedBuffer Memory::getOutput(size_t index) {
  if (!outputs[index]) {
    std::vector<int64_t> shape = bindings.shapeOf(manifest.outputs[index]);
    int64_t bytes = byteSize(manifest.outputs[index].type, *elementCount(shape));
    outputs[index] = {allocator(index, shape, bytes), bytes};
  }
  return *outputs[index];
}

} // namespace warpsmith::runtime
