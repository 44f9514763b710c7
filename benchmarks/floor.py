"""The lower bound on run time: decode and encode with uie's settings, without any correction.

Usage: python benchmarks/floor.py INPUT_DIR OUTPUT_DIR THREAD_COUNT
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def transcode_jpeg(input_path: Path, output_path: Path) -> None:
    import simplejpeg

    data = input_path.read_bytes()
    _, _, _, subsampling = simplejpeg.decode_jpeg_header(data)
    pixels = simplejpeg.decode_jpeg(data)
    output_path.write_bytes(simplejpeg.encode_jpeg(pixels, 95, "RGB", subsampling, fastdct=False))


def transcode_video(input_path: Path, output_path: Path) -> None:
    import av

    with av.open(str(input_path)) as source, av.open(str(output_path), "w") as target:
        input_stream = source.streams.video[0]
        encoder_options = {"preset": "veryfast", "crf": "18"}
        output_stream = target.add_stream("libx264", input_stream.guessed_rate, encoder_options)
        output_stream.width, output_stream.height = input_stream.width, input_stream.height
        input_stream.thread_type = output_stream.thread_type = "AUTO"
        output_stream.codec_context.time_base = input_stream.time_base
        for frame in source.decode(input_stream):
            frame.pict_type = 0  # let the encoder choose the frame type
            target.mux(output_stream.encode(frame))
        target.mux(output_stream.encode())


def main() -> None:
    input_directory, output_directory = Path(sys.argv[1]), Path(sys.argv[2])

    def transcode_file(path: Path) -> None:
        transcode = transcode_video if path.suffix == ".mp4" else transcode_jpeg
        transcode(path, output_directory / path.name)

    with ThreadPoolExecutor(int(sys.argv[3])) as pool:
        list(pool.map(transcode_file, sorted(input_directory.iterdir())))


if __name__ == "__main__":
    main()
