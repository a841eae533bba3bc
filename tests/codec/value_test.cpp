#include "jobstream/value.hpp"

#include <future>

#include "codec/base/text.hpp"
#include "jobstream/key.hpp"
#include "tests/check.hpp"

namespace jobstream::test {

using namespace std::string_view_literals;

BOOST_AUTO_TEST_SUITE(values)

BOOST_AUTO_TEST_CASE(numbers_keep_their_value_and_type_through_json) {
  const std::string json =
      R"({"z":1.0,"a":18446744073709551615,"low":-9223372036854775808,"odd":9007199254740993,"e":1e+300,"l":[null,true,{}]})";
  BOOST_TEST(Variables::from_json(json).to_json() == json);
}

BOOST_AUTO_TEST_CASE(json_that_would_change_is_refused) {
  const auto error = [](std::string_view json) { return error_of<ValueError>([&] { Variables::from_json(json); }); };
  BOOST_TEST(contains(error(R"({"n":18446744073709551616})"), "does not fit in 64 bits"));
  BOOST_TEST(contains(error(R"({"a":{"n":1,"n":2}})"), R"("n" is repeated)"));
  BOOST_TEST(contains(error("{}\0{}"sv), "NUL"));
  BOOST_TEST(contains(error("[1]"), "must be a map"));
  BOOST_TEST(contains(error(R"({"n":-9223372036854775809})"), "does not fit in 64 bits"));
  BOOST_TEST(contains(error(R"({"s":"\udc00"})"), "surrogate"));
  BOOST_TEST(contains(error(R"({"s":"\ud800"})"), "surrogate"));
  BOOST_TEST(contains(error("{\"\xff\":1}"), "not UTF-8"));
  BOOST_TEST(contains(error("{\"s\":\"\t\"}"), "control character"));
  BOOST_TEST(contains(error(R"({"n":1.8e308})"), "too big"));
  BOOST_TEST(contains(error(R"({"n":1e99999999999})"), "too big"));
  BOOST_TEST(contains(error(R"({"n":NaN})"), R"(not valid JSON: Invalid value, at "NaN")"));
  BOOST_TEST(contains(error("{} {}"), "not valid JSON"));
  BOOST_TEST(contains(error(std::string(1'000'000, '[')), "nest too deep"));
}

BOOST_AUTO_TEST_CASE(json_at_the_edges_is_read_exactly) {
  const auto read_back = [](const std::string& value) {
    return Variables::from_json("{\"v\":" + value + '}')["v"].to_json();
  };
  BOOST_TEST(read_back("[5e-324,1.7976931348623157e308,2.2250738585072011e-308]") ==
             "[5e-324,1.7976931348623157e+308,2.225073858507201e-308]");
  BOOST_TEST(read_back("[1e-999,-1e-99999999999,-0,-0.0,1E2]") == "[0.0,-0.0,0,-0.0,100.0]");
  BOOST_TEST(read_back("9007199254740993.00000000000000000001") == "9007199254740994.0");
  BOOST_TEST(read_back(R"({"a\u0000b":"\u0000\ud83d\ude00","a\u0000c":1})") ==
             R"({"a\u0000b":"\u0000😀","a\u0000c":1})");
  BOOST_TEST(Variables::from_json("\xef\xbb\xbf{\"n\":1}\r\n").to_json() == R"({"n":1})");
}

BOOST_AUTO_TEST_CASE(what_json_lacks_is_still_shown) {
  BOOST_TEST(Value("\x93\xc4\2\0\xff\x81\1\2\xd4\5a"sv).to_json() == R"(["AP8=",{"1":2},{"ext":5,"base64":"YQ=="}])");
  BOOST_TEST(Value("\x82\x81\x90\xa1k\1\xa1z\x81\xc0\2"sv).to_json() == R"({"{[]:\"k\"}":1,"z":{"null":2}})");
}

BOOST_AUTO_TEST_CASE(typed_access_names_the_variable_that_is_wrong) {
  const auto variables =
      Variables().set("amount", 1).set("name", "x").set("paid", true).set("rate", 2.0).set("amount", 300);
  BOOST_TEST(variables.to_json() == R"({"name":"x","paid":true,"rate":2.0,"amount":300})");
  BOOST_TEST(variables["amount"].as<int>() == 300);
  BOOST_TEST(variables["amount"].as<double>() == 300.0);
  BOOST_TEST(variables.view().get_or("absent", 7) == 7);
  BOOST_TEST(error_of<ValueError>([&] { return variables["amount"].as<std::uint8_t>(); }) ==
             R"("amount" is out of range)");
  BOOST_TEST(error_of<ValueError>([&] { return variables["name"].as<int>(); }) == R"("name" is not an integer)");
  BOOST_TEST(error_of<ValueError>([&] { return variables["card"]; }) == R"("variables" has no "card")");
  BOOST_TEST(contains(error_of<ValueError>([] { Variables().set("text", "\xff"); }), "not UTF-8"));
}

BOOST_AUTO_TEST_CASE(a_map_of_any_size_keeps_the_last_value_of_each_name_in_the_order_set) {
  for (const std::size_t size : {1U, 15U, 16U, 17U, 18U, 70'000U}) {
    Variables map;
    for (std::size_t n = 0; n < size; ++n) map.set(std::to_string(n), n);
    const Variables before = map;
    for (std::size_t n = size; n-- > 0;) map.set(std::to_string(n), 2 * n);

    const auto is_entry = [](const auto& entry, std::size_t name, std::size_t value) {
      return entry.first == std::to_string(name) && entry.second.template as<std::size_t>() == value;
    };
    const auto first = before.view().entries();
    const auto replaced = map.view().entries();
    BOOST_REQUIRE(!map.empty() && first.size() == size && replaced.size() == size);
    std::size_t right = 0;
    for (std::size_t n = 0; n < size; ++n) {
      if (is_entry(first[n], n, n) && is_entry(replaced[size - 1 - n], n, 2 * n)) ++right;
    }
    BOOST_TEST(right == size);
  }
}

BOOST_AUTO_TEST_CASE(a_map_may_be_set_from_its_own_entries) {
  for (const int size : {2, 17, 100}) {
    Variables map;
    for (int n = 0; n < size; ++n) map.set(std::to_string(n), "value " + std::to_string(n));
    const auto [name, value] = map.view().entries().front();
    map.set(name, value).set("copy", map["1"]);
    const std::string json = map.to_json();
    BOOST_TEST(json.ends_with(R"("0":"value 0","copy":"value 1"})"));
    BOOST_TEST(map.set("all", map)["all"].to_json() == json);
    const Variables small = Variables().set("n", 1);
    map = small;
    BOOST_TEST(map.set("m", 2).to_json() == R"({"n":1,"m":2})");
  }
}

BOOST_AUTO_TEST_CASE(setting_a_name_that_a_received_map_repeats_leaves_one_entry) {
  for (const char repeats : {'\2', '\40'}) {
    std::string msgpack{'\xde', '\0', repeats};
    for (char n = 0; n < repeats; ++n) msgpack += "\xa1n\1";
    BOOST_TEST(Variables(Value(msgpack)).set("n", 2).to_json() == R"({"n":2})");
  }
}

BOOST_AUTO_TEST_CASE(threads_that_read_a_large_map_at_once_see_the_same_bytes) {
  Variables map;
  for (int n = 0; n < 20'000; ++n) map.set(std::to_string(n), n);
  std::array<std::future<Value>, 4> views;
  for (auto& view : views) view = std::async(std::launch::async, [&map] { return std::as_const(map).view(); });
  for (auto& view : views) {
    const Value seen = view.get();
    BOOST_CHECK(seen.msgpack().data() == map.view().msgpack().data());
    BOOST_TEST(seen["19999"].as<int>() == 19'999);
  }
}

BOOST_AUTO_TEST_CASE(a_key_is_checked_when_it_is_made) {
  BOOST_CHECK(Key(7) != Key("7"));
  BOOST_CHECK_THROW(Key(-1), std::invalid_argument);
  BOOST_CHECK_THROW(Key(""), std::invalid_argument);
  BOOST_CHECK_THROW(Key(std::string(256, 'k')), std::invalid_argument);
}

BOOST_AUTO_TEST_CASE(labels_are_printable_utf8) {
  for (const char* good : {"pay", "two words", "é😀"}) BOOST_TEST(codec::is_label(good));
  for (const char* bad :
       {"", " ", "\u00a0", "a\n", "\x7f", "\xc2\x9b", "\xff", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    BOOST_TEST(!codec::is_label(bad));
  }
}

BOOST_AUTO_TEST_CASE(printed_text_cannot_act) {
  BOOST_TEST(codec::printable("a\x1b[2J\r\n\xc2\x9b\xff é") == "a\\u001b[2J\\u000d\\n\\u009b\ufffd é");
  BOOST_TEST(codec::repair_utf8("a\xe2\x82z\xf0\x9f") == "a\ufffd\ufffdz\ufffd\ufffd");
  BOOST_TEST(codec::quote("\"\\") == R"("\"\\")");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
