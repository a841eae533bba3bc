// The host may have been built with an older or a newer header, so its structs are copied by the size that it gives.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "bus/c/errors.hpp"

namespace jobstream::c {

/// Every field of the first header is needed. When a struct grows, this must go on giving its first size.
template <class Struct>
inline constexpr std::size_t least_size = sizeof(Struct);

template <class Struct>
void require_size(std::size_t size, const char* name) {
  // Anything larger is a field that was never set.
  constexpr std::size_t largest_size = 4096;
  if (size < least_size<Struct> || size > largest_size)
    throw std::invalid_argument(std::string(name) + " must be the size of its struct, not " + std::to_string(size));
}

/// An element of the host's array. Fields that the host does not know are zero.
template <class Struct>
Struct read_struct(const Struct* array, std::size_t index = 0) {
  const std::size_t size = required(array, "a struct").struct_size;
  require_size<Struct>(size, "struct_size");
  const std::span bytes(reinterpret_cast<const char*>(array) + index * size, size);
  const std::size_t known = std::min(size, sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    throw std::invalid_argument("a struct sets a field that jobstream " JOBSTREAM_VERSION " does not have");
  Struct copy{};
  std::memcpy(&copy, bytes.data(), known);
  return copy;
}

/// The host's array of events, as a poll fills it.
template <class Event>
class EventArray {
 public:
  EventArray(Event* events, std::size_t event_size, std::size_t* count)
      : bytes_(reinterpret_cast<char*>(&required(events, "events"))),
        event_size_(event_size),
        count_(required(count, "count") = 0) {
    require_size<Event>(event_size, "event_size");
  }

  void add(const Event& event) {
    char* place = bytes_ + count_++ * event_size_;
    const std::size_t known = std::min(event_size_, sizeof(Event));
    std::memcpy(place, &event, known);
    std::fill(place + known, place + event_size_, 0);
  }

 private:
  char* bytes_;
  std::size_t event_size_;
  std::size_t& count_;
};

}  // namespace jobstream::c
