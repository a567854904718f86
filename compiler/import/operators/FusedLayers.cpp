// Layers that come as one node, mostly from onnxruntime's optimiser. Each is spelled with the
// operators that it replaced, so that it compiles to the same kernels.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

constexpr StringRef convolutionAttributes = "auto_pad dilations group kernel_shape pads strides";

/// `x` plus the input at `place`, if that is there.
Value addInput(Node &n, Value x, size_t place) {
  if (!n.hasInput(place))
    return x;
  return n.map({x, n.broadcast(n.inputLike(place, x), shapeOf(x))}, std::plus());
}

Value fastGelu(Node &n, Value x) {
  return n.apply("Gelu", x, {{"approximate", std::string("tanh")}});
}

void importQuickGelu(Node &n) {
  n.emit(n.apply("Swish", n.input(0), {{"alpha", n.real("alpha", 1.702F)}}));
}

void importBiasSplitGelu(Node &n) {
  Value x = addInput(n, n.input(0, Floats, 1), 1);
  int64_t last = rankOf(x) - 1;
  Dim half = n.divide(shapeOf(x).back(), 2, "a row must have two halves");
  n.emit(
      n.apply("Mul", {n.slice(x, last, 0, half), n.apply("Gelu", n.slice(x, last, half, half))}));
}

/// The statistics among a norm's outputs are only for training.
void skipStatistics(Node &n, size_t end) {
  for (size_t output = 1; output < end; ++output) {
    if (n.useOf(output).isRead)
      n.fail("output {} is for training, which is not supported", output);
    n.emit(Value());
  }
}

onnx::Attributes getEpsilon(Node &n) { return {{"epsilon", n.real("epsilon", 1e-12F)}}; }

void importSimplifiedNorm(Node &n) {
  n.emit(n.apply("RMSNormalization", {n.input(0), n.input(1)}, n.pick("axis epsilon")));
  skipStatistics(n, 2);
}

template <bool IsSimplified>
void importSkipNorm(Node &n) {
  Value sum = addInput(n, n.input(0, Floats), IsSimplified ? 3 : 4);
  sum = n.apply("Add", {sum, n.input(1)});
  Value scale = n.inputLike(2, sum);
  n.emit(IsSimplified
             ? n.apply("RMSNormalization", {sum, scale}, getEpsilon(n))
             : n.apply("LayerNormalization", {sum, scale, n.optionalInput(3)}, getEpsilon(n)));
  skipStatistics(n, 3);
  n.emit(sum);
}

void importEmbedLayerNormalization(Node &n) {
  enum Input : uint8_t { Ids, Segments, Words, Places, Kinds, Scale, Bias, Mask, Positions };
  Value ids = n.input(Ids, Indices, 2, 2);
  auto lookUp = [&](Input table, Value rows) {
    return n.apply("Gather", {n.input(table, Floats, 2, 2), rows});
  };
  auto add = [&](Value x, Value y) { return n.apply("Add", {x, n.broadcast(y, shapeOf(x))}); };
  Value positions = n.hasInput(Positions) ? n.input(Positions) : n.iota(shapeOf(ids), 1);
  Value sum = add(lookUp(Words, ids), lookUp(Places, positions));
  if (n.hasInput(Segments))
    sum = add(sum, lookUp(Kinds, n.input(Segments)));
  n.emit(n.apply("LayerNormalization", {sum, n.input(Scale), n.input(Bias)}, getEpsilon(n)));

  Value lengths = n.fill(shapeOf(ids)[0], n.i32(), 0);
  if (n.hasInput(Mask)) {
    Value mask = n.conform(n.input(Mask, Indices), shapeOf(ids), "each token needs a mask");
    Value ones = n.map(n.i32(), {mask}, [&](Expr a) { return equal(a, 1).cast(n.i32()); });
    lengths = n.squeeze(n.reduce(ReduceKind::Sum, ones, 1), 1);
  }
  n.emit(lengths);
  n.emit(sum);
}

template <bool HasSkip>
void importGroupNorm(Node &n) {
  int64_t channels = n.flag("channels_last", true) ? 3 : 1;
  Value x = n.moveAxis(n.input(0, Floats, 4, 4), channels, 3);
  if (HasSkip) {
    Value skip = n.input(3, Floats, 2, 4);
    skip = rankOf(skip) == 4 ? n.moveAxis(skip, channels, 3) : n.reshapeAxes(skip, 1, 1, {1, 1});
    x = addInput(n, n.apply("Add", {x, n.broadcast(skip, shapeOf(x))}), 4);
  }
  onnx::Attributes attributes = n.pick("epsilon");
  attributes["num_groups"] = n.count("groups");
  Value y =
      n.apply("GroupNormalization", {n.moveAxis(x, 3, 1), n.input(1), n.input(2)}, attributes);
  n.emit(n.moveAxis(n.get<int64_t>("activation") ? n.apply("Swish", y) : y, 1, channels));
  if (HasSkip)
    n.emit(n.moveAxis(x, 3, channels));
}

void importFusedMatMul(Node &n) {
  auto getFactor = [&](size_t place, const std::string &name) {
    Value x = n.input(place, Floats, 1);
    int64_t last = rankOf(x) - 1;
    if (last > 0 && n.flag("transBatch" + name))
      x = n.moveAxis(x, 0, last - 1);
    return last > 0 && n.flag("trans" + name) ? n.moveAxis(x, last, last - 1) : x;
  };
  Value a = getFactor(0, "A"), b = getFactor(1, "B");
  double alpha = n.real("alpha", 1);
  if (alpha == 1)
    return n.emit(n.matmul(a, b));
  n.emit(
      n.map(elementTypeOf(a), {n.matmul(a, b, wideTypeOf(a))}, [&](Expr y) { return y * alpha; }));
}

