// warpsmith-fit: refits the cost models' constants to tuning records.

#include "compiler/arbiter/Arbiter.h"
#include "compiler/arbiter/KernelNames.h"
#include "compiler/pipeline/Compilation.h"
#include "dialects/graph/Model.h"
#include "support/Error.h"
#include "tools/warpsmith-fit/Fit.h"

#include "llvm/Support/CommandLine.h"

using namespace warpsmith;
namespace cl = llvm::cl;

static cl::OptionCategory category("Options");
static cl::opt<std::string> recordFile(cl::Positional, cl::Required, cl::desc("RECORDS"),
                                       cl::cat(category));
static cl::list<std::string> modelFiles(cl::Positional, cl::OneOrMore, cl::desc("MODEL"),
                                        cl::cat(category));
static cl::opt<double> restraint("restraint", cl::init(0.1), cl::cat(category),
                                 cl::desc("The price of moving a constant (default 0.1)"));
static cl::opt<bool> lists("list", cl::cat(category),
                           cl::desc("Fit nothing, and print each time beside its estimate"));
static cl::opt<bool> writes("write", cl::cat(category),
                            cl::desc("Write the new constants to the table"));
static cl::opt<std::string>
    tableFile("table", cl::value_desc("FILE"), cl::cat(category),
              cl::desc("The cost table (default: the card's in arch-tables/cost)"));

namespace {

/// The records as races, with the models that their candidates refer to.
struct Field {
  void addModel(const std::string &file, llvm::ArrayRef<arbiter::Record> records);
  void addRace(const arbiter::Measurement &measurement, const schedules::Problem &problem,
               const std::string &name);

  Card card;
  std::deque<Compilation> models;
  std::deque<arbiter::Arbiter> arbiters;
  std::set<const arbiter::Record *> used;
  std::vector<fit::Race> races;
};

} // namespace

void Field::addRace(const arbiter::Measurement &measurement, const schedules::Problem &problem,
                    const std::string &name) {
  // Skip records with other dynamic sizes than the bucket's, since an estimate averages over those.
  const arbiter::Record &record = *measurement.record;
  if (record.dims.size() > problem.bucketExtent().symbols().size() ||
      measurement.seconds.size() < 2 || !used.insert(&record).second)
    return;
  fit::Race &race = races.emplace_back(name, record.last);
  for (auto [contender, seconds] : measurement.seconds)
    race.timings.push_back({&contender->candidate, seconds});
  std::ranges::sort(race.timings, {}, &fit::Timing::seconds);
}

void Field::addModel(const std::string &file, llvm::ArrayRef<arbiter::Record> records) {
  const arbiter::Key &key = records.front().key;
  const Target *target = findTarget(key.target);
  if (!target)
    refuse("{}: the target is unknown", records.front().place);
  Compilation &model =
      models.emplace_back(file, CompileOptions{.targets = {target}, .card = &card});
  arbiter::KernelNames names;
  for (auto op : graph::getModel(model.fused()).getOps<graph::OpKind>()) {
    arbiter::Arbiter &arbiter = arbiters.emplace_back(op, *target, card);
    if (mlir::failed(arbiter.gather({})))
      refuse("{} does not compile", file);
    arbiter.consult(records);
    std::string name = file + " " + names.claim(op);
    for (const arbiter::Measurement &measurement : arbiter.measurements())
      addRace(measurement, arbiter.problem, name);
  }
}

static void report(std::string_view when, llvm::ArrayRef<fit::Race> races) {
  double logSum = 0, worst = 1;
  for (const fit::Race &race : races) {
    logSum += std::log(race.loss());
    worst = std::max(worst, race.loss());
  }
  fmt::print("{}: the pick over the fastest of {} records: mean {:.3f}, worst {:.3f}\n", when,
             races.size(), std::exp(logSum / races.size()), worst);
}

static void list(const fit::Race &race) {
  fmt::print("{} at {}: {:.3f}\n", race.name, race.size, race.loss());
  const fit::Timing &pick = race.pick();
  for (const fit::Timing &timing : race.timings)
    fmt::print("  {:9.2f} us, estimated {:9.2f}  {}{}\n", timing.seconds * 1e6,
               timing.candidate->cost(race.size) * 1e6, timing.candidate->name,
               &timing == &pick ? "  (the pick)" : "");
}

static void run() {
  if (!std::isfinite(restraint) || restraint < 0)
    refuse("--restraint must be a number from 0 up");
  arbiter::Records file = arbiter::readRecords(recordFile.getValue());
  for (const std::string &problem : file.problems)
    fmt::print(stderr, "warning: {}\n", problem);
  if (file.records.empty())
    refuse("{} has no records", recordFile.getValue());
  Field field{parseCard(file.records.front().key.card)};
  fit::CostTable table(tableFile.empty() ? COST_FOLDER "/" + field.card.name + ".tsv"
                                         : tableFile.getValue(),
                       field.card);
  // Records are of short bursts, in which energy costs no time.
  table.costs.matmul.energyWeight = table.costs.plain.energyWeight = 0;
  field.card.costs = &table.costs;
  for (const std::string &model : modelFiles)
    field.addModel(model, file.records);
  if (field.races.empty())
    refuse("no record of {} is a current one for these models", recordFile.getValue());
  if (lists)
    llvm::for_each(field.races, list);
  report("before", field.races);
  if (lists)
    return;

  fit::improve(table.constants, field.races, restraint);
  for (const fit::Constant &constant : table.constants)
    if (constant.shift != 0)
      fmt::print("{}: {} -> {:.3g}\n", constant.name, constant.cell, constant.value);
  report("refitted", field.races);
  if (writes)
    table.write();
}

int main(int argc, char **argv) try {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Refits the cost models to the records of some models\n");
  run();
  return 0;
} catch (const Error &error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
