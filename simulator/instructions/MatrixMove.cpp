// ldmatrix, stmatrix and movmatrix, which move the fragments of mma.sync.

#include "simulator/instructions/Accessor.h"
#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"
#include "simulator/instructions/Matrix.h"

namespace warpsmith::sim {

namespace {

/// Lane 8i + r gives the address of row r of matrix i.
template <Access access>
void emitMatrixAccess(Decoder &d, Address address, const std::vector<Slot> &slots, bool transpose) {
  emitOnFullWarp(d, [=](Warp &warp) {
    Core cores[4];
    if (access == Access::Write)
      for (size_t i = 0; i < slots.size(); ++i)
        cores[i] = transpose ? transposed(coreAt(warp, slots[i])) : coreAt(warp, slots[i]);
    warp.forEach(allLanes >> (warpSize - coreRows * slots.size()), [&](int lane) {
      auto [block, offset] = locateShared(warp, address, lane, coreRowBytes);
      std::byte *row = cores[lane / coreRows][lane % coreRows].data();
      if (access == Access::Write)
        std::memcpy(block.shared.write(offset, coreRowBytes, warp.line()), row, coreRowBytes);
      else
        std::memcpy(row, block.shared.read(offset, coreRowBytes), coreRowBytes);
    });
    if (access == Access::Read)
      for (size_t i = 0; i < slots.size(); ++i)
        coreAt(warp, slots[i]) = transpose ? transposed(cores[i]) : cores[i];
  });
}

} // namespace

void decodeMatrixMove(Decoder &d) {
  d.expectOneOf({"m8n8"});
  d.expectOneOf({"b16"});
  bool transpose = d.take("trans");
  if (d.name == "movmatrix") {
    Slot from = d.source(1, Type::B32), to = d.destination(d.operand(0), Width::Word);
    return emitOnFullWarp(d,
                          [=](Warp &warp) { coreAt(warp, to) = transposed(coreAt(warp, from)); });
  }
  size_t count = 1 << d.expectOneOf({"x1", "x2", "x4"});
  if (d.name == "stmatrix") {
    d.require(Feature::StMatrix);
    Address address = d.address(0, d.takeSpace());
    return emitMatrixAccess<Access::Write>(d, address, d.sourceWords(1, count), transpose);
  }
  d.require(Feature::LdMatrix);
  Address address = d.address(1, d.takeSpace());
  emitMatrixAccess<Access::Read>(d, address, d.destinationWords(0, count), transpose);
}

} // namespace warpsmith::sim
