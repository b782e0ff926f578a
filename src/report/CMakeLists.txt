lockstep_sources(formats chart.cpp report_page.cpp run_history.cpp)
