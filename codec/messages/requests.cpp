#include "codec/messages/requests.hpp"

#include <algorithm>
#include <set>

namespace jobstream::codec {
namespace {

std::vector<std::string> read_label_set(Cursor& cursor, std::string_view field, std::size_t max_size) {
  std::set<std::string_view> labels;
  read_items(cursor, field, [&] {
    labels.insert(read_label(cursor, field));
    if (labels.size() > max_size) {
      throw Refusal(Code::limit_exceeded,
                    std::string(field) + " has more than the protocol's " + std::to_string(max_size) + " entries");
    }
  });
  return {labels.begin(), labels.end()};
}

Properties read_properties(Cursor& cursor) {
  Properties properties{.lease = Millis(0), .reclaim = Millis(0)};
  read_fields(cursor, "properties", [&](std::string_view name) {
    if (name == "lease_ms") properties.lease = read_millis(cursor, name, Millis(1), max_lease);
    if (name == "worker_name") properties.worker_name = read_utf8(cursor, name);
    if (name == "fetch_variables") properties.fetch_variables = read_label_set(cursor, name, max_fetched_variables);
    if (name == "tenants") properties.tenants = read_label_set(cursor, name, max_tenants);
    if (name == "reclaim_ms") properties.reclaim = read_millis(cursor, name, Millis(0), max_reclaim);
  });
  require(properties.lease > Millis(0), "properties.lease_ms");
  if (properties.worker_name.size() > max_worker_name_bytes) reject_field("worker_name", "1024 bytes at most");
  normalize(properties);
  return properties;
}

template <Op op>
[[gnu::flatten]] Report read_report(Cursor& cursor) {
  Report report;
  std::optional<std::uint64_t> lease;
  std::optional<std::string_view> error;
  const char* start = cursor.position();
  const Field lease_field{"lease", [&](auto name) { lease = read_unsigned(cursor, name); }};
  const Field variables_field{"variables", [&](auto name) { report.variables = read_variables(cursor, name); }};
  if constexpr (op == Op::complete) {
    read_item_fields(cursor, "the item", lease_field, variables_field);
  } else if constexpr (op == Op::fail) {
    read_item_fields(cursor, "the item", lease_field,
                     Field{"error", [&](auto name) { error = read_utf8(cursor, name); }}, variables_field,
                     Field{"code", [&](auto name) { report.code = read_utf8(cursor, name); }},
                     Field{"retry_after_ms", [&](auto name) { report.retry_after_ms = read_unsigned(cursor, name); }});
  } else if constexpr (op == Op::extend) {
    read_item_fields(
        cursor, "the item", lease_field,
        Field{"lease_ms", [&](auto name) { report.extension = read_millis(cursor, name, Millis(1), max_lease); }});
  } else {
    read_item_fields(cursor, "the item", lease_field);
  }
  if (!lease) reject_missing("lease");
  require(op != Op::fail || error.has_value(), "error");
  require(op != Op::extend || report.extension > Millis(0), "lease_ms");
  report.lease = *lease;
  report.error = error.value_or("");
  report.encoded_bytes = cursor.since(start).size();
  return report;
}

Claim read_claim(Cursor& cursor) {
  std::string_view broker;
  std::optional<KeyView> key;
  std::optional<Millis> lease;
  RunId run = unknown_run;
  read_fields(cursor, "the item", [&](std::string_view name) {
    if (name == "broker") broker = read_name(cursor, name);
    if (name == "key") key = read_key(cursor, name);
    if (name == "lease_ms") lease = read_millis(cursor, name, Millis(1), max_lease);
    if (name == "run") run = read_run(cursor, name);
  });
  require(!broker.empty(), "broker");
  if (!key) reject_missing("key");
  return {broker, *key, lease, run};
}

[[gnu::flatten]] OfferedJob read_offered_job(Cursor& cursor) {
  OfferedJob job;
  std::optional<KeyView> key;
  const char* start = cursor.position();
  std::size_t run_field_bytes = 0;
  const auto read_run_field = [&](std::string_view name) {
    const char* value = cursor.position();
    job.run = read_run(cursor, name);
    run_field_bytes = 1 + name.size() + cursor.since(value).size();
  };
  read_item_fields(cursor, "the item", Field{"key", [&](auto name) { key = read_key(cursor, name); }},
                   Field{"job_type", [&](auto name) { job.job_type = read_label(cursor, name); }},
                   Field{"variables", [&](auto name) { job.variables = read_variables(cursor, name); }},
                   Field{"tenant", [&](auto name) { job.tenant = read_label(cursor, name); }},
                   Field{"headers", [&](auto name) { job.headers = read_variables(cursor, name); }},
                   Field{"stream", [&](auto name) { job.stream = read_unsigned(cursor, name); }},
                   Field{"again", [&](auto name) { job.again = read_bool(cursor, name); }},
                   Field{"run", read_run_field});
  if (!key) reject_missing("key");
  job.key = *key;
  require(!job.job_type.empty(), "job_type");
  job.encoded_bytes = cursor.since(start).size() - run_field_bytes;
  return job;
}

/// Reads one request's top-level map, in one pass if `op` comes first.
class RequestReader {
 public:
  RequestReader(std::string_view body, Request& request)
      : body_(body), cursor_(body, max_request_depth), request_(request) {}

