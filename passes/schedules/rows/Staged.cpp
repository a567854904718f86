// The staged form, for transposes. A block takes a tile whose columns follow the stores and whose
// rows follow the loads that disagree with them. Those loads are made with the lanes along the
// rows, and reach the threads that need them through shared memory.

#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/rows/Forms.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

struct Staging {
  /// The axes of the domain that make up each axis of the tile, with the fastest last.
  Axes rowAxes, columnAxes;
  SmallVector<const Access *> staged;
  /// The elements of an access along each axis of the tile.
  Point vector{1, 1};
  int elementBytes = 0;

  Point tile;
  int warps = 0;

  int perThread() const { return tile.row * tile.column / (warps * warpSize); }
  Point lanes() const {
    return {std::min(tile.row / vector.row, warpSize),
            std::min(tile.column / vector.column, warpSize)};
  }
  /// The consecutive rows that a thread takes out of shared memory.
  int run() const { return tile.row * lanes().column / (warps * warpSize); }
  bool isLegal() const;

  /// With the tile's rows as its columns.
  Layout loaderLayout() const {
    return rowMajorLayout({tile.column, tile.row}, vector.row, lanes().row, warps);
  }
  /// With the lowest registers along `first`.
  Layout storerLayout(Axis first) const;

  void build(KernelBuilder &kernel, const RowsWork &work) const;
  void count(Demand &demand) const;
};

} // namespace

bool Staging::isLegal() const {
  constexpr int fewest = 4, most = 64, mostBytes = 40 << 10;
  int threads = warps * warpSize;
  return tile.row >= vector.row && tile.column >= vector.column && run() >= 1 &&
         tile.column * lanes().row >= threads && fewest <= perThread() && perThread() <= most &&
         tile.row * tile.column * elementBytes <= mostBytes;
}

Layout Staging::storerLayout(Axis first) const {
  int across = lanes().column, span = across * vector.column;
  Digit down{run(), {1, 0}}, along{vector.column, {0, 1}}, passes{tile.column / span, {0, span}};
  return {first == Axis::Row ? Digits{down, along, passes} : Digits{along, down, passes},
          {{across, {0, vector.column}}, {warpSize / across, {run(), 0}}},
          {{warps, {run() * warpSize / across, 0}}}};
}

void Staging::build(KernelBuilder &kernel, const RowsWork &work) const {
  Dim height = product(work.extentsOf(rowAxes)), width = product(work.extentsOf(columnAxes));
  Dim rowTiles = ceilDiv(height, tile.row), columnTiles = ceilDiv(width, tile.column);
  rolesOf(warps).launch(kernel, rowTiles * columnTiles);
  Dim block = kernel.clusterIndex();
  Dim rowTile = kernel.indices.let(floorDiv(block, columnTiles), rowTiles);
  Dim columnTile = kernel.indices.let(block - rowTile * columnTiles, columnTiles);
  Span rows = Span::ofTile(rowTile * tile.row, height, tile.row);
  Span columns = Span::ofTile(columnTile * tile.column, width, tile.column);
  auto coordinatesAt = [&](const Dim &row, const Dim &column) {
    Dims coordinates(work.domain.size());
    setCoordinates(coordinates, work, rowAxes, rows.first + row);
    setCoordinates(coordinates, work, columnAxes, columns.first + column);
    return coordinates;
  };

  FragmentEmitter loader(
      kernel, work.body,
      {loaderLayout(), coordinatesAt(Indices::column(), Indices::row()), columns, rows});
  Values loaded, tiles;
  for (const Access *access : staged)
    loaded.push_back(loader.load(cast<graph::LoadOp>(access->op)));
  for (Value frag : loaded) {
    // A load may turn out not to vary along an axis of a tile.
    if (layoutOf(frag) != loaderLayout())
      frag = kernel.map(loaderLayout(), frag, [](ValueRange x) { return x[0]; });
    Type element = cast<FragType>(frag.getType()).getElementType();
    tiles.push_back(kernel.alloc(SmemType::get({tile.column, tile.row}, element, Axis::Column)));
    StoreOp::create(kernel, frag, tiles.back());
  }
  kernel.sync(SyncScope::Group);

  Layout layout = storerLayout(Axis::Column);
  FragmentEmitter body(kernel, work.body,
                       {layout, coordinatesAt(Indices::row(), Indices::column()), rows, columns});
  for (auto [access, shared] : llvm::zip_equal(staged, tiles)) {
    Value frag = kernel.load(TransposeOp::create(kernel, shared), {}, storerLayout(Axis::Row));
    Type type = FragType::get(cast<FragType>(frag.getType()).getElementType(), layout);
    body.bind(access->op->getResult(0), SliceOp::create(kernel, type, frag, 0, 0));
  }
  body.prefetch();
  for (auto store : work.body.getOps<graph::StoreOp>())
    body.store(store);
}

