#include "compiler/arbiter/CustomKernel.h"

#include "compiler/arbiter/DescribedLaunch.h"
#include "compiler/arbiter/KernelNames.h"
#include "compiler/ptxas/PtxLexer.h"
#include "compiler/ptxas/PtxModule.h"
#include "passes/schedules/KernelBuilder.h"
#include "support/Files.h"
#include "support/Sha256.h"
#include "support/Text.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {

const Schedule customSchedule{.name = "custom", .tier = Tier::Custom};

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

/// Keeps the `//!` lines at their own line numbers, so that diagnostics point into the file.
static std::string launchDescriptionIn(StringRef ptx) {
  std::string description;
  for (StringRef line : llvm::split(ptx, '\n')) {
    if (StringRef rest = line.ltrim(); rest.consume_front("//!"))
      description += std::string(line.size() - rest.size(), ' ') + rest.str();
    description += '\n';
  }
  return description;
}

static std::string candidateName(const std::filesystem::path &path) {
  std::string name = "custom-";
  for (char letter : path.stem().string())
    if (llvm::isAlnum(letter) || name.back() != '-')
      name += llvm::isAlnum(letter) ? llvm::toLower(letter) : '-';
  return StringRef(name).rtrim('-').str();
}

FailureOr<CustomKernel> CustomKernel::read(const std::filesystem::path &path,
                                           MLIRContext &context) {
  constexpr size_t digits = 16;
  std::string text = readFile(path);
  if (text.starts_with(byteOrderMark))
    text.erase(0, byteOrderMark.size());
  llvm::erase(text, '\r');
  CustomKernel custom;
  custom.file = path.string();
  custom.name = candidateName(path);
  custom.digest = sha256(text).substr(0, digits);
  std::string origin = custom.file;
  auto complain = [&] { return emitError(UnknownLoc::get(&context)) << custom.file << ": "; };

  if (std::string extension = lowerCase(path.extension().string()); extension == ".ptx")
    custom.ptx = std::exchange(text, launchDescriptionIn(text));
  else if (extension != ".mlir")
    return complain() << "a candidate is an .mlir file in the tile dialect, or a .ptx file";
  if (auto beside = std::filesystem::path(path).replace_extension(".json");
      custom.isPtx() && trim(text).empty() && exists(beside)) {
    origin = beside.string();
    text = readDescribedLaunch(beside, ptxas::PtxModule(custom.ptx), context);
    custom.digest = sha256(custom.ptx + text).substr(0, digits);
  }
  custom.parsed = parseSourceString<ModuleOp>(text, &context, origin);
  if (!custom.parsed)
    return failure();
  Block &body = *custom.parsed->getBody();
  if (!llvm::hasSingleElement(body) || !isa<tile::KernelOp>(body.front()))
    return complain() << (custom.isPtx() ? "its lines that start with //! must describe the "
                                           "launch, as one tile.kernel with an empty body, "
                                           "unless a .json file of the same name does"
                                         : "it must hold one tile.kernel and nothing else");
  if (failed(custom.readConditions()) || (custom.isPtx() && failed(custom.checkEntry())))
    return failure();
  return custom;
}

LogicalResult CustomKernel::readConditions() {
  tile::KernelOp op = kernel();
  for (StringRef kind : {"matmul", "fused_region", "gated", "attention", "rows"})
    if (op.getSymName().starts_with(kind))
      replaces = kind;
  if (auto given = op->getAttrOfType<StringAttr>("replaces")) {
    replaces = given.str();
    op->removeAttr("replaces");
  }
  if (auto given = op->getAttrOfType<DictionaryAttr>("multiples")) {
    constexpr int64_t largest = 1 << 16;
    for (NamedAttribute extent : given) {
      auto value = dyn_cast<IntegerAttr>(extent.getValue());
      int64_t multiple = value ? value.getValue().getLimitedValue(largest + 1) : 0;
      if (!llvm::is_contained({"m", "n", "k"}, extent.getName().strref()) || multiple < 1 ||
          multiple > largest)
        return emitError(op.getLoc(), "'multiples' takes m, n and k, each from 1 to ") << largest;
      multiples["$" + extent.getName().str()] = multiple;
    }
    op->removeAttr("multiples");
  }
  if (auto unknown = op->getDiscardableAttrs(); !unknown.empty())
    return emitError(op.getLoc(), "unknown or malformed attribute ") << unknown.begin()->getName();
  if (replaces.empty())
    return emitError(op.getLoc(), "say what the kernel computes: replaces = \"OP-KIND or NODE\"");
  return success();
}

