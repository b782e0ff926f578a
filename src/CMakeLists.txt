add_library(lockstep_runtime STATIC
  core/file_errors.cpp
  core/files.cpp
  core/shape.cpp
  core/spaces.cpp
  core/text.cpp
  core/thread_pool.cpp
  core/units.cpp
  memory/budgets.cpp
  memory/cgroup.cpp
  memory/declarations.cpp
  memory/host_limit.cpp
  memory/host_pages.cpp
  memory/machine.cpp
  memory/plan.cpp
  config/document.cpp
  config/reader.cpp
  config/resolved.cpp
  config/value.cpp
  config/yaml_tree.cpp
  device/cpu/activation_loops.cpp
  device/cpu/convolutions.cpp
  device/cpu/cores.cpp
  device/cpu/cpu_device.cpp
  device/cpu/kernel_loops.cpp
  device/cpu/products.cpp
  device/cpu/tiles.cpp
  device/cuda/loader.cpp
  device/cuda/survey.cpp
  device/routine.cpp
  nn/apply_stage.cpp
  nn/architectures.cpp
  nn/backward.cpp
  nn/graph.cpp
  nn/input_settings.cpp
  nn/network.cpp
  nn/network_settings.cpp
  nn/observation_loader.cpp
  nn/optimizer.cpp
  nn/orthogonal.cpp
  nn/parameters.cpp
  nn/policy.cpp
  nn/policy_description.cpp
  nn/policy_json.cpp
  nn/running_moments.cpp
  env/builtin/beacon.cpp
  env/builtin/canvas.cpp
  env/builtin/hanabi/batch.cpp
  env/builtin/hanabi/encoder.cpp
  env/builtin/hanabi/record.cpp
  env/builtin/hanabi/rules.cpp
  env/builtin/hanabi/task.cpp
  env/conformance.cpp
  env/environment.cpp
  env/goal_layout.cpp
  env/plugin/plugin.cpp
  env/plugin/plugin_task.cpp
  env/python/descriptor.cpp
  env/python/exchange.cpp
  env/python/probe.cpp
  env/python/process.cpp
  env/python/python_batch.cpp
  env/python/python_settings.cpp
  env/python/python_task.cpp
  env/python/variables.cpp
  env/python/worker.cpp
  env/registry.cpp
  env/trial_batch.cpp
  ranks/cores.cpp
  ranks/first_failure.cpp
  ranks/group.cpp
  ranks/job.cpp
  ranks/launcher.cpp
  ranks/node_watch.cpp
  ranks/placement.cpp
  ranks/reducer.cpp
  ranks/shared_pages.cpp
  ranks/signals.cpp
  ranks/watchdog.cpp
  ranks/world_checks.cpp
  actors/actors.cpp
  actors/pooling.cpp
  actors/recurrent_states.cpp
  actors/rollout.cpp
  actors/sampling_actors.cpp
  replay/cut_replay.cpp
  replay/game_replay.cpp
  replay/goal_check.cpp
  replay/goal_rows.cpp
  replay/hindsight.cpp
  replay/priority_tree.cpp
  replay/record_packer.cpp
  replay/replay_settings.cpp
  replay/sampler.cpp
  replay/sequence_batch.cpp
  replay/step_replay.cpp
  replay/transitions.cpp
  checkpoint/checkpoint_folder.cpp
  checkpoint/checkpoint_list.cpp
  checkpoint/hdf5_file.cpp
  checkpoint/policy_file.cpp
  checkpoint/run_folder.cpp
  checkpoint/saved_policy.cpp
  checkpoint/state_files.cpp
  report/chart.cpp
  report/console.cpp
  report/event_file.cpp
  report/metrics_log.cpp
  report/plan_json.cpp
  report/plan_report.cpp
  report/report_page.cpp
  report/run_record.cpp
  algorithms/a2c/a2c_recipe.cpp
  algorithms/algorithm.cpp
  algorithms/d4pg/d4pg_recipe.cpp
  algorithms/ddpg/action_bounds.cpp
  algorithms/ddpg/ddpg.cpp
  algorithms/ddpg/ddpg_settings.cpp
  algorithms/ddpg/noisy_actors.cpp
  algorithms/her/her_recipe.cpp
  algorithms/ppo/packed_slices.cpp
  algorithms/ppo/ppo.cpp
  algorithms/ppo/ppo_defaults.cpp
  algorithms/ppo/ppo_recipe.cpp
  algorithms/r2d2/first_priorities.cpp
  algorithms/r2d2/ladder_actors.cpp
  algorithms/r2d2/r2d2.cpp
  algorithms/r2d2/r2d2_recipe.cpp
  export/convert.cpp
  export/formats.cpp
  export/gif.cpp
  export/input_file.cpp
  export/inspect.cpp
  export/new_file.cpp
  export/npz.cpp
  export/onnx_actions.cpp
  export/onnx_distribution.cpp
  export/onnx_graph.cpp
  export/onnx_observations.cpp
  export/onnx_policy.cpp
  export/safetensors.cpp
  export/state_dict.cpp
  export/tensor_file.cpp
  export/zip.cpp
  train/components.cpp
  train/described_machine.cpp
  train/doctor.cpp
  train/evaluate.cpp
  train/evaluator.cpp
  train/gpu_meter.cpp
  train/hardware.cpp
  train/launch_checks.cpp
  train/initial_policy.cpp
  train/loaded_policy.cpp
  train/loop.cpp
  train/memory_watch.cpp
  train/model_summary.cpp
  train/video.cpp
  train/path_choice.cpp
  train/path_trials.cpp
  train/planner.cpp
  train/read_settings.cpp
  train/remedies.cpp
  train/replica_check.cpp
  train/reporter.cpp
  train/resume.cpp
  train/seating.cpp
  train/self_check.cpp
  train/settings.cpp
  train/small_job.cpp
  train/start_up.cpp
  train/stored_settings.cpp
  train/train.cpp)
