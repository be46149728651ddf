from dataclasses import replace

import numpy as np
import pytest

import octsdk
from octexport.simulator import simulate_volume


def flags_of(segmenter, scan):
    quality = segmenter.segment(scan).quality
    return quality.verdict, {flag.name: flag.bscans for flag in quality.flags}


def test_a_clean_volume_passes(result):
    assert (result.quality.verdict, result.quality.flags) == ("pass", ())


@pytest.mark.parametrize("pixels", [np.zeros((3, 200, 300), "u1"), np.random.default_rng(0).random((3, 200, 300))])
def test_blank_and_noise_fail_and_have_no_measurements(segmenter, pixels):
    result = segmenter.segment(octsdk.Scan(pixels, octsdk.Spacing(11, 4, 100)))
    assert (result.quality.verdict, result.measurements) == ("fail", None)
    assert [(flag.name, flag.oscar_ib) for flag in result.quality.flags] == [("not_retina", "A")]


@pytest.mark.parametrize(
    ("flag", "spoil"),
    [
        ("blink", lambda bscan: bscan[:8].repeat(32, 0) // 2),
        ("weak_signal", lambda bscan: (bscan * 0.3 + np.random.default_rng(0).random(bscan.shape) * 70).astype("u1")),
        ("cut_off", lambda bscan: np.pad(bscan[int((bscan[:, 100] > 80).argmax()) + 6 :], ((0, 256), (0, 0)))[:256]),
        ("motion", lambda bscan: np.pad(bscan, ((60, 0), (0, 0)))[:256]),
    ],
)
def test_one_spoilt_bscan_is_flagged(segmenter, simulated, flag, spoil):
    pixels = simulated[0].pixels.copy()
    pixels[2] = spoil(pixels[2])
    verdict, flags = flags_of(segmenter, replace(simulated[0], pixels=pixels))
    assert verdict == "review" and 2 in flags[flag] and set(flags[flag]) <= {2, 3}


def test_the_devices_own_score_counts(segmenter, simulated):
    scan = replace(simulated[0], quality_db=np.array([30, 12, *[np.nan] * 7]))
    assert flags_of(segmenter, scan) == ("review", {"weak_signal": (1,)})


def test_a_wrong_eye_is_contradicted(segmenter, simulated):
    assert flags_of(segmenter, simulated[0].override(eye="OS")) == ("review", {"eye_contradicted": ()})


def test_an_off_centre_scan_is_flagged(segmenter):
    scan, _ = simulate_volume((21, 256, 384), seed=1, fovea_um=(0, 1300))
    assert flags_of(segmenter, scan) == ("review", {"off_centre": ()})


def test_a_scan_without_a_fovea_says_so(segmenter, simulated):
    scan = replace(simulated[0], pixels=simulated[0].pixels[[0] * 9])
    assert "fovea_not_found" in flags_of(segmenter, scan)[1]


def test_an_upside_down_volume_fails(segmenter, simulated):
    assert flags_of(segmenter, replace(simulated[0], pixels=simulated[0].pixels[:, ::-1]))[0] == "fail"