/// Applies the operator that the attribute `activation` names, if there is one.
Value activate(Node &n, Value x, const onnx::Attributes &parameters) {
  StringRef op = n.choice("activation",
                          {"Identity", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu",
                           "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  return n.apply(op, x, parameters);
}

void importFusedGemm(Node &n) {
  onnx::Attributes parameters;
  for (std::string name : {"alpha", "beta", "gamma"})
    if (n.has("activation_" + name))
      parameters[name] = n.get<double>("activation_" + name);
  Value y = n.apply("Gemm", {n.input(0), n.input(1), n.optionalInput(2)},
                    n.pick("alpha beta transA transB"));
  n.emit(activate(n, y, parameters));
}

Value convolve(Node &n, Value x, Value w) {
  return n.apply("Conv", {x, w, n.optionalInput(2)}, n.pick(convolutionAttributes));
}

void importFusedConv(Node &n) {
  Value y = addInput(n, convolve(n, n.input(0), n.input(1)), 3);
  std::vector<double> values;
  if (n.has("activation_params"))
    values = n.get<std::vector<double>>("activation_params");
  if (values.size() == 2 && n.get<std::string>("activation") == "Clip")
    return n.emit(n.apply("Clip", {y, n.fill({}, elementTypeOf(y), values[0]),
                                   n.fill({}, elementTypeOf(y), values[1])}));
  onnx::Attributes parameters;
  for (auto [name, value] : llvm::zip(std::array{"alpha", "beta"}, values))
    parameters[name] = value;
  n.emit(activate(n, y, parameters));
}

void importNhwcConv(Node &n) {
  Value x = n.input(0, Floats, 3), w = n.input(1, Floats, rankOf(x), rankOf(x));
  int64_t last = rankOf(x) - 1;
  n.emit(n.moveAxis(convolve(n, n.moveAxis(x, last, 1), n.moveAxis(w, last, 1)), 1, last));
}

void importCausalConvWithState(Node &n) {
  Value x = n.input(0, Floats, 3, 3), w = n.input(1, Floats, 3, 3);
  Dim channels = shapeOf(w)[0], length = shapeOf(x)[2];
  if (!channels.isConstant())
    n.fail("the number of channels must be constant, not {}; fix that with --dim", channels);
  int64_t dilation = n.count("dilation", 1);
  Dims history{shapeOf(x)[0], channels, (shapeOf(w)[2] - 1) * dilation};
  Value past = n.hasInput(3) ? n.conform(n.input(3), history, "the state must span the kernel")
                             : n.fill(history, elementTypeOf(x), 0);
  Value all = n.concat({past, x}, 2), y = x;
  if (length != 0)
    y = n.apply("Conv", {all, w, n.optionalInput(2)},
                {{"dilations", std::vector{dilation}}, {"group", channels.constantTerm()}});
  n.emit(n.choice("activation", {"none", "silu", "swish"}) == "none" ? y : n.apply("Swish", y));
  n.emit(n.slice(all, 2, length, history[2]));
}

} // namespace

OperatorTable getFusedLayerOperators() {
  constexpr StringRef groupNorm = "activation channels_last epsilon groups";
  static const Operator table[] = {
      {"CausalConvWithState", 4, importCausalConvWithState, "activation dilation"},
      {"SimplifiedLayerNormalization", 2, importSimplifiedNorm, "axis epsilon stash_type"},
      {"com.microsoft.BiasAdd", 3,
       [](Node &n) { n.emit(addInput(n, addInput(n, n.input(0, Floats), 1), 2)); }},
      {"com.microsoft.BiasGelu", 2,
       [](Node &n) { n.emit(n.apply("Gelu", addInput(n, n.input(0, Floats), 1))); }},
      {"com.microsoft.BiasSplitGelu", 2, importBiasSplitGelu},
      {"com.microsoft.EmbedLayerNormalization", 9, importEmbedLayerNormalization,
       "epsilon mask_index_type"},
      {"com.microsoft.FastGelu", 2,
       [](Node &n) { n.emit(fastGelu(n, addInput(n, n.input(0, Floats), 1))); }},
      {"com.microsoft.FusedConv", 4, importFusedConv,
       "activation activation_params auto_pad dilations group kernel_shape pads strides"},
      {"com.microsoft.FusedGemm", 3, importFusedGemm,
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
      {"com.microsoft.FusedMatMul", 2, importFusedMatMul,
       "alpha transA transB transBatchA transBatchB"},
      {"com.microsoft.Gelu", 1, [](Node &n) { n.emit(n.apply("Gelu", n.input(0))); }},
      {"com.microsoft.GemmFastGelu", 3,
       [](Node &n) {
         n.emit(fastGelu(n, addInput(n, n.apply("MatMul", {n.input(0), n.input(1)}), 2)));
       }},
      {"com.microsoft.GroupNorm", 3, importGroupNorm<false>, groupNorm},
      {"com.microsoft.NhwcConv", 3, importNhwcConv, convolutionAttributes},
      {"com.microsoft.QuickGelu", 1, importQuickGelu, "alpha"},
      {"com.microsoft.SkipGroupNorm", 5, importGroupNorm<true>, groupNorm},
      {"com.microsoft.SkipLayerNormalization", 5, importSkipNorm<false>, "epsilon"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 4, importSkipNorm<true>, "epsilon"},
  };
  return table;
}

} // namespace warpsmith::import
