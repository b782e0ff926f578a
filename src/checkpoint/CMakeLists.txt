lockstep_sources(checkpoint
  checkpoint_folder.cpp checkpoint_list.cpp hdf5_file.cpp initial_policy.cpp policy_file.cpp run_folder.cpp
  saved_policy.cpp state_files.cpp stored_policy.cpp)
