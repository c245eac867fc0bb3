"""`•FFI`: calls to C, through ctypes and so libffi."""
