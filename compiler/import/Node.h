// One ONNX node as an operator's importer sees it: checked access to its inputs and attributes.

#pragma once

#include "compiler/import/Builder.h"
#include "compiler/import/Dataflow.h"

namespace warpsmith::import {

/// What a name in a graph stands for. A sequence exists only while importing.
using Sequence = std::vector<Value>;
using Binding = std::variant<Value, Sequence>;

/// The element types that an input may have, as a set of bits.
enum Kinds : uint8_t {
  Bools = 1,
  Floats = 2,
  Indices = 4, ///< i32 and i64
  Integers = Indices | 8,
  Numbers = Floats | Integers,
  Anything = Numbers | Bools,
};

class Node : public Builder {
public:
  /// Gives the outputs of an operator that the standard defines as a function.
  using Expander = llvm::function_ref<std::vector<Binding>(StringRef op, std::vector<Binding>,
                                                           const onnx::Attributes &)>;

  /// Gives the outputs of a graph in an attribute, which sees the names around the node.
  using Caller =
      llvm::function_ref<std::vector<Binding>(const onnx::Graph &, std::vector<Binding>)>;

  /// An input that is left out is a null Value.
  Node(Builder builder, int64_t opset, std::vector<Binding> inputs,
       const onnx::Attributes &attributes, std::vector<onnx::Use> uses, Expander expand,
       Caller call)
      : Builder(std::move(builder)), opset(opset), outputCount(uses.size()), call(call),
        uses(std::move(uses)), inputs(std::move(inputs)), attributes(attributes), expand(expand) {}

  const int64_t opset;
  /// Includes the outputs that are left out.
  const size_t outputCount;
  const Caller call;

  size_t inputCount() const { return inputs.size(); }
  bool hasInput(size_t index) const;
  Value input(size_t index, Kinds kinds = Anything) const;
  /// Null if it is left out.
  Value optionalInput(size_t index, Kinds kinds = Anything) const;
  /// With a rank between `least` and `most`.
  Value input(size_t index, Kinds kinds, int64_t least, int64_t most = maxRank) const;
  /// With the element type of `other`.
  Value inputLike(size_t index, Value other) const;
  /// An input of one element, as a tensor of rank 0.
  Value scalarInput(size_t index, Kinds kinds = Anything);
  const Binding &binding(size_t index) const;
  const Sequence &sequenceInput(size_t index) const;

  /// The elements of an input that must follow from constants and shapes.
  SmallVector<graph::KnownElement> knownInput(size_t index, Kinds kinds = Anything) const;
  /// Whether it is computed from the values of the model's inputs, in part at least.
  bool dependsOnData(size_t index) const;
  /// One of a vector of integers, as an i64 of rank 0.
  Value elementOf(Value integers, int64_t position);

  /// Maps a vector of i64 to the extents that its elements stand for.
  using Resolver = llvm::function_ref<Value(Value)>;
  /// Integers as extents. Those that depend on data are resolved and read back, and must then not
  /// be negative.
  Dims dimsInput(size_t index, Resolver resolve = {});
  /// The same, and none may be negative.
  Dims shapeInput(size_t index, Resolver resolve = {});
  /// These must follow from constants alone.
  Extents integersInput(size_t index) const;
  int64_t integerInput(size_t index) const;
  /// For what moved from an attribute to an input in a later opset. Empty if neither is there.
  Extents integersFrom(StringRef attribute, size_t index) const;

  bool has(StringRef attribute) const { return attributes.contains(std::string_view(attribute)); }

  template <typename T>
  const T &get(StringRef attribute) const {
    auto found = attributes.find(std::string_view(attribute));
    if (found == attributes.end())
      fail("attribute '{}' is missing", attribute.str());
    const T *value = std::get_if<T>(&found->second);
    if (!value)
      fail("attribute '{}' has the wrong type", attribute.str());
    return *value;
  }
  int64_t integer(StringRef name, int64_t otherwise) const;
  bool flag(StringRef name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(StringRef name, double otherwise) const;
  Extents integers(StringRef name, ArrayRef<int64_t> otherwise) const;
  /// An attribute that counts something, and so is at least 1.
  int64_t count(StringRef name, std::optional<int64_t> otherwise = {}) const;
  /// Those of the attributes in `names`, which are separated by spaces, that the node has.
  onnx::Attributes pick(StringRef names) const;
  /// One of `choices`, of which the first is the default.
  StringRef choice(StringRef name, ArrayRef<StringRef> choices) const;

  /// Counts a negative axis from the end.
  int64_t checkAxis(int64_t axis, int64_t rank) const;
  /// The same for each, and none may repeat.
  Extents checkAxes(ArrayRef<int64_t> axes, int64_t rank) const;
  /// The attribute `axis`, as an axis of `x`.
  int64_t axisOf(Value x, int64_t otherwise) const;

  /// `x` and its axis for the Softmax family, which flattens the axes from there on before
  /// opset 13.
  std::pair<Value, int64_t> getSoftmaxAxis(Value x);

  /// The outputs of another operator, as the newest opset defines it. A null input is left out.
  SmallVector<Value> applyAll(StringRef op, ArrayRef<Value> operands,
                              const onnx::Attributes &given = {});
  /// The first of them.
  Value apply(StringRef op, ArrayRef<Value> operands, const onnx::Attributes &given = {}) {
    return applyAll(op, operands, given).front();
  }

  onnx::Use useOf(size_t output) const { return output < uses.size() ? uses[output] : onnx::Use(); }
  /// Sets the next output.
  void emit(Binding output) { outputs.push_back(std::move(output)); }
  std::vector<Binding> takeOutputs() { return std::move(outputs); }

private:
  std::vector<onnx::Use> uses;
  std::vector<Binding> inputs, outputs;
  const onnx::Attributes &attributes;
  Expander expand;
};

/// Importers of elementwise operators whose result has the inputs' element type.
template <auto Formula, Kinds Allowed = Numbers>
void importUnary(Node &n) {
  n.emit(n.map({n.input(0, Allowed)}, Formula));
}

template <auto Formula, Kinds Allowed = Numbers>
void importBinary(Node &n) {
  Value a = n.input(0, Allowed);
  n.emit(n.map({a, n.inputLike(1, a)}, Formula));
}

} // namespace warpsmith::import
