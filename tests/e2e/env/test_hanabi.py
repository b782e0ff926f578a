import itertools
from dataclasses import replace

import numpy as np
import pytest
from hanabi_games import COPIES, Hle, at_random, fallible, peeking, stalling
from hanabi_learning_environment.pyhanabi import HanabiEndOfGameType as Ending
from harness import run

VARIANTS = [(task, players) for task in ("Hanabi-v0", "Hanabi-Small-v0") for players in range(2, 6)]
FLAGS = ["belief", "greedy_action", "other_play", "labels", "own_hand_block"]


def assert_equal(ours, theirs):
    if not np.array_equal(ours, theirs):  # much the quicker of the two
        np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_same_game(hle, frames, game):
    assert_equal(frames["seen"]["obs"], hle.bits(game.seen))
    assert_equal(frames["seen"]["mask"], hle.masks(game))
    assert_equal(frames["rewards"][:-1], np.diff(game.scores)[:, None].repeat(hle.players, axis=1))
    assert frames["succeeded"][-2] == (game.scores[-1] == 5 * hle.colours)


def canonical(hle):
    return [("obs", "u1", tuple(hle.encoder.shape()))]


@pytest.mark.parametrize(("task", "players"), VARIANTS)
def test_games_equal_those_of_the_hanabi_learning_environment(task, players):
    hle = Hle(task, players)
    games = [hle.play(policy) for policy in [at_random] * 1000 + [peeking] * 30 + [fallible] * 30 + [stalling] * 2]
    for frames, game in zip(hle.in_lockstep(games, canonical(hle)), games, strict=True):
        assert_same_game(hle, frames, game)
    assert {game.ending for game in games} == set(Ending) - {Ending.NOT_FINISHED}
    assert max(len(game.actions) for game in games) == hle.longest_game
    assert any(len(hand) < hle.hand_size for game in games for hand in game.hands[-2])
    assert any(game.scores[-1] == 0 < game.scores[-2] for game in games)


