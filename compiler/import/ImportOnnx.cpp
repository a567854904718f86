// Walks an ONNX graph, with its functions and branches, and hands each node to its operator.

#include "compiler/import/Formats.h"
#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

// Limits far above real models, which stop recursive and exponentially expanding functions.
constexpr int maxNesting = 64;
constexpr int64_t maxNodes = 1'000'000;
constexpr int maxPasses = 64;

/// Stands for the outputs of a node that failed. Nodes that read one are skipped.
struct Failed {};

/// The names visible in a graph or a function's body.
struct Scope {
  Scope *parent = nullptr;
  int64_t opset = 0;
  int depth = 0;
  /// The path of calls that lead here.
  std::string prefix;
  /// The attributes of the call that is being expanded.
  const onnx::Attributes *attributes = nullptr;
  /// An initializer becomes an op when it is first used.
  using Entry = std::variant<Failed, Binding, const onnx::Tensor *>;
  llvm::StringMap<Entry> names;
};

using Outputs = std::optional<std::vector<Binding>>;

std::string getDimName(const onnx::ValueInfo &input, size_t axis) {
  const auto &name = std::get<std::string>((*input.shape)[axis]);
  return name.empty() ? fmt::format("{}_dim{}", input.name, axis) : name;
}

/// The inputs that the caller gives, or those that have an initializer and so are compiled in. Old
/// exporters list every weight as an input.
std::vector<const onnx::ValueInfo *> getInputs(const onnx::Graph &graph, bool folded = false) {
  llvm::StringSet<> initializers;
  for (const onnx::Tensor &tensor : graph.initializers)
    initializers.insert(tensor.name);
  std::vector<const onnx::ValueInfo *> inputs;
  for (const onnx::ValueInfo &input : graph.inputs)
    if (initializers.contains(input.name) == folded)
      inputs.push_back(&input);
  return inputs;
}

Symbols declareSymbols(const onnx::Graph &graph) {
  Symbols symbols;
  for (const onnx::ValueInfo *input : getInputs(graph)) {
    if (input->dataType == 0 || !input->shape)
      refuse("input '{}' must be a tensor with a stated element type and rank", input->name);
    StringRef type = onnx::DataType::of(input->dataType).name;
    for (auto [axis, extent] : llvm::enumerate(*input->shape))
      if (std::holds_alternative<std::string>(extent))
        symbols.declare(getDimName(*input, axis), {0, defaultDimLimit},
                        axis + 1 == input->shape->size() &&
                            (type.contains("int") || type == "bool"));
  }
  return symbols;
}

int64_t checkOpset(std::optional<int64_t> opset) {
  if (opset && (*opset < oldestOpset || *opset > newestOpset))
    refuse("the model uses opset {}; export it with an opset from {} to {}", *opset, oldestOpset,
           newestOpset);
  return opset.value_or(0);
}

/// An output has the shape that its nodes give it. Exporters invent the names of dynamic extents,
/// so only a stated rank or number is worth a warning.
void compareStatedShapes(const onnx::Graph &graph, func::FuncOp model) {
  for (auto [output, type] : llvm::zip_equal(graph.outputs, model.getResultTypes())) {
    ArrayRef<Dim> computed = cast<graph::TensorType>(type).getShape();
    auto agrees = [](const onnx::ValueInfo::Extent &stated, const Dim &extent) {
      const auto *fixed = std::get_if<int64_t>(&stated);
      return !fixed || !extent.isConstant() || extent == *fixed;
    };
    if (!output.shape || output.shape->empty() || llvm::all_of_zip(*output.shape, computed, agrees))
      continue;
    auto stated = llvm::map_to_vector(*output.shape, [](const onnx::ValueInfo::Extent &extent) {
      return std::holds_alternative<int64_t>(extent) ? std::to_string(std::get<int64_t>(extent))
                                                     : "?";
    });
    emitWarning(model.getLoc()) << fmt::format(
        "output '{}' is stated to have the shape [{}], but its nodes give it {}", output.name,
        llvm::join(stated, ", "), graph::toString(computed));
  }
}

