# Usage: cmake -DSOURCES=FOLDER -DOUTPUT=HEADER -P write_stamp.cmake
#
# Hashes device/gpu.hpp and the headers that it reaches, which declare all that passes between the program and the CUDA
# module. HEADER.d lists them for the build tool.
cmake_minimum_required(VERSION 3.25)

set(pending device/gpu.hpp)
set(headers "")
set(hashes "")
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST headers)
    continue()
  endif()
  list(APPEND headers ${header})
  file(SHA256 "${SOURCES}/${header}" hash)
  string(APPEND hashes ${hash})
  file(STRINGS "${SOURCES}/${header}" included REGEX "^#include \"")
  list(TRANSFORM included REPLACE "^#include \"([^\"]+)\".*" "\\1")
  list(APPEND pending ${included})
endwhile()

string(SHA256 stamp ${hashes})
string(SUBSTRING ${stamp} 0 16 stamp)
file(WRITE "${OUTPUT}" "#pragma once

#include <cstddef>

namespace lockstep {
inline constexpr std::size_t kGpuModuleStamp = 0x${stamp};
}  // namespace lockstep
")

list(TRANSFORM headers PREPEND "${SOURCES}/")
list(PREPEND headers "${OUTPUT}:")
list(TRANSFORM headers REPLACE "([ #])" "\\\\\\1")
list(JOIN headers " " rule)
file(WRITE "${OUTPUT}.d" "${rule}\n")
