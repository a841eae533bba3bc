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

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
