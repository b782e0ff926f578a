lockstep_sources(formats
  described_machine.cpp fit_suggestions.cpp plan_json.cpp plan_report.cpp planner.cpp small_job.cpp)
