// A record starts with a line that has the hashes of its object and of the other lines. Each of
// those has a target, a function, its code and its remarks, with tabs between them.

#include "compiler/spills/WarningRecord.h"

#include "compiler/binary/Containers.h"
#include "compiler/ptxas/Demangle.h"
#include "compiler/ptxas/Process.h"
#include "compiler/spills/Reassembly.h"
#include "compiler/spills/Remarks.h"
#include "support/Files.h"
#include "support/ScratchFolder.h"
#include "support/Text.h"

#include "llvm/Support/xxhash.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::string_view unlinked = "unlinked";

static fs::path recordOf(fs::path object) { return object += ".ptxas-warnings"; }

static std::string headingOf(const fs::path &object, std::string_view rows) {
  return fmt::format("# what ptxas said of the object {:016x}, format 1, checksum {:016x}\n",
                     llvm::xxh3_64bits(binary::mapFile(object).view), llvm::xxh3_64bits(rows));
}

/// The symbols of an anonymous namespace may differ between two runs of nvcc.
static std::string keyOf(std::string_view target, std::string_view symbol) {
  return fmt::format("{}\t{}", target, ptxas::readableSignature(std::string(symbol)));
}

std::string printRecordRows(const binary::Program &program, std::string_view log,
                            const ptxas::Report &report) {
  std::map<std::string, uint64_t, std::less<>> hashes;
  for (const binary::Kernel &kernel : readKernels(program))
    hashes[kernel.symbol] = kernel.codeHash;
  std::string rows;
  for (const auto &[symbol, said] : findRemarks(program, log, report))
    rows += fmt::format("{}\t{}\t{}\n", keyOf(program.cubin.target, symbol),
                        program.cubin.isLinked ? std::to_string(hashes[symbol]) : unlinked,
                        fmt::join(said, "\t"));
  return rows;
}

static bool hasAny(const Words &command, std::initializer_list<std::string_view> flags) {
  return std::ranges::find_first_of(command, flags) != command.end();
}

/// Whether ptxas runs within the device linker.
static bool optimisesAtLink(const Words &command) {
  return hasAny(command, {"-dlink", "--device-link"}) &&
         hasAny(command, {"-dlto", "--dlink-time-opt"});
}

/// Any other link prints no warnings, whatever ptxas said of its inputs.
static bool runsPtxas(const Words &command) {
  return optimisesAtLink(command) || hasAny(command, {"-c", "--compile", "-dc", "--device-c",
                                                      "-cubin", "--cubin", "-fatbin", "--fatbin"});
}

/// nvcc does not say which target a warning is for. So it runs once more, away from the build's
/// files, and prints each of its steps.
static std::string rowsFromSecondRun(Words command) {
  bool links = optimisesAtLink(command);
  ScratchFolder scratch;
  for (size_t i = 1; i < command.size(); ++i)
    if (command[i - 1] == "-o" || command[i - 1] == "-MF")
      command[i] = scratch.path / ("output" + command[i - 1]);
  command.insert(command.end(),
                 {"--verbose", "--threads=1", "-Xptxas=-v", "--keep", "--keep-dir", scratch.path});
  ptxas::ProcessResult result = ptxas::runProcess(std::move(command));
  if (result.exitStatus != 0)
    refuse("nvcc failed when it was run again");
  std::string_view step = links ? "\n#$ nvlink " : "\n#$ ptxas ";
  std::string rows;
  for (auto rest = after(result.output, step); !rest.empty(); rest = after(rest, step)) {
    // A step has `"INPUT" -o "OUTPUT"`.
    std::string_view line = before(rest, "\n"), log = before(after(rest, "\n"), "#$ ");
    std::string_view input = trim(before(line, " -o \""), "\" ");
    input.remove_prefix(input.rfind('"') + 1);
    std::string cubin = readFile(before(after(line, " -o \""), "\""));
    rows += printRecordRows(binary::Program(cubin), log,
                            links ? ptxas::Report() : ptxas::parseReport(log, readFile(input)));
  }
  return rows;
}

/// The rows of a cubin for which ptxas printed no warning. Old cubins do not record their flags.
static std::string rowsWithoutWarnings(const binary::Program &program, const Words &nvcc) {
  std::string command = fmt::to_string(fmt::join(nvcc, " "));
  for (std::string_view flag : split(program.cubin.ptxasFlags.value_or(command), " ,="))
    if (hidesWarnings(flag))
      refuse("{} turns them off", flag);
  return printRecordRows(program, "", {});
}

