# libbacktrace names the frames of a crash. It lives in GCC's own folder, which clang links from too.
# That folder also holds GCC's intrinsics, so the header is named by its path and not added with -I.
find_library(ISOPOOL_BACKTRACE_LIBRARY backtrace
  HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} DOC "The path of libbacktrace")
find_file(ISOPOOL_BACKTRACE_HEADER backtrace.h
  HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} PATH_SUFFIXES include DOC "The path of backtrace.h")

if(NOT ISOPOOL_BACKTRACE_LIBRARY OR NOT ISOPOOL_BACKTRACE_HEADER)
  message(FATAL_ERROR "isopool needs libbacktrace, which this compiler does not ship. Install it, "
                      "or give its paths in ISOPOOL_BACKTRACE_LIBRARY and ISOPOOL_BACKTRACE_HEADER.")
endif()
