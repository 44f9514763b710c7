"""Video input and output through PyAV.

`reader` decodes frames and `writer` encodes the corrected ones. Importing this package raises
`MediaError` if the `video` extra is not installed.
"""

from importlib.util import find_spec

from uie_cli.errors import MediaError, format_missing_extra_message

if not find_spec("av"):
    raise MediaError(format_missing_extra_message("video", "video"))
