from kdecore._cli.options import CoresetFile, Group, Json
from kdecore._cli.reporting import print_coreset, print_groups


def info(core: CoresetFile, group: Group = None, as_json: Json = False) -> None:
    """Describe a coreset file: its size, bandwidth and proved error."""
    from kdecore._coreset import load, load_groups

    if group is None:
        print_groups(load_groups(core), as_json)
    else:
        print_coreset(load(core, group=group), as_json)
