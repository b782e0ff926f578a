lockstep_sources(base budgets.cpp cgroup.cpp host_limit.cpp host_pages.cpp machine.cpp memory_layout.cpp plan.cpp)
