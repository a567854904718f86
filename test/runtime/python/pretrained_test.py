# REQUIRES: torch, onnxscript, transformers
# RUN: %pytest %s
"""`from_pretrained` against transformers itself, on tiny checkpoints with random weights.

Generation runs on a card, if there is one.
"""

import json
import os

import commands
import numpy as np
import pytest
import tokenizers
import torch
import transformers as hf
from torch.testing import assert_close

import warpsmith

WORDS = ["<pad>", "<end>", *"abcdefghijklmnopqrstuvwxyz0123"]
TEXT = {"vocab_size": len(WORDS), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 1}
LAYER = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
LAYER |= {"num_hidden_layers": 1, "initializer_range": 0.3}
DEVICE = 0 if torch.cuda.is_available() else "sim"
PROMPTS = ["a b c d e", "f g"]
SMALL = {"batch": (1, 4), "seq": (1, 8)}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSMITH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/models"


def save(folder, kind, **settings):
    torch.manual_seed(0)
    network = kind(kind.config_class(**settings)).eval()
    network.save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>")
    tokenizer.pad_token, tokenizer.chat_template = "<pad>", "{{ messages[0].content }} z"
    tokenizer.save_pretrained(folder)
    return network


def assert_generates_alike(model, network, inputs, **options):
    options |= {"return_dict_in_generate": True, "output_logits": True}
    ours, theirs = (each.generate(**inputs, **options) for each in (model, network))
    assert ours["sequences"].cpu().equal(theirs["sequences"])
    assert_close(ours["logits"], theirs["logits"], atol=2e-4, rtol=1e-3, check_device=False)
    return ours


class Collector(list):
    put = list.append

    def end(self):
        self.append(None)


def test_a_decoder(tmp_path, monkeypatch):
    # The window is shorter than the texts.
    settings = {"num_key_value_heads": 1, "sliding_window": 6, "eos_token_id": None}
    network = save(tmp_path, hf.MistralForCausalLM, **TEXT | settings, **LAYER)
    model = warpsmith.from_pretrained(tmp_path, device=DEVICE, dims=SMALL | {"past": (0, 30)})
    inputs = model.tokenizer(PROMPTS, padding=True, return_tensors="pt")
    result = assert_generates_alike(model, network, inputs, max_new_tokens=4)
    assert result.past_key_values.layers[0].keys.stride(0) == 256 * 16

    texts = model.tokenizer.batch_decode(result.sequences[:, 5:], skip_special_tokens=True)
    streamed = Collector()
    assert model.generate(PROMPTS, max_new_tokens=4) == texts
    assert model.generate(PROMPTS[1], max_new_tokens=4, streamer=streamed) == texts[1]
    assert [int(token) for token in streamed[1:-1]] == result.sequences[1, 5:].tolist()
    end = int(result.sequences[0, 5])
    assert model.generate(PROMPTS[0], max_new_tokens=4, eos_token_id=end) == WORDS[end]
    chat = [{"role": "user", "content": "a b"}]
    assert model.generate(chat, max_new_tokens=2) == model.generate("a b z", max_new_tokens=2)

    def sample(seed, **options):
        torch.manual_seed(seed)
        return model.generate(PROMPTS, max_new_tokens=4, do_sample=True, **options)

    assert sample(0, top_k=1, temperature=9.0) == sample(0, top_p=0.001) == texts
    assert sample(0, temperature=9.0) == sample(0, temperature=9.0) != sample(1, temperature=9.0)
    assert {method for method, _ in model._sampler._bundles} == {"top-k", "top-p"}

    monkeypatch.setattr("warpsmith._pretrained.decoder._LEAST_CAPACITY", 1)
    assert_generates_alike(model, network, inputs, max_new_tokens=6)
    assert_generates_alike(model, network, inputs, max_new_tokens=3, num_beams=2)
    assert_generates_alike(model, network, inputs, max_new_tokens=2, guidance_scale=2)
    for prompts, options, message in [
        (["a", ""], {}, "a prompt is empty"),
        ([[3, 4]], {}, "pass tokens as a tensor"),
        ("a " * 9, {}, "compiled for 1..8"),
        ("a", {"output_hidden_states": True}, "compiled without 'output_hidden_states'"),
    ]:
        with pytest.raises(warpsmith.Error, match=message):
            model.generate(prompts, max_new_tokens=1, **options)


