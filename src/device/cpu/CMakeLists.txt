lockstep_sources(base convolutions.cpp cores.cpp cpu_device.cpp gemm.cpp)

# Neither flag changes a result; they let loops with square roots and comparisons vectorise.
lockstep_source_with_options(kernel_loops.cpp -O3 -fno-math-errno -fno-trapping-math)
# Products and activations feed the gradient before it is reduced, so their rounding may differ between processors.
lockstep_source_with_options(activation_loops.cpp -O3 -fno-math-errno -fno-trapping-math -ffp-contract=fast)
lockstep_source_with_options(tiles.cpp -O2 -ffp-contract=fast)
lockstep_source_with_options(mlp_gradient.cpp -O3 -fno-math-errno -fno-trapping-math -ffp-contract=fast)
lockstep_source_with_options(filter_gradient.cpp -O2 -ffp-contract=fast)
lockstep_source_with_options(sparse_rows.cpp -O3 -ffp-contract=fast)
lockstep_source_with_options(sparse_convolution.cpp -O2)
lockstep_source_with_options(sparse_gemm.cpp -O2)
lockstep_source_with_options(rounded_gemm.cpp -O2)
