"""Open a saved network of either kind."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from ..annotations import checks_arguments
from ..nv.field_range import FieldRange
from .inputs import checked_grid
from .network import Network
from .paper.mlp import PaperNetwork
from .reader import FORMAT, VERSION
from .runtime import best_device

_KINDS = {kind.KIND: kind for kind in (Network, PaperNetwork)}


@checks_arguments
def load_network(path: str | Path) -> Network | PaperNetwork:
    """Read a file written by a network's ``save``. Nothing in it is ever run.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    Network or PaperNetwork
        Of the kind that was saved.
    """
    try:
        return _read(path)
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{path} is not a usable network: {cause}") from error


def _read(path: str | Path) -> Network | PaperNetwork:
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != FORMAT:
            raise ValueError("it was not written by spinsky")
        if metadata.get("version") != str(VERSION):
            raise ValueError(
                f"it has format version {metadata.get('version')}, and this spinsky reads "
                f"version {VERSION}: upgrade spinsky"
            )
        # Copied, so that the file can be replaced while the network is in use.
        weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    if not all(torch.isfinite(weight).all() for weight in weights.values()):
        raise ValueError("its weights are not finite")
    kept = json.loads(metadata["settings"])
    sweep = checked_grid(kept["freq_mhz"]), FieldRange.from_dict(kept["field_range"])
    # Built without memory, so that a damaged size is refused before it is allocated.
    with torch.device("meta"):
        network = _KINDS[metadata["kind"]].untrained(*sweep, kept)
    network.layers.load_state_dict(weights, assign=True)
    network.layers.to(best_device()).eval()
    return network
