file(GLOB sources CONFIGURE_DEPENDS os/*.cpp sandbox/*.cpp heap/*.cpp future/*.cpp codec/*.cpp
                                    schedule/*.cpp map/*.cpp channel/*.cpp thread/*.cpp worker/*.cpp process/*.cpp
                                    stream/*.cpp timeline/*.cpp)
target_sources(isopool PRIVATE ${sources})
# As one unit the library builds several times faster, and its small hot functions are inlined.
set_target_properties(isopool PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# The loader then finds each function once. Otherwise every new worker would, in a sixth of its page faults.
target_compile_options(isopool PRIVATE -fno-plt)
