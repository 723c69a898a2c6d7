# %% [markdown]
# # 15 · Real models, in your code
#
# Your models were tiny, and trained for a minute. The ones that people talk to were trained on thousands of times
# as much text as you will ever read. **Is there anything inside them that you have not built?**
#
# There is a strict way to find out: put their weights into your code, and see whether the same numbers come out.
# In this lesson you will
#
# - load OpenAI's GPT-2 (2019) into your `MiniGPT`, let it write, and look at its embeddings and its heads;
# - learn how to find the first layer at which two models differ;
# - build SmolLM2 (2024) from the parts of lesson 14, and chat with it.
#
# You need your `MiniGPT` from lesson 12, and your parts from lesson 14.
#
# It takes two sittings of about 45 minutes, one for each model. The exercises need no download. The experiments
# with the real weights do, and nothing is downloaded until you say so.

# %%
import copy
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import (
    MiniGPT,
    RMSNorm,
    SwiGLU,
    TokenEmbedding,
    apply_rope,
    causal_mask,
    cosine_similarity,
    generate,
    grouped_query_attention,
    merge_heads,
    next_token_probs,
    split_heads,
)
from grader.lessons import checkpoints, diagrams, layer_trace, model_files, plots
from grader.lessons.model_files import GPT2, SMOLLM2, at_hand

device = get_device()

# %% tags=["figure"]
diagrams.model_map(
    "embedding", "positions", "block", "head", "softmax", "sampling", title="Every lit part will be your own code"
)

# %% [markdown]
# ## 1. What you get when you download a model
#
# A **pretrained** model is one that somebody else has trained. It comes as three things, and none is a program:
#
# - the **checkpoint**: a dictionary from names to tensors. Unlike that of lesson 12, it holds only the weights, since
#   nobody is going to resume the run;
# - the **configuration**: a few settings, such as the number of heads;
# - the **tokenizer**: the byte-pair merges of lesson 01, which turn text into the ids that the model was trained on.
#
# The code is up to whoever runs it. Most people use the library `transformers`. You will use your own.
#
# Here is what GPT-2's checkpoint holds. It has 12 blocks, `h.0` to `h.11`, and we list only the first.

# %%
for name, shape in GPT2.shapes.items():
    if not name.startswith("h.") or name.startswith("h.0."):
        print(f"{name:<24} {shape}")

# %% [markdown]
# **By hand.** Read off the size of the vocabulary, the width $D$, the FFN's hidden width and the longest input. Can
# you read off the number of heads?
#
# <details><summary>Answer</summary>
#
# 50,257 tokens, $D = 768$, a hidden width of 3,072, and 1,024 positions. The number of heads is in no shape: 12
# heads of width 64 have the same matrices as 6 of width 128. Nor does any tensor show the activation. That is why
# there is a configuration. GPT-2's says: 12 heads, and the `tanh` form of GELU.
#
# </details>
#
# ## 2. The same activation
#
# In lesson 05 you wrote the exact GELU. GPT-2 was trained with an approximation:
#
# $$\mathrm{gelu\_tanh}(x) = \frac{x}{2} \left(1 + \tanh\left(\sqrt{\frac{2}{\pi}} \, \left(x + 0.044715 \, x^3\right)\right)\right)$$
#
# Neither form is better. But the weights have adapted to this one, so this is the one that we need.
#
# **An example.** For $x = 1$, the `tanh` gets $0.7979 \times 1.044715 = 0.8336$, and gives $0.6824$. The result is
# $0.8412$. The exact form gives $0.8413$.
#
# ### Exercise: `gelu_tanh`
#
# Apply the formula to each element of a tensor of any shape. Do not use `F.gelu` or `nn.GELU`.
#
# <details><summary>Hint 1</summary>
#
# $\sqrt{2/\pi}$ is a plain number, so `math` can compute it. Which terms does it multiply?
#
# </details>
# <details><summary>Hint 2</summary>
#
# The functions of `math` take one number, so the `tanh` has to come from `torch`. Try your function on the example.
#
# </details>


# %%
def gelu_tanh(x: Tensor) -> Tensor:
    """Apply GPT-2's form of GELU to each element of x."""
    ### BEGIN SOLUTION
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    ### END SOLUTION


# %%
check(gelu_tanh)

# %% [markdown] why="gelu_tanh"
# This is the formula, term by term. The trap is a bracket: $\sqrt{2/\pi}$ multiplies both $x$ and the cubic term. The
# constant is a plain number, so `math` computes it, but the `tanh` must be PyTorch's, which acts on each element and
# lets gradients through.

# %% [markdown]
# How far apart are the two forms? Remember the answer. We will see what twelve blocks make of it.

# %% tags=["experiment"]
if ready(gelu_tanh):
    grid = torch.linspace(-6, 6, 241)
    gap = gelu_tanh(grid) - F.gelu(grid)
    plots.curves({"gap": gap}, "The tanh form minus the exact GELU", "x", "difference", x=grid)
    expect(4e-4 < gap.abs().max() < 5e-4, "the two forms differ by up to about 0.0005")

