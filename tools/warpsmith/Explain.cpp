#include "tools/warpsmith/Explain.h"

#include "compiler/spills/Printing.h"
#include "runtime/Json.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <map>

namespace warpsmith::cli {

using namespace runtime;

static std::vector<const Kernel *> explainedKernels(const TargetPlan &plan,
                                                    const Operation &operation) {
  std::vector<const Kernel *> kernels;
  for (const Variant &variant : operation.variants)
    for (const Step &step : variant.steps)
      if (const auto *launch = std::get_if<Launch>(&step))
        if (const Kernel &kernel = plan.kernels[launch->kernel]; kernel.explanation)
          kernels.push_back(&kernel);
  return kernels;
}

static std::string line(int depth, const std::string &words) {
  return std::string(2 * depth, ' ') + printable(words) + '\n';
}

static std::string printKernel(const Kernel &kernel) {
  const Explanation &why = *kernel.explanation;
  std::string text = line(2, fmt::format("kernel {}, for {}", kernel.name, why.bucket));
  text += line(3, fmt::format("won: {} ({} tier, accuracy budget {}): {}", kernel.candidate,
                              kernel.tier, why.budget, why.reason));
  for (const std::string &note : why.notes)
    text += line(3, "note: " + note);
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
    text += line(1, fmt::format("{}. {}", number, operation.name));
    if (!operation.sourceNodes.empty())
      text += line(2, fmt::format("covers: {}", fmt::join(operation.sourceNodes, ", ")));
    text += line(2, "fused: " + operation.fusion->holds);
    for (const std::string &boundary : operation.fusion->boundaries)
      text += line(2, "not fused with " + boundary);
    for (const Kernel *kernel : explainedKernels(plan, operation)) {
      int first = firstUsers.try_emplace(kernel, number).first->second;
      text += first == number ? printKernel(*kernel)
                              : line(2, fmt::format("kernel {}, as in {}.", kernel->name, first));
    }
  }
  return text.empty() ? ""
                      : fmt::format("why these kernels for {}\n{}", printable(plan.target), text);
}

static std::string kernelJson(const Kernel &kernel) {
  const Explanation &why = *kernel.explanation;
  std::vector<std::string> losers;
  for (const Loser &loser : why.losers)
    losers.push_back(jsonObject({{jsonMember("candidate", jsonString(loser.candidate)),
                                  jsonMember("reason", jsonString(loser.reason))}}));
  return jsonObject(
      {{jsonMember("name", jsonString(kernel.name)), jsonMember("bucket", jsonString(why.bucket)),
        jsonMember("candidate", jsonString(kernel.candidate)),
        jsonMember("tier", jsonString(kernel.tier)), jsonMember("budget", jsonString(why.budget)),
        jsonMember("reason", jsonString(why.reason)),
        jsonMember("notes", spills::jsonStrings(why.notes)),
        jsonMember("losers", jsonArray(losers))}});
}

std::string explanationsJson(const TargetPlan &plan) {
  std::vector<std::string> operations, kernels;
  for (const Operation &operation : plan.operations)
    if (operation.fusion)
      operations.push_back(jsonObject(
          {{jsonMember("name", jsonString(operation.name)),
            jsonMember("holds", jsonString(operation.fusion->holds)),
            jsonMember("boundaries", spills::jsonStrings(operation.fusion->boundaries))}}));
  for (const Kernel &kernel : plan.kernels)
    if (kernel.explanation)
      kernels.push_back(kernelJson(kernel));
  return jsonObject({{jsonMember("operations", jsonArray(operations)),
                      jsonMember("kernels", jsonArray(kernels))}});
}

} // namespace warpsmith::cli
