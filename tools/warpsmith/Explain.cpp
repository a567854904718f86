#include "tools/warpsmith/Explain.h"

#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <map>

namespace warpsmith::cli {

using namespace runtime;
using report::Json, report::Object;

static std::vector<const Kernel *> explainedKernels(const TargetPlan &plan,
                                                    const Operation &operation) {
  std::vector<const Kernel *> kernels;
  for (const Variant &variant : operation.variants)
    for (const Step &step : variant.steps)
      if (const auto *launch = std::get_if<Launch>(&step))
        if (const Kernel &kernel = plan.kernels[launch->kernel];
            kernel.explanation && (kernels.empty() || kernels.back() != &kernel))
          kernels.push_back(&kernel);
  return kernels;
}

static std::string printKernel(const Kernel &kernel) {
  const Explanation &why = *kernel.explanation;
  std::string text = printableLine(2, fmt::format("kernel {}, for {}", kernel.name, why.bucket));
  text += printableLine(3, fmt::format("won: {} ({} tier, accuracy budget {}): {}",
                                       kernel.candidate, kernel.tier, why.budget, why.reason));
  for (const std::string &note : why.notes)
    text += printableLine(3, "note: " + note);
  TextTable losers;
  for (const Loser &loser : why.losers)
    losers.add({"lost: " + loser.candidate, loser.reason});
  return text + losers.str("      ");
}

std::string printExplanations(const TargetPlan &plan) {
  std::string text;
  std::map<const Kernel *, int> firstUsers;
  for (int number = 0; const Operation &operation : plan.operations) {
    ++number;
    if (!operation.fusion)
      continue;
    text += printableLine(1, fmt::format("{}. {}", number, operation.name));
    if (!operation.sourceNodes.empty())
      text += printableLine(2, fmt::format("covers: {}", fmt::join(operation.sourceNodes, ", ")));
    text += printableLine(2, "fused: " + operation.fusion->holds);
    for (const std::string &boundary : operation.fusion->boundaries)
      text += printableLine(2, "not fused with " + boundary);
    for (const Kernel *kernel : explainedKernels(plan, operation)) {
      int first = firstUsers.try_emplace(kernel, number).first->second;
      text += first == number
                  ? printKernel(*kernel)
                  : printableLine(2, fmt::format("kernel {}, as in {}.", kernel->name, first));
    }
  }
  return text.empty() ? ""
                      : fmt::format("why these kernels for {}\n{}", printable(plan.target), text);
}

static Object kernelJson(const Kernel &kernel) {
  const Explanation &why = *kernel.explanation;
  auto loser = [](const Loser &each) {
    return Object{{"candidate", each.candidate}, {"reason", each.reason}};
  };
  return {{"name", kernel.name},
          {"bucket", why.bucket},
          {"candidate", kernel.candidate},
          {"tier", kernel.tier},
          {"budget", why.budget},
          {"reason", why.reason},
          {"notes", why.notes},
          {"losers", Json::arrayOf(why.losers, loser)}};
}

Json explanationsJson(const TargetPlan &plan) {
  std::vector<Object> operations, kernels;
  for (const Operation &operation : plan.operations)
    if (const auto &fusion = operation.fusion)
      operations.push_back(
          {{"name", operation.name}, {"holds", fusion->holds}, {"boundaries", fusion->boundaries}});
  for (const Kernel &kernel : plan.kernels)
    if (kernel.explanation)
      kernels.push_back(kernelJson(kernel));
  return Object{{"operations", operations}, {"kernels", kernels}};
}

} // namespace warpsmith::cli
