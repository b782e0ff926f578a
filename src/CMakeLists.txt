set(LOCKSTEP_GENERATED ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_library(lockstep_runtime STATIC)
target_link_libraries(lockstep_runtime
  PUBLIC lockstep_headers fmt::fmt Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE MPI::MPI_CXX HDF5::HDF5 Eigen3::Eigen lockstep_dnnl yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json)
target_link_libraries(lockstep_runtime PRIVATE GIF::GIF lockstep_lz4 lockstep_zip lockstep_xxhash)
target_include_directories(lockstep_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${LOCKSTEP_GENERATED})
target_precompile_headers(lockstep_runtime PRIVATE ${LOCKSTEP_COMMON_HEADERS})

# Adds files of the calling folder to one of the translation units below. Most of a file's compile time goes on headers
# and templates that others share, so many are compiled as one, and must not define the same private name.
function(lockstep_sources unit)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(source IN LISTS ARGN)
    set_property(GLOBAL APPEND_STRING PROPERTY lockstep_unit_${unit} "#include \"${folder}/${source}\"\n")
  endforeach()
endfunction()

# A file with flags of its own is compiled alone, and without the precompiled header, whose flags would not match.
function(lockstep_source_with_options source)
  target_sources(lockstep_runtime PRIVATE ${source})
  set_source_files_properties(${source} TARGET_DIRECTORY lockstep_runtime
    PROPERTIES COMPILE_OPTIONS "${ARGN}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# From the lowest layer to the highest.
foreach(folder IN ITEMS core config memory kernels device nn env distributed rollout replay checkpoint metrics
                        algorithms export report runtime plan eval train sweep doctor api)
  add_subdirectory(${folder})
endforeach()

# The slowest to compile come first. No step or update spends time in `formats` or `job`, so they are optimised less.
foreach(unit IN ITEMS formats job nn learning envs agents base checkpoint distributed)
  get_property(text GLOBAL PROPERTY lockstep_unit_${unit})
  file(CONFIGURE OUTPUT ${LOCKSTEP_GENERATED}/Unity/${unit}.cpp CONTENT "@text@" @ONLY)
  target_sources(lockstep_runtime PRIVATE ${LOCKSTEP_GENERATED}/Unity/${unit}.cpp)
endforeach()
set_source_files_properties(${LOCKSTEP_GENERATED}/Unity/formats.cpp ${LOCKSTEP_GENERATED}/Unity/job.cpp
  PROPERTIES COMPILE_OPTIONS ${LOCKSTEP_COLD_FLAG})
