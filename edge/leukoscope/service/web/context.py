"""What every view needs: the device, and the request's body."""

from typing import TypeVar, cast

from flask import current_app, request
from pydantic import BaseModel, ConfigDict

from leukoscope.service.control.controller import Controller

Model = TypeVar("Model", bound=BaseModel)


class Body(BaseModel):
    """The JSON of a request. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def controller() -> Controller:
    """The device that this page belongs to."""
    return cast(Controller, current_app.extensions["controller"])


def body(model: type[Model]) -> Model:
    """The checked body."""
    return model.model_validate_json(request.get_data())
