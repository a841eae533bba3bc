#include <set>

#include "codec/messages/push.hpp"
#include "codec/messages/replies.hpp"
#include "codec/messages/request_writer.hpp"
#include "codec/msgpack/json.hpp"
#include "tests/check.hpp"

namespace jobstream::test {
namespace {

using namespace std::string_literals;

std::string packed(std::string_view json) { return std::string(codec::json_to_msgpack(json).view()); }

std::string refusal_of(const std::string& body) {
  const codec::Request request = codec::read_request(body);
  return request.refusal ? std::string(codec::name_of(request.refusal->code())) + ": " + request.refusal->what() : "ok";
}

/// A request with one item in `jobs`, which `write_item(buffer)` writes.
template <class Write>
std::string request_with_item(codec::Op op, Write write_item) {
  codec::RequestDraft draft(op);
  draft.start_list("jobs");
  write_item(draft.add_item());
  return std::string(draft.finish(1, "s").view());
}

std::string offer_of(const codec::OfferedJob& job) {
  return request_with_item(codec::Op::offer, [&](codec::Buffer& out) { codec::write_offered_job(out, job); });
}

template <class Item>
Item only_item_of(const std::string& body) {
  std::vector<Item> items;
  std::get<codec::List<Item>>(codec::read_request(body).arguments).for_each([&](const Item& item) {
    items.push_back(item);
  });
  BOOST_TEST_REQUIRE(items.size() == 1U);
  return items.front();
}

bool mentions(std::string_view body, std::string_view field) {
  return Value(body).to_json().find('"' + std::string(field) + "\":") != std::string::npos;
}

/// No run, and one run of each encoded width.
constexpr std::array<codec::RunId, 5> sample_runs{codec::unknown_run, 1, 200, 60'000, UINT32_MAX};

}  // namespace

BOOST_AUTO_TEST_SUITE(messages)

BOOST_AUTO_TEST_CASE(a_refusal_names_the_field) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({})", "invalid: op is missing"},
      {R"({"op":"fly"})", R"(unknown_op: there is no op "fly")"},
      {R"({"op":"bye"})", "invalid: session is missing"},
      {R"({"op":"bye","session":"s","id":-1})", "invalid: id must be an unsigned integer"},
      {R"({"op":"hello","role":7,"version":2})", "unsupported_version"},
      {R"({"op":"hello","version":1,"role":"king","name":"n"})", "invalid: role must be"},
      {R"({"op":"hello","version":1,"role":"broker","name":"a/b"})", "invalid: name must be"},
      {R"({"op":"remove_worker","session":"s","job_type":"t"})", "invalid: properties is missing"},
      {R"({"op":"offer","session":"s","jobs":[{"key":1,"job_type":"t"},{"key":-1}]})", "invalid: jobs[1]: key must be"},
      {R"({"op":"offer","session":"s","jobs":[{"key":1,"job_type":"a\u0085"}]})", "invalid: jobs[0]: job_type must be"},
      {R"({"op":"offer","session":"s","jobs":[{"key":1,"job_type":"t","headers":[]}]})",
       "jobs[0]: headers must be a map"},
      {R"({"op":"fail","session":"s","jobs":[{"lease":1}]})", "invalid: jobs[0]: error is missing"},
      {R"({"op":"extend","session":"s","jobs":[{"lease":1,"lease_ms":0}]})", "lease_ms must be an integer from 1 to"}};
  for (const auto& [json, expected] : cases) BOOST_TEST(contains(refusal_of(packed(json)), expected));
}

BOOST_AUTO_TEST_CASE(malformed_outranks_invalid_and_the_id_is_still_found) {
  const std::string body = packed(R"({"op":"cancel","keys":7,"id":9,"session":"s"})");
  BOOST_CHECK(codec::read_request(body).id == 9U);
  BOOST_TEST(contains(refusal_of(body), "invalid"));
  BOOST_TEST(contains(refusal_of(body + '\0'), "malformed"));
  BOOST_TEST(contains(refusal_of(body.substr(0, body.size() - 1)), "malformed"));
}

BOOST_AUTO_TEST_CASE(a_body_may_nest_128_deep) {
  const auto nested = [](std::size_t arrays) {
    return "\x83\xa2op\xa3"
           "bye\xa7session\xa1s\xa1x"s +
           std::string(arrays, '\x91') + '\1';
  };
  BOOST_TEST(refusal_of(nested(127)) == "ok");
  BOOST_TEST(contains(refusal_of(nested(128)), "malformed"));
}

