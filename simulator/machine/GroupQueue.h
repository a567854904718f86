// Asynchronous operations in commit groups, as cp.async, bulk copies and wgmma all have them.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace warpsmith::sim {

template <typename Operation>
class GroupQueue {
public:
  struct Entry {
    uint32_t group;
    Operation operation;
  };

  void add(Operation operation) { entries.push_back({committed, std::move(operation)}); }
  void commit() { ++committed; }
  uint32_t committedGroups() const { return committed; }
  /// How many groups must be complete so that at most `pending` are not.
  uint32_t groupsBeforeLast(uint32_t pending) const {
    return committed > pending ? committed - pending : 0;
  }
  std::vector<Entry> &pending() { return entries; }
  /// Counts every operation so far, retired or not.
  size_t issued() const { return retired + entries.size(); }

  /// Passes the operations of the first `groups` groups to `finish`, and forgets them.
  template <typename Finish>
  void retireGroups(uint32_t groups, Finish finish) {
    size_t count = 0;
    while (count < entries.size() && entries[count].group < groups)
      ++count;
    retireFirst(retired + count, finish);
  }

  /// The same for the first `count` operations ever issued.
  template <typename Finish>
  void retireFirst(size_t count, Finish finish) {
    auto end = entries.begin();
    for (; retired < count; ++retired, ++end)
      finish(end->operation);
    entries.erase(entries.begin(), end);
  }

private:
  std::vector<Entry> entries;
  uint32_t committed = 0;
  size_t retired = 0;
};

} // namespace warpsmith::sim
