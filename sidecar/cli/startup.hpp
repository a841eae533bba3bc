// What every command needs of its process, whoever started it.
#pragma once

namespace jobstream::cli {

/// Call it first in main(), before any thread starts. As PID 1 it returns in a child, and the parent serves as init.
void prepare_process();

}  // namespace jobstream::cli