/// One pass over the model.
class Importer {
public:
  Importer(const onnx::Model &model, Symbols &symbols, Location loc)
      : model(model), symbols(symbols), ops(loc.getContext()), loc(loc) {
    for (const onnx::Function &function : model.functions)
      functions[{function.domain, function.name, function.overload}] = &function;
  }

  OwningOpRef<ModuleOp> run() {
    OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
    ops.setInsertionPointToEnd(module->getBody());
    auto function = func::FuncOp::create(ops, loc, "model", ops.getFunctionType({}, {}));
    ops.setInsertionPointToEnd(function.addEntryBlock());

    Scope scope{.opset = checkOpset(model.opset)};
    SmallVector<DictionaryAttr> inputNames, outputNames;
    for (const onnx::ValueInfo *input : getInputs(model.graph)) {
      importInput(*input, function.front(), scope);
      inputNames.push_back(getNameAttr(input->name));
    }
    importNodes(model.graph, scope);
    SmallVector<Value> results;
    for (const onnx::ValueInfo &output : model.graph.outputs) {
      results.push_back(importOutput(output, scope));
      outputNames.push_back(getNameAttr(output.name));
    }
    if (!problems.empty() || !unsupported.empty())
      return nullptr;

    func::ReturnOp::create(ops, loc, results);
    function.setType(ops.getFunctionType(function.front().getArgumentTypes(), ValueRange(results)));
    function.setAllArgAttrs(inputNames);
    function.setAllResultAttrs(outputNames);
    SmallVector<StringRef> folded;
    for (const onnx::ValueInfo *input : getInputs(model.graph, /*folded=*/true))
      if (llvm::json::isUTF8(input->name) && !llvm::is_contained(input->name, '\0'))
        folded.push_back(input->name);
    if (!folded.empty())
      function->setAttr(graph::foldedInputsAttr, ops.getStrArrayAttr(folded));
    graph::eraseDeadOps(function.front());
    return module;
  }

  void reportProblems() {
    for (const auto &[name, nodes] : unsupported) {
      constexpr size_t shown = 5;
      InFlightDiagnostic error = emitError(getLoc(nodes.front()));
      error << "operator " << name << " is not supported ("
            << (nodes.size() > 1 ? "nodes " : "node ")
            << llvm::join(ArrayRef(nodes).take_front(shown), ", ");
      error << (nodes.size() > shown ? fmt::format(" and {} more)", nodes.size() - shown) : ")");
      if (isPrivateToOnnxRuntime(name))
        error << "; it is private to onnxruntime, so use the unoptimised export of the model";
    }
    for (const auto &[where, message] : problems)
      emitError(where) << message;
  }

private:
  static bool isPrivateToOnnxRuntime(StringRef name) {
    return name.starts_with("com.microsoft") || name.ends_with("SimplifiedLayerNormalization");
  }

  Location getLoc(StringRef name) { return NameLoc::get(ops.getStringAttr(name)); }

  DictionaryAttr getNameAttr(StringRef name) {
    return ops.getDictionaryAttr(ops.getNamedAttr(graph::nameAttr, ops.getStringAttr(name)));
  }

  /// Runs `action` with a builder for `subject`, and notes its refusal as a problem.
  template <typename Action>
  void attempt(StringRef name, std::string subject, Action action) {
    try {
      action(Builder(ops, symbols, getLoc(name), std::move(subject)));
    } catch (const Error &error) {
      problems.emplace_back(getLoc(name), error.what());
    }
  }

  void importInput(const onnx::ValueInfo &input, Block &block, Scope &scope) {
    scope.names[input.name] = Failed();
    attempt(input.name, fmt::format("input '{}'", input.name), [&](const Builder &builder) {
      Dims shape;
      for (auto [axis, extent] : llvm::enumerate(*input.shape)) {
        const auto *fixed = std::get_if<int64_t>(&extent);
        shape.push_back(fixed ? *fixed : symbols.simplify(Dim::symbol(getDimName(input, axis))));
      }
      Type type = builder.getType(shape, builder.getElementType(input.dataType));
      scope.names[input.name] = Binding(block.addArgument(type, getLoc(input.name)));
    });
  }