/// The bytes of each parameter of an entry.
static SmallVector<int64_t> parameterBytes(const ptxas::PtxEntry &entry) {
  SmallVector<int64_t> bytes;
  std::string_view previous;
  for (std::string_view token : entry.tokens) {
    if (token == ")" || token == "{")
      break;
    if (token == ".param")
      bytes.push_back(0);
    else if (!bytes.empty() && previous == "[")
      bytes.back() *= parseCount(token).value_or(0);
    else if (!bytes.empty() && !bytes.back() && token.size() > 2 && token.front() == '.')
      bytes.back() = parseCount(token.substr(2)).value_or(0) / 8;
    previous = token;
  }
  return bytes;
}

/// Checks the entry against its launch description. The driver cannot, and would read wild memory.
LogicalResult CustomKernel::checkEntry() const {
  constexpr int64_t pointerBytes = 8, tensorMapBytes = 128;
  tile::KernelOp op = kernel();
  ptxas::PtxModule module(ptx);
  if (!op.getBody().front().empty())
    return emitError(op.getLoc(), "a launch description must have an empty body");
  if (module.entries().size() != 1)
    return emitError(op.getLoc(), "the PTX must have one entry, not ") << module.entries().size();
  auto described = llvm::map_to_vector(op.getArgumentTypes(), [](Type type) -> int64_t {
    if (type.isInteger())
      return type.getIntOrFloatBitWidth() / 8;
    return isa<tile::BufferType>(type) ? pointerBytes : tensorMapBytes;
  });
  if (SmallVector<int64_t> declared = parameterBytes(module.entries().front());
      declared != described)
    return emitError(op.getLoc(), "the entry has parameters of [")
           << declared << "] bytes, but the description passes [" << described << "]";
  return success();
}

//===----------------------------------------------------------------------===//
// Fitting it to an op
//===----------------------------------------------------------------------===//

/// The value of "$batch", "$m", "$n" or "$k".
static std::optional<Dim> extentNamed(graph::OpKind op, StringRef symbol) {
  ArrayRef<Dim> domain = op.getDomain();
  if (symbol == "$n")
    return domain.back();
  bool isRows = !isa<graph::Product, graph::AttentionOp>(op.getOperation());
  if (symbol == "$m")
    return isRows ? product(domain.drop_back()) : domain.drop_back().back();
  if (symbol == "$batch")
    return isRows ? 1 : product(domain.drop_back(2));
  if (symbol != "$k" || isRows)
    return std::nullopt;
  auto attention = dyn_cast<graph::AttentionOp>(op.getOperation());
  return attention ? attention.getKeys() : cast<graph::Product>(op.getOperation()).getDepth();
}

/// Replaces each expression of the launch.
static void rewriteLaunch(tile::KernelOp kernel, function_ref<Dim(const Dim &)> rewrite) {
  MLIRContext *context = kernel.getContext();
  for (NamedAttribute attribute : kernel->getAttrDictionary())
    if (auto dim = dyn_cast<sym::DimAttr>(attribute.getValue()))
      kernel->setAttr(attribute.getName(), sym::DimAttr::get(context, rewrite(dim.getValue())));
  for (unsigned index = 0; index < kernel.getNumArguments(); ++index) {
    Attribute source = kernel.getSource(index);
    if (auto dim = dyn_cast<sym::DimAttr>(source))
      source = sym::DimAttr::get(context, rewrite(dim.getValue()));
    else if (auto map = dyn_cast<tile::StridedAttr>(source))
      source =
          tile::StridedAttr::get(context, map.getMemory(), rewrite(map.getOffset()),
                                 llvm::map_to_vector(map.getExtents(), rewrite),
                                 llvm::map_to_vector(map.getStrides(), rewrite), map.getCorners());
    kernel.setArgAttr(index, tile::TileDialect::sourceAttrName, source);
  }
}

bool CustomKernel::isFor(graph::OpKind op) const { return isCalled(op, replaces); }

