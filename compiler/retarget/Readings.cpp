#include "compiler/retarget/Readings.h"

namespace warpsmith::retarget {

TracedReadings::TracedReadings(std::span<const Tensor> tensors, const Terms &terms,
                               std::vector<Reading> given)
    : tensors(tensors), readings(std::move(given)), boxes(tensors.size()) {
  for (Term term = 1; term < terms.size(); ++term)
    if (const Node &node = terms[term]; node.op == Op::Element)
      include(node.a, node.b);
  for (const Reading &reading : readings) {
    include(reading.store.tensor, reading.store.index);
    for (const Source &source : reading.sources) {
      for (const Line &line : source.lines)
        if (line.axis >= 0)
          boxes[line.tensor]->isSummed[line.axis] = true;
      if (source.keyAxis >= 0)
        boxes[source.lines[1].tensor]->isSummed[source.keyAxis] = true;
    }
  }
}

void TracedReadings::include(uint32_t tensor, uint32_t index) {
  const Tensor &described = tensors[tensor];
  std::optional<Box> &box = boxes[tensor];
  if (!box) {
    box.emplace(index);
    box->least.assign(described.rank(), INT64_MAX);
    box->most.assign(described.rank(), 0);
    box->isSummed.assign(described.rank(), false);
  }
  for (int axis = 0; axis < described.rank(); ++axis) {
    int64_t coordinate = described.coordinate(index, axis);
    box->least[axis] = std::min(box->least[axis], coordinate);
    box->most[axis] = std::max(box->most[axis], coordinate);
  }
}

std::optional<int64_t> TracedReadings::findShift(uint32_t tensor, int64_t distance) const {
  const std::optional<Box> &box = boxes[tensor];
  if (!box)
    return 0;
  const Tensor &described = tensors[tensor];
  int64_t elementBytes = byteSize(described.type, 1);
  std::optional<uint32_t> example =
      described.indexAt(described.offsetOf(box->example) + distance / elementBytes);
  if (!example || distance % elementBytes != 0)
    return std::nullopt;
  for (int axis = 0; axis < described.rank(); ++axis) {
    int64_t step =
        int64_t{described.coordinate(*example, axis)} - described.coordinate(box->example, axis);
    if ((step != 0 && box->isSummed[axis]) || box->least[axis] + step < 0 ||
        box->most[axis] + step >= described.shape[axis])
      return std::nullopt;
  }
  return int64_t{*example} - box->example;
}

std::optional<std::vector<Reading>> TracedReadings::moved(llvm::ArrayRef<int64_t> distances) const {
  llvm::SmallVector<int64_t> shifts;
  for (auto [tensor, distance] : llvm::enumerate(distances)) {
    std::optional<int64_t> shift = findShift(tensor, distance);
    if (!shift)
      return std::nullopt;
    shifts.push_back(*shift);
  }
  std::vector<Reading> result = readings;
  for (Reading &reading : result) {
    reading.store.index += shifts[reading.store.tensor];
    for (Source &source : reading.sources)
      for (Line &line : std::span(source.lines).first(source.formula->tensorCount()))
        line.origin += shifts[line.tensor];
  }
  return result;
}

} // namespace warpsmith::retarget
