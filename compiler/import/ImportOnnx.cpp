// Walks an ONNX graph, with its functions and branches, and hands each node to its operator.

#include "compiler/import/Formats.h"
#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "compiler/import/Standard.h"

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

/// The names that a value's dynamic extents have.
template <typename Info>
auto getDimNames(Info &value) {
  SmallVector<decltype(std::get_if<std::string>(&value.shape->front()))> names;
  if (value.shape)
    for (auto &extent : *value.shape)
      if (auto *name = std::get_if<std::string>(&extent))
        names.push_back(name);
  return names;
}

/// Some converters give all unknown extents one name, such as "None", though they are unrelated.
void erasePlaceholders(onnx::Graph &graph) {
  constexpr StringRef placeholders[] = {"*",    "-1",   "any",       "dyn", "dynamic", "n/a",
                                        "none", "null", "undefined", "unk", "unknown"};
  llvm::StringMap<SmallVector<std::string *>> places;
  for (onnx::ValueInfo &input : graph.inputs)
    for (std::string *name : getDimNames(input))
      if (llvm::is_contained(placeholders, StringRef(*name).lower()))
        places[*name].push_back(name);
  for (const auto &[placeholder, names] : places)
    if (names.size() > 1)
      llvm::for_each(names, [](std::string *name) { name->clear(); });
}

Symbols declareSymbols(const onnx::Graph &graph) {
  Symbols symbols;
  for (const onnx::ValueInfo *input : getInputs(graph)) {
    if (!input->shape)
      continue;
    StringRef type = onnx::DataType::of(input->dataType).name;
    for (auto [axis, extent] : llvm::enumerate(*input->shape))
      if (std::holds_alternative<std::string>(extent))
        symbols.declare(getDimName(*input, axis), {0, defaultDimLimit},
                        axis + 1 == input->shape->size() &&
                            (type.contains("int") || type == "bool"));
  }
  for (const onnx::ValueInfo &output : graph.outputs)
    for (const std::string *name : getDimNames(output))
      symbols.noteOutputExtent(*name);
  return symbols;
}

/// What a later opset changes cannot be known here, so its nodes must fit the newest known one.
void warnOfNewerOpset(const onnx::Model &model, Location loc) {
  std::optional<int64_t> newest = model.opset;
  for (const onnx::Function &function : model.functions)
    newest = std::max(newest, function.opset);
  if (newest > newestOpset)
    emitWarning(loc) << fmt::format("the model uses opset {}; its operators are read as opset {}, "
                                    "the newest known, defines them",
                                    *newest, newestOpset);
}

/// An older opset will do for an operator that was the same then.
void checkOpset(const onnx::Node &node, int64_t opset, const Builder &builder) {
  if (!node.domain.empty() || opset >= oldestOpset)
    return;
  if (opset == 0)
    builder.fail("the model states no opset");
  const onnx::Definition *definition = onnx::findDefinition(node.opType, opset);
  if (!definition || definition != onnx::findDefinition(node.opType, oldestOpset))
    builder.fail("the operator has changed since opset {}; export the model with an opset from {} "
                 "to {}",
                 opset, oldestOpset, newestOpset);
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
    ops.setInsertionPointToEnd(top = function.addEntryBlock());

    Scope scope{.opset = model.opset.value_or(0)};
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
      if (StringRef feature = getMissingFeature(name); !feature.empty())
        error << "; it needs " << feature;
      else if (StringRef(name).starts_with("com.microsoft."))
        error << "; it is private to onnxruntime, so use the unoptimised export of the model";
    }
    for (const auto &[where, message] : problems)
      emitError(where) << message;
  }

