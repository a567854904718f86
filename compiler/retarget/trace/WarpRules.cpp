// shfl and mma, whose lanes read each other's registers. Each first gathers the lanes that the
// simulator would wait for, so that no other path runs while its results are pending.

#include "compiler/retarget/trace/Rules.h"
#include "simulator/instructions/Shuffle.h"

namespace warpsmith::retarget {

using sim::Mask;

Plan planShuffle(const Site &site) {
  sim::ShuffleMode mode = site.has("up")     ? sim::Up
                          : site.has("down") ? sim::Down
                          : site.has("bfly") ? sim::Butterfly
                                             : sim::Index;
  auto prepare = [mode, sources = site.operandsFrom(1)](Execution &e, Mask lanes) {
    auto control = [&](int index, int lane) {
      e.requirePlain(sources[index], Mask{1} << lane, "choice of lanes");
      if (sources[index].kind == Operand::Kind::Special)
        sim::undefined("a special register as the choice of lanes is not traced");
      return static_cast<uint32_t>(e.read(sources[index], lane).bits);
    };
    Mask members = 0;
    e.warp.forEach(lanes, [&](int lane) { members |= control(3, lane); });
    if (!e.warp.gather(members))
      return;
    e.tags.pendingLanes = lanes;
    e.warp.forEach(lanes, [&](int lane) {
      int from = shuffleSource(mode, lane, control(1, lane) & 31, control(2, lane)).value_or(lane);
      e.tags.pending[0][lane] =
          lanes >> from & 1 ? e.read(sources[0], from)
                            : Value::ofUnknown(e.terms.unknown("reads a lane that takes no part"));
      e.tags.pending[1][lane] = {};
    });
  };
  return {site.operands(0), prepare, /*onlyMovesTags=*/true};
}

/// The vectors in the 8 rows of a fragment. Each register has 8 members of each row: lane 4r + t
/// holds members 2t and 2t + 1 of row r.
static std::array<uint32_t, 8> readVectors(Execution &e, llvm::ArrayRef<Operand> registers,
                                           size_t stride, ElementType type) {
  std::array<uint32_t, 8> vectors;
  Term zero = e.terms.constant(0);
  for (int row = 0; row < 8; ++row) {
    Vector::Members members;
    members.fill(zero);
    Term *member = members.data();
    for (size_t index = 0; index < registers.size(); index += stride) {
      for (int lane = 4 * row; lane < 4 * row + 4; ++lane) {
        Value pair = e.read(registers[index], lane);
        // `makeVector` checks the types, and only once for each vector.
        for (int half = 0; half < 2; ++half)
          *member++ =
              pair.tags[half] ? termOf(pair.tags[half]) : readTerm(e.terms, pair, type, half);
      }
    }
    vectors[row] = e.terms.makeVector(members, type);
  }
  return vectors;
}

Plan planMma(const Site &site) {
  std::optional<ElementType> type = floatTypeOf(site.types[1]);
  if (site.types[0] != sim::Type::F32 || site.types[1] != site.types[2] || !type ||
      bitWidth(*type) != 16 ||
      !site.hasOnly({"sync", "aligned", "m16n8k16", "m16n8k8", "row", "col"}))
    return {.prepare = [](Execution &, Mask) {
      sim::undefined("only products of f16 or bf16 that are summed in f32 are traced");
    }};
  auto prepare = [type = *type, a = site.operands(1), b = site.operands(2),
                  addends = site.operands(3)](Execution &e, Mask) {
    constexpr ElementType f32 = ElementType::F32;
    if (!e.warp.gather(sim::allLanes))
      return;
    std::array rows{readVectors(e, a, 2, type),
                    readVectors(e, llvm::ArrayRef(a).drop_front(), 2, type)};
    std::array columns = readVectors(e, b, 1, type);
    e.tags.pendingLanes = sim::allLanes;
    for (int lane = 0; lane < sim::warpSize; ++lane) {
      for (int index = 0; index < 4; ++index) {
        Term sum = e.terms.dot(rows[index / 2][lane / 4], columns[lane % 4 * 2 + index % 2],
                               readTerm(e.terms, e.read(addends[index], lane), f32));
        e.tags.pending[index][lane] = writeTerm(e.terms, sum, f32);
      }
    }
  };
  return {site.operands(0), prepare};
}

} // namespace warpsmith::retarget
