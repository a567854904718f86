#include "compiler/spills/Outline.h"

#include "support/Crc32c.h"
#include "support/Sha256.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <utility>

namespace warpsmith::spills {

using namespace runtime;

namespace {

class Outliner {
public:
  Outliner(const Manifest &manifest, std::map<PartName, Part> &parts);

  void addInterface();
  void addWeights(std::span<const std::span<const std::byte>> data);
  void addPlan(const TargetPlan &plan);

private:
  /// Parts with the same name are told apart by their order.
  Part &add(PartName name);
  void addTensor(std::string_view role, const Tensor &tensor, size_t position);
  void addStep(Part &operation, const std::string &prefix, const TargetPlan &plan,
               const Step &step);
  void addControl(Part &operation, const Control &control) const;

  const std::string &print(ExprId id) const { return exprs[size_t(id)]; }
  std::string print(std::span<const ExprId> ids) const;
  std::string print(const Scalar &scalar) const;
  std::string print(const Pointer &pointer) const;
  std::string print(const TensorMap &map) const;

  const Manifest &manifest;
  std::map<PartName, Part> &parts;
  std::map<PartName, int> uses;
  std::vector<std::string> exprs;
};

} // namespace

Outliner::Outliner(const Manifest &manifest, std::map<PartName, Part> &parts)
    : manifest(manifest), parts(parts) {
  constexpr size_t digits = 12;
  for (const Expr &expr : manifest.exprs.all()) {
    std::string text = printExpr(manifest, ExprId(exprs.size()));
    // A long expression is printed in part, so a digest of its operands stands for the rest.
    if (expr.isBinary() && contains(text, "..."))
      text += " #" +
              sha256(fmt::format("{}\n{}\n{}", int(expr.op), print(expr.lhs()), print(expr.rhs())))
                  .substr(0, digits);
    exprs.push_back(std::move(text));
  }
}

Part &Outliner::add(PartName name) {
  if (int count = ++uses[name]; count > 1)
    name.name += fmt::format(" ({})", count);
  return parts[name];
}

std::string Outliner::print(std::span<const ExprId> ids) const {
  std::vector<std::string_view> texts;
  for (ExprId id : ids)
    texts.push_back(print(id));
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

std::string Outliner::print(const Scalar &scalar) const {
  return fmt::format("{} {}", nameOf(scalar.type), print(scalar.value));
}

std::string Outliner::print(const Pointer &pointer) const {
  auto buffer = [&]() -> std::string {
    switch (pointer.buffer) {
    case BufferKind::Input:
      return "input " + manifest.inputs[pointer.index].name;
    case BufferKind::Output:
      return "output " + manifest.outputs[pointer.index].name;
    case BufferKind::Weight:
      return "weight " + manifest.weights[pointer.index].name;
    case BufferKind::Area:
      return fmt::format("area {}", pointer.index);
    case BufferKind::Workspace:
      return "workspace";
    case BufferKind::Fault:
      return "fault record";
    }
    return "";
  };
  return pointer.offset == ExprId::Zero ? buffer() : buffer() + " + " + print(pointer.offset);
}

std::string Outliner::print(const TensorMap &map) const {
  std::string text =
      fmt::format("tensor map of {}, {}{}, byte strides {}, box {}, swizzle {}, L2 promotion {}",
                  print(map.base), nameOf(map.type), print(map.extents), print(map.byteStrides),
                  map.box, map.swizzleBytes, map.l2PromotionBytes);
  for (const TensorMap::Window &window : map.windows)
    text += fmt::format(", window with corners {} and stride {}",
                        print(std::array{window.lower, window.upper}), window.stride);
  return text;
}

void Outliner::addTensor(std::string_view role, const Tensor &tensor, size_t position) {
  Part &part = add({Section::Interface, "", fmt::format("{} {}", role, tensor.name)});
  part.fields = {{"position", std::to_string(position)},
                 {"type", std::string(nameOf(tensor.type))},
                 {"shape", print(tensor.shape)},
                 {"strides", tensor.strides.empty() ? "dense" : print(tensor.strides)},
                 {"alignment", std::to_string(tensor.alignment)}};
  if (tensor.mayShareInput)
    part.fields.emplace_back("may share", manifest.inputs[*tensor.mayShareInput].name);
  if (tensor.greatestValue)
    part.fields.emplace_back("greatest value", print(*tensor.greatestValue));
}

void Outliner::addInterface() {
  // In the order of `Constraint::Relation`.
  constexpr std::string_view relations[] = {"==", "<=", "is a multiple of"};
  for (const Symbol &symbol : manifest.symbols)
    add({Section::Interface, "", "symbol " + symbol.name})
        .fields.emplace_back("range", fmt::format("{}..{}", symbol.min, symbol.max));
  for (const Constraint &each : manifest.constraints)
    add({Section::Interface, "",
         fmt::format("constraint {} {} {}", print(each.lhs), relations[int(each.relation)],
                     print(each.rhs))});
  for (auto [role, tensors] : {std::pair("input", &manifest.inputs), {"output", &manifest.outputs}})
    for (size_t position = 0; const Tensor &tensor : *tensors)
      addTensor(role, tensor, position++);
  for (const std::string &name : manifest.foldedInputs)
    add({Section::Interface, "", "folded input " + name});
}

static PartName nameOfPart(const Weight &weight) {
  return {Section::Weights, "", "weight " + weight.name};
}

void Outliner::addWeights(std::span<const std::span<const std::byte>> data) {
  // A model has no checksums until its bundle is written, and a bundle of version 1 has none.
  std::vector<uint32_t> checksums = crc32c(data, /*releasesPages=*/true);
  for (size_t i = 0; const Weight &weight : manifest.weights)
    add(nameOfPart(weight)).fields = {{"type", std::string(nameOf(weight.type))},
                                      {"shape", fmt::format("{}", weight.shape)},
                                      {"checksum", fmt::format("{:08x}", checksums[i++])}};
}

void Outliner::addStep(Part &operation, const std::string &prefix, const TargetPlan &plan,
                       const Step &step) {
  auto field = [&](const std::string &name, std::string value) {
    operation.fields.emplace_back(prefix + name, std::move(value));
  };
  if (const auto *clear = std::get_if<Clear>(&step))
    return field("clear", fmt::format("{} bytes at {}", print(clear->bytes), print(clear->start)));
  const auto &launch = std::get<Launch>(step);
  const Kernel &kernel = plan.kernels[launch.kernel];
  operation.kernels.emplace(plan.target, kernel.name);
  field("kernel", kernel.name);
  field("grid", print(launch.grid));
  field("cluster", std::to_string(kernel.clusterSize));
  field("dependent", launch.dependent ? "yes" : "no");
  for (size_t number = 1; const Argument &argument : launch.arguments) {
    field(fmt::format("argument {}", number++),
          std::visit([&](const auto &each) { return print(each); }, argument));
    const auto *map = std::get_if<TensorMap>(&argument);
    const Pointer *pointer = map ? &map->base : std::get_if<Pointer>(&argument);
    if (pointer && pointer->buffer == BufferKind::Weight)
      parts[nameOfPart(manifest.weights[pointer->index])].kernels.emplace(plan.target, kernel.name);
  }
}

void Outliner::addControl(Part &operation, const Control &control) const {
  operation.fields.emplace_back("sets", manifest.symbols[symbolOf(control)].name);
  auto addAll = [&](std::string_view name, const auto &list, auto describe) {
    for (size_t number = 0; const auto &each : list)
      operation.fields.emplace_back(fmt::format("{} {}", name, ++number), describe(each));
  };
  auto constraint = [&](const Constraint &each) {
    return fmt::format("{} for {}", each.message, print(std::array{each.lhs, each.rhs}));
  };
  auto copy = [&](const Copy &each) {
    return fmt::format("{} bytes from {} to {}", print(each.bytes), print(each.from),
                       print(each.to));
  };
  std::visit([&](const auto &each) { addAll("constraint", each.constraints, constraint); },
             control);
  if (const auto *read = std::get_if<Read>(&control)) {
    operation.fields.emplace_back("source", print(read->source));
    return;
  }
  const auto &loop = std::get<Loop>(control);
  operation.fields.emplace_back("length", std::to_string(loop.length));
  operation.fields.emplace_back("count", print(loop.count));
  operation.fields.emplace_back("condition", loop.condition ? print(*loop.condition) : "none");
  addAll("constraint of a round", loop.bodyConstraints, constraint);
  addAll("copy before", loop.before, copy);
  addAll("copy in a round", loop.afterEach, copy);
  addAll("copy after", loop.after, copy);
}

void Outliner::addPlan(const TargetPlan &plan) {
  for (size_t number = 0; ExprId bytes : plan.areas)
    add({Section::Plan, plan.target, fmt::format("area {}", number++)}).fields = {
        {"bytes", print(bytes)}};
  add({Section::Plan, plan.target, "workspace"})
      .fields.emplace_back("bytes", print(plan.workspaceBytes));
  for (size_t number = 1; const Check &check : plan.checks)
    add({Section::Plan, plan.target, fmt::format("check {}", number++)}).fields = {
        {"fault", check.before + (check.isFloat ? "FLOAT" : "INTEGER") + check.after}};
  // Record each operation's predecessor. An index would change for all that follow a new one.
  std::string_view previous = "the start";
  for (const Operation &operation : plan.operations) {
    Part &part = add({Section::Plan, plan.target, "operation " + operation.name});
    part.fields.emplace_back("follows", std::exchange(previous, operation.name));
    if (operation.control)
      addControl(part, *operation.control);
    for (size_t v = 0; const Variant &variant : operation.variants) {
      std::string prefix = fmt::format("variant {} ", ++v);
      part.fields.emplace_back(prefix + "guard", print(variant.guard));
      for (size_t s = 0; const Step &step : variant.steps)
        addStep(part, fmt::format("{}step {} ", prefix, ++s), plan, step);
    }
  }
}

Outline::Outline(std::filesystem::path path, const Manifest &manifest,
                 std::span<const std::span<const std::byte>> weights)
    : path(std::move(path)) {
  Outliner outliner(manifest, parts);
  outliner.addInterface();
  outliner.addWeights(weights);
  for (const TargetPlan &plan : manifest.targets)
    outliner.addPlan(plan);
}

} // namespace warpsmith::spills
