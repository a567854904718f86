// Reads an ONNX file into the structures of Onnx.h.

#include "compiler/import/Dataflow.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/Onnx.h"
#include "compiler/import/ProtoFields.h"
#include "compiler/import/onnx.pb.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/HostTensor.h"
#include "support/WatchedFiles.h"

#include <algorithm>
#include <charconv>

namespace proto = ::onnx;
namespace fs = std::filesystem;

namespace warpsmith::onnx {
namespace {

std::string getDomain(const std::string &domain) { return domain == "ai.onnx" ? "" : domain; }

/// Of a domain that is imported more than once, ONNX takes the highest version.
std::optional<int64_t> getOpset(const auto &imports) {
  std::optional<int64_t> highest;
  for (const proto::OperatorSetIdProto &opset : imports)
    if (getDomain(opset.domain()).empty())
      highest = std::max(highest, std::optional<int64_t>(opset.version()));
  return highest;
}

/// The bytes of a tensor that lists its values in one of the typed fields.
std::string packTypedValues(const proto::TensorProto &tensor) {
  size_t size = std::max(DataType::of(tensor.data_type()).bits / 8, 1);
  std::string bytes;
  auto append = [&](const auto &values) {
    for (const auto &value : values)
      bytes.append(reinterpret_cast<const char *>(&value), std::min(size, sizeof value));
  };
  append(tensor.float_data());
  append(tensor.double_data());
  append(tensor.int32_data());
  append(tensor.int64_data());
  append(tensor.uint64_data());
  return bytes;
}

uint64_t getByteSize(const Tensor &tensor) {
  std::optional<int64_t> count = elementCount(tensor.shape);
  if (!count)
    refuse("tensor '{}' has the impossible shape {}", tensor.name, formatShape(tensor.shape));
  return (*count * DataType::of(tensor.dataType).bits + 7) / 8;
}

ValueInfo convertValueInfo(const proto::ValueInfoProto &value) {
  const auto &type = value.type().tensor_type();
  ValueInfo info{value.name(), type.elem_type(), std::nullopt};
  if (!type.has_shape())
    return info;
  info.shape.emplace();
  for (const auto &dim : type.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      info.shape->emplace_back(dim.dim_value());
    else
      info.shape->emplace_back(dim.dim_param() == "?" ? "" : dim.dim_param());
  }
  return info;
}

class Reader {
public:
  Model readModel(const fs::path &modelPath) {
    path = modelPath;
    file = std::make_shared<MappedFile>(path);
    proto::ModelProto model;
    if (!parse(model) || !model.has_graph() || !model.has_ir_version())
      refuseNonModel(path, asText(file->bytes()));
    Model result{getOpset(model.opset_import()), convert(model.graph()), {}};
    for (const proto::FunctionProto &function : model.functions())
      result.functions.push_back(convert(function));
    return result;
  }

  Function readFunction(std::string_view bytes) {
    proto::FunctionProto function;
    if (!function.ParseFromString(std::string(bytes)))
      refuse("the definition of a function is corrupt");
    return convert(function);
  }

private:
  /// Parses all but the initializers' raw data, which protobuf would copy.
  bool parse(proto::ModelProto &model) {
    auto parseInitializer = [&](std::string_view bytes) {
      proto::TensorProto *tensor = model.mutable_graph()->add_initializer();
      return parseExcept(bytes, *tensor, proto::TensorProto::kRawDataFieldNumber,
                         [&](std::string_view raw) {
                           rawData[tensor] = raw;
                           return true;
                         });
    };
    auto parseGraph = [&](std::string_view bytes) {
      return parseExcept(bytes, *model.mutable_graph(), proto::GraphProto::kInitializerFieldNumber,
                         parseInitializer);
    };
    return parseExcept(asText(file->bytes()), model, proto::ModelProto::kGraphFieldNumber,
                       parseGraph);
  }

  Graph convert(const proto::GraphProto &graph) {
    if (graph.sparse_initializer_size() != 0)
      refuse("tensor '{}' is sparse, which is not supported",
             graph.sparse_initializer(0).values().name());
    Graph result;
    std::ranges::transform(graph.input(), std::back_inserter(result.inputs), convertValueInfo);
    std::ranges::transform(graph.output(), std::back_inserter(result.outputs), convertValueInfo);
    for (const proto::TensorProto &tensor : graph.initializer())
      result.initializers.push_back(convert(tensor));
    for (const proto::NodeProto &node : graph.node())
      result.nodes.push_back(convert(node));
    sortNodes(result);
    return result;
  }

  Function convert(const proto::FunctionProto &function) {
    Function result{.name = function.name(),
                    .domain = getDomain(function.domain()),
                    .overload = function.overload(),
                    .attributes = {function.attribute().begin(), function.attribute().end()},
                    .opset = getOpset(function.opset_import())};
    for (const std::string &name : function.input())
      result.body.inputs.push_back({name});
    for (const std::string &name : function.output())
      result.body.outputs.push_back({name});
    for (const proto::NodeProto &node : function.node())
      result.body.nodes.push_back(convert(node));
    sortNodes(result.body);
    for (const proto::AttributeProto &attribute : function.attribute_proto()) {
      result.attributes.push_back(attribute.name());
      result.defaults[attribute.name()] = convert(attribute);
    }
    return result;
  }

