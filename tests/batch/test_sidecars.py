"""Sidecar files are copied beside the result of the input that they belong to."""

from pathlib import Path

import pytest
from helpers.batch import read_results
from helpers.images import make_underwater_image, save_image
from helpers.videos import make_video

XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" '
    'xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" crs:Exposure2012="+1.5"/>'
    "</rdf:RDF></x:xmpmeta>"
)


def write_sidecars(*names):
    """Write each file to in/, with its name as its contents."""
    for name in names:
        Path("in", name).write_text(name)


def read_copied_sidecars():
    return {name: data.decode() for name, data in read_results().items() if len(data) < 30}


@pytest.mark.slow
def test_world_projection_and_subtitle_files_are_copied(run_uie):
    save_image(Path("in/map.tif"))
    make_video("in/day.one.mp4", [make_underwater_image()] * 2)
    write_sidecars("map.tfw", "map.prj", "day.one.srt", "day.one.en.ass", "other.srt")
    assert "videos: 1 .srt." in run_uie("enhance", "in", "--format", "png").stderr
    assert read_copied_sidecars() == {
        "map.pgw": "map.tfw",
        "map.prj": "map.prj",
        "day.one.srt": "day.one.srt",
        "day.one.en.ass": "day.one.en.ass",
    }


@pytest.mark.slow
def test_changed_sidecar_is_copied_again_unless_its_copy_was_edited(run_uie):
    save_image(Path("in/map.tif"))
    write_sidecars("map.tfw", "map.prj")
    run_uie("enhance", "in", "--format", "png")
    for directory in "in", "enhanced":
        Path(directory, "map.prj").write_text(f"changed in {directory}")
    Path("in/map.tfw").write_text("moved")
    assert "map.prj was not copied" in run_uie("enhance", "in", "--format", "png").stderr
    assert read_copied_sidecars() == {"map.pgw": "moved", "map.prj": "changed in enhanced"}


@pytest.mark.slow
def test_each_image_gets_only_its_own_world_file(run_enhance):
    for seed, name in enumerate(["m.jpg", "m.tif", "m.webp"]):
        save_image(Path("in", name), make_underwater_image(seed))
    write_sidecars("m.jgw", "m.tfw")
    records = run_enhance("in", "--format", "png")
    jpeg_stem, tiff_stem = (
        Path(records[f"in/m.{suffix}"]["outputs"]["result"]).stem for suffix in ("jpg", "tif")
    )
    assert read_copied_sidecars() == {f"{jpeg_stem}.pgw": "m.jgw", f"{tiff_stem}.pgw": "m.tfw"}


@pytest.mark.slow
def test_format_specific_world_file_takes_precedence_over_wld(run_enhance):
    save_image(Path("in/m.webp"))
    write_sidecars("m.wld", "m.wpw")
    run_enhance("in", "--format", "png")
    assert read_copied_sidecars() == {"m.pgw": "m.wpw"}


@pytest.mark.slow
def test_sidecar_of_another_result_is_kept(run_enhance):
    save_image(Path("in/m.jpg"))
    write_sidecars("m.prj")
    run_enhance("in")
    save_image(Path("other/m.tif"))
    Path("other/m.prj").write_text("other")
    assert "belongs to another result" in run_enhance("other")["other/m.tif"]["notes"][0]
    assert read_copied_sidecars() == {"m.prj": "m.prj"}


@pytest.mark.slow
def test_replaced_result_does_not_keep_sidecars_of_previous_input(run_enhance):
    save_image(Path("in/a.png"))
    save_image(Path("in/b.png"), make_underwater_image(1))
    write_sidecars("a.pgw", "a.prj", "b.prj")
    run_enhance("in/a.png", "-o", "enhanced/map.png")
    run_enhance("in/b.png", "-o", "enhanced/map.png", "--overwrite")
    assert read_copied_sidecars() == {"map.prj": "b.prj"}


@pytest.mark.parametrize(
    ("name", "expected_name"), [("a.xmp", "a.xmp"), ("a.tif.XMP", "a.png.XMP")]
)
@pytest.mark.slow
def test_xmp_sidecar_is_copied_without_develop_settings(run_enhance, name, expected_name):
    save_image(Path("in/a.tif"))
    for sidecar_name in name, "a.jpg.xmp":
        Path("in", sidecar_name).write_text(XMP)
    run_enhance("in", "--format", "png")
    assert set(read_results()) == {"a.png", expected_name}
    assert b'Rating="4"' in read_results()[expected_name]
    assert b"Exposure2012" not in read_results()[expected_name]


@pytest.mark.slow
def test_edited_xmp_copy_is_kept_without_note(run_enhance):
    save_image(Path("in/a.png"))
    Path("in/a.xmp").write_text(XMP)
    run_enhance("in")
    Path("enhanced/a.xmp").write_text("rated again")
    assert run_enhance("in")["in/a.png"]["notes"] == []
    assert read_copied_sidecars() == {"a.xmp": "rated again"}


@pytest.mark.parametrize("result_name", ["a.png", "b.png"])
@pytest.mark.slow
def test_xmp_sidecar_among_inputs_is_never_overwritten(run_enhance, result_name):
    save_image(Path("in/a.tif"))
    for name in "a.xmp", "b.xmp":
        Path("in", name).write_text(XMP)
    run_enhance("in/a.tif", "-o", f"in/{result_name}", "--overwrite")
    assert Path("in/a.xmp").read_text() == Path("in/b.xmp").read_text() == XMP


@pytest.mark.slow
def test_invalid_xmp_sidecar_gives_note(run_enhance):
    save_image(Path("in/a.png"))
    write_sidecars("a.xmp")
    assert "a.xmp was not copied" in run_enhance("in")["in/a.png"]["notes"][0]
    assert list(read_results()) == ["a.png"]
