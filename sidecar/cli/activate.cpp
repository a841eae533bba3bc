#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/text.hpp"
#include "sidecar/activator/activator.hpp"
#include "sidecar/activator/job_file.hpp"
#include "sidecar/cli/command.hpp"
#include "sidecar/cli/terminal.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;
using activator::Activator;

struct ActivateOptions {
  // Far above the library's default, so that a long run of one type in the file seldom holds up the next.
  GatewayStreamer::Options broker{.endpoint = default_command_endpoint, .max_pending_jobs = 100'000};
  std::string path = "-";
  std::size_t retries = 0;
  bool again = false;
};

class Input {
 public:
  explicit Input(const std::string& path)
      : name_(path == "-" ? "stdin" : codec::printable(path)),
        file_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (file_.get() < 0) reject();
  }

  /// A file can be read twice, so its mistakes are found before any job runs. A folder fails at its first read.
  void check_if_file() {
    struct stat status {};
    if (fstat(file_.get(), &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return;
    const off_t start = lseek(file_.get(), 0, SEEK_CUR);
    read_jobs([](const Offer& /*offer*/) {}, [] { return true; });
    lseek(file_.get(), start, SEEK_SET);
  }

  void read_jobs(std::function<void(Offer)> on_job, const std::function<bool()>& wanted) {
    activator::JobFileReader reader(std::move(on_job));
    std::string piece(64 * kibibyte, '\0');
    try {
      while (wanted()) {
        std::array entries{bus::readable(file_.get())};
        bus::poll_for(entries, 100ms);
        if (entries[0].revents == 0) continue;
        const ssize_t count = read(file_.get(), piece.data(), piece.size());
        if (count == 0) return reader.finish();
        if (count < 0 && errno != EINTR && errno != EAGAIN) reject();
        if (count > 0) reader.feed(std::string_view(piece).substr(0, static_cast<std::size_t>(count)));
      }
    } catch (const activator::BadInput& error) {
      throw std::invalid_argument(name_ + ", " + error.what());
    }
  }

 private:
  [[noreturn]] void reject() const {
    throw std::invalid_argument("cannot read " + name_ + ": " + std::generic_category().message(errno));
  }

  std::string name_;
  bus::Descriptor file_;
};

std::string describe(const Activator::Counts& counts) {
  return fmt::format("{} completed, {} failed, {} open{}", counts.completed, counts.failed, counts.open(),
                     counts.retried > 0 ? fmt::format(", {} retries", counts.retried) : "");
}

/// A misspelt job type would otherwise look like a hang.
void explain_standstill(Activator& activator) {
  for (const auto& [job_type, tenant] : activator.newly_unserved()) {
    say("waiting for a worker of the type " + codec::quote(job_type) +
        (tenant == default_tenant ? "" : " for the tenant " + codec::quote(tenant)));
  }
}

void show_progress_until_stopped(const std::stop_token& stop, Activator& activator) {
  constexpr int ticks_of_standstill = 20;
  int ticks_unchanged = 0;
  std::string last_shown;
  std::mutex mutex;
  std::condition_variable_any never_notified;
  for (std::unique_lock held(mutex); !stop.stop_requested();
       never_notified.wait_for(held, stop, 100ms, [] { return false; })) {
    const Activator::Counts counts = activator.counts();
    const std::string progress = describe(counts);
    ticks_unchanged = progress == last_shown ? ticks_unchanged + 1 : 1;
    last_shown = progress;
    if (counts.open() > 0 && ticks_unchanged % ticks_of_standstill == 0) explain_standstill(activator);
    show_progress(last_shown);
  }
  show_progress("");
  if (isatty(STDERR_FILENO) != 0) say(describe(activator.counts()));
}

int activate(ActivateOptions options) {
  Input input(options.path);
  input.check_if_file();

  std::atomic<bool> gave_up = false;
  bool had_trouble = false;
  options.broker.on_outcome = [](const Outcome& outcome) { print(outcome.to_json()); };
  options.broker.connection.on_notice = [&](const Notice& notice) {
    if (notice.kind == Notice::Kind::closed || (notice.kind == Notice::Kind::connected && !had_trouble)) return;
    had_trouble = true;
    say_notice(notice);
    if (notice.kind == Notice::Kind::failed) gave_up = true;
  };
  Activator activator(options.broker, options.retries);
  const std::jthread progress(show_progress_until_stopped, std::ref(activator));
  try {
    const auto submit = [&](Offer offer) {
      offer.again = options.again;
      activator.submit(offer);
    };
    input.read_jobs(submit, [&] { return !gave_up; });
  } catch (const std::invalid_argument& error) {
    // The jobs before the bad line get a moment to finish, and each gets its line on stdout either way.
    say(error.what());
    if (!activator.wait(1s)) activator.cancel_all();
    return exit_bad_input;
  } catch (const Error&) {
    return exit_failure;  // its notice has said why
  }
  while (!activator.wait(1h)) {
  }
  return activator.counts().failed > 0 || gave_up ? exit_failure : 0;
}

}  // namespace

Command activate_command() {
  const auto options = std::make_shared<ActivateOptions>();
  GatewayStreamer::Options& broker = options->broker;
  std::vector<Flag> flags{
      text_flag("FILE", "", "JSON Lines of {key?, job_type, tenant?, headers?, variables?}; - is stdin", options->path)
          .as(Flag::Kind::positional),
      text_flag("connect", "ENDPOINT", "The sidecar's command socket", broker.endpoint, check_remote_endpoint),
      count_flag("retries", "How many more times a failed job is offered", options->retries, 0, 1'000'000),
      toggle_flag("create", "Create the namespace, which closes when this command ends", broker.create_namespace),
      toggle_flag("again", "With --name: the jobs may be running already, and the sidecar has restarted since",
                  options->again)};
  add_member_flags(flags, broker.connection,
                   "The broker's name, instead of one unique to this process. Reuse a name only for the same input");
  return {"activate", "Offer jobs from a file and print their results: a stand-in broker, NOT DURABLE",
          R"(echo '{"job_type": "checksum", "variables": {"n": 1}}' | jobstream activate --connect 127.0.0.1:5570)",
          std::move(flags), [options] { return activate(*options); }};
}

}  // namespace jobstream::cli
