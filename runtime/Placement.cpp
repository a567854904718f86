#include "runtime/Placement.h"

#include "support/Error.h"
#include "support/HostTensor.h"

namespace warpsmith::runtime {

Placement::Placement(const Manifest &manifest, std::span<const TensorRef> givenInputs,
                     std::span<const TensorRef> givenOutputs, int64_t planBytes)
    : planBytes(planBytes), workspaceBytes(planBytes) {
  if (planBytes < 0 || planBytes > maxElementCount)
    refuse("these shapes would need an impossible workspace of {} bytes", planBytes);
  inputs = place("input", manifest.inputs, givenInputs);
  outputs = place("output", manifest.outputs, givenOutputs);
}

std::vector<PlacedTensor> Placement::place(std::string_view role, std::span<const Tensor> declared,
                                           std::span<const TensorRef> given) {
  std::vector<PlacedTensor> placed;
  placed.reserve(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    PlacedTensor &tensor =
        placed.emplace_back(PlacedTensor{&declared[i], &given[i], *given[i].spanBytes()});
    int64_t alignment = std::max(declared[i].alignment, byteSize(declared[i].type, 1));
    if (tensor.bytes == 0 || (given[i].data & (alignment - 1)) == 0)
      continue;
    if (!given[i].isDense())
      refuse("{} '{}' is at {:#x}, but it must be dense or aligned to {} bytes", role,
             declared[i].name, given[i].data, alignment);
    tensor.standIn = alignBuffer(workspaceBytes);
    workspaceBytes = *tensor.standIn + tensor.bytes;
  }
  return placed;
}

static bool overlaps(const PlacedTensor &tensor, uint64_t start, int64_t bytes) {
  return tensor.bytes > 0 && bytes > 0 && tensor.given->data < start + bytes &&
         start < tensor.given->data + tensor.bytes;
}

/// Whether the elements that both tensors have are at the same addresses.
static bool coincides(const TensorRef &input, const TensorRef &output) {
  for (size_t axis = 0; axis < input.shape.size(); ++axis)
    if (input.shape[axis] > 1 && output.shape[axis] > 1 &&
        input.stride(axis) != output.stride(axis))
      return false;
  return input.data == output.data;
}

/// Sorts the outputs by address, since a decoder has hundreds of tensors, and too many pairs.
void Placement::checkOverlaps() const {
  std::vector<const PlacedTensor *> sorted;
  for (const PlacedTensor &output : outputs) {
    const TensorRef &given = *output.given;
    if (given.mayOverlapItself())
      refuse("output '{}' has shape {} and strides {}, so its elements overlap",
             output.declared->name, formatShape(given.shape),
             formatShape({given.strides, given.shape.size()}));
    if (output.bytes > 0)
      sorted.push_back(&output);
  }
  std::ranges::sort(sorted, {}, [](const PlacedTensor *output) { return output->given->data; });
  for (size_t i = 1; i < sorted.size(); ++i)
    if (auto [earlier, later] = std::minmax(sorted[i - 1], sorted[i]);
        overlaps(*earlier, later->given->data, later->bytes))
      refuse("output '{}' overlaps output '{}'", later->declared->name, earlier->declared->name);

  auto endOf = [](const PlacedTensor *output) { return output->given->data + output->bytes; };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorRef &input = *inputs[i].given;
    for (auto next = std::ranges::upper_bound(sorted, input.data, {}, endOf);
         next != sorted.end() && overlaps(inputs[i], (*next)->given->data, (*next)->bytes);
         ++next) {
      const PlacedTensor &output = **next;
      bool mayShare = output.declared->mayShareInput == i;
      if (!mayShare || !coincides(input, *output.given))
        refuse("output '{}' overlaps input '{}'{}", output.declared->name, inputs[i].declared->name,
               mayShare ? "; to share a buffer they need the same address and strides" : "");
    }
  }
}

void Placement::checkAddresses(uint64_t workspace, size_t givenBytes) const {
  if (givenBytes < static_cast<size_t>(workspaceBytes))
    refuse("the workspace has {} bytes, but these tensors need {}{}", givenBytes, workspaceBytes,
           workspaceBytes > planBytes ? ", as some are copied through it to align them" : "");
  if (workspaceBytes > 0 && (workspace == 0 || workspace % bufferAlignment != 0))
    refuse("the workspace is at {:#x}, but it must be device memory aligned to {} bytes", workspace,
           bufferAlignment);

  auto checkEach = [&](std::string_view role, std::span<const PlacedTensor> tensors) {
    for (const PlacedTensor &tensor : tensors) {
      if (tensor.bytes > 0 && tensor.given->data == 0)
        refuse("{} '{}' has elements, but its data is null", role, tensor.declared->name);
      if (overlaps(tensor, workspace, workspaceBytes))
        refuse("{} '{}' overlaps the workspace", role, tensor.declared->name);
    }
  };
  checkEach("input", inputs);
  checkEach("output", outputs);
  checkOverlaps();
}

} // namespace warpsmith::runtime
