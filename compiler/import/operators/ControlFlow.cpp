// If, Loop and Scan.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

constexpr int64_t mostUnrolledRounds = 4096;

const onnx::Graph &getGraph(Node &n, StringRef attribute) {
  return *n.get<std::shared_ptr<const onnx::Graph>>(attribute);
}

SmallVector<Value> asTensors(Node &n, ArrayRef<Binding> bindings) {
  return llvm::map_to_vector(bindings, [&](const Binding &binding) {
    const auto *tensor = std::get_if<Value>(&binding);
    if (!tensor || !*tensor)
      n.fail("a sequence or an empty optional cannot depend on a choice that is made at run time");
    return *tensor;
  });
}

Value stack(Node &n, ArrayRef<Value> rows) {
  return n.concat(llvm::map_to_vector(rows, [&](Value row) { return n.unsqueeze(row, 0); }), 0);
}

// If

/// The one row that two stacks have between them. The first has `taken` rows, which is 0 or 1.
Value joinBranches(Node &n, Value first, Value second, const Dim &taken) {
  n.requireSameType(first, second);
  if (rankOf(first) != rankOf(second))
    n.fail("its branches give tensors of {} and {} axes, so the condition must be constant{}",
           rankOf(first) - 1, rankOf(second) - 1,
           n.getKnownDim(n.scalarInput(0))
               ? fmt::format("; fix {} with --dim", llvm::join(taken.symbols(), " and "))
               : "");
  Dims shape{1};
  Value zero = n.fill({}, elementTypeOf(first), 0);
  for (int64_t axis = 1; axis < rankOf(first); ++axis) {
    Dim a = shapeOf(first)[axis], b = shapeOf(second)[axis], both = n.simplify(max(a, b));
    shape.push_back(taken * a + (1 - taken) * b);
    first = n.pad(first, axis, 0, both - a, zero);
    second = n.pad(second, axis, 0, both - b, zero);
  }
  Value joined = n.concat({first, second}, 0);
  for (int64_t axis = 1; axis < rankOf(joined); ++axis)
    joined = n.slice(joined, axis, 0, shape[axis]);
  return n.squeeze(joined, 0);
}

/// Each branch is a loop of one round or none.
void importIf(Node &n) {
  Dim taken = n.measure(n.scalarInput(0, Bools), 1);
  if (taken.isConstant()) {
    for (Binding &output : n.call(getGraph(n, taken == 0 ? "else_branch" : "then_branch"), {}))
      n.emit(std::move(output));
    return;
  }
  auto branch = [&](StringRef name, const Dim &count) {
    return n.loop(count, {}, [&](const Dim &, ArrayRef<Value>) {
      return Round{.stacked = asTensors(n, n.call(getGraph(n, name), {}))};
    });
  };
  SmallVector<Value> thens = branch("then_branch", taken), elses = branch("else_branch", 1 - taken);
  if (thens.size() != elses.size())
    n.fail("its branches have {} and {} outputs", thens.size(), elses.size());
  for (auto [first, second] : llvm::zip(thens, elses))
    n.emit(joinBranches(n, first, second, taken));
}

// Loop

class LoopImporter {
public:
  explicit LoopImporter(Node &n) : n(n), body(getGraph(n, "body")) {
    for (size_t i = 2; i < n.inputCount(); ++i)
      initial.push_back(n.hasInput(i) ? n.binding(i) : Binding());
    if (body.inputs.size() != initial.size() + 2 || body.outputs.size() < initial.size() + 1)
      n.fail("its body has {} inputs and {} outputs, which cannot carry {} values",
             body.inputs.size(), body.outputs.size(), initial.size());
    if (n.hasInput(0))
      count = n.measure(n.map({n.cast(n.scalarInput(0, Indices), n.i64())},
                              [](Expr trips) { return minimum(maximum(trips, 0), INT32_MAX); }),
                        INT32_MAX);
    if (n.hasInput(1))
      count *= n.measure(n.scalarInput(1, Bools), 1, ".starts");
  }

  void run() {
    // Sequences exist only while importing.
    auto isSequence = [](const Binding &value) { return std::holds_alternative<Sequence>(value); };
    if (llvm::any_of(initial, isSequence) || llvm::any_of(body.nodes, [](const onnx::Node &node) {
          return node.opType == "SequenceAt";
        }))
      return unroll("works on sequences");
    try {
      roll();
    } catch (const ShapeChanges &) {
      unroll("changes the shape of a carried value");
    }
  }

private:
  struct ShapeChanges {};

  /// The body's outputs. The first is null if the loop is sure to go on.
  std::vector<Binding> callBody(const Dim &round, ArrayRef<Binding> carried) {
    auto asDeclared = [&](Value scalar, const onnx::ValueInfo &input) {
      return n.padRank(scalar, input.shape && input.shape->size() == 1);
    };
    std::vector<Binding> inputs{asDeclared(n.extent(round), body.inputs[0]),
                                asDeclared(n.fill({}, n.boolean(), 1), body.inputs[1])};
    llvm::append_range(inputs, carried);
    std::vector<Binding> outputs = n.call(body, std::move(inputs));
    Value goesOn = n.reshape(asTensors(n, outputs.front()).front(), {});
    if (elementTypeOf(goesOn) != n.boolean())
      n.fail("the first output of its body must be a boolean");
    // As in onnxruntime, the body can end the loop even if the node has no condition of its own.
    outputs.front() = n.getKnownDim(goesOn) == Dim(1) ? Value() : goesOn;
    return outputs;
  }

