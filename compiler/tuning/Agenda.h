// What a tune has to measure: the buckets of its models' ops that the tuning file does not cover.

#pragma once

#include "compiler/tuning/Shortlist.h"
#include "compiler/tuning/Tuner.h"

namespace warpsmith::tuning {

/// A model, compiled as it would be untuned.
struct Subject {
  Subject(const std::string &file, const TuneOptions &tuning, bool isQuiet);

  CompileOptions options;
  Compilation compilation;
  KernelCompiler compiler;
  std::vector<arbiter::CustomKernel> customs;
  TargetKernels untuned;
};

/// One bucket of one op.
struct Job {
  Subject *subject;
  const KernelFamily *family;
  graph::SymbolValues symbols;
  Shortlist shortlist;
  /// Without results, until it is measured.
  arbiter::Record record;
};

class Agenda {
public:
  /// `isQuiet` omits the notes, for a restarted tuner that has already printed them.
  Agenda(const TuneOptions &options, llvm::ArrayRef<arbiter::Record> earlier, bool isQuiet);

  /// The ops that take most of a run come first, in case time runs out.
  std::vector<Job> jobs;
  /// The buckets that `earlier` covers.
  size_t alreadyDone = 0;

private:
  void add(Subject &subject, const KernelFamily &family, const TuneOptions &options,
           llvm::ArrayRef<arbiter::Record> earlier);
  void putHeaviestFirst();

  std::vector<std::unique_ptr<Subject>> subjects;
};

} // namespace warpsmith::tuning
