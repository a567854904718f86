#include "compiler/retarget/Recover.h"

#include "compiler/retarget/Printing.h"
#include "compiler/retarget/Readings.h"
#include "compiler/retarget/read/Softmax.h"
#include "compiler/retarget/trace/Tracer.h"
#include "support/Error.h"
#include "support/Parallel.h"

#include <deque>
#include <variant>

namespace warpsmith::retarget {

namespace {

/// What is known of each output, by its number among the tensors.
using Fits = std::map<uint32_t, Fit>;

struct BlockResult {
  std::vector<Store> stores;
  Fits fits;
};

/// A block that was traced, and that later ones may be twins of.
struct TracedBlock {
  uint64_t block;
  Tape tape;
  TracedReadings readings;
};

class Recoverer {
public:
  Recoverer(const KernelCode &code, const Invocation &invocation)
      : tensors(invocation.tensors), gridWidth(invocation.grid[0]),
        tracer(code.ptx, invocation, code.extraSharedBytes) {
    for (const Tensor &tensor : tensors)
      isWritten.emplace_back(tensor.role == Role::Output ? tensor.size() : 0);
  }

  Recovery run(const Progress &progress) &&;

private:
  BlockResult readBlock(uint64_t block);
  std::optional<std::vector<Reading>> readTwin(uint64_t block);
  BlockResult traceBlock(uint64_t block);
  void add(BlockResult &result, const Reading &reading) const;
  void merge(Fits &into, uint32_t tensor, const Fit &fit) const;
  void accept(const BlockResult &block);
  void finish();
  /// Runs `body`, and names the element in a refusal.
  template <typename Body>
  auto atElement(uint32_t tensor, uint32_t index, Body body) const {
    try {
      return body();
    } catch (const Error &why) {
      refuse("cannot account for {}: {}", tensors[tensor].describe(index), why.what());
    }
  }

  std::span<const Tensor> tensors;
  uint64_t gridWidth;
  Tracer tracer;
  Recovery recovery;
  std::vector<llvm::BitVector> isWritten;
  Fits fits;

