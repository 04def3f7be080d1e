# scripts/benchmark builds and runs these. Each program takes a workload's name as its argument.
find_package(TBB QUIET CONFIG)
find_package(OpenMP QUIET COMPONENTS CXX)

add_library(benchmark_harness STATIC harness.cpp sweeps.cpp)
target_include_directories(benchmark_harness PUBLIC .)
target_compile_features(benchmark_harness PUBLIC cxx_std_20)
target_link_libraries(benchmark_harness PUBLIC Threads::Threads)
isopool_warnings(benchmark_harness)

function(add_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_benchmark ${arg_SOURCES})
  target_link_libraries(${name}_benchmark PRIVATE benchmark_harness ${arg_LIBRARIES})
  isopool_warnings(${name}_benchmark)
endfunction()

add_benchmark(isopool
  SOURCES main.cpp task_workloads.cpp computing_workloads.cpp data_workloads.cpp crash_workloads.cpp
          service_workloads.cpp actor_workloads.cpp host_workloads.cpp growth_workloads.cpp sandbox_workloads.cpp
  LIBRARIES isopool::isopool)
add_benchmark(memcpy SOURCES peers/memcpy.cpp)
add_benchmark(bare-process SOURCES peers/bare_process.cpp)
add_benchmark(asio SOURCES peers/asio.cpp LIBRARIES Boost::headers)
if(TBB_FOUND)
  add_benchmark(onetbb SOURCES peers/onetbb.cpp LIBRARIES TBB::tbb)
endif()
if(OpenMP_FOUND)
  add_benchmark(openmp SOURCES peers/openmp.cpp LIBRARIES OpenMP::OpenMP_CXX)
endif()
if(ISOPOOL_BUILD_MPI)
  add_benchmark(isopool-mpi SOURCES mpi_workloads.cpp LIBRARIES isopool::mpi)
endif()
