// Lifts a scalar function to a step over all 32 lanes, in loops that the host compiler vectorises.
// Inactive lanes are computed too and then dropped, so the function must accept any input.

#pragma once

#include "simulator/decode/Decoder.h"

/// Adds a version of a function for hosts with AVX2 and FMA, chosen at load time.
#if defined(__x86_64__) && defined(__GLIBC__)
#define WARPSMITH_SIM_WIDE_VECTORS __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define WARPSMITH_SIM_WIDE_VECTORS
#endif

namespace warpsmith::sim {

namespace detail {

/// Testing against a table vectorises where a shift by the lane number does not.
constexpr Lanes<Mask> laneBit = [] {
  Lanes<Mask> bits{};
  for (int lane = 0; lane < warpSize; ++lane)
    bits[lane] = Mask{1} << lane;
  return bits;
}();

template <typename T>
[[gnu::always_inline]] inline T load(const uint32_t *row, int lane) {
  if constexpr (std::is_same_v<T, bool>)
    return *row & laneBit[lane];
  else if constexpr (sizeof(T) < sizeof(uint32_t))
    return static_cast<T>(row[lane]);
  else
    return reinterpret_cast<const T *>(row)[lane];
}

template <typename T>
[[gnu::noinline]] void blend(void *__restrict row, const void *__restrict values, Mask lanes) {
  for (int lane = 0; lane < warpSize; ++lane) {
    T &old = static_cast<T *>(row)[lane], value = static_cast<const T *>(values)[lane];
    old = lanes & laneBit[lane] ? value : old;
  }
}

template <auto function, typename Result, typename... Arguments, size_t... index>
[[gnu::always_inline]] inline void apply(Warp &warp, const Instruction &step, Mask lanes,
                                         Result (*)(Arguments...), std::index_sequence<index...>) {
  const uint32_t *rows[] = {warp.row(step.sources[index])...};
  if constexpr (std::is_same_v<Result, bool>) {
    Mask result = 0;
    for (int lane = 0; lane < warpSize; ++lane)
      result |= function(load<Arguments>(rows[index], lane)...) ? laneBit[lane] : 0;
    warp.setPredicate(step.result, result, lanes);
  } else {
    static_assert(sizeof(Result) >= sizeof(uint32_t));
    Result results[warpSize];
    for (int lane = 0; lane < warpSize; ++lane)
      results[lane] = function(load<Arguments>(rows[index], lane)...);
    if (lanes == allLanes)
      std::memcpy(warp.row(step.result), results, sizeof results);
    else
      blend<std::conditional_t<sizeof(Result) == 8, uint64_t, uint32_t>>(warp.row(step.result),
                                                                         results, lanes);
  }
}

template <typename Result, typename... Arguments>
constexpr auto argumentIndices(Result (*)(Arguments...)) {
  return std::index_sequence_for<Arguments...>();
}

template <typename Result, typename... Arguments>
constexpr Width resultWidth(Result (*)(Arguments...)) {
  if (std::is_same_v<Result, bool>)
    return Width::Predicate;
  return sizeof(Result) == 8 ? Width::DoubleWord : Width::Word;
}

} // namespace detail

template <auto function>
[[gnu::always_inline]] inline void runLanewise(Warp &warp, const Instruction &step, Mask lanes) {
  detail::apply<function>(warp, step, lanes, +function, detail::argumentIndices(+function));
}

/// `function` is a function or a lambda without captures. Its parameter types say how its sources
/// are read: `bool` is a predicate, and a narrow integer is the low bits of a word.
template <auto function>
constexpr Operation lanewise{runLanewise<function>, detail::resultWidth(+function)};

template <typename To, typename From>
To castValue(From value) {
  return static_cast<To>(value);
}

template <typename To, typename From>
constexpr Operation cast = lanewise<castValue<To, From>>;

/// Predicates are masks, so their logic takes all lanes at once.
template <auto function>
constexpr Operation maskwise{
    [](Warp &warp, const Instruction &step, Mask lanes) {
      warp.setPredicate(step.result,
                        function(*warp.row(step.sources[0]), *warp.row(step.sources[1])), lanes);
    },
    Width::Predicate};

inline constexpr Operation logicalNot = maskwise<[](Mask a, Mask) { return ~a; }>;
inline constexpr Operation logicalAnd = maskwise<[](Mask a, Mask b) { return a & b; }>;
inline constexpr Operation logicalOr = maskwise<[](Mask a, Mask b) { return a | b; }>;
inline constexpr Operation logicalXor = maskwise<[](Mask a, Mask b) { return a ^ b; }>;

} // namespace warpsmith::sim
