add_library(isopool_test_support STATIC checks.cpp counter.cpp event_log.cpp scratch.cpp)
target_include_directories(isopool_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_features(isopool_test_support PUBLIC cxx_std_20)
target_link_libraries(isopool_test_support PUBLIC Boost::serialization GTest::gtest)
isopool_warnings(isopool_test_support)

# Every program that lets an exception cross threads links this.
add_library(isopool_exception_release INTERFACE)
target_link_libraries(isopool_test_support PUBLIC isopool_exception_release)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_library(isopool_exception_wrappers STATIC exception_release.cpp)
  set_target_properties(isopool_exception_wrappers PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(isopool_exception_release INTERFACE isopool_exception_wrappers)
  target_link_options(isopool_exception_release INTERFACE
    LINKER:--wrap=__cxa_end_catch,--wrap=_ZNSt15__exception_ptr13exception_ptr10_M_releaseEv
    LINKER:--undefined=__wrap___cxa_end_catch
    LINKER:-Bsymbolic-functions) # Otherwise a plugin calls libstdc++'s ~exception_ptr, which is not wrapped.
endif()
