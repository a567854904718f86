// The manifest's JSON form. Each struct lists its members once, in `members`, for both directions.

#include "runtime/Json.h"
#include "runtime/Manifest.h"
#include "support/Error.h"

#include <algorithm>

namespace warpsmith::runtime {
namespace {

using Names = std::vector<std::string_view>;

// In the order of the enumerators or alternatives.
Names namesOf(ExprOp) {
  return {"const",        "symbol", "sm_count", "input_stride", "output_stride",
          "shares_input", "seed",   "add",      "mul",          "floordiv",
          "min",          "max",    "eq",       "le",           "and"};
}
Names namesOf(Constraint::Relation) { return {"eq", "le", "multiple_of"}; }
Names namesOf(BufferKind) { return {"input", "output", "weight", "workspace", "fault", "area"}; }
Names namesOf(const Argument &) { return {"scalar", "pointer", "tensor_map"}; }
Names namesOf(const Step &) { return {"launch", "clear"}; }
Names namesOf(const Control &) { return {"read", "loop"}; }
Names namesOf(ElementType) {
  Names names;
  for (int i = 0; i < elementTypeCount; ++i)
    names.push_back(nameOf(static_cast<ElementType>(i)));
  return names;
}

template <typename T>
concept NamedEnum = std::is_enum_v<T> && !std::is_same_v<T, ExprId>;

/// Matches `Struct` and `const Struct`.
template <typename T, typename Struct>
concept Is = std::is_same_v<std::remove_const_t<T>, Struct>;

void members(Is<Symbol> auto &symbol, auto &&member) {
  member("name", symbol.name);
  member("min", symbol.min);
  member("max", symbol.max);
  member("set_by", symbol.setBy);
}

void members(Is<Constraint> auto &constraint, auto &&member) {
  member("relation", constraint.relation);
  member("lhs", constraint.lhs);
  member("rhs", constraint.rhs);
  member("message", constraint.message);
}

void members(Is<Tensor> auto &tensor, auto &&member) {
  member("name", tensor.name);
  member("type", tensor.type);
  member("shape", tensor.shape);
  member("strides", tensor.strides);
  member("alignment", tensor.alignment);
  member("may_share_input", tensor.mayShareInput);
  member("greatest_value", tensor.greatestValue);
}

void members(Is<Weight> auto &weight, auto &&member) {
  member("name", weight.name);
  member("type", weight.type);
  member("shape", weight.shape);
  member("crc32c", weight.crc32c);
}

void members(Is<KernelResources> auto &resources, auto &&member) {
  member("registers", resources.registers);
  member("spill_stores", resources.spillStores);
  member("spill_loads", resources.spillLoads);
  member("stack", resources.stack);
  member("static_shared", resources.staticShared);
  member("remarks", resources.remarks);
}

void members(Is<Loser> auto &loser, auto &&member) {
  member("candidate", loser.candidate);
  member("reason", loser.reason);
}

void members(Is<Explanation> auto &explanation, auto &&member) {
  member("bucket", explanation.bucket);
  member("reason", explanation.reason);
  member("budget", explanation.budget);
  member("notes", explanation.notes);
  member("losers", explanation.losers);
}

void members(Is<Kernel> auto &kernel, auto &&member) {
  member("name", kernel.name);
  member("op_kind", kernel.opKind);
  member("candidate", kernel.candidate);
  member("tier", kernel.tier);
  member("mma", kernel.mma);
  member("block_size", kernel.blockSize);
  member("dynamic_shared", kernel.dynamicShared);
  member("cluster_size", kernel.clusterSize);
  member("resources", kernel.resources);
  member("cubin_sha256", kernel.cubinSha256);
  member("ptx_sha256", kernel.ptxSha256);
  member("explanation", kernel.explanation);
}

void members(Is<Pointer> auto &pointer, auto &&member) {
  member("buffer", pointer.buffer);
  member("index", pointer.index);
  member("offset", pointer.offset);
}

void members(Is<Scalar> auto &scalar, auto &&member) {
  member("type", scalar.type);
  member("value", scalar.value);
}

void members(Is<TensorMap::Window> auto &window, auto &&member) {
  member("lower", window.lower);
  member("upper", window.upper);
  member("stride", window.stride);
}

void members(Is<TensorMap> auto &map, auto &&member) {
  member("base", map.base);
  member("type", map.type);
  member("extents", map.extents);
  member("byte_strides", map.byteStrides);
  member("box", map.box);
  member("swizzle", map.swizzleBytes);
  member("l2_promotion", map.l2PromotionBytes);
  member("windows", map.windows);
}

void members(Is<Launch> auto &launch, auto &&member) {
  member("kernel", launch.kernel);
  member("grid", launch.grid);
  member("dependent", launch.dependent);
  member("arguments", launch.arguments);
}

void members(Is<Clear> auto &clear, auto &&member) {
  member("start", clear.start);
  member("bytes", clear.bytes);
}

void members(Is<Variant> auto &variant, auto &&member) {
  member("guard", variant.guard);
  member("steps", variant.steps);
}

void members(Is<Copy> auto &copy, auto &&member) {
  member("to", copy.to);
  member("from", copy.from);
  member("bytes", copy.bytes);
}

void members(Is<Read> auto &read, auto &&member) {
  member("symbol", read.symbol);
  member("source", read.source);
  member("constraints", read.constraints);
}

void members(Is<Loop> auto &loop, auto &&member) {
  member("symbol", loop.symbol);
  member("length", loop.length);
  member("count", loop.count);
  member("condition", loop.condition);
  member("before", loop.before);
  member("after_each", loop.afterEach);
  member("after", loop.after);
  member("body_constraints", loop.bodyConstraints);
  member("constraints", loop.constraints);
}

void members(Is<Fusion> auto &fusion, auto &&member) {
  member("holds", fusion.holds);
  member("boundaries", fusion.boundaries);
}

void members(Is<Operation> auto &operation, auto &&member) {
  member("name", operation.name);
  member("source_nodes", operation.sourceNodes);
  member("variants", operation.variants);
  member("flops", operation.flops);
  member("bytes", operation.bytes);
  member("fusion", operation.fusion);
  member("control", operation.control);
}

void members(Is<Check> auto &check, auto &&member) {
  member("before", check.before);
  member("after", check.after);
  member("is_float", check.isFloat);
}

void members(Is<TargetPlan> auto &plan, auto &&member) {
  member("target", plan.target);
  member("kernels", plan.kernels);
  member("workspace_bytes", plan.workspaceBytes);
  member("operations", plan.operations);
  member("checks", plan.checks);
  member("areas", plan.areas);
}

void members(Is<Manifest> auto &manifest, auto &&member) {
  member("producer", manifest.producer);
  member("ptxas_version", manifest.ptxasVersion);
  member("symbols", manifest.symbols);
  member("inputs", manifest.inputs);
  member("outputs", manifest.outputs);
  member("folded_inputs", manifest.foldedInputs);
  member("constraints", manifest.constraints);
  member("weights", manifest.weights);
  member("expressions", manifest.exprs);
  member("targets", manifest.targets);
}

template <typename T>
concept Record = requires(T &value) { members(value, [](std::string_view, auto &) {}); };

template <typename T>
constexpr bool isOptional = false;
template <typename T>
constexpr bool isOptional<std::optional<T>> = true;

constexpr std::string_view formatName = "warpsmith-bundle";

/// The lists that earlier releases did not write.
bool mayBeAbsent(std::string_view key) {
  return key == "areas" || key == "checks" || key == "folded_inputs" || key == "windows";
}

size_t operandCount(ExprOp op) {
  if (op == ExprOp::SmCount || op == ExprOp::Seed)
    return 0;
  return op == ExprOp::Constant || op == ExprOp::Symbol || op == ExprOp::SharesInput ? 1 : 2;
}

/// A struct, so that its overloads can call each other in any order.
struct Printer {
  static std::string print(bool value) { return value ? "true" : "false"; }
  static std::string print(int64_t value) { return std::to_string(value); }
  static std::string print(uint32_t value) { return std::to_string(value); }
  static std::string print(ExprId id) { return print(static_cast<uint32_t>(id)); }
  static std::string print(const std::string &text) { return jsonString(text); }
  static std::string print(NamedEnum auto value) {
    return jsonString(namesOf(value)[static_cast<size_t>(value)]);
  }
  template <typename T>
  static std::string print(const std::optional<T> &value) {
    return value ? print(*value) : "";
  }
  static std::string print(const ExprTable &table) { return print(table.all()); }

