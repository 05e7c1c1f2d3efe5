"""Tiny language models with random weights, in the forms that Optimum exports."""

import json

import numpy as np
import onnx
import onnxruntime as ort
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.models import model

WORDS = ["<pad>", "</s>", "<unk>", *(f"w{n}" for n in range(93))]
VOCABULARY, WIDTH = len(WORDS), 64


def tokenizer():
    found = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    found.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return found


def sequences(count=16, length=24, seed=0):
    return np.random.default_rng(seed).integers(3, VOCABULARY, (count, length))


def sentences(count=16, length=12, seed=0):
    return [" ".join(WORDS[n] for n in row) for row in sequences(count, length, seed)]


def weights_for(blocks, tied):
    random = np.random.default_rng(0)

    def matrix(inputs, outputs):
        return random.standard_normal((inputs, outputs)) / np.sqrt(inputs)

    table = random.standard_normal((VOCABULARY, WIDTH)) / 4
    weights = {
        "table": table,
        "head": table.T.copy() if tied else 2 * matrix(WIDTH, VOCABULARY),
        "places": random.standard_normal((256, WIDTH)) / 8,
        "gain": np.ones(WIDTH),
        "scale": np.array(WIDTH**-0.5),
        "never": np.array(-1e9),
        "one": np.array(1),
        "second": np.array([1]),
        "third": np.array([2]),
        "last": np.array([-1]),
        "far": np.array([2**31]),
    }
    for n in range(blocks):
        weights |= {f"{name}{n}w": matrix(WIDTH, WIDTH) for name in ("q", "k", "v")}
        weights |= {f"up{n}w": matrix(WIDTH, 2 * WIDTH), f"down{n}w": matrix(2 * WIDTH, WIDTH)}
    return weights


def _body(blocks, p="", cached=True, masked=True, source=False):
    """Return the nodes, whose results are `logits`, `k0`, `v0` and so on, after the prefix `p`."""
    lines = [
        "$rows = Gather (table, input_ids)",
        "$n = Shape <start=1> (input_ids)",
        "$minus = Neg ($n)",
    ]
    if masked:
        lines += ["$seen = Identity (attention_mask)", "$at = Identity (position_ids)"]
    else:
        past = "Shape <start=2, end=3> (past0k)" if cached else "Sub ($n, $n)"
        lines += [
            f"$before = {past}  $total = Add ($before, $n)",
            "$size = Concat <axis=0> (second, $total)  $seen = Expand (one, $size)",
            "$counts = CumSum <exclusive=1> ($seen, one)",
            "$at = Slice ($counts, $minus, far, second)",
        ]
    lines += [
        "$placed = Gather (places, $at)  $h0 = Add ($rows, $placed)",
        "$ones = Max ($seen, one)  $order = CumSum ($ones, one)",
        "$own = Slice ($order, $minus, far, second)  $asking = Unsqueeze ($own, last)",
        "$asked = Unsqueeze ($order, second)  $earlier = LessOrEqual ($asked, $asking)",
        "$real = Cast <to=9> ($seen)  $reals = Unsqueeze ($real, second)",
        "$visible = And ($earlier, $reals)  $visibles = Unsqueeze ($visible, second)",
    ]
    for n in range(blocks):
        grown = "Concat <axis=2> (past#{0}, ${0}u#)" if cached else "Identity (${0}u#)"
        block = [
            "$x# = LayerNormalization ($h#, gain)",
            *(f"${t}p# = MatMul ($x#, {t}#w)  ${t}u# = Unsqueeze (${t}p#, second)" for t in "qkv"),
            *(f"${t}# = {grown.format(t)}" for t in "kv"),
            "$kt# = Transpose <perm=[0,1,3,2]> ($k#)  $s# = MatMul ($qu#, $kt#)",
            "$ss# = Mul ($s#, scale)  $sm# = Where ($visibles, $ss#, never)  $a# = Softmax ($sm#)",
            "$mixed# = MatMul ($a#, $v#)  $o# = Squeeze ($mixed#, second)  $r# = Add ($h#, $o#)",
        ]
        if source:
            block += [
                "$et# = Transpose <perm=[0,2,1]> (encoder_hidden_states)  $c# = MatMul ($x#, $et#)",
                "$cs# = Mul ($c#, scale)  $ca# = Softmax ($cs#)",
                "$read# = MatMul ($ca#, encoder_hidden_states)  $rr# = Add ($r#, $read#)",
            ]
        block += [
            f"$y# = LayerNormalization (${'rr' if source else 'r'}#, gain)",
            "$up# = MatMul ($y#, up#w)  $g# = Tanh ($up#)  $down# = MatMul ($g#, down#w)",
            f"$h{n + 1} = Add (${'rr' if source else 'r'}#, $down#)",
        ]
        lines += [line.replace("#", str(n)) for line in block]
    lines += [f"$final = LayerNormalization ($h{blocks}, gain)  $logits = MatMul ($final, head)"]
    return "\n".join(lines).replace("$", p)


