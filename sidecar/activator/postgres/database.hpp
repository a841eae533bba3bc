#pragma once

#include <chrono>
#include <functional>
#include <stdexcept>
#include <vector>

#include "sidecar/activator/postgres/result.hpp"

namespace jobstream::postgres {

class DatabaseError : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    /// There is no connection, or the statement failed for a reason that may pass.
    unavailable,
    /// The server cannot hold one of the parameters, and never will.
    bad_value,
    /// The login, or the settings of the connection, are wrong.
    refused,
  };

  explicit DatabaseError(const std::string& message, Kind kind = Kind::unavailable)
      : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] bool is_bad_value() const { return kind_ == Kind::bad_value; }
  [[nodiscard]] bool is_refusal() const { return kind_ == Kind::refused; }

 private:
  Kind kind_;
};

struct Statement {
  const char* sql;
  std::vector<Parameter> parameters{};
};

/// Throws std::invalid_argument if libpq would refuse `url`, or would take part of its password for something that it
/// prints in errors. The message repeats none of it.
void check_database_url(const std::string& url);

/// One thread's connection, which is made when it is needed. Every method throws DatabaseError.
///
/// A transaction is sent whole, with its COMMIT, so a pod that freezes hardly ever holds a lock. Nothing is prepared or
/// set for the session, so PgBouncer may give each transaction another one.
class Database {
 public:
  /// `url` is empty if libpq's variables say everything.
  explicit Database(std::string url) : url_(std::move(url)) {}

  /// Each returns one result for each statement. All of a read's statements see the same snapshot.
  std::vector<Result> read(const std::vector<Statement>& statements);
  std::vector<Result> write(const std::vector<Statement>& statements);
  /// Runs statements that have no parameters, for as long as they take. The caller begins and ends the transaction.
  /// The last one's result is returned as text.
  Result run_script(const std::string& sql);

  /// Subscribes this connection to a channel. Returns false if it ends at a pooler, where that cannot work.
  bool listen(const std::string& channel);
  /// Calls back with the payload of each notification that has arrived.
  void take_notifications(const std::function<void(std::string_view)>& on_payload);
  /// It is readable when a notification arrives, and -1 without a connection.
  [[nodiscard]] int socket() const { return PQsocket(connection_.get()); }

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  PGconn* connection();
  std::vector<Result> transact(const char* begin, const std::vector<Statement>& statements);
  void send(const Statement& statement);
  Result receive(Deadline deadline);
  [[noreturn]] void reject(const Result& failed);
  [[noreturn]] void disconnect(const std::string& cause);

  std::string url_;
  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_{nullptr, PQfinish};
};

}  // namespace jobstream::postgres
