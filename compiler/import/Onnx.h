// An ONNX file as plain data. Only its reader sees protobuf.

#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace warpsmith::onnx {

/// `TensorProto.DataType` by number.
struct DataType {
  const char *name;
  int bits; ///< 0 for strings, floats of 6 bits, and numbers that ONNX does not define

  static DataType of(int64_t code);
};

struct Tensor {
  std::string name;
  int dataType = 0;
  std::vector<int64_t> shape;
  /// In ONNX's raw layout and of the right size, usually within a mapped file that `owner` keeps.
  std::span<const char> bytes;
  std::shared_ptr<const void> owner;
};

struct Graph;

/// Inside a function: the caller's attribute of this name.
struct AttributeReference {
  std::string name;
};

/// `std::monostate` stands for the kinds that no supported operator has.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, Tensor,
                               std::shared_ptr<const Graph>, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string name, opType, domain, overload;
  /// An optional input or output that is left out has an empty name.
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
};

struct ValueInfo {
  /// A number, or a name, which is empty for an unnamed dynamic extent.
  using Extent = std::variant<int64_t, std::string>;

  std::string name;
  int dataType = 0; ///< 0 if it is not stated, or the value is no tensor
  std::optional<std::vector<Extent>> shape;
};

struct Graph {
  std::vector<ValueInfo> inputs, outputs;
  std::vector<Tensor> initializers;
  std::vector<Node> nodes;
};

struct Function {
  std::string name, domain, overload;
  Graph body;
  /// The attributes that it declares, and the defaults of those that have one.
  std::vector<std::string> attributes;
  Attributes defaults;
  std::optional<int64_t> opset;
};

struct Model {
  /// The default domain's opset.
  std::optional<int64_t> opset;
  Graph graph;
  std::vector<Function> functions;
};

/// Maps the file and its external data; the weights are not read. Refuses what is malformed. In the
/// result, each node comes after those whose outputs it reads.
Model readModel(const std::filesystem::path &path);

/// Reads a serialised FunctionProto that has no external data.
Function readFunction(std::string_view bytes);

} // namespace warpsmith::onnx
