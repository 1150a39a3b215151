"""The two forms of the rules: the default one with soft votes, and the one that the paper prints."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.fuzzy.rules.base import Rules, TrainingSet, soft_votes
from fuzzydist.fuzzy.rules.boosting import learn_rules
from fuzzydist.fuzzy.rules.memberships import LOG_ZERO, Logic
from fuzzydist.fuzzy.rules.printed import learn_as_printed
from fuzzydist.options import MethodOptions, TNorm

FOLDS, FOLDS_OF_FEW = 3, 5
FEW_DESCRIPTORS = 5  # per dimension


@dataclass(frozen=True)
class RuleForm:
    """The default form. It boosts over images, and expects descriptors of length 1, which every recipe gives."""

    logic: Logic
    default_t_norm: ClassVar[TNorm] = "product"
    needs_unit_length: ClassVar[bool] = True

    @classmethod
    def of(cls, options: MethodOptions) -> Self:
        return cls(Logic(options.t_norm or cls.default_t_norm, options.membership))

    def fold_count(self, data: TrainingSet) -> int:
        """With few descriptors, a rule base needs most of them. With many, each fold is costly."""
        return FOLDS_OF_FEW if data.descriptors_per_dimension < FEW_DESCRIPTORS else FOLDS

    def learn(self, data: TrainingSet, rng: np.random.Generator) -> Rules:
        return learn_rules(data, self.logic, rng)

    def final_rules(self, folds: list[Rules], data: TrainingSet, rng: np.random.Generator) -> Rules:
        """Average the folds' rule bases. That needs no further fit, and keeps the scale of the held-out scores."""
        rules = Rules.concatenate(folds)
        return replace(rules, importances=rules.importances / len(folds))

    def votes(self, rules: Rules, log_activations: FloatArray) -> FloatArray:
        """Return (..., rules): the votes in 0..1."""
        return soft_votes(log_activations, rules.thresholds, rules.slopes)

    def evidence(self, rules: Rules, log_activations: FloatArray) -> FloatArray:
        """Return the votes' logits. A heat map of the votes themselves would saturate, and have no peak."""
        return (log_activations - rules.thresholds) * rules.slopes

    def fired(self, rules: Rules, votes: FloatArray) -> BoolArray:
        """Mark the rules that are past their threshold. A rule against the class then votes less than half."""
        return np.asarray((votes >= 0.5) != (rules.slopes < 0))


class PrintedRuleForm(RuleForm):
    """The paper's form. It boosts over descriptors, and a rule's vote is its activation, however small (eq. 22)."""

    default_t_norm = "min"
    needs_unit_length = False

    def fold_count(self, data: TrainingSet) -> int:
        return FOLDS  # they give the held-out scores, and are no part of the final rules

    def learn(self, data: TrainingSet, rng: np.random.Generator) -> Rules:
        return learn_as_printed(data, self.logic, rng)

    def final_rules(self, folds: list[Rules], data: TrainingSet, rng: np.random.Generator) -> Rules:
        return self.learn(data, rng)

    def votes(self, rules: Rules, log_activations: FloatArray) -> FloatArray:
        return np.where(log_activations > LOG_ZERO, np.exp(log_activations), 0)

    evidence = votes

    def fired(self, rules: Rules, votes: FloatArray) -> BoolArray:
        return votes > 0