# %% [markdown]
# ## 3. The same numbers, in other places
#
# GPT-2 is your `MiniGPT`: learned positions, Pre-LN blocks under a causal mask, a last norm, and a head that is tied
# to the embedding. Only the storage differs, in three ways.
#
# **The names.** In this table, `i` is the number of the block. Each part in it has a `.weight`, and all but the
# first two have a `.bias`.
#
# | In the checkpoint | In your model | What it is |
# |---|---|---|
# | `wte` | `embed` | token embeddings |
# | `wpe` | `positions` | learned positions |
# | `h.i.ln_1` | `layers.i.norm1` | the norm before attention |
# | `h.i.attn.c_attn` | `layers.i.attn.q_proj`, `.k_proj` and `.v_proj` | three linear layers in one |
# | `h.i.attn.c_proj` | `layers.i.attn.out_proj` | linear layer |
# | `h.i.ln_2` | `layers.i.norm2` | the norm before the FFN |
# | `h.i.mlp.c_fc` | `layers.i.ffn.fc1` | linear layer |
# | `h.i.mlp.c_proj` | `layers.i.ffn.fc2` | linear layer |
# | `ln_f` | `norm` | the last norm |
#
# One tensor is left over. Despite its name, `h.i.attn.bias` is a stored causal mask. Your model makes its own.
#
# **The linear layers are transposed.** GPT-2 computes `x @ W + b`, so its `W` has shape `(in, out)`. `nn.Linear`
# computes `x @ W.T + b`, and stores `(out, in)`. The two embedding tables are not linear layers: they have one row
# for each token or position, as yours do.
#
# **Query, key and value are fused.** One matrix product is faster than three, so `c_attn` makes $3D$ outputs at
# once. The first $D$ are the query, the next $D$ the key, and the last $D$ the value. Its bias is cut in the same way.

# %% tags=["figure"]
diagrams.chain(
    "One matrix of GPT-2 becomes three of yours",
    ["c_attn.weight", "transpose", "cut into thirds", "q_proj, k_proj, v_proj"],
    shapes={0: "(D, 3D)", 1: "(3D, D)", 3: "(D, D) each"},
    lit=[1, 2],
)

# %% [markdown]
# **By hand.** With $D = 2$, `c_attn.weight` has the rows `[1, 2, 3, 4, 5, 6]` and `[7, 8, 9, 10, 11, 12]`. What is
# `k_proj.weight`? Then run the cell, which tries two candidates.

# %%
fused, token = torch.arange(1.0, 13).view(2, 6), torch.tensor([1.0, 0.5])
print("GPT-2's key:", (token @ fused)[2:4].tolist())
for candidate in ([[3.0, 4.0], [9.0, 10.0]], [[3.0, 9.0], [4.0, 10.0]]):
    print(f"nn.Linear with the weight {candidate}:", F.linear(token, torch.tensor(candidate)).tolist())

# %% [markdown] tags=["afterwards"]
# The first candidate forgot to transpose, and nothing complained: a square matrix fits either way round.

# %% [markdown]
# Many slips can be caught, and we want them to be. The helper `load_strictly(model, weights)` takes a dictionary
# from *your* names, such as `"layers.0.norm1.bias"`, to tensors, and copies them into the model. It refuses a name
# that the model lacks, a shape that does not fit, and a parameter that gets nothing. (PyTorch's `load_state_dict` is
# similar, but it also wants every buffer that your classes happen to keep.)
#
# ### Exercise: `load_gpt2`
#
# `checkpoint` has GPT-2's names, and may be of any size. Return a `MiniGPT` that computes what this GPT-2 does.
#
# 1. Read `vocab_size`, `d_model`, `d_ff`, `n_layers` and `max_len` from the checkpoint. Do not assume that `d_ff` is
#    `4 * d_model`.
# 2. Build `MiniGPT(vocab_size, d_model, n_heads, d_ff, n_layers, max_len, activation=...)`, with GPT-2's activation.
# 3. Fill every parameter, and return the model. Leave `checkpoint` as it is.
#
# Do not worry about dtype or device: the caller moves the model. For something to try your code on,
# `checkpoints.made_up(checkpoints.gpt2_shapes(vocab_size=11, d_model=4, d_ff=6, n_layers=2, max_len=5))` gives a
# tiny checkpoint of random numbers.
#
# <details><summary>Hint 1</summary>
#
# No shape holds the number of blocks. Which ending of a name occurs exactly once in each block? Mind that
# `c_attn.bias` ends in `attn.bias` too.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Build the dictionary a few names at a time, with f-strings in a loop over the blocks. `load_strictly` tells you
# which parameter is still missing.
#
# </details>
# <details><summary>Hint 3</summary>
#
# `tensor.chunk(3, dim=...)` cuts a tensor into three equal pieces. `tensor.t()` transposes a matrix, and leaves a
# vector as it is. Could one loop then serve both `"weight"` and `"bias"`?
#
# </details>

# %%
from grader.lessons.checkpoints import load_strictly


def load_gpt2(checkpoint: dict[str, Tensor], n_heads: int) -> nn.Module:
    """Return a MiniGPT with the sizes and the weights of a checkpoint in GPT-2's layout."""
    ### BEGIN SOLUTION
    vocab_size, d_model = checkpoint["wte.weight"].shape
    max_len, d_ff = len(checkpoint["wpe.weight"]), len(checkpoint["h.0.mlp.c_fc.bias"])
    n_layers = sum(name.endswith("ln_1.weight") for name in checkpoint)
    model = MiniGPT(vocab_size, d_model, n_heads, d_ff, n_layers, max_len, activation=gelu_tanh)

    weights = {"embed.weight": checkpoint["wte.weight"], "positions.weight": checkpoint["wpe.weight"]}
    for kind in ("weight", "bias"):
        weights[f"norm.{kind}"] = checkpoint[f"ln_f.{kind}"]
        for i in range(n_layers):
            q, k, v = checkpoint[f"h.{i}.attn.c_attn.{kind}"].t().chunk(3)
            block = {"attn.q_proj": q, "attn.k_proj": k, "attn.v_proj": v}
            block["attn.out_proj"] = checkpoint[f"h.{i}.attn.c_proj.{kind}"].t()
            block["ffn.fc1"] = checkpoint[f"h.{i}.mlp.c_fc.{kind}"].t()
            block["ffn.fc2"] = checkpoint[f"h.{i}.mlp.c_proj.{kind}"].t()
            block["norm1"] = checkpoint[f"h.{i}.ln_1.{kind}"]
            block["norm2"] = checkpoint[f"h.{i}.ln_2.{kind}"]
            weights |= {f"layers.{i}.{part}.{kind}": tensor for part, tensor in block.items()}
    load_strictly(model, weights)
    return model
    ### END SOLUTION


