// The registry of ONNX operators. Each file of operators/ contributes the table of one family.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace warpsmith::import {

class Node;

inline constexpr int64_t oldestOpset = 11, newestOpset = 24;
inline constexpr size_t anyNumber = SIZE_MAX;

struct Operator {
  llvm::StringRef name;
  size_t maxInputs;
  void (*import)(Node &);
  /// Separated by spaces. A node with any other attribute is refused.
  llvm::StringRef attributes = "";
  /// Limits, for the documentation.
  llvm::StringRef note = "";
};

using OperatorTable = llvm::ArrayRef<Operator>;

OperatorTable getArithmeticOperators();
OperatorTable getActivationOperators();
OperatorTable getLogicOperators();
OperatorTable getSourceOperators();
OperatorTable getViewOperators();
OperatorTable getIndexingOperators();
OperatorTable getReductionOperators();
OperatorTable getProductOperators();
OperatorTable getQuantizationOperators();
OperatorTable getNormalizationOperators();
OperatorTable getAttentionOperators();
OperatorTable getWindowOperators();
OperatorTable getResizeOperators();
OperatorTable getSequenceOperators();

/// Null if unknown. Outside the default domain, a name starts with its domain and a dot.
const Operator *findOperator(llvm::StringRef name);

/// The tables of docs/reference/operators.md.
std::string describeOperators();

} // namespace warpsmith::import
