// Where one call's tensors are when its kernels see them. A tensor that is less aligned than the
// manifest requires gets a stand-in: an aligned copy at the end of the workspace.

#pragma once

#include "runtime/Manifest.h"
#include "runtime/TensorRef.h"

namespace warpsmith::runtime {

constexpr int64_t alignBuffer(int64_t bytes) {
  return (bytes + bufferAlignment - 1) / bufferAlignment * bufferAlignment;
}

struct PlacedTensor {
  const Tensor *declared;
  const TensorRef *given;
  int64_t bytes;
  /// The stand-in's offset in the workspace.
  std::optional<int64_t> standIn;

  uint64_t address(uint64_t workspace) const {
    return standIn ? workspace + *standIn : given->data;
  }
};

struct PlacedBuffer {
  uint64_t address;
  int64_t bytes;
};

class Placement {
public:
  /// The tensors have passed `Bindings`. `planBytes` is the workspace that the launch plan uses.
  Placement(const Manifest &manifest, std::span<const TensorRef> inputs,
            std::span<const TensorRef> outputs, int64_t planBytes);

  /// Refuses null addresses, a workspace that is too small or misaligned, and anything written
  /// that overlaps anything else.
  void checkAddresses(uint64_t workspace, size_t givenBytes) const;

  std::vector<PlacedTensor> inputs, outputs;
  int64_t planBytes;
  /// Stand-ins included.
  int64_t workspaceBytes;

private:
  std::vector<PlacedTensor> place(std::string_view role, std::span<const Tensor> declared,
                                  std::span<const TensorRef> given);
  void checkOverlaps() const;
};

} // namespace warpsmith::runtime