# %%
check(load_gpt2)

# %% [markdown] why="load_gpt2"
# Shapes give every size but the depth, which is the count of a name that each block has once. Every linear weight is
# transposed, the square ones too, where no shape would complain; the tables and the norms are not. `.t()` leaves a
# vector alone, so one loop serves weights and biases. After it, the outputs of `c_attn` lie along axis 0, where `chunk`
# cuts them into query, key and value. The stored mask is never read.

# %% [markdown]
# ## 4. Where do two models part?
#
# Suppose that your logits differ from the original's. The cause could be in any of a hundred tensors. Do not stare
# at the code. Give both models the same tokens, and compare what comes out of each step, in order. Such a record of
# one forward pass is a **trace**.
#
# To stay small, our trace keeps only eight numbers for each token and step: fixed mixtures of the token's features.
# For each token, we divide the length of the difference between the two models' numbers by the length of the right
# ones. The largest such ratio is the step's **relative error**. Two correct programs add their numbers in different
# orders, so rounding alone leaves an error of about $10^{-6}$. We call anything above $10^{-4}$ a difference.
#
# **Predict.** We copy a made-up model with four blocks, and transpose one square matrix in `layers.2.attn`. Which
# steps will differ: that one alone, all from there on, or all?

# %% tags=["experiment"]
if ready(load_gpt2):
    seed()
    made_up = checkpoints.made_up(checkpoints.gpt2_shapes(vocab_size=50, d_model=16, d_ff=64, n_layers=4, max_len=8))
    original = load_gpt2(made_up, 2)
    right_trace = layer_trace.record(original, torch.arange(8))

    broken = copy.deepcopy(original)
    matrix = broken.layers[2].attn.out_proj.weight
    matrix.data = matrix.data.T
    spoiled = layer_trace.compare(broken, right_trace)
    rounded = layer_trace.compare(copy.deepcopy(original).double(), right_trace)
    print(spoiled)
    layer_trace.plot({"one matrix transposed": spoiled, "the same model in float64": rounded})
    expect(spoiled.first_difference == "layers.2.attn", "the first difference is at the step that we broke")
    expect(spoiled.errors["layers.3.ffn"] > 1e-3, "later steps differ too")
    expect(rounded.first_difference is None, "rounding alone makes no difference")

# %% [markdown] tags=["afterwards"]
# Every later step gets a wrong input, so it gives a wrong output, although its code and its weights are right. Only
# the *first* difference says where to look. Before it, the error is exactly 0, which the plot draws at $10^{-8}$.

# %% [markdown]
# ## 5. The real GPT-2
#
# So far your vocabularies were small. With 50,257 tokens, a right but wasteful lookup can fill your computer's memory.
# So we try yours first.

# %% tags=["experiment"]
if ready(TokenEmbedding):
    checkpoints.try_a_large_vocabulary(TokenEmbedding)

# %% [markdown]
# The next cell fetches GPT-2 from the [Hugging Face Hub](https://huggingface.co/openai-community/gpt2), a site where
# models are published. **The download is 549 MB.** You need no account. The files are kept in
# `~/.cache/huggingface`, so it happens once. Running this lesson with the real models takes about 3 GB of memory.
#
# - To agree, change `download=False` to `download=True`, and run the cell.
# - If you have the files already, perhaps from your teacher, write `folder="path/to/gpt2"`. The folder must hold
#   `model.safetensors` and `tokenizer.json`.
# - Either way you need the packages `huggingface_hub` and `tokenizers`. The cell tells you if they are missing.
# - If you can do neither, read on: the folded text says what each experiment shows, and all the exercises work.

# %% tags=["experiment"]
gpt2_files = model_files.find(GPT2, download=False, folder=None)

# %% [markdown]
# The course holds a small trace that `transformers` made with the same weights, for the sentence "The cat sat on the
# mat." It keeps a few numbers from each step, and a hundred logits from each position. Now 124 million numbers go into
# your classes. The cell also says which of the earlier parts are yours. If one of yours does not pass yet, the course's
# stands in for it, if your handout includes that.

# %% tags=["experiment"]
if ready(load_gpt2) and at_hand(gpt2_files):
    gpt2 = load_gpt2(gpt2_files.checkpoint(), 12).to(device).eval().requires_grad_(False)
    print(f"{sum(parameter.numel() for parameter in gpt2.parameters()):,} parameters")
    gpt2_match = layer_trace.compare(gpt2, layer_trace.stored(GPT2))
    print(gpt2_match)
    expect(gpt2_match.first_difference is None and gpt2_match.logit_gap < 1e-3, "your model is GPT-2")

# %% [markdown] tags=["afterwards"]
# If all steps agree, the logits are within 0.001 of the original's. Your code is not *like* GPT-2. It is GPT-2.

# %% [markdown]
# **Predict.** Was the `tanh` form worth the trouble? We put the same weights into a model with the exact GELU, and
# into one with 6 heads. At which step does each first differ?

# %% tags=["experiment"]
if ready(load_gpt2, MiniGPT) and at_hand(gpt2_files):
    slips = {}
    for slip, heads, activation in [("exact GELU", 12, F.gelu), ("6 heads", 6, gelu_tanh)]:
        other = MiniGPT(50257, 768, heads, 3072, 12, 1024, activation=activation).to(device).eval()
        checkpoints.load_strictly(other, dict(gpt2.named_parameters()))
        slips[slip] = layer_trace.compare(other, layer_trace.stored(GPT2))
        print(f"{slip}: {slips[slip]}")
        del other
    layer_trace.plot({"your model": gpt2_match, **slips})
    expect(slips["exact GELU"].first_difference == "layers.0.ffn", "the exact GELU shows in the first FFN")
    expect(slips["exact GELU"].logit_gap > 0.02, "the exact GELU moves the logits far more than 0.0005")
    expect(slips["6 heads"].first_difference == "layers.0.attn", "the number of heads shows in the first attention")

