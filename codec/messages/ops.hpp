// The ops of the command socket, and who may send each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "codec/base/enum_names.hpp"

namespace jobstream::codec {

enum class Role : std::uint8_t { gateway, broker, operator_ };

template <>
inline constexpr auto names<Role> = std::to_array<std::string_view>({"gateway", "broker", "operator"});

class RoleSet {
 public:
  constexpr RoleSet() = default;
  constexpr RoleSet(std::initializer_list<Role> roles) {
    for (const Role role : roles) bits_ |= 1U << index_of(role);
  }

  [[nodiscard]] constexpr bool contains(Role role) const { return (bits_ >> index_of(role) & 1U) != 0; }

 private:
  unsigned bits_ = 0;
};

enum class Op : std::uint8_t {
  hello,
  heartbeat,
  bye,
  add_worker,
  remove_worker,
  remove_workers,
  complete,
  fail,
  release,
  extend,
  reclaim,
  find_workers,
  offer,
  cancel,
  status,
  find_job,
  evict,
  drain,
  decline,
  peek,
  pull,
  answer,
  depose,
  confirm,
  progress,
  control,
  cancel_job,
  unknown,
};

struct OpSpec {
  Op op;
  std::string_view name;
  /// No one may send an op until its row names a role.
  RoleSet roles{};
};

inline constexpr auto ops = std::to_array<OpSpec>({
    {Op::hello, "hello", {Role::gateway, Role::broker, Role::operator_}},
    {Op::heartbeat, "heartbeat", {Role::gateway, Role::broker, Role::operator_}},
    {Op::bye, "bye", {Role::gateway, Role::broker, Role::operator_}},
    {Op::add_worker, "add_worker", {Role::gateway}},
    {Op::remove_worker, "remove_worker", {Role::gateway}},
    {Op::remove_workers, "remove_workers", {Role::gateway}},
    {Op::complete, "complete", {Role::gateway}},
    {Op::fail, "fail", {Role::gateway}},
    {Op::release, "release", {Role::gateway}},
    {Op::extend, "extend", {Role::gateway}},
    {Op::reclaim, "reclaim", {Role::gateway}},
    {Op::find_workers, "find_workers", {Role::broker, Role::operator_}},
    {Op::offer, "offer", {Role::broker}},
    {Op::cancel, "cancel", {Role::broker}},
    {Op::status, "status", {Role::broker, Role::operator_}},
    {Op::find_job, "find_job", {Role::broker, Role::operator_}},
    {Op::evict, "evict", {Role::broker, Role::operator_}},
    {Op::drain, "drain", {Role::operator_}},
    {Op::decline, "decline", {Role::gateway}},
    {Op::peek, "peek", {Role::gateway}},
    {Op::pull, "pull", {Role::gateway}},
    {Op::answer, "answer", {Role::gateway}},
    {Op::depose, "depose", {Role::gateway}},
    {Op::confirm, "confirm", {Role::broker}},
    {Op::progress, "progress", {Role::gateway}},
    {Op::control, "control", {Role::broker, Role::operator_}},
    {Op::cancel_job, "cancel_job", {Role::operator_}},
    {Op::unknown, "unknown"},
});

static_assert(ops.back().op == Op::unknown &&
                  std::ranges::all_of(ops, [](const OpSpec& spec) { return &spec == &ops.at(index_of(spec.op)); }),
              "every op needs a row, in the order of the enumeration");

template <>
inline constexpr auto names<Op> = [] {
  std::array<std::string_view, ops.size()> all;
  std::ranges::transform(ops, all.begin(), &OpSpec::name);
  return all;
}();

constexpr bool may_send(Role role, Op op) { return ops[index_of(op)].roles.contains(role); }

}  // namespace jobstream::codec
