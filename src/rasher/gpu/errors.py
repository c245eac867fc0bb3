"""What a device can raise. Bad arguments raise ValueError, TypeError or IndexError, as in NumPy."""


class DeviceError(RuntimeError):
    """A back end is missing, or cannot do what was asked. It stays usable."""


class DeviceMemoryError(DeviceError, MemoryError):
    pass


class Unsupported(DeviceError):
    """The work needs a type or a function that the device lacks, so it belongs on the CPU."""
