#pragma once

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <map>

namespace jobstream::server {

/// Families are made from a sample for each scrape rather than kept in a registry, so a series goes with its subject,
/// and dispatch pays only for plain increments.
class MetricFamilies {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  template <class Number>
  void gauge(const char* name, const char* help, Labels labels, Number value) {
    add(name, help, prometheus::MetricType::Gauge, std::move(labels)).gauge.value = static_cast<double>(value);
  }

  void counter(const char* name, const char* help, Labels labels, std::uint64_t value) {
    add(name, help, prometheus::MetricType::Counter, std::move(labels)).counter.value = static_cast<double>(value);
  }

  [[nodiscard]] std::string render() const { return prometheus::TextSerializer().Serialize(families_); }

  prometheus::ClientMetric& add(const char* name, const char* help, prometheus::MetricType type, Labels labels) {
    const auto [entry, is_new] = index_by_name_.try_emplace(name, families_.size());
    if (is_new) families_.push_back({std::string("jobstream_") + name, help, type, {}});
    prometheus::ClientMetric& metric = families_[entry->second].metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

 private:
  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string_view, std::size_t> index_by_name_;
};

}  // namespace jobstream::server