  void read() {
    const auto op_name = find_op();
    request_.op = parse_enum<Op>(op_name).value_or(Op::unknown);
    switch (request_.op) {
      case Op::hello: return read_hello();
      case Op::add_worker:
      case Op::remove_worker:
      case Op::remove_workers: return read_worker_command();
      case Op::complete: return read_list("jobs", read_report<Op::complete>);
      case Op::fail: return read_list("jobs", read_report<Op::fail>);
      case Op::release: return read_list("jobs", read_report<Op::release>);
      case Op::extend: return read_list("jobs", read_report<Op::extend>);
      case Op::reclaim: return read_list("jobs", read_claim);
      case Op::offer: return read_list("jobs", read_offered_job);
      case Op::cancel: return read_list<KeyView>("keys", [](Cursor& cursor) { return read_key(cursor, "key"); });
      case Op::find_workers: return read_find_workers();
      case Op::find_job: return read_find_job();
      case Op::evict: return read_evict();
      case Op::unknown: throw Refusal(Code::unknown_op, "there is no op " + excerpt(op_name));
      default: return read_body([](std::string_view /*name*/) {});
    }
  }

 private:
  /// A cursor on the value of a top-level field, for the two that decide how the rest is read.
  [[nodiscard]] Cursor find_field(std::string_view wanted) const {
    Cursor cursor(body_, max_request_depth);
    for (auto left = cursor.enter_map().value_or(0); left > 0; --left) {
      if (cursor.take_string() == wanted) return cursor;
      cursor.take_value();
    }
    reject_missing(wanted);
  }

  [[nodiscard]] std::string_view find_op() const {
    Cursor cursor = find_field("op");
    return read_string(cursor, "op");
  }

  template <class Read>
  void read_body(Read&& read_argument) {
    read_fields(cursor_, "the body", [&](std::string_view name) {
      if (name == "id") {
        request_.id = read_unsigned(cursor_, name);
      } else if (name == "session" && request_.op != Op::hello) {
        request_.session = read_string(cursor_, name);
      } else {
        read_argument(name);
      }
    });
    if (!cursor_.at_end()) Cursor::reject("bytes follow the body's map");
    require(request_.op == Op::hello || request_.session.has_value(), "session");
  }

  void read_hello() {
    Cursor at_version = find_field("version");
    if (const auto version = read_unsigned(at_version, "version"); version != protocol_version) {
      throw Refusal(Code::unsupported_version, "this sidecar speaks version 1, not " + std::to_string(version));
    }
    Hello hello;
    std::optional<Role> role;
    read_body([&](std::string_view name) {
      if (name == "role") role = parse_enum<Role>(read_string(cursor_, name));
      if (name == "name") hello.name = read_name(cursor_, name);
      if (name == "namespace") hello.space = read_name(cursor_, name);
      if (name == "session_timeout_ms")
        hello.session_timeout = read_millis(cursor_, name, Millis(1), max_session_timeout);
      if (name == "create") hello.create = read_bool(cursor_, name);
      if (name == "list_remembered") hello.list_remembered = read_bool(cursor_, name);
      if (name == "progress") hello.progress = read_bool(cursor_, name);
    });
    if (!role) reject_field("role", "gateway, broker or operator");
    require(!hello.name.empty(), "name");
    hello.role = *role;
    request_.arguments = hello;
  }

