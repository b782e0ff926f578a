lockstep_sources(job
  components.cpp group_metrics.cpp job_trials.cpp launch_checks.cpp memory_watch.cpp model_summary.cpp overlap.cpp
  replica_check.cpp reporter.cpp resume.cpp run_files.cpp start_record.cpp start_up.cpp train.cpp trainer.cpp
  training_rank.cpp)