  std::mutex originalsMutex;
  std::deque<TracedBlock> originals;
  size_t originalBytes = 0;
};

} // namespace

static constexpr size_t mostOriginalBytes = 1 << 30, mostReplays = 8;

void Recoverer::merge(Fits &into, uint32_t tensor, const Fit &fit) const {
  auto [kept, isNew] = into.try_emplace(tensor, fit);
  if (isNew)
    return;
  const Fit &first = kept->second;
  if (first.formula != fit.formula)
    refuse("the elements of an output must have one formula, but\n  {} is {}\n  {} is {}",
           tensors[tensor].describe(first.example), sketch(first.formula, tensors),
           tensors[tensor].describe(fit.example), sketch(fit.formula, tensors));
  atElement(tensor, fit.example, [&, &all = kept->second] { all.merge(fit); });
}

void Recoverer::add(BlockResult &result, const Reading &reading) const {
  const auto &[tensor, index, value, line] = result.stores.emplace_back(reading.store);
  merge(result.fits, tensor, atElement(tensor, index, [&] {
          return Fit(tensors, tensor, index, reading.formula, reading.sources);
        }));
}

BlockResult Recoverer::traceBlock(uint64_t block) {
  Terms terms = tracer.makeTerms();
  Tape tape = tracer.makeTape();
  FormulaPool::Cache formulas(*recovery.formulas);
  ProductReader products(terms, tensors);
  SoftmaxReader softmax(terms, products, formulas);
  std::vector<Store> stores = tracer.run(block, terms, tape, [&](Term sum) {
    auto [row, scale, keys] = softmax.readTotal(sum);
    if (row->mayBeSpecial)
      refuse("its scores may be infinite or NaN");
    return keys.last - keys.first + 1;
  });

  // In this order the first refusal does not depend on that of the warps.
  std::ranges::sort(stores, {}, [](const Store &store) {
    return std::tuple(store.tensor, store.index, store.line);
  });
  auto readWeighted = [&](Term term, PointwiseReader &outer) {
    return softmax.readResult(term, outer);
  };
  BlockResult result;
  std::vector<Reading> readings;
  for (const Store &store : stores) {
    readings.push_back(atElement(store.tensor, store.index, [&] {
      const Node &node = terms[store.value];
      if (node.op == Op::Constant)
        refuse("PTX line {} stores {} there whatever the inputs, as for a row that has no key",
               store.line, node.constant());
      // The rounding to the output's own type is how it is stored, and no part of the formula.
      PointwiseReader reader(terms, products, formulas, readWeighted);
      const Formula *formula = reader.read(node.op == Op::Convert ? node.a : store.value);
      return Reading{store, formula, reader.sources};
    }));
    add(result, readings.back());
  }

  TracedBlock original{block, std::move(tape), {tensors, terms, std::move(readings)}};
  std::lock_guard lock(originalsMutex);
  ++recovery.tracedBlocks;
  originalBytes += original.tape.bytes() + original.readings.bytes();
  if (originalBytes <= mostOriginalBytes)
    originals.push_back(std::move(original));
  return result;
}

std::optional<std::vector<Reading>> Recoverer::readTwin(uint64_t block) {
  // Most kernels give x to the rows, so blocks with the same x come first.
  std::vector<const TracedBlock *> likely;
  for (bool sharesX : {true, false}) {
    std::lock_guard lock(originalsMutex);
    for (const TracedBlock &original : llvm::reverse(originals))
      if ((original.block % gridWidth == block % gridWidth) == sharesX)
        likely.push_back(&original);
  }
  for (const TracedBlock *original : llvm::ArrayRef(likely).take_front(mostReplays))
    if (std::optional<std::vector<int64_t>> distances = tracer.replay(block, original->tape))
      if (std::optional<std::vector<Reading>> readings = original->readings.moved(*distances))
        return readings;
  return std::nullopt;
}

BlockResult Recoverer::readBlock(uint64_t block) {
  std::optional<std::vector<Reading>> readings = readTwin(block);
  if (!readings)
    return traceBlock(block);
  BlockResult result;
  for (const Reading &reading : *readings)
    add(result, reading);
  return result;
}

void Recoverer::accept(const BlockResult &block) {
  for (const Store &store : block.stores) {
    if (isWritten[store.tensor][store.index])
      refuse("{} is written twice, once by PTX line {}",
             tensors[store.tensor].describe(store.index), store.line);
    isWritten[store.tensor].set(store.index);
  }
  for (const auto &[tensor, fit] : block.fits)
    merge(fits, tensor, fit);
}

void Recoverer::finish() {
  for (auto [tensor, written] : llvm::zip(tensors, isWritten))
    if (int index = written.find_first_unset(); index >= 0)
      refuse("{} is never written", tensor.describe(index));
  if (fits.empty())
    refuse("the description has no output");

  std::set<uint32_t> used;
  for (const auto &[tensor, fit] : fits) {
    recovery.definitions.push_back(atElement(tensor, fit.example, [&] { return fit.finish(); }));
    for (const Access &access : recovery.definitions.back().accesses)
      used.insert(access.formula->tensors.begin(),
                  access.formula->tensors.begin() + access.formula->tensorCount());
  }
  for (uint32_t tensor = 0; tensor < tensors.size(); ++tensor)
    if (tensors[tensor].role == Role::Input && !used.contains(tensor))
      refuse("no output depends on the input '{}'", tensors[tensor].name);
}

Recovery Recoverer::run(const Progress &progress) && {
  // Blocks are accepted in order, so that a refusal does not depend on the threads.
  std::mutex mutex;
  std::map<uint64_t, std::variant<BlockResult, Error>> waiting;
  parallelFor(tracer.blockCount(), [&](size_t block) {
    std::variant<BlockResult, Error> outcome;
    try {
      outcome = readBlock(block);
    } catch (const Error &refusal) {
      outcome = refusal;
    }
    std::lock_guard lock(mutex);
    waiting.emplace(block, std::move(outcome));
    while (auto next = waiting.extract(recovery.blocks)) {
      if (const auto *refusal = std::get_if<Error>(&next.mapped()))
        refuse("{}", refusal->what());
      accept(std::get<BlockResult>(next.mapped()));
      progress(++recovery.blocks, tracer.blockCount());
    }
  });
  finish();
  return std::move(recovery);
}

Recovery recover(const KernelCode &code, const Invocation &invocation, const Progress &progress) {
  try {
    return Recoverer(code, invocation).run(progress);
  } catch (const Error &refusal) {
    refuse("{}", code.quoteInstructions(refusal.what()));
  }
}

} // namespace warpsmith::retarget
