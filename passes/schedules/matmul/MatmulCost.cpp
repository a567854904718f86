// The matmul cost model: how long a plan takes on a card, from its traffic and its waves.

#include "passes/schedules/matmul/MatmulConfig.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {

double MatmulPlan::cost(int64_t m) const {
  const Card &card = problem.card;
  Point result = resultTile(), sharers = swapped ? Point{cluster.column, cluster.row} : cluster;
  double rowTiles = llvm::alignTo(llvm::divideCeil(m, result.row), sharers.row);
  double columnTiles = llvm::alignTo(llvm::divideCeil(problem.n, result.column), sharers.column);
  double blocks = problem.batches * rowTiles * columnTiles * splits;
  double perSm = std::ceil(blocks / card.smCount), busy = std::min<double>(blocks, card.smCount);
  double stepCount = llvm::divideCeil(problem.k, depth * splits);
  double bytes = problem.elementBytes();

  double rate = card.tensorFlopsPerClock * 2 / bytes / (problem.splitsFactors() ? 3 : 1);
  if (style != MatmulStyle::Wgmma)
    rate = std::min(rate, 2500 * 2 / bytes / (problem.splitsFactors() ? 3 : 1));
  double multiply = 2.0 * tile.row * tile.column * depth / rate;
  double operands = style == MatmulStyle::Wgmma
                        ? tile.row / 64 * (64.0 + tile.column)
                        : 1.0 * tile.row * warps.column + tile.column * warps.row;
  double shared = (operands + 0.5 * (tile.row + tile.column)) * depth * bytes / 128;
  double fetch =
      (1.0 * tile.row / cluster.column + 1.0 * tile.column / cluster.row) * depth * bytes / 50;
  double step = std::max({multiply, shared, fetch}) + 0.05 * (shared + fetch) + 30;
  double epilogue = 600 + result.row * result.column * (2.0 + problem.epilogueInstructions) / 100;
  if (splits > 1) epilogue += tile.row * tile.column / 4.0;
  if (swapped) epilogue += 100;
  double mainLoop = stepCount * step;
  double overlapped = pingpong || blocksPerSm > 1;
  double compute = overlapped ? perSm * std::max(mainLoop, epilogue) + epilogue * 2
                              : perSm * (mainLoop + epilogue);
  double traffic =
      problem.batches * ((m + 1.0 * problem.n * problem.bs.size()) * problem.k * bytes +
                         1.0 * m * problem.n * (problem.storedBytes + problem.loadedBytes));
  double memory = traffic / (0.9 * card.memoryBytesPerSecond) * card.clockHz *
                  std::max(1.0, 0.75 * card.smCount / busy);
  return (std::max(compute, memory) + 0.1 * std::min(compute, memory) + 4000 +
          (splits > 1) * 2000) /
         card.clockHz;
}

} // namespace warpsmith::schedules
