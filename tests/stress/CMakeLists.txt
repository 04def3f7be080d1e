# CTest runs the brief form. docs/isolation.md has the command for the long one.
isopool_add_test(isopool_stress
  SOURCES garbage_test.cpp race_test.cpp random_kill_test.cpp settings.cpp single_step_test.cpp stepper.cpp
  LIBRARIES isopool_fault_kit)
set_target_properties(isopool_stress PROPERTIES UNITY_BUILD ON)
# Races show more often when the code around the library's calls is quick.
target_compile_options(isopool_stress PRIVATE -O1)
# A worker that is stepped through should not be looking up symbols.
target_link_options(isopool_stress PRIVATE LINKER:-z,now)
