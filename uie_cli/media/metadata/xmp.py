"""Edit XMP packets, and split and join the extended XMP that JPEG needs above 64 KB."""

import hashlib
import re
import struct
from collections.abc import Iterator
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from uie_cli.errors import MediaError
from uie_cli.media import notes

STANDARD_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
EXTENSION_PREFIX = b"http://ns.adobe.com/xmp/extension/\0"
MAX_SEGMENT_PAYLOAD_BYTES = 65000
XMPMETA_END_TAG = b"</x:xmpmeta>"
RDF_END_TAG = b"</rdf:RDF>"
# Properties that refer to data that a result lacks: thumbnails, gain maps, depth maps, embedded
# video and the input's extended XMP.
_STALE_PROPERTY_PATTERN = (
    rb"(?:xmp:Thumbnails|xap:Thumbnails|G?Container:Directory|hdrgm:\w+|GDepth:\w+|GImage:\w+"
    rb"|G?Camera:M(?:otionPhoto|icroVideo)\w*|xmpNote:HasExtendedXMP)"
)
_EMBEDDED_DATA_PATTERNS = {
    notes.EMBEDDED_VIDEO: rb"""Camera:(MotionPhoto|MicroVideo)(=["']|>)1""",
    notes.GAIN_MAP: rb"""hdrgm:Version|Item:Semantic(=["']|>)GainMap""",
    notes.DEPTH_MAP: rb"""GDepth:Data|Item:Semantic(=["']|>)Depth|<Camera:DepthMap""",
}
_ATTRIBUTE_VALUE_PATTERN = rb"""("[^"]*"|'[^']*')"""
_EXTENSION_POINTER_TEMPLATE = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/"'
    b' xmpNote:HasExtendedXMP="%s"/></rdf:RDF></x:xmpmeta>'
)

# How the namespace URIs of raw converters' develop settings start.
_DEVELOP_NAMESPACES = (
    "http://ns.adobe.com/camera-raw-",  # settings, saved settings, defaults and lens profiles
    "http://darktable.sf.net/",
)
_KEPT_DEVELOP_PROPERTIES = {"colorlabels"}  # darktable's labels share its settings' namespace
# Properties that describe the input's pixels or file, by namespace.
_INPUT_FILE_PROPERTIES = {
    "http://ns.adobe.com/tiff/1.0/": {
        *("Orientation", "ImageWidth", "ImageLength", "BitsPerSample", "SamplesPerPixel"),
        *("Compression", "PhotometricInterpretation", "PlanarConfiguration", "NativeDigest"),
        *("YCbCrCoefficients", "YCbCrPositioning", "YCbCrSubSampling"),
    },
    "http://ns.adobe.com/exif/1.0/": {
        *("PixelXDimension", "PixelYDimension", "ColorSpace", "ComponentsConfiguration"),
        *("CompressedBitsPerPixel", "CFAPattern", "NativeDigest"),
    },
    "http://ns.adobe.com/photoshop/1.0/": {
        *("SidecarForExtension", "EmbeddedXMPDigest", "LegacyIPTCDigest"),
        *("ColorMode", "ICCProfile"),
    },
    "http://ns.adobe.com/xap/1.0/mm/": {"DocumentID", "InstanceID", "DerivedFrom", "History"},
    "http://purl.org/dc/elements/1.1/": {"format"},
    "http://ns.acdsee.com/iptc/1.0/": {"dpp", "rpp"},  # develop settings, beside its ratings
}


def strip_stale_properties(packet: bytes) -> bytes:
    """Return `packet` without the properties that refer to data that a result lacks."""
    element_pattern = rb"<(" + _STALE_PROPERTY_PATTERN + rb")\b[^>]*(?<!/)>.*?</\1>"
    attribute_pattern = rb"\s" + _STALE_PROPERTY_PATTERN + b"=" + _ATTRIBUTE_VALUE_PATTERN
    packet = re.sub(element_pattern, b"", packet, flags=re.DOTALL)
    return re.sub(attribute_pattern, b"", packet)


def _is_input_property(node: minidom.Element | minidom.Attr) -> bool:
    namespace = node.namespaceURI or ""
    if namespace.startswith(_DEVELOP_NAMESPACES):
        return node.localName not in _KEPT_DEVELOP_PROPERTIES
    return node.localName in _INPUT_FILE_PROPERTIES.get(namespace, ())


def _remove_input_properties(element: minidom.Element) -> None:
    """Remove from the tree under `element` the properties that `_is_input_property` selects."""
    for attribute in list(element.attributes.values()):
        if _is_input_property(attribute):
            element.removeAttribute(attribute.name)
    for child in list(element.childNodes):
        if not isinstance(child, minidom.Element):
            continue
        if _is_input_property(child):
            element.removeChild(child)
        else:
            _remove_input_properties(child)


