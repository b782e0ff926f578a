# What ./run installs where apt cannot serve. It reads the list itself: keep one unquoted package to a line.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=14 # the newest that CUDA 12.9 accepts
  - gxx=14
  - binutils
  - cmake>=3.25
  - ninja
  - ccache
  - openmpi=5
  - hdf5=*=nompi*
  - onednn=3
  - eigen
  - yaml-cpp
  - cli11
  - fmt
  - nlohmann_json
  - libzip
  - giflib
  - lz4-c
  - xxhash>=0.8
  - gtest
  - patchelf
  - xz
