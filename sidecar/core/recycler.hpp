#pragma once

#include <array>
#include <memory>

#include "codec/base/spares.hpp"
#include "codec/messages/protocol.hpp"

namespace jobstream::core {

/// Keeps a few mebibytes of small freed blocks for reuse. malloc and free read a block's cold neighbours to merge and
/// split them; this touches no block, and knows which one is needed next. Any block may go to operator delete instead.
class Recycler {
 public:
  void* take(std::size_t size_bytes) {
    const std::size_t size_class = class_of(size_bytes);
    Block block = size_class < spare_.size() ? spare_[size_class].take() : nullptr;
    if (!block) return ::operator new(bytes_of(size_class));
    prefetch(spare_[size_class].upcoming(), size_bytes);
    spare_bytes_ -= bytes_of(size_class);
    return block.release();
  }

  void give(void* block, std::size_t size_bytes) {
    const std::size_t size_class = class_of(size_bytes);
    if (size_class >= spare_.size() || spare_bytes_ >= max_spare_bytes) return ::operator delete(block);
    if (spare_[size_class].give(Block(static_cast<char*>(block)))) spare_bytes_ += bytes_of(size_class);
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t max_spare_bytes = 1;  // so that a use after free is seen
#else
  static constexpr std::size_t max_spare_bytes = 2 * mebibyte;
#endif

  // The sizes that glibc gives out anyway, so that rounding up costs nothing.
  static std::size_t class_of(std::size_t size_bytes) { return (size_bytes + 7) / 16; }
  static std::size_t bytes_of(std::size_t size_class) { return size_class * 16 + 8; }

  struct Delete {
    void operator()(char* block) const { ::operator delete(block); }
  };
  using Block = std::unique_ptr<char, Delete>;

  std::array<Spares<Block>, 64> spare_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace jobstream::core
