# The warnings for the project's own code. They are private, so no consumer inherits them.
function(isopool_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow
    $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>
    $<$<BOOL:${ISOPOOL_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# What the installed libraries have in common.
function(isopool_library_properties target)
  isopool_warnings(${target})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON # The static library may end up inside a user's shared one.
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  # A project that turns these off then gets one error, from the first header that it includes.
  target_compile_options(${target} PRIVATE -fexceptions -frtti)
  # Without this, position independence stops GCC from inlining the library's own functions.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
endfunction()

# Old Asio (Boost 1.74 among them) looks for clang's coroutines only in <experimental/coroutine>.
function(isopool_asio_coroutines target)
  target_compile_definitions(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang>:BOOST_ASIO_HAS_CO_AWAIT;BOOST_ASIO_HAS_STD_COROUTINE>")
endfunction()
