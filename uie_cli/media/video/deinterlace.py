"""Convert interlaced frames to progressive ones, with FFmpeg's `bwdif` filter."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av


class Deinterlacer:
    """Outputs one frame for each input frame, in order, with a delay of one frame.

    All frames must have the size and pixel format of `template`. Progressive frames pass unchanged.
    """

    def __init__(self, template: av.VideoFrame) -> None:
        self.graph = av.filter.Graph()
        source = self.graph.add_buffer(
            width=template.width,
            height=template.height,
            format=template.format,
            time_base=Fraction(1, 25),  # arbitrary: callers keep their own timestamps
        )
        bwdif = self.graph.add("bwdif", "mode=send_frame:deint=interlaced")
        self.graph.link_nodes(source, bwdif, self.graph.add("buffersink")).configure()

    def filter_frame(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """Push `frame`, or None to flush, and yield the output frames that are ready."""
        self.graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield self.graph.vpull()
