# shellcheck shell=bash
# The Python packages that a config's environment needs, at the versions that the tests use.

: "${root:?}" "${build:?}" "${venv:?}"

# Prints the env.id that these arguments of `lockstep train` give, or nothing: training then says what is wrong.
environment_id() {
  # Under a launcher the program would start MPI to report bad usage, and a rank can start it only once.
  env -u OMPI_COMM_WORLD_RANK -u PMIX_RANK -u PMI_RANK \
    "$build/bin/lockstep" train --print-env-id "$@" 2>/dev/null || true
}

# Sets simulators to the packages for an env.id.
choose_simulators() {
  case $1 in
    ale:* | gymnasium:ale_py:*) simulators=(gymnasium ale-py) ;;
    envpool:*) simulators=(gymnasium envpool) ;;
    pysc2:*) simulators=(gymnasium pysc2) ;;
    pettingzoo:mpe2.*) simulators=(pettingzoo mpe2) ;;
    pettingzoo:*classic.tictactoe_* | pettingzoo:*classic.connect_four_*) simulators=(pygame-ce pettingzoo) ;;
    gymnasium:LunarLander* | gymnasium:BipedalWalker* | gymnasium:CarRacing*) simulators=(gymnasium pygame-ce box2d) ;;
    gymnasium:minigrid:*) simulators=(gymnasium minigrid) ;;
    gymnasium:gymnasium_robotics:*) simulators=(gymnasium mujoco imageio gymnasium-robotics) ;;
    gymnasium:Ant-v[45] | gymnasium:HalfCheetah-v[45] | gymnasium:Hopper-v[45] | gymnasium:Humanoid*-v[45] | \
      gymnasium:Inverted*Pendulum-v[45] | gymnasium:Pusher-v5 | gymnasium:Reacher-v[45] | gymnasium:Swimmer-v[45] | \
      gymnasium:Walker2d-v[45]) simulators=(gymnasium mujoco imageio) ;;
    # Any other may need packages that only the user's own Python has.
    gymnasium:* | python:*) python3 -c 'import gymnasium' &>/dev/null || simulators=(gymnasium) ;;
  esac
}

# prepare_simulators TRAIN_ARGUMENT...
prepare_simulators() {
  local simulators=() versions=$root/tests/requirements.txt stamp
  if [[ -z ${LOCKSTEP_PYTHON:-} ]]; then choose_simulators "$(environment_id "$@")"; fi
  ((${#simulators[@]} > 0)) || return 0
  prepare_venv
  stamp=$venv/${simulators[-1]}-stamp
  if ! stamp_matches "$stamp" "$(<"$versions")"; then
    say "installing with pip into $venv: ${simulators[*]}"
    "$venv/bin/python" -m pip install --quiet --constraint "$versions" "${simulators[@]}" >&2 ||
      die "pip could not install them; set LOCKSTEP_PYTHON to a Python that has them"
    cp -- "$versions" "$stamp"
  fi
  export LOCKSTEP_PYTHON=$venv/bin/python
  say "LOCKSTEP_PYTHON is $LOCKSTEP_PYTHON; set it so for lockstep plan and eval"
}
