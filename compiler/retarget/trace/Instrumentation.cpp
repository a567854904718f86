#include "compiler/retarget/trace/Instrumentation.h"

#include "compiler/retarget/trace/Rules.h"
#include "simulator/instructions/Families.h"
#include "simulator/machine/Block.h"
#include "support/Text.h"

#include <set>

namespace warpsmith::retarget {

using sim::Mask;
using sim::ptx::Statement;
using Kind = sim::ptx::Operand::Kind;

static constexpr size_t mostSources = 8;

//===----------------------------------------------------------------------===//
// Plans
//===----------------------------------------------------------------------===//

/// Whether it only computes its first operand from the others. The carry flag has no tag.
static bool isPure(const Statement &statement) {
  static const std::set<std::string_view> names{
      "abs",  "add",      "and",  "bfe",   "bfi",  "bfind",       "bmsk", "brev",
      "clz",  "copysign", "cos",  "cvt",   "cvta", "div",         "ex2",  "fma",
      "lg2",  "isspacep", "lop3", "mad",   "max",  "min",         "mov",  "mul",
      "neg",  "not",      "or",   "popc",  "prmt", "rcp",         "rem",  "rsqrt",
      "selp", "set",      "setp", "shf",   "shl",  "shr",         "sin",  "sqrt",
      "sub",  "szext",    "tanh", "testp", "xor",  "createpolicy"};
  return names.contains(before(statement.opcode, ".")) && !contains(statement.opcode, ".cc") &&
         !statement.operands.empty();
}

static Plan planComputation(const Site &site) {
  Plan plan{.results = site.operands(0), .isPure = true};
  Operands sources = site.operandsFrom(1);
  if (sources.size() > mostSources)
    site.decoder.malformed("too many operands");
  Rule rule = findFloatRule(site);
  rule = rule ? rule : findBitRule(site);
  plan.hasRule = rule != nullptr;
  plan.prepare = [sources, rule, count = plan.results.size()](Execution &e, Mask lanes) {
    for (const Operand &source : sources)
      e.tags.pendingLanes |= lanes & e.dataLanes(source);
    std::array<Value, mostSources> read;
    e.warp.forEach(e.tags.pendingLanes, [&](int lane) {
      for (size_t index = 0; index < sources.size(); ++index)
        read[index] = e.read(sources[index], lane);
      llvm::ArrayRef<Value> values(read.data(), sources.size());
      Value results[Value::mostHalves];
      if (rule)
        rule(e.block, values, results);
      else
        std::ranges::fill(results, Value::ofUnknown(unknownFrom(
                                       e.terms, values, "has no rule for a tensor's data")));
      for (size_t index = 0; index < count; ++index)
        e.tags.pending[index][lane] = results[index];
    });
  };
  return plan;
}

/// For an instruction that the simulator may run as long as no data reaches it.
static Plan planPlain(const Site &site, size_t resultCount) {
  return {resultCount ? site.operands(0) : Operands(),
          [sources = site.operandsFrom(resultCount)](Execution &e, Mask lanes) {
            for (const Operand &source : sources)
              e.requirePlain(source, lanes, "operand");
          }};
}

static Plan findPlan(const Site &site) {
  auto isOneOf = [&](sim::Decoder::Names names) { return std::ranges::count(names, site.name); };
  if (isPure(site.decoder.statement))
    return planComputation(site);
  if (isOneOf({"ld", "ldu"}))
    return planLoad(site);
  if (site.name == "st")
    return planStore(site);
  if (site.name == "cp" && !site.has("bulk") && !site.has("mbarrier"))
    return planThreadCopy(site);
  if (site.name == "ldmatrix" && site.has("m8n8"))
    return planLoadMatrix(site);
  if (site.name == "shfl")
    return planShuffle(site);
  if (site.name == "mma")
    return planMma(site);
  if (isOneOf({"add", "addc", "sub", "subc", "mad", "madc"}))
    return planPlain(site, 1);
  // A barrier for some of the warps would not order all that `SharedTags` takes it to.
  if (isOneOf({"bar", "barrier"}) && site.has("sync") && site.decoder.operandCount() == 1)
    return planPlain(site, 0);
  if (isOneOf({"ret", "exit", "trap", "prefetch", "prefetchu", "membar", "fence"}))
    return {};
  return {.prepare = [](Execution &, Mask) { sim::undefined("this instruction is not traced"); }};
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

static std::optional<Operand> guardOf(sim::Decoder &d) {
  const std::optional<sim::ptx::Operand> &guard = d.statement.guard;
  if (!guard)
    return std::nullopt;
  if (guard->kind != Kind::Register)
    d.malformed("the guard must be a register");
  return static_cast<TracingBuilder &>(d.builder).describeRegister(*guard);
}

static void write(Execution &e, const Operand &result, int lane, const Value &value,
                  bool onlyTags) {
  RegisterTags &held = e.tags.registers[result.tags];
  Tag any = 0;
  for (int half = 0; half < result.halves; ++half)
    any |= held.halves[half][lane] = value.tags[half];
  held.dataLanes = (held.dataLanes & ~(Mask{1} << lane)) | Mask{any != 0} << lane;
  if (!onlyTags)
    writeBits(e.warp, result.slot, result.halvesOfBits(), lane, value.bits);
}

namespace {

/// The two steps around the simulator's own.
struct Steps {
  void before(sim::Warp &warp, Mask active) const;
  void after(sim::Warp &warp) const;
  void record(Execution &e, Mask active) const;
  void recordPure(Execution &e, Mask active) const;

  Plan plan;
  std::optional<Operand> guard;
  /// For the tape. Addresses are left to the rules for memory.
  Operands sources;
  StepRange simulated;
};

} // namespace

void Steps::record(Execution &e, Mask active) const {
  Tape &tape = e.block.tape;
  e.tags.varyingLanes.fill(0);
  if (plan.isPure)
    return recordPure(e, active);
  if (guard)
    tape.expect(e, *guard);
  for (const Operand &source : sources)
    tape.expect(e, source);
}

/// Lanes without data are computed again in a replay. In the others the trace relies on the bits.
void Steps::recordPure(Execution &e, Mask active) const {
  Tape &tape = e.block.tape;
  Mask varying = 0, ofData = 0, resultData = 0;
  for (const Operand &source : sources) {
    varying |= e.varyingLanes(source);
    ofData |= e.dataLanes(source);
  }
  for (const Operand &result : plan.results)
    resultData |= e.dataLanes(result);
  Mask doubtful = guard ? active & e.dataLanes(*guard) : 0;
  // In these lanes a twin may differ in whether it runs the instruction.
  Mask open = guard ? active & e.varyingLanes(*guard) & ~(doubtful | ofData | resultData) : 0;
  if (guard)
    tape.expect(e, *guard, active & ~open);
  for (const Operand &result : plan.results)
    tape.expect(e, result, doubtful);
  // Without a rule, data makes the results unknown whatever the other sources are.
  for (const Operand &source : sources)
    tape.expect(e, source, doubtful | (plan.hasRule ? e.tags.executing & ofData : 0));

  Mask computed = open | (e.tags.executing & varying & ~(doubtful | ofData));
  if (!computed)
    return;
  Operands inputs = sources;
  if (guard)
    inputs.push_back(*guard);
  if (open)
    inputs.append(plan.results);
  tape.compute(e, inputs, simulated, computed);
  e.tags.varyingLanes.fill(computed);
}

void Steps::before(sim::Warp &warp, Mask active) const {
  Execution e(warp);
  e.terms.line = warp.line();
  Mask lanes = active, doubtful = 0;
  if (guard) {
    if (!plan.isPure)
      e.requirePlain(*guard, active, "guard");
    doubtful = active & e.dataLanes(*guard);
    lanes &= doubtful | (*warp.row(guard->slot) ^ (guard->isNegated ? sim::allLanes : 0));
  }
  e.tags.executing = lanes;
  e.tags.pendingLanes = doubtful;
  record(e, active);
  if (lanes && plan.prepare)
    plan.prepare(e, lanes);
  warp.forEach(doubtful, [&](int lane) {
    for (auto [result, pending] : llvm::zip(plan.results, e.tags.pending))
      pending[lane] =
          choose(e.terms, e.read(*guard, lane), pending[lane], e.read(result, lane), result);
  });
}

void Steps::after(sim::Warp &warp) const {
  Execution e(warp);
  for (size_t index = 0; index < plan.results.size(); ++index) {
    const Operand &result = plan.results[index];
    if (result.kind != Operand::Kind::Register)
      continue;
    RegisterTags &held = e.tags.registers[result.tags];
    held.dataLanes &= ~e.tags.executing;
    held.varyingLanes = (held.varyingLanes & ~e.tags.executing) | e.tags.varyingLanes[index];
    warp.forEach(e.tags.pendingLanes, [&](int lane) {
      write(e, result, lane, e.tags.pending[index][lane], plan.onlyMovesTags);
    });
  }
}

/// The simulator's bits in a guard that holds data mean nothing, so the trace reads guards itself.
template <typename Action>
static void emitUnguarded(sim::Decoder &d, Action action) {
  d.emitAction(std::move(action));
  d.builder.kernel.code.back().guard = d.builder.kernel.code.back().guardFlip = 0;
}

static void decodeTraced(sim::Decoder &d) {
  auto steps = std::make_shared<Steps>();
  steps->guard = guardOf(d);
  emitUnguarded(d, [steps](sim::Warp &warp, Mask active) { steps->before(warp, active); });
  steps->simulated.first = d.builder.kernel.code.size();
  sim::findFamily(d.name)(d);
  steps->simulated.end = d.builder.kernel.code.size();
  Site site(d);
  steps->plan = findPlan(site);
  if (!steps->plan.notesSources)
    steps->sources = site.operandsFrom(steps->plan.results.empty() ? 0 : 1);
  if (steps->plan.results.size() > (steps->plan.isPure ? Value::mostHalves : WarpTags::mostResults))
    d.malformed("too many results");
  if (!steps->plan.results.empty())
    emitUnguarded(d, [steps](sim::Warp &warp, Mask) { steps->after(warp); });
}

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

namespace {

/// The code from a forward branch to where its paths meet again, if all of it is pure.
struct Region {
  unsigned end;
  Operands results;
};

} // namespace

static std::optional<Region> findRegion(sim::Decoder &d) {
  constexpr unsigned longest = 256;
  auto &builder = static_cast<TracingBuilder &>(d.builder);
  unsigned start = builder.nextStatement() - 1, end = start + 1;
  std::vector<const sim::ptx::Operand *> written;
  for (unsigned index = start; index < end; ++index) {
    const Statement &statement = builder.currentFunction().statements[index];
    if (statement.operands.empty() || index - start > longest)
      return std::nullopt;
    const sim::ptx::Operand &first = statement.operands.front();
    if (before(statement.opcode, ".") == "bra" && first.kind == Kind::Label && first.index > index)
      end = std::max(end, first.index);
    else if (!isPure(statement))
      return std::nullopt;
    written.push_back(&first);
    for (const sim::ptx::Operand &element : first.elements)
      written.push_back(&element);
  }
  Region region{end};
  for (const sim::ptx::Operand *operand : written)
    if (operand->kind == Kind::Register)
      region.results.push_back(builder.describeRegister(*operand));
  return region;
}

/// Rows that are only padding hold arbitrary data, and still reach the guards of a softmax. So
/// where data decides a branch over pure code, the lane skips that code and loses what it writes.
static void decodeTracedBranch(sim::Decoder &d) {
  std::optional<Operand> guard = guardOf(d);
  if (!guard)
    return sim::decodeBranch(d);
  std::optional<Region> region = findRegion(d);
  size_t step = d.builder.kernel.code.size();
  emitUnguarded(d, [guard = *guard, region, step](sim::Warp &warp, Mask active) {
    Execution e(warp);
    e.block.tape.expect(e, guard);
    Mask doubtful = active & e.dataLanes(guard);
    if (!doubtful)
      return;
    if (!region)
      e.requirePlain(guard, active, "condition");
    e.terms.line = warp.line();
    warp.forEach(doubtful, [&](int lane) {
      Term lost = unknownFrom(e.terms, e.read(guard, lane), "branches on a tensor's data");
      for (const Operand &result : region->results)
        write(e, result, lane, Value::ofUnknown(lost), /*onlyTags=*/true);
    });
    warp.branch(doubtful, warp.block.launch.kernel.code[step].result);
  });
  if (region)
    d.builder.setBranchTarget(region->end);
  sim::decodeBranch(d);
}

static sim::Family findTracedFamily(std::string_view name) {
  if (!sim::findFamily(name))
    return nullptr;
  return name == "bra" ? decodeTracedBranch : decodeTraced;
}

static sim::Slot readSpecialRegister(sim::Decoder &d, std::string_view name, sim::Type type) {
  if (name == "%smid" || name == "%nsmid" || name == "%warpid")
    d.malformed(fmt::format("{} depends on the card, so it is not traced", name));
  return sim::readSpecialRegister(d, name, type);
}

const sim::InstructionSet tracedInstructions{findTracedFamily, readSpecialRegister};

} // namespace warpsmith::retarget
