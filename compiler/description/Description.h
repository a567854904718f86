// A launch description: the JSON file that says how a kernel from elsewhere is called.
// docs/guide/retarget.md has the format.

#pragma once

#include "compiler/description/Expression.h"
#include "runtime/Json.h"
#include "support/ElementType.h"

#include <map>

namespace warpsmith::description {

/// A number of the description, with its place in the file for complaints.
struct Quantity {
  Expression expression;
  runtime::JsonValue place;
};

/// What a kernel writes to a `Scratch` tensor is of no interest.
enum class Role { Input, Output, Scratch };

struct Description {
  struct Tensor {
    std::string name;
    Role role;
    ElementType type;
    /// In elements. No strides mean dense and row-major.
    std::vector<Quantity> shape, strides;
  };

  /// A scalar or a pointer.
  struct Field {
    runtime::JsonValue place;
    std::string name;
    int64_t offset = 0;
    ElementType type = ElementType::U64;
    /// A null pointer has neither.
    std::optional<Quantity> value;
    std::optional<size_t> tensor;
  };

  struct Parameter {
    /// A structure is zero outside its fields. Any other parameter is one field.
    bool isStructure = false;
    std::vector<Field> fields;
  };

  /// A refusal names the place in the document, and the caller names the file.
  static Description parse(std::string_view text);

  /// Empty for the only one.
  std::string entry;
  /// The values that dimensions have unless the command line sets them.
  std::map<std::string, Quantity> dims;
  std::vector<Quantity> grid, block;
  std::optional<Quantity> sharedBytes;
  std::vector<Tensor> tensors;
  std::vector<Parameter> parameters;

  /// For a `--candidate`: what it computes, and what m, n and k must be multiples of.
  std::string replaces;
  std::map<std::string, int64_t> multiples;
};

} // namespace warpsmith::description
