from kdecore._cli.options import CoresetFile, Json
from kdecore._cli.reporting import print_coreset


def info(core: CoresetFile, as_json: Json = False) -> None:
    """Describe a coreset file: its size, bandwidth and proved error."""
    import kdecore

    print_coreset(kdecore.load(core), as_json)
