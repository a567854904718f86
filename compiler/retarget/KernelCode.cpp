#include "compiler/retarget/KernelCode.h"

#include "compiler/binary/Parameters.h"
#include "compiler/ptxas/Disassembler.h"
#include "compiler/ptxas/Process.h"
#include "compiler/ptxas/PtxModule.h"
#include "compiler/retarget/sass/Translate.h"
#include "simulator/ptx/Syntax.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::retarget {

static std::string chooseEntry(std::vector<std::string_view> entries, const std::string &wanted) {
  constexpr size_t shown = 8;
  if (entries.empty())
    refuse("it is neither a cubin nor PTX with an entry");
  if (wanted.empty() ? entries.size() == 1 : std::ranges::count(entries, wanted) == 1)
    return wanted.empty() ? std::string(entries.front()) : wanted;
  size_t count = entries.size();
  entries.resize(std::min(count, shown));
  refuse("the description's \"entry\" must name one of its {}: {}{}", counted(count, "kernel"),
         fmt::join(entries, ", "), count > shown ? ", ..." : "");
}

static KernelCode readPtx(std::string text, const std::string &wanted) {
  if (text.starts_with(byteOrderMark))
    text.erase(0, byteOrderMark.size());
  ptxas::PtxModule module(text);
  std::vector<std::string_view> entries;
  for (const ptxas::PtxEntry &entry : module.entries())
    entries.push_back(entry.symbol);
  KernelCode code{chooseEntry(entries, wanted), std::move(text)};

  // The other entries may use what the simulator does not know. Blanking them keeps line numbers.
  auto at = [&](const char *place) { return code.ptx.begin() + (place - module.text().data()); };
  for (const ptxas::PtxEntry &entry : module.entries())
    if (entry.symbol != code.entry)
      std::replace_if(
          at(entry.tokens.front().data()), at(entry.tokens.back().data() + 1),
          [](char c) { return c != '\n'; }, ' ');
  sim::ptx::Module syntax = sim::ptx::parse(code.ptx);
  const sim::ptx::Function *function = syntax.findFunction(code.entry);
  if (!function)
    refuse("its entry '{}' cannot be read", code.entry);
  for (unsigned parameter : function->parameters)
    code.parameterSizes.push_back(syntax.variables[parameter].size);
  return code;
}

static std::string disassemble(const std::filesystem::path &cubin,
                               const std::filesystem::path &ptxas) {
  std::string program = ptxas::findDisassembler(ptxas);
  ptxas::ProcessResult result =
      ptxas::runProcess({program, "--print-code", "--no-dataflow", absolute(cubin)});
  if (result.exitStatus != 0)
    refuse("nvdisasm cannot read it: {}", before(trim(result.output), "\n"));
  return std::move(result.output);
}

static KernelCode readCubin(std::string bytes, const std::filesystem::path &path,
                            const std::string &wanted, const std::filesystem::path &ptxas) {
  KernelCode code{.cubin = std::move(bytes)};
  binary::Cubin cubin(code.cubin);
  if (cubin.architecture != 80)
    refuse("it is a cubin for {}, but only those for sm_80 are read; give its PTX", cubin.target);
  if (!cubin.isLinked)
    refuse("it has not been through the device linker");
  std::vector<std::string_view> entries;
  for (const binary::Function &function : cubin.functions)
    if (function.isEntry)
      entries.push_back(function.name);
  code.entry = chooseEntry(entries, wanted);

  const binary::Function &function =
      *std::ranges::find(cubin.functions, code.entry, &binary::Function::name);
  sass::Signature signature{code.entry, binary::readParameters(cubin, code.entry), function.frame};
  for (const binary::Parameter &parameter : signature.parameters)
    code.parameterSizes.push_back(parameter.size);
  constexpr int64_t alignment = 16;
  code.extraSharedBytes =
      (cubin.texts[function.text].staticShared + alignment - 1) / alignment * alignment;
  sass::Translation translation = sass::translate(disassemble(path, ptxas), signature);
  code.ptx = std::move(translation.ptx);
  code.origins = std::move(translation.origins);
  return code;
}

KernelCode KernelCode::read(const std::filesystem::path &path, const std::string &entry,
                            const std::filesystem::path &ptxas) {
  std::string bytes = readFile(path);
  try {
    return binary::isCubin(bytes) ? readCubin(std::move(bytes), path, entry, ptxas)
                                  : readPtx(std::move(bytes), entry);
  } catch (const Error &why) {
    refuse("{}: {}", path.string(), why.what());
  }
}

static std::string quoteLine(std::string_view text, size_t line) {
  constexpr size_t longest = 120;
  for (size_t passed = 1; passed < line; ++passed)
    text = after(text, "\n");
  std::string words = fmt::to_string(fmt::join(split(before(text, "\n"), whitespace), " "));
  std::erase_if(words, [](unsigned char c) { return c < ' ' || c > '~'; });
  std::string_view instruction = trim(before(words, "//"), " ;");
  return fmt::format("PTX line {} `{}{}`", line, instruction.substr(0, longest),
                     instruction.size() > longest ? "..." : "");
}

std::string KernelCode::quoteInstructions(std::string_view message) const {
  constexpr std::string_view marker = "PTX line ";
  std::string quoted;
  while (contains(message, marker)) {
    quoted += before(message, marker);
    message = after(message, marker);
    std::string_view digits = message.substr(0, message.find_first_not_of("0123456789"));
    message.remove_prefix(digits.size());
    // The simulator quotes the PTX itself.
    if (message.starts_with(" `"))
      message = after(message.substr(2), "`");
    size_t line = parseCount(digits).value_or(0);
    quoted += origins.contains(line) ? origins.at(line) : quoteLine(ptx, line);
  }
  return quoted.append(message);
}

} // namespace warpsmith::retarget
