import os
import subprocess
import sys

import numpy as np
import open_clip
import pytest
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from aicl.encoders import devices
from aicl.encoders.backbone import Backbone
from aicl.encoders.cpu_kernels import CpuKernels
from aicl.encoders.encoder import Encoder
from aicl.encoders.int8_kernels import Int8Kernels
from aicl.encoders.loading import load_encoder
from aicl.encoders.presets import CLIP, INT8, PRESETS, EncoderSpec, offered, with_side
from aicl.errors import AiclError

DEFAULT = EncoderSpec.parse("clip-dino")
PHOTOS = [
    Image.fromarray(photo).crop((0, 0, side, side)) for photo in load_sample_images().images for side in (200, 420)
]
needs_gpu = pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")


def embedded(encoder):
    return encoder.embed([encoder.prepare(photo) for photo in PHOTOS])


def in_full_precision(backbones):
    with torch.inference_mode():
        pixels = torch.stack(
            [torch.from_numpy(np.array(p.resize((224, 224), Image.Resampling.BICUBIC))) for p in PHOTOS]
        )
        views = {name: view for backbone in backbones for name, view in backbone.views(pixels).items()}
    return {name: torch.nn.functional.normalize(view).numpy() for name, view in views.items()}


def lowest_cosine(these, those):
    assert these.keys() == those.keys()
    return min((these[name] * those[name]).sum(axis=1).min() for name in these)


@pytest.mark.parametrize(("dtype", "least"), [(None, 0.995), (torch.float32, 0.9999)])
def test_the_fast_path_agrees_with_full_precision_in_every_view(dtype, least):
    backbones = [Backbone(model) for model in DEFAULT.models]
    exact = in_full_precision(backbones)
    fast = embedded(Encoder(backbones, "cpu", dtype))
    assert len(fast) == 16
    assert lowest_cosine(fast, exact) > least
    assert fast[CLIP][0] @ fast[CLIP][1] > fast[CLIP][0] @ fast[CLIP][3]


@pytest.mark.parametrize("model", DEFAULT.models)
def test_our_kernels_compute_what_torchs_do(model):
    backbones = [Backbone(model)]
    with CpuKernels(torch.float32):
        ours = in_full_precision(backbones)
    assert lowest_cosine(ours, in_full_precision(backbones)) > 0.9999


def test_full_precision_is_left_to_torchs_kernels():
    cpu = torch.device("cpu")
    assert (CpuKernels.suit(cpu, torch.float32), CpuKernels.suit(cpu, torch.bfloat16)) == (False, True)


def test_a_small_batch_is_shared_among_the_cores(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    encoder, passes = load_encoder(EncoderSpec.parse("timm:resnet18.a1_in1k"), "cpu"), []
    encoder.backbones[0].register_forward_pre_hook(lambda _model, inputs: passes.append(len(inputs[0])))
    embedded(encoder)
    assert passes == [2, 2]


def test_clip_embeds_as_open_clip_does():
    model, _, transform = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
    with torch.inference_mode():
        stock = model.eval().encode_image(torch.stack([transform(photo) for photo in PHOTOS]), normalize=True).numpy()
    assert (embedded(load_encoder(EncoderSpec.parse("clip"), "cpu"))[CLIP] * stock).sum(axis=1).min() > 0.99


def test_a_convolutional_network_gives_its_one_view():
    views = embedded(load_encoder(EncoderSpec.parse("timm:resnet18.a1_in1k")))
    assert [view.shape for view in views.values()] == [(4, 512)]


def test_the_operators_list():
    assert list(offered([])) == list(PRESETS)
    assert offered(["mine=timm:a+timm:b", "clip"]) == {
        "mine": EncoderSpec(("timm:a", "timm:b")),
        "clip": EncoderSpec((CLIP,)),
    }
    with pytest.raises(AiclError, match="names no encoder"):
        offered(["resnet"])


@needs_gpu
def test_a_gpu_is_used_in_half_precision_and_agrees_with_the_cpu():
    backbones = [Backbone(model, pretrained=False) for model in DEFAULT.models]
    exact = in_full_precision(backbones)
    encoder = Encoder(backbones)
    assert (encoder.device.type != "cpu", encoder.dtype.itemsize) == (True, 2)
    assert lowest_cosine(embedded(encoder), exact) > 0.99


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_running_out_of_gpu_memory_shrinks_the_batch():
    encoder = Encoder([Backbone(DEFAULT.models[1], pretrained=False)])
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 200 * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        views = encoder.embed([encoder.prepare(PHOTOS[0])] * 128)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert encoder.batch_size < 128
    assert {len(view) for view in views.values()} == {128}


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
    ],
)
def test_a_batch_that_does_not_fit_is_halved_until_it_does(monkeypatch, error):
    # One pass for each batch, as on a GPU.
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    encoder = load_encoder(EncoderSpec.parse("timm:resnet18.a1_in1k"), "cpu")
    [whole] = embedded(encoder).values()

    def fit_one(_model, inputs):
        if len(inputs[0]) > 1:
            raise error

    encoder.backbones[0].register_forward_pre_hook(fit_one)
    [singly] = embedded(encoder).values()
    assert (encoder.batch_size, np.allclose(singly, whole, atol=0.01)) == (1, True)


