// What a cubin says about its functions. NVIDIA does not document the attributes, so those read
// here were found by experiment: see docs/internals/cubins.md.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warpsmith::binary {

/// Whether `bytes` start like a cubin.
bool isCubin(std::string_view bytes);
/// The length of the cubin that `bytes` start with.
size_t cubinSize(std::string_view bytes);

/// One section of machine code. It holds a function, then the callees that were built into it.
struct Text {
  struct Jump {
    uint32_t from, to;
  };

  std::string_view code;
  /// The number of its section, and its functions in `Cubin::functions`.
  uint32_t section = 0, firstFunction = 0, endFunction = 0;
  /// The offsets of the instructions that spill and reload, sorted.
  std::vector<uint32_t> spillSites;
  /// Where its indirect branches may go.
  std::vector<Jump> jumps;
  /// The release of the ptxas that wrote it, times ten; 0 if none did.
  int release = 0;
  bool hasUnknownAnnotation = false;
  std::optional<int64_t> threads, registerCap;
  /// As ptxas counts it, without what the driver reserves.
  int64_t staticShared = 0;
  bool mayUseDynamicShared = false;
  /// The constants that ptxas made for it.
  std::string_view constants;
};

struct Function {
  /// Whether it is a routine that ptxas adds, such as division. `ptxas -v` leaves those out.
  bool isHelper() const { return name.find("__cuda_sm") != name.npos; }

  std::string_view name;
  uint32_t text = 0, begin = 0, end = 0;
  bool isEntry = false;
  std::optional<int64_t> registers;
  /// Its own frame and, for a linked entry, the stack with its callees.
  int64_t frame = 0;
  std::optional<int64_t> stack;
  bool hasUnboundedStack = false;
  /// Its callees in other sections, as indices into `Cubin::functions`.
  std::vector<uint32_t> callees;
  /// A callee that the device linker has yet to supply.
  std::string_view missingCallee;
};

/// It points into the bytes that it was read from.
class Cubin {
public:
  /// Refuses what is cut or damaged.
  explicit Cubin(std::string_view bytes);

  /// Empty if there is no such section.
  std::string_view section(std::string_view name) const;
  /// The PTX that code built with -G carries, of all its modules. Empty for other code.
  std::string debugPtx() const;
  /// A debug section with its references to code filled in, each as `addressOf` gives it.
  std::string relocated(std::string_view name) const;
  /// The address that the instruction at `offset` in `text` refers to, if it names a symbol.
  std::optional<uint64_t> referenceAt(const Text &text, uint32_t offset) const;
  /// Every section starts at 0 in a cubin, so this tells them apart.
  static uint64_t addressOf(uint32_t section, uint64_t offset) {
    return (uint64_t{section} << 32) + offset;
  }

  /// `sm_90a`, and its 90.
  std::string target;
  int architecture = 0;
  /// That of the PTX that it was built from; 0 if it does not say.
  int virtualArchitecture = 0;
  /// `13.0.88`, or `12.8` where the cubin says no more. Empty if it does not say.
  std::string ptxasVersion;
  /// Its command line, if that is recorded.
  std::optional<std::string_view> ptxasFlags;
  /// False for separately compiled code that has not been through the device linker.
  bool isLinked = true;
  std::vector<Text> texts;
  /// In order of section, then offset.
  std::vector<Function> functions;

private:
  friend class CubinReader;

  struct Section {
    std::string_view name, bytes;
    uint32_t type, info;
    uint64_t size, alignment;
  };

  struct Relocation {
    uint64_t offset, symbolAddress;
    uint32_t type;
    std::optional<uint64_t> addend;
  };

  std::vector<Relocation> relocationsOf(const Section &section) const;

  std::vector<Section> sections;
  std::vector<uint64_t> symbolAddresses;
};

} // namespace warpsmith::binary
