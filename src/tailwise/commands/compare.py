"""tailwise compare"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, get_args

from tailwise import console
from tailwise.calling import takes
from tailwise.config import (
    EACH_METHODS_RATE,
    ContrastiveName,
    LossName,
    Options,
    SamplerName,
    flag,
    resolve,
)
from tailwise.data.origin import Data, is_first_process
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike
from tailwise.keywords import TrainKeywords
from tailwise.rows import Rows
from tailwise.runs import run_folder, run_writing
from tailwise.runs.run import options_given, run_behind
from tailwise.training.preparing import read

_PLAIN = {"loss": "cross-entropy", "contrastive": "none", "sampler": "natural"}
METHODS = (
    {name: _PLAIN | {"loss": name} for name in get_args(LossName)}
    | {name: _PLAIN | {"sampler": name} for name in get_args(SamplerName) if name != "natural"}
    | {
        name: _PLAIN | {"loss": "logit-adjusted", "contrastive": name}
        for name in get_args(ContrastiveName)
        if name != "none"
    }
)
DEFAULT_METHODS = (
    *("cross-entropy", "hinge", "class-weighted", "class-aware", "under-sampling", "smote"),
    *("logit-adjusted", "supcon", "proco"),
)


@takes(Options)
def compare(
    data: Data,
    out: PathLike,
    *,
    methods: Sequence[str] | None = None,
    seeds: int = 3,
    recipe: PathLike | None = None,
    overwrite: bool = False,
    **options: Unpack[TrainKeywords],
) -> Rows[dict[str, Any]]:
    """Train several methods on the same split, features, budget and seeds.

    Takes train's options. Always continues from the trials that `out` already has.
    Returns the rows of comparison.csv, best first.
    """
    if type(seeds) is not int or seeds < 1:
        raise TailwiseError(f"--seeds must be a whole number of 1 or more, not {seeds!r}.")
    if fixed := [name for name in _PLAIN if {**options}.get(name) is not None]:
        raise TailwiseError(f"Each method sets its own {flag(fixed[0])}. Name it in --methods.")
    folder, given = Path(out), options_given(options, recipe) | _PLAIN
    shared = resolve(given)
    if shared.unlabelled:
        raise TailwiseError("compare uses labelled images alone. Leave out --unlabelled.")
    if shared.thorough:
        raise TailwiseError("compare gives every method the same features. Leave out --thorough.")
    same_rate = shared.lr == resolve(given | METHODS["logit-adjusted"]).lr
    rates = _method_rates([methods] if isinstance(methods, str) else methods, given)
    trials = [
        (name, {"seed": shared.seed + number, "lr": lr, **METHODS[name]})
        for number in range(seeds)
        for name, lr in rates.items()
    ]
    with explain_exhaustion(), run_writing.locked(folder, is_first_process()):
        run_folder.check_free(folder, not overwrite, overwrite)
        setup = read(data, folder, given, not overwrite, run_behind(recipe))
        if not same_rate:
            setup = replace(setup, options=replace(setup.options, lr=EACH_METHODS_RATE))

        from tailwise.learning.engine import launch
        from tailwise.training.trials import run_trials

        return Rows(launch(shared, partial(run_trials, folder, setup, trials, overwrite)))


def _method_rates(asked: Sequence[str] | None, given: dict[str, Any]) -> dict[str, float]:
    """The methods that can run with these options, each with the rate that train would give it."""
    rates = {}
    for name in dict.fromkeys(asked or DEFAULT_METHODS):
        if name not in METHODS:
            raise TailwiseError(f"There is no method '{name}'. Choose from {', '.join(METHODS)}.")
        try:
            rates[name] = resolve(given | METHODS[name]).lr
        except TailwiseError as error:
            if asked:
                raise
            console.note(f"Leaving out {name}. {error}")
    return rates