def test_the_presets_name_published_weights():
    published = {f"open_clip:{name}/{weights}" for name, weights in open_clip.list_pretrained()}
    published |= {f"timm:{name}" for name in timm.list_pretrained()}
    assert {with_side(model)[0] for spec in offered([]).values() for model in spec.models} <= published


def test_siglip_which_has_no_class_token_gives_views_at_every_depth():
    views = embedded(Encoder([Backbone(PRESETS["siglip2"], pretrained=False)]))
    assert [view.shape for view in views.values()] == [(4, 768)] * 8


def test_a_model_from_a_folder(tmp_path):
    timm.models.save_for_hf(timm.create_model("resnet18.a1_in1k", pretrained=True), tmp_path, safe_serialization=True)
    [from_folder], [from_hub] = (
        embedded(load_encoder(EncoderSpec.parse(name))).values()
        for name in (f"timm:local-dir:{tmp_path}", "timm:resnet18.a1_in1k")
    )
    assert np.array_equal(from_folder, from_hub)


def test_a_card_that_cannot_compute_is_named_and_the_processor_is_used(monkeypatch, tmp_path, request):
    def too_old(_name):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging")

    monkeypatch.setattr(devices, "NVIDIA_DRIVER", tmp_path)
    monkeypatch.setattr(devices, "_tried", too_old)
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: torch.device("cuda"))
    devices.gpu_trouble.cache_clear()
    request.addfinalizer(devices.gpu_trouble.cache_clear)
    assert devices.choose_device().type == "cpu"
    assert "on the device), so the processor is" in devices.gpu_trouble()
    assert "CUDA 13.2. Update the driver" in devices.gpu_trouble()


@pytest.mark.parametrize("model", DEFAULT.models)
def test_a_model_runs_on_smaller_pictures_and_sees_much_the_same(model):
    usual, small = (Encoder([Backbone(name)], "cpu") for name in (model, f"{model}~168"))
    similarities = embedded(small)[f"{model}~168"] @ embedded(usual)[model].T
    assert small.side == 168
    assert (similarities.argmax(axis=1) // 2).tolist() == [0, 0, 1, 1]


def test_a_model_loads_where_the_hub_is_given_years_to_answer():
    script = "from aicl.encoders.backbone import Backbone; Backbone('timm:resnet18.a1_in1k')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"HF_HUB_ETAG_TIMEOUT": "1500000000"}, check=True)


def test_fast_stays_close_to_full_precision_whatever_else_is_in_the_batch():
    [model] = EncoderSpec.parse("fast").models
    encoder, exact = (Encoder([Backbone(name)], "cpu", torch.float32) for name in (model, model.removesuffix(INT8)))
    rounded, alone = embedded(encoder), encoder.embed([encoder.prepare(PHOTOS[0])])
    cosine = lowest_cosine(dict(enumerate(rounded.values())), dict(enumerate(embedded(exact).values())))
    assert cosine > 0.96
    assert (cosine < 0.9999) == Int8Kernels.suit(encoder.device, encoder.dtype)
    assert lowest_cosine(alone, {name: view[:1] for name, view in rounded.items()}) > 0.99
