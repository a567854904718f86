// Loads, stores, cache hints and fences.

#include "simulator/instructions/Accessor.h"
#include "simulator/instructions/Families.h"

#include <mutex>

namespace warpsmith::sim {

namespace {

/// The registers of a scalar or vector access.
struct Transfer {
  Address address;
  std::array<Slot, 8> slots;
  uint32_t count;
};

template <typename Stored, typename Register>
void emitLoad(Decoder &d, const Transfer &transfer) {
  d.emitAction([transfer](Warp &warp, Mask lanes) {
    const auto [address, slots, count] = transfer;
    Accessor accessor(warp, Access::Read);
    warp.forEach(lanes, [&](int lane) {
      auto *values =
          reinterpret_cast<const Stored *>(accessor.aligned(address, lane, count * sizeof(Stored)));
      for (uint32_t i = 0; i < count; ++i)
        warp.set(slots[i], lane, static_cast<Register>(values[i]));
    });
  });
}

template <typename Signed>
void emitExtendingLoad(Decoder &d, const Transfer &transfer, Type type, Width width) {
  using Unsigned = std::make_unsigned_t<Signed>;
  if (width == Width::DoubleWord)
    isSigned(type) ? emitLoad<Signed, uint64_t>(d, transfer)
                   : emitLoad<Unsigned, uint64_t>(d, transfer);
  else
    isSigned(type) ? emitLoad<Signed, uint32_t>(d, transfer)
                   : emitLoad<Unsigned, uint32_t>(d, transfer);
}

std::mutex hostStores;

template <typename Stored, typename Register>
void emitStore(Decoder &d, const Transfer &transfer) {
  d.emitAction([transfer](Warp &warp, Mask lanes) {
    const auto [address, slots, count] = transfer;
    Accessor accessor(warp, Access::Write);
    warp.forEach(lanes, [&](int lane) {
      auto *values =
          reinterpret_cast<Stored *>(accessor.aligned(address, lane, count * sizeof(Stored)));
      // As on a card, two threads that report a fault at once must not mix their records.
      std::unique_lock whole(hostStores, std::defer_lock);
      if (sizeof(Stored) == 8 && accessor.isInHostMemory())
        whole.lock();
      for (uint32_t i = count; i-- > 0;)
        values[i] = warp.get<Register>(slots[i], lane);
    });
  });
}

Transfer takeTransfer(Decoder &d, size_t addressOperand) {
  d.ignoreOrdering();
  d.ignoreCacheHints();
  d.ignore({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  uint32_t count = 1 << (d.takeOneOf({"v2", "v4", "v8"}).value_or(-1) + 1);
  return {.address = d.address(addressOperand, d.takeSpace()), .count = count};
}

} // namespace

void decodeLoad(Decoder &d) {
  Transfer transfer = takeTransfer(d, 1);
  Type type = d.takeType();
  std::span<const ptx::Operand> registers = d.elements(0, transfer.count);
  Width width = std::max(d.widthOfOperand(registers[0], type), widthOf(type));
  for (uint32_t i = 0; i < transfer.count; ++i)
    transfer.slots[i] = d.destination(registers[i], width);
  switch (bitsOf(type)) {
  case 8:
    return emitExtendingLoad<int8_t>(d, transfer, type, width);
  case 16:
    return emitExtendingLoad<int16_t>(d, transfer, type, width);
  case 32:
    return emitExtendingLoad<int32_t>(d, transfer, type, width);
  case 64:
    return emitLoad<uint64_t, uint64_t>(d, transfer);
  default:
    d.unknown();
  }
}

void decodeStore(Decoder &d) {
  Transfer transfer = takeTransfer(d, 0);
  Type type = d.takeType();
  std::span<const ptx::Operand> values = d.elements(1, transfer.count);
  for (uint32_t i = 0; i < transfer.count; ++i)
    transfer.slots[i] = d.source(values[i], type);
  switch (bitsOf(type)) {
  case 8:
    return emitStore<uint8_t, uint32_t>(d, transfer);
  case 16:
    return emitStore<uint16_t, uint32_t>(d, transfer);
  case 32:
    return emitStore<uint32_t, uint32_t>(d, transfer);
  case 64:
    return emitStore<uint64_t, uint64_t>(d, transfer);
  default:
    d.unknown();
  }
}

void decodeCacheHint(Decoder &d) {
  d.ignoreCacheHints();
  if (d.name == "createpolicy") {
    d.ignore({"fractional", "range", "b64"});
    return d.assign(0, d.builder.constant(0, Width::DoubleWord), Type::B64);
  }
  if (d.take("tensormap"))
    d.require(Feature::Tma);
  d.takeSpace();
  d.ignore({"L1", "L2"});
}

void decodeFence(Decoder &d) {
  d.ignoreOrdering();
  d.ignore({"gl", "mbarrier_init", "alias"});
  d.takePrefixed("sync_restrict::");
  if (!d.take("proxy") || !d.take("async"))
    return;
  d.require(Feature::Tma);
  if (d.takeSpace() != Space::Global)
    d.emitAction([](Warp &warp, Mask) { warp.block.shared.fenceProxy(); });
}

} // namespace warpsmith::sim
