// mma.sync, and the instructions that move its fragments.

#include "simulator/instructions/Accessor.h"
#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"
#include "simulator/instructions/Matrix.h"
#include "simulator/instructions/ScaledMma.h"

namespace warpsmith::sim {

namespace {

Core &coreAt(Warp &warp, Slot slot) { return *reinterpret_cast<Core *>(warp.row(slot)); }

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

void decodeMma(Decoder &d) {
  if (d.take("block_scale"))
    return decodeScaledMma(d);
  d.require(Feature::MmaSync);
  int k = 4 << d.expectOneOf({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  d.expectOneOf({"row"});
  d.expectOneOf({"col"});
  Type resultType = d.takeType(), aType = d.takeType(), bType = d.takeType();
  std::optional<MatrixFormat> aFormat = MatrixFormat::of(aType), bFormat = MatrixFormat::of(bType);
  if (resultType != Type::F32 || d.takeType() != Type::F32 || !aFormat || !bFormat ||
      aFormat->depth != bFormat->depth || (k != aFormat->depth && k != 2 * aFormat->depth))
    d.unknown();
  if (bitsOf(aType) == 8)
    d.require(Feature::Fp8Mma);

  int cores = k / aFormat->depth;
  std::vector<Slot> a = d.sourceWords(1, 2 * cores), b = d.sourceWords(2, cores);
  std::vector<Slot> from = d.sourceWords(3, 4), to = d.destinationWords(0, 4);
  emitOnFullWarp(d, [=, aFormat = *aFormat, bFormat = *bFormat](Warp &warp) {
    Product product;
    product.depth = aFormat.depth;
    product.cores = cores;
    for (int core = 0; core < cores; ++core) {
      for (int half = 0; half < 2; ++half)
        aFormat.widen(coreAt(warp, a[2 * core + half]), /*transpose=*/false, product.a[core][half]);
      bFormat.widen(coreAt(warp, b[core]), /*transpose=*/true, product.b[core]);
    }
    product.accumulate(warp, to.data(), from.data(), 1);
  });
}

} // namespace warpsmith::sim