class Description:
    """Derives each option's inputs from HLE's observation, by the published description."""

    def __init__(self, hle):
        self.hle = hle
        players, colours, hand = hle.players, hle.colours, hle.hand_size
        # A part is (its width for each colour, or None if colours do not order it; its whole width).
        card, colour = (5, 5 * colours), (1, colours)

        def plain(width):
            return (None, width)

        sections = {
            "hands": [*[card] * (players - 1) * hand, plain(players), plain(hle.cards_to_draw)],
            "piles": [card],
            "tokens": [plain(hle.game.max_information_tokens() + hle.game.max_life_tokens())],
            "discards": [(10, 10 * colours)],
            "last_action": [plain(2 * players + 4), colour, plain(5 + 2 * hand), card, plain(2)],
            "knowledge": [card, colour, plain(5)] * players * hand,
        }
        self.at, self.coloured, offset = {}, [], 0
        for name, parts in sections.items():
            start = offset
            for each, width in parts:
                self.coloured += [(offset, each)] if each else []
                offset += width
            self.at[name] = slice(start, offset)
        assert [offset] == hle.encoder.shape()

    def recoloured(self, values, blocks, shown):
        moved = values.copy()
        for (start, each), (colour, place) in itertools.product(blocks, enumerate(shown)):
            moved[..., start + place * each :][..., :each] = values[..., start + colour * each :][..., :each]
        return moved

    def seen_through(self, views, colourings):
        bits = self.hle.bits(views)
        return np.stack([self.recoloured(bits[:, i], self.coloured, shown) for i, shown in enumerate(colourings)], 1)

    def masks(self, game, colourings):
        hle, masks = self.hle, self.hle.masks(game)
        hints = [(2 * hle.hand_size + other * hle.colours, 1) for other in range(hle.players - 1)]
        return np.stack([self.recoloured(masks[:, i], hints, shown) for i, shown in enumerate(colourings)], 1)

    def named(self, actions, colourings):
        """The actions as their movers name them."""
        hle, names = self.hle, []
        for action, shown in zip(actions, itertools.cycle(colourings)):
            hint = action - 2 * hle.hand_size
            is_of_colour = 0 <= hint < (hle.players - 1) * hle.colours
            names.append(action - hint % hle.colours + shown[hint % hle.colours] if is_of_colour else action)
        return names

    def piles(self, bits):
        return bits[..., self.at["piles"]].reshape(*bits.shape[:2], -1, 5) @ np.arange(1, 6)

    def with_belief(self, bits):
        rows, kinds = bits.shape[:2], 5 * self.hle.colours
        thermometers = bits[..., self.at["discards"]].reshape(*rows, -1, 10)
        discarded = np.add.reduceat(thermometers, np.cumsum([0, *COPIES[:-1]]), axis=-1).astype(int)
        counts = COPIES - discarded - (np.arange(5) < self.piles(bits)[..., None])
        slots = bits[..., self.at["knowledge"]].reshape(*rows, -1, kinds + self.hle.colours + 5).astype(float)
        weights = slots[..., :kinds] * counts.reshape(*rows, 1, kinds)
        slots[..., :kinds] = weights / np.maximum(weights.sum(-1, keepdims=True), 1)  # an empty slot stays zero
        return np.concatenate([bits[..., : self.at["knowledge"].start], slots.reshape(*rows, -1)], -1).astype("f4")

    def inputs(self, game, colourings, flags):
        bits = self.seen_through(game.seen, colourings)
        parts = [self.with_belief(bits) if "belief" in flags else bits]
        if "own_hand_block" in flags:
            parts.insert(0, np.zeros((*bits.shape[:2], 5 * self.hle.colours * self.hle.hand_size), np.uint8))
        if "greedy_action" in flags:
            imagined = self.seen_through(game.seen_after_greedy, colourings)[..., self.at["last_action"]]
            parts.append(np.concatenate([np.zeros_like(imagined[:1]), imagined]))
        return np.concatenate(parts, -1)

    def labels(self, game):
        piles = self.piles(self.hle.bits(game.seen))[:, 0]
        labels = np.full((len(piles), self.hle.players, self.hle.hand_size), 255, np.uint8)
        for turn, hands in enumerate(game.hands):
            for seat, hand in enumerate(hands):
                for slot, card in enumerate(hand):
                    height = piles[turn, card // 5]
                    labels[turn, seat, slot] = 0 if card % 5 == height else 1 if card % 5 < height else 2
        return labels


@pytest.mark.parametrize(
    ("task", "players", "flags"),
    [*((*variant, FLAGS) for variant in VARIANTS), *(("Hanabi-v0", 3, [flag]) for flag in FLAGS)],
    ids=lambda value: "+".join(value) if isinstance(value, list) else None,
)
def test_options_follow_their_description_and_records_give_back_every_bit(task, players, flags):
    hle = Hle(task, players)
    described = Description(hle)
    games = [hle.play(policy, with_greedy=True) for policy in [at_random, peeking, fallible] * 3 + [stalling]]
    orders = list(itertools.permutations(range(hle.colours))) if "other_play" in flags else [range(hle.colours)]
    numbers = [[hle.random.randrange(len(orders)) for _ in range(players)] for _ in games]
    colourings = [[orders[number] for number in seats] for seats in numbers]
    named = [
        replace(
            game,
            actions=described.named(game.actions, shown),
            greedy_actions=described.named(game.greedy_actions, shown),
        )
        for game, shown in zip(games, colourings, strict=True)
    ]
    inputs = [described.inputs(game, shown, flags) for game, shown in zip(games, colourings, strict=True)]
    entries = [("obs", "f4" if "belief" in flags else "u1", inputs[0].shape[-1:])]
    entries += [("own_hand", "u1", (hle.hand_size,))] if "labels" in flags else []
    options = dict.fromkeys(flags, True)
    live, expanded = (hle.in_lockstep(named, entries, mode, numbers, **options) for mode in ("live", "expanded"))
    for frames, again, game, shown, wanted in zip(live, expanded, games, colourings, inputs, strict=True):
        assert_equal(frames["seen"]["obs"], wanted)
        assert_equal(frames["seen"]["mask"], described.masks(game, shown))
        if "labels" in flags:
            assert_equal(frames["seen"]["own_hand"], described.labels(game))
        assert_equal(again.view(np.uint8), frames.view(np.uint8))


def test_max_turns_costs_every_point_but_not_in_evaluation():
    hle, limit = Hle("Hanabi-v0", 2), 40
    game = hle.play(peeking)
    assert_same_game(hle, hle.in_lockstep([game], canonical(hle), "evaluation", max_turns=limit)[0], game)
    assert game.scores[limit - 1] > 0
    cut = replace(game, seen=game.seen[: limit + 1], legal=game.legal[: limit + 1], scores=[*game.scores[:limit], 0])
    for mode in ("live", "expanded"):
        assert_same_game(hle, hle.in_lockstep([game], canonical(hle), mode, max_turns=limit)[0], cut)


@pytest.mark.parametrize(
    ("task", "options", "spaces"),
    [
        ("Hanabi-v0", "", "obs uint8[658], acts with action masked discrete[21]"),
        ("Hanabi-v0", "belief: true, greedy_action: true, own_hand_block: true, max_turns: 9", "obs float32[838],"),
        ("Hanabi-v0", "players: 5, " + ", ".join(f"{flag}: true" for flag in FLAGS), "[1439], own_hand uint8[4],"),
        ("Hanabi-Small-v0", "players: 3, other_play: true", "masked discrete[19]"),
    ],
)
def test_it_conforms(task, options, spaces):
    report = run("check", task, f"env.options={{{options}}}", "--steps", 200).stdout
    assert spaces in report
    assert report.count("passed") == 5


def test_bad_options_are_named():
    message = run("check", "Hanabi-v0", "env.options={players: 6, max_turns: 0}", status=2).stderr
    assert "env.options.players" in message
    assert "env.options.max_turns" in message