  static std::string print(const Expr &expr) {
    std::string parts[] = {print(expr.op), print(expr.a), print(expr.b)};
    return jsonArray(std::span(parts).first(1 + operandCount(expr.op)));
  }

  static std::string print(const std::ranges::range auto &range) {
    std::vector<std::string> elements;
    for (const auto &element : range)
      elements.push_back(print(element));
    return jsonArray(elements);
  }

  static std::string print(const Record auto &record, std::vector<std::string> printed = {}) {
    members(record, [&](std::string_view key, const auto &value) {
      if (std::string text = print(value); !text.empty())
        printed.push_back(jsonMember(key, text));
    });
    return jsonObject(printed);
  }

  template <typename... Records>
  static std::string print(const std::variant<Records...> &value) {
    std::string kind = jsonMember("kind", jsonString(namesOf(value)[value.index()]));
    return std::visit([&](const auto &record) { return print(record, {kind}); }, value);
  }
};

/// Prints one operation at a time, since those of a deep model take a hundred megabytes.
struct Writer {
  static void write(const auto &value, const TextSink &sink) { sink(Printer::print(value)); }

  template <typename T>
    requires Is<T, TargetPlan> || Is<T, Operation>
  static void write(const std::vector<T> &elements, const TextSink &sink) {
    if (elements.empty())
      return sink(jsonArray({}));
    JsonLines array('[', sink);
    for (const T &element : elements)
      write(element, array.next());
    array.close(']');
  }

