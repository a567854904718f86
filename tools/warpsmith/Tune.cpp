// `warpsmith tune`: measures a model's candidates on a device, for `compile --tuning`.

#include "compiler/arbiter/Records.h"
#include "compiler/targets/Selection.h"
#include "compiler/tuning/Tuner.h"
#include "support/Text.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/CompileArguments.h"
#include "tools/warpsmith/Devices.h"

namespace warpsmith::cli {

using runtime::Device;
using Clock = std::chrono::steady_clock;

namespace {

/// Longer times would overflow a clock.
constexpr double year = 365 * 86400.0;

struct TuneCommand {
  void run() const;
  void tune(tuning::Watch &watch, Clock::time_point deadline) const;

  std::vector<std::string> models, targets, only;
  std::string output, device = "0";
  double budget = INFINITY, timeout = INFINITY;
  int64_t breadth = 16;
  CompileArguments arguments;
};

} // namespace

/// Records are filed under a card, and only a compile for that card will use them.
static const Card &cardFor(const Device &device, const Card *named, const Target &target) {
  if (device.driver.executesPtx)
    return named ? *named : defaultCard(target);
  const Card *found = identify(device);
  if (found && named && found != named)
    refuse("--card says {}, but the device is {}", named->name, device.name);
  if (!found && !named)
    refuse("{} is not among the cards of `warpsmith targets`; name the nearest with --card, here "
           "and when you compile",
           device.name);
  return found ? *found : *named;
}

void TuneCommand::tune(tuning::Watch &watch, Clock::time_point deadline) const {
  constexpr double cardTimeout = 10, simulatorTimeout = 600;
  TargetList named = targets.empty() ? targetsFromEnvironment() : resolveTargets(targets);
  if (named.empty())
    named = {&targetOfDevice(device)};
  if (named.size() != 1)
    refuse("tune takes one target at a time; the same file can hold the records of several");
  const Target &target = *named.front();
  std::shared_ptr<Device> opened = openDevice(device, target.name);
  if (!canRun(*opened, target))
    refuse("{} cannot run the kernels of {}", opened->name, target.name);

  double usual = opened->driver.executesPtx ? simulatorTimeout : cardTimeout;
  tuning::TuneOptions options{.models = models,
                              .output = output,
                              .compile = arguments.options(named),
                              .device = opened,
                              .only = only,
                              .breadth = size_t(breadth),
                              .timeout = std::isfinite(timeout) ? std::min(timeout, year) : usual,
                              .deadline = deadline};
  options.compile.card = &cardFor(*opened, options.compile.card, target);
  arbiter::prepareFile(output);
  tuning::tune(options, watch);
}

void TuneCommand::run() const {
  constexpr double shortest = 1e-3;
  if (!(budget >= shortest) || !(timeout >= shortest) || breadth < 1)
    throw UsageError{"--budget, --timeout and --breadth must be positive"};
  auto allowed = std::chrono::duration<double>(std::min(budget, year));
  Clock::time_point deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(allowed);
  tuning::supervise([&](tuning::Watch &watch) { tune(watch, deadline); });
}

void declareTune(Command program) {
  auto tune = std::make_shared<TuneCommand>();
  Command command =
      program.subcommand("tune", "Check and time a model's candidates, for `compile --tuning`");
  command.required("MODEL", tune->models, "One or more .onnx or .mlir files")
      .required("-o,--output", tune->output, "The tuning file to write, or to add to")
      .optional("--device", tune->device, "A card's number (default 0), sim or sim:TARGET")
      .optional("--target", tune->targets, "Such as sm_90a (default: the device's)")
      .optional("--only", tune->only,
                "An op-kind or a node to tune; may be repeated (default: all)")
      .optional("--budget", tune->budget, "Seconds after which to stop (default: no limit)")
      .optional("--breadth", tune->breadth, "Candidates to try for each bucket (default 16)")
      .optional("--timeout", tune->timeout,
                "Seconds after which a candidate counts as hung (default 10; simulated, 600)");
  tune->arguments.declareProblem(command);
  tune->arguments.declareToolkit(command);
  command.action([tune] { tune->run(); });
}

} // namespace warpsmith::cli
