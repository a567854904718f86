#include "compiler/spills/Pairing.h"

#include "compiler/ptxas/Demangle.h"
#include "compiler/ptxas/Report.h"
#include "compiler/spills/EntryNames.h"
#include "compiler/spills/Remarks.h"

namespace warpsmith::spills {

/// The remark that tells what stands in for the target's own machine code; empty if nothing does.
/// Loose PTX for the target is its own code, since the user chose to give no more.
static std::string standInCode(const Measurement &kernel, const Target &target) {
  const Source &source = *kernel.source;
  const Target &written = *source.writtenFor;
  if (written.capability == target.capability && written.suffix < target.suffix)
    return std::string(lostSuffixPrefix) + target.name;
  if (written == target && (kernel.reading == Reading::Cubin || !source.packedPtx || source.cubin))
    return "";
  return fmt::format("{}{}{}", standInPrefix, kernel.reading == Reading::Ptx ? "compute" : "sm",
                     written.name.substr(written.name.find('_')));
}

static Figures figuresOf(const Survey &survey, const Measurement &kernel,
                         const std::set<std::string> &requested) {
  if (kernel.reading == Reading::LeftOut)
    return {.spill = {}, .spillLoads = {}, .stack = {}, .remarks = {"left-out"}};
  const binary::Kernel &code = kernel.code;
  Figures figures{.spill = code.spills ? Figure(code.spills->stores) : std::nullopt,
                  .spillLoads = code.spills ? Figure(code.spills->loads) : std::nullopt,
                  .stack = code.stack,
                  .sharedSpill = code.sharedSpills.stores,
                  .sharedSpillLoads = code.sharedSpills.loads};
  for (const std::string &remark : kernel.remarks)
    figures.remarks.emplace(ptxas::remarkCode(remark));
  if (std::string standIn = standInCode(kernel, *survey.target); !standIn.empty())
    figures.remarks.insert(standIn);
  for (const std::string &column : requested)
    figures.requested[column] = column == "registers" ? code.registers : kernel.sharedBytes();
  if (kernel.jitLocal)
    figures.jitLocal[*survey.card] = *kernel.jitLocal;
  return figures;
}

/// Format 1 does not record these remarks, so it cannot tell whether they are new. It was never
/// pinned from a binary, though, so what is wrong with one is new to it.
static Figures asInFormat(Figures figures, int format, const Source &source) {
  bool isBinary = source.isFromBuild && (source.cubin || source.packedPtx);
  if (format == 1)
    std::erase_if(figures.remarks, [&](const std::string &code) {
      return code.starts_with(standInPrefix) ||
             (!isBinary && (code == emptyCode || code.starts_with(lostSuffixPrefix)));
    });
  return figures;
}

namespace {

/// The rows that no kernel has claimed yet.
class Unclaimed {
public:
  enum class Match { Any, SameFigures };

  explicit Unclaimed(const PinTable &table) {
    for (const PinRow *row : table.rows())
      rows[row->entry] = row;
  }

  void claim(Pairing::Pair &pair, std::string_view name, Match match) {
    auto found = pair.pinned ? rows.end() : rows.find(name);
    if (found != rows.end() &&
        (match == Match::Any || found->second->figures.sameAssembly(pair.comparable)))
      pair.pinned = *rows.extract(found).mapped();
  }

  /// The rows' names, under each of the keys that `keysOf` gives a name.
  template <typename KeysOf>
  auto indexBy(KeysOf keysOf) const {
    std::map<std::string_view, std::vector<std::string_view>> index;
    for (const auto &[entry, row] : rows)
      for (std::string_view key : keysOf(entry))
        index[key].push_back(entry);
    return index;
  }

  std::map<std::string_view, const PinRow *> rows;
};

} // namespace

/// The kernel's name, then those that earlier releases gave it.
static std::vector<std::string> namesOf(const Measurement &kernel) {
  const std::string &symbol = kernel.code.symbol;
  std::string origin = kernel.name.substr(0, kernel.name.rfind('/') + 1);
  return {kernel.name, origin + ptxas::readableName(symbol),
          origin + ptxas::readableSignature(symbol), origin + symbol};
}

static void claimRows(std::span<Pairing::Pair> pairs, Unclaimed &unclaimed) {
  using enum Unclaimed::Match;
  for (Pairing::Pair &pair : pairs)
    unclaimed.claim(pair, pair.kernel->name, SameFigures);
  // A new namesake moves the numbers of those after it.
  auto numbered =
      unclaimed.indexBy([](std::string_view entry) { return std::array{unnumbered(entry)}; });
  for (Pairing::Pair &pair : pairs)
    if (!pair.pinned)
      for (std::string_view entry : numbered[unnumbered(pair.kernel->name)])
        unclaimed.claim(pair, entry, SameFigures);
  for (Pairing::Pair &pair : pairs)
    unclaimed.claim(pair, pair.kernel->name, Any);

  // A name has an origin prefix only while another kernel shares it, so match rows either way.
  auto longer = unclaimed.indexBy(shorterNames);
  for (Pairing::Pair &pair : pairs) {
    if (pair.pinned || unclaimed.rows.empty())
      continue;
    for (const std::string &name : namesOf(*pair.kernel)) {
      unclaimed.claim(pair, name, Any);
      for (std::string_view other : shorterNames(name))
        unclaimed.claim(pair, other, SameFigures);
      if (auto found = longer.find(name); found != longer.end())
        for (std::string_view other : found->second)
          unclaimed.claim(pair, other, SameFigures);
    }
  }
}

Pairing::Pairing(const Survey &survey, const PinTable &table, const GateScope &scope) {
  std::set<std::string> requested = scope.requested;
  for (std::string_view column : requestableColumns)
    if (table.hasColumn(column))
      requested.emplace(column);
  for (const std::vector<Measurement> *kernels : {&survey.kernels, &survey.leftOut})
    for (const Measurement &kernel : *kernels) {
      Figures figures = figuresOf(survey, kernel, requested);
      pairs.push_back({&kernel, figures, asInFormat(figures, table.format(), *kernel.source)});
    }
  Unclaimed unclaimed(table);
  claimRows(pairs, unclaimed);
  // A pinned warning stands while it cannot be known, so that a table serves every machine.
  for (Pair &pair : pairs)
    if (pair.pinned && !pair.kernel->knowsWarnings())
      for (const std::string &code : pair.pinned->figures.remarks)
        if (isFromLog(code)) {
          pair.measured.remarks.insert(code);
          pair.comparable.remarks.insert(code);
        }
  for (const auto &[entry, row] : unclaimed.rows)
    if (!scope.isPartial && scope.filter.matches(entry))
      stale.push_back(*row);
}

} // namespace warpsmith::spills
