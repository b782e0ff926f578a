# shellcheck shell=bash
# Chooses where the compiler and the libraries come from, and installs them.

: "${root:?}" "${deps:?}"

build_packages=(g++ cmake ninja-build ccache libopenmpi-dev openmpi-bin libhdf5-dev libdnnl-dev libeigen3-dev
  libyaml-cpp-dev libcli11-dev libfmt-dev nlohmann-json3-dev libgif-dev liblz4-dev libxxhash-dev libzip-dev)
# shellcheck disable=SC2034  # for the commands that make a bundle
bundle_packages=(patchelf xz-utils)

use_conda_packages() {
  local listed prefix
  prefix=$(conda_prefix conda)
  [[ -f $prefix/lockstep-stamp ]] || say "the compiler and libraries come from conda-forge, because $1"
  mapfile -t listed < <(sed -nE '/^dependencies:/,$ s/^ *- *([^ #]+).*/\1/p' "$root/environment.yml")
  conda_provide conda "${listed[@]}"
  PATH=$prefix/bin:$PATH
  packages=conda cxx=$prefix/bin/g++
  cmake_settings=("-DCMAKE_PREFIX_PATH=$prefix" "-DCMAKE_C_COMPILER=$prefix/bin/gcc" "-DCMAKE_CXX_COMPILER=$cxx"
    "-DMPI_HOME=$prefix" "-DHDF5_ROOT=$prefix")
}

use_system_packages() {
  cxx=$(command -v -- "${CXX:-c++}") || die "there is no C++ compiler called ${CXX:-c++}"
  packages=$1
  cmake_settings=("-DCMAKE_CXX_COMPILER=$cxx")
  # Debian's own, even where another MPI comes first on the PATH.
  if [[ $packages == apt ]]; then
    cmake_settings+=(-DMPIEXEC_EXECUTABLE=/usr/bin/mpirun.openmpi -DMPI_CXX_COMPILER=/usr/bin/mpicxx.openmpi)
  fi
}

provide_packages() {
  local wish=${LOCKSTEP_PACKAGES:-auto}
  [[ $wish =~ ^(auto|apt|conda|installed)$ ]] || refuse_usage "LOCKSTEP_PACKAGES cannot be '$wish'"
  if [[ $wish == conda ]]; then
    use_conda_packages "LOCKSTEP_PACKAGES is conda"
  elif [[ $wish == installed ]]; then
    use_system_packages installed
  elif [[ $wish == auto ]] && toolkit_is_from_conda; then
    use_conda_packages "its CUDA needs a compiler and a C++ library to match"
  elif [[ $wish == auto && -f $deps/conda/lockstep-stamp ]]; then
    # Going back and forth would rebuild everything each time.
    use_conda_packages "they did before"
  elif apt_provide "${build_packages[@]}" "$@"; then
    use_system_packages apt
  elif [[ $wish == auto ]]; then
    use_conda_packages "${apt_obstacle:?}"
  else
    die "LOCKSTEP_PACKAGES is apt, but $apt_obstacle"
  fi
}

# Installs all that a build needs, with the further Debian packages named, and sets cmake_settings.
prepare() {
  take_lock
  packages='' cxx=''
  choose_toolkit
  provide_packages "$@"
  if [[ ${toolkit:?} == installed ]]; then
    # Only now is there a compiler to try it with.
    choose_toolkit
    if toolkit_is_from_conda; then provide_packages "$@"; fi
  fi
  provide_toolkit
}
