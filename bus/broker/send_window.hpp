#pragma once

#include <algorithm>
#include <cstdint>

#include "codec/base/intrusive.hpp"
#include "codec/base/units.hpp"

namespace jobstream::bus {

/// How many of some offers may be sent at once. It narrows when the sidecar is full, and widens after each pause.
struct SendWindow {
  [[nodiscard]] bool has_room() const { return sent_count < window; }

  /// The window is no limit any more once it has grown to this.
  std::size_t offer_count = 0;
  std::size_t sent_count = 0;
  std::size_t window = SIZE_MAX;
  Millis pause{};
  Instant widen_at;
  SetHook by_widen_at;
};

/// The narrowed windows of one kind of Owner, which derives from SendWindow.
template <class Owner>
class NarrowedWindows {
 public:
  /// One of its sent offers is about to be given back.
  void narrow(Owner& owner, Instant now) {
    owner.window = std::min(owner.window, owner.sent_count - 1);
    if (owner.by_widen_at.is_linked()) return;
    owner.pause = std::clamp(2 * owner.pause, shortest_pause, longest_pause);
    narrowed_.place(owner, now + owner.pause);
  }

  /// These two pass each owner whose window they change to `on_widened`.
  template <class OnWidened>
  void widen_due(Instant now, OnWidened&& on_widened) {
    while (next_due() <= now) {
      SendWindow& each = narrowed_.front();
      narrowed_.remove(each);
      each.window += std::max<std::size_t>(each.window / 2, 1);
      if (each.window >= each.offer_count) {
        each.window = SIZE_MAX;
      } else {
        narrowed_.place(each, now + each.pause);
      }
      on_widened(static_cast<Owner&>(each));
    }
  }

  template <class OnWidened>
  void open_all(OnWidened&& on_widened) {
    narrowed_.clear_and_dispose([&](SendWindow* each) {
      each->window = SIZE_MAX;
      each->pause = {};
      on_widened(static_cast<Owner&>(*each));
    });
  }

  [[nodiscard]] Instant next_due() const { return narrowed_.empty() ? never : narrowed_.front().widen_at; }

 private:
  static constexpr Millis shortest_pause{10};
  static constexpr Millis longest_pause{500};

  SortedList<SendWindow, &SendWindow::by_widen_at, &SendWindow::widen_at> narrowed_;
};

}  // namespace jobstream::bus
