"""Every failure that Leukoscope can explain. A message is one line and names the cause."""


class LeukoscopeError(Exception):
    """The root: commands print these as one line and exit non-zero."""


class InputError(LeukoscopeError, ValueError):
    """An image, data set or argument cannot be used."""


class ModelError(LeukoscopeError, ValueError):
    """A model file is damaged or incompatible."""


class ConfigError(LeukoscopeError, ValueError):
    """A configuration or calibration file cannot be used."""


class HardwareError(LeukoscopeError, RuntimeError):
    """A camera, stage or light failed."""


class LimitError(HardwareError):
    """A move was refused because it would leave the stage's limits."""


class MoveCancelledError(HardwareError):
    """A move was stopped before it arrived."""
