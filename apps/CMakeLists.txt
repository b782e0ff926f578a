add_library(lockstep_commands STATIC
  check.cpp command_line.cpp convert.cpp doctor.cpp eval.cpp inspect.cpp plan.cpp report.cpp sweep.cpp train.cpp)
target_include_directories(lockstep_commands PUBLIC .)
target_link_libraries(lockstep_commands PUBLIC lockstep_runtime PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(lockstep_commands PRIVATE ${LOCKSTEP_COLD_FLAG})
set_target_properties(lockstep_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(lockstep main.cpp)
target_link_libraries(lockstep PRIVATE lockstep_commands)

# Debian's shared HDF5 needs curl, and with it thirty other libraries and 5 MiB of every process. Its static one does
# without, and is taken wherever it links.
list(GET HDF5_C_LIBRARIES 0 shared_hdf5)
cmake_path(REPLACE_EXTENSION shared_hdf5 LAST_ONLY .a OUTPUT_VARIABLE static_hdf5)
if(EXISTS ${static_hdf5})
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_LIBRARIES ${static_hdf5} ${HDF5_C_LIBRARIES})
  check_cxx_source_compiles("extern \"C\" int H5open(); int main() { return H5open(); }" LOCKSTEP_STATIC_HDF5_LINKS)
endif()
if(LOCKSTEP_STATIC_HDF5_LINKS)
  target_link_libraries(lockstep PRIVATE lockstep_runtime ${static_hdf5})
  target_link_options(lockstep PRIVATE LINKER:--as-needed)
endif()
