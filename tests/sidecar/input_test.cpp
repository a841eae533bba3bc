// The files and values that people write.
#include "bus/zmq/keys.hpp"
#include "sidecar/activator/job_file.hpp"
#include "sidecar/cli/settings.hpp"
#include "sidecar/cli/units.hpp"
#include "sidecar/server/access.hpp"
#include "tests/check.hpp"
#include "tests/sidecar/setting_names.hpp"

namespace jobstream::test {
namespace {

using namespace std::chrono_literals;

std::string jobs_in(std::string_view bytes) {
  std::string jobs;
  codec::TextReader text(bytes);
  activator::read_job_file(text, [&](const Offer& job) {
    jobs += job.key.to_string() + ' ' + job.job_type + job.variables.to_json() + ';';
  });
  return jobs;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text)
    bytes += {static_cast<char>(big_endian ? unit >> 8U : unit), static_cast<char>(big_endian ? unit : unit >> 8U)};
  return bytes;
}

std::string utf32_little_endian(std::u32string_view text) {
  std::string bytes;
  for (const char32_t point : text)
    bytes += {static_cast<char>(point), static_cast<char>(point >> 8U), static_cast<char>(point >> 16U), '\0'};
  return bytes;
}

std::string summary_of(const cli::Settings& settings) {
  std::string summary;
  for (const auto& [name, setting] : settings) {
    for (const std::string& value : setting.values) summary.append(name).append("=").append(value).append(";");
  }
  return summary;
}

std::string config_in(std::string_view bytes) { return summary_of(cli::parse_config(bytes, "f", setting_names)); }

}  // namespace

BOOST_AUTO_TEST_SUITE(input)

BOOST_AUTO_TEST_CASE(a_job_file_means_the_same_however_it_is_saved) {
  const std::string one = R"({"job_type":"a","variables":{"n":1.0,"s":"😀 \"],"}})";
  const std::string two = R"({"job_type":"b","key":null})";
  const std::u16string wide =
      uR"({"job_type":"a","variables":{"n":1.0,"s":"😀 \"],"}})"
      u"\r\n"
      uR"({"job_type":"b"})";
  const std::vector<std::string> files{
      one + '\n' + two + '\n',
      one + '\n' + two,
      "\xef\xbb\xbf" + one + "\r\n" + two + "\r\n",
      one + '\r' + two,
      "\n \n" + one + "\n\n\t" + two + " \n\n",
      '[' + one + ',' + two + ']',
      "[\n  " + one + ",\n  " + two + "\n]\n",
      utf16(u"\ufeff" + wide, false),
      utf16(u"\ufeff" + wide, true),
      utf16(wide, false),
      utf16(wide, true),
      "\xef\xbb\xbf" + one + "\n\xef\xbb\xbf" + two,
      utf32_little_endian(U"\ufeff"
                          UR"([{"job_type":"a","variables":{"n":1.0,"s":"😀 \"],"}},{"job_type":"b"}])")};
  for (const std::string& file : files) {
    BOOST_TEST(jobs_in(file) == R"(1 a{"n":1.0,"s":"😀 \"],"};2 b{};)");
  }
  for (const char* empty : {"", "\n", "[]", "[ ]", "\xef\xbb\xbf", "\xff\xfe"}) BOOST_TEST(jobs_in(empty) == "");
}

BOOST_AUTO_TEST_CASE(a_job_is_passed_on_before_any_more_input_is_read) {
  const std::string job = R"({"job_type":"a"})";
  for (const std::string& start : {job + '\n', job + '\r', '[' + job + ',', utf16(u"{\"job_type\":\"a\"}\n", false)}) {
    struct WouldWait {};
    std::size_t bytes_read = 0;
    codec::TextReader text([&] {
      if (bytes_read == start.size()) throw WouldWait();
      return std::string_view(start).substr(bytes_read++, 1);
    });
    std::size_t jobs = 0;
    BOOST_CHECK_THROW(activator::read_job_file(text, [&](const Offer& /*offer*/) { ++jobs; }), WouldWait);
    BOOST_TEST(jobs == 1U);
  }
}

