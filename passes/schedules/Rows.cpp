// The rows schedule: pointwise, gather and reduction work at memory speed.
//
// A block takes a few rows, and its threads lie side by side along them. There are three forms:
//
//   pointwise  no element needs the rest of its row, so rows are cut into independent tiles
//   resident   the whole row is in registers: one read, whatever the number of reductions
//   looped     a pass over the row for each reduction, and one more to store; any length

#include "dialects/graph/Caches.h"
#include "passes/schedules/BodyEmitter.h"
#include "passes/schedules/CostModel.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

enum class Form { Pointwise, Resident, Looped };

struct RowsConfig {
  Form form;
  int vector, threadsPerRow;
  /// Vectors per thread along a row.
  int repeats;
  int warps;

  int threads() const { return warps * warpSize; }
  Point tile() const { return {threads() / threadsPerRow, threadsPerRow * vector * repeats}; }
};

/// What the cost of a body depends on.
struct Workload {
  /// One count, or a few from its range if it is dynamic.
  SmallVector<int64_t> rowCounts;
  /// Per element of the domain.
  int bytes = 0, instructions = 0, loads = 0;
  int narrowestBytes = 8, reductions = 0;
  bool scans = false, storesOnceARow = false;
};

class RowsKernel {
public:
  RowsKernel(KernelBuilder &kernel, graph::OpKind op, RowsConfig config)
      : kernel(kernel), op(op), config(config),
        layout(rowMajorLayout(config.tile(), config.vector, config.threadsPerRow, config.warps)),
        length(kernel.indices.refine(op.getDomain().back())) {}

  void build();

private:
  BodyEmitter bodyAt(const Dim &columnTile);
  void buildLooped();
  void reduceInLoop(graph::RowReduceOp reduce);
  void storeInLoop();

  KernelBuilder &kernel;
  graph::OpKind op;
  RowsConfig config;
  Layout layout;
  Dim length;
  Span rows;
  /// In the looped form: the reductions that earlier passes finished.
  SmallVector<std::pair<Value, Value>> reduced;
};

} // namespace

BodyEmitter RowsKernel::bodyAt(const Dim &columnTile) {
  int width = config.tile().column;
  Span columns = Span::ofTile(columnTile * width, length, width);
  if (config.form == Form::Resident)
    columns.mayOverhang = length != width;
  Dims coordinates = Indices::delinearize(rows.first + Indices::row(), op.getDomain().drop_back());
  coordinates.push_back(columns.first + Indices::column());
  BodyEmitter body(kernel, *op.getBody(), {layout, coordinates, rows, columns});
  for (auto [value, frag] : reduced)
    body.bind(value, frag);
  return body;
}

void RowsKernel::build() {
  Point tile = config.tile();
  Dim rowCount = product(op.getDomain().drop_back());
  Dim rowTiles = ceilDiv(rowCount, tile.row);
  Dim columnTiles = config.form == Form::Pointwise ? ceilDiv(length, tile.column) : 1;
  kernel.launch({.warps = config.warps, .grid = rowTiles * columnTiles});

  Dim block = kernel.clusterIndex();
  Dim rowTile = rowTiles == 1 ? 0 : kernel.indices.let(floorDiv(block, columnTiles), rowTiles);
  rows = Span::ofTile(rowTile * tile.row, rowCount, tile.row);
  if (config.form == Form::Looped)
    return buildLooped();

  BodyEmitter body =
      bodyAt(columnTiles == 1 ? 0 : kernel.indices.let(block - rowTile * columnTiles, columnTiles));
  if (config.form == Form::Pointwise)
    body.prefetch();
  for (auto store : op.getBody()->getOps<graph::StoreOp>())
    body.store(store);
}

/// Each thread keeps running values of its own, and the threads meet once, at the end.
void RowsKernel::reduceInLoop(graph::RowReduceOp reduce) {
  arith::AtomicRMWKind kind = combinerOf(reduce);
  Values running = kernel.loop(
      0, ceilDiv(length, config.tile().column), kernel.fill(layout, identityOf(reduce)),
      [&](Dim step, ValueRange soFar) -> Values {
        Value next = bodyAt(step).evaluate(reduce.getValue(), reduce.getType(), identityOf(reduce));
        return {kernel.map(layout, {soFar[0], next}, [&](ValueRange pair) {
          return arith::getReductionOp(kind, kernel, kernel.getLoc(), pair[0], pair[1]);
        })};
      });
  reduced.emplace_back(reduce, ReduceOp::create(kernel, kind, running[0], nullptr));
}

