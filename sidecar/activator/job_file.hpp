#pragma once

#include <functional>

#include "codec/base/text_reader.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::activator {

/// Reads JSON Lines or one JSON array, and passes each job on as soon as it has been read. A job without a key gets
/// its number in the file, counted from 1. Throws codec::LineError for a mistake in the file, which includes a
/// std::invalid_argument from `on_job`. It may miss a key that is repeated after a long way; see RecentKeys.
void read_job_file(codec::TextReader& text, const std::function<void(Offer)>& on_job);

/// Finds the same mistakes, and every repeated key. Each call of `open_text` starts at the file's beginning.
void check_job_file(const std::function<codec::TextReader()>& open_text);

}  // namespace jobstream::activator
