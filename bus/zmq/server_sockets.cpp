#include "bus/zmq/server_sockets.hpp"

namespace jobstream::bus {
namespace {

constexpr int listen_backlog = 4096;
/// Few, because each may be as large as --max-message-bytes. TCP makes the sender wait.
constexpr int inbound_messages_per_peer = 16;
constexpr int outbound_messages_per_peer = 4096;
constexpr std::size_t waiting_traffic_messages = 256;
constexpr std::size_t waiting_traffic_bytes = 2 * mebibyte;
constexpr std::size_t urgent_traffic_bytes = 18 * mebibyte;
/// More than one subscriber's full queue of ordinary messages, so that a stalled one does not cost the others theirs.
constexpr std::size_t max_unsent_copies_bytes = 64 * mebibyte;
constexpr std::size_t short_reply_bytes = kibibyte;
/// An envelope over the protocol's limit is still repeated in its refusal, up to a point.
constexpr std::size_t stored_envelope_frames = 64;
constexpr std::int64_t max_subscription_bytes = 4096;
/// libzmq measures a frame while it is encrypted.
constexpr std::size_t curve_overhead_bytes = 33;

}  // namespace

// A full XPUB drops without a sign, and learns of room only each half queue. A topic with no more than a quarter of the
// queue unsent is therefore never dropped.
ServerSockets::ServerSockets(Options options)
    : listener_(context_, std::move(options.access), options.subscriber_patience),
      commands_(context_, zmq::socket_type::router),
      pushes_(context_, zmq::socket_type::xpub),
      push_window_messages_(std::clamp<std::size_t>(options.push_memory_bytes / 2 / codec::batch_bytes, 128, 2048) /
                            4) {
  zmq::socket_t& router = commands_.raw();
  router.set(zmq::sockopt::router_mandatory, true);
  router.set(zmq::sockopt::router_handover, true);
  router.set(zmq::sockopt::rcvhwm, inbound_messages_per_peer);
  router.set(zmq::sockopt::sndhwm, outbound_messages_per_peer);
  router.set(zmq::sockopt::maxmsgsize,
             static_cast<std::int64_t>(options.max_message_bytes + (listener_.has_keys() ? curve_overhead_bytes : 0)));
  router.set(zmq::sockopt::tcp_maxrt, static_cast<int>(codec::max_session_timeout.count()));

  zmq::socket_t& xpub = pushes_.raw();
  xpub.set(zmq::sockopt::sndhwm, static_cast<int>(4 * push_window_messages_));
  xpub.set(zmq::sockopt::maxmsgsize, max_subscription_bytes);
  xpub.set(zmq::sockopt::tcp_maxrt, static_cast<int>(options.subscriber_patience.count()));
  // With keys, every subscriber must be known, so that it can be cut off when its key is removed.
  xpub.set(zmq::sockopt::xpub_verbose, listener_.has_keys());

  for (Socket* socket : {&commands_, &pushes_}) {
    socket->raw().set(zmq::sockopt::backlog, listen_backlog);
    enable_tcp_keepalive(*socket);
  }
  try {
    command_endpoints_ = listener_.bind(commands_, options.listen);
    push_endpoint_ = listener_.bind(pushes_, {options.push}).front();
  } catch (const std::exception&) {
    listener_.close();
    throw;
  }
  all_sockets_ = listener_.sockets();
  all_sockets_.insert(all_sockets_.end(), {&commands_, &pushes_});
}

void ServerSockets::wait(std::span<pollfd> others, Instant::duration timeout) {
  poll_entries_.assign(others.begin(), others.end());
  for (Socket* socket : all_sockets_) {
    if (socket->has_input()) timeout = {};
    poll_entries_.push_back(readable(socket->fd()));
  }
  poll_for(poll_entries_, timeout);
  std::copy_n(poll_entries_.begin(), others.size(), others.begin());
  for (std::size_t index = 0; index < all_sockets_.size(); ++index) {
    if (poll_entries_[others.size() + index].revents != 0) all_sockets_[index]->assume_readable();
  }
  listener_.on_poll();
}

bool ServerSockets::receive(Command& command) {
  command.envelope.clear();
  while (commands_.receive(command.body)) {
    if (!command.body.more()) return true;
    if (command.envelope.size() < stored_envelope_frames) {
      command.envelope.emplace_back(command.body.to_string_view().substr(0, codec::max_envelope_bytes + 1));
    }
  }
  return false;
}

std::optional<ServerSockets::Subscription> ServerSockets::receive_subscription() {
  for (zmq::message_t frame; pushes_.receive(frame);) {
    const std::string_view notice = frame.to_string_view();
    if (notice.empty() || (notice.front() != 0 && notice.front() != 1)) continue;
    if (notice.front() == 1) listener_.note_subscriber(frame);
    return Subscription{std::string(notice.substr(1)), notice.front() == 1};
  }
  return std::nullopt;
}

void ServerSockets::wait_for_subscription(Instant::duration timeout) {
  if (pushes_.has_input()) return;
  std::array entries{readable(pushes_.fd())};
  poll_for(entries, timeout);
  pushes_.assume_readable();
}

ServerSockets::Sent ServerSockets::send(const codec::Envelope& envelope, codec::Buffer& body, bool may_wait) {
  const auto& meter = connection_meters_.of(envelope.front());
  const bool events_are_backed_up =
      meter->messages >= waiting_traffic_messages || meter->bytes >= waiting_traffic_bytes;
  // Short replies are bounded by the high-water mark, so they may queue behind a large one that is still being read.
  const bool large_reply_overflows =
      body.size() > short_reply_bytes && meter->bytes >= urgent_traffic_bytes && meter->messages > 1;
  if (may_wait ? events_are_backed_up : large_reply_overflows) return Sent::no_room;
  // A refusal comes on the first frame. After one, the next frame would be taken for an address.
  if (const int error = commands_.send(envelope.front(), true))
    return error == EAGAIN ? Sent::no_room : Sent::peer_gone;
  for (std::size_t index = 1; index < envelope.size(); ++index) commands_.send(envelope[index], true);
  zmq::message_t frame = to_frame(std::move(body), meter);
  commands_.send(frame, false);
  return Sent::yes;
}

bool ServerSockets::publish(const std::string& topic, codec::Buffer& body, std::uint64_t maybe_unread) {
  // A tap can pin messages that the gateway has long had, so either count is proof of room.
  const auto& meter = topic_meters_.of(topic);
  if (std::min<std::uint64_t>(meter->messages, maybe_unread) >= push_window_messages_) return false;
  // In a long burst, XPUB must be made to look at the I/O thread's news of room.
  if (++published_ % (push_window_messages_ / 2) == 0) pushes_.has_input();
  zmq::message_t frame = to_frame(std::move(body), meter, &all_pushes_);
  pushes_.send(topic, true);
  pushes_.send(frame, false);
  return true;
}

void ServerSockets::publish_copy(const std::string& topic, codec::Buffer& body) {
  if (all_copies_->bytes >= max_unsent_copies_bytes) return;
  if (++published_ % (push_window_messages_ / 2) == 0) pushes_.has_input();
  zmq::message_t frame = to_frame(std::move(body), all_copies_);
  pushes_.send(topic, true);
  pushes_.send(frame, false);
}

bool ServerSockets::has_undelivered(const std::string& routing_id, int fd) {
  return !was_closed(fd) && (connection_meters_.of(routing_id)->messages > 0 || undelivered_bytes(fd) > 0);
}

void ServerSockets::linger(Millis longest) {
  for (Socket* socket : {&commands_, &pushes_})
    socket->raw().set(zmq::sockopt::linger, static_cast<int>(longest.count()));
}

const std::shared_ptr<Meter>& ServerSockets::Meters::of(const std::string& name) {
  if (const auto found = meters_.find(name); found != meters_.end()) return found->second;
  if (meters_.size() >= sweep_at_size_) {
    std::erase_if(meters_, [](const auto& entry) { return entry.second->messages == 0; });
    sweep_at_size_ = 2 * meters_.size() + 1024;
  }
  return meters_.emplace(name, std::make_shared<Meter>()).first->second;
}

}  // namespace jobstream::bus
