import json

import typer

from kdecore._cli.options import CoresetFile, Inputs, Json, Layout
from kdecore._cli.reporting import error_text, note, working


def verify(core: CoresetFile, inputs: Inputs, layout: Layout, as_json: Json = False) -> None:
    """Prove a coreset's error again from its input. Exits 1 if the file's claims do not hold."""
    import kdecore
    from kdecore._cli.reading import read_inputs
    from kdecore._verify import check_claims

    coreset = kdecore.load(core)
    with working():
        source = read_inputs(inputs, layout)
        error, faults = check_claims(coreset, source.table, source.starts)
    if as_json:
        measured = {"error_lower": error.lower, "error_upper": error.upper}
        claimed = {"claimed_upper": coreset.error.upper, "faults": faults}
        print(json.dumps({"verified": not faults, **measured, **claimed}))
    elif not faults:
        print(f"Verified: the rows are the input's, and the error is {error_text(coreset)}.")
    for fault in faults:
        note(f"Failed: {fault}")
    if faults:
        raise typer.Exit(1)
