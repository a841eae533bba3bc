// `control` sets and lifts pauses, rates and cordons. Events and the status list them in the same form.
#pragma once

#include <vector>

#include "codec/messages/reply_body.hpp"
#include "codec/messages/request_body.hpp"
#include "jobstream/control.hpp"

namespace jobstream::codec {

template <>
inline constexpr auto names<Control::Kind> = std::to_array<std::string_view>({"pause", "rate", "cordon"});

/// Every language can hold a time up to this.
inline constexpr std::uint64_t max_unix_ms = (std::uint64_t{1} << 53U) - 1;

/// What a control applies to. There is one control for each.
using ControlId = std::pair<Control::Kind, std::string>;

inline ControlId id_of(const Control& control) { return {control.kind, control.name}; }

/// Whether `control` takes the place of `other`. Ties are broken by content, so that all who have both agree.
bool supersedes(const Control& control, const Control& other);

inline bool is_in_force(const Control& control, std::uint64_t unix_ms) {
  return !control.lifted && (control.until_unix_ms == 0 || unix_ms < control.until_unix_ms);
}

/// An item of a request. The sidecar stamps a control that has no `set_at` with the time and the sender.
struct ControlChange {
  Control control{};
  /// Of a pause, instead of its end, so that the sender's clock does not matter.
  std::optional<Millis> duration{};
};

void write_control(Writer& writer, const Control& control, std::optional<Millis> duration = {});
void write_controls(Writer& writer, const std::vector<Control>& controls);
/// These throw a Refusal.
ControlChange read_control(Cursor& cursor);
List<ControlChange> read_control_changes(RequestReader& request);

struct Controlled {
  /// What counts now, for each item of the request.
  std::vector<Control> controls;
  /// How many of the namespace's brokers remember controls for the next sidecar.
  std::size_t brokers = 0;
};

void write_result(ReplyWriter& reply, const Controlled& controlled);

}  // namespace jobstream::codec
