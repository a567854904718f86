// LSTM, GRU and RNN. One product projects the inputs of all steps. A loop then takes a step in
// both directions at once, on states of the shape `[directions, batch, hidden]`.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

struct Activation {
  StringRef name;
  /// The defaults of the parameters that it takes.
  std::optional<double> alpha, beta;

  bool operator==(const Activation &) const = default;
};

const Activation knownActivations[] = {
    {"Affine", 1, 0},
    {"Elu", 1},
    {"HardSigmoid", 0.2, 0.5},
    {"LeakyRelu", 0.01},
    {"Relu"},
    {"ScaledTanh", 1, 1},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", 1},
};

/// What the three operators share.
class Recurrence {
public:
  /// Gives the next states from the projected input of each gate.
  using Step =
      llvm::function_ref<SmallVector<Value>(ArrayRef<Value> projected, ArrayRef<Value> states)>;

  Recurrence(Node &n, int64_t gates, ArrayRef<StringRef> defaultActivations)
      : n(n), gates(gates), isBatchFirst(n.flag("layout")), x(n.input(0, Floats, 3, 3)),
        wide(wideTypeOf(x)) {
    StringRef direction = n.choice("direction", {"forward", "reverse", "bidirectional"});
    if (direction != "reverse")
      reverses.push_back(false);
    if (direction != "forward")
      reverses.push_back(true);
    directions = std::ssize(reverses);
    x = swapIfBatchFirst(x);
    steps = shapeOf(x)[0], batch = shapeOf(x)[1];
    hidden = n.has("hidden_size") ? n.count("hidden_size") : shapeOf(n.input(2, Floats, 3, 3))[2];
    w = getInput(1, {directions, gates * hidden, shapeOf(x)[2]});
    r = getInput(2, {directions, gates * hidden, hidden});
    Value biases = n.store(getInput(3, {directions, 2 * gates * hidden}), wide);
    inputBias = n.slice(biases, 1, 0, gates * hidden);
    stateBias = n.slice(biases, 1, gates * hidden, gates * hidden);
    if (n.hasInput(4))
      lengths = n.checkOnDevice(n.conform(n.input(4, Indices), batch, "each sample needs a length"),
                                0, steps, fmt::format(", but there are {} steps", steps));
    readActivations(defaultActivations);
  }

  /// Zeros if it is left out.
  Value getInput(size_t index, ArrayRef<Dim> shape) {
    if (index > 2 && !n.hasInput(index))
      return n.fill(shape, elementTypeOf(x), 0);
    return n.conform(n.inputLike(index, x), shape,
                     fmt::format("input {} must have the shape {}", index, graph::toString(shape)));
  }

  /// Some of the gates along `axis`, by default the last.
  Value getGates(Value all, int64_t first, int64_t count = 1, int64_t axis = 2) {
    return n.slice(all, axis, first * hidden, count * hidden);
  }

  /// A state times the recurrent weights of each of some gates.
  SmallVector<Value> multiply(Value state, int64_t first, int64_t count) {
    Value weights = n.transpose(getGates(r, first, count, 1), {0, 2, 1});
    Value product = n.matmul(n.store(state, elementTypeOf(x)), weights, wide);
    return llvm::map_to_vector(llvm::seq(count),
                               [&](int64_t gate) { return getGates(product, gate); });
  }

  Value add(Value a, Value b) { return n.map({a, b}, std::plus()); }

  /// Applies each direction's activation of this number.
  Value activate(size_t number, Value sums, bool clips = true) {
    if (double limit = n.real("clip", INFINITY); clips && n.has("clip"))
      sums = n.map({sums}, [&](Expr a) { return minimum(maximum(a, -limit), limit); });
    const Activation &first = activations[number];
    const Activation &last =
        ArrayRef(activations).take_back(activations.size() / reverses.size())[number];
    if (first == last)
      return apply(first, sums);
    return n.concat({apply(first, n.slice(sums, 0, 0, 1)), apply(last, n.slice(sums, 0, 1, 1))}, 0);
  }

  /// Emits the outputs. `bias` joins the projection, and the first state is the hidden one.
  void run(Value bias, size_t stateCount, Step step) {
    Value projected = n.matmul(x, n.transpose(n.mergeAxes(w, 0, 2), {1, 0}), wide);
    projected = add(projected, n.mergeAxes(bias, 0, 2));
    SmallVector<Value> initial;
    for (size_t i = 0; i < stateCount; ++i) {
      Dims shape = isBatchFirst ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
      initial.push_back(n.store(swapIfBatchFirst(getInput(5 + i, shape)), wide));
    }

    SmallVector<Value> outputs =
        n.loop(steps, initial, [&](const Dim &round, ArrayRef<Value> states) {
          return buildRound(round, projected, states, step);
        });
    n.emit(n.useOf(0).isRead ? putInOrder(outputs.pop_back_val()) : Value());
    for (Value state : outputs) {
      if (lengths)
        state = n.map({state, n.unsqueeze(lengths, 1)},
                      [](Expr last, Expr length) { return select(length > 0, last, 0); });
      n.emit(swapIfBatchFirst(n.store(state, elementTypeOf(x))));
    }
  }

