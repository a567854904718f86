// Loads, stores and copies. The simulator moves the bits, and these move the tags.

#include "compiler/retarget/trace/Rules.h"
#include "simulator/machine/Block.h"

namespace warpsmith::retarget {

using sim::Mask;
using sim::Space;

namespace {

struct Pointer {
  Pointer(const Site &site, size_t index, Space space)
      : base(site.addressBase(index)), address(site.decoder.address(index, space)) {}

  Operand base;
  sim::Address address;
};

/// The bytes that one lane accesses, in halves of 16 bits.
class Access {
public:
  /// An access is aligned to its size, unless `alignment` says otherwise.
  Access(Execution &e, const Pointer &pointer, int lane, uint32_t bytes, uint32_t alignment = 0)
      : e(e), lane(lane), space(pointer.address.space), at(pointer.address.at(e.warp, lane)) {
    if (space == Space::Generic) {
      space = sim::spaceOf(at);
      at -= sim::windowOf(space);
    }
    if (space == Space::SharedCluster)
      space = Space::Shared;
    uint32_t localBytes = e.warp.block.launch.kernel.localBytes;
    if (space == Space::Global)
      findTensor(bytes);
    else if (space == Space::Shared)
      phase = SharedTags::phaseOf(e.warp);
    else if (space == Space::Local && (at > localBytes || bytes > localBytes - at))
      sim::undefined("the address {:#x} is outside the thread's local memory", at);
    else if (space == Space::Const)
      sim::undefined("it uses a variable of the module, which the description cannot give");
    if (tensor)
      e.block.tape.access(e, pointer.base, lane,
                          {number, int64_t(at), bytes, std::max(bytes, alignment)});
    else
      e.block.tape.expect(e, pointer.base, Mask{1} << lane);
  }

  bool isLocal() const { return space == Space::Local; }

  Tag read(int half) {
    uint64_t offset = at + 2 * half;
    if (space == Space::Shared)
      return e.block.shared.read(e.warp, offset, phase);
    if (space == Space::Local)
      return localTag(offset);
    return space == Space::Global ? readElement(offset) : 0;
  }

  /// Writes the first `halves` of `value`, from the half `first` on.
  void write(int first, const Value &value, int halves) {
    if (space == Space::Global)
      return writeElements(at + 2 * first, value, halves);
    for (int half = 0; half < halves; ++half) {
      uint64_t offset = at + 2 * (first + half);
      Tag tag = value.tags[half];
      uint16_t bits = value.halfBits(half);
      if (space == Space::Local)
        localTag(offset) = tag;
      else if (space == Space::Shared)
        e.block.shared.write(e.warp, offset, phase, tag, bits);
    }
  }

  /// Notes on the tape that the first `halves` of `value` are written from the half `first` on.
  /// Cubins spill their pointers, so the tape follows whole registers through local memory.
  void noteWrite(int first, const Operand &value, int halves) {
    Mask own = Mask{1} << lane;
    bool spills = space == Space::Local && value.halves == halves &&
                  own & e.varyingLanes(value) & ~e.dataLanes(value);
    if (spills)
      e.block.tape.spill(e, value, lane, at + 2 * first);
    else
      e.block.tape.expect(e, value, own);
    for (int half = first; space == Space::Local && half < first + halves; ++half)
      e.tags.localVaries[localPlace(at + 2 * half)] = spills;
  }

  /// The same for a read. Gives whether the result derives from the block's index.
  bool noteRead(int first, const Operand &result, int halves) {
    int varying = 0;
    for (int half = first; space == Space::Local && half < first + halves; ++half)
      varying += e.tags.localVaries[localPlace(at + 2 * half)];
    if (varying > 0 && varying == halves && result.halves == halves)
      e.block.tape.reload(e, result, lane, at + 2 * first);
    else if (varying > 0)
      e.block.tape.giveUp();
    return varying > 0;
  }

