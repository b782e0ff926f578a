"""Whole jobs on environments as people write them. test_worker_rules.py has the many variants."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from exports import policy_of, session_of
from harness import assert_same_bits, final_state, metrics
from playing import Play
from plugins import build
from python_harness import run

COMMON = ["eval={every_steps: 0, episodes: 10, max_steps: 50}", "actors.threads=1", "env.count=4"]
PPO = ["algorithm={name: ppo, rollout_steps: 32, epochs: 4, minibatches: 1, learning_rate: 0.02}", "network.hidden=[8]"]
R2D2 = ["algorithm={name: r2d2, rollout_steps: 2, n_step: 1, sequence_length: 2, burn_in: 0, target_every: 10}"]
R2D2 += ["algorithm={gamma: 0.8, learning_rate: 0.01, epsilon: 1, epsilon_exponent: 0, batch_size: 16}"]
R2D2 += ["network={hidden: [16], lstm: []}", "replay={capacity: 1000, warmup: 50}"]
HER = ["algorithm={name: her, rollout_steps: 12, updates: 20, batch_size: 64, gamma: 0.9, target_rate: 0.5}"]
HER += ["algorithm.learning_rate=0.004", "network.hidden=[32,32]", "replay.capacity=4000"]
D4PG = ["algorithm={name: d4pg, batch_size: 8}", "network={hidden: [8], critic_hidden: [8]}", "replay.capacity=200"]
MODEL = "run/checkpoints/latest/model.h5"


def toy(name):
    return name if ":" in name else f"gymnasium:quirky_toys:{name}-v0"


def train(task, steps, *overrides, out="run", status=0):
    Path("job.yaml").write_text(f"total_steps: {steps}\nenv: {{id: '{toy(task)}'}}\n")
    return run("train", "job.yaml", *COMMON, *overrides, "--out", out, status=status).stderr


def evaluated():
    return json.loads(run("eval", "run", "--json").stdout)["mean_return"]


def exported_actions(**inputs):
    run("convert", "run", "policy.onnx")
    return session_of("policy.onnx").run(["action"], inputs)[0]


def config_of(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


def test_a_value_beyond_its_type_fails_training_and_the_check():
    message = "entry level has the value 300, which its type uint8 cannot hold"
    assert message in train("Overflowing", 128, *PPO, status=1)
    assert message in run("check", toy("Overflowing"), status=1).stdout


def test_minigrid_is_played_without_its_mission():
    play = Play("gymnasium:minigrid:MiniGrid-DoorKey-5x5-v0", np.zeros((2, 1)))
    assert list(play.told["entries"]) == ["direction", "image"]
    assert "entry mission is left out" in play.told["notes"][0]


def test_an_environment_that_samples_its_space_repeats_on_any_workers():
    train("SelfSampling", 128, *PPO, out="one")
    train("SelfSampling", 128, *PPO, "actors.threads=2", out="two")
    assert_same_bits(final_state("one"), final_state("two"))


def test_normalizing_wrappers_give_true_scores_and_a_policy_that_acts_alone():
    own_off = "algorithm={normalize_observations: false, normalize_rewards: false}"
    train("Distant", 3072, *PPO, own_off, "env.wrappers=[NormalizeObservation, NormalizeReward]")
    assert config_of("run")["algorithm"]["normalize_rewards"]
    assert 3.8 <= metrics("run")[-1]["episode_return"] <= 4
    assert evaluated() == 4
    assert exported_actions(obs=np.array([[2000.0], [2003.0]])).tolist() == [0, 1]


def test_mixed_actions_are_learned_masked_and_exported():
    train("Composite", 4096, *PPO)
    assert evaluated() == 4
    masks = np.array([[1, 1, 0, 0, 1, 0, 1], [0, 0, 0, 1, 0, 1, 0]], bool)
    tails, heads = exported_actions(obs=np.float32([[0], [1]]), mask=masks)
    assert (tails[0], *tails[2:], heads[0], *heads[2:]) == (5, 1, 1, 6, 0, 0)
    assert -1 <= tails[1] < 0 < heads[1] <= 1


def test_several_boxes_suit_a_deterministic_policy():
    train("TwoLevers", 128, *D4PG, "env.rescale_actions=true")
    assert metrics("run")[-1]["updates"] > 0
    [action] = exported_actions(obs=np.float32([[0]]))
    assert np.all((action >= [-1, 10, 10]) & (action <= [1, 20, 20]))


def test_an_action_without_a_shape_is_exported_as_one_column():
    train("Scalar", 128, *PPO)
    assert exported_actions(obs=np.float32([[0], [1]])).shape == (2, 1)


def test_the_largest_float_is_no_bound():
    assert "within finite bounds" in train("Boundless", 64, *D4PG, "env.options.dtype=float32", status=2)
    build(("low[] = {-1, -1}", "low[] = {-1, -3.40282347e38F}"), name="reach")
    assert "within finite bounds" in train("plugin:./libreach.so", 64, *D4PG, status=2)

    # A policy may have been stored with such a bound as it was declared.
    train("plugin:./libreach.so", 128, *PPO)
    policy = policy_of(MODEL)
    assert policy["actions"][0]["low"] == [-1, None]
    policy["actions"][0]["low"][1] = float(np.finfo(np.float32).min)
    run("convert", "run", "policy.npz")
    tensors = dict(np.load("policy.npz"))
    metadata = json.loads(tensors["metadata"].tobytes()) | {"policy": json.dumps(policy)}
    np.savez("stored.npz", **tensors | {"metadata": np.frombuffer(json.dumps(metadata).encode(), np.uint8)})
    run("convert", "stored.npz", "stored.h5")
    run("eval", "stored.h5")


@pytest.mark.parametrize("allows_nothing", [False, True])
def test_r2d2_bootstraps_from_the_options_that_the_last_mask_allows(allows_nothing):
    train("Treadmill", 3200, *R2D2, f"env.options={{allows_nothing: {allows_nothing}, max_episode_steps: 3}}")
    # Option 0 is illegal, or pays nothing, at the last observation. Acting at random earns 1, or a third of it, and
    # acting well from then on 1 / (1 - gamma).
    first_reward = 1 / 3 if allows_nothing else 1
    assert metrics("run")[-1]["mean_q"] == pytest.approx(first_reward + 0.8 * 5, abs=0.3)


@pytest.mark.parametrize("version", [1, 2])
def test_a_plugins_last_mask(version):
    first = [("= LOCKSTEP_PLUGIN_VERSION", "= 1"), ("description->writes_final_masks = 1;", "")]
    first += [("allow(batch, slot, buffers->final_masks);", "")]
    changes = [("= walker->position == walker->goal", "= 0"), ("== 4 * batch->length", "== 1")]
    changes += [("walker->position = draw_below(walker, length)", "walker->position = 0")]
    build(*changes, *(first if version == 1 else []))
    play = Play("plugin:./libcorridor.so", np.ones((1, 1)))
    assert play.final_records[0, 0, play.told["mask_offset"] :][:2].tolist() == ([0, 1] if version == 1 else [1, 1])
    assert any("the mask of the step before" in note for note in play.told["notes"]) == (version == 1)


@pytest.mark.parametrize("task", ["Slider", "NestedSlider"])
def test_relabelled_steps_end_where_their_goals_are_reached(task):
    train(task, 1920, *HER, "env.options.stops=true", "eval={every_steps: 1920, episodes: 20}")
    assert config_of("run")["algorithm"]["relabel"] == "future"
    assert 0.5 < metrics("run")[-1]["mean_q"] <= 1  # it would head for 10 if they went on
    assert metrics("run")[-1]["eval_return"] >= 0.7


def test_the_networks_see_the_achieved_goal_unless_it_is_left_out():
    job = [*HER, "env.options.stops=true", "eval={every_steps: 1920, episodes: 40, max_steps: 10}"]
    train("BlindSlider", 1920, *job)
    train("BlindSlider", 1920, *job, "network.inputs.achieved_goal=ignore", out="blind")
    assert metrics("run")[-1]["eval_return"] >= 0.9 > 0.75 > metrics("blind")[-1]["eval_return"]


def test_rewards_that_relabelling_would_get_wrong_are_refused():
    assert "so it needs info" in train("Slider", 48, *HER, "env.options.tires=true", out="tired", status=2)
    message = train("Slider", 960, *HER, "env.options.cheats=true", status=2)
    assert re.search(r"a step gave the reward 5, but .* gives 1", message)
    train("Slider", 96, *HER, "env.options={tires: true, cheats: true}", "algorithm.check_goals=false", out="anyway")


def test_relabelling_agrees_with_a_reward_wrapper():
    train("Slider", 192, *HER, "env.wrappers=[quirky_toys:Tripled]")
    with h5py.File(MODEL) as model:
        assert (model["extremes/least_reward"][()], model["extremes/most_reward"][()]) == (-1, 2)


ENDS = """static const char* ends(void* batch, int64_t rows, const float* at, const float* goals, uint8_t* out) {
  for (int64_t row = 0; row < rows; ++row) out[row] = reward(at + row * kSides, goals + row * kSides) == 0;
  return NULL;
}
const lockstep_plugin* lockstep_plugin_entry(void) {"""
WITH_ENDINGS = [("const lockstep_plugin* lockstep_plugin_entry(void) {", ENDS)]
WITH_ENDINGS += [(".reward_goals =", ".terminate_goals = ends, .reward_goals =")]


def test_a_plugins_goals_may_have_parts_and_endings():
    build(*WITH_ENDINGS, ('_goal"', '_goal.place"'), name="reach")
    play = Play("plugin:./libreach.so", np.zeros((1, 1, 2)), goals=([[0, 0], [0, 0]], [[0, 0.05], [1, 0]]))
    assert (play.goal_rewards.tolist(), play.goal_endings.tolist()) == ([0, -1], [True, False])
    # Its steps never terminate.
    assert "relabelled endings would be wrong" in train("plugin:./libreach.so", 9600, *HER, status=2)
    train("plugin:./libreach.so", 960, *HER, "algorithm.relabel_endings=false", out="kept")


def test_the_table_of_a_version_1_plugin_is_not_read_past_its_end():
    build(*WITH_ENDINGS, ("= LOCKSTEP_PLUGIN_VERSION", "= 1"), name="reach")
    assert not Play("plugin:./libreach.so", np.zeros((1, 1, 2))).told["has_goal_endings"]


def test_her_says_when_it_finds_no_goals(minimal):
    job = ["train", minimal, "env.id=Pendulum-v1", *COMMON, *HER, "total_steps=48"]
    assert run(*job, "--out", "run").stderr.count("her found no goals") == 1
    assert "no goals" not in run(*job, "algorithm.relabel=none", "--out", "meant").stderr


def test_a_restart_that_the_metadata_hides_loses_no_step():
    train("Homemade", 128, *PPO, "env={vector: true, options: {restarts: at_once}}")
    assert (metrics("run")[-1]["episode_return"], metrics("run")[-1]["episode_length"]) == (4, 4)


def test_a_vector_id_without_a_version_is_the_newest():
    notes = Play("gymnasium:CartPole", np.zeros((1, 1)), "env.vector=true").told["notes"]
    assert "CartPole is taken as its newest version, CartPole-v1." in notes


def test_envpools_legal_action_mask_is_used():
    play = Play("envpool:Play2048-v1", np.zeros((12, 2)))
    masks = play.records[..., play.told["mask_offset"] :][..., :4]
    assert "The action mask comes from info['legal_action_mask']." in play.told["notes"]
    assert masks.any(-1).all()
    assert not masks.all()


def test_vizdoom_trains_across_endings():
    options = "env={count: 1, options: {max_episode_steps: 5, img_height: 16, img_width: 16}}"
    train("envpool:D1Basic-v1", 16, *R2D2, options, "network.filters=[]")
    assert metrics("run")[-1]["episode_length"] == 5