  Node &n;
  Dim directions, hidden;
  /// `[directions, gates * hidden]`
  Value inputBias, stateBias;

private:
  Value swapIfBatchFirst(Value tensor) { return isBatchFirst ? n.moveAxis(tensor, 1, 0) : tensor; }

  Value choose(Value condition, Value a, Value b) {
    return n.map({a, b, condition}, [](Expr yes, Expr no, Expr is) { return select(is, yes, no); });
  }

  Round buildRound(const Dim &round, Value projected, ArrayRef<Value> states, Step step) {
    Dims times = llvm::map_to_vector(
        reverses, [&](bool reversed) { return reversed ? steps - 1 - round : round; });
    SmallVector<Value> inputs;
    for (int64_t gate = 0; gate < gates; ++gate) {
      SmallVector<Value> parts;
      for (auto [direction, time] : llvm::enumerate(times))
        parts.push_back(getGates(n.slice(projected, 0, time, 1), direction * gates + gate));
      inputs.push_back(n.concat(parts, 0));
    }
    Round result{step(inputs, states)};
    Value y = result.carried.front();
    // A sample keeps its state through the steps beyond its length, and gives zeros for them.
    if (lengths) {
      Value isLive = n.map(n.boolean(), {n.padRank(n.extents(times), 3), n.unsqueeze(lengths, 1)},
                           std::less());
      y = choose(isLive, y, n.fill({}, wide, 0));
      for (auto [next, last] : llvm::zip(result.carried, states))
        next = choose(isLive, next, last);
    }
    if (n.useOf(0).isRead)
      result.stacked.push_back(n.store(y, elementTypeOf(x)));
    return result;
  }

  /// From the rounds of the loop to the steps of the sequence.
  Value putInOrder(Value y) {
    SmallVector<Value> parts;
    for (auto [direction, reversed] : llvm::enumerate(reverses)) {
      Value part = n.slice(y, 1, direction, 1);
      parts.push_back(reversed ? n.slice(part, 0, steps - 1, steps, -1) : part);
    }
    y = n.concat(parts, 1);
    return isBatchFirst ? n.moveAxis(y, 2, 0) : y;
  }

  /// The activations that have parameters take them from the lists in turn.
  void readActivations(ArrayRef<StringRef> defaults) {
    SmallVector<StringRef> names;
    if (n.has("activations"))
      llvm::append_range(names, n.get<std::vector<std::string>>("activations"));
    for (size_t i = 0; !n.has("activations") && i < reverses.size(); ++i)
      llvm::append_range(names, defaults);
    // The standard's default for RNN names two, whatever the direction.
    if (gates == 1 && names.size() == 2)
      names.resize(reverses.size());
    if (names.size() != defaults.size() * reverses.size())
      n.fail("there must be {} activations for each direction", defaults.size());
    auto getList = [&](StringRef name) {
      return n.has(name) ? ArrayRef(n.get<std::vector<double>>(name)) : ArrayRef<double>();
    };
    ArrayRef<double> alphas = getList("activation_alpha"), betas = getList("activation_beta");
    for (StringRef name : names) {
      const Activation *known = llvm::find_if(knownActivations, [&](const Activation &each) {
        return each.name.equals_insensitive(name);
      });
      if (known == std::end(knownActivations))
        n.fail("there is no activation '{}'", name.str());
      Activation &activation = activations.emplace_back(*known);
      if (activation.alpha && !alphas.empty())
        activation.alpha = alphas.consume_front();
      if (activation.beta && !betas.empty())
        activation.beta = betas.consume_front();
    }
  }

  Value apply(const Activation &activation, Value sums) {
    double alpha = activation.alpha.value_or(0), beta = activation.beta.value_or(0);
    if (activation.name == "Affine")
      return n.map({sums}, [&](Expr a) { return alpha * a + beta; });
    if (activation.name == "ScaledTanh")
      return n.map({sums}, [&](Expr a) { return alpha * tanh(beta * a); });
    return n.apply(activation.name, sums, {{"alpha", alpha}, {"beta", beta}});
  }

  int64_t gates;
  bool isBatchFirst;
  Value x, w, r, lengths;
  Type wide;
  Dim steps, batch;
  SmallVector<bool, 2> reverses;
  SmallVector<Activation, 6> activations;
};

void importRnn(Node &n) {
  Recurrence cell(n, 1, {"Tanh"});
  cell.run(cell.add(cell.inputBias, cell.stateBias), 1,
           [&](ArrayRef<Value> projected, ArrayRef<Value> h) {
             return SmallVector<Value>{
                 cell.activate(0, cell.add(cell.multiply(h[0], 0, 1)[0], projected[0]))};
           });
}

