set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(HDF5 1.10.2 REQUIRED COMPONENTS C)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(GIF 5.1 REQUIRED)

find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp) # before 0.8
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

# Debian's package file for oneDNN asks for OpenCL's headers, which are not needed here.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h HINTS ENV DNNLROOT PATH_SUFFIXES include REQUIRED)
find_library(DNNL_LIBRARY dnnl HINTS ENV DNNLROOT PATH_SUFFIXES lib lib64 REQUIRED)
add_library(lockstep_dnnl INTERFACE IMPORTED)
target_include_directories(lockstep_dnnl INTERFACE ${DNNL_INCLUDE_DIR})
target_link_libraries(lockstep_dnnl INTERFACE ${DNNL_LIBRARY})

# Debian's package file for libzip asks for its command-line tools.
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
add_library(lockstep_zip INTERFACE IMPORTED)
target_include_directories(lockstep_zip INTERFACE ${ZIP_INCLUDE_DIR})
target_link_libraries(lockstep_zip INTERFACE ${ZIP_LIBRARY})

# Used as a header, which leaves nothing to load at run time.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
add_library(lockstep_xxhash INTERFACE IMPORTED)
target_include_directories(lockstep_xxhash INTERFACE ${XXHASH_INCLUDE_DIR})
