// Split, and the sequences and optionals whose contents are known while importing.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

constexpr int64_t maxSequenceLength = 1 << 16;

Sequence split(Node &n, Value x, int64_t axis, ArrayRef<Dim> sizes) {
  Sequence parts;
  x = n.conform(x, axis, llvm::sum_of(sizes, Dim()), "the parts must add up to the axis");
  Dim start;
  for (const Dim &size : sizes) {
    n.requireAtMost(0, size, "no part may be negative");
    parts.push_back(n.slice(x, axis, start, size));
    start += size;
  }
  return parts;
}

/// All but the last part have the size `chunk`.
Dims getChunks(const Dim &extent, const Dim &chunk, int64_t count) {
  Dims sizes(count, chunk);
  if (count > 0)
    sizes.back() = extent - chunk * (count - 1);
  return sizes;
}

void importSplit(Node &n) {
  Value x = n.input(0);
  int64_t axis = n.axisOf(x, 0),
          count = n.integer("num_outputs", static_cast<int64_t>(n.outputCount));
  if (count < 1 || count > maxSequenceLength)
    n.fail("a tensor cannot be split into {} parts", count);
  Dim extent = shapeOf(x)[axis];
  Dims sizes;
  if (n.hasInput(1) || n.has("split"))
    sizes = n.hasInput(1) ? n.dimsInput(1) : graph::toDims(n.integers("split", {}));
  else if (n.opset >= 18)
    sizes = getChunks(extent, n.simplify(ceilDiv(extent, count)), count);
  else
    sizes.assign(count, n.divide(extent, count, "the parts must be equal"));
  for (Value part : split(n, x, axis, sizes))
    n.emit(part);
}

void importSplitToSequence(Node &n) {
  Value x = n.input(0);
  int64_t axis = n.axisOf(x, 0);
  if (n.hasInput(1) && rankOf(n.input(1)) > 0)
    return n.emit(split(n, x, axis, n.dimsInput(1)));
  Dim extent = shapeOf(x)[axis], chunk = n.hasInput(1) ? n.dimsInput(1).front() : 1;
  n.requireAtMost(1, chunk, "the parts must not be empty");
  Dim count = n.simplify(ceilDiv(extent, chunk));
  if (count.getConstant().value_or(INT64_MAX) > maxSequenceLength)
    n.fail("the number of parts must be a constant up to {}, not {}", maxSequenceLength, count);
  Sequence parts = split(n, x, axis, getChunks(extent, chunk, count.constantTerm()));
  if (!n.hasInput(1) && !n.flag("keepdims", true))
    for (Value &part : parts)
      part = n.squeeze(part, axis);
  n.emit(parts);
}

/// The position that input `index` gives, which is at most `last`, as it is by default.
int64_t getPosition(Node &n, size_t index, int64_t last) {
  int64_t length = std::ssize(n.sequenceInput(0));
  int64_t given = n.hasInput(index) ? n.integerInput(index) : last;
  int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position > last)
    n.fail("there is no position {} in a sequence of {}", given, length);
  return position;
}

void importSequenceAt(Node &n) {
  const Sequence &sequence = n.sequenceInput(0);
  n.emit(sequence[getPosition(n, 1, std::ssize(sequence) - 1)]);
}

void importSequenceConstruct(Node &n) {
  Sequence sequence;
  for (size_t i = 0; i < n.inputCount(); ++i)
    sequence.push_back(n.input(i));
  n.emit(sequence);
}

void importSequenceErase(Node &n) {
  Sequence sequence = n.sequenceInput(0);
  sequence.erase(sequence.begin() + getPosition(n, 1, std::ssize(sequence) - 1));
  n.emit(sequence);
}

void importSequenceInsert(Node &n) {
  Sequence sequence = n.sequenceInput(0);
  sequence.insert(sequence.begin() + getPosition(n, 2, std::ssize(sequence)), n.input(1));
  n.emit(sequence);
}

void importConcatFromSequence(Node &n) {
  Sequence parts = n.sequenceInput(0);
  if (parts.empty())
    n.fail("the sequence is empty");
  auto axis = n.get<int64_t>("axis");
  if (n.flag("new_axis"))
    for (Value &part : parts)
      part = n.unsqueeze(part, n.checkAxis(axis, rankOf(part) + 1));
  n.emit(n.concat(parts, n.checkAxis(axis, rankOf(parts.front()))));
}

} // namespace

OperatorTable getSequenceOperators() {
  static const Operator table[] = {
      {"ConcatFromSequence", 1, importConcatFromSequence, "axis new_axis"},
      {"Optional", 1, [](Node &n) { n.emit(n.hasInput(0) ? n.binding(0) : Binding()); }, "type",
       "Neither an optional nor a sequence can be an input of the model."},
      {"OptionalGetElement", 1, [](Node &n) { n.emit(n.binding(0)); }},
      {"OptionalHasElement", 1, [](Node &n) { n.emit(n.fill({}, n.boolean(), n.hasInput(0))); }},
      {"SequenceAt", 2, importSequenceAt},
      {"SequenceConstruct", anyNumber, importSequenceConstruct},
      {"SequenceEmpty", 0, [](Node &n) { n.emit(Sequence()); }, "dtype"},
      {"SequenceErase", 2, importSequenceErase},
      {"SequenceInsert", 3, importSequenceInsert},
      {"SequenceLength", 1, [](Node &n) { n.emit(n.extent(std::ssize(n.sequenceInput(0)))); }},
      {"Split", 2, importSplit, "axis num_outputs split"},
      {"SplitToSequence", 2, importSplitToSequence, "axis keepdims",
       "The number of parts is constant."},
  };
  return table;
}

} // namespace warpsmith::import
