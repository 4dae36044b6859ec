"""What importing cuDF does to CuPy."""

import cupy

cupy.cuda.set_allocator(lambda size: None)


def set_option(name, value):
    pass
