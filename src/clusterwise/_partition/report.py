"""What a partition's fit chose and measured."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._parts.allocation.learned import Recognition

# Adjusted Rand indices. At 0.8 about nine rows in ten stay in their cluster, and at 0.5 three in four.
_STABLE = 0.8
_PARTLY_STABLE = 0.5


@dataclass(frozen=True)
class Setting:
    """One candidate of the selection."""

    n_clusters: int
    n_components: int | None = None
    max_passes: int | None = None
    locality: float = 0.0


@dataclass(frozen=True)
class SettingErrors:
    """A setting's error on held-out rows under each allocation, and the allocation that it would take."""

    setting: Setting
    allocation: str
    by_allocation: dict[str, float]

    def as_data(self) -> dict[str, Any]:
        return {
            **asdict(self.setting),
            "mse": self.by_allocation[self.allocation],
            "allocation": self.allocation,
            "by_allocation": dict(self.by_allocation),
        }


@dataclass(frozen=True)
class TrainingFit:
    """The fit of each row by its own cluster, which was chosen with the row's target: `sse` (K,) and `r2` (K, q)."""

    sse: Floats
    r2: Floats
    mse: float

    @property
    def total_sse(self) -> float:
        return float(sum(self.sse.tolist()))

    def reordered(self, order: Integers) -> "TrainingFit":
        return replace(self, sse=self.sse[order], r2=self.r2[order])


@dataclass(frozen=True)
class ProofResult:
    lower_bound: float
    is_complete: bool


@dataclass(frozen=True)
class PartitionReport:
    """`stability` holds each resample's adjusted Rand index. `flat_reason` is set for a target that does not vary."""

    setting: Setting
    search: str
    allocation: str
    training: TrainingFit
    selection: tuple[SettingErrors, ...] = ()
    stability: tuple[float, ...] = ()
    recognition: Recognition | None = None
    proof: ProofResult | None = None
    flat_reason: Note | None = None

    def as_data(self) -> dict[str, Any]:
        data = {
            **asdict(self.setting),
            "search": self.search,
            "allocation": self.allocation,
            "training": {"sse": self.training.total_sse, "mse": self.training.mse},
            "selection": [errors.as_data() for errors in self.selection],
            "stability": None,
            "recognition": None if self.recognition is None else self.recognition.as_data(),
        }
        if self.stability:
            data["stability"] = {"adjusted_rand": float(np.mean(self.stability)), "resamples": list(self.stability)}
        if self.proof is not None:
            data |= {"lower_bound": self.proof.lower_bound, "proved": self.proof.is_complete}
        return data

    def notes(self) -> list[Note]:
        if self.flat_reason is not None:
            return [self.flat_reason]
        notes = [] if self.recognition is None else self.recognition.notes()
        if self.setting.n_clusters == 1 and any(errors.setting.n_clusters > 1 for errors in self.selection):
            text = (
                "No partition predicted better from X alone than one model. To see groups that only the target "
                "reveals, give the number of clusters, or fit latent classes."
            )
            notes.append(Note(text))
        if self.stability:
            notes.append(_stability_note(float(np.mean(self.stability))))
        if self.proof is not None:
            notes.append(_proof_note(self.proof, self.training.total_sse))
        return notes


def _stability_note(agreement: float) -> Note:
    figure = f"(adjusted Rand index {agreement:.2f} under resampling)"
    if agreement >= _STABLE:
        return Note(f"The partition is stable {figure}.", "assurance")
    if agreement >= _PARTLY_STABLE:
        return Note(f"The partition is only partly stable {figure}.")
    return Note(f"The partition is unstable: other rows would give other clusters {figure}.")


def _proof_note(proof: ProofResult, sse: float) -> Note:
    if proof.is_complete:
        return Note(f"It is proved that no partition has a sum of squared errors under {sse:.8g}.", "assurance")
    return Note(
        f"The search ended without a proof: the least squared error lies from {proof.lower_bound:.8g} to {sse:.8g}."
    )
