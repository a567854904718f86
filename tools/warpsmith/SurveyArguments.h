// The options that `inspect`, `spills` and `diff` share, and the measuring that they ask for.

#pragma once

#include "compiler/spills/Gather.h"
#include "compiler/spills/Survey.h"
#include "tools/warpsmith/CompileArguments.h"

namespace warpsmith::cli {

/// The surveys point into the sources.
struct Surveyed {
  std::vector<spills::Source> sources;
  std::vector<spills::Survey> surveys;
  /// Of each model and bundle, if they were asked for.
  std::vector<spills::Outline> outlines;
};

constexpr const char *inputHelp =
    "Cubins, fatbins, objects, archives, libraries, programs, wheels, PTX, bundles, folders of "
    "those, or models";

struct SurveyArguments {
  /// Declares all options but --device.
  void declare(Command &command);
  void declareDevice(Command &command);

  /// One survey per target and --ptxas. Prints their notes. They may hold failures.
  Surveyed measure(std::span<const std::string> inputs) const;
  /// The same for one toolkit, refusing unless every kernel has its figures.
  Surveyed measureAll(std::span<const std::string> inputs) const;

  std::vector<std::string> targets, toolkits, ptxasFlags, objects;
  spills::KernelFilter filter;
  bool fromPtx = false, allSections = false, fullNames = false, allWarnings = false;
  std::string device = "none";
  int64_t threads = 0;
  /// Off by default, because an outline reads all the weights.
  bool wantsOutlines = false;
  /// For a side of a diff, which may lack a kernel that the other has.
  bool allowsNoMatch = false;
  /// For inputs that are models.
  CompileArguments compile;

private:
  spills::SurveyOptions surveyOptions(std::span<const spills::Source> sources) const;
  void printNotes(const Surveyed &measured, std::vector<std::string> notes) const;
  std::vector<spills::Source> compileModel(const std::filesystem::path &path,
                                           std::vector<spills::Outline> *outlines) const;
};

} // namespace warpsmith::cli
