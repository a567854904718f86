// A parsed PTX module. Scoped names are resolved; what instructions mean is left to the decoder.
// Names and text are views of the source, which must outlive the module.

#pragma once

#include "simulator/ptx/Type.h"

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace warpsmith::sim::ptx {

struct Operand {
  enum class Kind {
    Register, ///< `index` into the module's registers
    Variable, ///< `index` into the module's variables, plus `value` bytes
    Label,    ///< `index` of a statement of this function
    Name,     ///< a special register or a function
    Integer,  ///< `value`
    Float32,  ///< bits in `value`
    Float64,  ///< bits in `value`
    Sink,     ///< `_`
    List,     ///< `{a, b}`, `(a, b)` or `a|b`
    Address,  ///< `[elements[0] + value, elements[1]...]`
  };
  Kind kind;
  bool negated = false;
  unsigned index = 0;
  int64_t value = 0;
  std::string_view name;
  std::vector<Operand> elements;
};

struct Statement {
  /// With its modifiers: `ld.global.f32`.
  std::string_view opcode;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::string_view text;
  unsigned line = 0;

  /// "PTX line 12 `ld.global.f32 %f1, [%rd1]`"
  std::string describe() const;
};

struct Register {
  Type type;
  /// The last statement that names it.
  unsigned lastUse = 0;
  /// No label lies between its first use and its last, so its storage can serve others afterwards.
  bool isShortLived = true;
};

struct Variable {
  std::string_view name;
  Space space;
  uint64_t size = 0;
  uint64_t alignment = 1;
  bool isExtern = false;
  std::vector<std::byte> initialBytes;

  /// Where it goes in a space that is filled up to `end`.
  uint64_t offsetAfter(uint64_t end) const { return (end + alignment - 1) / alignment * alignment; }
};

using Extent = std::array<uint32_t, 3>;

inline uint64_t volume(const Extent &extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

/// The directives between a kernel's parameters and its body.
struct LaunchBounds {
  std::optional<Extent> requiredThreads, maxThreads, requiredCluster;
  std::optional<uint32_t> maxRegisters;
  uint32_t minBlocksPerSm = 1;
  bool needsCluster = false;
};

struct Function {
  std::string_view name;
  bool isKernel = false;
  /// Indices into the module's variables.
  std::vector<unsigned> results, parameters;
  std::set<unsigned> usedVariables;
  LaunchBounds bounds;
  std::vector<Statement> statements;
};

struct Module {
  std::string_view target;
  std::vector<Register> registers;
  std::vector<Variable> variables;
  /// Definitions only.
  std::vector<Function> functions;

  const Function *findFunction(std::string_view name) const;
};

/// Faults with the line of the first syntax error.
Module parse(std::string_view source);

} // namespace warpsmith::sim::ptx