target_link_libraries(lockstep_runtime
  PUBLIC lockstep_headers fmt::fmt Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE MPI::MPI_CXX HDF5::HDF5 Eigen3::Eigen lockstep_dnnl yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json)
target_link_libraries(lockstep_runtime PRIVATE GIF::GIF ZLIB::ZLIB lockstep_xxhash)
target_include_directories(lockstep_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_precompile_headers(lockstep_runtime PRIVATE ${LOCKSTEP_COMMON_HEADERS})
# Each folder is compiled as one file, since most of a file's time goes on the headers and templates that all share.
set_target_properties(lockstep_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
get_target_property(sources lockstep_runtime SOURCES)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_source_files_properties(
  device/cpu/activation_loops.cpp device/cpu/kernel_loops.cpp device/cpu/tiles.cpp ranks/launcher.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON) # their own flags would not match it

# Neither flag changes a result; they let loops with square roots and comparisons vectorise.
set_source_files_properties(device/cpu/kernel_loops.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math")
# Products and activations feed the gradient before it is reduced, so their rounding may differ between processors.
set_source_files_properties(device/cpu/activation_loops.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast")
set_source_files_properties(device/cpu/tiles.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
set_source_files_properties(ranks/launcher.cpp PROPERTIES
  COMPILE_DEFINITIONS "LOCKSTEP_BUILD_MPIRUN=\"${MPIEXEC_EXECUTABLE}\"")

# The C++ API. It exports nothing else, so its users need none of the runtime's libraries but MPI.
add_library(lockstep_api SHARED train/api/trained_policy.cpp train/api/training.cpp)
target_link_libraries(lockstep_api PUBLIC MPI::MPI_CXX PRIVATE lockstep_runtime)
target_include_directories(lockstep_api INTERFACE $<INSTALL_INTERFACE:include>)
target_compile_features(lockstep_api PUBLIC cxx_std_20)
target_link_options(lockstep_api PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(lockstep_api PROPERTIES OUTPUT_NAME lockstep EXPORT_NAME lockstep SOVERSION 1)

include(device/cuda/stamp.cmake)
include(env/python/embed.cmake)

if(LOCKSTEP_HAS_CUDA)
  add_subdirectory(device/cuda)
endif()
