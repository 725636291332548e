import click
from click.shell_completion import get_completion_class
from msgspec import Struct

from rsis.app import App, define
from rsis.text import lines_of


class Completion(Struct, frozen=True):
    shell: str
    script: str


@define(
    Completion,
    'eval "$(rsis completion bash)"    # in ~/.bashrc',
    'eval "$(rsis completion zsh)"     # in ~/.zshrc',
    "rsis completion fish > ~/.config/fish/completions/rsis.fish",
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def command(app: App, shell: str) -> None:
    """Print the script that completes commands, options and REVs in your shell."""
    completer = get_completion_class(shell)
    assert completer
    script = completer(click.get_current_context().find_root().command, {}, "rsis", "_RSIS_COMPLETE").source()
    app.show(Completion(shell, script), lambda shown: lines_of(shown.script))
