// `warpsmith bench`: a bundle's latency, and each kernel's share of it.

#include "compiler/report/Json.h"
#include "runtime/Profile.h"
#include "support/Files.h"
#include "support/TextTable.h"
#include "tools/warpsmith/BenchInputs.h"
#include "tools/warpsmith/BenchPage.h"
#include "tools/warpsmith/Bound.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/Devices.h"
#include "tools/warpsmith/TensorFolder.h"

namespace warpsmith::cli {

using namespace runtime;
using report::Json, report::Object;

namespace {

struct BenchCommand {
  void run() const;

  std::string path, inputFolder, page, deviceName = "0";
  std::vector<std::string> dims;
  bool asJson = false;
};

} // namespace

/// Names the kernels that take over twice their bound, beyond the time of any launch and graph.
static void printGaps(const Model &model, const Profile &profile) {
  constexpr double far = 2, launchSeconds = 2e-6, graphSeconds = 5e-6;
  for (const KernelProfile &row : profile.kernels) {
    double bound = Bound(row, model).seconds();
    if (bound == 0 || row.seconds < far * (bound + row.launches * launchSeconds + graphSeconds))
      continue;
    fmt::print("\n{} is far from its bound: it takes {:.1f} times as long{}\n", row.kernel->name,
               row.seconds / bound, row.kernel->opKind == "rows" ? "; `inspect` may say why" : "");
  }
}

static void printTable(const Model &model, const Profile &profile) {
  int64_t launches = 0;
  double total = 0;
  for (const KernelProfile &row : profile.kernels)
    launches += row.launches, total += row.seconds;
  fmt::print("{} on {}, with {}\nlatency: {:.4f} ms in {}\n\n", model.plan().target,
             model.device().name, printable(profile.dimensions), profile.seconds * 1e3,
             counted(launches, "launch", "es"));

  TextTable table("lrrrrr");
  table.add({"kernel", "share", "launches", "us each", "TFLOP/s", "GB/s", "candidate"});
  for (const KernelProfile &row : profile.kernels)
    table.add({row.kernel->name, fmt::format("{:.1f}%", 100 * row.seconds / total),
               std::to_string(row.launches),
               fmt::format("{:.1f}", row.seconds * 1e6 / row.launches),
               row.flops > 0 ? fmt::format("{:.1f}", row.flops / row.seconds / 1e12) : "-",
               fmt::format("{:.0f}", row.bytes / row.seconds / 1e9), row.kernel->candidate});
  fmt::print("{}", table.str());
  printGaps(model, profile);
}

static void printJson(const Model &model, const Profile &profile) {
  auto kernel = [&](const KernelProfile &row) {
    return Object{{"name", row.kernel->name},
                  {"op_kind", row.kernel->opKind},
                  {"candidate", row.kernel->candidate},
                  {"launches", row.launches},
                  {"seconds", row.seconds},
                  {"flops", row.flops},
                  {"bytes", row.bytes},
                  {"bound_seconds", Bound(row, model).seconds()}};
  };
  Json whole = Object{{"target", model.plan().target},
                      {"device", model.device().name},
                      {"dimensions", profile.dimensions},
                      {"seconds", profile.seconds},
                      {"kernels", Json::arrayOf(profile.kernels, kernel)}};
  fmt::print("{}\n", whole.str());
}

void BenchCommand::run() const {
  if (!inputFolder.empty() && !dims.empty())
    throw UsageError{"the files of --inputs have their own sizes, so --dim cannot go with it"};
  if (!page.empty() && !page.ends_with(".html"))
    throw UsageError{"-o writes a web page, so give it a name that ends in .html"};
  Bundle bundle(path);
  std::vector<std::filesystem::path> sources;
  if (!inputFolder.empty())
    sources = tensorFiles(inputFolder, bundle.manifest.inputs);
  if (!page.empty()) {
    for (const auto &file : std::filesystem::recursive_directory_iterator(path))
      sources.push_back(file);
    checkSparesInputs(page, sources);
  }
  std::vector<HostTensor> inputs = inputFolder.empty() ? makeBenchInputs(bundle.manifest, dims)
                                                       : readInputs(inputFolder, bundle.manifest);
  std::unique_ptr<Model> model = loadModel(std::move(bundle), deviceName);
  if (model->device().driver.executesPtx)
    fmt::print(stderr, "note: these are the simulator's own times, and say nothing about a card\n");
  Profile measured;
  try {
    measured = profile(*model, inputs);
  } catch (const FaultError &fault) {
    if (!inputFolder.empty())
      throw;
    if (!narrowIntegers(*model, inputs))
      refuse("{}; the inputs were made up, so give real ones with --inputs", fault.what());
    measured = profile(*model, inputs);
  }
  (asJson ? printJson : printTable)(*model, measured);
  if (!page.empty())
    writeFileAtomically(page, printPage(path, *model, measured));
}

void declareBench(Command program) {
  auto bench = std::make_shared<BenchCommand>();
  program.subcommand("bench", "Time a bundle, and each of its kernels")
      .required("BUNDLE", bench->path, "A folder that `compile` wrote")
      .optional("--dim", bench->dims, "NAME=N (default: 1 for a batch, otherwise 128)")
      .optional("--inputs", bench->inputFolder,
                "A folder with NAME.npy for each input (default: make them up)")
      .optional("--device", bench->deviceName, "A card's number (default 0), sim or sim:TARGET")
      .optional("-o,--output", bench->page, "Also write a page with a timeline, as NAME.html")
      .flag("--json", bench->asJson, "Print JSON")
      .action([bench] { bench->run(); });
}

} // namespace warpsmith::cli
