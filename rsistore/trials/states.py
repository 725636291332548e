"""An environment's final state as text, for people and for a model that judges it."""

from collections.abc import Iterable

from rsistore.limits import SHOWN_STATE_CHARACTERS, size_text


def state_text(files: Iterable[tuple[str, bytes]]) -> str:
    """Each file under its name. A binary one is only named, and the end of a long state is cut."""
    parts, room = [], SHOWN_STATE_CHARACTERS
    for path, data in files:
        is_binary = b"\0" in data
        content = f"(binary, {size_text(len(data))})" if is_binary else data.decode(errors="replace").rstrip()
        parts.append(part := f"==> {path} <==\n{content}")
        if (room := room - len(part) - 1) < 0:
            return "\n".join(parts)[:SHOWN_STATE_CHARACTERS] + "\n[… the rest is cut]"
    return "\n".join(parts) or "(no files)"
