// The arithmetic of a launch description, such as `ceildiv(queries, 128)` or `1 / sqrt(size)`.

#pragma once

#include <functional>
#include <string>
#include <vector>

namespace warpsmith::description {

bool isIdentifier(std::string_view text);

struct Expression {
  /// Refuses with a complaint that can follow the name of the value: "lacks a ')'".
  static Expression parse(std::string_view text);

  /// In double precision. `valueOf` gives the dimensions.
  double evaluate(const std::function<double(const std::string &)> &valueOf) const;

  bool isNumber() const { return name.empty(); }
  bool isDimension() const { return !name.empty() && operands.empty(); }

  /// A dimension, a function, or one of `+ - * /`.
  std::string name;
  double number = 0;
  std::vector<Expression> operands;
};

} // namespace warpsmith::description
