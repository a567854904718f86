// mma.sync without block scales.

#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"
#include "simulator/instructions/Matrix.h"

namespace warpsmith::sim {

void decodeMma(Decoder &d) {
  if (d.take("block_scale"))
    return decodeScaledMma(d);
  d.require(Feature::MmaSync);
  int k = 4 << d.expectOneOf({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  d.expectOneOf({"row"});
  d.expectOneOf({"col"});
  Type resultType = d.takeType(), aType = d.takeType(), bType = d.takeType();
  std::optional<MatrixFormat> aFormat = MatrixFormat::of(aType), bFormat = MatrixFormat::of(bType);
  if (!aFormat || !bFormat || !aFormat->pairsWith(*bFormat) || resultType != aFormat->sums ||
      d.takeType() != resultType || (k != aFormat->depth && k != 2 * aFormat->depth))
    d.unknown();
  if (bitsOf(aType) == 8 && isFloat(aType))
    d.require(Feature::Fp8Mma);

  int cores = k / aFormat->depth;
  std::vector<Slot> a = d.sourceWords(1, 2 * cores), b = d.sourceWords(2, cores);
  std::vector<Slot> from = d.sourceWords(3, 4), to = d.destinationWords(0, 4);
  emitOnFullWarp(d, [=, aFormat = *aFormat, bFormat = *bFormat](Warp &warp) {
    Product product;
    product.depth = aFormat.depth;
    product.cores = cores;
    product.sums = aFormat.sums;
    for (int core = 0; core < cores; ++core) {
      for (int half = 0; half < 2; ++half)
        aFormat.widen(coreAt(warp, a[2 * core + half]), /*transpose=*/false, product.a[core][half]);
      bFormat.widen(coreAt(warp, b[core]), /*transpose=*/true, product.b[core]);
    }
    product.accumulate(warp, to.data(), from.data(), 1);
  });
}

} // namespace warpsmith::sim