void importGru(Node &n) {
  enum { Update, Reset, Candidate };
  Recurrence cell(n, 3, {"Sigmoid", "Tanh"});
  bool resetsLast = n.flag("linear_before_reset");
  cell.run(cell.inputBias, 1, [&](ArrayRef<Value> projected, ArrayRef<Value> states) {
    Value h = states[0], bias = n.unsqueeze(cell.stateBias, 1);
    SmallVector<Value> products = cell.multiply(h, Update, resetsLast ? 3 : 2);
    auto recur = [&](int64_t which) {
      return cell.add(products[which], cell.getGates(bias, which));
    };
    auto gate = [&](int64_t which) {
      return cell.activate(0, cell.add(recur(which), projected[which]));
    };
    auto reset = [&](Value state) { return n.map({state, gate(Reset)}, std::multiplies()); };
    if (!resetsLast)
      products.append(cell.multiply(reset(h), Candidate, 1));
    Value memory = resetsLast ? reset(recur(Candidate)) : recur(Candidate);
    Value candidate = cell.activate(1, cell.add(memory, projected[Candidate]));
    return SmallVector<Value>{n.map({gate(Update), candidate, h}, [](Expr z, Expr fresh, Expr old) {
      return (1 - z) * fresh + z * old;
    })};
  });
}

void importLstm(Node &n) {
  enum { Input, Output, Forget, Candidate };
  Recurrence cell(n, 4, {"Sigmoid", "Tanh", "Tanh"});
  Value peepholes = n.unsqueeze(cell.getInput(7, {cell.directions, 3 * cell.hidden}), 1);
  auto step = [&](ArrayRef<Value> projected, ArrayRef<Value> states) {
    SmallVector<Value> sums = cell.multiply(states[0], 0, 4);
    for (auto [which, sum] : llvm::enumerate(sums))
      sum = cell.add(sum, projected[which]);
    auto gate = [&](int64_t which, Value c) {
      Value sum = sums[which];
      if (n.hasInput(7))
        sum = n.map({sum, cell.getGates(peepholes, which), c},
                    [](Expr a, Expr weight, Expr seen) { return a + weight * seen; });
      return cell.activate(0, sum);
    };
    Value input = gate(Input, states[1]);
    Value forget = n.flag("input_forget") ? n.map({input}, [](Expr i) { return 1 - i; })
                                          : gate(Forget, states[1]);
    Value c = n.map({forget, states[1], input, cell.activate(1, sums[Candidate])},
                    [](Expr f, Expr old, Expr i, Expr fresh) { return f * old + i * fresh; });
    Value h = n.map({gate(Output, c), cell.activate(2, c, /*clips=*/false)}, std::multiplies());
    return SmallVector<Value>{h, c};
  };
  cell.run(cell.add(cell.inputBias, cell.stateBias), 2, step);
}

constexpr StringRef lstmAttributes =
    "activation_alpha activation_beta activations clip direction hidden_size input_forget layout";

/// Its weights are transposed codes, with a scale for each direction or each column.
void importDynamicQuantizeLstm(Node &n) {
  SmallVector<Value> inputs;
  for (size_t i = 0; i < 8; ++i)
    inputs.push_back(n.optionalInput(i));
  inputs[0] = n.apply("DequantizeLinear", n.applyAll("DynamicQuantizeLinear", n.input(0, Floats)));
  for (size_t i : {1, 2}) {
    auto spread = [&](size_t index, Kinds kinds) {
      return n.unsqueeze(n.padRank(n.input(index, kinds, 1, 2), 2), 1);
    };
    Value codes = n.input(i, Integers, 3, 3), zeros = spread(7 + 2 * i, Integers);
    Value scales = n.cast(spread(6 + 2 * i, Floats), n.f32());
    n.requireSameType(codes, zeros);
    Value weights = n.map({scales, codes, zeros}, [&](Expr scale, Expr code, Expr zero) {
      return (code.cast(n.f32()) - zero.cast(n.f32())) * scale;
    });
    inputs[i] = n.transpose(weights, {0, 2, 1});
  }
  for (Value output : n.applyAll("LSTM", inputs, n.pick(lstmAttributes)))
    n.emit(output);
}

} // namespace

OperatorTable getRecurrentOperators() {
  static const Operator table[] = {
      {"GRU", 6, importGru,
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset"},
      {"LSTM", 8, importLstm, lstmAttributes},
      {"RNN", 6, importRnn,
       "activation_alpha activation_beta activations clip direction hidden_size layout"},
      {"com.microsoft.DynamicQuantizeLSTM", 12, importDynamicQuantizeLstm, lstmAttributes,
       "The input is quantised, but the state is not."},
  };
  return table;
}

} // namespace warpsmith::import