  Node convert(const proto::NodeProto &node) {
    Node result{.name = node.name(),
                .opType = node.op_type(),
                .domain = getDomain(node.domain()),
                .overload = node.overload(),
                .inputs = {node.input().begin(), node.input().end()},
                .outputs = {node.output().begin(), node.output().end()}};
    if (result.name.empty())
      result.name = node.op_type() + (result.outputs.empty() ? "" : "_" + result.outputs.front());
    for (const proto::AttributeProto &attribute : node.attribute())
      if (!result.attributes.emplace(attribute.name(), convert(attribute)).second)
        refuse("node '{}' has more than one attribute '{}'", result.name, attribute.name());
    return result;
  }

  Attribute convert(const proto::AttributeProto &attribute) {
    if (!attribute.ref_attr_name().empty())
      return AttributeReference{attribute.ref_attr_name()};
    switch (attribute.type()) {
    case proto::AttributeProto::INT:
      return attribute.i();
    case proto::AttributeProto::FLOAT:
      return double{attribute.f()};
    case proto::AttributeProto::STRING:
      return attribute.s();
    case proto::AttributeProto::INTS:
      return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case proto::AttributeProto::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    case proto::AttributeProto::STRINGS:
      return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
    case proto::AttributeProto::TENSOR:
      return convert(attribute.t());
    case proto::AttributeProto::GRAPH:
      return std::make_shared<const Graph>(convert(attribute.g()));
    default:
      return {};
    }
  }

  Tensor convert(const proto::TensorProto &tensor) {
    Tensor result{tensor.name(), tensor.data_type(), {tensor.dims().begin(), tensor.dims().end()}};
    uint64_t size = getByteSize(result);
    // A type with no size is refused by the node that uses it.
    if (DataType::of(result.dataType).bits == 0)
      return result;
    if (tensor.data_location() == proto::TensorProto::EXTERNAL) {
      mapExternalData(tensor, size, result);
    } else if (auto raw = rawData.find(&tensor); raw != rawData.end()) {
      result.bytes = raw->second;
      result.owner = file;
    } else {
      auto copy = std::make_shared<const std::string>(
          tensor.has_raw_data() ? tensor.raw_data() : packTypedValues(tensor));
      result.bytes = *copy;
      result.owner = copy;
    }
    if (result.bytes.size() != size)
      refuse("tensor '{}' of shape {} needs {} bytes, but has {}", result.name,
             formatShape(result.shape), size, result.bytes.size());
    return result;
  }

  void mapExternalData(const proto::TensorProto &tensor, uint64_t size, Tensor &result) {
    std::map<std::string, std::string> entries;
    for (const proto::StringStringEntryProto &entry : tensor.external_data())
      entries[entry.key()] = entry.value();
    auto getNumber = [&](const char *key, uint64_t number) {
      const std::string &text = entries[key];
      auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      if (!text.empty() && (error != std::errc() || *end != '\0'))
        refuse("tensor '{}' has the invalid external-data {} '{}'", tensor.name(), key, text);
      return number;
    };
    uint64_t offset = getNumber("offset", 0), length = getNumber("length", size);
    const std::string &location = entries["location"];
    std::shared_ptr<MappedFile> data = openExternalFile(tensor.name(), location);
    std::string_view bytes = asText(data->bytes());
    if (offset > bytes.size() || length > bytes.size() - offset)
      refuse("tensor '{}' needs {} bytes at offset {} of {}, which has only {} bytes",
             tensor.name(), length, offset, location, bytes.size());
    result.bytes = bytes.substr(offset, length);
    result.owner = data;
  }

  /// Checks the path as written, without following links, so that a model hub's cache links work.
  std::shared_ptr<MappedFile> openExternalFile(const std::string &tensor,
                                               const std::string &location) {
    fs::path relative = fs::path(location).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
        location.find('\0') != std::string::npos)
      refuse("tensor '{}' has its data at '{}', which is not inside the model's folder", tensor,
             location);
    std::shared_ptr<MappedFile> &data = externalFiles[relative];
    if (data)
      return data;
    watchFile(path.parent_path() / relative);
    try {
      data = std::make_shared<MappedFile>(path.parent_path() / relative);
    } catch (const Error &error) {
      refuse("tensor '{}': {}", tensor, error.what());
    }
    return data;
  }

  fs::path path;
  std::shared_ptr<MappedFile> file;
  std::map<const proto::TensorProto *, std::string_view> rawData;
  std::map<fs::path, std::shared_ptr<MappedFile>> externalFiles;
};

} // namespace

DataType DataType::of(int64_t code) {
  static constexpr DataType types[] = {
      {"undefined", 0},      {"float", 32},       {"uint8", 8},          {"int8", 8},
      {"uint16", 16},        {"int16", 16},       {"int32", 32},         {"int64", 64},
      {"string", 0},         {"bool", 8},         {"float16", 16},       {"double", 64},
      {"uint32", 32},        {"uint64", 64},      {"complex64", 64},     {"complex128", 128},
      {"bfloat16", 16},      {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
      {"float8e5m2fnuz", 8}, {"uint4", 4},        {"int4", 4},           {"float4e2m1", 4},
      {"float8e8m0", 8},     {"uint2", 2},        {"int2", 2},           {"float6e2m3", 0},
      {"float6e3m2", 0}};
  return code >= 0 && code < std::ssize(types) ? types[code] : DataType{"unknown", 0};
}

Model readModel(const fs::path &path) { return Reader().readModel(path); }

Function readFunction(std::string_view bytes) { return Reader().readFunction(bytes); }

} // namespace warpsmith::onnx
