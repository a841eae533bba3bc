# Builds one version's examples, in EXAMPLES_DIR, against the library that any version has installed.
cmake_minimum_required(VERSION 3.25)
project(compat_examples LANGUAGES CXX)

find_package(jobstream REQUIRED)
find_package(PkgConfig REQUIRED)
add_subdirectory(${EXAMPLES_DIR} examples)