  void beginCopy(int half, Tag tag) { e.block.shared.beginCopy(e.warp, at + 2 * half, phase, tag); }

private:
  void findTensor(uint32_t bytes) {
    for (uint64_t start : e.block.addresses) {
      if (start >> sim::regionBits == at >> sim::regionBits) {
        tensor = &e.block.invocation.tensors[number];
        at -= start;
        if (auto size = uint64_t(tensor->bytes()); at > size || bytes > size - at)
          sim::undefined("it reaches outside '{}': {} bytes at offset {} of {}", tensor->name,
                         bytes, int64_t(at), size);
        return;
      }
      ++number;
    }
    sim::undefined("the address {:#x} is in none of the description's tensors", at);
  }

  size_t localPlace(uint64_t offset) const { return offset / 2 * sim::warpSize + lane; }
  Tag &localTag(uint64_t offset) { return e.tags.local[localPlace(offset)]; }

  std::optional<uint32_t> indexAt(uint64_t offset) const {
    uint32_t element = offset / byteSize(tensor->type, 1);
    return tensor->isDense() ? element : tensor->indexAt(element);
  }

  Tag readElement(uint64_t offset) {
    if (tensor->role != Role::Input)
      sim::undefined("it reads '{}', which is no input", tensor->name);
    std::optional<uint32_t> index = indexAt(offset);
    if (!index)
      return tagOf(
          e.terms.unknown(fmt::format("reads between the elements of '{}'", tensor->name)));
    return tagOf(e.terms.element(number, *index, tensor->type),
                 tensor->type == ElementType::F32 && offset % 4 >= 2);
  }

  void writeElements(uint64_t offset, const Value &value, int halves) {
    if (tensor->role == Role::Scratch)
      return;
    if (tensor->role == Role::Input)
      sim::undefined("it writes to '{}', which is an input", tensor->name);
    int step = bitWidth(tensor->type) / 16;
    if (halves % step != 0)
      sim::undefined("it writes a part of an element of '{}'", tensor->name);
    for (int half = 0; half < halves; half += step) {
      std::optional<uint32_t> index = indexAt(offset + 2 * half);
      if (!index)
        sim::undefined("it writes between the elements of '{}'", tensor->name);
      Value element;
      for (int part = 0; part < step; ++part)
        element.setHalf(part, value, half + part);
      e.block.stores.push_back(
          {number, *index, readTerm(e.terms, element, tensor->type), e.terms.line});
    }
  }