def decoder(blocks=2, *, cache=True, merged=False, tied=True, source=False, **weights):
    """Return a decoder. With `source`, it reads an encoder, and takes no mask or positions."""
    slots = [(n, t) for n in range(blocks) for t in "kv"] * cache
    inputs = ["int64[batch,tokens] input_ids"]
    if source:
        inputs += [f"float[batch,source,{WIDTH}] encoder_hidden_states"]
    else:
        inputs += ["int64[batch,total] attention_mask", "int64[batch,tokens] position_ids"]
    inputs += [f"float[batch,1,past,{WIDTH}] past{n}{t}" for n, t in slots]
    results = ["logits", *(f"{t}{n}" for n, t in slots)]
    types = [f"float[batch,tokens,{VOCABULARY}]", *[f"float[batch,1,total,{WIDTH}]"] * len(slots)]

    def scope(p, cached):
        outputs = ", ".join(f"{kind} {p}{name}" for kind, name in zip(types, results, strict=True))
        return f"({outputs}) {{ {_body(blocks, p, cached, not source, source)} }}"

    body = scope("", cache)
    if merged:
        inputs += ["bool[1] use_cache_branch"]
        then, other = scope("c_", True), scope("p_", False)
        branches = f"then_branch = a () => {then}, else_branch = b () => {other}"
        choice = f"If (use_cache_branch) <{branches}>"
        body = f"{body.partition('{')[0]} {{ {', '.join(results)} = {choice} }}"
    proto = model(f"({', '.join(inputs)}) => {body}", **weights_for(blocks, tied) | weights)
    names = {f"past{n}{t}": f"past_key_values.{n}.{t}" for n, t in slots}
    _rename(proto.graph, names | {f"{t}{n}": f"present.{n}.{t}" for n, t in slots})
    return proto


def _rename(graph, new):
    for value in (*graph.input, *graph.output):
        value.name = new.get(value.name, value.name)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new.get(name, name) for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, new)


def encoder():
    return model(
        f"""(int64[batch,source] input_ids, int64[batch,source] attention_mask)
            => (float[batch,source,{WIDTH}] last_hidden_state) {{
            rows = Gather (table, input_ids)  up = MatMul (rows, w)  g = Tanh (up)
            down = MatMul (g, v)  states = LayerNormalization (down, gain)
            real = Cast <to=1> (attention_mask)  reals = Unsqueeze (real, last)
            last_hidden_state = Mul (states, reals) }}""",
        table=weights_for(0, True)["table"],
        w=(WIDTH, 2 * WIDTH),
        v=(2 * WIDTH, WIDTH),
        gain=np.full(WIDTH, 2.0),
        last=np.array([-1]),
    )


def exported(folder, *, translating=False, **options):
    """Write a folder as Optimum does, with one decoder or with an encoder too."""
    folder.mkdir(exist_ok=True)
    settings = {"eos_token_id": 1}
    if translating:
        merged = options.get("cache", True)
        name = "decoder_model_merged.onnx" if merged else "decoder_model.onnx"
        onnx.save(encoder(), folder / "encoder_model.onnx")
        onnx.save(decoder(**{"tied": False} | options, merged=merged, source=True), folder / name)
        settings["decoder_start_token_id"] = 0
    else:
        onnx.save(decoder(**options), folder / "model.onnx")
    (folder / "config.json").write_text(json.dumps(settings))
    tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def reader(proto):
    """Return what gives a sequence's logits in one call, without the product."""
    session = ort.InferenceSession(proto.SerializeToString())

    def logits(ids, **more):
        ids = np.array([ids])
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(ids.size)[None],
            "use_cache_branch": np.array([False]),
        } | more
        empty = np.zeros((1, 1, 0, WIDTH), np.float32)
        return session.run(None, {v.name: known.get(v.name, empty) for v in session.get_inputs()})[
            0
        ][0]

    return logits
