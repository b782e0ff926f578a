# Only the two files that compare stamps include this one, and they include the hashed headers anyway.
set(gpu_module_stamp_folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(gpu_module_stamp ${gpu_module_stamp_folder}/gpu_module_stamp.hpp)
add_custom_command(OUTPUT ${gpu_module_stamp}
  COMMAND ${CMAKE_COMMAND} -DSOURCES=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=${gpu_module_stamp}
          -P ${CMAKE_CURRENT_LIST_DIR}/write_stamp.cmake
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/write_stamp.cmake
  DEPFILE ${gpu_module_stamp}.d
  VERBATIM)
add_custom_target(lockstep_gpu_module_stamp DEPENDS ${gpu_module_stamp})
add_dependencies(lockstep_runtime lockstep_gpu_module_stamp)
set_source_files_properties(device/cuda/loader.cpp PROPERTIES INCLUDE_DIRECTORIES ${gpu_module_stamp_folder})
