import json

import typer

from kdecore._cli.options import CoresetFile, Inputs, Json, Layout, Memory
from kdecore._cli.reporting import error_text, note, working
from kdecore._runtime.figures import rounded_up


def verify(
    core: CoresetFile, inputs: Inputs, layout: Layout, memory: Memory = "4GB", as_json: Json = False
) -> None:
    """Prove a coreset's error again from its input. Exits 1 if the file's claims do not hold."""
    from kdecore._cli.reading import text_format
    from kdecore._coreset import load_groups
    from kdecore._io.inputs import expand
    from kdecore._scale.files import open_files
    from kdecore._scale.plan import parse_memory
    from kdecore._verify import check_claims

    groups, most_bytes = load_groups(core), parse_memory(memory)
    with working(), open_files(expand(inputs), text_format(layout)) as files:
        errors, inherited, faults = check_claims(groups, files, most_bytes)
    worst = max(groups.values(), key=lambda coreset: coreset.error.upper)
    lower = max((error.lower for error in errors), default=None)
    upper = max((error.upper for error in errors), default=None)
    if inherited:
        note(
            f"The input went through merge-and-reduce, which blurs this check by {inherited:.3g}. "
            "Raise --memory for a sharp one."
        )
    if as_json:
        claimed = {"claimed_upper": worst.error.upper, "faults": faults}
        print(
            json.dumps(
                {"verified": not faults, "error_lower": lower, "error_upper": upper, **claimed}
            )
        )
    elif not faults and inherited and upper is not None:
        print(
            f"Verified: the rows are the input's, and the error is between {lower:.4g} and "
            f"{rounded_up(upper)}, which agrees with the {rounded_up(worst.error.upper)} claimed."
        )
    elif not faults:
        whose = "the error" if len(groups) == 1 else f"the largest error of {len(groups)} groups"
        print(f"Verified: the rows are the input's, and {whose} is {error_text(worst)}.")
    for fault in faults:
        note(f"Failed: {fault}")
    if faults:
        raise typer.Exit(1)
