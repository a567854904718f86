// `warpsmith run`: a bundle on a device, from .npy files to .npy files.

#include "runtime/HostRun.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/Devices.h"
#include "tools/warpsmith/TensorFolder.h"

#include <utility>

namespace warpsmith::cli {

using namespace runtime;

namespace {

struct RunOptions {
  std::string bundle, inputs, outputs, device = "0";
  int64_t seed = 0;
};

} // namespace

static void run(const RunOptions &options) {
  if (!std::in_range<uint32_t>(options.seed))
    refuse("--seed must be from 0 to {}, not {}", UINT32_MAX, options.seed);
  Bundle bundle(options.bundle);
  std::vector<HostTensor> inputs = readInputs(options.inputs, bundle.manifest);
  std::vector<std::filesystem::path> inputFiles =
      tensorFiles(options.inputs, bundle.manifest.inputs);
  for (const std::filesystem::path &output : tensorFiles(options.outputs, bundle.manifest.outputs))
    checkSparesInputs(output, inputFiles);
  std::unique_ptr<Model> model = loadModel(std::move(bundle), options.device);
  writeTensors(options.outputs, model->manifest().outputs,
               runOnHost(*model, inputs, {.seed = uint32_t(options.seed)}).outputs);
}

void declareRun(Command program) {
  auto options = std::make_shared<RunOptions>();
  program.subcommand("run", "Run a bundle on a card or on the simulator")
      .required("BUNDLE", options->bundle, "A folder that `compile` wrote")
      .required("--inputs", options->inputs, "A folder with NAME.npy for each input")
      .required("--outputs", options->outputs, "The folder to write NAME.npy to for each output")
      .optional("--device", options->device, "A card's number (default 0), sim or sim:TARGET")
      .optional("--seed", options->seed, "For a model that draws random numbers (default 0)")
      .action([options] { run(*options); });
}

} // namespace warpsmith::cli