  static void write(const TargetPlan &plan, const TextSink &sink) {
    writeMembers(plan, JsonLines('{', sink));
  }

  static void writeMembers(const Record auto &record, JsonLines object) {
    members(record, [&](std::string_view key, const auto &value) {
      TextSink member = object.next();
      member(jsonMember(key, ""));
      write(value, member);
    });
    object.close('}');
  }
};

struct Reader {
  static size_t choose(const JsonValue &json, const Names &names) {
    auto found = std::ranges::find(names, json.string());
    if (found == names.end())
      json.reject(fmt::format("is '{}', which this release does not know", json.string()));
    return found - names.begin();
  }

  static void read(const JsonValue &json, bool &value) { value = json.boolean(); }
  static void read(const JsonValue &json, int64_t &value) { value = json.integer(); }
  static void read(const JsonValue &json, std::string &value) { value = json.string(); }
  template <typename T>
  static void read(const JsonValue &json, std::optional<T> &value) {
    read(json, value.emplace());
  }

  static void read(const JsonValue &json, uint32_t &value) {
    value = json.integer();
    if (value != json.integer())
      json.reject("must be an unsigned 32-bit integer");
  }

  static void read(const JsonValue &json, ExprId &id) {
    uint32_t index;
    read(json, index);
    id = static_cast<ExprId>(index);
  }

  template <NamedEnum T>
  static void read(const JsonValue &json, T &value) {
    value = static_cast<T>(choose(json, namesOf(T{})));
  }

  static void read(const JsonValue &json, Expr &expr) {
    std::vector<JsonValue> parts = json.elements();
    if (!parts.empty())
      read(parts[0], expr.op);
    if (parts.size() != 1 + operandCount(expr.op))
      json.reject("has the wrong number of operands");
    expr.a = parts.size() > 1 ? parts[1].integer() : 0;
    expr.b = parts.size() > 2 ? parts[2].integer() : 0;
  }

  static void read(const JsonValue &json, ExprTable &table) {
    std::vector<Expr> exprs;
    read(json, exprs);
    if (exprs.size() < 2 || exprs[0] != table[ExprId::Zero] || exprs[1] != table[ExprId::One])
      json.reject("must start with the constants 0 and 1");
    for (const Expr &expr : std::span(exprs).subspan(2))
      table.append(expr);
  }

  template <typename T>
  static void read(const JsonValue &json, std::vector<T> &values) {
    for (const JsonValue &element : json.elements())
      read(element, values.emplace_back());
  }

  static void read(const JsonValue &json, std::array<ExprId, 3> &grid) {
    std::vector<ExprId> extents;
    read(json, extents);
    if (extents.size() != grid.size())
      json.reject("must have three extents");
    std::ranges::copy(extents, grid.begin());
  }

  static void read(const JsonValue &json, Record auto &record) {
    members(record, [&]<typename T>(std::string_view key, T &value) {
      if (json.has(key) || !(isOptional<T> || mayBeAbsent(key)))
        read(json[key], value);
    });
  }

  template <typename... Records>
  static void read(const JsonValue &json, std::variant<Records...> &value) {
    const std::variant<Records...> blanks[] = {Records{}...};
    value = blanks[choose(json["kind"], namesOf(value))];
    std::visit([&](auto &record) { read(json, record); }, value);
  }
};

} // namespace

Manifest parseManifest(std::string_view text) {
  JsonValue json = JsonValue::parse(text);
  if (!json.has("format") || json["format"].string() != formatName)
    refuse("it is not the manifest of a Warpsmith bundle");
  if (int64_t version = json["version"].integer();
      version < Manifest::oldestFormatVersion || version > Manifest::formatVersion)
    refuse("it has format version {}, and this release reads versions {} to {}", version,
           Manifest::oldestFormatVersion, Manifest::formatVersion);
  Manifest manifest;
  Reader::read(json, manifest);
  validateManifest(manifest);
  return manifest;
}

void printManifest(const Manifest &manifest, const TextSink &sink) {
  JsonLines object('{', sink);
  object.next()(jsonMember("format", jsonString(formatName)));
  object.next()(jsonMember("version", std::to_string(Manifest::formatVersion)));
  Writer::writeMembers(manifest, std::move(object));
  sink("\n");
}

std::string printManifest(const Manifest &manifest) {
  std::string text;
  printManifest(manifest, [&](std::string_view piece) { text += piece; });
  return text;
}

bool isManifest(std::string_view text) {
  // Match the whole member, since another program's manifest may mention the format's name.
  std::string start;
  std::ranges::remove_copy_if(text.substr(0, 1 << 16), std::back_inserter(start),
                              [](unsigned char c) { return std::isspace(c); });
  return start.find(fmt::format(R"("format":"{}")", formatName)) != std::string::npos;
}

} // namespace warpsmith::runtime
