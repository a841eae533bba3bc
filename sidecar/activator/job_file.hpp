#pragma once

#include <functional>

#include "codec/base/text_reader.hpp"
#include "jobstream/broker.hpp"

namespace jobstream::activator {

/// Reads JSON Lines or one JSON array, and passes each job on as soon as it has been read. A job without a key gets
/// its number in the file, counted from 1. Throws codec::LineError for a mistake in the file.
void read_job_file(codec::TextReader& text, const std::function<void(Offer)>& on_job);

}  // namespace jobstream::activator
