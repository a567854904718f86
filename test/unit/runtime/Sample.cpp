#include "test/unit/runtime/Sample.h"

namespace warpsmith::runtime {

using enum ElementType;

static TargetPlan samplePlan(const std::string &target, ExprTable &e) {
  ExprId seq = e.symbol(0), past = e.symbol(1);
  Pointer x{BufferKind::Input, 1}, y{BufferKind::Output, 0}, bias{BufferKind::Weight, 1};
  Pointer counters{BufferKind::Workspace}, scratch{BufferKind::Workspace, 0, e.constant(256)};
  TensorMap map{.base = x,
                .type = F16,
                .extents = {e.constant(8), seq},
                .byteStrides = {e.mul(e.inputStride(1, 0), e.constant(2))},
                .box = {8, 64},
                .l2PromotionBytes = 128};
  Scalar length{I32, past};
  Launch small{
      .kernel = 0, .grid = {seq, ExprId::One, ExprId::One}, .arguments = {length, x, scratch}};
  Launch large{.kernel = 1,
               .grid = {e.min(e.mul(seq, e.constant(2)), e.smCount()), ExprId::One, ExprId::One},
               .dependent = true,
               .arguments = {length, map, scratch}};
  Launch last{.kernel = 0, .grid = small.grid, .dependent = true, .arguments = {length, bias, y}};
  return {.target = target,
          .kernels = {{.name = "small", .blockSize = 32},
                      {.name = "large",
                       .blockSize = 128,
                       .dynamicShared = 120000,
                       .clusterSize = 2,
                       .resources = {.registers = 168, .remarks = {"a \"remark\""}}}},
          .workspaceBytes = e.add(e.constant(256), e.mul(seq, e.constant(16))),
          .operations = {{"first",
                          {"/fc/MatMul"},
                          {{e.lessEqual(seq, e.constant(4)), {small}},
                           {ExprId::One, {Clear{counters, e.constant(8)}, large}}}},
                         {"second", {}, {{ExprId::One, {last}}}}}};
}

bundle::BundleContents sampleBundle(const std::vector<std::string> &targets) {
  static constexpr std::byte data[16] = {};
  bundle::BundleContents contents;
  Manifest &manifest = contents.manifest;
  ExprTable &e = manifest.exprs;
  ExprId seq = e.symbol(0), past = e.symbol(1), width = e.constant(8);
  manifest.symbols = {{"seq", 0, 100}, {"past", 0, int64_t{1} << 40}};
  manifest.inputs = {{"cache", F16, {e.add(past, seq), width}},
                     {"x", F16, {seq, width}, {e.inputStride(1, 0), ExprId::One}}};
  manifest.outputs = {{.name = "y",
                       .type = F16,
                       .shape = {seq, width},
                       .strides = {e.outputStride(0, 0), ExprId::One},
                       .mayShareInput = 1}};
  manifest.constraints = {{Constraint::Relation::MultipleOf, e.inputStride(1, 0), e.constant(4),
                           "the rows of x must be aligned"}};
  manifest.weights = {{"codes", I4, {2, 3}}, {"bias", F16, {8}}};
  contents.weights = {std::span(data).first(3), data};
  for (const std::string &target : targets) {
    manifest.targets.push_back(samplePlan(target, e));
    contents.code.emplace_back(2, bundle::KernelCode{"ptx " + target, "cubin " + target});
  }
  return contents;
}

} // namespace warpsmith::runtime
