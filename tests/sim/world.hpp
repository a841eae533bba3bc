// Simulated time and chance. Everything that happens is an event here, so a seed decides it all.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <stdexcept>
#include <string>

#include "codec/messages/protocol.hpp"

namespace jobstream::sim {

/// A broken invariant. It is no runtime_error, so the code under test cannot mistake it for a peer's fault.
class Violation : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

inline void check(bool is_true, const char* invariant) {
  if (!is_true) throw Violation(invariant);
}

class World {
 public:
  explicit World(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] std::uint64_t elapsed_ms() const {
    return static_cast<std::uint64_t>(std::chrono::duration_cast<Millis>(now_ - start).count());
  }

  void at(Instant when, std::function<void()> event) { events_.emplace(std::max(when, now_), std::move(event)); }
  void after(Instant::duration delay, std::function<void()> event) { at(now_ + delay, std::move(event)); }

  /// Runs events until `done` or for `limit`, and returns `done`.
  bool run(Instant::duration limit, const std::function<bool()>& done) {
    const Instant end = now_ + limit;
    while (!done()) {
      if (events_.empty() || events_.begin()->first > end) {
        now_ = end;
        return false;
      }
      auto event = events_.extract(events_.begin());
      steps_at_this_time_ = event.key() == now_ ? steps_at_this_time_ + 1 : 0;
      check(steps_at_this_time_ < 100'000, "time moves on: no party spins");
      now_ = event.key();
      ++steps;
      event.mapped()();
    }
    return true;
  }

  // The standard distributions differ between libraries, and would not replay everywhere.
  std::uint64_t bits() { return random_(); }
  std::size_t between(std::size_t min, std::size_t max) { return min + bits() % (max - min + 1); }
  bool one_in(std::size_t count) { return bits() % count == 0; }
  Instant::duration up_to(Instant::duration longest) {
    return Instant::duration(between(0, static_cast<std::size_t>(longest.count())));
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return *(choices.begin() + between(0, choices.size() - 1));
  }

  /// Mixes bytes into a digest of the whole run, by which a replay is known to be exact.
  void digest_bytes(std::string_view bytes) { digest = digest * 31 + std::hash<std::string_view>()(bytes); }

  /// Set to narrate the run.
  std::function<void(const std::string&)> narrator;
  void narrate(const std::string& line) const {
    if (narrator) narrator(std::to_string(elapsed_ms()) + " ms: " + line);
  }

  /// While set, handlers and brokers do nothing that would keep a job from finishing.
  bool calm = false;
  std::uint64_t steps = 0;
  std::uint64_t digest = 0;

 private:
  static constexpr Instant start = Instant() + std::chrono::hours(1);

  std::mt19937_64 random_;
  Instant now_ = start;
  std::multimap<Instant, std::function<void()>> events_;
  std::size_t steps_at_this_time_ = 0;
};

/// A process: it can be paused, killed and started again, and it takes a turn when it has input or a timer is due.
class Party {
 public:
  Party(World& world, std::string name) : world_(world), name_(std::move(name)) {}
  Party(const Party&) = delete;
  Party& operator=(const Party&) = delete;
  virtual ~Party() = default;

  virtual void start() = 0;
  virtual void kill() = 0;
  [[nodiscard]] virtual bool alive() const = 0;
  [[nodiscard]] const std::string& name() const { return name_; }

  void wake_at(Instant when) {
    if (when >= wake_at_) return;
    wake_at_ = when;
    world_.at(when, [this, when] {
      if (wake_at_ != when) return;
      wake_at_ = never;
      if (alive() && !paused) wake_at(turn());
    });
  }
  void wake() { wake_at(world_.now()); }

  /// It knows only what the first release did: the features that it would name in a `hello` count for nothing.
  bool is_released = false;
  bool paused = false;
  /// One-way partitions.
  bool deaf = false;
  bool mute = false;

 protected:
  /// Returns when the next is due.
  virtual Instant turn() = 0;
  [[nodiscard]] World& world() const { return world_; }

 private:
  World& world_;
  std::string name_;
  Instant wake_at_ = never;
};

}  // namespace jobstream::sim