  Execution &e;
  int lane;
  Space space;
  /// Within the space, or the tensor.
  uint64_t at;
  uint32_t phase = 0, number = 0;
  const Tensor *tensor = nullptr;
};

} // namespace

Plan planLoad(const Site &site) {
  Pointer pointer(site, 1, site.space());
  Operands results = site.operands(0);
  sim::Type type = site.types[0];
  auto prepare = [=, count = results.size(), widest = results[0].halves](Execution &e, Mask lanes) {
    e.requirePlain(pointer.base, lanes, "address");
    if (pointer.address.space == Space::Param)
      return e.block.tape.expect(e, pointer.base);
    int halves = bitsOf(type) / 16;
    e.tags.pendingLanes = lanes;
    e.warp.forEach(lanes, [&](int lane) {
      Access access(e, pointer, lane, count * bytesOf(type));
      for (size_t index = 0; index < count; ++index) {
        Value value;
        for (int half = 0; half < std::max(halves, 1); ++half)
          value.tags[half] = access.read(halves * index + half);
        // A byte may be either part of a half.
        if (halves == 0 && access.isLocal())
          e.block.tape.giveUp();
        else if (access.noteRead(halves * index, results[index], halves))
          e.tags.varyingLanes[index] |= Mask{1} << lane;
        bool isMangled = halves == 0 ? value.isData() || count > 1
                                     : value.isData() && isSigned(type) && widest > halves;
        e.tags.pending[index][lane] =
            isMangled ? Value::ofUnknown(unknownFrom(e.terms, value, "loads data as an integer"))
                      : value;
      }
    });
  };
  return {results, prepare, /*onlyMovesTags=*/true};
}

Plan planStore(const Site &site) {
  auto prepare = [pointer = Pointer(site, 0, site.space()), values = site.operands(1),
                  halves = bitsOf(site.types[0]) / 16](Execution &e, Mask lanes) {
    e.requirePlain(pointer.base, lanes, "address");
    if (halves == 0)
      sim::undefined("stores of single bytes are not traced");
    e.block.shared.beginStore();
    e.warp.forEach(lanes, [&](int lane) {
      Access access(e, pointer, lane, values.size() * halves * 2);
      for (size_t index = 0; index < values.size(); ++index) {
        access.write(index * halves, e.read(values[index], lane), halves);
        access.noteWrite(index * halves, values[index], halves);
      }
    });
  };
  return {.prepare = prepare, .notesSources = true};
}

/// Ends the copies that the simulator's wait is about to complete.
static Plan planWait(std::optional<uint32_t> pendingGroups) {
  return {.prepare = [pendingGroups](Execution &e, Mask lanes) {
    uint32_t phase = SharedTags::phaseOf(e.warp);
    e.warp.forEach(lanes, [&](int lane) {
      sim::GroupQueue<sim::ThreadCopy> &copies = e.warp.threadCopies[lane];
      for (const auto &[group, copy] : copies.pending())
        if (!pendingGroups || group < copies.groupsBeforeLast(*pendingGroups))
          for (uint32_t byte = 0; byte < copy.size; byte += 2)
            e.block.shared.finishCopy(e.warp, copy.offset + byte, phase);
    });
  }};
}

Plan planThreadCopy(const Site &site) {
  if (site.has("commit_group"))
    return {};
  if (site.has("wait_all"))
    return planWait(std::nullopt);
  if (site.has("wait_group"))
    return planWait(site.decoder.literal(0));

  Pointer to(site, 0, Space::Shared), from(site, 1, Space::Global);
  // The bytes to read, or a predicate that says to read none.
  Operand limit = site.operands(site.decoder.operandCount() - site.has("L2::cache_hint") - 1)[0];
  return {.prepare = [=, size = uint32_t(site.decoder.literal(2))](Execution &e, Mask lanes) {
    e.requirePlain(to.base, lanes, "address");
    e.requirePlain(from.base, lanes, "address");
    e.requirePlain(limit, lanes, "size");
    e.block.shared.beginStore();
    e.warp.forEach(lanes, [&](int lane) {
      Value given = e.read(limit, lane);
      uint32_t bytes = limit.isPredicate ? size * !given.bits : given.bits;
      if (given.isData() || bytes % 2 != 0)
        sim::undefined("only copies of whole elements are traced");
      std::optional<Access> source;
      if (bytes > 0)
        source.emplace(e, from, lane, bytes, size);
      Access destination(e, to, lane, size);
      for (uint32_t half = 0; half < size / 2; ++half)
        destination.beginCopy(half, half < bytes / 2 ? source->read(half) : 0);
    });
  }};
}

Plan planLoadMatrix(const Site &site) {
  constexpr int side = 8;
  Operands results = site.operands(0);
  auto prepare = [pointer = Pointer(site, 1, site.space()), count = results.size(),
                  transposes = site.has("trans")](Execution &e, Mask) {
    if (!e.warp.gather(sim::allLanes))
      return;
    // Lane 8m + r gives row r of matrix m. Lane 4r + t receives its elements 2t and 2t + 1.
    Mask rows = sim::allLanes >> (sim::warpSize - side * count);
    e.requirePlain(pointer.base, rows, "address");
    e.tags.pendingLanes = sim::allLanes;
    e.warp.forEach(rows, [&](int lane) {
      Access access(e, pointer, lane, 2 * side);
      for (int half = 0; half < side; ++half) {
        int place = transposes ? half * side + lane % side : lane % side * side + half;
        e.tags.pending[lane / side][place / 2].tags[place % 2] = access.read(half);
      }
    });
  };
  return {results, prepare, /*onlyMovesTags=*/true};
}

} // namespace warpsmith::retarget
