// The buffers that a plan's pointers name, in one run. Those whose sizes the run itself finds are
// allocated when they are first used.

#pragma once

#include "runtime/Bindings.h"
#include "runtime/Device.h"
#include "runtime/Placement.h"

namespace warpsmith::runtime {

/// Gives device memory, aligned to `bufferAlignment`, for an output of this shape or, without one,
/// for a piece of workspace. It stays valid until the run has ended.
using Allocator = std::function<uint64_t(std::optional<size_t> output,
                                         std::span<const int64_t> shape, size_t bytes)>;

class Memory {
public:
  struct Given {
    std::span<const PlacedBuffer> weights;
    /// Has no outputs if they are to be allocated.
    const Placement &placement;
    CUdeviceptr workspace, faultRecord;
  };

  /// `allocator` may be empty if the outputs are given and the plan has no areas.
  Memory(const Manifest &manifest, const TargetPlan &plan, const Bindings &bindings,
         const Device &device, CUstream stream, Given given, const Allocator &allocator)
      : given(given), manifest(manifest), plan(plan), bindings(bindings), device(device),
        stream(stream), allocator(allocator), areas(plan.areas.size()),
        outputs(allocator ? manifest.outputs.size() : 0) {}

  /// The whole buffer that `pointer` points into.
  PlacedBuffer bufferOf(const Pointer &pointer);
  CUdeviceptr address(const Pointer &pointer) {
    return bufferOf(pointer).address + bindings[pointer.offset];
  }
  /// The same, but refuses unless the buffer has that many bytes there.
  CUdeviceptr locate(const Pointer &pointer, int64_t bytes);

  const Given given;

private:
  PlacedBuffer getArea(size_t index);
  PlacedBuffer getOutput(size_t index);

  const Manifest &manifest;
  const TargetPlan &plan;
  const Bindings &bindings;
  const Device &device;
  CUstream stream;
  const Allocator &allocator;
  std::vector<PlacedBuffer> areas;
  std::vector<std::optional<PlacedBuffer>> outputs;
};

} // namespace warpsmith::runtime
