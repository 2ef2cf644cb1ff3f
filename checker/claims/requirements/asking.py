"""From a user's options to what they ask of a certificate, and to the verdict. Commands, gate and Python share this."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from checker.claims import formats, loading
from checker.claims.describe import Checked
from checker.claims.radius.checking import described
from checker.claims.requirements.accuracy import Accuracy
from checker.claims.requirements.base import AnyVerdict, Requirement
from checker.claims.requirements.budget import Budget
from checker.claims.requirements.loops import ClosedLoop
from checker.claims.requirements.slopes import Constant, Monotone
from checker.errors import InputError
from checker.kernel import Network
from checker.options import CHECK_OPTIONS, READING_OPTIONS, flag
from checker.readers import questions
from checker.readers.domains.points import DATA_OPTIONS, Sources

KINDS: tuple[type[Requirement], ...] = Constant, Monotone, Budget, Accuracy, ClosedLoop


def kinds_in(keys: Collection[str]) -> list[type[Requirement]]:
    """The kinds that these options ask for."""
    return [kind for kind in KINDS if any(key in keys for key in kind.KEYS)]


class Judged(NamedTuple):
    """The words and the summary of `checked` include what was asked. Without a requirement there is no verdict."""

    checked: Checked
    verdict: AnyVerdict | None

    @property
    def passed(self) -> bool:
        return self.verdict is None or self.verdict.status == "proved"


class Asked(NamedTuple):
    """`data` is what a radius certificate must be about. An `accuracy` takes the place of the claim's."""

    required: Requirement | None = None
    data: Sources | None = None
    accuracy: tuple[Fraction, ...] = ()

    @staticmethod
    def read(model: Any, options: Mapping[str, Any], reader: Callable[[Any, Any], Network] = loading.read) -> Asked:
        """No option is passed over: one that the requirement does not take is refused."""
        if unknown := options.keys() - CHECK_OPTIONS.keys():
            raise TypeError(f"unknown option {min(unknown)!r}; a check takes {', '.join(CHECK_OPTIONS)}")
        given = {key: value for key, value in options.items() if _is_given(key, value)}
        accuracy = questions.accuracy(given.get("accuracy"))
        if not (kinds := kinds_in(given)):
            return Asked(None, _data_alone(given), accuracy)
        kind = kinds[0]
        if unrelated := [key for key in given if key not in (*kind.KEYS, *kind.TAKES)]:
            raise InputError(f"{flag(unrelated[0])} has no meaning for {' and '.join(map(flag, kind.KEYS))}")
        required = kind.read(reader(model, {key: given[key] for key in READING_OPTIONS if key in given}), given)
        return Asked(required, required.data, accuracy)

    def assumed(self, certificate: dict[str, Any]) -> dict[str, Any]:
        """The certificate as it is to be checked."""
        return loading.assuming(certificate, self.accuracy) if self.accuracy else certificate

    def examine(self, certificate: Any, model: Any) -> Judged:
        return self.judge(formats.examine(self.assumed(loading.loaded(certificate)), model, self.data))

    def judge(self, checked: Checked) -> Judged:
        """For the result of a check that was given `data`."""
        words, summary, verdict = list(checked.words), dict(checked.summary), None
        if self.required is not None and not isinstance(checked.claim, self.required.CLAIM):
            raise InputError(self.required.SERVES)
        if self.data is not None:
            if (data := self.data.data) is None:
                raise InputError("--points applies to radius certificates only")
            ours = described(len(data.points), data.labels, checked.claim.classifier.digest)
            words += [*data.account.words(), ("Your data", f"the same as the certificate's: {ours}")]
            summary["data_matches"] = True
        if self.required is not None:
            verdict = self.required.judge(checked.claim)
            words += [(self.required.LABEL, str(verdict)), *verdict.points()]
            summary |= verdict.to_json()
        return Judged(checked._replace(words=words, summary=summary), verdict)


def _is_given(key: str, value: Any) -> bool:
    if CHECK_OPTIONS[key].metavar is not None:
        return value is not None
    if value not in (None, False, True):  # the text "false" would switch it on
        raise InputError(f"{flag(key)} is true or false, without quotes")
    return bool(value)


def _data_alone(given: Mapping[str, Any]) -> Sources | None:
    """Without a requirement, options can only name the points and the library's accuracy."""
    for key in given:
        if key in ("labels", "label_column") and "points" not in given:
            raise InputError("--labels and --label-column need --points FILE")
        if key != "accuracy" and not (key in DATA_OPTIONS and "points" in given):
            purposes = [flag(name) for kind in KINDS if key in kind.TAKES for name in kind.KEYS]
            purpose = " or ".join(filter(None, [", ".join(purposes[:-1]), purposes[-1]]))
            raise InputError(
                f"{flag(key)} states the claim for {purpose}; without a requirement, the certificate states its own"
            )
    return Sources(*map(given.get, DATA_OPTIONS)) if "points" in given else None
