#include "sidecar/activator/postgres/database.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <array>

#include "bus/zmq/descriptor.hpp"
#include "sidecar/server/log.hpp"

namespace jobstream::postgres {
namespace {

/// The server gives up first, so that a statement which waits for a lock does not outlive its connection.
constexpr const char* set_statement_timeout = "SET LOCAL statement_timeout = '25s'";
constexpr std::chrono::seconds reply_timeout{30};
constexpr int binary_format = 1;

/// Later entries win, so the URL may change the timeouts, but not the encoding.
PGconn* connect_to(const std::string& url) {
  constexpr std::array names{
      "fallback_application_name", "connect_timeout", "tcp_user_timeout", "keepalives_idle",
      "keepalives_interval",       "dbname",          "client_encoding",  static_cast<const char*>(nullptr)};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment
  const char* connect_timeout_s = std::getenv("PGCONNECT_TIMEOUT") == nullptr ? "5" : "";
  const std::array values{"jobstream-postgres", connect_timeout_s, "10000", "5", "1", url.c_str(), "UTF8"};
  return PQconnectdbParams(names.data(), values.data(), /*expand_dbname=*/1);
}

std::string one_line(std::string text) {
  absl::RemoveExtraAsciiWhitespace(&text);
  std::ranges::replace_if(
      text, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return text;
}

std::string error_field(const Result& result, int field) {
  const char* value = PQresultErrorField(result.get(), field);
  return value == nullptr ? "" : value;
}

/// libpq has no code for why a connection failed. Whatever is not known here, as in another language, counts as an
/// outage.
bool is_refusal(const std::string& cause) {
  constexpr std::array phrases{"authentication failed", "no password supplied",  "pg_hba.conf",    "does not exist",
                               "no such database",      "permission denied for", "invalid sslmode"};
  return std::ranges::any_of(phrases, [&](const char* phrase) { return absl::StrContains(cause, phrase); });
}

void log_notice(void* /*context*/, const char* message) {
  log::write(log::Level::debug, "the database says: {}", one_line(message));
}

}  // namespace

void check_database_url(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(PQconninfoParse(url.c_str(), nullptr),
                                                                               PQconninfoFree);
  bool is_sound = options != nullptr;
  for (const PQconninfoOption* option = options.get(); is_sound && option->keyword != nullptr; ++option) {
    const std::string name = option->keyword;
    const std::string value = option->val == nullptr ? "" : option->val;
    // A bare @ or / in a password moves the rest of it into these. A host that starts with @ is an abstract socket.
    if (name == "host" || name == "dbname") is_sound = value.find('@', name == "host" ? 1 : 0) == std::string::npos;
    if (name == "port") is_sound = value.find_first_not_of("0123456789,") == std::string::npos;
    // So does a missing value, or a wrong separator, before `password=`.
    if (!absl::EndsWith(name, "password") && absl::StrContains(value, "password=")) is_sound = false;
  }
  if (is_sound) return;
  throw std::invalid_argument(
      "it is neither postgresql://USER:PASSWORD@HOST:PORT/DATABASE nor libpq's `name=value` pairs. In a URL, write "
      "@ / % and spaces as %40 %2F %25 and %20. The value is not shown, since it may hold a password");
}

PGconn* Database::connection() {
  if (connection_) return connection_.get();
  connection_.reset(connect_to(url_));
  if (PQstatus(connection_.get()) != CONNECTION_OK) disconnect(PQerrorMessage(connection_.get()));
  PQsetNoticeProcessor(connection_.get(), log_notice, nullptr);
  PQsetnonblocking(connection_.get(), 1);
  return connection_.get();
}

void Database::disconnect(const std::string& cause) {
  connection_.reset();
  throw DatabaseError(one_line(cause),
                      is_refusal(cause) ? DatabaseError::Kind::refused : DatabaseError::Kind::unavailable);
}

std::vector<Result> Database::read(const std::vector<Statement>& statements) {
  return transact("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", statements);
}

std::vector<Result> Database::write(const std::vector<Statement>& statements) {
  return transact("BEGIN ISOLATION LEVEL READ COMMITTED", statements);
}

std::vector<Result> Database::transact(const char* begin, const std::vector<Statement>& statements) {
  constexpr std::ptrdiff_t opening_statements = 2;
  PQenterPipelineMode(connection());
  send({begin});
  send({set_statement_timeout});
  for (const Statement& statement : statements) send(statement);
  send({"COMMIT"});
  if (PQpipelineSync(connection()) == 0) disconnect(PQerrorMessage(connection()));

  const Deadline deadline = std::chrono::steady_clock::now() + reply_timeout;
  std::vector<Result> results;
  std::optional<Result> failed;
  while (true) {
    Result result = receive(deadline);
    if (result.get() == nullptr) continue;  // This ends each statement's results.
    const ExecStatusType status = PQresultStatus(result.get());
    if (status == PGRES_PIPELINE_SYNC) break;
    if (status != PGRES_FATAL_ERROR) {
      results.push_back(std::move(result));
    } else if (error_field(result, PG_DIAG_SEVERITY_NONLOCALIZED) == "ERROR") {
      failed = std::move(result);
    } else {
      disconnect(PQresultErrorMessage(result.get()));
    }
  }
  PQexitPipelineMode(connection());
  if (failed) reject(*failed);
  results.pop_back();
  results.erase(results.begin(), results.begin() + opening_statements);
  return results;
}

void Database::send(const Statement& statement) {
  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const auto& [type, bytes] : statement.parameters) {
    types.push_back(type);
    values.push_back(bytes ? bytes->data() : nullptr);
    lengths.push_back(bytes ? static_cast<int>(bytes->size()) : 0);
  }
  const std::vector<int> formats(types.size(), binary_format);
  if (PQsendQueryParams(connection(), statement.sql, static_cast<int>(types.size()), types.data(), values.data(),
                        lengths.data(), formats.data(), binary_format) == 0)
    disconnect(PQerrorMessage(connection()));
}

Result Database::receive(Deadline deadline) {
  while (PQisBusy(connection()) != 0) {
    const auto left = deadline - std::chrono::steady_clock::now();
    if (left.count() <= 0) disconnect(fmt::format("the server has not answered for {} s", reply_timeout.count()));
    std::array entry{bus::readable(socket())};
    if (PQflush(connection()) == 1) entry[0].events |= POLLOUT;
    // Flushing may have read the answer too.
    if (PQisBusy(connection()) != 0) bus::poll_for(entry, left);
    if (PQconsumeInput(connection()) == 0) disconnect(PQerrorMessage(connection()));
  }
  if (PQstatus(connection()) != CONNECTION_OK) disconnect(PQerrorMessage(connection()));
  return Result(PQgetResult(connection()));
}

void Database::reject(const Result& failed) {
  std::string message = error_field(failed, PG_DIAG_MESSAGE_PRIMARY);
  if (message.empty()) disconnect(PQerrorMessage(connection()));
  if (const std::string detail = error_field(failed, PG_DIAG_MESSAGE_DETAIL); !detail.empty()) message += ": " + detail;
  // A data exception, a limit on size or depth, or a character that the database's encoding lacks.
  const std::string state = error_field(failed, PG_DIAG_SQLSTATE);
  const bool is_bad_value = state.starts_with("22") || state.starts_with("54") || state == "0A000";
  // After any other error, a new connection may reach a better server, such as the new primary.
  if (!is_bad_value) disconnect(message);
  if (PQtransactionStatus(connection()) == PQTRANS_INERROR) run_script("ROLLBACK");
  throw DatabaseError(one_line(message), DatabaseError::Kind::bad_value);
}

Result Database::run_script(const std::string& sql) {
  Result result(PQexec(connection(), sql.c_str()));
  if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) reject(result);
  return result;
}

bool Database::listen(const std::string& channel) {
  // A pooler makes up the process ID that it tells a client. A LISTEN through it would stay with a server connection
  // that others then use.
  if (read({{"SELECT pg_backend_pid()"}})[0].only().integer() != PQbackendPID(connection())) return false;
  write({{("LISTEN " + channel).c_str()}});
  return true;
}

void Database::take_notifications(const std::function<void(std::string_view)>& on_payload) {
  if (PQconsumeInput(connection()) == 0) disconnect(PQerrorMessage(connection()));
  while (const std::unique_ptr<PGnotify, void (*)(void*)> notification{PQnotifies(connection()), PQfreemem})
    on_payload(notification->extra);
}

}  // namespace jobstream::postgres