BOOST_AUTO_TEST_CASE(an_integer_may_come_in_any_width) {
  for (const std::string& seven : {"\7"s, "\xcc\7"s, "\xd0\7"s, "\xd1\0\7"s, "\xd3\0\0\0\0\0\0\0\7"s}) {
    BOOST_CHECK(codec::read_request("\x83\xa2op\xa3"
                                    "bye\xa7session\xa1s\xa2id"s +
                                    seven)
                    .id == 7U);
  }
}

BOOST_AUTO_TEST_CASE(a_list_longer_than_what_is_stored_is_read_whole) {
  codec::RequestDraft draft(codec::Op::cancel);
  draft.start_list("keys");
  for (std::uint64_t key = 0; key < 20'000; ++key) codec::Writer(draft.add_item()).put(key);
  const codec::Buffer body = draft.finish(1, "s");
  std::uint64_t in_order = 0;
  std::get<codec::List<codec::KeyView>>(codec::read_request(body.view()).arguments).for_each([&](codec::KeyView key) {
    if (key.number == in_order) ++in_order;
  });
  BOOST_TEST(in_order == 20'000U);
}

BOOST_AUTO_TEST_CASE(a_push_carries_only_the_fetched_variables) {
  codec::PushWriter writer(3, 0);
  writer.start_group({"pay", "acme", "b", "billing", Millis(9), 99});
  const std::vector<std::string> fetch{"absent", "amount"};
  writer.add_job({.lease = 5,
                  .key = {.text = "k"},
                  .worker_id = "w",
                  .attempt = 2,
                  .variables = packed(R"({"card":"x","amount":1.0})")},
                 fetch);
  writer.add_revoked(4);
  BOOST_TEST(
      Value(writer.finish().view()).to_json() ==
      R"({"seq":3,"groups":[{"job_type":"pay","tenant":"acme","broker":"b","worker_name":"billing","lease_ms":9,"deadline":99,)"
      R"("jobs":[{"lease":5,"key":"k","worker_id":"w","attempt":2,"headers":{},"variables":{"amount":1.0}}]}],"revoked":[4]})");
}

BOOST_AUTO_TEST_CASE(clients_ignore_what_they_do_not_know) {
  const std::string body =
      packed(R"({"op":"events","new":[1],"epoch":"e","seq":1,"events":[{"event":"novel","key":1,"more":{}}]})");
  codec::Incoming incoming;
  codec::read_incoming(body, incoming);
  BOOST_CHECK(incoming.seq == 1 && incoming.events.at(0).kind == codec::EventKind::unknown);
}

BOOST_AUTO_TEST_CASE(an_offer_names_its_run_only_if_it_is_known) {
  for (const codec::RunId run : sample_runs) {
    const std::string body = offer_of({.key = {.number = 7}, .job_type = "t", .run = run});
    BOOST_TEST(mentions(body, "run") == (run != codec::unknown_run));
    BOOST_TEST(only_item_of<codec::OfferedJob>(body).run == run);
  }
}

BOOST_AUTO_TEST_CASE(a_run_does_not_count_towards_the_size_of_a_job) {
  const std::size_t plain_bytes = packed(R"({"key":7,"job_type":"t","variables":{}})").size();
  for (const codec::RunId run : sample_runs) {
    const std::string body = offer_of({.key = {.number = 7}, .job_type = "t", .run = run});
    BOOST_TEST(only_item_of<codec::OfferedJob>(body).encoded_bytes == plain_bytes);
  }
  const std::string run_first =
      packed(R"({"op":"offer","session":"s","jobs":[{"run":300,"key":7,"job_type":"t","variables":{}}]})");
  BOOST_TEST(only_item_of<codec::OfferedJob>(run_first).encoded_bytes == plain_bytes);
}

BOOST_AUTO_TEST_CASE(a_claim_names_its_run_only_if_it_is_known) {
  for (const codec::RunId run : sample_runs) {
    const std::string body = request_with_item(codec::Op::reclaim, [&](codec::Buffer& out) {
      codec::write_claim(out, {.broker = "b", .key = {.number = 7}, .lease = Millis(9), .run = run});
    });
    BOOST_TEST(mentions(body, "run") == (run != codec::unknown_run));
    const auto claim = only_item_of<codec::Claim>(body);
    BOOST_TEST(claim.run == run);
    BOOST_CHECK(claim.lease == Millis(9));
  }
}

BOOST_AUTO_TEST_CASE(a_push_names_a_run_only_if_it_is_known) {
  const std::string variables = packed(R"({"a":1,"b":2})");
  for (const codec::RunId run : sample_runs) {
    for (const std::vector<std::string>& fetch : {std::vector<std::string>{}, std::vector<std::string>{"a"}}) {
      codec::PushWriter writer(1, 0);
      writer.start_group({"t", "acme", "b", "", Millis(9), 99});
      writer.add_job({.lease = 5, .key = {.number = 7}, .worker_id = "w", .variables = variables, .run = run}, fetch);
      const codec::Buffer body = writer.finish();
      BOOST_TEST(mentions(body.view(), "run") == (run != codec::unknown_run));
      codec::Push push;
      codec::read_push(body.view(), push);
      BOOST_TEST(push.jobs.at(0).run == run);
      BOOST_TEST(Value(push.jobs.at(0).variables).to_json() == (fetch.empty() ? R"({"a":1,"b":2})" : R"({"a":1})"));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_run_is_a_positive_32_bit_number_or_nil) {
  for (const std::string op : {"offer", "reclaim"}) {
    const auto refusal_of_run = [&](std::string_view run) {
      std::string json = R"({"session":"s","op":")" + op;
      json.append(R"(","jobs":[{"key":7,"job_type":"t","broker":"b","run":)").append(run).append("}]}");
      return refusal_of(packed(json));
    };
    BOOST_TEST(refusal_of_run("null") == "ok");
    for (const std::string_view run : {"0", "-1", "4294967296", R"("1")"}) {
      BOOST_TEST(contains(refusal_of_run(run), "invalid: jobs[0]: run must be"));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_hello_may_ask_for_the_remembered_keys) {
  for (const bool asks : {false, true}) {
    const codec::Buffer body =
        codec::draft_hello({.role = codec::Role::broker, .name = "b", .list_remembered = asks}).finish(1, "");
    BOOST_TEST(mentions(body.view(), "list_remembered") == asks);
    BOOST_TEST(std::get<codec::Hello>(codec::read_request(body.view()).arguments).list_remembered == asks);
  }
}

BOOST_AUTO_TEST_CASE(a_welcome_tells_an_empty_list_of_remembered_keys_from_no_list) {
  using Keys = std::optional<std::vector<Key>>;
  for (const Keys& keys : {Keys(), Keys(std::vector<Key>{}), Keys({Key(7U), Key("7"), Key(UINT64_MAX)})}) {
    const codec::Buffer reply = codec::write_ok(1, codec::Welcome{.remembered = true, .remembered_keys = keys});
    BOOST_TEST(mentions(reply.view(), "remembered_keys") == keys.has_value());
    BOOST_CHECK(codec::read_welcome(Value(reply.view())).remembered_keys == keys);
  }
}

BOOST_AUTO_TEST_CASE(each_role_may_send_the_ops_that_the_protocol_gives_it) {
  const auto ops_of = [](codec::Role role) {
    std::set<std::string_view> allowed;
    for (const codec::OpSpec& spec : codec::ops) {
      if (codec::may_send(role, spec.op)) allowed.insert(codec::name_of(spec.op));
    }
    return allowed;
  };
  const std::set<std::string_view> gateway{"hello",          "heartbeat", "bye",  "add_worker", "remove_worker",
                                           "remove_workers", "complete",  "fail", "release",    "extend",
                                           "reclaim",        "decline",   "peek", "pull",       "answer",
                                           "depose",         "progress"};
  const std::set<std::string_view> broker{"hello",  "heartbeat", "bye",   "offer",   "cancel", "find_workers",
                                          "status", "find_job",  "evict", "confirm", "control"};
  const std::set<std::string_view> operators{"hello",    "heartbeat", "bye",   "status",  "find_workers",
                                             "find_job", "evict",     "drain", "control", "cancel_job"};
  BOOST_TEST(ops_of(codec::Role::gateway) == gateway, boost::test_tools::per_element());
  BOOST_TEST(ops_of(codec::Role::broker) == broker, boost::test_tools::per_element());
  BOOST_TEST(ops_of(codec::Role::operator_) == operators, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
