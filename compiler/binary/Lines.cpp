#include "compiler/binary/Lines.h"

#include "compiler/binary/Reader.h"

#include "llvm/DebugInfo/DWARF/DWARFContext.h"
#include "llvm/DebugInfo/DWARF/DWARFDebugLine.h"
#include "llvm/Support/LEB128.h"

namespace warpsmith::binary {

using namespace llvm::dwarf;
using Table = llvm::DWARFDebugLine::LineTable;

/// For each row of the table at `start`, the number in its sequence of the row that it was inlined
/// at, or 0. An opcode of NVIDIA's own says so, and LLVM skips it.
static std::vector<uint64_t> readCallers(llvm::DataExtractor data, uint64_t start,
                                         const llvm::DWARFDebugLine::Prologue &prologue) {
  constexpr uint8_t setInlinedAt = 0x90;
  uint64_t end = start + prologue.sizeofTotalLength() + prologue.TotalLength;
  llvm::DataExtractor::Cursor at(start + prologue.getLength());
  std::vector<uint64_t> callers;
  for (uint64_t caller = 0; at && at.tell() < end;) {
    uint8_t opcode = data.getU8(at);
    if (opcode == DW_LNS_extended_op) {
      uint64_t length = data.getULEB128(at);
      llvm::StringRef body = data.getBytes(at, length);
      if (body.starts_with(char(setInlinedAt)))
        caller = llvm::decodeULEB128(body.bytes_begin() + 1, nullptr, body.bytes_end());
      else if (body.starts_with(char(DW_LNE_end_sequence)))
        callers.push_back(std::exchange(caller, 0));
    } else if (opcode == DW_LNS_copy || opcode >= prologue.OpcodeBase) {
      callers.push_back(caller);
    } else if (opcode == DW_LNS_fixed_advance_pc) {
      data.getU16(at);
    } else if (opcode <= prologue.StandardOpcodeLengths.size()) {
      for (uint8_t operands = prologue.StandardOpcodeLengths[opcode - 1]; operands > 0; --operands)
        data.getSLEB128(at);
    }
  }
  llvm::consumeError(at.takeError());
  return callers;
}

Lines::Lines(const Cubin &cubin, std::string_view section) {
  constexpr const char *what = "the cubin's line table";
  std::string bytes = cubin.relocated(section);
  if (bytes.empty())
    return;
  auto context =
      llvm::DWARFContext::create(llvm::StringMap<std::unique_ptr<llvm::MemoryBuffer>>(), 8);
  for (uint64_t next = 0; next < bytes.size();) {
    llvm::DWARFDataExtractor data(bytes, /*IsLittleEndian=*/true, 8);
    uint64_t start = next;
    // ptxas writes version 2. LLVM trusts the sizes and forms that version 5 states.
    if (Reader header(std::string_view(bytes).substr(start), what);
        header.next<uint32_t>() == DW_LENGTH_DWARF64 || header.next<uint16_t>() > 4)
      refuse("{} is damaged, or of an unknown version", what);
    Table table;
    // NVIDIA's prologue has four more bytes than the standard's, of which LLVM warns.
    require(table.parse(data, &next, *context, nullptr, llvm::consumeError), what);
    if (next <= start)
      refuse("{} is damaged", what);

    uint32_t firstFile = files.size(), fileCount = table.Prologue.FileNames.size() + 1;
    for (uint32_t file = 0; file < fileCount; ++file)
      table.getFileNameByIndex(file, "",
                               llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath,
                               files.emplace_back());
    std::vector<uint64_t> callers = readCallers(data, start, table.Prologue);
    callers.resize(table.Rows.size());
    for (const llvm::DWARFDebugLine::Sequence &sequence : table.Sequences) {
      uint32_t first = rows.size();
      for (uint32_t i = sequence.FirstRowIndex; i < sequence.LastRowIndex; ++i) {
        const llvm::DWARFDebugLine::Row &row = table.Rows[i];
        bool isInlined = callers[i] > 0 && callers[i] <= i - sequence.FirstRowIndex;
        rows.push_back(
            {row.Address.Address, firstFile + (row.File < fileCount ? row.File : 0), row.Line,
             isInlined ? std::optional<uint32_t>(first + callers[i] - 1) : std::nullopt});
      }
      sequences.push_back({sequence.LowPC, sequence.HighPC, first, uint32_t(rows.size())});
    }
  }
  std::ranges::sort(sequences, {}, &Sequence::begin);
}

std::vector<Line> Lines::at(uint64_t address) const {
  auto sequence = std::ranges::upper_bound(sequences, address, {}, &Sequence::begin);
  if (sequence == sequences.begin() || address >= (--sequence)->end)
    return {};
  auto within = std::span(rows).first(sequence->endRow).subspan(sequence->firstRow);
  auto after = std::ranges::upper_bound(within, address, {}, &Row::address);
  std::vector<Line> lines;
  for (const Row *row = after == within.begin() ? nullptr : &after[-1]; row && row->line;
       row = row->caller ? &rows[*row->caller] : nullptr)
    lines.push_back({files[row->file], row->line});
  return lines;
}

} // namespace warpsmith::binary
