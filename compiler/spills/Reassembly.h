// Assembles a source's PTX for the spill gate, through the cache.

#pragma once

#include "compiler/ptxas/Assembler.h"
#include "compiler/spills/Source.h"

namespace warpsmith::spills {

struct Reassembly : ptxas::Assembly {
  /// All that ptxas was given, the build's own flags first.
  std::string flags;
  /// The PTX version that the module was given in place of its own, or empty.
  std::string loweredTo;
};

/// Whether a flag of nvcc or ptxas turns all warnings off.
inline bool hidesWarnings(std::string_view flag) {
  return flag == "-w" || flag == "--disable-warnings";
}

/// PTX that is newer than ptxas is tried as the newest that it reads, and PTX that calls into other
/// files is assembled as relocatable code. Refuses if ptxas still rejects it.
Reassembly reassemble(const Source &source, const Target &target, ptxas::Toolkit toolkit);

} // namespace warpsmith::spills
