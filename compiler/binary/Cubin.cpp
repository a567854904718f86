#include "compiler/binary/Cubin.h"

#include "compiler/binary/Attributes.h"
#include "support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELF.h"

namespace warpsmith::binary {

using namespace llvm::ELF;
using Elf = llvm::object::ELF64LEFile;

constexpr const char *what = "the cubin";

namespace {

enum Attribute : uint8_t {
  // In `.nv.info`, about a symbol.
  FrameSize = 0x11,
  StackSize = 0x12,
  RegisterCount = 0x2f,
  // In `.nv.info.NAME`, about a section of code.
  MostThreads = 0x05,
  ExactThreads = 0x10,
  RegisterCap = 0x1b,
  IndirectBranches = 0x34,
  Release = 0x37,
  Annotations = 0x55,
  // In `.nv.compat`.
  IsArchSpecific = 0x09,
};

/// `.nv.callgraph` has parts, each of which starts with one of these in place of a callee.
enum CallGraphPart : int32_t { DirectCalls = -1, AddressesTaken = -2, IndirectCalls = -3 };

constexpr uint8_t entryBit = 0x10;
constexpr uint32_t none = UINT32_MAX;

} // namespace

bool isCubin(std::string_view bytes) {
  constexpr size_t machineAt = 18;
  return bytes.starts_with("\177ELF\2\1") && bytes.size() >= machineAt + 2 &&
         Reader(bytes, what).at<uint16_t>(machineAt) == EM_CUDA;
}

/// Uninitialised memory also has section types of NVIDIA's own, so only the types that are read
/// here count: the standard ones, attributes, the call graph, and constants.
static bool hasContents(const Elf::Elf_Shdr &header) {
  constexpr uint32_t attributes = SHT_LOPROC, callGraph = SHT_LOPROC + 1,
                     initialised = SHT_LOPROC + 8, firstConstant = SHT_LOPROC + 0x64,
                     compatibility = SHT_LOPROC + 0x86;
  uint32_t type = header.sh_type;
  return (type != SHT_NULL && type != SHT_NOBITS && type < SHT_LOPROC) || type == attributes ||
         type == callGraph || type == initialised || type == compatibility ||
         (type >= firstConstant && type <= firstConstant + 4);
}

size_t cubinSize(std::string_view bytes) {
  Elf elf = require(Elf::create(bytes), what);
  auto headers = require(elf.sections(), what);
  if (headers.empty())
    refuse("{} has no sections", what);
  auto segments = require(elf.program_headers(), what);
  size_t size = elf.getHeader().e_shoff + headers.size() * sizeof headers[0];
  if (!segments.empty())
    size = std::max<size_t>(size, elf.getHeader().e_phoff + segments.size() * sizeof segments[0]);
  for (const auto &header : headers)
    if (header.sh_offset <= bytes.size() && header.sh_size <= bytes.size() - header.sh_offset &&
        header.sh_type != SHT_NOBITS)
      size = std::max<size_t>(size, header.sh_offset + header.sh_size);
  return size;
}

/// Whether the driver supplies the function when it loads the code.
static bool isSystemCall(std::string_view name) {
  return name == "vprintf" || name == "malloc" || name == "free" || name == "__assertfail" ||
         name.starts_with("__cuda_syscall");
}

class CubinReader {
public:
  CubinReader(Cubin &cubin, std::string_view bytes)
      : cubin(cubin), elf(require(Elf::create(bytes), what)),
        headers(require(elf.sections(), what)) {
    // Nothing here needs them, but they come last, and so show whether the file was cut.
    require(elf.program_headers().takeError(), what);
    cubin.isLinked = elf.getHeader().e_type != ET_REL;
    readSections();
    readToolNotes();
    readTarget();
    readSymbols();
    for (const Cubin::Section &section : cubin.sections)
      readAbout(section);
  }

private:
  void readSections() {
    llvm::StringRef names = require(elf.getSectionStringTable(headers), what);
    cubin.sections.reserve(headers.size());
    for (const auto &header : headers) {
      std::string_view name = require(elf.getSectionName(header, names), what), bytes;
      if (hasContents(header))
        bytes = llvm::toStringRef(require(elf.getSectionContents(header), what));
      cubin.sections.push_back(
          {name, bytes, header.sh_type, header.sh_info, header.sh_size, header.sh_addralign});
    }
  }

