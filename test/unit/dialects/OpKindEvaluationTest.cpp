#include "dialects/graph/Model.h"
#include "dialects/graph/evaluate/Evaluate.h"

#include "mlir/Parser/Parser.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Runs a body over a 2 x `columns` input that counts from 1. Gives the outputs, or the error.
std::string evaluate(int64_t columns, StringRef resultShape, StringRef body) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<GraphDialect>();
  std::string text;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &error) { text = error.str(); });
  auto module = parseSourceString<ModuleOp>(fmt::format(R"(
    !x = !graph.tensor<[2, n] x f32>
    !y = !graph.tensor<[{}] x f32>
    func.func @model(%x: !x) -> !y {{
      %y = graph.rows(%x) over [2, n] : (!x) -> !y {{ {} }}
      return %y : !y
    }})",
                                                        resultShape.str(), body.str()),
                                            &context);
  if (!module)
    return text;

  Array input = Array::zeros(Float32Type::get(&context), {2, columns});
  for (int64_t i = 0; i < input.size(); ++i)
    input.elements[i] = ofReal(static_cast<double>(i + 1));
  auto outputs = evaluateModel(getModel(*module), input);
  if (succeeded(outputs))
    for (Scalar element : outputs->front().elements)
      text += fmt::format("{} ", element.real);
  return text;
}

TEST(OpKindEvaluation, StoresOnceARowEvenIfItIsEmpty) {
  const char *body = "%e = graph.load 0[n*i0 + i1] : f32 %p = graph.row_reduce prod %e : f32 "
                     "graph.store %p to 0[i0] : f32";
  EXPECT_EQ(evaluate(3, "2", body), "6 120 ");
  EXPECT_EQ(evaluate(0, "2", body), "1 1 ");
}

TEST(OpKindEvaluation, GuardedLoadsGiveZero) {
  EXPECT_EQ(evaluate(3, "2, n",
                     "%e = graph.load 0[n*i0 + i1 - 1] where [i1 - 1] : f32 "
                     "%s = graph.row_scan %e : f32 graph.store %s to 0[n*i0 + i1] : f32"),
            "0 1 3 0 4 9 ");
}

TEST(OpKindEvaluation, ReportsStrayAccesses) {
  auto copy = [](const char *shape, const char *from, const char *to) {
    return evaluate(
        3, shape,
        fmt::format("%e = graph.load 0[{}] : f32 graph.store %e to 0[{}] : f32", from, to));
  };
  EXPECT_EQ(copy("6", "3*i0 + i1 + 1", "3*i0 + i1"), "'graph.load' op reaches element 6 of 6");
  EXPECT_EQ(copy("6", "i1", "i1"), "'graph.store' op stores element 0 again");
  EXPECT_EQ(copy("7", "i1", "3*i0 + i1"), "'graph.rows' op never stores element 6 of result 0");
}

} // namespace
} // namespace warpsmith::graph
