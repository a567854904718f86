#include "compiler/spills/EntryNames.h"

#include "compiler/ptxas/Demangle.h"
#include "compiler/spills/StableNames.h"
#include "support/Text.h"

#include <map>
#include <set>

namespace warpsmith::spills {

namespace fs = std::filesystem;

std::string_view unnumbered(std::string_view name) {
  size_t mark = name.rfind('~');
  return mark != name.npos && parseCount(name.substr(mark + 1)) ? name.substr(0, mark) : name;
}

std::string_view bareName(std::string_view name) {
  return unnumbered(name.substr(name.rfind('/') + 1));
}

std::vector<std::string_view> shorterNames(std::string_view name) {
  std::vector<std::string_view> names;
  while (!(name = after(name, "/")).empty())
    names.push_back(name);
  return names;
}

/// `text` as one word of a table.
static std::string asWord(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c <= ' ' || c == 0x7f || c == '"'; }, '_');
  if (text.empty() || text.starts_with('#') || text.starts_with("<<<<") || text.starts_with(">>>>"))
    text.insert(0, "_");
  return text;
}

void startName(Measurement &kernel) {
  std::string signature = withoutBuildNamespaces(ptxas::readableSignature(kernel.code.symbol));
  const std::string &configuration = kernel.source->configuration;
  kernel.name = asWord(withPlainLambdas(ptxas::withoutParameters(signature)) + configuration);
  kernel.signature = std::move(signature) + configuration;
}

/// Each run of kernels with one name, in a survey that is sorted by name.
static std::vector<std::span<Measurement>> namesakes(Survey &survey) {
  std::vector<std::span<Measurement>> runs;
  std::span<Measurement> kernels = survey.kernels;
  for (size_t begin = 0, end = 0; begin < kernels.size(); begin = end) {
    while (end < kernels.size() && kernels[end].name == kernels[begin].name)
      ++end;
    if (end - begin > 1)
      runs.push_back(kernels.subspan(begin, end - begin));
  }
  return runs;
}

/// Namesakes keep an order that does not depend on their figures or their target.
static void sortByName(Survey &survey) {
  auto key = [](const Measurement *kernel) {
    using View = std::string_view;
    return std::tuple(View(kernel->name), kernel->signature.size(), View(kernel->signature),
                      View(kernel->source->specialisation), kernel);
  };
  // Measurements are large, so each is moved only once.
  std::vector<Measurement *> order;
  for (Measurement &kernel : survey.kernels)
    order.push_back(&kernel);
  if (std::ranges::is_sorted(order, {}, key))
    return;
  std::ranges::sort(order, {}, key);
  std::vector<Measurement> sorted;
  sorted.reserve(order.size());
  for (Measurement *kernel : order)
    sorted.push_back(std::move(*kernel));
  survey.kernels = std::move(sorted);
}

static std::string withParameters(const Measurement &kernel) {
  return asWord(withPlainLambdas(kernel.signature));
}

static void addParameters(std::span<Survey> surveys) {
  std::map<std::string, std::set<fs::path>> overloaded;
  for (Survey &survey : surveys)
    for (std::span<Measurement> run : namesakes(survey)) {
      std::map<fs::path, std::set<std::string>> signatures;
      for (const Measurement &kernel : run)
        signatures[kernel.source->origin].insert(withParameters(kernel));
      for (const auto &[origin, distinct] : signatures)
        if (distinct.size() > 1)
          overloaded[run.front().name].insert(origin);
    }
  for (Survey &survey : surveys)
    for (Measurement &kernel : survey.kernels)
      if (auto found = overloaded.find(kernel.name);
          found != overloaded.end() && found->second.contains(kernel.source->origin))
        kernel.name = withParameters(kernel);
}

/// `origin` below the folder that all of `origins` share.
static std::string qualifier(const fs::path &origin, const std::set<fs::path> &origins) {
  // The set is sorted, so a prefix of its first and last paths is common to all.
  fs::path first = origins.begin()->parent_path(), last = origins.rbegin()->parent_path(), shared;
  for (const fs::path &part : std::ranges::subrange(
           first.begin(),
           std::mismatch(first.begin(), first.end(), last.begin(), last.end()).first))
    shared /= part;
  return asWord(replaceAll(origin.lexically_relative(shared), "#", "_"));
}

static void addOrigins(std::span<Survey> surveys) {
  std::map<std::string, std::set<fs::path>> origins;
  for (Survey &survey : surveys)
    for (std::span<Measurement> run : namesakes(survey))
      if (std::ranges::any_of(run, [&](const Measurement &kernel) {
            return kernel.source->origin != run.front().source->origin;
          }))
        origins[run.front().name];
  auto forEachUser = [&](auto use) {
    for (Survey &survey : surveys)
      for (Measurement &kernel : survey.kernels)
        if (auto found = origins.find(kernel.name); found != origins.end())
          use(kernel, found->second);
  };
  forEachUser([](Measurement &kernel, auto &users) { users.insert(kernel.source->origin); });
  forEachUser([](Measurement &kernel, auto &users) {
    // A file may be named after its one kernel, so avoid repeating that name.
    std::string origin = qualifier(kernel.source->origin, users);
    kernel.name = origin.ends_with('/' + kernel.name) ? origin : origin + '/' + kernel.name;
  });
}

static void addNumbers(std::span<Survey> surveys) {
  for (Survey &survey : surveys)
    for (std::span<Measurement> run : namesakes(survey))
      for (size_t i = 1; i < run.size(); ++i)
        run[i].name += fmt::format("~{}", i + 1);
}

void nameKernels(std::span<Survey> surveys) {
  std::ranges::for_each(surveys, sortByName);
  for (auto step : {addParameters, addOrigins, addNumbers}) {
    step(surveys);
    std::ranges::for_each(surveys, sortByName);
  }
}

} // namespace warpsmith::spills
