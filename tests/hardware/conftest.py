from emulators.rig import emulate

__all__ = ["emulate"]