# %% [markdown] tags=["afterwards"]
# Both models loaded without complaint, and the trace names the faulty part of each: the first FFN, and the first
# attention. The gap of 0.0005 between the two GELUs has grown about a hundredfold in the logits.

# %% [markdown]
# ## Experiment: let it write
#
# The tokenizer turns the prompt into ids, and your `next_token_probs` and `generate` do the rest. In GPT-2's
# vocabulary, the space before a word is part of its token, so do not end a prompt with a space.
#
# **Predict.** With `top_k=1` we always take the likeliest token. Will that give the best text?

# %% tags=["experiment"]
prompt = "The best way to learn how a machine works is to"

if ready(load_gpt2, next_token_probs, generate) and at_hand(gpt2_files):
    ids = torch.tensor([gpt2_files.encode(prompt)], device=device)
    likeliest = next_token_probs(gpt2(ids)[:, -1])[0].topk(6)
    shares = {repr(gpt2_files.decode([token])): share for share, token in zip(*likeliest, strict=True)}
    plots.bars(shares, "GPT-2's likeliest next tokens", "token", "probability", "{:.3f}")

    seed()
    texts = []
    for setting in [{"top_k": 1}, {"temperature": 0.8, "top_p": 0.9}]:
        # 40 new tokens; max_len 1024
        texts.append(gpt2_files.decode(generate(gpt2, ids, 40, 1024, **setting)[0]))
        print(f"{setting}\n{texts[-1]}\n")
    expect(
        prompt != "The best way to learn how a machine works is to" or texts[0].count(prompt) > 1,
        "the likeliest tokens lead into a loop",
    )

# %% [markdown] tags=["afterwards"]
# The likeliest tokens lead into a loop: the text says the same sentence again and again. Sampling gives it a way out.

# %% [markdown]
# Try prompts of your own. GPT-2 learned to continue web pages, and it writes what is likely there, whether or not that
# is true or kind.
#
# ## Experiment: real embeddings
#
# In lesson 01, words that are used alike got similar vectors, in a toy language of 20 words. Here are 50,257 tokens.
#
# **Predict.** Which tokens are nearest to " Tuesday"? Is " hot" near to its opposite?

# %% tags=["experiment"]
if ready(load_gpt2, cosine_similarity) and at_hand(gpt2_files):
    embeddings, nearest = gpt2.embed.weight, {}
    for word in [" Tuesday", " Japan", " seven", " walked", " hot"]:
        row = embeddings[gpt2_files.encode(word)[:1]]  # (1, D)
        best = cosine_similarity(row, embeddings)[0].topk(9).indices[1:]  # the very nearest is the word itself
        nearest[word] = [gpt2_files.decode([token]) for token in best]
        print(f"{word!r:>10}:", nearest[word])
    expect(" Monday" in nearest[" Tuesday"] and " cold" in nearest[" hot"], "weekdays are near, and so are opposites")

# %% [markdown] tags=["afterwards"]
# The weekdays are together, and " cold" is among the neighbours of " hot". Near means "fits in the same places", not
# "means the same".

# %% [markdown]
# ## Experiment: real heads
#
# Lesson 04 warned that most heads have no role that we can name. Some do. To find them, we give GPT-2 twelve
# *random* tokens, and then the same twelve again. No knowledge of English helps here.
#
# **Predict.** Sketch the loss at each position. Will the second half be any easier than the first?

# %% tags=["experiment"]
if ready(load_gpt2) and at_hand(gpt2_files):
    seed()
    twice = torch.randint(1000, 20000, (12,)).repeat(2).to(device)
    losses = F.cross_entropy(gpt2(twice[None])[0, :-1], twice[1:], reduction="none")
    plots.curves({"loss": losses}, "Twelve random tokens, twice", "position to predict", "loss", x=range(1, 24))
    expect(losses[:11].mean() > 9 and losses[14:].mean() < 2.5, "only the repeated tokens can be predicted")

# %% [markdown] tags=["afterwards"]
# The loss collapses as soon as the repeat has begun, although the model has never seen this sequence. How is it done?

# %% [markdown]
# Among all 144 heads, we search for the one that puts the most weight 1 place back, and for the one that puts the most
# 11 places back.
#
# **Predict.** Why 11, and not 12? What would a position in the second half find there?

# %% tags=["experiment"]
if ready(load_gpt2) and at_hand(gpt2_files):
    maps, found = layer_trace.attention_maps(gpt2, twice), {}  # (layers, H, T, T)
    for back in (1, 11):
        share = maps.diagonal(-back, dim1=2, dim2=3)[..., -10:].mean(dim=-1)  # over the last 10 queries
        layer, head = divmod(share.argmax().item(), 12)
        found[f"Block {layer}, head {head}: {back} back"] = maps[layer, head]
        expect(share.max() > 0.6, f"one head puts most of its weight {back} back")
    plots.heatmaps(found, xlabel="key position", ylabel="query position", scale="attention weight")

# %% [markdown] tags=["afterwards"]
# The head on the left looks at the **previous token**. The one on the right rests on position 0 while it has nothing to
# find. In the second half it looks 11 back: at the token that *followed* the current one last time. That is just the
# token to predict. Such a head is called an **induction head**.
#
# Olsson et al. describe how the two kinds work as a pair. The earlier head writes "I come after X" into each position,
# and the later head searches for that note. Nobody designed this. It came from predicting the next token.