  Value importOutput(const onnx::ValueInfo &output, Scope &scope) {
    Value result;
    attempt(output.name, fmt::format("output '{}'", output.name), [&](const Builder &builder) {
      std::optional<Binding> binding = lookUp(output.name, scope, builder);
      if (!binding)
        return;
      if (!std::holds_alternative<Value>(*binding))
        builder.fail("a sequence cannot be an output");
      if (*binding == Binding())
        builder.fail("it is an input of a function that the call leaves out");
      result = std::get<Value>(*binding);
      if (output.dataType != 0 && builder.getElementType(output.dataType) != elementTypeOf(result))
        builder.fail("it is stated to be {}, but the graph computes {}",
                     nameOf(builder.getElementType(output.dataType)),
                     nameOf(elementTypeOf(result)));
    });
    return result;
  }

  /// Nothing if what defines the name has failed.
  std::optional<Binding> lookUp(const std::string &name, Scope &innermost, const Builder &user) {
    for (Scope *scope = &innermost; scope; scope = scope->parent) {
      auto found = scope->names.find(name);
      if (found == scope->names.end())
        continue;
      auto &entry = found->second;
      if (auto *initializer = std::get_if<const onnx::Tensor *>(&entry)) {
        const onnx::Tensor &tensor = **initializer;
        entry = Failed();
        attempt(name, fmt::format("tensor '{}'", name),
                [&](Builder builder) { entry = Binding(builder.constant(tensor)); });
      }
      auto *binding = std::get_if<Binding>(&entry);
      return binding ? std::optional(*binding) : std::nullopt;
    }
    user.fail("'{}' is not an input, an initializer or the output of an earlier node", name);
  }

  Outputs lookUpAll(ArrayRef<std::string> names, Scope &scope, const Builder &user) {
    std::vector<Binding> bindings;
    for (const std::string &name : names) {
      std::optional<Binding> binding = name.empty() ? Binding() : lookUp(name, scope, user);
      if (!binding)
        return std::nullopt;
      bindings.push_back(*binding);
    }
    return bindings;
  }

  void importNodes(const onnx::Graph &graph, Scope &scope) {
    for (const onnx::Tensor &tensor : graph.initializers)
      scope.names[tensor.name] = &tensor;
    for (const onnx::Node &node : graph.nodes) {
      std::string name = scope.prefix + node.name;
      Outputs outputs;
      attempt(name, fmt::format("node '{}' ({})", name, node.opType),
              [&](Builder builder) { outputs = importNode(node, scope, builder); });
      for (auto [index, output] : llvm::enumerate(node.outputs))
        if (!output.empty())
          scope.names[output] = outputs ? Scope::Entry((*outputs)[index]) : Failed();
      if (exhausted)
        return;
    }
  }

  Outputs importNode(const onnx::Node &node, Scope &scope, const Builder &builder) {
    exhausted = scope.depth > maxNesting || ++nodeCount > maxNodes;
    if (exhausted)
      builder.fail("the model nests more than {} deep, or expands to more than {} nodes",
                   maxNesting, maxNodes);
    onnx::Attributes attributes = resolveAttributes(node, scope);
    Outputs outputs;
    auto function = functions.find({node.domain, node.opType, node.overload});
    std::string fullName = node.domain.empty() ? node.opType : node.domain + "." + node.opType;
    const Operator *op = findOperator(fullName);
    bool isIf = node.domain.empty() && node.opType == "If";
    if (function != functions.end()) {
      outputs = importCall(node, *function->second, std::move(attributes), scope, builder);
    } else if (!op && !isIf) {
      unsupported[fullName].push_back(scope.prefix + node.name);
    } else if (Outputs inputs = lookUpAll(node.inputs, scope, builder)) {
      if (scope.opset == 0)
        builder.fail("the model states no opset");
      Node view(builder, scope.opset, std::move(*inputs), attributes, node.outputs.size());
      outputs = isIf ? importIf(view, scope) : importOperator(*op, view, attributes);
    }
    size_t wanted = node.outputs.size();
    while (wanted > 0 && node.outputs[wanted - 1].empty())
      --wanted;
    if (outputs && outputs->size() < wanted)
      builder.fail("it has {} outputs, but {} are supported", wanted, outputs->size());
    return outputs;
  }

