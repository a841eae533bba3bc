#include "sidecar/cli/command.hpp"

int main(int argc, char** argv) { return jobstream::cli::run({argv + 1, argv + argc}); }