  void roll() {
    auto buildRound = [&](const Dim &round, ArrayRef<Value> carried) {
      std::vector<Binding> outputs =
          callBody(round, std::vector<Binding>(carried.begin(), carried.end()));
      Round result{asTensors(n, ArrayRef(outputs).slice(1, carried.size())),
                   asTensors(n, ArrayRef(outputs).drop_front(1 + carried.size())),
                   std::get<Value>(outputs.front())};
      if (!result.goesOn && count.getConstant().value_or(INT64_MAX) <= mostUnrolledRounds &&
          ValueRange(result.carried).getTypes() != ValueRange(carried).getTypes())
        throw ShapeChanges();
      return result;
    };
    for (Value output : n.loop(count, asTensors(n, initial), buildRound))
      n.emit(output);
  }

  void unroll(StringRef why) {
    std::vector<Binding> carried = initial;
    std::vector<SmallVector<Value>> rows(body.outputs.size() - 1 - carried.size());
    for (int64_t round = 0; count != round; ++round) {
      std::vector<Binding> outputs;
      n.unrollRound(round, [&] { outputs = callBody(round, carried); });
      Value goesOn = std::get<Value>(outputs.front());
      bool stops = goesOn && n.getKnownDim(goesOn) == Dim(0);
      if (!count.isConstant() || (goesOn && !stops) || round == mostUnrolledRounds)
        n.fail("it {}, so its number of rounds must be a constant of at most {}", why.str(),
               mostUnrolledRounds);
      carried = ArrayRef(outputs).slice(1, carried.size());
      for (auto [list, row] :
           llvm::zip(rows, asTensors(n, ArrayRef(outputs).take_back(rows.size()))))
        list.push_back(row);
      if (stops)
        break;
    }
    for (Binding &output : carried)
      n.emit(std::move(output));
    for (ArrayRef<Value> list : rows) {
      if (list.empty())
        n.fail("it has no rounds, so its stacked outputs have no shape");
      n.emit(stack(n, list));
    }
  }

  Node &n;
  const onnx::Graph &body;
  std::vector<Binding> initial;
  Dim count = INT32_MAX;
};

// Scan

void importScan(Node &n) {
  if (n.opset < 9)
    n.fail("the batched form of opset 8 is not supported; export the model with a later opset");
  const onnx::Graph &body = getGraph(n, "body");
  size_t scanned = n.count("num_scan_inputs"), states = n.inputCount() - scanned;
  if (scanned > n.inputCount() || body.inputs.size() != n.inputCount() ||
      body.outputs.size() < states)
    n.fail("its body has {} inputs and {} outputs, which does not suit {} inputs with {} scanned",
           body.inputs.size(), body.outputs.size(), n.inputCount(), scanned);
  auto getEach = [&](StringRef attribute, size_t count) {
    Extents values = n.integers(attribute, Extents(count));
    if (values.size() != count)
      n.fail("attribute '{}' must have {} entries", attribute.str(), count);
    return values;
  };
  auto orient = [&](Value x, bool reverses) {
    return reverses ? n.slice(x, 0, shapeOf(x)[0] - 1, shapeOf(x)[0], -1) : x;
  };

  SmallVector<Value> initial, inputs;
  for (size_t i = 0; i < states; ++i)
    initial.push_back(n.input(i));
  for (auto [i, axis] : llvm::enumerate(getEach("scan_input_axes", scanned))) {
    Value x = n.input(states + i, Anything, 1);
    x = n.moveAxis(x, n.checkAxis(axis, rankOf(x)), 0);
    inputs.push_back(
        i == 0 ? x : n.conform(x, 0, shapeOf(inputs[0])[0], "the scanned axes must agree"));
  }
  Dim count = shapeOf(inputs[0])[0];
  SmallVector<Value> outputs =
      n.loop(count, initial, [&](const Dim &round, ArrayRef<Value> carried) {
        std::vector<Binding> arguments(carried.begin(), carried.end());
        for (auto [x, reverses] : llvm::zip(inputs, getEach("scan_input_directions", scanned)))
          arguments.emplace_back(
              n.squeeze(n.slice(x, 0, reverses ? count - 1 - round : round, 1), 0));
        std::vector<Binding> results = n.call(body, std::move(arguments));
        return Round{asTensors(n, ArrayRef(results).take_front(states)),
                     asTensors(n, ArrayRef(results).drop_front(states))};
      });

  size_t stacked = outputs.size() - states;
  for (auto [y, axis, reverses] :
       llvm::zip(llvm::drop_begin(outputs, states), getEach("scan_output_axes", stacked),
                 getEach("scan_output_directions", stacked)))
    y = n.moveAxis(orient(y, reverses), 0, n.checkAxis(axis, rankOf(y)));
  for (Value output : outputs)
    n.emit(output);
}

} // namespace

OperatorTable getControlFlowOperators() {
  static const Operator table[] = {
      {"If", 1, importIf, "else_branch then_branch",
       "Unless the condition is constant, the branches give tensors of equal ranks."},
      {"Loop", anyNumber, [](Node &n) { LoopImporter(n).run(); }, "body",
       "Carried values keep their shapes and are no sequences, unless there is a constant number "
       "of rounds, up to 4096."},
      {"Scan", anyNumber, importScan,
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       "From opset 9."},
  };
  return table;
}

} // namespace warpsmith::import