static void writeRecord(const fs::path &object, const Words &nvcc, std::string_view output) {
  std::string rows;
  for (const binary::Unit &unit : binary::findUnits(binary::mapFile(object), object))
    for (const binary::Image &image : unit.images) {
      // Link-time optimisation runs ptxas itself, so these warnings would be of other code.
      if (image.kind == binary::Image::Kind::Other)
        return;
      if (image.kind == binary::Image::Kind::Cubin)
        rows += image.read([&](std::string_view bytes) {
          return rowsWithoutWarnings(binary::Program(bytes), nvcc);
        });
    }
  if (std::ranges::any_of(ptxas::parseWarnings(output), std::not_fn(repeatsFigure),
                          &ptxas::Warning::remark))
    rows = rowsFromSecondRun(nvcc);
  writeFileAtomically(recordOf(object), headingOf(object, rows) + rows);
}

int compileAndRecord(const Words &command) {
  ptxas::ProcessResult result = ptxas::runProcess(command);
  fmt::print(stderr, "{}", result.output);
  // Another launcher, such as ccache, may come first.
  auto nvcc = std::ranges::find(command, "nvcc", [](fs::path word) { return word.filename(); });
  if (result.exitStatus != 0 || !runsPtxas({nvcc, command.end()}))
    return result.exitStatus;
  auto flag = std::find(nvcc, command.end(), "-o");
  if (command.end() - flag < 2) {
    fmt::print(stderr, "note: ptxas's warnings are not recorded: the command has no `-o FILE`\n");
    return 0;
  }
  // The build has succeeded, and the gate will say that the warnings are not known.
  try {
    std::error_code ignored;
    fs::remove(recordOf(flag[1]), ignored);
    writeRecord(flag[1], {nvcc, command.end()}, result.output);
  } catch (const Error &error) {
    fmt::print(stderr, "note: ptxas's warnings for '{}' are not recorded: {}\n", flag[1],
               error.what());
  }
  return 0;
}

void WarningRecords::addObject(const fs::path &object) {
  if (std::error_code error; !fs::exists(recordOf(object), error) || !fs::exists(object, error))
    return;
  std::string text = readFile(recordOf(object));
  if (std::string_view rows = after(text, "\n"); text.starts_with(headingOf(object, rows)))
    addRows(rows);
}

void WarningRecords::addRows(std::string_view rows) {
  for (std::string_view row : split(rows, "\n"))
    if (std::vector<std::string_view> cells = split(row, "\t"); cells.size() >= 3)
      builds.emplace(fmt::format("{}\t{}", cells[0], cells[1]),
                     Build{std::string(cells[2]), {cells.begin() + 3, cells.end()}});
}

bool WarningRecords::collect(const Measurement &kernel, std::string_view symbol,
                             std::string_view code, Words &remarks) const {
  bool isRecorded = false;
  auto [first, last] = builds.equal_range(keyOf(kernel.source->writtenFor->name, symbol));
  for (const auto &[key, build] : std::ranges::subrange(first, last))
    if (build.code == code) {
      isRecorded = true;
      remarks.insert(remarks.end(), build.remarks.begin(), build.remarks.end());
    }
  return isRecorded;
}

void WarningRecords::apply(std::span<Measurement *const> kernels) const {
  if (builds.empty())
    return;
  std::multimap<std::string_view, Measurement *> separate;
  for (Measurement *kernel : kernels) {
    Words remarks;
    if (collect(*kernel, kernel->code.symbol, std::to_string(kernel->code.codeHash), remarks)) {
      addBuildRemarks(*kernel, remarks);
      kernel->warningGap = WarningGap::None;
    }
    // Link-time optimisation may be mixed with code that ptxas had already built.
    if (collect(*kernel, kernel->code.symbol, unlinked, remarks))
      separate.emplace(kernel->code.symbol, kernel);
  }
  if (separate.empty())
    return;
  // A separately compiled kernel also gets the warnings of its callees in other objects.
  kernels.front()->source->cubin->read([&](std::string_view bytes) {
    binary::Program program(bytes);
    const std::vector<binary::Function> &functions = program.cubin.functions;
    for (uint32_t entry = 0; entry < functions.size(); ++entry)
      for (auto [symbol, kernel] : llvm::make_range(separate.equal_range(functions[entry].name))) {
        Words remarks;
        bool isWhole = true;
        for (uint32_t reached : program.reachableFrom(entry))
          isWhole &= collect(*kernel, functions[reached].name, unlinked, remarks);
        if (isWhole)
          kernel->warningGap = WarningGap::None;
        addBuildRemarks(*kernel, remarks);
      }
  });
}

} // namespace warpsmith::spills
