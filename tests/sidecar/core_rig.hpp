#pragma once

#include <list>

#include "sidecar/server/service.hpp"

namespace jobstream::test {

/// A core on a fake clock, behind its real codec, audited after every step. Requests are written as JSON, and what
/// comes back is summed up in a string, so a test reads like a transcript.
class CoreRig : server::Transport {
 public:
  class Peer {
   public:
    /// Returns the reply as JSON without its `op`, "code: message", or nothing if it is folded. `fields` is the inside
    /// of a JSON object.
    std::string send(const std::string& op, const std::string& fields = "", const std::string& worker_id = "w1");
    /// `properties` is the inside of a JSON object too.
    std::string add(const std::string& worker_id, int capacity, const std::string& properties = "");
    void subscribe();
    void unsubscribe();
    /// Both of its connections close.
    void disconnect();
    /// From now, the bytes of an unfinished request arrive on its connection.
    void receive_bytes_for(Millis time) { last_byte_at_ = rig_->now_ + time; }
    /// Offers these integer keys with the type "pay", unless `fields` names another.
    void offer(const std::vector<int>& keys, const std::string& fields = "");
    /// Reports the latest lease of a key. Returns whether that was good.
    bool report(const std::string& op, int key, const std::string& fields = "");
    bool reclaim(int key, const std::string& fields = "");
    /// Completes each job that it is pushed, from those in `news` on, until none comes. Returns their keys in order.
    std::string complete_all();
    /// Sends one control, whose `fields` name its kind and name.
    std::string control(const std::string& fields) { return send("control", R"("controls":[{)" + fields + "}]"); }
    /// The reply to find_job.
    std::string find(int key) { return send("find_job", R"("key":)" + std::to_string(key)); }
    [[nodiscard]] const codec::Welcome& welcome() const { return welcome_; }
    /// Answers every roll call that it has been told of, with this sidecar's roster if one is given.
    void answer(const std::optional<codec::Roster>& roster = {});
    [[nodiscard]] std::uint64_t lease_of(int key) const { return lease_by_key_.at(static_cast<std::uint64_t>(key)); }
    /// The last that it was sent.
    [[nodiscard]] std::optional<codec::Roster> roster() const { return roster_; }
    /// What has come since the last call, such as "1 2#2 revoked:1" or "1:completed 2:full ended:bye".
    std::string news() { return std::exchange(news_, {}); }

    /// The last push with a job, or the last `events` message with an event or a control, as JSON.
    std::string last_message;
    std::size_t push_count = 0;
    bool heartbeats = true;
    bool reads = true;

   private:
    friend class CoreRig;
    void note(const std::string& item) { news_ += (news_.empty() ? "" : " ") + item; }

    CoreRig* rig_ = nullptr;
    core::ConnectionId connection_ = 0;
    Instant last_byte_at_;
    std::string route_;
    codec::Welcome welcome_;
    std::string last_reply_;
    std::string news_;
    std::vector<std::uint64_t> calls_;
    std::optional<codec::Roster> roster_;
    std::map<std::uint64_t, std::uint64_t> lease_by_key_;
  };

  explicit CoreRig(const core::Limits& limits = {.reclaim_window = Millis(0)}, std::uint64_t seed = 1);

  /// `fields` is added to the hello.
  Peer& join(const std::string& role, const std::string& name, const std::string& fields = "");
  Peer& gateway(const std::string& name = "gw", const std::string& fields = "");
  Peer& broker(const std::string& fields = "") { return join("broker", "b", fields); }
  std::string refusal_of_hello(const std::string& role, const std::string& name, const std::string& fields = "");

  /// Subscribes to debug topics, or ends that.
  void watch(const std::string& prefix, bool subscribed = true) { core_.on_subscription(prefix, subscribed); }

  void pass(Millis time);
  /// The process does not run for this long.
  void stall(Millis time);
  [[nodiscard]] const core::Core& core() const { return core_; }

  std::size_t pinned_bytes = 0;
  bool holds_pushes = false;
  /// What has been published on debug topics, by topic.
  std::map<std::string, std::vector<Variables>> copies;

 private:
  Peer& greet(const std::string& role, const std::string& name, const std::string& fields);
  void flush();
  [[nodiscard]] Millis silence_of(core::ConnectionId connection) const;
  Delivery send(const codec::Envelope& envelope, codec::Buffer& body, Traffic traffic) override;
  bool publish(const std::string& topic, codec::Buffer& body, std::uint64_t maybe_unread) override;
  void publish_copy(const std::string& topic, codec::Buffer& body) override {
    copies[topic].emplace_back(Value(body.view()));
  }
  [[nodiscard]] std::uint64_t unix_ms() const { return static_cast<std::uint64_t>((now_ - Instant()) / Millis(1)); }
  [[nodiscard]] std::size_t pinned_push_bytes() const override { return pinned_bytes; }

  Instant now_;
  core::Core core_;
  server::Access access_;
  server::Service service_;
  std::list<Peer> peers_;
};

/// As a field of a request.
std::string json_field(const codec::Roster& roster);

}  // namespace jobstream::test
