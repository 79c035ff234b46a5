// The calls that succeeded since the last change to any kernel. A repeat is handled here, with no lock and no
// driver call. The CPU's caches go cold between two launches of a real program, so this touches as few cache
// lines as it can.
#pragma once

#include <cupti.h>

#include <algorithm>

#include "launches.h"

namespace launchfit {

class Repeats {
 public:
  using Key = std::array<uint64_t, 6>;

  template <typename Sizes>
  static Key of_launch(CUfunction function, CUcontext context, const Sizes& s, const Launch& launch) {
    // A cluster that launched has far fewer than 256 blocks.
    const auto [x, y, z] = launch.cluster;
    return {word(function),
            word(context),
            word(s.gridDimX, s.gridDimY),
            word(s.gridDimZ, s.blockDimX),
            word(s.blockDimY, s.blockDimZ),
            word(s.sharedMemBytes, x | y << 8 | z << 16 | launch.cooperative << 24)};
  }

  // The word that holds a launch's grid is 0 here, which sets it apart from any successful launch.
  static Key of_call(CUpti_CallbackId id, const void* handle, const void* result, int attribute = 0, int value = 0,
                     int device = 0) {
    return {word(handle), word(result), 0, id, word(attribute, value), word(device, 0)};
  }

  void prefetch(const Key& key) const { __builtin_prefetch(entries_ + first_slot(key)); }

  // Returns whether the call is a repeat, and counts it if it is a repeated launch.
  bool settle(const Key& key) const {
    const Entry* entry = entries_ + first_slot(key);
    for (const Entry* end = entry + kWays; entry != end; ++entry) {
      const uint64_t stamp = entry->stamp.load(std::memory_order_acquire);
      uint64_t difference = stamp >> kWriteBits ^ epoch.load(std::memory_order_relaxed);
      for (size_t i = 0; i < key.size(); ++i) difference |= entry->key[i].load(std::memory_order_relaxed) ^ key[i];
      if (difference) continue;
      uint64_t* counter = entry->counter.load(std::memory_order_relaxed);
      std::atomic_thread_fence(std::memory_order_acquire);
      if (entry->stamp.load(std::memory_order_relaxed) != stamp) return false;
      if (counter) count(counter);
      return true;
    }
    return false;
  }

  // Only one thread at a time may call this.
  void remember(const Key& key, uint64_t* counter = nullptr) {
    Entry* const first = entries_ + first_slot(key);
    Entry* entry = std::find_if(first, first + kWays, [](const Entry& slot) { return slot.stamp >> kWriteBits != epoch; });
    ++writes_;
    if (entry == first + kWays) entry = first + writes_ % kWays;
    entry->stamp.store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    for (size_t i = 0; i < key.size(); ++i) entry->key[i].store(key[i], std::memory_order_relaxed);
    entry->counter.store(counter, std::memory_order_relaxed);
    entry->stamp.store(epoch << kWriteBits | writes_ % (1 << kWriteBits), std::memory_order_release);
  }

 private:
  static constexpr int kSlotBits = 12, kWays = 4, kWriteBits = 24;

  struct alignas(64) Entry {
    // The epoch and the number of the write, or 0 during one. A reader that sees it change discards what it read.
    std::atomic<uint64_t> stamp;
    std::atomic<uint64_t> key[std::tuple_size_v<Key>];
    std::atomic<uint64_t*> counter;
  };

  static uint64_t word(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
  static uint64_t word(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }

  static size_t first_slot(const Key& key) {
    uint64_t hash = 0;
    for (const uint64_t part : key) hash = (hash ^ hash >> 32 ^ part) * 0x9e3779b97f4a7c15;
    return hash >> (64 - kSlotBits);
  }

  Entry entries_[(1 << kSlotBits) + kWays - 1];
  uint64_t writes_;
};

}  // namespace launchfit
