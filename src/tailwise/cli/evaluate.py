"""tailwise evaluate"""

import tailwise
from tailwise.cli._app import (
    Abstain,
    Data,
    DataFlags,
    Device,
    Exactness,
    Json,
    Only,
    Prior,
    Run,
    app,
    given,
)
from tailwise.files import to_json
from tailwise.report import terminal


@app.command(sort_key=5)
def evaluate(
    run: Run,
    data: Data,
    /,
    *,
    json: Json = False,
    prior: Prior = "balanced",
    only: Only = (),
    abstain: Abstain = False,
    device: Device = "auto",
    precision: Exactness = "auto",
    flags: DataFlags = None,
) -> None:
    """Score a model on labelled images: DATA's test split, if it has one."""
    chosen = given(flags) | {"device": device, "precision": precision}
    metrics = tailwise.evaluate(run, data, prior=prior, only=only, abstain=abstain, **chosen)
    if json:
        print(to_json(metrics))
    else:
        terminal.show_scores(metrics)
