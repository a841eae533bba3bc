#pragma once

#include <array>
#include <memory>

#include "codec/base/fifo.hpp"
#include "codec/base/prefetch.hpp"
#include "codec/base/units.hpp"

namespace jobstream {

// A sanitizer must see every block freed, or it would miss a use after that.
#if defined(JOBSTREAM_SANITIZED) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool pools_are_on = false;
#else
inline constexpr bool pools_are_on = true;
#endif

/// Destroys a record that a Pool has made, without keeping its block.
struct PooledDeleter {
  template <class Record>
  void operator()(Record* record) const {
    record->~Record();
    ::operator delete(record);
  }
};

template <class Record>
using Pooled = std::unique_ptr<Record, PooledDeleter>;

/// Keeps the blocks of finished records for the next ones, for one thread at a time. The oldest block goes first: jobs
/// mostly finish in the order that they came, so blocks keep being used in the order of their addresses.
class Pool {
 public:
  /// The record is followed by `extra_bytes` of its own.
  template <class Record>
  Pooled<Record> make(std::size_t extra_bytes = 0) {
    return Pooled<Record>(new (take(sizeof(Record) + extra_bytes)) Record);
  }

  /// For a record that outlives many of those made around it. Strewn among them, such records would each take a page of
  /// the TLB, and cut the freed memory into pieces that malloc is slow to sort. So their blocks are allocated in runs.
  template <class Record>
  Pooled<Record> make_lasting(std::size_t extra_bytes) {
    const std::size_t size_class = class_of(sizeof(Record) + extra_bytes);
    if (pools_are_on && size_class < spare_.size() && spare_[size_class].empty()) add_run(size_class);
    return make<Record>(extra_bytes);
  }

  template <class Record>
  void recycle(Pooled<Record> record, std::size_t extra_bytes = 0) {
    const std::size_t size_class = class_of(sizeof(Record) + extra_bytes);
    if (!pools_are_on || size_class >= spare_.size() || spare_bytes_ >= max_spare_bytes) return;
    record->~Record();
    spare_[size_class].push_back(Block(static_cast<char*>(static_cast<void*>(record.release()))));
    spare_bytes_ += bytes_of(size_class);
  }

 private:
  static constexpr std::size_t max_spare_bytes = 2 * mebibyte;
  static constexpr std::size_t blocks_per_run = 256;

  struct FreeBlock {
    void operator()(char* block) const { ::operator delete(block); }
  };
  using Block = std::unique_ptr<char, FreeBlock>;

  // These are the sizes that glibc gives out anyway, so rounding up costs nothing.
  static std::size_t class_of(std::size_t size_bytes) { return (size_bytes + 7) / 16; }
  static std::size_t bytes_of(std::size_t size_class) { return size_class * 16 + 8; }

  [[gnu::noinline]] void add_run(std::size_t size_class) {
    for (std::size_t count = 0; count < blocks_per_run; ++count) {
      spare_[size_class].push_back(Block(static_cast<char*>(::operator new(bytes_of(size_class)))));
      spare_bytes_ += bytes_of(size_class);
    }
  }

  void* take(std::size_t size_bytes) {
    const std::size_t size_class = class_of(size_bytes);
    if (size_class >= spare_.size() || spare_[size_class].empty()) return ::operator new(bytes_of(size_class));
    Fifo<Block>& blocks = spare_[size_class];
    if (blocks.size() > prefetch_distance) prefetch(blocks[prefetch_distance].get(), size_bytes);
    spare_bytes_ -= bytes_of(size_class);
    return blocks.take_front().release();
  }

  std::array<Fifo<Block>, 64> spare_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace jobstream
