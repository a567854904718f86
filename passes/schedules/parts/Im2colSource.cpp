// Fetches the windows of a convolution with TMA's im2col mode. One request takes a panel of
// channels from one tap of consecutive windows, across the ends of rows and of images.

#include "dialects/graph/Windows.h"
#include "passes/schedules/parts/OperandSource.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

extern const OperandSource tmaSource;

namespace {

/// A matrix of windows as a tensor map sees it. The map serves the whole batch of products, whose
/// coordinates shift the images or, for groups, the channels.
struct Images {
  Images(const Matrix &matrix, const Ranges &ranges);

  Dim base, imageShift, channelShift;
  /// Innermost first: the channels, the spatial axes and the images.
  Dims extents, strides;
  /// Of the spatial axes, innermost first. A product with less padding in front than the most adds
  /// the difference to its taps.
  Dims lower, upper;
  SmallVector<int64_t> steps;
};

} // namespace

/// The value at the last point of the domain.
static Dim atEnd(const Dim &value, const Ranges &ranges) {
  return value.substituteCoordinates(
      llvm::map_to_vector(ranges.domain(), [](const Dim &extent) { return extent - 1; }));
}

Images::Images(const Matrix &matrix, const Ranges &ranges)
    : base(matrix.offset.substituteCoordinates(Dims(ranges.domain().size(), 0))) {
  std::tie(imageShift, channelShift) = (matrix.offset - base).splitMultiples(matrix.pitch);
  extents.push_back(atEnd(channelShift, ranges) + matrix.window.getChannels());
  for (graph::WindowAxisAttr axis : llvm::reverse(matrix.window.getAxes())) {
    const Dim &before = axis.getBefore();
    extents.push_back(axis.getExtent());
    strides.push_back(axis.getPitch());
    lower.push_back(before.hasCoordinates() ? Dim(-ranges.bounds(before).hi) : -before);
    upper.push_back(lower.back() + before + axis.getAfter() - axis.getReach());
    steps.push_back(axis.getStride());
  }
  Dim own = floorDiv(matrix.rows, max(matrix.window.countWindows(), 1));
  extents.push_back(atEnd(imageShift, ranges) + own);
  strides.push_back(matrix.pitch);
}

/// The corners and the taps of all spatial axes each share 16 bits.
static bool fitsFields(const Images &images, graph::WindowAttr window, const Ranges &ranges) {
  constexpr int64_t longestStep = 8;
  int64_t limit = int64_t{1} << 16 / window.getAxes().size();
  auto isCorner = [&](const Dim &corner) {
    return ranges.bounds(corner).lo >= -limit / 2 && ranges.bounds(corner).hi < limit / 2;
  };
  auto reaches = [&](graph::WindowAxisAttr axis) {
    Interval before = ranges.bounds(axis.getBefore());
    int64_t spread = axis.getBefore().hasCoordinates() ? before.hi - before.lo : 0;
    return axis.getStride() <= longestStep && axis.getReach() + spread < limit;
  };
  return llvm::all_of(images.lower, isCorner) && llvm::all_of(images.upper, isCorner) &&
         llvm::all_of(window.getAxes(), reaches);
}

static std::string whyIllegal(const Problem &problem, const Matrix &matrix, StringRef) {
  if (!problem.target.has(Feature::Tma))
    return whyLacks(problem.target, Feature::Tma);
  const Ranges &ranges = problem.ranges;
  graph::WindowAttr window = matrix.window;
  if (window.getAxes().size() > 3)
    return "its windows have more than three axes";
  Images images(matrix, ranges);
  int unit = 16 / matrix.memory.elementBytes();
  auto isAligned = [&](const Dim &distance) { return distance.knownDivisor() % unit == 0; };
  if (matrix.step != 1 || !isAligned(matrix.offset) || !llvm::all_of(images.strides, isAligned) ||
      window.getSlots() % (2 * unit))
    return "its pixels do not start on 16 bytes, or its taps do not fill multiples of 32";
  auto rises = [&](const Dim &shift) {
    return ranges.provablyNonNegative(shift) &&
           ranges.provablyLessOrEqual(shift, atEnd(shift, ranges));
  };
  auto isPositive = [&](const Dim &value) { return ranges.provablyLess(0, value); };
  if (!rises(images.imageShift) || !rises(images.channelShift) ||
      !llvm::all_of(ArrayRef(images.extents).drop_back(), isPositive) ||
      llvm::is_contained(images.strides, 0))
    return "its images may be empty, or are broadcast or reversed";
  if (images.channelShift != 0 && window.getSlots() != window.getChannels())
    return "the empty slots of its taps would take the next group's channels";
  if (!fitsFields(images, window, ranges))
    return "its padding, stride or dilation is too large for a tensor map";
  return "";
}

