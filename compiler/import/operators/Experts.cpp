// onnxruntime's mixtures of experts, spelled with TopK and GroupedMatMul.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

/// The weights of all experts as `[experts, columns, depth]`, and their bias. Either may be null.
struct Layer {
  Value weights, bias;
};

Value applySwiGlu(Node &n, Value gate, Value up) {
  double alpha = n.real("activation_alpha", 1), beta = n.real("activation_beta", 0);
  double limit = n.real("swiglu_limit", INFINITY);
  bool limitsAfter = n.flag("swiglu_limit_after_activation");
  return n.map({gate, up}, [&](Expr g, Expr linear) {
    g = limitsAfter ? g : minimum(g, limit);
    g = g / (1 + exp(g * -alpha));
    return (limitsAfter ? minimum(g, limit) : g) * (minimum(maximum(linear, -limit), limit) + beta);
  });
}

/// `up` is the third layer's result, or null. Without it, a gate shares its rows with its partner.
Value activate(Node &n, Value x, Value up) {
  StringRef kind =
      n.choice("activation_type", {"relu", "gelu", "geglu", "identity", "relu2", "silu", "swiglu"});
  if (kind.ends_with("glu") && !up) {
    int64_t fusion = n.integer("swiglu_fusion", 0), step = fusion == 1 ? 2 : 1;
    if (fusion != 1 && fusion != 2)
      n.fail("a gate needs a swiglu_fusion of 1 or 2, or a third layer");
    Dim half = n.divide(shapeOf(x)[2], 2, "the first layer must have a gate for each column");
    up = n.slice(x, 2, fusion == 1 ? 1 : half, half, step);
    x = n.slice(x, 2, 0, half, step);
  }
  if (kind == "swiglu")
    return applySwiGlu(n, x, up);
  if (kind.starts_with("ge"))
    x = n.apply("Gelu", x, {{"approximate", std::string("tanh")}});
  else if (kind != "identity")
    x = n.apply(kind == "silu" ? "Swish" : "Relu", x);
  x = kind == "relu2" ? n.apply("Mul", {x, x}) : x;
  return up ? n.apply("Mul", {x, up}) : x;
}

void emitMixture(Node &n, const std::array<Layer, 3> &layers) {
  if (n.flag("use_sparse_mixer"))
    n.fail("the sparse mixer is not supported");
  Value input = n.input(0, Floats, 2, 3), x = n.mergeAxes(input, 0, rankOf(input) - 1);
  Type wide = wideTypeOf(x);
  Dim tokens = shapeOf(x)[0], k = n.count("k", 1);
  // Despite its name, router_probs holds logits.
  Value logits = n.conform(n.inputLike(1, x), {tokens, shapeOf(layers[0].weights)[0]},
                           "each token needs a score for each expert");
  SmallVector<Value> best = n.applyAll("TopK", {logits, n.extents(k)});
  Value shares = n.flag("normalize_routing_weights")
                     ? n.softmax(best[0], 1, wide)
                     : n.gather(n.softmax(logits, 1, wide), {tokens, k}, {{.axis = 0}, {best[1]}});

  auto project = [&](Value rows, const Layer &layer, Value experts) {
    return n.apply("GroupedMatMul", {rows, layer.weights, experts, layer.bias}, {{"transB", 1}});
  };
  Value hidden = activate(n, project(x, layers[0], best[1]),
                          layers[2].weights ? project(x, layers[2], best[1]) : Value());
  Value y = project(n.mergeAxes(hidden, 0, 2), layers[1], n.reshape(best[1], {tokens * k, 1}));
  y = n.map({n.unsqueeze(shares, 2), n.reshapeAxes(y, 0, 2, {tokens, k})}, std::multiplies());
  n.emit(n.reshape(n.reduce(ReduceKind::Sum, y, 1, elementTypeOf(x)), shapeOf(input)));
}

void importMoe(Node &n) {
  std::array<Layer, 3> layers;
  for (auto [i, layer] : llvm::enumerate(layers))
    if (i < 2 || n.hasInput(2 + 2 * i))
      layer = {n.input(2 + 2 * i, Floats, 3, 3), n.optionalInput(3 + 2 * i)};
  emitMixture(n, layers);
}

