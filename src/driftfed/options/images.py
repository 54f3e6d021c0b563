"""The options that say how a folder of images is shared out among clients."""

from typing import Annotated, ClassVar

from pydantic import Field

from driftfed._support.limits import MAX_CLIENTS
from driftfed._support.validated import Count
from driftfed.options.declaration import Option, Options

ImageSize = Annotated[int, Field(ge=1, le=2048)]


class ImageOptions(Options):
    """The arguments of `Stream.from_images`. The command line shares the first three with tables."""

    noun: ClassVar[str] = "option for images"

    clients: Annotated[
        int,
        Field(ge=1, le=MAX_CLIENTS),
        Option("The number of clients.", "N", int),
    ] = 10
    step: Annotated[
        Count | None,
        Option("The images in a step, over all clients. Left out, one step trains and a second one tests.", "ROWS"),
    ] = None
    image_size: Annotated[
        ImageSize | None,
        Option("The side, in pixels, to which image files are resized.", "N", int),
    ] = None
    partition: Annotated[
        str,
        Option("iid, dirichlet:alpha=0.5, or drop:share=0.1 for clients that lack some classes.", "NAME"),
    ] = "iid"
    coarse: Annotated[
        bool,
        Option("Use the 20 coarse classes of CIFAR-100.", flag_type=bool),
    ] = False
