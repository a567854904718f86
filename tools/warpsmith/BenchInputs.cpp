#include "tools/warpsmith/BenchInputs.h"

#include "compiler/import/DimSetting.h"
#include "runtime/HostRun.h"
#include "support/Conventions.h"
#include "support/Error.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace warpsmith::cli {

using namespace runtime;

static std::vector<int64_t> chooseSymbols(const Manifest &manifest,
                                          std::span<const std::string> dims) {
  constexpr int64_t usualLength = 128;
  std::vector<int64_t> values;
  std::vector<std::string_view> names;
  for (const Symbol &symbol : manifest.symbols) {
    values.push_back(
        std::clamp(isBatchName(symbol.name) ? 1 : usualLength, symbol.min, symbol.max));
    if (!symbol.setBy)
      names.push_back(symbol.name);
  }
  for (const std::string &text : dims) {
    DimSetting setting = DimSetting::parse(text);
    size_t index = std::ranges::find(names, setting.name) - names.begin();
    if (index == names.size())
      refuse("--dim {}: the bundle's dynamic dimensions are [{}]", text, fmt::join(names, ", "));
    if (const Symbol &symbol = manifest.symbols[index];
        setting.lo != setting.hi || setting.lo < symbol.min || setting.lo > symbol.max)
      refuse("--dim {}: it must be one size within {}..{}", text, symbol.min, symbol.max);
    values[index] = setting.lo;
  }
  return values;
}

/// Evaluates every expression. Only those that depend on symbols alone have meaningful values.
static std::vector<int64_t> evaluateAll(const ExprTable &exprs, std::span<const int64_t> symbols) {
  std::vector<int64_t> values;
  for (const Expr &expr : exprs.all())
    values.push_back(expr.isBinary()
                         ? applyBinary(expr.op, values[expr.a], values[expr.b]).value_or(-1)
                     : expr.op == ExprOp::Symbol ? symbols[expr.a]
                                                 : expr.a);
  return values;
}

static void fillRandomly(HostTensor &tensor, std::minstd_rand &engine) {
  // Repeat the values, since drawing them all would take seconds. An even period fills whole bytes.
  constexpr int64_t period = 2 * 100'003;
  std::normal_distribution<float> normal;
  for (int64_t i = 0, count = std::min(tensor.size(), period); i < count; ++i)
    tensor.set(i, normal(engine));
  for (size_t drawn = byteSize(tensor.type, period), i = drawn; i < tensor.bytes.size(); ++i)
    tensor.bytes[i] = tensor.bytes[i - drawn];
}

static bool isMask(const Tensor &input) {
  return input.type == ElementType::Bool || isMaskName(input.name);
}

static bool counts(const Tensor &input) {
  return !isMask(input) && !isFloat(input.type) && !input.greatestValue;
}

/// One more than the largest value that a tensor counts to.
static int64_t rowLength(const HostTensor &tensor) {
  return tensor.shape.empty() ? 2 : std::max<int64_t>(tensor.shape.back(), 1);
}

/// Counts along each row, and starts again at `limit`. A lone number is 1, if that is below it.
static void fillCounting(HostTensor &tensor, int64_t limit) {
  for (int64_t i = 0, size = tensor.size(); i < size; ++i)
    tensor.set(i, (tensor.shape.empty() ? 1 : i % rowLength(tensor)) % limit);
}

std::vector<HostTensor> makeBenchInputs(const Manifest &manifest,
                                        std::span<const std::string> dims) {
  std::vector<int64_t> values = evaluateAll(manifest.exprs, chooseSymbols(manifest, dims));
  auto valueOf = [&](ExprId id) { return values[static_cast<size_t>(id)]; };
  std::minstd_rand engine(1);

  std::vector<HostTensor> tensors;
  for (const Tensor &input : manifest.inputs) {
    std::vector<int64_t> shape;
    std::ranges::transform(input.shape, std::back_inserter(shape), valueOf);
    HostTensor &tensor = tensors.emplace_back(input.type, shape);
    if (counts(input))
      fillCounting(tensor, rowLength(tensor));
    else if (isFloat(input.type) && !isMask(input))
      fillRandomly(tensor, engine);
    else
      for (int64_t i = 0, size = tensor.size(); i < size; ++i)
        tensor.set(i, input.greatestValue ? valueOf(*input.greatestValue) : 1);
  }
  return tensors;
}

bool narrowIntegers(const Model &model, std::span<HostTensor> inputs) {
  auto runs = [&] {
    try {
      runOnHost(model, inputs);
      return true;
    } catch (const FaultError &) {
      return false;
    }
  };
  const std::vector<Tensor> &declared = model.manifest().inputs;
  std::vector<size_t> counting;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (counts(declared[i])) {
      counting.push_back(i);
      fillCounting(inputs[i], 1);
    }
  if (counting.empty() || !runs())
    return false;

  for (size_t i : counting) {
    // A bisection, which first tries the whole row. `works` is 1, or a limit that has run.
    int64_t works = 1, fails = rowLength(inputs[i]) + 1;
    for (int64_t limit = fails - 1; limit > works; limit = std::midpoint(works, fails)) {
      fillCounting(inputs[i], limit);
      (runs() ? works : fails) = limit;
    }
    fillCounting(inputs[i], works);
    if (works < rowLength(inputs[i]))
      fmt::print(stderr, "note: input '{}' stays below {}, since larger values give a fault\n",
                 printable(declared[i].name), works);
  }
  return true;
}

} // namespace warpsmith::cli
