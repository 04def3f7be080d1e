file(GLOB sources CONFIGURE_DEPENDS os/*.cpp core/*.cpp thread/*.cpp channel/*.cpp worker/*.cpp process/*.cpp)
target_sources(isopool PRIVATE ${sources})