BOOST_AUTO_TEST_CASE(a_mistake_in_a_job_file_is_named_with_its_line) {
  const std::string good = R"({"job_type":"a"})";
  const std::vector<std::pair<std::string, std::string>> cases{
      {good + "\n\n" + R"({"jobtype":"a"})", R"(line 3: unknown field "jobtype")"},
      {good + '\n' + R"({"key":1,"job_type":"a"})", "line 2: the key 1 is repeated; the job on line 1"},
      {R"({"job_type":"a","job_type":"b"})", R"(line 1: the name "job_type" is repeated)"},
      {R"({"job_type":"a","key":1.5})", "line 1: key must be"},
      {R"({"job_type":"a","variables":[]})", "line 1: variables must be a JSON object"},
      {R"({"job_type":"a","priority":2147483648})",
       "line 1: priority must be a whole number from -2147483648 to 2147483647, not 2147483648"},
      {R"({"job_type":"a","priority":"5"})", R"(to 2147483647, not "5")"},
      {R"({"job_type":"a","priority":1.5})", "line 1: priority must be a whole number"},
      {R"({"job_type":"a","concurrency_key":7})", "line 1: concurrency_key must be a string"},
      {R"({"job_type":"a","concurrency_key":""})", "line 1: concurrency_key must be 1 to 255 bytes"},
      {R"({"job_type":"a","concurrency_key":"k","concurrency_limit":0})",
       "line 1: concurrency_limit must be a whole number from 1 to 4294967295, not 0"},
      {R"({"job_type":"a","concurrency_limit":1})", "line 1: concurrency_limit needs a concurrency_key"},
      {R"({"variables":{}})", "line 1: job_type is missing"},
      {"{\n\"job_type\":\"a\"}", "a job must be on one line"},
      {"[\n" + good + ",\n{\n\"job_type\": oops}]", R"(line 4: not valid JSON: Invalid value, at "oops")"},
      {"// a comment\n" + good, R"(line 1: not valid JSON: Invalid value, at "//")"},
      {R"({"job_type":"t",})", R"(line 1: not valid JSON: Missing a name for object member, at "}")"},
      {'[' + good + ",\n]", "line 2: not valid JSON"},
      {'[' + good + '\n' + good + ']', "line 2: not valid JSON: a comma or ] must follow"},
      {"[\n{\"job_type\":\n", "line 2: the input ends inside"},
      {good + "\r\n{\"job_type\":\"caf\xe9\"}", "line 2: not valid JSON: the string \"caf\ufffd\" is not UTF-8"},
      {good + '\n' + '\0' + good, "line 2: not valid JSON: a NUL byte"},
      {utf16(u"\n\n\xd800 ", false), "line 3: a character is not valid UTF-16"},
      {utf16(u"\n\n", false) + '{', "line 3: the UTF-16 text ends in the middle of a character"},
      {utf16(u"\n\n", true) + '\0', "line 3: the UTF-16 text ends in the middle of a character"},
      {'[' + good, "ends inside its JSON array"},
      {'[' + good + "]\n" + good, "line 2: text follows"}};
  for (const auto& each : cases) BOOST_TEST(contains(error_of([&] { jobs_in(each.first); }), each.second));
}

BOOST_AUTO_TEST_CASE(a_config_file_may_look_like_toml_or_ini) {
  for (const char* file :
       {"job-memory = \"1GiB\"\nlisten = [\"[::1]:1\", \"h:2\"]\n",
        "\xef\xbb\xbf; settings\r\n[serve]\r\nJOB_MEMORY=1GiB # why\r\n\r\nlisten=[::1]:1\r\nlisten=h:2",
        "job_memory: 1GiB\nlisten = [\n  '[::1]:1',  # first\n  h:2,\n]",
        "# caf\xe9\njob-memory = 1GiB\rlisten = [::1]:1,h:2", "job-memory =\u00a01GiB\nlisten = [::1]:1, h:2"}) {
    BOOST_TEST(config_in(file) == "job-memory=1GiB;listen=[::1]:1;listen=h:2;");
  }
  BOOST_TEST(contains(error_of([] { config_in("\njob-memroy = 1"); }), R"(f line 2: unknown key "job-memroy")"));
  BOOST_TEST(contains(error_of([] { config_in("push = a:1\npush = a:2"); }), "f line 2: push is set twice"));
  BOOST_TEST(contains(error_of([] { config_in("push ="); }), "the value is missing"));
}

BOOST_AUTO_TEST_CASE(service_links_in_the_environment_are_passed_over) {
  std::vector<std::string> unknown;
  const auto settings = cli::parse_environment(
      {"JOBSTREAM_PORT=tcp://10.0.0.1:5570", "JOBSTREAM_PUSH_PORT_5571_TCP=x", "JOBSTREAM_HTTP_SERVICE_HOST=x",
       "JOBSTREAM_SERVICE_PORT_PUSH=1", "JOBSTREAM_NAMESPACE=a, b", "JOBSTREAM_PUSH=", "JOBSTREAM_MEMORY=1", "HOME=/",
       "JOBSTREAM_POSTGRES_DATABASE=x"},
      setting_names, unknown);
  BOOST_TEST(summary_of(settings) == "namespace=a;namespace=b;");
  BOOST_CHECK(unknown == std::vector<std::string>{"JOBSTREAM_MEMORY"});
}

BOOST_AUTO_TEST_CASE(quantities_need_no_guessing) {
  BOOST_CHECK(cli::parse_duration("1h30m") == 90min && cli::parse_duration("1.5s") == 1500ms &&
              cli::parse_duration("0") == 0s);
  BOOST_CHECK(cli::parse_size("256Mi") == 256 * mebibyte && cli::parse_size("1.5 GB") == 1'500'000'000 &&
              cli::parse_size("7") == 7);
  BOOST_CHECK(cli::parse_count("262,144") == 262'144);
  for (const char* bad : {"5", "-1s", "", "1x", "0.1ms", "infs", "1,5s"})
    BOOST_CHECK_THROW(cli::parse_duration(bad), std::invalid_argument);
  for (const char* bad : {"1,5", "1.0", "-1", "99999999999999999999"})
    BOOST_CHECK_THROW(cli::parse_count(bad), std::invalid_argument);
}

BOOST_AUTO_TEST_CASE(a_key_gets_its_roles_in_its_namespaces) {
  using codec::Role;
  const std::string key = bus::generate_key_pair().public_key;
  server::Access access;
  access.set_keys(
      server::parse_authorized_keys("# team\r\ngateway, operator  default,ci-*\t" + key + "  # laptop\r\n"));
  BOOST_CHECK(access.allows(key, Role::gateway, "default") && access.allows(key, Role::operator_, "ci-7"));
  BOOST_CHECK(!access.allows(key, Role::broker, "default") && !access.allows(key, Role::gateway, "default2") &&
              !access.allows_drain(key));
  BOOST_TEST(
      contains(error_of([&] { server::parse_authorized_keys("\n" + key + " gateway *"); }), "line 2: a role must be"));
  BOOST_TEST(contains(error_of([&] { server::parse_authorized_keys("gateway * " + key.substr(1)); }), "40 characters"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace jobstream::test
