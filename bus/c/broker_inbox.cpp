#include "bus/c/broker_inbox.hpp"

namespace jobstream::c {
namespace {

std::vector<BrokerItem> items_of(bus::Batch batch) {
  std::vector<BrokerItem> items;
  items.reserve(batch.outcomes.size() + batch.updates.size() + 1);
  batch.for_each([&](auto& content) { items.emplace_back(std::move(content)); });
  items.emplace_back(std::move(batch));
  return items;
}

void sort_into_inboxes(bus::BrokerLoop& loop) {
  std::vector<bus::BrokerEvent> events;
  loop.events().poll(events);
  std::stable_partition(events.begin(), events.end(), [](const bus::BrokerEvent& event) {
    const auto* notice = std::get_if<Notice>(&event.content);
    return notice == nullptr || !ends_session(*notice);
  });
  for (auto& [inbox, content] : events) {
    auto* batch = std::get_if<bus::Batch>(&content);
    std::vector<BrokerItem> items =
        batch != nullptr ? items_of(std::move(*batch)) : std::vector<BrokerItem>{std::get<Notice>(content)};
    static_cast<BrokerInbox*>(inbox)->push(items);
  }
}

}  // namespace

std::shared_ptr<bus::BrokerLoop> start_loop(const Connection* connection) {
  auto loop = connection != nullptr ? bus::make_shared_at_home<bus::BrokerLoop>(*connection)
                                    : bus::make_shared_at_home<bus::BrokerLoop>();
  loop->start([&loop = *loop] {
    sort_into_inboxes(loop);
    return false;
  });
  return loop;
}

}  // namespace jobstream::c