  /// Each tool that had a hand in the cubin leaves a note: its name, version and command line.
  void readToolNotes() {
    constexpr size_t toolAt = 8, versionAt = 12, flagsAt = 20, stringsAt = 24;
    for (Reader notes(cubin.section(".note.nv.tkinfo"), what); notes.size() >= 12;) {
      Reader header(notes.take(12), what);
      notes.take(llvm::alignTo(header.at<uint32_t>(0), 4));
      Reader note(notes.take(llvm::alignTo(header.at<uint32_t>(4), 4)), what);
      auto field = [&](size_t at) { return note.stringAt(stringsAt + note.at<uint32_t>(at)); };
      std::string_view version = after(field(versionAt), ", V");
      cubin.ptxasVersion = version.substr(0, version.find_first_not_of("0123456789."));
      if (field(toolAt).starts_with("ptxas")) {
        cubin.ptxasFlags = field(flagsAt);
        return;
      }
    }
  }

  void readTarget() {
    const auto &header = elf.getHeader();
    bool isOldAbi = header.e_ident[EI_ABIVERSION] < 8;
    cubin.architecture = (isOldAbi ? header.e_flags : header.e_flags >> 8) & 0xff;
    constexpr size_t virtualAt = 26;
    if (Reader note(cubin.section(".note.nv.cuinfo"), what); note.size() >= virtualAt + 2)
      cubin.virtualArchitecture = note.at<uint16_t>(virtualAt);
    else if (isOldAbi)
      cubin.virtualArchitecture = header.e_flags >> 16 & 0xff;
    bool isArchSpecific = header.e_flags & (isOldAbi ? 0x800 : 0x8);
    forEachAttribute(cubin.section(".nv.compat"), [&](uint8_t attribute, uint16_t value, Reader) {
      isArchSpecific |= attribute == IsArchSpecific && value;
    });
    cubin.target = fmt::format("sm_{}", cubin.architecture);
    // Only the command line tells of a family target.
    if (isArchSpecific || contains(cubin.ptxasFlags.value_or(""), cubin.target + 'f'))
      cubin.target += isArchSpecific ? 'a' : 'f';
    if (cubin.ptxasVersion.empty() && isOldAbi && header.e_version >= 10)
      cubin.ptxasVersion = fmt::format("{}.{}", header.e_version / 10, header.e_version % 10);
  }

  void readSymbols() {
    const auto *table = std::ranges::find(headers, SHT_SYMTAB, &Elf::Elf_Shdr::sh_type);
    if (table == headers.end())
      refuse("{} is cut short or damaged: it has no symbol table", what);
    auto symbols = require(elf.symbols(table), what);
    llvm::StringRef names = require(elf.getStringTableForSymtab(*table, headers), what);
    llvm::ArrayRef<Elf::Elf_Word> wideIndices;
    for (const auto &header : headers)
      if (header.sh_type == SHT_SYMTAB_SHNDX)
        wideIndices = require(elf.getSHNDXTable(header, headers), what);

    std::vector<uint32_t> defined;
    for (const auto &symbol : symbols) {
      uint32_t section = require(elf.getSectionIndex(symbol, symbols, wideIndices), what);
      bool isFunction = symbol.getType() == STT_FUNC;
      if (isFunction && section != 0)
        defined.push_back(symbolNames.size());
      symbolNames.push_back(isFunction ? require(symbol.getName(names), what) : "");
      bool isCode = section < headers.size() && headers[section].sh_flags & SHF_EXECINSTR;
      if (isFunction && section != 0 &&
          (section >= headers.size() || symbol.st_value >= cubin.sections[section].bytes.size()))
        refuse("{} is damaged: {} lies outside its code", what, symbolNames.back());
      cubin.symbolAddresses.push_back(
          Cubin::addressOf(isCode || isFunction ? section : 0, uint32_t(symbol.st_value)));
    }
    std::ranges::sort(defined, {}, [&](uint32_t i) {
      return std::tuple(cubin.symbolAddresses[i], !(symbols[i].st_other & entryBit), i);
    });
    functionOfSymbol.assign(symbols.size(), none);
    textOfSection.assign(headers.size(), none);
    for (uint32_t symbol : defined)
      addFunction(symbol, symbols[symbol].st_other & entryBit);
  }

