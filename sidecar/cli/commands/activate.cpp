#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <set>

#include "bus/zmq/descriptor.hpp"
#include "codec/base/key_view.hpp"
#include "codec/base/text.hpp"
#include "codec/messages/control.hpp"
#include "codec/msgpack/json.hpp"
#include "sidecar/activator/activator.hpp"
#include "sidecar/activator/job_file.hpp"
#include "sidecar/cli/commands/commands.hpp"
#include "sidecar/cli/terminal.hpp"
#include "sidecar/cli/units.hpp"

namespace jobstream::cli {
namespace {

using namespace std::chrono_literals;
using activator::Activator;

struct ActivateOptions {
  GatewayStreamer::Options broker{.endpoint = default_command_endpoint};
  std::string path = "-";
  std::size_t retries = 0;
  std::size_t term = 0;
  bool again = false;
};

class JobInput {
 public:
  explicit JobInput(const std::string& path)
      : name_(path == "-" ? "stdin" : codec::printable(path)),
        file_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (file_.get() < 0) reject();
  }

  /// A file can be read twice, so its mistakes are found before any job runs. A folder fails at its first read.
  void check_if_file() {
    struct stat status {};
    if (fstat(file_.get(), &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return;
    const off_t start = lseek(file_.get(), 0, SEEK_CUR);
    try {
      activator::check_job_file([&] {
        lseek(file_.get(), start, SEEK_SET);
        return codec::TextReader([this] { return read_bytes([] { return true; }); });
      });
    } catch (const codec::LineError& error) {
      reject(error);
    }
    lseek(file_.get(), start, SEEK_SET);
  }

  /// Returns early once `wanted` is false, also while it waits on a silent pipe.
  void read_jobs(const std::function<void(Offer)>& on_job, const std::function<bool()>& wanted) {
    try {
      codec::TextReader text([&] { return read_bytes(wanted); });
      activator::read_job_file(text, on_job);
    } catch (const codec::LineError& error) {
      reject(error);
    } catch (const NoLongerWanted&) {
      return;
    }
  }

 private:
  /// Thrown through the reader, which would take an early end of input for a mistake in the file.
  struct NoLongerWanted {};

  std::string_view read_bytes(const std::function<bool()>& wanted) {
    while (wanted()) {
      std::array entries{bus::readable(file_.get())};
      bus::poll_for(entries, 100ms);
      if (entries[0].revents == 0) continue;
      const ssize_t count = read(file_.get(), buffer_.data(), buffer_.size());
      if (count >= 0) return {buffer_.data(), static_cast<std::size_t>(count)};
      if (errno != EINTR && errno != EAGAIN) reject();
    }
    throw NoLongerWanted();
  }

  [[noreturn]] void reject() const {
    throw std::invalid_argument("cannot read " + name_ + ": " + std::generic_category().message(errno));
  }

  [[noreturn]] void reject(const codec::LineError& error) const {
    throw std::invalid_argument(name_ + ", " + error.what());
  }

  std::string name_;
  bus::Descriptor file_;
  std::string buffer_ = std::string(64 * kibibyte, '\0');
};

void print_outcome(const Outcome& outcome) {
  if (const std::string_view loss = codec::find_json_loss(outcome.variables.view().msgpack()); !loss.empty())
    print_remark(fmt::format("job {}: its result has {}", codec::describe_key(outcome.key), loss));
  print(outcome.to_json());
}

/// Says when a pause, a rate or a cordon begins or ends. A sidecar also tells of those that ended long ago.
class ControlRemarks {
 public:
  void operator()(const Control& control) {
    const bool is_in_force = codec::is_in_force(control, unix_now_ms());
    const bool was_in_force = in_force_.erase(codec::id_of(control)) > 0;
    if (is_in_force) in_force_.insert(codec::id_of(control));
    if (is_in_force || was_in_force) print_remark(describe(control) + ", by " + control.by);
  }

 private:
  static std::string describe(const Control& control) {
    const std::string name = codec::quote(control.name);
    if (control.kind == Control::Kind::cordon)
      return fmt::format("the gateway {} is {}", name, control.lifted ? "uncordoned" : "cordoned");
    if (control.kind == Control::Kind::rate) {
      return control.lifted ? fmt::format("the type {} is no longer limited", name)
                            : fmt::format("the type {} is limited to {:g}/s at this sidecar", name, control.per_second);
    }
    if (control.lifted) return fmt::format("the type {} is resumed", name);
    return fmt::format("the type {} is paused{}", name,
                       control.until_unix_ms == 0 ? "" : " until " + format_unix_ms(control.until_unix_ms));
  }

  std::set<codec::ControlId> in_force_;
};

std::string describe(const Activator::Counts& counts) {
  return fmt::format("{} completed, {} failed, {} open{}", counts.completed, counts.failed, counts.open(),
                     counts.retried > 0 ? fmt::format(", {} retries", counts.retried) : "");
}

/// Names the job types that have no worker, since a misspelt one would otherwise look like a hang.
void explain_stall(Activator& activator) {
  for (const auto& [job_type, tenant] : activator.newly_unserved()) {
    print_remark("waiting for a worker of the type " + codec::quote(job_type) +
                 (tenant == default_tenant ? "" : " for the tenant " + codec::quote(tenant)));
  }
}

void show_progress_until_stopped(const std::stop_token& stop, Activator& activator) {
  constexpr int stall_ticks = 20;
  int ticks_unchanged = 0;
  std::string last_shown;
  std::mutex mutex;
  std::condition_variable_any never_notified;
  for (std::unique_lock lock(mutex); !stop.stop_requested();
       never_notified.wait_for(lock, stop, 100ms, [] { return false; })) {
    const Activator::Counts counts = activator.counts();
    const std::string progress = describe(counts);
    ticks_unchanged = progress == last_shown ? ticks_unchanged + 1 : 1;
    last_shown = progress;
    if (counts.open() > 0 && ticks_unchanged % stall_ticks == 0) explain_stall(activator);
    show_progress(last_shown);
  }
  show_progress("");
  if (isatty(STDERR_FILENO) != 0) print_remark(describe(activator.counts()));
}

int activate(ActivateOptions options) {
  JobInput input(options.path);
  input.check_if_file();

  std::atomic<bool> gave_up = false;
  bool had_trouble = false;
  options.broker.term = options.term;
  options.broker.on_outcome = print_outcome;
  options.broker.on_control = ControlRemarks();
  options.broker.connection.on_notice = [&](const Notice& notice) {
    if (notice.kind == Notice::Kind::closed || (notice.kind == Notice::Kind::connected && !had_trouble)) return;
    had_trouble = true;
    print_notice(notice);
    if (notice.kind == Notice::Kind::failed) gave_up = true;
  };
  Activator activator(options.broker, options.retries);
  const std::jthread progress(show_progress_until_stopped, std::ref(activator));
  try {
    const auto submit = [&](Offer offer) {
      offer.again = options.again;
      activator.submit(offer);
    };
    input.read_jobs(submit, [&] {
      activator.check_deferred_keys();
      return !gave_up;
    });
    while (!activator.wait(100ms)) activator.check_deferred_keys();
    activator.check_deferred_keys();
  } catch (const std::invalid_argument& error) {
    // The jobs before the bad line get a moment to finish, and each gets its line on stdout either way.
    print_remark(error.what());
    if (!activator.wait(1s)) activator.cancel_all();
    return exit_bad_input;
  } catch (const Error&) {
    return exit_failure;  // on_notice has printed the cause
  }
  return activator.counts().failed > 0 || gave_up ? exit_failure : 0;
}

}  // namespace

Command add_activate_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand(
      "activate", "Offer jobs from a file and print their results: a stand-in broker, NOT DURABLE");
  const auto options = std::make_shared<ActivateOptions>();
  GatewayStreamer::Options& broker = options->broker;
  add_text(command, "FILE", "",
           "JSON Lines of {key?, job_type, tenant?, headers?, variables?, priority?, concurrency_key?, "
           "concurrency_limit?}; - is stdin",
           options->path);
  add_text(command, "--connect", "ENDPOINT", "The sidecar's command socket", broker.endpoint, check_remote_endpoint);
  add_count(command, "--retries", "How many more times a failed job is offered", options->retries, 0, 1'000'000);
  add_switch(command, "--create", "Create the namespace, which closes when this command ends", broker.create_namespace);
  add_switch(command, "--again",
             "With --name: the jobs may be running already, from before a move or the sidecar's restart",
             options->again);
  add_session_options(command, broker.connection,
                      "The broker's name, instead of one unique to this process. Reuse a name only for the same input");
  add_count(command, "--term", "With --name: claim that name at every sidecar. The highest term leads", options->term,
            1, SIZE_MAX)
      ->default_str("")
      ->needs("--name");
  return {command,
          R"(echo '{"job_type": "checksum", "variables": {"n": 1}}' | jobstream activate --connect 127.0.0.1:5570)",
          [options] { return activate(*options); }};
}

}  // namespace jobstream::cli
