#include "jobstream/value.hpp"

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
}

BOOST_AUTO_TEST_CASE(what_json_lacks_is_still_shown) {
  BOOST_TEST(Value("\x93\xc4\2\0\xff\x81\1\2\xd4\5a"sv).to_json() == R"(["AP8=",{"1":2},{"ext":5,"base64":"YQ=="}])");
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
  BOOST_TEST(codec::quote("\"\\") == R"("\"\\")");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