void RowsKernel::storeInLoop() {
  auto scans = llvm::to_vector(op.getBody()->getOps<graph::RowScanOp>());
  Values totals;
  for (graph::RowScanOp scan : scans)
    totals.push_back(
        kernel.fill(layout.collapsed(Axis::Column), kernel.getZeroAttr(scan.getType())));

  kernel.loop(0, ceilDiv(length, config.tile().column), totals, [&](Dim step, ValueRange before) {
    BodyEmitter body = bodyAt(step);
    Values after;
    for (auto [scan, total] : llvm::zip_equal(scans, before)) {
      Type type = scan.getType();
      Value terms = body.evaluate(scan.getValue(), type, kernel.getZeroAttr(type));
      body.bind(scan, kernel.add(ScanOp::create(kernel, terms), total));
      auto sum = isa<FloatType>(type) ? arith::AtomicRMWKind::addf : arith::AtomicRMWKind::addi;
      after.push_back(kernel.add(total, ReduceOp::create(kernel, sum, terms, nullptr)));
    }
    for (auto store : op.getBody()->getOps<graph::StoreOp>())
      if (body.variesAlongRow(store))
        body.store(store);
    return after;
  });
}

void RowsKernel::buildLooped() {
  for (auto reduce : op.getBody()->getOps<graph::RowReduceOp>())
    reduceInLoop(reduce);
  storeInLoop();
  BodyEmitter body = bodyAt(0);
  for (auto store : op.getBody()->getOps<graph::StoreOp>())
    if (!body.variesAlongRow(store))
      body.store(store);
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static Workload measure(const Problem &problem) {
  ArrayRef<Dim> domain = problem.op.getDomain();
  graph::RowUniformity uniformity(problem.op);
  Workload work;
  Interval rows = problem.ranges.bounds(product(domain.drop_back()));
  for (int64_t sample : {16, 512, 16384})
    work.rowCounts.push_back(std::max<int64_t>(std::clamp(sample, rows.lo, rows.hi), 1));
  work.rowCounts.erase(llvm::unique(work.rowCounts), work.rowCounts.end());
  auto access = [&](auto op) {
    int bytes = llvm::divideCeil(op.getTensorType().getElementType().getIntOrFloatBitWidth(), 8);
    work.narrowestBytes = std::min(work.narrowestBytes, bytes);
    // What every row reads alike stays in the cache.
    if (domain.size() == 1 || op.getExtra() ||
        op.getOffset().substituteCoordinate(domain.size() - 1, 0).hasCoordinates()) {
      work.bytes += bytes;
      work.loads += std::is_same_v<decltype(op), graph::LoadOp>;
    }
  };
  for (Operation &op : *problem.op.getBody()) {
    work.reductions += isa<graph::RowReduceOp>(op);
    work.scans |= isa<graph::RowScanOp>(op);
    if (uniformity.isRowUniform(&op)) {
      work.storesOnceARow |= isa<graph::StoreOp>(op) && domain.back() != 1;
      continue;
    }
    ++work.instructions;
    if (auto load = dyn_cast<graph::LoadOp>(op))
      access(load);
    else if (auto store = dyn_cast<graph::StoreOp>(op))
      access(store);
  }
  return work;
}

static int registersOf(const Workload &work, const RowsConfig &config) {
  int elements = config.vector * config.repeats;
  return 24 + elements * (config.form == Form::Looped ? 2 : 1) + elements * work.loads / 4;
}

/// The slowest of memory, instruction issue and latency; the others add a little, which settles
/// ties in favour of the configuration with the most to spare.
static double costOf(const Problem &problem, const Workload &work, const RowsConfig &config,
                     int64_t rows, int64_t length) {
  constexpr double loadCycles = 900, barrierCycles = 120, blockCycles = 300, launchCycles = 2500,
                   sectorBytes = 32;
  // What each thread's access, and each run of neighbouring ones, costs beyond its own bytes.
  constexpr double perAccessBytes = 0.7, perRunBytes = 4, perLoneLoad = 0.25;
  const Card &card = problem.card;
  Point tile = config.tile();
  double columnTiles = llvm::divideCeil(std::max<int64_t>(length, 1), tile.column);
  bool loops = config.form == Form::Looped;
  double blocks = llvm::divideCeil(rows, tile.row) * (loops ? 1 : columnTiles);
  double passes = loops ? work.reductions + 1 : 1, steps = loops ? passes * columnTiles : 1;

  double perThread = steps * config.repeats * (8 + config.vector * work.instructions / passes) +
                     30 + work.reductions * 2 * llvm::Log2_32(config.threadsPerRow);
  double issue = std::ceil(blocks / card.smCount) * perThread * config.warps / 4;

  int resident = problem.target.blocksPerSm({config.threads(), registersOf(work, config), 0});
  double waves = std::max(blocks / (card.smCount * resident), 1.0);
  double barriers = config.threadsPerRow > warpSize ? work.reductions : 0;
  double latency =
      waves * (blockCycles + steps * loadCycles + barriers * barrierCycles + 4 * perThread);

  double together =
      std::min<double>(config.threadsPerRow * config.vector, length) * work.narrowestBytes;
  double waste = together < length * work.narrowestBytes
                     ? std::max(2 * sectorBytes / together, 1.0) + perRunBytes / together
                     : 1;
  waste *= 1 + perAccessBytes / (config.vector * work.narrowestBytes);
  // While a block reduces, it has no loads in flight; one a thread is too few to make up for that.
  if (work.reductions && config.repeats < 3)
    waste *= 1 + perLoneLoad / (config.repeats * config.repeats);
  double memory = double(rows) * length * work.bytes * waste * (1 + (passes - 1) / 4) /
                  card.memoryBytesPerSecond * card.clockHz;
  return (launchCycles + std::max({memory, issue, latency}) + 0.1 * (memory + issue + latency)) /
         card.clockHz;
}

static double meanCostOf(const Problem &problem, const Workload &work, const RowsConfig &config,
                         int64_t length) {
  return meanOver(work.rowCounts,
                  [&](int64_t rows) { return costOf(problem, work, config, rows, length); });
}

static SmallVector<RowsConfig> configsFor(const Workload &work, int vector) {
  if (work.scans)
    return {{Form::Looped, 1, warpSize, 1, 4}};
  bool needsRow = work.reductions || work.storesOnceARow;
  SmallVector<RowsConfig> configs;
  for (int threadsPerRow = 1; threadsPerRow <= Target::maxThreadsPerBlock; threadsPerRow *= 2) {
    int warps = std::max(threadsPerRow / warpSize, 4);
    for (int repeats : {1, 2, 3, 4, 5, 6, 8}) {
      if (needsRow)
        configs.push_back({Form::Resident, vector, threadsPerRow, repeats, warps});
      if (repeats <= 4)
        configs.push_back(
            {needsRow ? Form::Looped : Form::Pointwise, vector, threadsPerRow, repeats, warps});
    }
  }
  llvm::erase_if(configs, [&](const RowsConfig &config) {
    return config.repeats > 1 &&
           registersOf(work, config) * config.threads() > Target::registersPerSm;
  });
  return configs;
}

static std::vector<Candidate> propose(const Problem &problem) {
  static constexpr const char *formNames[] = {"pointwise", "resident", "looped"};
  Workload work = measure(problem);
  Dim length = problem.bucketExtent();
  int widest = std::min(16 / work.narrowestBytes, 8);
  int proven = std::gcd(widest, length.knownDivisor());

  std::vector<Candidate> candidates;
  auto proposeWith = [&](int vector) {
    int assumed = vector == proven ? 1 : vector;
    for (RowsConfig config : configsFor(work, vector))
      candidates.push_back(
          {.name = fmt::format("rows-{}-{}threads-{}x{}", formNames[int(config.form)],
                               config.threadsPerRow, config.repeats, config.vector),
           .cost = [=, &problem](int64_t size) { return meanCostOf(problem, work, config, size); },
           .build =
               [=, &problem](KernelBuilder &kernel) {
                 if (assumed > 1)
                   kernel.indices.assumeMultiple(*length.getSymbol(), assumed);
                 RowsKernel(kernel, problem.op, config).build();
               },
           .longest = config.form == Form::Resident ? config.tile().column : INT64_MAX,
           .multipleOf = assumed,
           .spareRegisters =
               std::min(Target::registersPerSm / config.threads(), Target::maxRegistersPerThread) -
               registersOf(work, config)});
  };
  proposeWith(proven);
  if (proven < widest && length.getSymbol() && !graph::usesDeviceLength(length) && !work.scans)
    proposeWith(widest);
  return candidates;
}

extern const Schedule rows{
    .name = "rows",
    .tier = Tier::Generic,
    .handles = [](graph::OpKind op) { return isa<graph::RowsOp>(op); },
    .whyIllegal = [](const Problem &) { return std::string(); },
    .propose = propose,
};

} // namespace warpsmith::schedules
