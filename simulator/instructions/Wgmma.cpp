// wgmma. Each warp computes its 16 rows immediately. A kernel cannot observe that, because until
// the wait its operands are held in shared memory and its accumulators may not be read.

#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"
#include "simulator/instructions/Matrix.h"
#include "simulator/machine/Block.h"

#include <charconv>

namespace warpsmith::sim {

namespace {

constexpr unsigned warpsInGroup = 4;

std::span<Warp> warpgroupOf(Warp &warp) {
  unsigned first = warp.index / warpsInGroup * warpsInGroup;
  if (first + warpsInGroup > warp.block.warps.size())
    undefined("the warp is not in a complete warpgroup");
  return std::span(warp.block.warps).subspan(first, warpsInGroup);
}

/// An operand in shared memory, as its matrix descriptor lays it out.
class SharedMatrix {
public:
  SharedMatrix(uint64_t descriptor, bool isMnMajor)
      : start(field(descriptor, 0)), leadingOffset(field(descriptor, 16)),
        strideOffset(field(descriptor, 32)), span(std::array{16, 128, 64, 32}[descriptor >> 62]),
        isMnMajor(isMnMajor) {
    if (descriptor >> 49 & 7)
      fault(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not know descriptors with a base offset");
  }

  /// Core matrix `mn` along m or n and `k` along k. Its rows run along k, unless it is MN-major.
  Core read(Warp &warp, uint32_t mn, uint32_t k, std::vector<uint32_t> &held) const {
    Core core;
    uint32_t first = start + offsetOf(mn, k), line = warp.line();
    for (int row = 0; row < coreRows; ++row) {
      uint32_t offset = swizzle(first + row * span, span);
      std::memcpy(&core[row], warp.block.shared.beginAsyncRead(offset, coreRowBytes, line),
                  coreRowBytes);
      held.push_back(offset);
    }
    return core;
  }

private:
  static uint32_t field(uint64_t descriptor, int position) {
    return (descriptor >> position & 0x3FFF) << 4;
  }

  uint32_t offsetOf(uint32_t mn, uint32_t k) const {
    if (span == coreRowBytes)
      return mn * strideOffset + k * leadingOffset;
    if (!isMnMajor)
      return mn * strideOffset + k * coreRowBytes;
    uint32_t coresInSpan = span / coreRowBytes;
    return mn % coresInSpan * coreRowBytes + mn / coresInSpan * leadingOffset + k * strideOffset;
  }

  uint32_t start, leadingOffset, strideOffset, span;
  bool isMnMajor;
};

struct Wgmma {
  MatrixFormat aFormat, bFormat;
  std::vector<Slot> accumulators;
  std::vector<unsigned> accumulatorIndices;
  /// A descriptor, or four registers.
  std::vector<Slot> a;
  Slot b, addsToAccumulators;
  float scale;
  bool aIsMnMajor = false, bIsMnMajor = false;

  void operator()(Warp &warp) const {
    warpgroupOf(warp); // Faults if there is none.
    Product product;
    product.depth = aFormat.depth;
    product.cores = 2;
    product.sums = aFormat.sums;
    std::vector<uint32_t> held;
    held.reserve((accumulators.size() / 2 + 4) * coreRows);
    loadA(warp, product, held);

    SharedMatrix matrix(warp.uniform<uint64_t>(b, allLanes, "the descriptor of B"), bIsMnMajor);
    bool adds = warp.uniform<bool>(addsToAccumulators, allLanes, "scale-d");
    for (uint32_t n = 0; n < accumulators.size() / 4; ++n) {
      for (int k = 0; k < 2; ++k)
        bFormat.widen(matrix.read(warp, n, k, held), !bIsMnMajor, product.b[k]);
      const Slot *fragment = &accumulators[4 * n];
      product.accumulate(warp, fragment, adds ? fragment : nullptr, scale);
    }
    for (unsigned index : accumulatorIndices)
      warp.accumulatorReadyAt[index] = warp.wgmmaReads.committedGroups() + 1;
    warp.wgmmaReads.add(std::move(held));
  }