def clean_xmp_sidecar(data: bytes) -> bytes:
    """Return the XMP document `data` in UTF-8, without what applies only to the input file.

    Develop settings are removed, since a raw converter would apply them to the result again. So
    are the input's orientation, size, encoding and document IDs. Everything else is kept, such as
    the rating, label, keywords, description and location.

    Raises `MediaError` if `data` is not well-formed XML.
    """
    try:
        is_utf_16 = b"\0" in data[:4]
        document = minidom.parseString(data if is_utf_16 else data.rstrip(b"\0"))
        if document.doctype is not None or document.documentElement is None:
            raise MediaError("the XMP has a document type declaration, which XMP forbids")
        _remove_input_properties(document.documentElement)
        text = "\n".join(node.toxml() for node in document.childNodes)
    except (ExpatError, LookupError, ValueError, RecursionError) as error:
        raise MediaError(f"the XMP is not valid XML: {error}") from error
    return strip_stale_properties(text.encode()) + b"\n"


def reset_orientation(packet: bytes) -> bytes:
    """Return `packet` with any `tiff:Orientation` set to 1."""
    return re.sub(rb"""(tiff:Orientation(?:=["']|>))[2-8]""", rb"\g<1>1", packet)


def list_notes(packet: bytes) -> list[str]:
    """Return a note for each kind of embedded data that `packet` declares."""
    return [note for note, pattern in _EMBEDDED_DATA_PATTERNS.items() if re.search(pattern, packet)]


def find_packet(data: bytes) -> bytes | None:
    """Return the first XMP packet in the file `data`, whatever its format, or None."""
    start = data.find(b"<x:xmpmeta")
    end = data.find(XMPMETA_END_TAG, start) if start >= 0 else -1
    return data[start : end + len(XMPMETA_END_TAG)] if end >= 0 else None


def join_segments(standard: bytes, extensions: list[bytes]) -> bytes:
    """Merge a JPEG's standard and extended XMP into one packet.

    Args:
        standard: The standard packet, without `STANDARD_PREFIX`.
        extensions: Segment bodies in any order, without `EXTENSION_PREFIX`. Each is an MD5 digest
            (32 bytes), the total length (4), an offset (4) and a payload. A segment whose digest
            is not in `standard` is ignored.
    """
    matching = [segment for segment in extensions if segment[:32] in standard]
    matching.sort(key=lambda segment: segment[36:])
    extended_packet = b"".join(segment[40:] for segment in matching)
    rdf_element = re.search(rb"<rdf:RDF([^>]*)>(.*)" + RDF_END_TAG, extended_packet, re.DOTALL)
    if not rdf_element:
        return standard
    rdf_attributes, descriptions = rdf_element.groups()

    # The extension's rdf:RDF element is discarded, so its namespaces move to each description.
    namespaces = re.findall(
        rb"\s(xmlns:(?!rdf=)[\w.-]+=)" + _ATTRIBUTE_VALUE_PATTERN, rdf_attributes
    )

    def add_namespaces(start_tag: re.Match[bytes]) -> bytes:
        missing = (b" " + name + uri for name, uri in namespaces if name not in start_tag[0])
        return start_tag[0] + b"".join(missing)

    descriptions = re.sub(rb"<rdf:Description[^>]*?(?=/?>)", add_namespaces, descriptions)
    return standard.replace(RDF_END_TAG, descriptions + RDF_END_TAG, 1)


def split_into_segments(packet: bytes) -> Iterator[bytes]:
    """Yield the bodies of the JPEG APP1 segments that store `packet`.

    A packet too large for one segment is stored entirely as extended XMP.
    """
    if len(packet) > MAX_SEGMENT_PAYLOAD_BYTES:
        # Removing the xpacket wrapper exposes the padding, which can then be stripped.
        packet = re.sub(rb"<\?xpacket.*?\?>", b"", packet).strip()
    if len(packet) <= MAX_SEGMENT_PAYLOAD_BYTES:
        yield STANDARD_PREFIX + packet
        return
    digest = hashlib.md5(packet, usedforsecurity=False).hexdigest().upper().encode()
    yield STANDARD_PREFIX + _EXTENSION_POINTER_TEMPLATE % digest
    for offset in range(0, len(packet), MAX_SEGMENT_PAYLOAD_BYTES):
        payload = packet[offset : offset + MAX_SEGMENT_PAYLOAD_BYTES]
        yield EXTENSION_PREFIX + digest + struct.pack(">II", len(packet), offset) + payload