static std::string whyNotPassed(graph::OpKind op, Attribute source, Type type) {
  auto map = dyn_cast<tile::StridedAttr>(source);
  auto memory = map ? map.getMemory() : dyn_cast<tile::MemoryAttr>(source);
  if (!memory || memory.getKind() == tile::MemoryKind::Scratch ||
      memory.getKind() == tile::MemoryKind::Counters)
    return "";
  if (memory.getKind() == tile::MemoryKind::Length)
    return "only emitted kernels can read a length from device memory";
  if (memory.getKind() == tile::MemoryKind::Fault)
    return "only emitted kernels can report faults";
  bool isOperand = memory.getKind() != tile::MemoryKind::Result;
  std::string what = fmt::format("{} {}", isOperand ? "operand" : "result", memory.getIndex());
  ValueRange tensors = isOperand ? ValueRange(op->getOperands()) : op->getResults();
  if (memory.getIndex() >= tensors.size())
    return "the op has no " + what;
  if (memory.getKind() == tile::MemoryKind::Constant &&
      !tensors[memory.getIndex()].getDefiningOp<graph::ConstantOp>())
    return what + " is no constant";
  Type stored = storageType(graph::elementTypeOf(tensors[memory.getIndex()]));
  Type taken = map ? cast<tile::TensorMapType>(type).getElementType()
                   : cast<tile::BufferType>(type).getElementType();
  // An i8 argument accepts any element type, including the packed ones.
  return stored == taken || taken.isInteger(8)
             ? ""
             : fmt::format("{} holds {}, not {}", what, debugString(stored), debugString(taken));
}

std::string CustomKernel::whyIllegal(const Problem &problem) const {
  tile::KernelOp op = kernel();
  const Target &written = *findTarget(op.getTarget());
  if (!written.ptxFit(problem.target.capability) ||
      (written != problem.target && llvm::isAlpha(written.name.back())))
    return "it is written for " + written.name;
  if (op.getCluster() > 1 && !problem.target.has(Feature::Clusters))
    return whyLacks(problem.target, Feature::Clusters);
  if (int64_t bytes = op.getSharedBytes().value_or(0); bytes > problem.target.sharedBytesPerBlock)
    return fmt::format("it needs {} bytes of shared memory", bytes);
  for (auto [index, type] : llvm::enumerate(op.getArgumentTypes()))
    if (std::string why = whyNotPassed(problem.op, op.getSource(index), type); !why.empty())
      return why;

  for (const auto &[symbol, multiple] : multiples) {
    Dim extent = extentNamed(problem.op, symbol).value_or(0);
    bool isBucketed = !extent.isConstant() && extent == problem.bucketExtent();
    if (!isBucketed && extent.knownDivisor() % multiple)
      return fmt::format("it needs a multiple of {} for {}, which is {}", multiple,
                         symbol.substr(1), extent);
  }
  std::string why;
  OwningOpRef<tile::KernelOp> launch = op.cloneWithoutRegions();
  rewriteLaunch(*launch, [&](const Dim &dim) {
    for (const std::string &symbol : dim.symbols())
      if (symbol != tile::KernelOp::smCountSymbol && !extentNamed(problem.op, symbol) &&
          !problem.ranges.symbols().contains(symbol))
        why = fmt::format("'{}' is no dimension of the model or of the op", symbol);
    return dim;
  });
  return why;
}

Candidate CustomKernel::candidateFor(const Problem &problem) const {
  // Its speed is unknown, so it beats every estimate and only a measurement can replace it.
  constexpr double unbeatable = 1e-12;
  Candidate candidate{.name = name, .cost = [](int64_t) { return unbeatable; }};
  for (const auto &[symbol, multiple] : multiples)
    if (extentNamed(problem.op, symbol).value_or(0).knownDivisor() % multiple)
      candidate.multipleOf = std::lcm(candidate.multipleOf, multiple);
  return candidate;
}

tile::KernelOp CustomKernel::instantiate(const Problem &problem, ModuleOp module,
                                         StringRef kernelName) const {
  tile::KernelOp copy = kernel().clone();
  module.push_back(copy);
  copy.setSymName(kernelName);
  copy.setTarget(problem.target.name);
  copy.setSharedBytes(copy.getSharedBytes().value_or(0));
  rewriteLaunch(copy, [&](const Dim &dim) {
    return dim.substituteSymbols([&](StringRef symbol) { return extentNamed(problem.op, symbol); });
  });
  return copy;
}

std::string CustomKernel::ptxWithEntry(StringRef kernelName) const {
  std::string entry(ptxas::PtxModule(ptx).entries().front().symbol), renamed;
  const char *copied = ptx.data();
  for (std::string_view token : ptxas::lexPtx(ptx))
    if (token == entry) {
      renamed.append(copied, token.data()).append(kernelName);
      copied = token.data() + token.size();
    }
  return renamed.append(copied, ptx.data() + ptx.size());
}

} // namespace warpsmith::arbiter
