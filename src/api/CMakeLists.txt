# The C++ API. It exports nothing else, so its users need none of the runtime's libraries but MPI.
add_library(lockstep_api SHARED loaded_policy.cpp trained_policy.cpp training.cpp)
target_link_libraries(lockstep_api PUBLIC MPI::MPI_CXX PRIVATE lockstep_runtime)
target_include_directories(lockstep_api INTERFACE $<INSTALL_INTERFACE:include>)
target_compile_features(lockstep_api PUBLIC cxx_std_20)
target_link_options(lockstep_api PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(lockstep_api PROPERTIES OUTPUT_NAME lockstep EXPORT_NAME lockstep SOVERSION 1 UNITY_BUILD ON)