static CopyCycles cost(const Traffic &traffic, const MatmulCosts &costs) {
  CopyCycles cycles = tmaSource.cost(traffic, costs);
  double perRow = costs.windowRow + costs.windowAcrossSectors * traffic.straddles.sectors;
  cycles.fetching += costs.windowLine * traffic.lines * traffic.rows;
  cycles.issuing += traffic.panels * (costs.windowBox + perRow * traffic.rows / traffic.sharers);
  return cycles;
}

/// Each of the blocks that share a tile fetches one slice of its rows, and multicasts that to all.
static Cursor open(KernelBuilder &kernel, Ring ring, const Patch &patch) {
  const Matrix &matrix = patch.matrices.front();
  graph::WindowAttr window = matrix.window;
  Images images(matrix, kernel.problem.ranges.withDomain(kernel.problem.op.getDomain()));
  auto inBatch = [&](const Dim &value) { return value.substituteCoordinates(patch.batch); };
  int rows = patch.rows / patch.sharers;
  Dim down = patch.sharers > 1 ? kernel.rank() * rows : 0;

  // Where the first window starts takes divisions, and is the same in every stage.
  graph::WindowPlace first = graph::placeOfRow(window, patch.firstRow + down, patch.batch);
  Values start;
  Dims ahead;
  for (auto [lower, pixel, axis] :
       llvm::zip_equal(images.lower, llvm::reverse(first.pixel), llvm::reverse(window.getAxes()))) {
    ahead.push_back(-lower - inBatch(axis.getBefore()));
    start.push_back(kernel.indices.i32(pixel - ahead.back()));
  }
  start.push_back(kernel.indices.i32(first.index + inBatch(images.imageShift)));
  Dim firstChannel = inBatch(images.channelShift);
  Dim allSlots = images.extents.front() + window.getSlots() - window.getChannels();

  return [=, &kernel](const Dim &, const Dim &k, Value tile) {
    auto type = cast<SmemType>(tile.getType());
    auto corners = kernel.getAttr<CornersAttr>(images.lower, images.upper, images.steps);
    for (int column = 0; column < type.getColumns(); column += type.getPanelWidth()) {
      graph::WindowPlace tap = graph::placeOfColumn(window, k + column);
      // Past the last tap, channels beyond the tensor's give zeros.
      Dim channel = firstChannel + tap.index + floorDiv(k + column, matrix.columns) * allSlots;
      Values coordinates{kernel.indices.i32(channel)}, offsets;
      coordinates.append(start);
      for (auto [along, more] : llvm::zip_equal(llvm::reverse(tap.pixel), ahead))
        offsets.push_back(kernel.indices.i32(along + more));
      Value panel = kernel.subview(tile, down, column, {rows, type.getPanelWidth()});
      Value map = kernel.tensorMap(matrix.memory, images.base, images.extents, images.strides,
                                   cast<SmemType>(panel.getType()), corners);
      CopyWindowsOp::create(kernel, map, coordinates, offsets, panel, ring.value,
                            /*multicast=*/rows < type.getRows());
    }
  };
}

extern const OperandSource im2colSource{
    .engine = CopyEngine::Tma,
    .fetchesWindows = true,
    .producerWarps = 1,
    .whyIllegal = whyIllegal,
    // A request stays within one tap.
    .widestPanel = [](const Matrix &matrix) { return matrix.window.getSlots(); },
    .cost = cost,
    .open = open,
};

} // namespace warpsmith::schedules
