#include "compiler/binary/SavedRegisters.h"

#include "compiler/binary/Instruction.h"
#include "compiler/binary/Reader.h"

#include "llvm/DebugInfo/DWARF/DWARFDataExtractor.h"
#include "llvm/DebugInfo/DWARF/DWARFDebugFrame.h"

namespace warpsmith::binary {

using namespace llvm::dwarf;

constexpr const char *what = "the cubin's unwinding table";

/// ptxas writes version 3. Later versions state a size of address, which LLVM trusts.
static void requireOldVersion(std::string_view table) {
  for (Reader entries(table, what); !entries.empty();) {
    uint64_t length = entries.next<uint32_t>();
    bool isWide = length == DW_LENGTH_DWARF64;
    Reader entry(entries.take(isWide ? entries.next<uint64_t>() : length), what);
    bool isCommon =
        isWide ? entry.next<uint64_t>() == DW64_CIE_ID : entry.next<uint32_t>() == DW_CIE_ID;
    if (isCommon && entry.next<uint8_t>() > 3)
      refuse("{} is damaged, or of an unknown version", what);
  }
}

SavedRegisters::SavedRegisters(const Cubin &cubin) : cubin(cubin) {
  std::string bytes = cubin.relocated(".debug_frame");
  requireOldVersion(bytes);
  llvm::DWARFDebugFrame table(llvm::Triple::UnknownArch);
  require(table.parse(llvm::DWARFDataExtractor(bytes, /*IsLittleEndian=*/true, 8)), what);
  for (const FrameEntry &entry : table) {
    const auto *frame = llvm::dyn_cast<FDE>(&entry);
    if (!frame)
      continue;
    uint64_t address = described.emplace_back(frame->getInitialLocation());
    for (const CFIProgram::Instruction &step : frame->cfis()) {
      constexpr uint64_t codeAlignment = 4;
      // A step backwards is a large one that wraps around.
      if (step.Opcode == DW_CFA_advance_loc4)
        address = Cubin::addressOf(address >> 32, uint32_t(address + step.Ops[0] * codeAlignment));
      else if (step.Opcode == DW_CFA_offset_extended)
        afterSaves.push_back(address);
    }
  }
  std::ranges::sort(described);
  std::ranges::sort(afterSaves);
}

void SavedRegisters::mark(const Function &function, std::vector<Access> &accesses) const {
  const Text &text = cubin.texts[function.text];
  auto has = [&](const std::vector<uint64_t> &addresses, uint32_t offset) {
    return std::ranges::binary_search(addresses, Cubin::addressOf(text.section, offset));
  };
  // A restore is a load from where a save stored.
  std::set<std::pair<uint32_t, uint32_t>> slots;
  for (bool isStore : {true, false})
    for (Access &access : accesses) {
      if (access.kind != Access::Kind::Array || access.isStore != isStore)
        continue;
      Instruction instruction(text.code, access.offset);
      std::pair slot(instruction.firstSource(), instruction.accessOffset());
      if (!has(described, function.begin))
        access.kind = Access::Kind::Unmarked;
      else if (isStore ? has(afterSaves, access.offset + Instruction::size) : slots.contains(slot))
        access.kind = Access::Kind::Save;
      if (access.kind == Access::Kind::Save)
        slots.insert(slot);
    }
}

} // namespace warpsmith::binary
