// MatMul, Gemm, GroupedMatMul and Einsum.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

void importMatMul(Node &n) {
  Value a = n.input(0, Numbers, 1), b = n.input(1, Numbers, 1);
  n.emit(n.matmul(a, b));
}

void importGemm(Node &n) {
  auto orient = [&](Value x, StringRef transposed) {
    return n.flag(transposed) && rankOf(x) > 1 ? n.moveAxis(x, rankOf(x) - 1, rankOf(x) - 2) : x;
  };
  Value a = orient(n.input(0, Numbers, 1), "transA");
  Value b = orient(n.input(1, Numbers, 2, 2), "transB");
  Type type = elementTypeOf(a);
  double alpha = n.real("alpha", 1), beta = n.hasInput(2) ? n.real("beta", 1) : 0;
  auto isInteger = [](double x) { return x == std::floor(x) && std::abs(x) < 0x1p63; };
  if (!isa<FloatType>(type) && !(isInteger(alpha) && isInteger(beta)))
    n.fail("integers cannot be scaled by {} and {}", alpha, beta);
  auto scale = [](Expr x, double factor) { return factor == 1 ? x : x * factor; };
  // Unscaled, the product may be too large for the operands' type.
  Value y = n.matmul(a, b, alpha == 1 ? type : wideTypeOf(a));
  if (beta != 0)
    y = n.map(type, {y, n.broadcast(n.inputLike(2, a), shapeOf(y))},
              [&](Expr ab, Expr c) { return scale(ab, alpha) + scale(c, beta); });
  else if (alpha != 1)
    y = n.map(type, {y}, [&](Expr ab) { return ab * alpha; });
  n.emit(y);
}

void importGroupedMatMul(Node &n) {
  Value x = n.input(0, Floats, 2, 2), weights = n.input(1, Floats, 3, 3);
  n.requireSameType(x, weights);
  // `[groups, columns, depth]`
  weights = n.conform(n.flag("transB") ? weights : n.moveAxis(weights, 2, 1), 2, shapeOf(x)[1],
                      "the inner dimensions must agree");
  Dim groups = shapeOf(weights)[0];
  Value chosen =
      n.conform(n.input(2, Indices, 2, 2), 0, shapeOf(x)[0], "each row needs its groups");
  chosen = n.checkOnDevice(chosen, 0, groups - 1, fmt::format(", but there are {} groups", groups));
  Value terms = n.map(wideTypeOf(x), {n.reshapeAxes(x, 1, 1, {1, 1}), n.take(weights, 0, chosen)},
                      std::multiplies());
  Value y = n.squeeze(n.reduce(ReduceKind::Sum, terms, 3), 3);
  if (n.hasInput(3)) {
    Value bias =
        n.conform(n.inputLike(3, x), shapeOf(weights).drop_back(), "each group needs its bias");
    y = n.map({y, n.take(bias, 0, chosen)}, std::plus());
  }
  n.emit(n.store(y, elementTypeOf(x)));
}

/// A tensor with a letter for each axis. The axes of an ellipsis get small numbers, with the last
/// one the same in every operand.
struct Labelled {
  Value tensor;
  std::string labels;

  bool has(char label) const { return llvm::is_contained(labels, label); }
  int64_t axisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Dim extentOf(char label) const { return shapeOf(tensor)[axisOf(label)]; }
  Dims extentsOf(StringRef some) const {
    return llvm::map_to_vector<4>(some, [&](char label) { return extentOf(label); });
  }
};

class Einsum {
public:
  explicit Einsum(Node &n) : n(n), equation(n.get<std::string>("equation")) {
    llvm::erase(equation, ' ');
  }

  Value build() {
    auto [left, right] = StringRef(equation).split("->");
    SmallVector<Labelled> operands;
    for (StringRef term : llvm::split(left, ',')) {
      Value x = n.input(operands.size(), Numbers);
      auto letters = static_cast<int64_t>(term.size() - term.count('.'));
      operands.push_back({x, expand(term, std::max<int64_t>(rankOf(x) - letters, 0))});
      if (std::ssize(operands.back().labels) != rankOf(x))
        n.fail("'{}' does not describe the shape {}", term.str(), graph::toString(shapeOf(x)));
    }
    if (operands.size() != n.inputCount())
      n.fail("'{}' does not describe {} inputs", equation, n.inputCount());
    std::string output = StringRef(equation).contains("->") ? expand(right, ellipsisRank)
                                                            : getImplicitOutput(operands);
    for (char label : output)
      if (llvm::count(output, label) > 1 ||
          llvm::none_of(operands, [&](const Labelled &operand) { return operand.has(label); }))
        n.fail("the output of '{}' repeats a letter, or has one that no input has", equation);

    Labelled result = takeDiagonals(operands.front());
    for (size_t i = 1; i < operands.size(); ++i) {
      std::string needed = output;
      for (const Labelled &later : ArrayRef(operands).drop_front(i + 1))
        needed += later.labels;
      result = contract(result, takeDiagonals(operands[i]), needed);
    }
    return arrange(sumAway(result, output), output);
  }

private:
  std::string expand(StringRef term, int64_t rank) {
    auto [before, after] = term.split("...");
    if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
      n.fail("'{}' is not a valid equation", equation);
    std::string labels = before.str();
    for (int64_t i = term.contains("...") ? rank : 0; i > 0; --i)
      labels += static_cast<char>(i);
    ellipsisRank = std::max(ellipsisRank, rank);
    return labels + after.str();
  }

