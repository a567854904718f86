#include "passes/schedules/matmul/ChainPlan.h"

#include "passes/schedules/CostModel.h"
#include "passes/schedules/parts/Epilogue.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

ChainProblem::ChainProblem(const Problem &given, CopyEngine engine)
    : MatmulProblem(given, engine),
      firstB(Matrix::right(op, op.getChainAttr().getB(), op.getDepth(), op.getColumnsOfA())),
      firstDepth(given.typical(op.getColumnsOfA())) {
  sources.choose(*this, firstB, "the first B");
  for (Operation &scalar : op.getPrologue()->without_terminator())
    prologueInstructions += instructionsOf(scalar);
}

RingType ChainPlan::firstRing() const {
  SmemType tiles[] = {a().stageTile(depth), firstB().stageTile(depth)};
  return RingType::get(problem.op.getContext(), problem.sources.engine, firstStages, tiles);
}

RingType ChainPlan::secondRing() const {
  return RingType::get(problem.op.getContext(), problem.sources.engine, secondStages,
                       secondB().stageTile(chunk));
}

std::string ChainPlan::name() const {
  std::string name = fmt::format("{}-{}x{}x{}-chunk{}-{}stages", schedule.str(), rows(), columns,
                                 depth, chunk, firstStages);
  return blocksPerSm > 1 ? fmt::format("{}-{}resident", name, blocksPerSm) : name;
}

int ChainPlan::spareRegisters() const {
  // The sums of the result are live beside those of a chunk only if there are several chunks.
  int ofChunk = chunk / 2, asFactor = chunk / 4, ofResult = columns / 2;
  int live =
      chunks() > 1 ? ofResult + ofChunk + asFactor / 2 : std::max(ofChunk, ofResult) + asFactor;
  int overhead = mma.isAsynchronous ? 32 : 64;
  return registersAvailable() - live - overhead;
}

int ChainPlan::stagingBytes() const { return Epilogue::stagingBytes(problem, resultLayout()); }

bool ChainPlan::fit() {
  constexpr int barriers = 512, mostStages = 8;
  addProducer(problem.sources.producerWarps, problem.target);
  isPersistent = producerWarps > 0;
  bool isPaddedTwice = chunk >= 2 * problem.k || columns >= 2 * problem.n;
  if (((chunks() > 1 || problem.reducesRows) && tiles() > 1) ||
      (isPaddedTwice && std::max(chunk, columns) > 64) ||
      !Epilogue::canSumPieces(problem, resultLayout()) || !firstB().canCopy() ||
      !secondB().canCopy() || !problem.bs.front().source->canFill(chunk * problem.elementBytes()) ||
      spareRegisters() < 0 ||
      mma.launchRegisters({rows(), std::max(chunk, columns)}) > registersAtLaunch())
    return false;
  firstStages = 2;
  int64_t room = sharedAvailable(problem.target) - barriers - groups * stagingBytes() -
                 secondRing().getBytes();
  firstStages = std::min<int64_t>(room / firstRing().getStageBytes(), mostStages);
  return firstStages >= 2;
}

double ChainPlan::cost(int64_t m) const {
  const Card &card = problem.card;
  const MatmulCosts &costs = card.costs->matmul;
  constexpr double lineBytes = 128, lanesPerCycle = 128;
  double between = 1.0 * chunks() * chunk, first = 1.0 * steps() * depth;
  double width = 1.0 * tiles() * columns, bytes = problem.elementBytes();

  // One block's rows, in cycles of its SM.
  double flops = rows() * between * (first + width) * bytes;
  double multiplying =
      flops / card.tensorFlopsPerClock *
      (mma.isAsynchronous ? costs.wgmmaScale
                          : std::max(card.tensorFlopsPerClock / costs.mmaSyncFlops, 1.0));
  double lines = (chunks() * first * (rows() + chunk) + between * width) * bytes / lineBytes;
  double scalar = rows() * (between * problem.prologueInstructions / lanesPerCycle +
                            width * (costs.perInstruction * problem.epilogueInstructions +
                                     costs.storedByte * problem.storedBytes +
                                     costs.loadedByte * problem.loadedBytes));
  // A group does one thing at a time, and the others fill its gaps.
  double waiting = costs.latency * chunks() * steps() / (firstStages - 1);
  double alone = multiplying + scalar +
                 groups * (chunks() * (steps() * costs.chainStep + tiles() * costs.chainPiece) +
                           tiles() * (problem.loadedBytes > 0) * costs.chainLoads);
  double block = slowest({multiplying, scalar, costs.chainLine * lines, waiting / blocksPerSm,
                          alone / (independentWarpgroups() * blocksPerSm)},
                         costs.chainOverlap);

  double moved = m * (problem.firstDepth * bytes * problem.aDensity +
                      1.0 * problem.n * (problem.storedBytes + problem.loadedBytes));
  double waves = std::ceil(std::ceil(1.0 * m / rows()) / card.smCount);
  return (launchCycles(costs) +
          slowest({waves * block, moved / card.memoryBytesPerSecond * card.clockHz},
                  costs.sharpness)) /
         card.clockHz;
}

} // namespace warpsmith::schedules
