"""Published protocols. Listing a policy here offers it in rsis.toml, and listing a gate lets it replay."""

from rsistore.gates.base import Gate, Policy

POLICIES: tuple[type[Policy], ...] = ()
GATES: tuple[type[Gate], ...] = ()
