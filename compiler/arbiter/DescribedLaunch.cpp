#include "compiler/arbiter/DescribedLaunch.h"

#include "arch-tables/Target.h"
#include "compiler/description/Description.h"
#include "dialects/tile/TileOps.h"
#include "support/Error.h"
#include "support/Files.h"

#include "mlir/Support/DebugStringHelper.h"

#include <fmt/ranges.h>

#include <cmath>

namespace warpsmith::arbiter {

using description::Description;
using description::Expression;
using description::Quantity;
using description::Role;

namespace {

/// Rewrites one quantity over the op's extents.
struct DimWriter {
  Dim write(const Expression &expression);
  Dim writeDimension(const std::string &name);

  const Description &description;
  const Quantity &quantity;
  int steps = 0;
};

} // namespace

Dim DimWriter::writeDimension(const std::string &name) {
  if (llvm::is_contained({"batch", "m", "n", "k", "sms"}, name))
    return Dim::symbol("$" + name);
  auto defined = description.dims.find(name);
  return defined == description.dims.end() ? Dim::symbol(name) : write(defined->second.expression);
}

Dim DimWriter::write(const Expression &expression) {
  constexpr int mostSteps = 64;
  if (++steps > mostSteps)
    quantity.place.reject("is too long, or is defined in terms of itself");
  if (expression.isDimension())
    return writeDimension(expression.name);
  if (double number = expression.number;
      expression.isNumber() && number == std::floor(number) && number <= INT32_MAX)
    return static_cast<int64_t>(number);
  if (expression.operands.size() == 2) {
    Dim a = write(expression.operands[0]), b = write(expression.operands[1]);
    const std::string &name = expression.name;
    if (name == "+" || name == "-")
      return name == "+" ? a + b : a - b;
    if (name == "*")
      return a * b;
    if (name == "min" || name == "max")
      return name == "min" ? min(a, b) : max(a, b);
    if (name != "/" && b.getConstant().value_or(1) > 0)
      return name == "floordiv" ? floorDiv(a, b) : ceilDiv(a, b);
  }
  quantity.place.reject("must be integer arithmetic for a candidate, with floordiv or ceildiv by a "
                        "positive number to divide");
}

static Dim dimOf(const Description &description, const Quantity &quantity) {
  return DimWriter{description, quantity}.write(quantity.expression);
}

static Dim onlyAxisOf(const Description &description, llvm::ArrayRef<Quantity> extent) {
  for (const Quantity &other : extent.drop_front())
    if (dimOf(description, other) != 1)
      other.place.reject("must be 1, as a candidate's grid and block have one axis");
  return dimOf(description, extent.front());
}

static std::string print(const Dim &dim, mlir::MLIRContext &context) {
  return mlir::debugString(sym::DimAttr::get(&context, dim));
}

/// Its type and its source. The inputs are the op's operands in order, and the outputs its results.
static std::string writeArgument(const Description &description, const Description::Field &field,
                                 mlir::MLIRContext &context) {
  if (!field.tensor) {
    if (isFloat(field.type) || bitWidth(field.type) < 32)
      field.place.reject("must be a pointer or an integer of 32 or 64 bits for a candidate");
    return fmt::format("i{} {{tile.from = {}}}", bitWidth(field.type),
                       print(field.value ? dimOf(description, *field.value) : 0, context));
  }
  const Description::Tensor &tensor = description.tensors[*field.tensor];
  if (tensor.role == Role::Scratch)
    field.place.reject("points to scratch, which only a tile.kernel can give a candidate");
  // A buffer of i8 takes any type.
  bool isPlainFloat = isFloat(tensor.type) && bitWidth(tensor.type) >= 16;
  return fmt::format("!tile.buffer<{}> {{tile.from = #tile.memory<{} {}>}}",
                     isPlainFloat ? nameOf(tensor.type) : "i8",
                     tensor.role == Role::Input ? "operand" : "result",
                     std::ranges::count(description.tensors.data(), &tensor, tensor.role,
                                        &Description::Tensor::role));
}

static std::string writeKernel(const Description &description, const ptxas::PtxModule &ptx,
                               mlir::MLIRContext &context) {
  if (description.replaces.empty())
    refuse("a candidate needs \"replaces\": the op-kind or the node that it computes");
  if (!description.entry.empty() &&
      !std::ranges::count(ptx.entries(), description.entry, &ptxas::PtxEntry::symbol))
    refuse("the PTX has no entry '{}'", description.entry);
  if (description.parameters.empty())
    refuse("a candidate needs parameters, to find its result");
  std::vector<std::string> arguments, multiples;
  for (const Description::Parameter &parameter : description.parameters) {
    if (parameter.isStructure)
      refuse("parameters[{}] is a structure, which a candidate cannot take", arguments.size());
    arguments.push_back(fmt::format("%p{}: {}", arguments.size(),
                                    writeArgument(description, parameter.fields.front(), context)));
  }
  for (const auto &[extent, multiple] : description.multiples)
    multiples.push_back(fmt::format("{} = {}", extent, multiple));

  int64_t threads = onlyAxisOf(description, description.block).getConstant().value_or(0);
  if (threads <= 0 || threads > Target::maxThreadsPerBlock || threads % 32 != 0)
    description.block.front().place.reject("must be a fixed number of whole warps for a candidate");
  const std::optional<Quantity> &shared = description.sharedBytes;
  int64_t sharedBytes = shared ? dimOf(description, *shared).getConstant().value_or(-1) : 0;
  if (sharedBytes < 0)
    shared->place.reject("must be a fixed number for a candidate");

  auto quote = [&](llvm::StringRef text) {
    return mlir::debugString(mlir::StringAttr::get(&context, text));
  };
  return fmt::format("tile.kernel @described({}) attributes {{replaces = {}, multiples = {{{}}}, "
                     "target = {}, warps = {} : i32, shared_bytes = {} : i32, grid = {}}} {{}}",
                     fmt::join(arguments, ", "), quote(description.replaces),
                     fmt::join(multiples, ", "), quote(ptx.target()), threads / 32, sharedBytes,
                     print(onlyAxisOf(description, description.grid), context));
}

std::string readDescribedLaunch(const std::filesystem::path &path, const ptxas::PtxModule &ptx,
                                mlir::MLIRContext &context) {
  std::string text = readFile(path);
  try {
    return writeKernel(Description::parse(text), ptx, context);
  } catch (const Error &why) {
    refuse("{}: {}", path.string(), why.what());
  }
}

} // namespace warpsmith::arbiter