  void read_worker_command() {
    const Op op = request_.op;
    AddWorker worker;
    bool has_properties = false;
    read_body([&](std::string_view name) {
      if (name == "gateway") worker.gateway = read_name(cursor_, name);
      if (op == Op::remove_workers) return;
      if (name == "job_type") worker.registration.job_type = read_label(cursor_, name);
      if (name == "properties") {
        worker.registration.properties = read_properties(cursor_);
        has_properties = true;
      }
      if (name == "capacity" && op == Op::add_worker) {
        worker.capacity = static_cast<std::uint32_t>(read_unsigned(cursor_, name, 0, max_slots));
      }
    });
    const bool has_type = !worker.registration.job_type.empty();
    if (op == Op::add_worker || has_type || has_properties) {
      require(has_type, "job_type");
      require(has_properties, "properties");
    }
    if (op == Op::add_worker) {
      request_.arguments = std::move(worker);
    } else {
      request_.arguments = RemoveWorker{worker.gateway, has_type ? std::optional(worker.registration) : std::nullopt};
    }
  }

  template <class Item>
  void read_list(std::string_view field, Item (*read_item)(Cursor&)) {
    read_body([&](std::string_view name) {
      if (name == field) request_.arguments = List<Item>(cursor_, field, read_item);
    });
    require(std::holds_alternative<List<Item>>(request_.arguments), field);
  }

  void read_find_workers() {
    FindWorkers query;
    read_body([&](std::string_view name) {
      if (name == "job_type") query.job_type = read_label(cursor_, name);
      if (name == "tenant") query.tenant = read_label(cursor_, name);
    });
    require(!query.job_type.empty(), "job_type");
    request_.arguments = query;
  }

  void read_find_job() {
    read_body([&](std::string_view name) {
      if (name == "key") request_.arguments = FindJob{read_key(cursor_, name)};
    });
    require(std::holds_alternative<FindJob>(request_.arguments), "key");
  }

  void read_evict() {
    Evict evict;
    read_body([&](std::string_view name) {
      if (name == "gateway") evict.gateway = read_name(cursor_, name);
      if (name == "epoch") evict.epoch = read_string(cursor_, name);
    });
    require(!evict.gateway.empty(), "gateway");
    request_.arguments = evict;
  }

  std::string_view body_;
  Cursor cursor_;
  Request& request_;
};

/// Reading stopped at the first fault. This finds the id and session behind it, and any worse fault.
void reread_refused(std::string_view body, Request& request) {
  try {
    Cursor cursor(body, max_request_depth);
    const auto entries = cursor.enter_map();
    if (!entries) Cursor::reject("the body must be one MessagePack map");
    for (std::uint32_t left = *entries; left > 0; --left) {
      const auto name = cursor.take_string();
      if (!name) Cursor::reject("the keys of the body must be strings");
      Cursor value = cursor;
      cursor.take_value();
      if (name == "id") request.id = value.take_unsigned();
      if (name == "session") request.session = value.take_string();
    }
    if (!cursor.at_end()) Cursor::reject("bytes follow the body's map");
  } catch (const Refusal& malformed) {
    request.refusal = malformed;
  }
}

void sort_into_set(std::vector<std::string>& labels) {
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
}

}  // namespace

Request read_request(std::string_view body) {
  Request request;
  try {
    RequestReader(body, request).read();
  } catch (const Refusal& refusal) {
    request.refusal = refusal;
    reread_refused(body, request);
  }
  return request;
}

void normalize(Properties& properties) {
  sort_into_set(properties.fetch_variables);
  sort_into_set(properties.tenants);
  if (properties.tenants.empty()) properties.tenants.emplace_back(default_tenant);
}

}  // namespace jobstream::codec