private:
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
      if (input.dataType == 0 || !input.shape)
        builder.fail("it must be a tensor with a stated element type and rank");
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
        builder.fail("it is an empty optional, or an input of a function that the call leaves out");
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
        // Its first use may be in a loop's body, which later ones cannot see into.
        OpBuilder::InsertionGuard guard(ops);
        ops.setInsertionPointToEnd(top);
        attempt(name, fmt::format("tensor '{}'", name),
                [&](Builder builder) { entry = Binding(builder.constant(tensor)); });
      }
      auto *binding = std::get_if<Binding>(&entry);
      return binding ? std::optional(*binding) : std::nullopt;
    }
    user.fail("'{}' is not an input, an initializer or the output of a node", name);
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
    auto uses = onnx::findUses(graph);
    for (const onnx::Node &node : graph.nodes) {
      std::string name = scope.prefix + node.name;
      std::vector<onnx::Use> own;
      for (const std::string &output : node.outputs)
        own.push_back(uses[output]);
      Outputs outputs;
      attempt(name, fmt::format("node '{}' ({})", name, node.opType),
              [&](Builder builder) { outputs = importNode(node, own, scope, builder); });
      for (auto [index, output] : llvm::enumerate(node.outputs))
        if (!output.empty())
          scope.names[output] = outputs ? Scope::Entry((*outputs)[index]) : Failed();
      if (exhausted)
        return;
    }
  }

  Outputs importNode(const onnx::Node &node, std::vector<onnx::Use> uses, Scope &scope,
                     const Builder &builder) {
    exhausted = scope.depth > maxNesting || ++nodeCount > maxNodes;
    if (exhausted)
      builder.fail("the model nests more than {} deep, or expands to more than {} nodes",
                   maxNesting, maxNodes);
    onnx::Attributes attributes = resolveAttributes(node, scope);
    Outputs outputs;
    auto function = functions.find({node.domain, node.opType, node.overload});
    std::string fullName = node.domain.empty() ? node.opType : node.domain + "." + node.opType;
    const Operator *op = findOperator(fullName, scope.opset);
    auto call = [&](const onnx::Function &callee) {
      return importCall(node.name, callee, lookUpAll(node.inputs, scope, builder), attributes,
                        scope, builder);
    };
    auto expand = [&](StringRef name, std::vector<Binding> inputs, const onnx::Attributes &given) {
      Outputs results = importCall(node.name, *findStandardFunction(name, newestOpset),
                                   std::move(inputs), given, scope, builder);
      if (!results)
        builder.fail("its inputs do not suit {}", name.str());
      return *results;
    };
    auto callGraph = [&](const onnx::Graph &graph, ArrayRef<Binding> arguments) {
      return importSubgraph(graph, arguments, scope, builder);
    };
    if (function != functions.end()) {
      outputs = call(*function->second);
    } else if (op) {
      checkOpset(node, scope.opset, builder);
      if (Outputs inputs = lookUpAll(node.inputs, scope, builder)) {
        Node view(builder, scope.opset, std::move(*inputs), attributes, std::move(uses), expand,
                  callGraph);
        outputs = importOperator(*op, view, attributes);
      }
    } else if (const onnx::Function *standard = findStandardFunction(fullName, scope.opset)) {
      checkAttributes(attributes, standard->attributes, builder);
      outputs = call(*standard);
    } else {
      unsupported[fullName].push_back(scope.prefix + node.name);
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

  /// The function by which the standard defines an operator, or null.
  const onnx::Function *findStandardFunction(StringRef name, int64_t opset) {
    const onnx::Definition *definition = onnx::findDefinition(name, opset);
    if (!definition || definition->function.empty())
      return nullptr;
    auto [function, isNew] = standardFunctions.try_emplace(definition);
    if (isNew)
      function->second = onnx::readFunction(definition->function);
    return &function->second;
  }

  static void checkAttributes(const onnx::Attributes &attributes, const auto &known,
                              const Builder &builder) {
    for (const auto &[name, attribute] : attributes)
      if (!llvm::is_contained(known, name))
        builder.fail("attribute '{}' is not supported", name);
  }

  static Outputs importOperator(const Operator &op, Node &node,
                                const onnx::Attributes &attributes) {
    if (node.inputCount() > op.maxInputs)
      node.fail("it has {} inputs, but takes at most {}", node.inputCount(), op.maxInputs);
    checkAttributes(attributes, llvm::split(op.attributes, ' '), node);
    try {
      op.import(node);
    } catch (const Failed &) {
      return std::nullopt;
    }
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
  Outputs importCall(StringRef name, const onnx::Function &function, const Outputs &arguments,
                     onnx::Attributes attributes, const Scope &caller, const Builder &builder) {
    if (arguments && arguments->size() > function.body.inputs.size())
      builder.fail("it has {} inputs, but the function takes {}", arguments->size(),
                   function.body.inputs.size());
    attributes.insert(function.defaults.begin(), function.defaults.end());
    Scope scope{.opset = function.opset.value_or(caller.opset),
                .depth = caller.depth + 1,
                .prefix = caller.prefix + name.str() + "/",
                .attributes = &attributes};
    for (auto [index, parameter] : llvm::enumerate(function.body.inputs)) {
      if (arguments)
        scope.names[parameter.name] = index < arguments->size() ? (*arguments)[index] : Binding();
      else
        scope.names[parameter.name] = Failed();
    }
    return importBody(function.body, scope, builder);
  }

  /// A node of the graph that fails has its own message, so this throws `Failed`.
  std::vector<Binding> importSubgraph(const onnx::Graph &graph, ArrayRef<Binding> arguments,
                                      Scope &outer, const Builder &builder) {
    if (arguments.size() != graph.inputs.size())
      builder.fail("its graph has {} inputs, not {}", graph.inputs.size(), arguments.size());
    Scope scope{&outer, outer.opset, outer.depth + 1, outer.prefix, outer.attributes};
    for (auto [input, argument] : llvm::zip(graph.inputs, arguments))
      scope.names[input.name] = argument;
    Outputs outputs = importBody(graph, scope, builder);
    if (!outputs)
      throw Failed();
    return *outputs;
  }

  const onnx::Model &model;
  Symbols &symbols;
  OpBuilder ops;
  Block *top = nullptr;
  Location loc;
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::Function *> functions;
  std::map<const onnx::Definition *, onnx::Function> standardFunctions;
  std::map<std::string, std::vector<std::string>> unsupported;
  std::vector<std::pair<Location, std::string>> problems;
  int64_t nodeCount = 0;
  bool exhausted = false;
};

} // namespace

OwningOpRef<ModuleOp> importOnnx(const std::filesystem::path &path, const ImportOptions &options,
                                 MLIRContext &context) {
  onnx::Model model = onnx::readModel(path);
  warnOfNewerOpset(model, UnknownLoc::get(&context));
  erasePlaceholders(model.graph);
  Symbols symbols = declareSymbols(model.graph);
  symbols.apply(options.dims);
  for (int pass = 0; pass < maxPasses; ++pass) {
    Importer importer(model, symbols, UnknownLoc::get(&context));
    OwningOpRef<ModuleOp> module = importer.run();
    if (symbols.finishPass())
      continue;
    symbols.checkSettings();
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