  void addFunction(uint32_t symbol, bool isEntry) {
    uint32_t section = cubin.symbolAddresses[symbol] >> 32, begin = cubin.symbolAddresses[symbol];
    uint32_t index = cubin.functions.size();
    if (textOfSection[section] == none) {
      textOfSection[section] = cubin.texts.size();
      cubin.texts.push_back({cubin.sections[section].bytes, section, index});
    } else if (cubin.functions.back().begin == begin && !isEntry) {
      functionOfSymbol[symbol] = index - 1; // An alias.
      return;
    } else {
      cubin.functions.back().end = begin;
    }
    functionOfSymbol[symbol] = index;
    Text &text = cubin.texts.back();
    text.endFunction = index + 1;
    Function &function = cubin.functions.emplace_back(Function{
        symbolNames[symbol], textOfSection[section], begin, uint32_t(text.code.size()), isEntry});
    // Older cubins keep the count here, and no attribute replaces it.
    if (uint32_t registers = cubin.sections[section].info >> 24)
      function.registers = registers;
  }

  Function *functionOf(uint32_t symbol) {
    if (symbol >= functionOfSymbol.size())
      refuse("{} is damaged: it refers to a symbol that it does not have", what);
    return functionOfSymbol[symbol] == none ? nullptr : &cubin.functions[functionOfSymbol[symbol]];
  }

  void readAbout(const Cubin::Section &section) {
    if (section.name == ".nv.info")
      return readSymbolAttributes(section.bytes);
    if (section.name == ".nv.callgraph")
      return readCallGraph({section.bytes, what});
    if (section.info >= textOfSection.size() || textOfSection[section.info] == none)
      return;
    Text &text = cubin.texts[textOfSection[section.info]];
    if (section.name.starts_with(".nv.info."))
      readTextAttributes(section.bytes, text);
    else if (section.name.starts_with(".nv.shared."))
      readShared(section, text);
    else if (section.name.starts_with(".nv.constant2."))
      text.constants = section.bytes;
  }

  void readSymbolAttributes(std::string_view section) {
    forEachAttribute(section, [&](uint8_t attribute, uint16_t, Reader fields) {
      if (attribute != FrameSize && attribute != StackSize && attribute != RegisterCount)
        return;
      Function *function = functionOf(fields.next<uint32_t>());
      auto value = fields.next<uint32_t>();
      if (!function)
        return;
      if (attribute == FrameSize)
        function->frame = value;
      else if (attribute == RegisterCount)
        function->registers = value;
      else if (value == none)
        function->hasUnboundedStack = true;
      else
        function->stack = value;
    });
  }

  static void readTextAttributes(std::string_view section, Text &text) {
    constexpr uint32_t spillOrReload = 1;
    constexpr int64_t beyondAnyBlock = 1 << 20;
    forEachAttribute(section, [&](uint8_t attribute, uint16_t value, Reader fields) {
      if (attribute == RegisterCap)
        text.registerCap = value;
      if (attribute == Release)
        text.release = std::min<uint32_t>(fields.next<uint32_t>(), INT16_MAX);
      if (attribute == MostThreads || attribute == ExactThreads)
        for (text.threads = 1; !fields.empty();)
          text.threads = std::min(*text.threads * fields.next<uint32_t>(), beyondAnyBlock);
      while (attribute == Annotations && !fields.empty() && !text.hasUnknownAnnotation) {
        if (fields.next<uint32_t>() == spillOrReload)
          text.spillSites.push_back(fields.next<uint32_t>());
        else
          text.hasUnknownAnnotation = true;
      }
      while (attribute == IndirectBranches && !fields.empty()) {
        Reader branch(fields.take(12), what);
        for (auto count = branch.at<uint32_t>(8); count > 0; --count)
          text.jumps.push_back({branch.at<uint32_t>(0), fields.next<uint32_t>()});
      }
    });
    std::ranges::sort(text.spillSites);
  }

