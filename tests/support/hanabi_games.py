"""Plays Hanabi in the Hanabi Learning Environment (HLE), and the same games again in Lockstep."""

import random
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from hanabi_learning_environment import pyhanabi
from harness import BUILD

COPIES = [3, 2, 2, 2, 1]
SMALL = {"colors": 2, "hand_size": 2, "max_information_tokens": 3, "max_life_tokens": 1}


@dataclass
class Game:
    """Lists of states have one more item than lists of turns."""

    deck: list = field(default_factory=list)
    seen: list = field(default_factory=list)  # by state and seat, in the characters 0 and 1
    legal: list = field(default_factory=list)  # by state, the mover's ids
    hands: list = field(default_factory=list)  # by state and seat
    scores: list = field(default_factory=list)  # by state
    actions: list = field(default_factory=list)
    greedy_actions: list = field(default_factory=list)
    seen_after_greedy: list = field(default_factory=list)  # by turn and seat
    ending: object = None


def at_random(hle, state, hand, legal):
    return hle.random.choice(legal)


def stalling(hle, state, hand, legal):
    """Hints while it can and otherwise discards, which makes the longest game."""
    return hle.random.choice([action for action in legal if action >= 2 * hle.hand_size] or [0])


def peeking(hle, state, hand, legal):
    """Looks at its own cards, and often gets every point."""
    piles = state.fireworks()
    above = [card % 5 - piles[card // 5] for card in hand]
    if 0 in above:
        return hle.hand_size + above.index(0)
    if min(above) < 0 and 0 in legal:
        return above.index(min(above))
    hints = [action for action in legal if action >= 2 * hle.hand_size]
    return hle.random.choice(hints) if hints else max(range(len(hand)), key=lambda slot: hand[slot] % 5 % 4)


def fallible(hle, state, hand, legal):
    return (at_random if hle.random.random() < 0.1 else peeking)(hle, state, hand, legal)


class Hle:
    def __init__(self, task, players):
        self.task, self.players = task, players
        self.game = pyhanabi.HanabiGame({"players": players, "seed": players, **(SMALL if "Small" in task else {})})
        self.random = random.Random(players)
        self.encoder = pyhanabi.ObservationEncoder(self.game)
        self.moves = [self.game.get_move(action) for action in range(self.game.max_moves())]
        self.no_op, self.colours, self.hand_size = len(self.moves), self.game.num_colors(), self.game.hand_size()
        self.cards = Counter({card: COPIES[card % 5] for card in range(5 * self.colours)})
        self.cards_to_draw = self.cards.total() - players * self.hand_size
        self.longest_game = 2 * self.cards_to_draw + self.game.max_information_tokens() - 1 + players

    def views(self, state):
        """What ObservationEncoder.encode gives, without the list of numbers that takes nine tenths of its time."""
        views = []
        for seat in range(self.players):
            observation = state.observation(seat)
            text = pyhanabi.lib.EncodeObservation(self.encoder._encoder, observation.observation())
            views.append(pyhanabi.ffi.string(text)[::2])
            pyhanabi.lib.DeleteString(text)
        return views

    def bits(self, views):
        return (np.frombuffer(b"".join(map(b"".join, views)), np.uint8) - ord("0")).reshape(
            len(views), self.players, -1
        )

    def play(self, policy, with_greedy=False):
        state, game = self.game.new_initial_state(), Game()
        while True:
            dealt = 0
            while state.cur_player() == pyhanabi.CHANCE_PLAYER_ID:
                state.deal_random_card()
                dealt += 1
            if dealt or not state.deck_size():
                hands = [[5 * card.color() + card.rank() for card in hand] for hand in state.player_hands()]
            if not game.actions:
                game.deck = [card for hand in hands for card in hand]
            elif dealt:
                game.deck.append(hands[(len(game.actions) - 1) % self.players][-1])
            over = state.is_terminal()
            legal = [] if over else [action for action, move in enumerate(self.moves) if state.move_is_legal(move)]
            game.seen.append(self.views(state))
            game.legal.append(legal)
            game.hands.append(hands)
            game.scores.append(state.score())
            if over:
                game.ending = state.end_of_game_status()
                game.deck += (self.cards - Counter(game.deck)).elements()
                return game
            hand = hands[state.cur_player()]
            game.actions.append(policy(self, state, hand, legal))
            other_policy = self.random.choice([at_random, peeking])
            game.greedy_actions.append(other_policy(self, state, hand, legal) if with_greedy else game.actions[-1])
            if with_greedy:
                imagined = state.copy()
                imagined.apply_move(self.moves[game.greedy_actions[-1]])
                game.seen_after_greedy.append(self.views(imagined))
            state.apply_move(self.moves[game.actions[-1]])

    def masks(self, game):
        masks = np.zeros((len(game.legal), self.players, self.no_op + 1), np.uint8)
        masks[..., self.no_op] = 1
        for turn, legal in enumerate(game.legal[:-1]):
            masks[turn, turn % self.players, [*legal, self.no_op]] = [*[1] * len(legal), 0]
        return masks

    def by_seat(self, actions):
        """The mover's action, and the no-op for the others."""
        rows, turns = np.full((len(actions), self.players), self.no_op, np.uint8), np.arange(len(actions))
        rows[turns, turns % self.players] = actions
        return rows

    def in_lockstep(self, games, entries, mode="live", permutations=None, **options):
        """The frames of tests/support/hanabi_driver.cpp, for each game. `entries` are fields of a NumPy type."""
        room = bytes(self.longest_game * (2 if options.get("greedy_action") else 1))
        permutations = permutations or [[0] * self.players] * len(games)
        starts = [bytes([0, *seats, *game.deck]) + room for game, seats in zip(games, permutations, strict=True)]
        Path("starts").write_bytes(b"".join(starts))
        actions = [np.hstack([self.by_seat(game.actions), self.by_seat(game.greedy_actions)]) for game in games]
        np.concatenate(actions).tofile("actions")
        settings = [f"env.options.{key}={value}" for key, value in {"players": self.players, **options}.items()]
        command = [
            BUILD / "bin" / "lockstep_hanabi_driver",
            mode,
            "starts",
            "actions",
            f"env.id={self.task}",
            *settings,
        ]
        result = subprocess.run(command, capture_output=True, check=False, timeout=120)
        assert result.returncode == 0, result.stderr.decode()
        record = np.dtype([*entries, ("mask", "u1", (self.no_op + 1,))], align=True)
        seats = (self.players,)
        frame = [("seen", record, seats), ("actions", "f4", seats), ("rewards", "f4", seats)]
        frames = np.frombuffer(result.stdout, [*frame, ("terminated", "u1"), ("succeeded", "u1")])
        return np.split(frames, np.flatnonzero(frames["terminated"])[:-1] + 2)
