"""Statements about many rows at once."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from sqlalchemy import Boolean, ColumnElement, Text, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_Value = TypeVar("_Value")

# Well below either database's limit on the values in one statement.
_VALUES_PER_STATEMENT = 4096


def in_chunks(values: list[_Value]) -> Iterator[list[_Value]]:
    step = _VALUES_PER_STATEMENT
    return (values[at : at + step] for at in range(0, len(values), step))


class _InNumbers(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


def is_in_numbers(column: ColumnElement[Any]) -> ColumnElement[bool]:
    """`column IN (...)`, for whole numbers that `bind_numbers` supplies when the statement is run.

    They travel as one value, so the statement is prepared once and has no limit on their count:
    `connection.execute(select(table).where(is_in_numbers(table.c.key)), bind_numbers([1, 2]))`.
    """
    return _InNumbers(column, bindparam("numbers", type_=Text)).as_comparison(1, 2)


def bind_numbers(numbers: Iterable[int]) -> dict[str, str]:
    return {"numbers": ",".join(map(str, numbers))}


@compiles(_InNumbers)
def _compile(element: _InNumbers, compiler: SQLCompiler, **options: Any) -> str:
    column, numbers = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each('[' || {numbers} || ']'))"
    return f"{column} = ANY(string_to_array({numbers}, ',')::bigint[])"