# %% [markdown]
# This is a good place for a break.
#
# ## 6. Five years later
#
# SmolLM2 is about as large as GPT-2. It follows the design of Meta's **Llama** models, as many open models do. You
# met every change in lesson 14.
#
# | | GPT-2 | SmolLM2-135M |
# |---|---|---|
# | Blocks, width $D$ | 12, 768 | 30, 576 |
# | Positions | learned, added to the embedding | rotary, in every attention, with base 100,000 |
# | Heads | 12 | 9 for queries, 3 for keys and values |
# | Norm | LayerNorm | RMSNorm, with `eps=1e-5` |
# | FFN | GELU, 3,072 wide | SwiGLU, 1,536 wide |
# | Biases | everywhere | none |
#
# We build it from the inside out: attention, block, model. The attention has $H$ query heads and $G$ key/value heads,
# all of width $D_h = D / H$. Rotary positions turn the queries and the keys, after the split into heads. The values
# are not turned: position should decide *where* a token looks, and not change what it finds there.

# %% tags=["figure"]
diagrams.chain(
    "Attention with rotary positions and shared keys and values",
    [
        "x",
        "project to\nq, k and v",
        "split into\nheads",
        "turn\nq and k",
        "grouped-query\nattention",
        "merge",
        "out_proj",
    ],
    shapes={0: "(B, T, D)", 2: "(B, H or G, T, Dh)", 4: "(B, H, T, Dh)", 6: "(B, T, D)"},
    lit=[3, 4],
)

# %% [markdown]
# The model of lesson 14 made all its heads with one layer. SmolLM2 has a layer each for queries, keys and values.
#
# **By hand.** In SmolLM2, how many outputs do `q_proj` and `k_proj` have? What shape do the split keys have?
#
# <details><summary>Answer</summary>
#
# $D_h = 576 / 9 = 64$. `q_proj` has $9 \times 64 = 576$ outputs, and `k_proj` only $3 \times 64 = 192$. The keys have
# shape `(B, 3, T, 64)`.
#
# </details>
#
# ### Exercise: `RotaryAttention`
#
# Give the module four linear layers **without biases**: `q_proj` and `out_proj` from $D$ to $D$, and `k_proj` and
# `v_proj` from $D$ to $G \cdot D_h$. Here $H$ is `n_heads` and $G$ is `n_kv_heads`. `forward` follows the diagram. The
# first token stands at position 0, and the angles use the constructor's `base`. Pass `mask` on, and add none of your
# own. Return the output `(B, T, D)` and the weights `(B, H, T, T)`.
#
# You have `split_heads(x, n_heads)`, `merge_heads(x)`, `apply_rope(x, offset=0, base=10000.0)` and
# `grouped_query_attention(q, k, v, mask=None)`, which returns an output and weights.
#
# <details><summary>Hint 1</summary>
#
# Start from your `MultiHeadAttention`. Into how many heads must the keys be split, to be as wide as the queries?
#
# </details>
# <details><summary>Hint 2</summary>
#
# If you pass the base as the second argument of `apply_rope`, what is it taken for?
#
# </details>