  void loadA(Warp &warp, Product &product, std::vector<uint32_t> &held) const {
    std::optional<SharedMatrix> matrix;
    if (a.size() == 1)
      matrix.emplace(warp.uniform<uint64_t>(a[0], allLanes, "the descriptor of A"), aIsMnMajor);
    for (int k = 0; k < 2; ++k)
      for (int half = 0; half < 2; ++half)
        aFormat.widen(matrix ? matrix->read(warp, warp.index % warpsInGroup * 2 + half, k, held)
                             : coreAt(warp, a[2 * k + half]),
                      aIsMnMajor, product.a[k][half]);
  }
};

/// N of `m64nNkK`.
unsigned takeShape(Decoder &d, const MatrixFormat &format) {
  int k = 2 * format.depth;
  std::string_view shape = d.takePrefixed("m64n").value_or("");
  unsigned n = 0;
  std::from_chars(shape.data(), shape.data() + shape.size(), n);
  unsigned step = format.sums == Type::S32 && n > 32 ? 16 : 8;
  if (n == 0 || n > 256 || n % step != 0 || shape != fmt::format("{}k{}", n, k))
    d.unknown();
  return n;
}

void decodeMultiply(Decoder &d) {
  Type resultType = d.takeType(), aType = d.takeType();
  std::optional<MatrixFormat> aFormat = MatrixFormat::of(aType),
                              bFormat = MatrixFormat::of(d.takeType());
  if (!aFormat || !bFormat || !aFormat->pairsWith(*bFormat) || resultType != aFormat->sums)
    d.unknown();
  bool aInRegisters = d.operand(1).kind == ptx::Operand::Kind::List;
  Wgmma wgmma{.aFormat = *aFormat,
              .bFormat = *bFormat,
              .a = aInRegisters ? d.sourceWords(1, 4) : std::vector{d.source(1, Type::B64)},
              .b = d.source(2, Type::B64),
              .addsToAccumulators = d.source(3, Type::Pred),
              // Integers cannot be negated.
              .scale = !isFloat(aType) || d.literal(4) == d.literal(5) ? 1.f : -1.f};
  // Only 16-bit operands can be transposed, and A only in shared memory.
  if (bitsOf(aType) == 16) {
    wgmma.aIsMnMajor = !aInRegisters && d.literal(6);
    wgmma.bIsMnMajor = d.literal(aInRegisters ? 6 : 7);
  }
  for (const ptx::Operand &accumulator : d.elements(0, takeShape(d, *aFormat) / 2)) {
    if (accumulator.kind != ptx::Operand::Kind::Register ||
        d.widthOfOperand(accumulator, resultType) != Width::Word)
      d.malformed("the accumulators must be 32-bit registers");
    wgmma.accumulators.push_back(d.builder.slotOf(accumulator.index, /*overwrites=*/false));
    wgmma.accumulatorIndices.push_back(*d.builder.accumulatorIndex(accumulator.index));
  }
  emitOnFullWarp(d, std::move(wgmma));
}

/// A wgmma is complete for one warp only when it is for all four, which is why one thread may
/// release a buffer for its whole warpgroup.
void waitForGroups(Warp &warp, uint32_t groups) {
  if (groups <= warp.awaitedWgmmaGroups)
    return;
  std::span<Warp> warpgroup = warpgroupOf(warp);
  auto allCommitted = [=] {
    return std::ranges::all_of(
        warpgroup, [&](Warp &member) { return member.wgmmaReads.committedGroups() >= groups; });
  };
  auto complete = [=, &warp] {
    warp.awaitedWgmmaGroups = groups;
    for (Warp &member : warpgroup)
      member.wgmmaReads.retireGroups(groups, [&](const std::vector<uint32_t> &held) {
        for (uint32_t offset : held)
          warp.block.shared.endAsyncRead(offset, coreRowBytes);
      });
  };
  warp.suspend(allLanes,
               {.kind = Wait::Kind::Late,
                .isOver = allCommitted,
                .describe = [] { return "the rest of its warpgroup to commit the same wgmma"; },
                .onResume = complete});
}

} // namespace

void decodeWgmma(Decoder &d) {
  enum Verb { Multiply, Fence, Commit, Await };
  d.require(Feature::Wgmma);
  switch (d.expectOneOf({"mma_async", "fence", "commit_group", "wait_group"})) {
  case Multiply:
    return decodeMultiply(d);
  case Fence:
    return emitOnFullWarp(d, [](Warp &) {});
  case Commit:
    return emitOnFullWarp(d, [](Warp &warp) { warp.wgmmaReads.commit(); });
  default:
    emitOnFullWarp(d, [pending = d.literal(0)](Warp &warp) {
      waitForGroups(warp, warp.wgmmaReads.groupsBeforeLast(pending));
    });
  }
}

} // namespace warpsmith::sim