  static onnx::Attributes resolveAttributes(const onnx::Node &node, const Scope &scope) {
    onnx::Attributes resolved;
    for (const auto &[name, attribute] : node.attributes) {
      const auto *reference = std::get_if<onnx::AttributeReference>(&attribute);
      if (!reference)
        resolved[name] = attribute;
      else if (scope.attributes && scope.attributes->contains(reference->name))
        resolved[name] = scope.attributes->at(reference->name);
    }
    return resolved;
  }

  static Outputs importOperator(const Operator &op, Node &node,
                                const onnx::Attributes &attributes) {
    if (node.inputCount() > op.maxInputs)
      node.fail("it has {} inputs, but takes at most {}", node.inputCount(), op.maxInputs);
    for (const auto &[name, attribute] : attributes)
      if (!llvm::is_contained(llvm::split(op.attributes, ' '), name))
        node.fail("attribute '{}' is not supported", name);
    op.import(node);
    return node.takeOutputs();
  }

  Outputs importBody(const onnx::Graph &body, Scope &scope, const Builder &builder) {
    importNodes(body, scope);
    if (exhausted)
      return std::nullopt;
    return lookUpAll(llvm::map_to_vector(body.outputs, std::mem_fn(&onnx::ValueInfo::name)), scope,
                     builder);
  }

  /// The body is walked even if an argument has failed, to find the unsupported operators in it.
  Outputs importCall(const onnx::Node &call, const onnx::Function &function,
                     onnx::Attributes attributes, Scope &caller, const Builder &builder) {
    if (call.inputs.size() > function.body.inputs.size())
      builder.fail("it has {} inputs, but the function takes {}", call.inputs.size(),
                   function.body.inputs.size());
    attributes.insert(function.defaults.begin(), function.defaults.end());
    Scope scope{.opset = function.opset ? checkOpset(function.opset) : caller.opset,
                .depth = caller.depth + 1,
                .prefix = caller.prefix + call.name + "/",
                .attributes = &attributes};
    Outputs arguments = lookUpAll(call.inputs, caller, builder);
    for (auto [index, parameter] : llvm::enumerate(function.body.inputs)) {
      if (arguments)
        scope.names[parameter.name] = index < arguments->size() ? (*arguments)[index] : Binding();
      else
        scope.names[parameter.name] = Failed();
    }
    return importBody(function.body, scope, builder);
  }

  Outputs importIf(Node &node, Scope &outer) {
    auto known = node.getKnownElements(node.scalarInput(0, Bools));
    if (!known)
      node.fail("the condition depends on the values of the model's inputs");
    Dim condition = node.simplify(known->front().numerator);
    if (!condition.isConstant())
      node.fail("the condition depends on {}; decide it with --dim",
                llvm::join(condition.symbols(), " and "));
    Scope scope{&outer, outer.opset, outer.depth + 1, outer.prefix, outer.attributes};
    using Branch = std::shared_ptr<const onnx::Graph>;
    return importBody(*node.get<Branch>(condition == 0 ? "else_branch" : "then_branch"), scope,
                      node);
  }

  const onnx::Model &model;
  Symbols &symbols;
  OpBuilder ops;
  Location loc;
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::Function *> functions;
  std::map<std::string, std::vector<std::string>> unsupported;
  std::vector<std::pair<Location, std::string>> problems;
  int64_t nodeCount = 0;
  bool exhausted = false;
};

} // namespace

OwningOpRef<ModuleOp> importOnnx(const std::filesystem::path &path, const ImportOptions &options,
                                 MLIRContext &context) {
  onnx::Model model = onnx::readModel(path);
  Symbols symbols = declareSymbols(model.graph);
  symbols.apply(options.dims);
  for (int pass = 0; pass < maxPasses; ++pass) {
    Importer importer(model, symbols, UnknownLoc::get(&context));
    OwningOpRef<ModuleOp> module = importer.run();
    if (symbols.finishPass())
      continue;
    importer.reportProblems();
    if (module) {
      symbols.attachTo(graph::getModel(*module));
      compareStatedShapes(model.graph, graph::getModel(*module));
    }
    return module;
  }
  refuse("the relations between the model's dimensions do not settle; fix some with --dim");
}

} // namespace warpsmith::import
