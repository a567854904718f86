#include "simulator/machine/GlobalMemory.h"

#include "simulator/Fault.h"
#include "simulator/machine/Kernel.h"

#include <cstring>

namespace warpsmith::sim {

static constexpr uint64_t firstRegion = 16;
static constexpr uint64_t maxAllocationBytes = uint64_t{1} << (regionBits - 2);
// Aligned no better than the driver promises, and just below a multiple of 2^32, so that address
// arithmetic in 32 bits goes wrong at once.
static constexpr uint64_t offsetInRegion = (uint64_t{1} << (regionBits - 1)) - 256;

std::string Allocation::describe() const {
  return fmt::format("allocation {} ({} bytes at {:#x})", (address >> regionBits) - firstRegion,
                     size, address);
}

uint64_t GlobalMemory::allocate(uint64_t size) {
  auto allocation = std::make_unique<Allocation>();
  if (size <= maxAllocationBytes)
    allocation->bytes.reset(new (std::nothrow) std::byte[size]);
  if (!allocation->bytes)
    fault(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot provide {} bytes", size);
  std::memset(allocation->bytes.get(), poisonByte, size);
  allocation->address = ((firstRegion + allocations.size()) << regionBits) + offsetInRegion;
  allocation->size = size;
  return allocations.emplace_back(std::move(allocation))->address;
}

void GlobalMemory::free(uint64_t address) {
  Allocation *allocation = inRegionOf(address);
  if (!allocation || allocation->address != address || !allocation->bytes)
    fault(CUDA_ERROR_INVALID_VALUE, "{:#x} is not the start of a live allocation", address);
  allocation->bytes.reset();
}

Allocation *GlobalMemory::inRegionOf(uint64_t address) {
  uint64_t index = (address >> regionBits) - firstRegion;
  return index < allocations.size() ? allocations[index].get() : nullptr;
}

Allocation &GlobalMemory::find(uint64_t address, uint64_t size, Access access) {
  Allocation *allocation = inRegionOf(address);
  if (allocation && allocation->contains(address, size))
    return *allocation;

  std::string what = fmt::format("{}-byte global {} at {:#x}", size, nameOf(access), address);
  if (!allocation)
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "{} is in no allocation", what);
  if (!allocation->bytes)
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "{} is in {}, which was freed", what, allocation->describe());
  fault(CUDA_ERROR_ILLEGAL_ADDRESS, "{} is out of bounds: offset {} of {}", what,
        static_cast<int64_t>(address - allocation->address), allocation->describe());
}

} // namespace warpsmith::sim
