#include "compiler/description/Description.h"

#include "support/Error.h"
#include "support/Text.h"

#include <fmt/ranges.h>

namespace warpsmith::description {

using runtime::JsonValue;
using Keys = std::initializer_list<std::string_view>;

static constexpr size_t mostAxes = 8, mostTensors = 64, mostDims = 64;
static constexpr int64_t mostParameterBytes = 32764;

/// A misspelt key would otherwise leave a default in force.
static void allowOnly(const JsonValue &object, Keys known) {
  for (const std::string &key : object.keys())
    if (!std::ranges::count(known, key))
      object.reject(
          fmt::format("has the unknown key '{}'; it may have {}", key, fmt::join(known, ", ")));
}

static std::vector<JsonValue> readList(const JsonValue &list, size_t most) {
  std::vector<JsonValue> elements = list.elements();
  if (elements.empty() || elements.size() > most)
    list.reject(fmt::format("must have 1 to {} elements", most));
  return elements;
}

static Quantity readQuantity(const JsonValue &value) {
  std::string text = value.scalarText();
  try {
    return {Expression::parse(text), value};
  } catch (const Error &complaint) {
    value.reject(complaint.what());
  }
}

static std::vector<Quantity> readQuantities(const JsonValue &list, size_t most) {
  std::vector<Quantity> quantities;
  for (const JsonValue &element : readList(list, most))
    quantities.push_back(readQuantity(element));
  return quantities;
}

static std::string readName(const JsonValue &value) {
  if (!isIdentifier(value.string()))
    value.reject("must be letters, digits and underscores, and not start with a digit");
  return value.string();
}

static ElementType readType(const JsonValue &value) {
  std::optional<ElementType> type = parseElementType(value.string());
  if (!type || bitWidth(*type) == 4)
    value.reject(fmt::format("is '{}', which is no type such as f16, f32 or i32", value.string()));
  return *type;
}

static Description::Tensor readTensor(const JsonValue &object) {
  constexpr std::string_view roles[] = {"input", "output", "scratch"};
  allowOnly(object, {"name", "role", "type", "shape", "strides"});
  const std::string_view *role = std::ranges::find(roles, object["role"].string());
  if (role == std::end(roles))
    object["role"].reject("must be input, output or scratch");
  Description::Tensor tensor{readName(object["name"]), Role(role - roles), readType(object["type"]),
                             readQuantities(object["shape"], mostAxes)};
  if (object.has("strides")) {
    tensor.strides = readQuantities(object["strides"], mostAxes);
    if (tensor.strides.size() != tensor.shape.size())
      object["strides"].reject("must be as many as the axes of the shape");
  }
  return tensor;
}

static std::optional<size_t> findTensor(const Description &description, const std::string &name) {
  auto found = std::ranges::find(description.tensors, name, &Description::Tensor::name);
  if (found == description.tensors.end())
    return std::nullopt;
  return found - description.tensors.begin();
}

static Description::Field readField(const JsonValue &object, const Description &description) {
  Description::Field field{object, object.has("name") ? readName(object["name"]) : ""};
  JsonValue value = object["value"];
  if (object["type"].string() != "pointer") {
    field.type = readType(object["type"]);
    field.value = readQuantity(value);
  } else if (!value.isNull()) {
    field.tensor = findTensor(description, value.string());
    if (!field.tensor)
      value.reject(fmt::format("is '{}', which is none of the tensors", value.string()));
  }
  return field;
}

static Description::Parameter readParameter(const JsonValue &object,
                                            const Description &description) {
  if (!object.has("fields")) {
    allowOnly(object, {"name", "type", "value"});
    return {.fields = {readField(object, description)}};
  }
  allowOnly(object, {"fields"});
  Description::Parameter structure{.isStructure = true};
  std::vector<bool> isTaken(mostParameterBytes);
  for (const JsonValue &member : object["fields"].elements()) {
    allowOnly(member, {"name", "offset", "type", "value"});
    Description::Field &field = structure.fields.emplace_back(readField(member, description));
    field.offset = member["offset"].integer();
    int64_t size = byteSize(field.type, 1);
    if (field.offset < 0 || field.offset > mostParameterBytes - size || field.offset % size != 0)
      member["offset"].reject(
          fmt::format("must be a multiple of {}, from 0 to {}", size, mostParameterBytes - size));
    for (int64_t byte = field.offset; byte < field.offset + size; ++byte) {
      if (isTaken[byte])
        member.reject("overlaps an earlier field");
      isTaken[byte] = true;
    }
  }
  return structure;
}

Description Description::parse(std::string_view text) {
  JsonValue root = JsonValue::parse(text);
  allowOnly(root, {"entry", "dims", "grid", "block", "shared_bytes", "tensors", "parameters",
                   "replaces", "multiples"});
  Description description{.entry = root.has("entry") ? root["entry"].string() : "",
                          .grid = readQuantities(root["grid"], 3),
                          .block = readQuantities(root["block"], 3),
                          .replaces = root.has("replaces") ? root["replaces"].string() : ""};
  if (root.has("shared_bytes"))
    description.sharedBytes = readQuantity(root["shared_bytes"]);
  if (root.has("dims"))
    for (const std::string &name : root["dims"].keys())
      description.dims.emplace(name, readQuantity(root["dims"][name]));
  if (description.dims.size() > mostDims)
    root["dims"].reject(fmt::format("may have at most {} members", mostDims));
  if (root.has("multiples")) {
    allowOnly(root["multiples"], {"m", "n", "k"});
    for (const std::string &name : root["multiples"].keys())
      description.multiples[name] = root["multiples"][name].integer();
  }
  for (const JsonValue &object : readList(root["tensors"], mostTensors)) {
    Tensor tensor = readTensor(object);
    if (findTensor(description, tensor.name))
      object["name"].reject(fmt::format("is '{}', like that of an earlier tensor", tensor.name));
    description.tensors.push_back(std::move(tensor));
  }
  for (const JsonValue &object : root["parameters"].elements())
    description.parameters.push_back(readParameter(object, description));
  return description;
}

} // namespace warpsmith::description
