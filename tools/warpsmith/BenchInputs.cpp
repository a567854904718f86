#include "tools/warpsmith/BenchInputs.h"

#include "compiler/import/DimSetting.h"
#include "support/Conventions.h"
#include "support/Error.h"

#include <fmt/ranges.h>

#include <algorithm>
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
    bool isMask = input.type == ElementType::Bool || isMaskName(input.name);
    if (isFloat(input.type) && !isMask) {
      fillRandomly(tensor, engine);
      continue;
    }
    // BERT's table of token types has only two rows.
    bool isTokenType = contains(input.name, "token_type");
    for (int64_t i = 0, size = tensor.size(); i < size; ++i)
      if (input.greatestValue)
        tensor.set(i, valueOf(*input.greatestValue));
      else if (isTokenType)
        tensor.set(i, 0);
      else
        tensor.set(i, isMask || shape.empty() ? 1 : i % shape.back());
  }
  return tensors;
}

} // namespace warpsmith::cli
