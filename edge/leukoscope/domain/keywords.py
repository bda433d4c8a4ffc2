"""Limits that the generated JSON Schemas state, said without the start-up cost of importing pydantic."""

from typing import Annotated, Any


class Keywords:
    """JSON Schema keywords, for use in `Annotated`."""

    def __init__(self, **keywords: object) -> None:
        self._keywords = keywords

    def __get_pydantic_json_schema__(self, core_schema: Any, describe: Any) -> dict[str, Any]:
        return {**describe(core_schema), **self._keywords}


Natural = Annotated[int, Keywords(minimum=0)]
