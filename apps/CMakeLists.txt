add_library(lockstep_commands STATIC
  check.cpp command_line.cpp convert.cpp doctor.cpp eval.cpp inspect.cpp plan.cpp report.cpp train.cpp)
target_include_directories(lockstep_commands PUBLIC .)
target_link_libraries(lockstep_commands PUBLIC lockstep_runtime PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(lockstep_commands PRIVATE ${LOCKSTEP_COLD_FLAG})
set_target_properties(lockstep_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(lockstep main.cpp)
target_link_libraries(lockstep PRIVATE lockstep_commands)
