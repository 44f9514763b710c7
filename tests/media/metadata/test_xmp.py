"""XMP editing, and extended XMP in JPEG."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers.images import save_image
from hypothesis import given
from hypothesis import strategies as st
from media.image_files import SCENE, encode_with_pillow, make_xmp, pack_box, seeded

from uie_cli.errors import MediaError
from uie_cli.media.codecs import encode_image
from uie_cli.media.image import DecodedImage
from uie_cli.media.metadata import xmp

MAX_JPEG_SEGMENT_BYTES = 65533
SOURCE_ATTRIBUTE = "{http://purl.org/dc/elements/1.1/}source"


def make_packet_of_size(size, text):
    """Return a packet of exactly `size` bytes, and its dc:source value, which repeats `text`."""
    value_size = size - len(make_xmp('dc:source=""'))
    repeat_count, remainder = divmod(value_size, len(text.encode()))
    value = text * repeat_count + "x" * remainder
    return make_xmp(f'dc:source="{value}"'), value


def read_source_values(packet):
    elements = ElementTree.fromstring(packet).iter()
    return [element.get(SOURCE_ATTRIBUTE) for element in elements if element.get(SOURCE_ATTRIBUTE)]


def split_packet(packet):
    standard, *extensions = xmp.split_into_segments(packet)
    assert max(map(len, (standard, *extensions))) <= MAX_JPEG_SEGMENT_BYTES
    return (
        standard.removeprefix(xmp.STANDARD_PREFIX),
        [segment.removeprefix(xmp.EXTENSION_PREFIX) for segment in extensions],
    )


@pytest.mark.slow
@seeded
@given(
    size=st.integers(300, 300_000) | st.sampled_from([65_000, 65_001, 130_000, 130_001]),
    text=st.text("abc019é珊🐟\\", min_size=1, max_size=7),
    rng=st.randoms(),
)
def test_join_segments_inverts_split_in_any_order(size, text, rng):
    packet, value = make_packet_of_size(size, text)
    standard, extensions = split_packet(packet)
    _, unrelated_extensions = split_packet(make_packet_of_size(70_000, "unrelated")[0])
    extensions += unrelated_extensions
    rng.shuffle(extensions)
    assert read_source_values(xmp.join_segments(standard, extensions)) == [value]


@seeded
@given(padding_size=st.integers(65_000, 200_000))
def test_split_into_segments_removes_padding_before_extending(padding_size):
    packet = make_xmp('dc:source="reef"')
    padded = b'<?xpacket begin=""?>' + packet + b" " * padding_size + b'<?xpacket end="w"?>'
    assert split_packet(padded) == (packet, [])


def test_strip_stale_properties_keeps_other_properties():
    packet = (
        b'<a hdrgm:Version="1" dc:x="y"><Container:Directory><b/></Container:Directory><c/></a>'
    )
    assert xmp.strip_stale_properties(packet) == b'<a dc:x="y"><c/></a>'


@pytest.mark.slow
def test_enhance_writes_extended_xmp_that_exiftool_reads(run_enhance, run_external_tool):
    text = "0123456789" * 20000
    image = DecodedImage(SCENE, xmp=make_xmp(f'dc:source="{text}"'))
    Path("a.png").write_bytes(encode_image(image, "png", 100))
    run_enhance("a.png", "--format", "jpg", "-o", "first")
    run_enhance("first/a.jpg", "--format", "tif", "-o", "second")
    for path in "first/a.jpg", "second/a.tif":
        assert run_external_tool("exiftool", "-b", "-XMP:Source", path) == text.encode()


@pytest.mark.slow
def test_enhance_reads_extended_xmp_that_exiftool_wrote(run_enhance, run_external_tool):
    path = save_image(Path("a.jpg"))
    run_external_tool("exiftool", f"-XMP:Source={'x' * 70000}", "-XMP:Title=Reef", path)
    run_enhance(path, "--format", "png")
    values = run_external_tool("exiftool", "-b", "-XMP:Title", "-XMP:Source", "enhanced/a.png")
    assert values == b"Reef" + b"x" * 70000


@pytest.mark.slow
def test_enhance_notes_dropped_motion_photo_video(run_enhance):
    packet = make_xmp(
        'xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" GCamera:MotionPhoto="1"'
    )
    Path("a.jpg").write_bytes(encode_with_pillow("JPEG", xmp=packet) + pack_box(b"ftyp", b"mp42"))
    assert run_enhance("a.jpg")["a.jpg"]["notes"] == ["the embedded video is not kept"]


SIDECAR_NAMESPACES = (
    'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/" '
    'xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" xmlns:dt="http://darktable.sf.net/" '
    'xmlns:develop="http://ns.adobe.com/camera-raw-settings/1.0/" '
)
KEPT_ATTRIBUTES = 'xmp:Rating="4" xmp:Label="Red" tiff:Make="Maker" photoshop:City="Dahab"'
KEPT_ELEMENTS = (
    "<dc:subject><rdf:Bag><rdf:li>raie léopard &amp; rémora</rdf:li></rdf:Bag></dc:subject>"
    '<dc:description><rdf:Alt><rdf:li xml:lang="en">tiff:Orientation="6"</rdf:li></rdf:Alt>'
    "</dc:description><dt:colorlabels><rdf:Seq><rdf:li>2</rdf:li></rdf:Seq></dt:colorlabels>"
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_clean_xmp_sidecar_removes_only_develop_settings_and_file_properties(encoding):
    stale_attributes = (
        ' develop:Temperature="50000" tiff:Orientation="6" photoshop:SidecarForExtension="ORF"'
        ' dc:format="image/x-olympus-raw" dt:history_end="3"'
    )
    stale_elements = (
        '<develop:Look><rdf:Description develop:Name="Vivid"/></develop:Look>'
        "<dt:history><rdf:Seq/></dt:history><tiff:ImageWidth>4000</tiff:ImageWidth>"
    )
    sidecar = make_xmp(
        SIDECAR_NAMESPACES + KEPT_ATTRIBUTES + stale_attributes, stale_elements + KEPT_ELEMENTS
    )

    cleaned = xmp.clean_xmp_sidecar(sidecar.decode().encode(encoding))

    expected = make_xmp(SIDECAR_NAMESPACES + KEPT_ATTRIBUTES, KEPT_ELEMENTS)
    assert ElementTree.canonicalize(cleaned) == ElementTree.canonicalize(expected)
    assert xmp.clean_xmp_sidecar(cleaned) == cleaned


@pytest.mark.parametrize("data", [b"", make_xmp()[:-9], b'<!DOCTYPE a [<!ENTITY b "c">]><a/>'])
def test_clean_xmp_sidecar_rejects_invalid_xml(data):
    with pytest.raises(MediaError, match="XMP"):
        xmp.clean_xmp_sidecar(data)
