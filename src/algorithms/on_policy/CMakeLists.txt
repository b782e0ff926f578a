add_algorithm_folders()
