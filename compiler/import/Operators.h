// The registry of ONNX operators. Each file of operators/ contributes the table of one family.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace warpsmith::import {

class Node;

/// The operators are written to the text of these opsets.
inline constexpr int64_t oldestOpset = 7, newestOpset = 29;
inline constexpr size_t anyNumber = SIZE_MAX;

struct Operator {
  llvm::StringRef name;
  size_t maxInputs;
  void (*import)(Node &);
  /// Separated by spaces. A node with any other attribute is refused.
  llvm::StringRef attributes = "";
  /// Limits, for the documentation.
  llvm::StringRef note = "";
  /// The first opset that it does not serve. Only the earlier forms of operators have one.
  int64_t until = INT64_MAX;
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
OperatorTable getConvolutionOperators();
OperatorTable getWindowOperators();
OperatorTable getResizeOperators();
OperatorTable getSamplingOperators();
OperatorTable getSignalOperators();
OperatorTable getSortingOperators();
OperatorTable getLossOperators();
OperatorTable getPackingOperators();
OperatorTable getInt8Operators();
OperatorTable getFusedLayerOperators();
OperatorTable getFusedAttentionOperators();
OperatorTable getExpertOperators();
OperatorTable getSequenceOperators();
OperatorTable getSelectionOperators();
OperatorTable getControlFlowOperators();
OperatorTable getRecurrentOperators();
OperatorTable getRandomOperators();
OperatorTable getEarlierForms();

/// Null if unknown. Outside the default domain, a name starts with its domain and a dot.
const Operator *findOperator(llvm::StringRef name, int64_t opset = newestOpset);

/// What an unsupported operator would need, such as "strings". Empty if it has no such cause.
llvm::StringRef getMissingFeature(llvm::StringRef name);

/// The tables of docs/reference/operators.md.
std::string describeOperators();

} // namespace warpsmith::import
