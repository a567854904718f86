#include "compiler/ptxas/Assembler.h"

#include "compiler/ptxas/Process.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/ScratchFolder.h"
#include "support/Text.h"

#include <elf.h>

#include <cstring>

namespace warpsmith::ptxas {

namespace fs = std::filesystem;

/// Advice for ptxas's "Instruction 'wgmma.fence' not supported on .target 'sm_90'": what to use.
static std::string wayForward(std::string_view output) {
  const Target *written = findTarget(before(after(output, "not supported on .target '"), "'"));
  for (const FeatureInfo &info : allFeatures())
    if (written && !written->has(info.feature) &&
        contains(output, fmt::format("Instruction '{}", info.name)))
      return "\n" + whyLacks(*written, info.feature);
  return "";
}

static std::string explainRejection(const Toolkit &toolkit, const Target &target,
                                    std::string_view label, const ProcessResult &result) {
  if (contains(result.output, "is not defined for option 'gpu-name'"))
    return fmt::format(
        "ptxas {} ({}) is too old for {}, which needs PTX {}: install a newer CUDA toolkit",
        toolkit.version, toolkit.ptxas.string(), target.name, formatPtxVersion(target.ptxVersion));
  if (std::string_view versions = after(result.output, "Unsupported .version "); !versions.empty())
    return fmt::format(
        "ptxas {} ({}) is too old for {}: that is PTX {}, and it reads up to {}. Name a newer "
        "one in WARPSMITH_PTXAS",
        toolkit.version, toolkit.ptxas.string(), label, before(versions, ";"),
        before(after(versions, "'"), "'"));

  constexpr int mostLines = 10;
  int count = 0;
  std::string quoted;
  for (std::string_view line : split(result.output, "\r\n"))
    if (!line.starts_with("ptxas info") && !line.starts_with(' ') && ++count <= mostLines)
      quoted += fmt::format("\n  {}", line);
  if (count > mostLines)
    quoted += fmt::format("\n  and {} more lines", count - mostLines);
  return fmt::format("ptxas {} rejected {} for {} (exit status {}){}{}", toolkit.version, label,
                     target.name, result.exitStatus, quoted, wayForward(result.output));
}

/// Whether the cubin has all of its header tables. ptxas ignores a failure of its last write.
static bool isWhole(std::string_view cubin) {
  Elf64_Ehdr header;
  if (cubin.size() < sizeof header)
    return false;
  std::memcpy(&header, cubin.data(), sizeof header);
  return header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize <= cubin.size() &&
         header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize <= cubin.size();
}

[[noreturn]] static void refuseUnwritten(const fs::path &cubin, std::string_view label) {
  refuse("ptxas could not write the whole cubin for {}; the disk that holds {} may be full (set "
         "TMPDIR to use another)",
         label, cubin.parent_path().parent_path().string());
}

Assembly assemble(const Toolkit &toolkit, std::string_view ptx, const Target &target,
                  std::string_view label) {
  ScratchFolder scratch;
  fs::path input = scratch.path / "input.ptx", output = scratch.path / "output.cubin";
  FileWriter(input).write(ptx).close();
  std::vector<std::string> command{toolkit.ptxas, "-v", "-arch", target.name, input, "-o", output};
  command.insert(command.end(), toolkit.flags.begin(), toolkit.flags.end());
  ProcessResult result = runProcess(std::move(command));
  result.output = replaceAll(std::move(result.output), input.native(), label);
  if (contains(result.output, "Internal error: writing file"))
    refuseUnwritten(output, label);
  if (result.exitStatus != 0)
    throw Rejection(explainRejection(toolkit, target, label, result), result.output);
  if (!fs::exists(output))
    refuse("{} reported success on {} but wrote no cubin", toolkit.ptxas.string(), label);

  Assembly assembly{.cubin = readFile(output)};
  if (!isWhole(assembly.cubin))
    refuseUnwritten(output, label);
  for (std::string_view line : split(result.output, "\r\n"))
    if (!contains(line, "Compile time ="))
      assembly.log.append(line).push_back('\n');
  assembly.report = parseReport(assembly.log, ptx);
  return assembly;
}

} // namespace warpsmith::ptxas