void Staging::count(Demand &demand) const {
  const RowsWork &work = demand.work;
  const Box &extents = demand.extents;
  auto boxOf = [&](Point shape) {
    return spread(spread(Box(extents.size(), 1), rowAxes, extents, shape.row), columnAxes, extents,
                  shape.column);
  };
  demand.blocks = std::ceil(volumeOf(extents, rowAxes) / tile.row) *
                  std::ceil(volumeOf(extents, columnAxes) / tile.column);
  demand.sharedBytes = tile.row * tile.column * elementBytes;
  demand.barriers = 1;
  demand.instructions += perThread() * work.instructionsFor(Box(extents.size(), 1)) +
                         (rowAxes.size() + columnAxes.size() - 2) * (run() + 1) * demand.division();
  for (const Access &access : work.accesses) {
    bool isStaged = llvm::is_contained(staged, &access);
    int width = isStaged ? access.vectorAlong(rowAxes.back(), vector.row)
                         : access.vectorAlong(columnAxes.back(), vector.column);
    Point warp = isStaged ? Point{lanes().row * vector.row, warpSize / lanes().row}
                          : Point{warpSize / lanes().column, lanes().column * vector.column};
    demand.addInstructions(access, double(perThread()) / width, width, boxOf(warp));
    demand.addTiles(access, boxOf(tile));
    if (!isStaged)
      continue;
    // Lanes that read rows a whole vector apart meet the same banks.
    double writes = double(perThread()) / vector.row;
    double reads = perThread() / std::min<double>(run(), vectorBytes / access.elementBytes);
    demand.instructions += writes + reads;
    demand.wavefronts += writes * std::max(vector.row * access.elementBytes / 4, 1.0) +
                         reads * 4 * std::min(vector.column, 8);
  }
}

/// Finds the loads that would reach a line of their own in each lane.
static std::optional<Staging> findStaging(const RowsWork &work) {
  Axes ofStore = work.orderOf(work.leadStore(), /*withLast=*/true);
  Staging staging;
  for (const Access &access : work.accesses) {
    Axes own = work.orderOf(access, /*withLast=*/true);
    if (access.isStore() || access.elementBytes < 1 || own.back() == ofStore.back() ||
        !access.movesAlong(ofStore.back()) ||
        access.distanceAlong(own.back()) * access.elementBytes >= sectorBytes ||
        (!staging.staged.empty() && own.back() != staging.rowAxes.back()))
      continue;
    if (staging.staged.empty())
      staging.rowAxes = own;
    staging.staged.push_back(&access);
    staging.elementBytes += access.elementBytes;
  }
  if (staging.staged.empty())
    return std::nullopt;

  // Short axes of the stores go together, until they make a long run.
  constexpr int64_t longRun = 256;
  for (unsigned axis : llvm::reverse(ofStore)) {
    if (axis == staging.rowAxes.back() ||
        product(work.extentsOf(staging.columnAxes)).getConstant().value_or(longRun) >= longRun)
      break;
    staging.columnAxes.insert(staging.columnAxes.begin(), axis);
    llvm::erase(staging.rowAxes, axis);
  }
  auto widestAlong = [&](const Access &access, unsigned axis) {
    return access.vectorAlong(axis, std::gcd(8, work.domain[axis].knownDivisor()));
  };
  staging.vector = {widestAlong(*staging.staged.front(), staging.rowAxes.back()),
                    widestAlong(work.leadStore(), staging.columnAxes.back())};
  return staging;
}

void proposeStaged(const RowsWork &work, Proposals &proposals) {
  std::optional<Staging> found = work.needsRow() ? std::nullopt : findStaging(work);
  if (!found)
    return;
  constexpr int bookkeeping = 24;
  for (int rows : {16, 32, 64, 128})
    for (int columns : {8, 16, 32, 64, 128, 256})
      for (int warps : {4, 8}) {
        Staging staging = *found;
        staging.tile = {rows, columns};
        staging.warps = warps;
        if (!staging.isLegal())
          continue;
        double perElement =
            std::max(staging.elementBytes / 4.0, 1.0 / std::min(staging.vector.row, 2));
        proposals.push_back(
            {.name = fmt::format("staged-{}x{}-{}warps", rows, columns, warps),
             .warps = warps,
             .registers = bookkeeping + int(staging.perThread() * perElement),
             .vector = std::max(staging.vector.row, staging.vector.column),
             .count = [=](Demand &demand) { staging.count(demand); },
             .build = [=, &work](KernelBuilder &kernel) { staging.build(kernel, work); }});
      }
}

} // namespace warpsmith::schedules
