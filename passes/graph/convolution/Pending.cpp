// Passes that are declared, and change nothing yet.

#include "passes/graph/Passes.h"

namespace warpsmith::graph {

#define GEN_PASS_DEF_MOVECHANNELSLAST
#define GEN_PASS_DEF_FOLDPADDING
#define GEN_PASS_DEF_FOLDUPSAMPLING
#define GEN_PASS_DEF_FOLDCHANNELSCALES
#define GEN_PASS_DEF_ARRANGEFILTERS
#include "passes/graph/Passes.h.inc"
struct MoveChannelsLast : impl::MoveChannelsLastBase<MoveChannelsLast> {
  void rewrite(mlir::Block &, const Ranges &) override {}
};
struct FoldPadding : impl::FoldPaddingBase<FoldPadding> {
  void rewrite(mlir::Block &, const Ranges &) override {}
};
struct FoldUpsampling : impl::FoldUpsamplingBase<FoldUpsampling> {
  void rewrite(mlir::Block &, const Ranges &) override {}
};
struct FoldChannelScales : impl::FoldChannelScalesBase<FoldChannelScales> {
  void rewrite(mlir::Block &, const Ranges &) override {}
};
struct ArrangeFilters : impl::ArrangeFiltersBase<ArrangeFilters> {
  void rewrite(mlir::Block &, const Ranges &) override {}
};
} // namespace warpsmith::graph
