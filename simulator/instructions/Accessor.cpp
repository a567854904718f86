#include "simulator/instructions/Accessor.h"

namespace warpsmith::sim {

void misaligned(uint64_t address, uint32_t alignment) {
  fault(CUDA_ERROR_MISALIGNED_ADDRESS, "address {:#x} is not aligned to {} bytes", address,
        alignment);
}

std::byte *Accessor::anywhere(Space space, uint64_t address, int lane, uint32_t size) {
  if (space == Space::Generic) {
    space = spaceOf(address);
    address -= windowOf(space);
  }
  auto within = [&](std::span<const std::byte> bytes, const char *name) {
    if (address > bytes.size() || size > bytes.size() - address)
      fault(CUDA_ERROR_ILLEGAL_ADDRESS,
            "{}-byte {} at {:#x} is out of bounds of {} bytes of {} memory", size, nameOf(access),
            address, bytes.size(), name);
    if (access == Access::Write && space != Space::Local)
      fault(CUDA_ERROR_ILLEGAL_ADDRESS, "{} memory is read-only", name);
    return const_cast<std::byte *>(&bytes[address]);
  };
  const Launch &launch = warp.block.launch;
  switch (space) {
  case Space::Global:
    return global(address, size);
  case Space::Local:
    return within(
        warp.local.subspan(size_t{launch.kernel.localBytes} * lane, launch.kernel.localBytes),
        "local");
  case Space::Param:
    return within(launch.parameters, "parameter");
  case Space::Const:
    return within(*launch.kernel.constantBank, "constant");
  default:
    return shared(space, address, size);
  }
}

} // namespace warpsmith::sim