  std::string getImplicitOutput(ArrayRef<Labelled> operands) {
    std::string all, output = expand("...", ellipsisRank);
    for (const Labelled &operand : operands)
      all += operand.labels;
    llvm::sort(all);
    for (char label : all)
      if (llvm::isAlpha(label) && llvm::count(all, label) == 1)
        output += label;
    return output;
  }

  Labelled takeDiagonals(const Labelled &x) {
    Labelled diagonal;
    SmallVector<Subscript> subscripts;
    for (auto [label, extent] : llvm::zip(x.labels, shapeOf(x.tensor))) {
      n.requireEqual(extent, x.extentOf(label), "the axes of one letter must agree");
      if (!diagonal.has(label))
        diagonal.labels += label;
      subscripts.push_back({.axis = diagonal.axisOf(label)});
    }
    if (diagonal.labels == x.labels)
      return x;
    diagonal.tensor = n.gather(x.tensor, x.extentsOf(diagonal.labels), subscripts);
    return diagonal;
  }

  Labelled sumAway(Labelled x, StringRef needed) {
    Type type = elementTypeOf(x.tensor);
    for (int64_t axis = rankOf(x.tensor); axis-- > 0;)
      if (!needed.contains(x.labels[axis])) {
        x.tensor = n.squeeze(n.reduce(ReduceKind::Sum, x.tensor, axis), axis);
        x.labels.erase(axis, 1);
      }
    return {n.store(x.tensor, type), x.labels};
  }

  Value arrange(const Labelled &x, StringRef order) {
    return n.transpose(x.tensor,
                       llvm::map_to_vector(order, [&](char label) { return x.axisOf(label); }));
  }

  /// Keeps the axes in `needed`, and sums over the rest.
  Labelled contract(Labelled a, Labelled b, const std::string &needed) {
    a = sumAway(a, needed + b.labels);
    b = sumAway(b, needed + a.labels);
    std::string batch, rows, inner, columns;
    for (char label : a.labels)
      (!b.has(label) ? rows : llvm::is_contained(needed, label) ? batch : inner) += label;
    llvm::copy_if(b.labels, std::back_inserter(columns), [&](char label) { return !a.has(label); });

    Dims shape = n.broadcastShapes(a.extentsOf(batch), b.extentsOf(batch));
    Dims depth = n.broadcastShapes(a.extentsOf(inner), b.extentsOf(inner));
    auto asMatrices = [&](const Labelled &x, const std::string &free) {
      Dims full = x.extentsOf(batch + free);
      full.append(depth);
      Value y = n.broadcast(arrange(x, batch + free + inner), full);
      return n.reshapeAxes(y, std::ssize(batch), rankOf(y),
                           {product(x.extentsOf(free)), product(depth)});
    };
    Value lhs = asMatrices(a, rows), rhs = asMatrices(b, columns);
    Value y = n.matmul(lhs, n.moveAxis(rhs, rankOf(rhs) - 1, rankOf(rhs) - 2));
    shape.append(a.extentsOf(rows));
    shape.append(b.extentsOf(columns));
    return {n.reshape(y, shape), batch + rows + columns};
  }

  Node &n;
  std::string equation;
  int64_t ellipsisRank = 0;
};

} // namespace

OperatorTable getProductOperators() {
  static const Operator table[] = {
      {"Einsum", anyNumber, [](Node &n) { n.emit(Einsum(n).build()); }, "equation",
       "Operands are contracted from left to right."},
      {"Gemm", 3, importGemm, "alpha beta transA transB"},
      {"GroupedMatMul", 4, importGroupedMatMul, "transB",
       "Rows are sorted by their groups on the device."},
      {"MatMul", 2, importMatMul, "", "Integers and f64 do not use tensor cores."},
  };
  return table;
}

} // namespace warpsmith::import
