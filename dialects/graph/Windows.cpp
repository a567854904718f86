#include "dialects/graph/Windows.h"

using namespace mlir;

namespace warpsmith::graph {

LogicalResult WindowAxisAttr::verify(function_ref<InFlightDiagnostic()> emitError, Dim extent,
                                     Dim pitch, int64_t taps, int64_t stride, int64_t dilation,
                                     Dim before, Dim after) {
  if (std::min({taps, stride, dilation}) < 1 || std::max({taps, stride, dilation}) > INT32_MAX)
    return emitError() << "expected taps, a stride and a dilation from 1 to " << INT32_MAX;
  if (extent.hasCoordinates() || pitch.hasCoordinates() || (before + after).hasCoordinates())
    return emitError() << "expected an extent, a pitch and a total padding without coordinates";
  return success();
}

LogicalResult WindowAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t channels,
                                 int64_t slots, ArrayRef<WindowAxisAttr> axes) {
  if (channels < 1 || slots < channels || axes.empty())
    return emitError() << "expected an axis, a channel, and a slot for each channel";
  return success();
}

int64_t WindowAttr::countTaps() const {
  return llvm::product_of(llvm::map_range(getAxes(), std::mem_fn(&WindowAxisAttr::getTaps)));
}

Dim WindowAttr::countWindows() const {
  return product(llvm::map_to_vector(getAxes(), std::mem_fn(&WindowAxisAttr::countWindows)));
}

WindowPlace placeOfRow(WindowAttr window, const Dim &row, ArrayRef<Dim> batch) {
  WindowPlace place{row, Dims(window.getAxes().size())};
  for (auto [pixel, axis] : llvm::reverse(llvm::zip_equal(place.pixel, window.getAxes()))) {
    pixel = mod(place.index, axis.countWindows()) * axis.getStride() -
            axis.getBefore().substituteCoordinates(batch);
    place.index = floorDiv(place.index, axis.countWindows());
  }
  return place;
}

WindowPlace placeOfColumn(WindowAttr window, const Dim &column) {
  WindowPlace place{mod(column, window.getSlots()), Dims(window.getAxes().size())};
  Dim tap = floorDiv(column, window.getSlots());
  for (auto [pixel, axis] : llvm::reverse(llvm::zip_equal(place.pixel, window.getAxes()))) {
    pixel = mod(tap, axis.getTaps()) * axis.getDilation();
    tap = floorDiv(tap, axis.getTaps());
  }
  return place;
}

Dim offsetOfPixel(WindowAttr window, ArrayRef<Dim> pixel) {
  Dim offset;
  for (auto [along, axis] : llvm::zip_equal(pixel, window.getAxes()))
    offset += along * axis.getPitch();
  return offset;
}

} // namespace warpsmith::graph
