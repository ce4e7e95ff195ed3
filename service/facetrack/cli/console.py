"""What the commands print. Names of files and hosts are never read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(columns):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, highlight=False, emoji=False).print(table)
