# Headers only: each back end compiles the kernels that kernel.hpp lists.
