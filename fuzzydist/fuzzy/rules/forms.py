"""The two forms of the rules: the default one with soft votes, and the one that the paper prints."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, Features, FloatArray
from fuzzydist.fuzzy.rules.base import Rules, Sides, soft_votes
from fuzzydist.fuzzy.rules.boosting import learn
from fuzzydist.fuzzy.rules.memberships import SILENT, Logic
from fuzzydist.fuzzy.rules.printed import learn_as_printed
from fuzzydist.options import MethodOptions, TNorm


@dataclass(frozen=True)
class RuleForm:
    """The default form. It boosts over images, and expects descriptors of length 1, as every recipe gives them."""

    logic: Logic
    default_t_norm: ClassVar[TNorm] = "product"
    needs_unit_length: ClassVar[bool] = True

    @classmethod
    def of(cls, options: MethodOptions) -> Self:
        return cls(Logic(options.t_norm or cls.default_t_norm, options.membership))

    def learn(
        self, examples: Features, sides: Sides, weights: FloatArray, plenty: float, random: np.random.Generator
    ) -> Rules:
        return learn(examples, sides, weights, self.logic, plenty, random)

    def final_rules(self, folds: list[Rules], learn_from_all: Callable[[], Rules]) -> Rules:
        """Return the mean of the folds' rules, which needs no further fit and is on the held-out scores' scale."""
        rules = Rules.concatenate(folds)
        return replace(rules, importances=rules.importances / len(folds))

    def votes(self, rules: Rules, logs: FloatArray) -> FloatArray:
        """Return the votes in 0..1, from log activations (..., rules)."""
        return soft_votes(logs, rules.thresholds, rules.slopes)

    def evidence(self, rules: Rules, logs: FloatArray) -> FloatArray:
        """Return the votes' logits. A map of the votes themselves would saturate, and have no strongest point."""
        return (logs - rules.thresholds) * rules.slopes

    def fired(self, rules: Rules, votes: FloatArray) -> BoolArray:
        """Mark the rules that are past their threshold. A rule against the class then votes less than half."""
        return np.asarray((votes >= 0.5) != (rules.slopes < 0))


class PrintedRuleForm(RuleForm):
    """As printed. It boosts over descriptors, and a rule's vote is its activation, however faint (eq. 22)."""

    default_t_norm, needs_unit_length = "min", False

    def learn(
        self, examples: Features, sides: Sides, weights: FloatArray, plenty: float, random: np.random.Generator
    ) -> Rules:
        return learn_as_printed(examples, sides, weights, self.logic, random)

    def final_rules(self, folds: list[Rules], learn_from_all: Callable[[], Rules]) -> Rules:
        return learn_from_all()

    def votes(self, rules: Rules, logs: FloatArray) -> FloatArray:
        return np.where(logs > SILENT, np.exp(logs), 0)

    evidence = votes

    def fired(self, rules: Rules, votes: FloatArray) -> BoolArray:
        return votes > 0
