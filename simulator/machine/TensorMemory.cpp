#include "simulator/machine/TensorMemory.h"

#include "simulator/Fault.h"
#include "simulator/machine/Kernel.h"

#include <bit>
#include <utility>

namespace warpsmith::sim {

void TensorMemory::useGroupsOf(unsigned blocks) {
  if (groupSize && groupSize != blocks)
    undefined("the kernel mixes cta_group::1 and cta_group::2");
  groupSize = blocks;
}

uint32_t TensorMemory::allocate(uint32_t width, unsigned line) {
  if (width < 32 || width > columns || !std::has_single_bit(width))
    undefined("tensor memory comes in 32, 64, 128, 256 or 512 columns, not {}", width);
  if (!mayAllocate)
    undefined("the block has given up its permit to allocate tensor memory");
  if (width > widestAllowed)
    undefined("an allocation of {} columns may not follow one of {}", width, widestAllowed);
  widestAllowed = width;
  words.resize(lanes * columns);
  states.resize(lanes / bandLanes * columns);

  // From the top, so that a kernel that takes its address to be 0 fails.
  for (uint32_t end = columns; end > 0; end -= width) {
    uint32_t first = end - width;
    if (std::ranges::any_of(std::span(states).subspan(first, width), &State::isAllocated))
      continue;
    for (uint32_t lane = 0; lane < lanes; ++lane) {
      std::fill_n(&at(lane, first), width, poisonWord);
      if (lane % bandLanes == 0)
        std::fill_n(&states[lane / bandLanes * columns + first], width, State{.isAllocated = true});
    }
    allocations[first] = {width, line};
    return first;
  }
  fault(CUDA_ERROR_LAUNCH_TIMEOUT, "the block waits for {} columns that it holds itself", width);
}

void TensorMemory::free(unsigned warp, uint32_t address, uint32_t width) {
  auto found = allocations.find(address);
  if (found == allocations.end() || found->second.width != width)
    undefined("no allocation of tensor memory has {} columns at {:#x}", width, address);
  for (uint32_t lane = 0; lane < lanes; lane += bandLanes)
    for (State &state : statesOf({lane, address, width}, "freeing")) {
      checkNoProduct(state, warps[warp], "freeing");
      checkNoReader(state, warps[warp], "freeing");
      checkNoMove(state, warps[warp], "freeing");
      state.isAllocated = false;
    }
  allocations.erase(found);
}

void TensorMemory::checkAllFreed() const {
  if (!allocations.empty())
    undefined("the block exits without freeing the tensor memory allocated at PTX line {}",
              allocations.begin()->second.line);
}

std::span<TensorMemory::State> TensorMemory::statesOf(Strip strip, const char *access) {
  if (!states.empty() && strip.lane < lanes && strip.column + strip.width <= columns) {
    auto found =
        std::span(states).subspan(strip.lane / bandLanes * columns + strip.column, strip.width);
    if (std::ranges::all_of(found, &State::isAllocated))
      return found;
  }
  fault(CUDA_ERROR_ILLEGAL_ADDRESS,
        "{} {} columns at lane {}, column {} is outside the allocated tensor memory", access,
        strip.width, strip.lane, strip.column);
}

void TensorMemory::checkNoProduct(const State &state, const WarpState &actor,
                                  const char *access) const {
  if (state.products)
    undefined("{} tensor memory races with the product issued at PTX line {}, which no wait has "
              "completed",
              access, state.line);
  if (usesFences && state.multipliedAt > actor.fencedAfterAt)
    undefined("{} tensor memory follows a product with no tcgen05.fence::after_thread_sync",
              access);
}

void TensorMemory::checkNoReader(const State &state, const WarpState &actor,
                                 const char *access) const {
  if (state.readers)
    undefined("{} tensor memory races with the product issued at PTX line {}, which still reads it",
              access, state.line);
  if (usesFences && state.readAt > actor.fencedAfterAt)
    undefined("{} tensor memory follows a product with no tcgen05.fence::after_thread_sync",
              access);
}

void TensorMemory::checkNoMove(const State &state, const WarpState &actor,
                               const char *access) const {
  if (state.loads || state.stores)
    undefined("{} tensor memory races with the {} at PTX line {}, which no tcgen05.wait has "
              "completed",
              access, state.loads ? "load" : "store", state.line);
  if (!usesFences || !state.movedAt || &warps[state.mover] == &actor)
    return;
  const std::vector<uint64_t> &fences = warps[state.mover].fencesBefore;
  auto fence = std::ranges::upper_bound(fences, state.movedAt);
  if (fence == fences.end() || *fence > actor.fencedAfterAt)
    undefined("{} tensor memory follows an access by warp {} with no tcgen05.fence::{}_thread_sync",
              access, state.mover, fence == fences.end() ? "before" : "after");
}

void TensorMemory::beginProduct(const TensorMemory &issuer, unsigned warp, Product product,
                                unsigned line) {
  const WarpState &actor = issuer.warps[warp];
  auto checkOrder = [&](const State &state, const char *access) {
    if (state.products && !state.pipeline.precedes(product.pipeline))
      checkNoProduct(state, actor, access);
    checkNoMove(state, actor, access);
  };
  for (Strip strip : product.operands)
    for (State &state : statesOf(strip, "multiplying from")) {
      checkOrder(state, "multiplying from");
      ++state.readers;
      state.line = line;
    }
  const char *access = product.pipeline.rows ? "multiplying into" : "copying to";
  for (Strip strip : product.sums)
    for (State &state : statesOf(strip, access)) {
      checkOrder(state, access);
      checkNoReader(state, actor, access);
      ++state.products;
      state.pipeline = product.pipeline;
      state.line = line;
    }
  uint32_t thread = product.pipeline.thread;
  products[thread].add(std::move(product));
}

void TensorMemory::finishProducts(uint32_t thread, size_t count, SharedMemory &shared) {
  constexpr uint32_t chunkBytes = 16;
  ++now;
  products[thread].retireFirst(count, [&](const Product &product) {
    for (uint32_t offset : product.factors)
      shared.endAsyncRead(offset, chunkBytes);
    for (Strip strip : product.sums)
      for (State &state : statesOf(strip, "multiplying into")) {
        --state.products;
        state.multipliedAt = now;
      }
    for (Strip strip : product.operands)
      for (State &state : statesOf(strip, "multiplying from")) {
        --state.readers;
        state.readAt = now;
      }
  });
}

void TensorMemory::beginMove(unsigned warp, Move move, Strip strip, unsigned line) {
  constexpr uint32_t quarter = lanes / 4;
  bool isLoad = move == Move::Load;
  const char *access = isLoad ? "loading" : "storing to";
  if (uint32_t first = warp % 4 * quarter; strip.lane / quarter * quarter != first)
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "the warp reaches lanes {} to {} of tensor memory, not {}",
          first, first + quarter - 1, strip.lane);
  if (strip.lane % bandLanes)
    fault(CUDA_ERROR_MISALIGNED_ADDRESS, "lane {} of tensor memory is not a multiple of {}",
          strip.lane, bandLanes);
  for (State &state : statesOf(strip, access)) {
    checkNoProduct(state, warps[warp], access);
    if (!isLoad)
      checkNoReader(state, warps[warp], access);
    if (!isLoad || state.stores)
      checkNoMove(state, warps[warp], access);
    ++(isLoad ? state.loads : state.stores);
    state.line = line;
  }
  (isLoad ? warps[warp].loads : warps[warp].stores).push_back(strip);
}

void TensorMemory::finishMoves(unsigned warp, Move move) {
  bool isLoad = move == Move::Load;
  ++now;
  for (Strip strip : std::exchange(isLoad ? warps[warp].loads : warps[warp].stores, {}))
    for (State &state : statesOf(strip, "waiting for")) {
      --(isLoad ? state.loads : state.stores);
      state.mover = warp;
      state.movedAt = now;
    }
}

void TensorMemory::fenceBeforeSync(unsigned warp) {
  usesFences = true;
  warps[warp].fencesBefore.push_back(++now);
}

void TensorMemory::fenceAfterSync(unsigned warp) {
  usesFences = true;
  warps[warp].fencedAfterAt = ++now;
}

} // namespace warpsmith::sim
