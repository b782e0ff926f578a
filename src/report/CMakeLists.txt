lockstep_sources(chart.cpp report_page.cpp run_history.cpp)
