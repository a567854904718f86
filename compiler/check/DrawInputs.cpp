#include "compiler/check/DrawInputs.h"

#include "dialects/graph/evaluate/Evaluate.h"
#include "runtime/Bindings.h"
#include "support/Conventions.h"
#include "support/Error.h"

#include <numbers>
#include <random>

using namespace mlir;

namespace warpsmith::check {

using Shapes = std::vector<std::vector<int64_t>>;

/// Each symbol gets `step` less than the one before, so that a mix-up between two shows.
static graph::SymbolValues chooseSizes(const runtime::Manifest &manifest, int64_t size,
                                       int64_t step) {
  graph::SymbolValues sizes;
  for (const runtime::Symbol &symbol : manifest.symbols) {
    bool isBatch = step != 0 && isBatchName(symbol.name);
    sizes[symbol.name] = std::clamp(isBatch ? 2 : size, symbol.min, symbol.max);
    if (!isBatch && size > step)
      size -= step;
  }
  return sizes;
}

/// Refuses sizes that break a constraint, as a run would.
static Shapes shapesFor(func::FuncOp model, const runtime::Manifest &manifest,
                        const graph::SymbolValues &sizes) {
  Shapes shapes;
  for (Value input : model.getArguments()) {
    graph::Extents extents = graph::evaluateShape(graph::shapeOf(input), sizes);
    shapes.emplace_back(extents.begin(), extents.end());
  }
  std::vector<runtime::TensorRef> tensors;
  for (auto [input, shape] : llvm::zip_equal(manifest.inputs, shapes))
    tensors.push_back({.type = input.type, .shape = shape});
  runtime::Bindings bindings(manifest, /*smCount=*/1, tensors, std::nullopt);
  return shapes;
}

static Shapes chooseShapes(func::FuncOp model, const runtime::Manifest &manifest) {
  constexpr std::pair<int64_t, int64_t> attempts[] = {{37, 8}, {37, 0},  {32, 0},
                                                      {48, 0}, {256, 0}, {1, 0}};
  std::string firstRefusal;
  for (auto [size, step] : attempts) {
    try {
      return shapesFor(model, manifest, chooseSizes(manifest, size, step));
    } catch (const Error &error) {
      if (firstRefusal.empty())
        firstRefusal = error.what();
    }
  }
  refuse("none of the usual sizes suits this model ({}); give --dim or --inputs", firstRefusal);
}

namespace {

/// How an integer input reaches gathers and scatters, through views and arithmetic.
struct IndexUse {
  /// The shortest fixed axis that a gather indexes with it.
  std::optional<int64_t> bound;
  bool scatters = false;
};

/// The standard library's distributions differ between implementations; its engines do not.
class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}

  int64_t below(int64_t bound) { return engine() % std::max<int64_t>(bound, 1); }
  double normal() {
    double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

private:
  double uniform() { return ((engine() >> 11) + 1) * 0x1p-53; }

  std::mt19937_64 engine;
};

} // namespace

static IndexUse findIndexUse(Value input) {
  IndexUse use;
  llvm::SetVector<Value> reached;
  reached.insert(input);
  auto note = [&](Value table, ArrayRef<graph::Subscript> subscripts, Value index) {
    for (auto [dim, subscript] : llvm::zip(graph::shapeOf(table), subscripts))
      if (std::optional<int64_t> extent = dim.getConstant(); extent && subscript.index == index)
        use.bound = std::min(*extent, use.bound.value_or(*extent));
  };
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i].getUsers()) {
      if (auto gather = dyn_cast<graph::GatherOp>(user))
        note(gather.getSource(), gather.getSubscripts(), reached[i]);
      else if (auto scatter = dyn_cast<graph::ScatterOp>(user))
        use.scatters |= llvm::is_contained(scatter.getIndices(), reached[i]);
      else if (user->getNumResults() == 1 &&
               isa<IntegerType>(graph::elementTypeOf(user->getResult(0))))
        reached.insert(user->getResult(0));
    }
  return use;
}

static void fill(HostTensor &tensor, llvm::function_ref<double(int64_t)> valueAt) {
  for (int64_t i = 0, size = tensor.size(); i < size; ++i)
    tensor.set(i, valueAt(i));
}

/// Like a padded batch: the first row is all live, and each other has a live prefix.
static void fillMask(HostTensor &tensor, int64_t rowLength, Random &random) {
  int64_t live = rowLength;
  fill(tensor, [&](int64_t i) {
    if (i > 0 && i % rowLength == 0)
      live = 1 + random.below(rowLength);
    return i % rowLength < live;
  });
}

static void fillInput(HostTensor &tensor, StringRef name, Value input, Random &random) {
  int64_t rowLength = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (isMaskName(name))
    return fillMask(tensor, rowLength, random);
  if (isFloat(tensor.type))
    return fill(tensor, [&](int64_t) { return random.normal(); });
  if (tensor.type == ElementType::Bool)
    return fill(tensor, [&](int64_t) { return random.below(2); });

  IndexUse use = findIndexUse(input);
  // Two updates must not go to one position.
  if (use.scatters)
    return fill(tensor, [](int64_t i) { return i; });
  if (name.contains_insensitive("position"))
    return fill(tensor, [&](int64_t i) { return i % rowLength; });
  // Other integers leave out 0, as they may be divisors.
  fill(tensor, [&](int64_t) { return use.bound ? random.below(*use.bound) : 1 + random.below(7); });
}

std::vector<HostTensor> drawInputs(func::FuncOp model, const runtime::Manifest &manifest,
                                   uint64_t seed) {
  Random random(seed);
  std::vector<HostTensor> tensors;
  for (auto [declared, shape, input] :
       llvm::zip_equal(manifest.inputs, chooseShapes(model, manifest), model.getArguments()))
    fillInput(tensors.emplace_back(declared.type, shape), declared.name, input, random);
  return tensors;
}

} // namespace warpsmith::check
