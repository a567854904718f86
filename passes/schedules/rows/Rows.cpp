// The rows schedule: pointwise, gather and reduction work at memory speed.
//
// A block takes a few rows, and its threads lie side by side along them. There are three forms:
//
//   pointwise  no element needs the rest of its row, so rows are cut into independent tiles
//   resident   the whole row is in registers: one read, whatever the number of reductions
//   looped     a pass over the row for each reduction, and one more to store; any length

#include "dialects/graph/Caches.h"
#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/rows/RowsConfig.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class RowsKernel {
public:
  RowsKernel(KernelBuilder &kernel, graph::OpKind op, RowsConfig config)
      : kernel(kernel), op(op), config(config),
        layout(rowMajorLayout(config.tile(), config.vector, config.threadsPerRow, config.warps)),
        length(kernel.indices.refine(op.getDomain().back())) {}

  void build();

private:
  FragmentEmitter bodyAt(const Dim &columnTile);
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

FragmentEmitter RowsKernel::bodyAt(const Dim &columnTile) {
  int width = config.tile().column;
  Span columns = Span::ofTile(columnTile * width, length, width);
  if (config.form == RowsForm::Resident)
    columns.mayOverhang = length != width;
  Dims coordinates = Indices::delinearize(rows.first + Indices::row(), op.getDomain().drop_back());
  coordinates.push_back(columns.first + Indices::column());
  FragmentEmitter body(kernel, *op.getBody(), {layout, coordinates, rows, columns});
  for (auto [value, frag] : reduced)
    body.bind(value, frag);
  return body;
}

void RowsKernel::build() {
  Point tile = config.tile();
  Dim rowCount = product(op.getDomain().drop_back());
  Dim rowTiles = ceilDiv(rowCount, tile.row);
  Dim columnTiles = config.form == RowsForm::Pointwise ? ceilDiv(length, tile.column) : 1;
  config.roles().launch(kernel, rowTiles * columnTiles);

  Dim block = kernel.clusterIndex();
  Dim rowTile = rowTiles == 1 ? 0 : kernel.indices.let(floorDiv(block, columnTiles), rowTiles);
  rows = Span::ofTile(rowTile * tile.row, rowCount, tile.row);
  if (config.form == RowsForm::Looped)
    return buildLooped();

  FragmentEmitter body =
      bodyAt(columnTiles == 1 ? 0 : kernel.indices.let(block - rowTile * columnTiles, columnTiles));
  if (config.form == RowsForm::Pointwise)
    body.prefetch();
  for (auto store : op.getBody()->getOps<graph::StoreOp>())
    body.store(store);
}

/// Each thread keeps running values of its own, and the threads meet once, at the end.
void RowsKernel::reduceInLoop(graph::RowReduceOp reduce) {
  arith::AtomicRMWKind kind = combinerOf(reduce);
  Value running = kernel.loop(
      0, ceilDiv(length, config.tile().column), kernel.fill(layout, identityOf(reduce)),
      [&](Dim step, Value soFar) {
        Value next = bodyAt(step).evaluate(reduce.getValue(), reduce.getType(), identityOf(reduce));
        return kernel.map(layout, {soFar, next}, [&](ValueRange pair) {
          return arith::getReductionOp(kind, kernel, kernel.getLoc(), pair[0], pair[1]);
        });
      });
  reduced.emplace_back(reduce, kernel.reduce(kind, running));
}

void RowsKernel::storeInLoop() {
  auto scans = llvm::to_vector(op.getBody()->getOps<graph::RowScanOp>());
  Values totals;
  for (graph::RowScanOp scan : scans)
    totals.push_back(
        kernel.fill(layout.collapsed(Axis::Column), kernel.getZeroAttr(scan.getType())));

  kernel.loop(0, ceilDiv(length, config.tile().column), totals, [&](Dim step, ValueRange before) {
    FragmentEmitter body = bodyAt(step);
    Values after;
    for (auto [scan, total] : llvm::zip_equal(scans, before)) {
      Type type = scan.getType();
      Value terms = body.evaluate(scan.getValue(), type, kernel.getZeroAttr(type));
      body.bind(scan, kernel.add(ScanOp::create(kernel, terms), total));
      auto sum = isa<FloatType>(type) ? arith::AtomicRMWKind::addf : arith::AtomicRMWKind::addi;
      after.push_back(kernel.add(total, kernel.reduce(sum, terms)));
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
  FragmentEmitter body = bodyAt(0);
  for (auto store : op.getBody()->getOps<graph::StoreOp>())
    if (!body.variesAlongRow(store))
      body.store(store);
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static SmallVector<RowsConfig> configsFor(const RowsWork &work, int vector) {
  if (work.scans)
    return {{RowsForm::Looped, 1, warpSize, 1, 4}};
  bool needsRow = work.reductions || work.storesOnceARow;
  SmallVector<RowsConfig> configs;
  for (int threadsPerRow = 1; threadsPerRow <= Target::maxThreadsPerBlock; threadsPerRow *= 2) {
    int warps = std::max(threadsPerRow / warpSize, 4);
    for (int repeats : {1, 2, 3, 4, 5, 6, 8}) {
      if (needsRow)
        configs.push_back({RowsForm::Resident, vector, threadsPerRow, repeats, warps});
      if (repeats <= 4)
        configs.push_back({needsRow ? RowsForm::Looped : RowsForm::Pointwise, vector, threadsPerRow,
                           repeats, warps});
    }
  }
  llvm::erase_if(configs, [&](const RowsConfig &config) {
    return config.repeats > 1 &&
           work.registersNeeded(config) * config.threads() > Target::registersPerSm;
  });
  return configs;
}

static std::vector<Candidate> propose(const Problem &problem) {
  static constexpr const char *formNames[] = {"pointwise", "resident", "looped"};
  RowsWork work(problem);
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
           .cost = [=, &problem](int64_t size) { return work.cost(problem, config, size); },
           .build =
               [=, &problem](KernelBuilder &kernel) {
                 if (assumed > 1)
                   kernel.indices.assumeMultiple(*length.getSymbol(), assumed);
                 RowsKernel(kernel, problem.op, config).build();
               },
           .longest = config.form == RowsForm::Resident ? config.tile().column : INT64_MAX,
           .multipleOf = assumed,
           .spareRegisters = config.roles().registersAvailable() - work.registersNeeded(config)});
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
    .propose = propose,
};

} // namespace warpsmith::schedules
