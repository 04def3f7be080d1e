file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(isopool_mpi ${sources})
add_library(isopool::mpi ALIAS isopool_mpi)
target_include_directories(isopool_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(isopool_mpi PUBLIC isopool::isopool MPI::MPI_CXX)
# These files are small beside the headers that they share.
set_target_properties(isopool_mpi PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
