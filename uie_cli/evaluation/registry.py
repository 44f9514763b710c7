"""The list of metrics: the stored key of each, and how tables present it."""

from typing import NamedTuple


class Metric(NamedTuple):
    """One metric. `key` is its name in `--json` and `--csv`."""

    key: str
    label: str  # indented for a component of the preceding metric
    variant: str
    typical_range: str
    decimals: int | None = None  # in comparison tables, which omit the metric if this is None
    higher_is_better: bool = True


METRICS = {
    metric.key: metric
    for metric in (
        Metric("psnr", "PSNR", "dB, over RGB", "15 to 35", decimals=2),
        Metric("ssim", "SSIM", "Gaussian 11/1.5, RGB", "0.7 to 0.95", decimals=3),
        Metric(
            "mse",
            "MSE",
            "on 0 to 255; lower is better",
            "20 to 2000",
            decimals=0,
            higher_is_better=False,
        ),
        Metric("pcqi", "PCQI", "on luma; 1 when equal", "0.6 to 1.1", decimals=3),
        Metric("uiqm", "UIQM", "as in published tables", "2.5 to 3.3", decimals=3),
        Metric("uicm", "  UICM", "colourfulness", "0 to 8"),
        Metric("uism", "  UISM", "sharpness", "4 to 8"),
        Metric("uiconm", "  UIConM", "contrast", "0.1 to 0.35"),
        Metric("uiqm_panetta", "UIQM (Panetta)", "as defined: PLIP contrast", "1.5 to 3.5"),
        Metric("uciqe", "UCIQE", "as in published tables", "0.45 to 0.6", decimals=3),
        Metric("uciqe_yang", "UCIQE (Yang)", "as defined: CIELab / 100", "0.2 to 0.45"),
    )
}
COMPARED_METRICS = {key: metric for key, metric in METRICS.items() if metric.decimals is not None}