  void readShared(const Cubin::Section &section, Text &text) const {
    constexpr uint64_t reserved = 1024, dynamicAlignment = 16;
    bool holdsReserve = cubin.isLinked && cubin.architecture >= 90 && section.size >= reserved;
    text.staticShared = uint32_t(section.size - (holdsReserve ? reserved : 0));
    // Dynamic memory starts where the section ends, so ptxas aligns the section for it.
    text.mayUseDynamicShared = section.alignment >= dynamicAlignment;
  }

  void readCallGraph(Reader pairs) {
    std::multimap<uint32_t, uint32_t> byPrototype;
    for (int32_t part = 0; !pairs.empty();) {
      auto first = pairs.next<uint32_t>(), second = pairs.next<uint32_t>();
      if (int32_t(second) < 0)
        part = second;
      Function *function = functionOf(first);
      if (!function)
        continue;
      if (part == DirectCalls && functionOf(second))
        function->callees.push_back(functionOfSymbol[second]);
      else if (part == DirectCalls && !cubin.isLinked && !isSystemCall(symbolNames[second]))
        function->missingCallee = symbolNames[second];
      if (part == AddressesTaken)
        byPrototype.emplace(second, functionOfSymbol[first]);
      if (part != IndirectCalls)
        continue;
      for (auto [prototype, callee] : llvm::make_range(byPrototype.equal_range(second)))
        function->callees.push_back(callee);
      if (!cubin.isLinked)
        function->missingCallee = "a function pointer";
    }
  }

  Cubin &cubin;
  Elf elf;
  Elf::Elf_Shdr_Range headers;
  std::vector<std::string_view> symbolNames;
  std::vector<uint32_t> functionOfSymbol, textOfSection;
};

Cubin::Cubin(std::string_view bytes) {
  if (!isCubin(bytes))
    refuse("{} is cut short or damaged: it does not start as one", what);
  CubinReader(*this, bytes);
}

std::string_view Cubin::section(std::string_view name) const {
  auto found = std::ranges::find(sections, name, &Section::name);
  return found == sections.end() ? std::string_view() : found->bytes;
}

std::string Cubin::debugPtx() const {
  std::string text;
  for (const Section &section : sections)
    if (section.name.starts_with(".nv_debug_ptx_txt") &&
        contains(before(after(section.bytes, ".target"), {"\0", 1}), "debug"))
      text += section.bytes;
  std::ranges::replace(text, '\0', '\n');
  return text;
}

std::vector<Cubin::Relocation> Cubin::relocationsOf(const Section &section) const {
  std::vector<Relocation> relocations;
  for (const Section &table : sections) {
    if ((table.type != SHT_REL && table.type != SHT_RELA) ||
        table.info != &section - sections.data())
      continue;
    for (Reader rows(table.bytes, what); !rows.empty();) {
      auto offset = rows.next<uint64_t>();
      auto type = rows.next<uint32_t>(), symbol = rows.next<uint32_t>();
      auto addend = table.type == SHT_RELA ? std::optional(rows.next<uint64_t>()) : std::nullopt;
      if (symbol < symbolAddresses.size())
        relocations.push_back({offset, symbolAddresses[symbol], type, addend});
    }
  }
  return relocations;
}

std::string Cubin::relocated(std::string_view name) const {
  constexpr uint32_t absolute64 = 2;
  auto found = std::ranges::find(sections, name, &Section::name);
  if (found == sections.end())
    return "";
  std::string bytes(found->bytes);
  for (const auto &[offset, address, type, addend] : relocationsOf(*found))
    if (type == absolute64) {
      auto inPlace = Reader(bytes, what).at<uint64_t>(offset);
      llvm::support::endian::write64le(&bytes[offset], address + addend.value_or(inPlace));
    }
  return bytes;
}

std::optional<uint64_t> Cubin::referenceAt(const Text &text, uint32_t offset) const {
  for (const Relocation &relocation : relocationsOf(sections[text.section]))
    if (relocation.offset == offset)
      return relocation.symbolAddress;
  return std::nullopt;
}

} // namespace warpsmith::binary