def test_an_encoder_decoder_of_text(tmp_path):
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    network = save(
        tmp_path, hf.T5ForConditionalGeneration, **TEXT, **sizes, decoder_start_token_id=0
    )
    dims = {"batch": (1, 4), "seq": 1, "past": (0, 8), "source": (1, 8)}
    model = warpsmith.from_pretrained(tmp_path, device=DEVICE, dims=dims)
    inputs = model.tokenizer(PROMPTS, padding=True, return_tensors="pt")
    assert_generates_alike(model, network, inputs, max_new_tokens=4)
    assert_generates_alike(model, network, inputs, max_new_tokens=3, num_beams=2)


def test_an_encoder_decoder_of_speech(tmp_path):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    sizes = {f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in sizes.items()}
    sizes |= {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 50, "init_std": 0.3}
    tokens = TEXT | {"decoder_start_token_id": 2, "begin_suppress_tokens": None}
    network = save(tmp_path, hf.WhisperForConditionalGeneration, **tokens, **sizes)
    extractor = hf.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    extractor.save_pretrained(tmp_path)
    dims = {"batch": 2, "seq": 1, "past": (0, 8)}
    model = warpsmith.from_pretrained(tmp_path, device=DEVICE, dims=dims)
    sounds = [np.sin(np.arange(length) * length) for length in (3000, 9000)]
    inputs = extractor(sounds, sampling_rate=16000, return_tensors="pt")
    result = assert_generates_alike(model, network, inputs, max_new_tokens=3)
    texts = model.tokenizer.batch_decode(result["sequences"][:, 1:], skip_special_tokens=True)
    assert model.generate(sounds, max_new_tokens=3) == texts


def test_an_encoder_and_its_cached_bundle(tmp_path, cache, monkeypatch):
    folder, ids = tmp_path / "bert", torch.tensor([[3, 4, 5], [6, 7, 0]])
    network = save(folder, hf.BertModel, **TEXT, **LAYER)
    model = warpsmith.from_pretrained(folder, device="sim", dims=SMALL)
    masked = {"attention_mask": ids != 0, "token_type_ids": ids % 2}
    assert_close(dict(model(ids, **masked)), dict(network(ids, **masked)))
    with pytest.raises(warpsmith.FaultError, match="99"):
        model(input_ids=[[99]])
    with pytest.raises(warpsmith.Error, match="compiled without 'position_ids'"):
        model(ids, position_ids=ids)

    with monkeypatch.context() as setting:
        setting.delattr("warpsmith._pretrained.store.Parts")
        model = warpsmith.from_pretrained(folder, device="sim", dims=SMALL)
    assert_close(model(ids)[0], network(ids)[0])

    network.pooler.dense.bias.data += 1
    network.save_pretrained(folder)
    model = warpsmith.from_pretrained(folder, device="sim", dims=SMALL)
    assert_close(model(ids).pooler_output, network(ids).pooler_output)
    (bundle,) = cache.glob("*/*.ws")
    assert bundle.parent.stat().st_mode & 0o077 == 0


def test_the_command_line_takes_a_folder(tmp_path):
    folder, sizes = tmp_path / "resnet", {"embedding_size": 8, "hidden_sizes": [8], "depths": [1]}
    network = save(folder, hf.ResNetForImageClassification, **sizes, layer_type="basic")
    (folder / "preprocessor_config.json").write_text('{"size": {"height": 16, "width": 24}}')
    command = "compile", folder, "--target", "sm_86", "-o", tmp_path / "resnet.ws"
    commands.warpsmith(*command, "--dim", "batch=2")
    image = torch.randn(2, 3, 16, 24)
    logits = warpsmith.load(tmp_path / "resnet.ws", "sim")({"pixel_values": image})["logits"]
    assert_close(logits, network(image).logits)
    assert "there is no dimension 'n'" in commands.warpsmith(*command, "--dim", "n=2", status=1)


@pytest.mark.parametrize("model_type", ["bert", "own"])
def test_a_repository_runs_no_code_unless_asked(tmp_path, model_type):
    marker = tmp_path / "ran"
    (tmp_path / "own.py").write_text(f"open({os.fspath(marker)!r}, 'w')")
    classes = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    config = {"model_type": model_type, "architectures": ["OwnModel"], "auto_map": classes}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(warpsmith.Error, match="trust_remote_code"):
        warpsmith.from_pretrained(tmp_path, device="sim")
    assert not marker.exists()