/// Constant bytes as the codes of `bits` bits that they hold; or null.
Value asCodes(Node &n, Value bytes, int64_t bits) {
  auto constant = bytes.getDefiningOp<graph::ConstantOp>();
  if (!constant || !elementTypeOf(bytes).isUnsignedInteger(8) || (bits != 4 && bits != 8))
    return nullptr;
  Dims shape(shapeOf(bytes));
  shape.back() *= 8 / bits;
  return n.reinterpret(constant, shape,
                       IntegerType::get(bytes.getContext(), bits, IntegerType::Unsigned));
}

/// The weights as DequantizeLinear makes them, whose codes products multiply as they are. Null
/// unless all are constant, and have the shapes that the blocks call for.
Value dequantizeConstants(Node &n, Value bytes, Value scales, Value zeros, int64_t bits,
                          int64_t block) {
  Value codes = asCodes(n, bytes, bits);
  if (!codes || llvm::is_contained(shapeOf(codes), 0))
    return nullptr;
  Dims blocks(shapeOf(codes));
  block = block ? block : blocks.back().constantTerm();
  blocks.back() = ceilDiv(blocks.back(), block);
  Dims stored{blocks[0], blocks[1], ceilDiv(blocks[2], 8 / bits)};
  if (shapeOf(scales) != ArrayRef(blocks) || elementTypeOf(scales).isF64() ||
      (zeros && (shapeOf(zeros) != ArrayRef(stored) || !(zeros = asCodes(n, zeros, bits)))))
    return nullptr;
  zeros = zeros ? n.slice(zeros, 2, 0, blocks[2])
                : n.fill(blocks, elementTypeOf(codes), double(1 << (bits - 1)));
  return n.apply("DequantizeLinear", {codes, scales, zeros}, {{"axis", 2}, {"block_size", block}});
}

/// The codes at `place`, which their scales follow. Only the experts that are read get dequantised.
Value dequantize(Node &n, size_t place, Value zeros, int64_t bits) {
  Value codes = n.input(place, Integers, 3, 3), scales = n.input(place + 1, Floats, 2, 3);
  if (!elementTypeOf(codes).isUnsignedInteger(8) || (zeros && rankOf(zeros) != 3))
    n.fail("the codes must be packed in uint8, and only blocks of them can have zero points");
  int64_t block = rankOf(scales) == 3 ? n.count("block_size") : 0;
  scales = n.padRank(scales, 3);
  Value weights = dequantizeConstants(n, codes, scales, zeros, bits, block);
  if (!weights)
    weights = n.apply("com.microsoft.GatherBlockQuantized",
                      {codes, n.iota(shapeOf(codes)[0], 0), scales, zeros},
                      {{"bits", bits}, {"block_size", block}, {"quantize_axis", 2}});
  return n.store(weights, elementTypeOf(n.input(0, Floats)));
}

void importQMoe(Node &n) {
  constexpr size_t firstZeros = 11, firstUnsupported = 14;
  n.choice("quant_type", {"int"});
  if (n.integer("weights_prepacked", -1) != 0)
    n.fail("without weights_prepacked=0, the weights' layout is private to the provider that runs "
           "them");
  for (size_t place = firstUnsupported; place < n.inputCount(); ++place)
    if (n.hasInput(place))
      n.fail("input {} is not supported", place);
  std::array<Layer, 3> layers;
  for (auto [i, layer] : llvm::enumerate(layers)) {
    int64_t bits = n.integer(fmt::format("fc{}_expert_weight_bits", i + 1),
                             n.integer("expert_weight_bits", 4));
    if (i < 2 || n.hasInput(2 + 3 * i))
      layer = {dequantize(n, 2 + 3 * i, n.optionalInput(firstZeros + i), bits),
               n.optionalInput(4 + 3 * i)};
  }
  emitMixture(n, layers);
}

} // namespace

OperatorTable getExpertOperators() {
  static const Operator table[] = {
      {"com.microsoft.MoE", 8, importMoe,
       "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion "
       "swiglu_limit swiglu_limit_after_activation use_sparse_mixer",
       "Tokens are sorted by their experts on the device. No sparse mixer."},
      {"com.microsoft.QMoE", 21, importQMoe,
       "accuracy_level activation_alpha activation_beta activation_type block_size "
       "expert_weight_bits fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k "
       "normalize_routing_weights quant_type swiglu_fusion swiglu_limit "
       "swiglu_limit_after_activation use_sparse_mixer weights_prepacked",
       "As MoE. Integers of 2, 4 or 8 bits, with weights_prepacked=0 and no router_weights."},
  };
  return table;
}

} // namespace warpsmith::import
