set(LOCKSTEP_GENERATED ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_library(lockstep_runtime STATIC)
target_link_libraries(lockstep_runtime
  PUBLIC lockstep_headers fmt::fmt Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE MPI::MPI_CXX HDF5::HDF5 Eigen3::Eigen lockstep_dnnl yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json)
target_link_libraries(lockstep_runtime PRIVATE GIF::GIF lockstep_zip lockstep_header_libraries)
target_include_directories(lockstep_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${LOCKSTEP_GENERATED})
target_precompile_headers(lockstep_runtime PRIVATE ${LOCKSTEP_COMMON_HEADERS})
set_target_properties(lockstep_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

# Adds the calling folder's files to the runtime. They are compiled as one file, since most of a file's time goes on the
# headers and templates that all share.
function(lockstep_sources)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  string(MAKE_C_IDENTIFIER ${folder} group)
  target_sources(lockstep_runtime PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY lockstep_runtime PROPERTIES UNITY_GROUP ${group})
endfunction()

# The file is then compiled alone, and without the precompiled header, whose flags would not match.
function(lockstep_source_options source)
  set_source_files_properties(${source} TARGET_DIRECTORY lockstep_runtime
    PROPERTIES COMPILE_OPTIONS "${ARGN}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# From the lowest layer to the highest.
foreach(folder IN ITEMS core config memory kernels device nn env distributed rollout replay checkpoint metrics
                        algorithms export report runtime plan eval train doctor api)
  add_subdirectory(${folder})
endforeach()
