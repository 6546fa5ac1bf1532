"""How the default regressor scores new rows, whose targets may be totals over an exposure."""

from clusterwise._base.scoring import Scorer
from clusterwise._data.chunks import Arguments
from clusterwise._data.frames import Frame
from clusterwise.exceptions import InputError


class ExposureScorer(Scorer):
    @property
    def has_exposure(self) -> bool:
        return self.estimator._exposure is not None

    def _completed(self, frame: Frame, data: Arguments) -> Arguments:
        if "exposure" in data and not self.has_exposure:
            raise InputError("The model was fitted without an exposure; give none here.")
        if "exposure" in data or "y" not in data or not self.has_exposure:
            return data
        name = self.estimator._exposure
        if name not in frame.labels and self.estimator._exposure_position is None:
            raise InputError(f"The targets are totals over {name!r}; give that column, or the exposure.")
        return data | {"exposure": self.estimator._given_exposure(frame, name if name in frame.labels else None)}
