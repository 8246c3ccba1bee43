"""Which settings can change while the gateway runs."""

from operator import attrgetter

from preread.config import Config

_FIXED = {
    "": ("data_dir", "device", "queue"),
    "listen": ("ae_title", "host", "port"),
    "web": ("host", "port", "console", "tls"),
}


def reloadable(running: Config, wanted: Config) -> tuple[Config, list[str]]:
    """The wanted settings but for those that take a restart, and the names of those that were left."""
    keys = [f"{table}.{key}".lstrip(".") for table, own in _FIXED.items() for key in own]
    left = [key for key in keys if attrgetter(key)(running) != attrgetter(key)(wanted)]
    # A table is checked as a whole: who may send was chosen for the address beside it.
    tables = {key.partition(".")[0] for key in left}
    return wanted.model_copy(update={name: getattr(running, name) for name in tables}), left