# %%
class RotaryAttention(nn.Module):
    """Self-attention with rotary positions, in which groups of query heads share keys and values."""

    def __init__(self, d_model: int, n_heads: int, n_kv_heads: int, base: float = 10000.0) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.n_heads, self.n_kv_heads, self.base = n_heads, n_kv_heads, base
        kv_width = n_kv_heads * (d_model // n_heads)
        self.q_proj = nn.Linear(d_model, d_model, bias=False)
        self.k_proj = nn.Linear(d_model, kv_width, bias=False)
        self.v_proj = nn.Linear(d_model, kv_width, bias=False)
        self.out_proj = nn.Linear(d_model, d_model, bias=False)
        ### END SOLUTION

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the output (B, T, D) and every query head's weights (B, H, T, T)."""
        ### BEGIN SOLUTION
        q = split_heads(self.q_proj(x), self.n_heads)  # (B, H, T, Dh)
        k = split_heads(self.k_proj(x), self.n_kv_heads)  # (B, G, T, Dh)
        v = split_heads(self.v_proj(x), self.n_kv_heads)
        q, k = apply_rope(q, base=self.base), apply_rope(k, base=self.base)
        heads, weights = grouped_query_attention(q, k, v, mask)
        return self.out_proj(merge_heads(heads)), weights
        ### END SOLUTION


# %%
check(RotaryAttention)

# %% [markdown] why="RotaryAttention"
# All heads are equally wide, so keys and values get narrower projections, and are split into `n_kv_heads` heads and not
# `n_heads`. The turn comes after the split, since the speeds of the pairs start afresh in each head, and it leaves the
# values alone. `base` is passed by name: the second argument of `apply_rope` is the offset.

# %% [markdown]
# The block is the Pre-LN block of lesson 08, with new parts and no dropout:
#
# $$h = x + \mathrm{RotaryAttention}(\mathrm{RMSNorm}_1(x)) \qquad y = h + \mathrm{SwiGLU}(\mathrm{RMSNorm}_2(h))$$
#
# ### Exercise: `LlamaBlock`
#
# Give the block a `RotaryAttention` called `attn`, a `SwiGLU(d_model, d_ff)` called `ffn`, and two
# `RMSNorm(d_model, eps)`s, `norm1` and `norm2`. `base` goes to the attention, and `eps` to both norms. `forward` passes
# `mask` on, adds none of its own, and returns $y$, of shape `(B, T, D)`.
#
# <details><summary>Hint 1</summary>
#
# Which vector does each residual sum add to: the normalised one, or the one before?
#
# </details>
# <details><summary>Hint 2</summary>
#
# The attention returns a pair, and only one of the two belongs in the sum. If your numbers are just a little off,
# follow `base` and `eps`: does each reach every part that needs it?
#
# </details>


# %%
class LlamaBlock(nn.Module):
    """A Pre-LN block with RMSNorm, rotary attention and SwiGLU."""

    def __init__(
        self, d_model: int, n_heads: int, n_kv_heads: int, d_ff: int, base: float = 10000.0, eps: float = 1e-6
    ) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.attn = RotaryAttention(d_model, n_heads, n_kv_heads, base)
        self.ffn = SwiGLU(d_model, d_ff)
        self.norm1 = RMSNorm(d_model, eps)
        self.norm2 = RMSNorm(d_model, eps)
        ### END SOLUTION

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        ### BEGIN SOLUTION
        attended, _ = self.attn(self.norm1(x), mask)
        h = x + attended
        return h + self.ffn(self.norm2(h))
        ### END SOLUTION


# %%
check(LlamaBlock)

# %% [markdown] why="LlamaBlock"
# Each norm feeds only its sublayer, and each sum adds to the vector from *before* the norm, so the residual stream is
# never normalised. The FFN reads `h`, which already holds what the attention found. `base` and `eps` must be handed on:
# the parts have defaults, so forgetting one raises no error, and only changes the numbers.

# %% [markdown]
# ### Exercise: `Llama`
#
# The whole model is your `MiniGPT` with one part fewer. Nothing is added to the embedding, because the attentions
# take care of the positions. So there is no `max_len` either.
#
# - `embed` is a `TokenEmbedding(vocab_size, d_model)`, not scaled.
# - `layers` holds `n_layers` `LlamaBlock`s. Each gets `base` and `eps`, and runs under the causal mask.
# - `norm` is a last `RMSNorm`, with the same `eps`.
# - The head is tied: the logits `(B, T, V)` are the dot products of the normalised vectors with the rows of
#   `embed.weight`. It has no parameters of its own.
#
# <details><summary>Hint 1</summary>
#
# Go through your `MiniGPT` step by step. Which steps are left? And who makes the mask, if the blocks do not?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Your `causal_mask` is in scope. Where can you read off the length and the device that it needs? Count the norms too:
# how many must get `eps`?
#
# </details>


# %%
class Llama(nn.Module):
    """A language model of Llama's design: token ids (B, T) to logits (B, T, vocab_size)."""

    def __init__(
        self,
        vocab_size: int,
        d_model: int,
        n_heads: int,
        n_kv_heads: int,
        d_ff: int,
        n_layers: int,
        base: float = 10000.0,
        eps: float = 1e-6,
    ) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.embed = TokenEmbedding(vocab_size, d_model)
        self.layers = nn.ModuleList(LlamaBlock(d_model, n_heads, n_kv_heads, d_ff, base, eps) for _ in range(n_layers))
        self.norm = RMSNorm(d_model, eps)
        ### END SOLUTION

    def forward(self, ids: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        mask = causal_mask(ids.shape[1], ids.device)
        x = self.embed(ids)  # (B, T, D)
        for layer in self.layers:
            x = layer(x, mask)
        return self.norm(x) @ self.embed.weight.T  # (B, T, V)
        ### END SOLUTION


# %%
check(Llama)

# %% [markdown] why="Llama"
# The blocks make no mask, so the model makes one causal mask and gives it to them all. Nothing is added to the
# embedding, since each attention turns its own queries and keys. The last norm needs `eps` as much as those in the
# blocks do. The head is the embedding's own parameter, so the checkpoint needs no tensor for it.

# %% [markdown]
# ## 7. Two ways to make pairs
#
# One trap is left. Rotary positions turn a head's features in pairs. Your `apply_rope` pairs *neighbours*: pair $i$
# is the features $2i$ and $2i + 1$. SmolLM2's checkpoint was made for code that pairs the two *halves* of a head: pair
# $i$ is the features $i$ and $i + D_h/2$. With $D_h = 6$:
#
# | | Pair 0 (fastest) | Pair 1 | Pair 2 (slowest) |
# |---|---|---|---|
# | Your `apply_rope` | 0, 1 | 2, 3 | 4, 5 |
# | The checkpoint | 0, 3 | 1, 4 | 2, 5 |
#
# We need no second `apply_rope`. If we put the checkpoint's features in the order 0, 3, 1, 4, 2, 5, partners become
# neighbours. A score is a sum of products, so it stays the same when the query and the key are reordered alike.
#
# Feature $j$ of a query is made by row $j$ of `q_proj.weight`. So we reorder the *rows* of that matrix and of
# `k_proj.weight`, once, as we load them. Each head's rows stay within that head.
#
# **By hand.** A matrix has 8 rows, for 2 heads of width 4. In which order do we need them?
#
# <details><summary>Answer</summary>
#
# The first head has the halves 0, 1 and 2, 3, and the second has 4, 5 and 6, 7. Taking from each half in turn gives
# 0, 2, 1, 3, 4, 6, 5, 7.
#
# </details>
#
# ### Exercise: `interleave_rows`
#
# `weight` has shape `(n_heads * Dh, D)`, with an even `Dh`. Each head has a run of `Dh` rows. Return a tensor of the
# same shape, in which a head's row $2i$ is its old row $i$, and its row $2i + 1$ is its old row $i + D_h/2$.
#
# <details><summary>Hint 1</summary>
#
# Write the row numbers of one head in two lines, the first half above the second. In which direction must you read
# them?
#
# </details>
# <details><summary>Hint 2</summary>
#
# You can build a list of row numbers, and index with it. Or think of `split_heads`: the row axis is really three
# axes, for the head, the half, and the place within the half. Which two must change places?
#
# </details>
# <details><summary>Hint 3</summary>
#
# Try your code on `torch.arange(12)[:, None]` with 2 heads. The result should begin 0, 3, 1, 4, 2, 5, 6. A head of
# width 4 is too small a test: it cannot tell this order from its inverse.
#
# </details>


# %%
def interleave_rows(weight: Tensor, n_heads: int) -> Tensor:
    """Reorder each head's rows of weight (n_heads * Dh, D), taking from its first and second half in turn."""
    ### BEGIN SOLUTION
    halves = weight.unflatten(0, (n_heads, 2, -1))  # (H, 2, Dh / 2, D)
    return halves.transpose(1, 2).reshape(weight.shape)
    ### END SOLUTION


# %%
check(interleave_rows)

# %% [markdown] why="interleave_rows"
# The rows are stored by head, then by half, then by place in the half, and `unflatten` makes those three axes. With the
# last two swapped, reading the rows out again takes one from each half in turn. The axis of the heads stays in front,
# so no row leaves its head. Cutting into `(n_heads, -1, 2)` would give the inverse order, which differs once `Dh` is 6.

# %% [markdown]
# The rest of loading is renaming, which you have done once, so here it is. This checkpoint stores its linear layers as
# `nn.Linear` does. It holds 16-bit numbers to save space, and copying them into your model makes them float32.
#
# Only the queries and the keys go through your `interleave_rows`, each with its own number of heads. The arguments
# `reorder` and `eps` are there so that we can make two slips on purpose.

# %%
LLAMA_NAMES = {
    "model.": "",
    "embed_tokens": "embed",
    "input_layernorm": "norm1",
    "post_attention_layernorm": "norm2",
    "self_attn": "attn",
    "o_proj": "out_proj",
    "mlp.gate_proj": "ffn.gate",
    "mlp.up_proj": "ffn.up",
    "mlp.down_proj": "ffn.down",
}


def load_smollm2(checkpoint: dict[str, Tensor], reorder: bool = True, eps: float = 1e-5) -> nn.Module:
    vocab_size, d_model, n_heads, n_kv_heads, d_ff, n_layers = 49152, 576, 9, 3, 1536, 30
    model = Llama(vocab_size, d_model, n_heads, n_kv_heads, d_ff, n_layers, base=100000.0, eps=eps)
    weights = {}
    for name, tensor in checkpoint.items():
        for theirs, ours in LLAMA_NAMES.items():
            name = name.replace(theirs, ours)
        if reorder and name.endswith(("q_proj.weight", "k_proj.weight")):
            tensor = interleave_rows(tensor, n_heads if "q_proj" in name else n_kv_heads)
        weights[name] = tensor
    checkpoints.load_strictly(model, weights)
    return model.to(device).eval().requires_grad_(False)


# %% [markdown]
# **Self-check.** Why are the rows of `v_proj` left as they are? What would happen if we reordered them too?
#
# <details><summary>Answer</summary>
#
# Values are never turned, so they have no pairs. Reordering them would reorder the features of each head's output,
# and `out_proj` would read the wrong ones. For queries and keys the new order does no harm, since it vanishes in the
# dot product.
#
# </details>
#
# ## 8. The real SmolLM2
#
# **This download is 271 MB**, from [the model's page](https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct). As
# before, write `download=True` to agree, or name a folder.

# %% tags=["experiment"]
smol_files = model_files.find(SMOLLM2, download=False, folder=None)

# %% [markdown]
# **Predict.** Beside your model we load two with a slip. One skips `interleave_rows`. The other keeps our default
# `eps` of $10^{-6}$, in place of $10^{-5}$. At which step does each first differ?

# %% tags=["experiment"]
if ready(Llama, interleave_rows) and at_hand(smol_files):
    smol, smol_trace = load_smollm2(smol_files.checkpoint()), layer_trace.stored(SMOLLM2)
    print(f"{sum(parameter.numel() for parameter in smol.parameters()):,} parameters")
    results = {"your model": layer_trace.compare(smol, smol_trace)}
    for slip, options in [("rows not reordered", {"reorder": False}), ("eps = 1e-6", {"eps": 1e-6})]:
        results[slip] = layer_trace.compare(load_smollm2(smol_files.checkpoint(), **options), smol_trace)
    for name, result in results.items():
        print(f"{name}: {result}")
    layer_trace.plot(results)
    expect(
        results["your model"].first_difference is None and results["your model"].logit_gap < 1e-3,
        "your model is SmolLM2",
    )
    expect(
        results["rows not reordered"].first_difference == "layers.0.attn",
        "the order of the rows shows in the first attention",
    )
    expect(results["eps = 1e-6"].first_difference == "layers.0.norm1", "eps shows in the first norm")

# %% [markdown] tags=["afterwards"]
# Your model agrees through all 30 blocks. The wrong pairs show in the first attention, and the wrong `eps` one step
# earlier, in the first norm.

# %% [markdown]
# ## Experiment: chat
#
# Your `Llama` does one thing: it predicts the next token. How can that be a conversation?
#
# After its training on ordinary text, this model was trained further on conversations. That is called **instruction
# tuning**. Each conversation was written out as one text, in a fixed form, the **chat template**:
#
# ```text
# <|im_start|>system
# You are a helpful assistant.<|im_end|>
# <|im_start|>user
# What is the capital of Japan?<|im_end|>
# <|im_start|>assistant
# ```
#
# `<|im_start|>` and `<|im_end|>` are single tokens that open and close a turn. The `system` turn sets the scene. Our
# text stops where the assistant's turn begins, so its likeliest continuation is an answer. We generate one token at a
# time, until the model closes its turn.


# %%
def chat(turns: list[str], max_new_tokens: int = 60, **sampling: float) -> str:
    """Return the assistant's reply to a conversation, in which the user speaks first and last."""
    text = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
    for number, turn in enumerate(turns):
        text += f"<|im_start|>{'assistant' if number % 2 else 'user'}\n{turn}<|im_end|>\n"
    ids = torch.tensor([smol_files.encode(text + "<|im_start|>assistant\n")], device=device)
    start, (end_id,) = ids.shape[1], smol_files.encode("<|im_end|>")
    for _ in range(max_new_tokens):
        ids = generate(smol, ids, 1, 8192, **sampling)  # one new token; the model reads up to 8,192
        if ids[0, -1] == end_id:
            return smol_files.decode(ids[0, start:-1])
    return smol_files.decode(ids[0, start:]) + " …"


# %% [markdown]
# **Predict.** We tell the model a name, and it replies. Then we ask for the name twice: once with the earlier turns in
# the text, and once without. Does it remember?

# %% tags=["experiment"]
if ready(Llama, interleave_rows, generate) and at_hand(smol_files):
    told, asked = "My cat is called Miso.", "What is my cat called?"
    reply = chat([told], max_new_tokens=20, top_k=1)
    print(f"You: {told}\nSmolLM2: {reply}")
    with_history, alone = (chat(turns, max_new_tokens=20, top_k=1) for turns in ([told, reply, asked], [asked]))
    print(f"You: {asked}\nSmolLM2, given the earlier turns: {with_history}\nSmolLM2, without them: {alone}")
    expect("Miso" in with_history and "Miso" not in alone, "the model knows the name only if it is in the text")

# %% [markdown] tags=["afterwards"]
# It knows the name only when the name is in its input. Chatting changes no weight. What feels like memory is the whole
# conversation, fed in again for every token.

# %% [markdown]
# Now it is your turn. Ask something that you can verify. This model is a thousandth of the size of the large ones, and
# it sounds just as sure when it is wrong. Expect a few tokens a second on a CPU, since we use no key/value cache.

# %% tags=["experiment"]
question = "What is the capital of Japan?"

if ready(Llama, interleave_rows, generate) and at_hand(smol_files):
    seed()
    print(chat([question], temperature=0.3, top_p=0.9))

# %% [markdown]
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | The first difference is `embedding` | The embedding is scaled, or the positions are missing. |
# | The first difference is a norm | Its `eps` is wrong, or it got another norm's weights. |
# | The first difference is `attn`, in GPT-2 | A square matrix is not transposed, the thirds are in another order, or `n_heads` is wrong. |
# | The first difference is `attn`, in SmolLM2 | The rows are not reordered, the base is wrong, or the causal mask is missing. |
# | The first difference is `ffn`, and small | It is the other form of GELU. |
# | The first difference is a whole block, such as `layers.0` | Its parts are right, but a residual sum is not. |
# | The trace agrees, but the text is nonsense | The ids come from another model's tokenizer. |
# | The trace agrees, but every token takes many seconds | A part loops in Python over tokens, features or the vocabulary. |
# | The chat model goes on to write the user's turn | Nothing stops it at its end token. |
#
# ## Summary
#
# - A published model is a checkpoint, a configuration and a tokenizer. The code is the code that you wrote.
# - Shapes that fit prove little. Transposes, the number of heads, the activation, `eps` and the rotary pairs must all
#   be the ones of training.
# - To find a fault, compare traces, and look at the first step that differs.
# - A chat model is a next-token predictor that was trained on conversations in a fixed template.
#
# ## Written question
#
# A friend has loaded a published model into their own code. "Every shape fitted, and it writes good English," they
# say, "so my code is right." Name two mistakes that would pass both of these tests, and say why they would. Then describe
# a better test, and how it would lead to the faulty part. Four to six sentences are enough.

# %% [markdown] written="is_the_port_right" points=2
# **Model answer.** The friend may use the exact GELU in place of the tanh form, or the wrong eps in the norms. Neither
# has a parameter, so no shape can show it, and both move the logits so little that the likely tokens stay likely and
# the text stays fluent. A better test gives the same ids to their code and to the original, and compares the logits
# within a tolerance that allows only for rounding. If those differ, they should compare the output of every step, in
# order. The first step that differs holds the fault, because it got the right input, while later steps differ only
# because their input does.
#
# **Rubric.**
#
# - 1 point: it names two mild mistakes that change no shape, and says why they pass both tests.
#   - 0.5 points: it names one mistake that passes both tests, but not a second.
#   - 0.5 points: it names mistakes that fit the shapes, but they would not pass both tests.
# - 1 point: it compares numbers with the original model's on the same input, and looks at the *first* step that
#   differs.
#   - 0.5 points: it compares the logits with the original model's, but does not say how to find the faulty part.
#
# Mild mistakes include the form of GELU, eps, and a somewhat wrong rotary base. Mistakes that fit the shapes but would
# ruin the text earn 0.5 points.

# %% [markdown]
# ## Next
#
# We began by throwing the RNN away. What took its place is a lookup table, weighted averages, small feed-forward
# networks, sums and norms, and you have written every one. Larger models have more of the same, trained on more text.
#
# Three things to try with these two models:
#
# - Give `RotaryAttention` the key/value cache of lesson 12. What must `offset` be? Check that the logits stay the
#   same, and time the chat.
# - Train your `gpt2` a little further on lesson 12's Shakespeare, at a rate of about `3e-5`. This is called
#   **fine-tuning**. Call `gpt2.requires_grad_(True)` first.
# - Set the columns of `out_proj.weight` that read the previous-token head to zero. What happens to the loss on the
#   repeated tokens?
#
# You have run models that others made. The next lessons make one, and they start with the only part that you borrowed
# today. **How does a text become those ids?** Lesson 16 builds GPT-2's tokenizer.
#
# ## Papers
#
# - Radford et al. (2019), [Language Models are Unsupervised Multitask Learners](https://cdn.openai.com/better-language-models/language_models_are_unsupervised_multitask_learners.pdf): GPT-2.
# - Touvron et al. (2023), [LLaMA: Open and Efficient Foundation Language Models](https://arxiv.org/abs/2302.13971).
# - Ben Allal et al. (2025), [SmolLM2: When Smol Goes Big](https://arxiv.org/abs/2502.02737).
# - Olsson et al. (2022), [In-context Learning and Induction Heads](https://arxiv.org/abs/2209.11895).
# - Ouyang et al. (2022), [Training Language Models to Follow Instructions with Human Feedback](https://arxiv.org/abs/2203.02155).
