# %% [markdown]
# # 12 · A mini GPT
#
# Your translator needed pairs of sentences, and somebody had to write each pair. Plain text is far easier to find, and
# it brings its own labels: after every token stands the next one. **Can your blocks learn to write, from nothing but
# a text?**
#
# In this lesson you will
#
# - stack your blocks into a GPT, and train it on Shakespeare or on a text of your own;
# - stop a training run, save it, and resume it;
# - let the model write, and steer it with temperature, top-k and top-p;
# - make it write faster with a key/value cache.
#
# It takes about 90 minutes. The end of section 4 is a good place for a break.

# %%
import math
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F
from ipywidgets import SelectionSlider, interact
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import (
    CharTokenizer,
    LayerNorm,
    LearnedPositions,
    PreLNBlock,
    TokenEmbedding,
    causal_mask,
    dropout,
    merge_heads,
    scaled_dot_product_attention,
    softmax,
    split_heads,
)
from grader.errors import GraderError
from grader.lessons import diagrams, language_model, plots, training, writing
from grader.lessons.text import frequency_loss, load_text
from grader.lessons.training_run import Setting, TrainingRun

device = get_device()

# %% tags=["figure"]
diagrams.model_map("head", "softmax", "sampling", title="The whole model, with the last three steps lit")

# %% [markdown]
# ## 1. One question, asked at every position
#
# A **language model** answers one question: given the text so far, how likely is each token to come next? Our tokens
# are characters, from your `CharTokenizer`. To make an example, we cut a **window** of $T$ characters out of the text.
# The labels are the same window, one step further on:
#
# | Position | 0 | 1 | 2 | 3 | 4 |
# |---|---|---|---|---|---|
# | input | `R` | `o` | `m` | `a` | `n` |
# | label | `o` | `m` | `a` | `n` | `s` |
#
# This is the teacher forcing of lesson 10, with no source sentence. So we need no encoder and no cross-attention, and
# the model is called **decoder-only**. What remains of a decoder block is self-attention and an FFN: the block of
# lesson 08. Only the causal mask makes it a language model. Without the mask, position 1 would copy its label from
# position 2, as in question 4 of lesson 11.
#
# **GPT** stands for *generative pre-trained Transformer*: it generates text, and it is trained on plain text before
# it is put to any other use.
#
# **By hand.** How many questions does a batch of 24 windows of 32 characters hold? How many characters may the model
# read to answer the first question of a window, and the last?
#
# <details><summary>Answer</summary>
#
# 24 × 32 = 768 questions, all answered by one call. The first position sees one character, and the last sees 32. The
# most that a model can see is its **context length**, which we call `max_len`.
#
# </details>
#
# ## 2. The model
#
# We follow GPT-2, so that in lesson 15 its real weights will fit into your class:
#
# $$\begin{aligned}
# x_0 &= \mathrm{Dropout}(E[\text{ids}] + P[0{:}T]) \\
# x_n &= \mathrm{PreLNBlock}_n(x_{n-1},\ \text{causal mask}) \qquad n = 1, \dots, N \\
# \text{logits} &= \mathrm{LayerNorm}(x_N)\, E^\top
# \end{aligned}$$
#
# $E$ is the embedding table, of shape `(V, D)`, here without the factor $\sqrt{D}$. $P$ is the table of learned
# positions, of shape `(max_len, D)`. Each $x_n$ has shape `(B, T, D)`, and the logits have shape `(B, T, V)`.

# %% tags=["figure"]
diagrams.chain(
    "A GPT: one table, used at both ends",
    ["ids", "look up\nin E", "add\npositions", "N causal\nPre-LN blocks", "final\nnorm", "compare\nwith E", "logits"],
    shapes={0: "(B, T)", 1: "(B, T, D)", 3: "(B, T, D)", 6: "(B, T, V)"},
    lit=[1, 5],
)

# %% [markdown]
# The map at the top still shows the paper's Post-LN block, but from here on ours are Pre-LN.
#
# Two things in the last formula were not in your `Encoder`.
#
# **A final norm.** A Pre-LN block normalises what its sublayers read, but never the sum that it passes on. So we
# normalise that sum once, at the end.
#
# **A tied head.** A head needs one vector of width $D$ for each token, and the embedding table has just that. So we
# use it twice: a token's logit is the dot product of the last vector with that token's row of $E$. There is no bias.
# To predict a token, the blocks must make a vector that points along its embedding. In the smallest GPT-2, this
# **weight tying** saves 50,257 × 768 parameters, which is 39 million.
#
# **By hand.** The rows of $E$ are `a = [1, 0]`, `b = [0, 1]` and `c = [-1, 1]`. The final norm gives `[0.5, 2]`. What
# are the three logits, and which token is the most likely?
#
# <details><summary>Answer</summary>
#
# 0.5, 2 and 1.5. The most likely token is `b`.
#
# </details>
#
# ### Exercise: `MiniGPT`
#
# | Attribute | What it is |
# |---|---|
# | `embed` | a `TokenEmbedding`, not scaled |
# | `positions` | a `LearnedPositions(d_model, max_len)` |
# | `layers` | `n_layers` separate `PreLNBlock`s, each with the given `dropout` and `activation` |
# | `norm` | a `LayerNorm` |
#
# `forward` takes `ids` of shape `(B, T)`, with `T` at most `max_len`, and returns the logits of the formulas.
#
# - It makes its own causal mask, on the device of `ids`. There is no padding.
# - The head is `embed.weight`, and gradients reach that table through both of its uses. There are no other parameters.
# - Outside the blocks, dropout acts only where the first formula shows it, and only in train mode. You may use
#   `nn.Dropout`.
# - Do not use `nn.TransformerEncoder` or `nn.TransformerEncoderLayer`.
#
# <details><summary>Hint 1</summary>
#
# Set your `Encoder` of lesson 09 beside the table and the formulas. Which steps stay, which change, and which are new?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `PreLNBlock?` shows what a block's constructor takes. What must hold the blocks, so that their parameters count as
# the model's? And what does each block need in `forward`, besides `x`?
#
# </details>
# <details><summary>Hint 3</summary>
#
# The head needs nothing in `__init__`. Which product turns `(B, T, D)` and `(V, D)` into `(B, T, V)`?
#
# </details>


# %%
class MiniGPT(nn.Module):
    """A language model: token ids (B, T) to logits (B, T, vocab_size) for each position's next token."""

    def __init__(
        self,
        vocab_size: int,
        d_model: int,
        n_heads: int,
        d_ff: int,
        n_layers: int,
        max_len: int,
        dropout: float = 0.0,
        activation: Callable[[Tensor], Tensor] = F.gelu,
    ) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.embed = TokenEmbedding(vocab_size, d_model)
        self.positions = LearnedPositions(d_model, max_len)
        self.drop = nn.Dropout(dropout)
        self.layers = nn.ModuleList(PreLNBlock(d_model, n_heads, d_ff, dropout, activation) for _ in range(n_layers))
        self.norm = LayerNorm(d_model)
        ### END SOLUTION

    def forward(self, ids: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        mask = causal_mask(ids.shape[1], ids.device)
        x = self.drop(self.positions(self.embed(ids)))  # (B, T, D)
        for layer in self.layers:
            x = layer(x, mask)
        return self.norm(x) @ self.embed.weight.T  # (B, T, V)
        ### END SOLUTION


# %%
check(MiniGPT)

# %% [markdown] why="MiniGPT"
# The model makes the causal mask itself, from the length of this input, so no caller can forget it. `nn.ModuleList`
# registers the blocks, and each is built afresh, so they share no weights. The head is a product with the embedding's
# own parameter, and not with a copy: that is what ties the two, and lets gradients arrive from both ends. The final
# norm comes before it, since Pre-LN blocks never normalise their sum.

# %% [markdown]
# ## 3. Training
#
# A model can score well on its training text by learning it by heart. So we hold out the last tenth of the text, and
# never train on it. The cross-entropy there is the **validation loss**.
#
# A loss means little until it has a rival. Here are three, each better informed than the one before:
#
# | Rival | Its guess for the next character |
# |---|---|
# | blind | all $V$ characters are equally likely, which costs $\ln V$ |
# | frequency | each is as likely as it is common in the text |
# | **bigram** | each is as likely as it has followed the current character, found by counting pairs |
#
# The bigram model is about the best that one can do from a single character. To beat it, your model must use attention
# to look further back.
#
# **By hand.** Count the pairs in `abaabab`. What does the bigram model predict after `a`? What is its loss if `a` comes?
#
# <details><summary>Answer</summary>
#
# `a` is followed by `b` three times and by `a` once, so it predicts 0.75 and 0.25. If `a` comes, the loss is
# $-\ln 0.25 = 1.39$. (Our version keeps a little probability for pairs that it has never seen.)
#
# </details>

# %% [markdown]
# The next cell chooses the text and the size. Leave it as it is for now: section 8 invites you back.

# %%
text_file = None  # five plays by Shakespeare; or a path, such as "my_novel.txt"
size = "small"  # or "large", for a GPU
checkpoint = None  # or a file to save to and resume from, such as "my_run.safetensors"

setting = {
    "small": Setting(d_model=64, n_heads=4, d_ff=256, n_layers=2, max_len=32, steps=1200, batch_size=24, lr=8e-3),
    "large": Setting(
        d_model=192, n_heads=6, d_ff=768, n_layers=4, max_len=128, steps=3000, batch_size=32, lr=2e-3, dropout=0.2
    ),
}[size]

text = load_text(text_file)
print(f"{len(text):,} characters, {len(set(text))} different ones. It begins:\n")
print(text[:200])

# %% [markdown]
# `TrainingRun` holds the loop that you know: cut windows at random places, take the cross-entropy, and let Adam make a
# step. As in lesson 10, the learning rate warms up, stays, and falls to 0. Ten times on the way, the run measures the
# loss on a fixed sample of each part of the text. The small setting takes less than a minute on a CPU.
#
# The **perplexity**, $e^{\text{loss}}$, is an easier way to read a loss: the model is as unsure as if it had to choose
# among that many equally likely characters.
#
# **Predict.** The bigram model scores about 2.5 on Shakespeare. Will your model beat it? And will the loss be lower on
# the training text or on the held-out text?

# %% tags=["experiment"]
if ready(MiniGPT, CharTokenizer):
    tokenizer = CharTokenizer(text)
    ids, V = torch.tensor(tokenizer.encode(text)), tokenizer.vocab_size
    seed()
    gpt = training.initialise(MiniGPT(V, *setting.sizes, setting.dropout)).to(device)
    print(f"{sum(p.numel() for p in gpt.parameters()):,} parameters, on the device {device}")
    run = TrainingRun(gpt, ids, setting)
    run.train(checkpoint=checkpoint)

# %% tags=["experiment"]
if ready(MiniGPT, CharTokenizer):
    bigram = language_model.bigram_loss(run.train_ids, run.held_out_ids, V)
    steps, on_training, on_held_out = zip(*run.curve, strict=True)
    both = {"training text": on_training, "held-out text": on_held_out}
    plots.curves(both, "Learning to predict the next character", "step", "loss", x=steps, levels={"bigram": bigram})

    losses = {"blind": math.log(V), "frequency": frequency_loss(run.held_out_ids), "bigram": bigram}
    losses["your GPT"] = language_model.validation_loss(gpt, run.held_out_ids, setting.max_len)
    for name, loss in losses.items():
        print(f"{name:>10}: validation loss {loss:.2f}, perplexity {math.exp(loss):.1f}")
    expect(text_file or losses["your GPT"] < bigram - 0.3, "the GPT clearly beats the bigram model")
    expect(text_file or on_training[-1] < on_held_out[-1], "the loss is lower on the training text")
    expect(text_file or on_held_out[-1] < min(on_held_out[:5]), "the validation loss still falls in the second half")

# %% [markdown] tags=["afterwards"]
# Your model beats the bigram model on text that it has never seen. It does better still on the training text, whose
# names and phrases it has met. A gap between the curves is normal. The sign of overfitting is a held-out curve that
# turns *upwards* while the other keeps falling.

# %% [markdown]
# ## 4. Stop, save and resume
#
# A large model trains for weeks, and computers fail. So a run writes a **checkpoint** from time to time: a file from
# which it can carry on. Ours holds the weights, a few facts about the run, and **Adam's state**: the running averages
# of the gradients that the optimizer keeps.
#
# The file is in the **safetensors** format, which holds only numbers and a little text. PyTorch's own `torch.save`
# uses Python's *pickle* format, in which a stranger's file can carry code.
#
# We train a tiny model, with dropout, for 60 steps in one go. Then we do it four more times, with a difference.
#
# **Predict.** Which of the four will end with *exactly* the first run's weights: the same seed again; another seed; a
# stop at step 30, resumed from the file in a new model; the same, but with Adam's state forgotten?

# %% tags=["experiment"]
tiny = Setting(d_model=16, n_heads=2, d_ff=32, n_layers=1, max_len=16, steps=60, batch_size=8, lr=1e-2, dropout=0.1)


def tiny_run(seed_value: int) -> TrainingRun:
    seed(seed_value)
    model = training.initialise(MiniGPT(V, *tiny.sizes, tiny.dropout))  # on the CPU
    return TrainingRun(model, ids[:20_000], tiny)


if ready(MiniGPT, CharTokenizer):
    runs = {"in one go": tiny_run(0), "same seed": tiny_run(0), "another seed": tiny_run(1)}
    with TemporaryDirectory() as folder:
        file, stopped = Path(folder) / "run.safetensors", tiny_run(0)
        stopped.train(until=30, label="the first half")
        stopped.save(file)
        for name in ("resumed", "resumed without Adam's state"):
            runs[name] = tiny_run(2)  # other weights and another seed, until the file is loaded
            runs[name].load(file)
    runs["resumed without Adam's state"].optimizer.state.clear()
    for name, each in runs.items():
        each.train(label=name)

# %% tags=["experiment"]
# The two resumed runs had only 30 steps left to do. Now we compare each run's weights with those of the run in one go.
if ready(MiniGPT, CharTokenizer):
    weights = {name: nn.utils.parameters_to_vector(each.model.parameters()) for name, each in runs.items()}
    first = weights.pop("in one go")
    gaps = {name: (other - first).abs().max().item() for name, other in weights.items()}
    plots.bars(gaps, "Distance from the run in one go, after 60 steps", "run", "largest difference in a weight")
    expect(gaps["same seed"] == gaps["resumed"] == 0, "a repeated run and a resumed run end with the very same weights")
    expect(min(gaps["another seed"], gaps["resumed without Adam's state"]) > 1e-3, "the other two runs end elsewhere")

# %% [markdown] tags=["afterwards"]
# The repeated run and the resumed run match to the last bit. The weights alone are not enough for that: without Adam's
# averages, training goes on, but along another path.
#
# So a checkpoint must hold everything that the next step depends on:
#
# | In the file | Why |
# |---|---|
# | the weights | They are the model. They are all that you need in order to write text. |
# | Adam's state | Adam sizes each step by two running averages for each parameter: of its gradient, and of the gradient's square. |
# | the number of the step | The learning rate depends on it. |
# | the random state | It decides the next windows, and what dropout drops. We keep one seed, and reseed each step from that and the step's number. |
# | the setting, and a fingerprint of the text | The file fits no other model, and with another text the ids would mean other characters. |
#
# Exactness needs the same machine and the same software. Other hardware adds numbers in another order, which rounds
# differently, and on a GPU that order can even change between two runs. That is why this experiment stays on the CPU.

# %% [markdown]
# ## 5. From logits to a choice
#
# In lesson 10 you always took the most likely token. That suits a translation, where the source says what to write.
# A story has many good continuations, so now we **sample**: we draw the next token by chance, with the probabilities
# that the model gives. But among the many unlikely tokens, one will be drawn sooner or later, and the model must then
# continue from nonsense. Three controls set how much risk we take.
#
# **Temperature.** Divide the logits $z$ by a number $\tau > 0$ before the softmax:
#
# $$p_i = \frac{e^{z_i / \tau}}{\sum_{j=1}^{V} e^{z_j / \tau}}$$
#
# Below 1, the gaps between the logits grow, and the favourite gains. Near 0, this is greedy decoding. Above 1, the
# gaps shrink, and the probabilities even out.
#
# **Top-k.** Keep the $k$ most likely tokens, and give the others a probability of 0. Then **renormalise**: divide by
# the sum, so that the probabilities add up to 1 again.
#
# **Top-p.** Go down the tokens from the most likely, and add up their probabilities. Stop as soon as the total reaches
# $p$. Keep the tokens so far, *including the one that got you there*, and renormalise. Unlike top-k, this keeps few
# tokens when the model is sure, and many when it is not.
#
# **By hand.** The tokens `a`, `b`, `c` and `d` have the probabilities `[0.2, 0.4, 0.1, 0.3]`. What are they after each
# of these?
#
# 1. A temperature of 0.5. (To double a logit is to square $e^z$.)
# 2. Top-k with $k = 2$.
# 3. Top-p with $p = 0.75$.
# 4. Top-k with $k = 3$, and then top-p with $p = 0.75$.
#
# <details><summary>Answer</summary>
#
# 1. The squares are `[0.04, 0.16, 0.01, 0.09]`. Divided by their sum, 0.3: `[0.13, 0.53, 0.03, 0.30]`.
# 2. `b` and `d` stay, and share 0.7: `[0, 0.57, 0, 0.43]`.
# 3. In the order `b`, `d`, `a`, the totals are 0.4, 0.7 and 0.9. So `a` is still needed: `[0.22, 0.44, 0, 0.33]`.
# 4. Top-k leaves `[0.22, 0.44, 0, 0.33]`. Now `b` and `d` already reach 0.78, so `a` goes: `[0, 0.57, 0, 0.43]`.
#
# </details>

# %% [markdown]
# Three tools will help. `sort` also says where each value came from, `cumsum` gives running totals, and `scatter` is
# the reverse of lesson 10's `gather`: it *writes* each value to the place that an index names.

# %%
prices = torch.tensor([20, 40, 10, 30])
print("sorted:", prices.sort().values.tolist(), "from the places", prices.sort().indices.tolist())
print("running totals:", prices.cumsum(0).tolist())
places, values = torch.tensor([3, 0]), torch.tensor([7, 8])
print("7 and 8 written to the places 3 and 0:", prices.scatter(0, places, values).tolist())

# %% [markdown]
# ### Exercise: `next_token_probs`
#
# `logits` has shape `(B, V)`. Return probabilities of the same shape and dtype, with the tokens in their original
# order. Each row is treated on its own, in these steps:
#
# 1. Apply `temperature`, which is above 0 and may be tiny.
# 2. Unless `top_k` is `None`, apply top-k and renormalise. `top_k` is from 1 to `V`.
# 3. Unless `top_p` is `None`, apply top-p to the result of step 2, and renormalise. `top_p` is above 0 and at most 1.
#    At 1, the row must stay as it is, up to rounding, even if its total comes to 0.9999999.
#
# Do not change `logits` in place. Any softmax is allowed. Ties are not checked: neither between two tokens, nor between
# a running total and a `top_p` below 1.
#
# <details><summary>Hint 1</summary>
#
# Both cuts are easy on a sorted row. Can you do all the work in that order, and put the result back at the end?
#
# </details>
# <details><summary>Hint 2</summary>
#
# In the third example by hand, `a` stays although its running total is above $p$, and `c` goes. For each of the two,
# what is the total of the tokens *before* it?
#
# </details>
# <details><summary>Hint 3</summary>
#
# `torch.sort?` shows how to choose the axis and the direction. Which of its two results could tell `scatter` where
# each probability belongs?
#
# </details>


# %%
def next_token_probs(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """Turn logits (B, V) into the probabilities (B, V) to sample from: temperature, then top-k, then top-p."""
    ### BEGIN SOLUTION
    ranked, order = (logits / temperature).sort(dim=-1, descending=True)
    if top_k is not None:
        ranked[:, top_k:] = -math.inf
    probs = softmax(ranked)
    if top_p is not None:
        before = probs.cumsum(dim=-1) - probs  # what the likelier tokens hold together
        probs = probs * (before < top_p)
        probs = probs / probs.sum(dim=-1, keepdim=True)
    return torch.zeros_like(probs).scatter(-1, order, probs)  # back into the order of the ids
    ### END SOLUTION


# %%
check(next_token_probs)

# %% [markdown] why="next_token_probs"
# On a sorted row, top-k is a slice and top-p a running total. Logits of minus infinity get a probability of 0, so the
# softmax renormalises for top-k by itself. Top-p keeps a token if the total *before* it is still short of `top_p`. That
# keeps the token that gets there, and always the first, so a row is never empty. `scatter` then undoes the sort:
# without it, the probabilities would belong to ranks and not to ids.

# %% [markdown]
# Here is what your trained model expects after a piece of the held-out text, and what is left of that after a
# temperature of 0.8 and a top-p of 0.7. The sign ␣ is a space.

# %% tags=["experiment"]
if ready(MiniGPT, CharTokenizer, next_token_probs):
    prompt = writing.opening(run.held_out_ids, tokenizer, setting.max_len)  # (1, T)
    with torch.no_grad():
        next_logits = gpt(prompt)[:, -1]
    own = next_token_probs(next_logits)[0]
    writing.choices(own, next_token_probs(next_logits, temperature=0.8, top_p=0.7)[0], prompt[0], tokenizer)

# %% [markdown]
# Now move the sliders. Which control can set a bar to 0? Can any of them change the *order* of the bars?
#
# <details><summary>Answer</summary>
#
# Top-k and top-p set bars to 0. A low temperature only makes them tiny. None of the three changes the order.
#
# </details>

# %% tags=["experiment"]
if ready(MiniGPT, CharTokenizer, next_token_probs):
    style = {"description_width": "7em"}

    @interact(
        temperature=SelectionSlider(options=[0.1, 0.3, 0.5, 0.8, 1.0, 1.5, 3.0], value=3.0, style=style),
        top_k=SelectionSlider(options=sorted({min(k, V) for k in (1, 3, 5, 10, V)}), value=V, style=style),
        top_p=SelectionSlider(options=[0.1, 0.3, 0.5, 0.7, 0.9, 1.0], value=1.0, style=style),
    )
    def show_choices(temperature: float, top_k: int, top_p: float) -> None:
        steered = next_token_probs(next_logits, temperature, top_k, top_p)
        writing.choices(own, steered[0], prompt[0], tokenizer)


# %% [markdown]
# ## 6. Writing
#
# The text that we start from is the **prompt**. To continue it, call the model, draw one token, append it, and repeat.
# `torch.multinomial` does the drawing. It takes probabilities `(B, V)` and the number of ids to draw for each row, and
# returns those ids, with the shape `(B, number)`.
#
# There is one catch. The table of positions has `max_len` rows, so the model cannot read a longer text. We show it only
# the last `max_len` tokens. The window slides along, and whatever has left it is forgotten.
#
# **By hand.** `max_len` is 4, the prompt is `abc`, and the draws are `d`, `e` and `f`. What does the model read in each
# of the three calls, and what is the result?
#
# <details><summary>Answer</summary>
#
# It reads `abc`, `abcd` and `bcde`. The result is `abcdef`: only the model's view is cut, never the text.
#
# </details>
#
# ### Exercise: `generate`
#
# `ids` holds prompts, of shape `(B, T)`. `T` is at least 1, and may be more than `max_len`. Return the prompts followed
# by `max_new_tokens` new ids (0 or more), as an int64 tensor. There is no end token.
#
# - `model(ids)` returns logits `(B, T, V)`, as your `MiniGPT` does. Use the model only through this call: the check
#   passes a made-up one. It is already in eval mode.
# - In each call, the model sees as much of the end of the text as `max_len` allows.
# - Draw from `next_token_probs`, with the three options. Every row, step and call gets a draw of its own, so set no seed.
#
# The line `@torch.no_grad()` switches gradients off for the whole function.
#
# <details><summary>Hint 1</summary>
#
# Start from `greedy_decode`. What can go, now that no row finishes? The model predicts at every position: which
# prediction is about a token that you do not have yet?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Try `"abcdef"[-4:]` and `"abc"[-4:]`. Does a short text need a case of its own?
#
# </details>


# %%
@torch.no_grad()
def generate(
    model: Callable[[Tensor], Tensor],
    ids: Tensor,
    max_new_tokens: int,
    max_len: int,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> Tensor:
    """Continue the prompts ids (B, T) by sampling. Return (B, T + max_new_tokens)."""
    ### BEGIN SOLUTION
    for _ in range(max_new_tokens):
        logits = model(ids[:, -max_len:])[:, -1]  # (B, V)
        probs = next_token_probs(logits, temperature, top_k, top_p)
        ids = torch.cat([ids, torch.multinomial(probs, 1)], dim=1)
    return ids
    ### END SOLUTION


# %%
check(generate)

# %% [markdown] why="generate"
# Only the last position predicts a token that we do not have yet, so only its logits are used. The slice to `max_len`
# cuts what the model sees, while `ids` keeps the whole text, and a shorter text passes through that slice whole.
# `torch.multinomial` draws for each row separately and returns `(B, 1)`, ready to be joined on.

# %% [markdown]
# Now your model writes. We let it continue the same prompt in several ways.
#
# **Predict.** Greedy decoding, which is `top_k=1`, takes the best guess at every step. Will it give the best text?

# %% tags=["experiment"]
if ready(MiniGPT, CharTokenizer, next_token_probs, generate):
    seed()
    ways = {
        "greedy": {"top_k": 1},
        "temperature 0.5": {"temperature": 0.5},
        "temperature 1": {},
        "temperature 2": {"temperature": 2.0},
        "top-k 5": {"top_k": 5},
        "top-p 0.8": {"top_p": 0.8},
    }
    written = {}
    for name, options in ways.items():
        rows = generate(gpt, prompt.repeat(6, 1), 200, setting.max_len, **options).tolist()
        written[name] = [tokenizer.decode(row[prompt.shape[1] :]) for row in rows]
        print(f"\n――― {name} ―――\n{tokenizer.decode(rows[0])}")

# %% [markdown] tags=["afterwards"]
# It is not Shakespeare: the model is tiny, and its window holds about six words. But nobody told it that there are
# words, or lines, or speakers.

# %% [markdown]
# Let us put numbers on what you see. We cut each written text into all its runs of five characters. A run is
# **familiar** if it also occurs in the training text, which is a rough test of spelling. It is **fresh** if it has not
# occurred earlier in the same written text.

# %% tags=["experiment"]
if ready(MiniGPT, CharTokenizer, next_token_probs, generate):
    familiar, fresh = writing.familiar_and_fresh(written, text[: len(run.train_ids)], length=5)
    writing.trade_off(familiar, fresh)
    expect(
        text_file or size != "small" or fresh["greedy"] < 0.5 < fresh["temperature 0.5"],
        "greedy decoding repeats itself",
    )
    expect(
        text_file
        or size != "small"
        or familiar["temperature 0.5"] > familiar["temperature 1"] > familiar["temperature 2"],
        "a higher temperature gives fewer familiar runs",
    )
    expect(
        text_file
        or size != "small"
        or all(familiar[name] > familiar["temperature 1"] and fresh[name] > 0.8 for name in ("top-k 5", "top-p 0.8")),
        "top-k and top-p mend spelling and stay fresh",
    )

# %% [markdown] tags=["afterwards"]
# Greedy decoding goes round in circles. Its next token depends on the window alone, so once a window comes back,
# everything after it comes back too. At a high temperature nearly every run is fresh, but few are
# spelled well. Top-k and top-p cut off the unlikely tokens, which improves the spelling and keeps most of the variety.

# %% [markdown]
# ## 7. The key/value cache
#
# `generate` is wasteful. To write token 101, it runs 100 tokens through every layer, and uses only the last result. It
# ran 99 of them a moment ago.
#
# Would those 99 come out the same again? Yes, because of the causal mask: a token's vectors depend only on the tokens
# up to it, in every layer. And all that a new token needs from the old ones is their keys and values. So each layer can
# keep those, in a **key/value cache**. The old queries have done their work, and are not kept.
#
# New tokens arrive in a **chunk**: the whole prompt at first, and then usually one token at a time. With $C$ tokens in
# the cache and $T$ in the chunk:
#
# $$K = [K_{\text{cache}};\ K_{\text{new}}] \qquad V = [V_{\text{cache}};\ V_{\text{new}}] \qquad
# \text{output} = \mathrm{Attention}(Q_{\text{new}}, K, V)$$
#
# The semicolon joins two tensors along the axis of the positions. (In this formula $V$ is the values.) The queries have
# shape `(B, H, T, Dh)`, and $K$ and $V$ have shape `(B, H, C + T, Dh)`. They are the cache for the next call.
#
# In the picture, six tokens arrive in chunks of 3, 1 and 2.

# %% tags=["figure"]
writing.chunks([3, 1, 2])

# %% [markdown]
# The last chunk has 2 queries and 6 keys, and its rows are `[1, 1, 1, 1, 1, 0]` and `[1, 1, 1, 1, 1, 1]`. The mask is no
# longer square, and its diagonal ends in the *bottom right* corner. A single new token may see everything, so a wrong
# mask can hide until a longer chunk meets a cache.
#
# **By hand.** A fourth chunk brings three more tokens. What shape has its mask, and how many keys does each query see?
#
# <details><summary>Answer</summary>
#
# It has 3 rows and 9 columns. The queries see the first 7, the first 8 and all 9 keys.
#
# </details>
#
# ### Exercise: `attend_with_cache`
#
# `q`, `k` and `v` belong to the new tokens, and have shape `(B, H, T, Dh)`. `cache` is `None` at the start, and
# otherwise a pair: the keys and the values of the earlier tokens, each `(B, H, C, Dh)`.
#
# Each new token attends to all cached tokens, to the new ones before it, and to itself. Return `output, (keys, values)`.
# The output has the shape of `q`. The pair is the new cache, with the oldest token first. You may use your
# `scaled_dot_product_attention`.
#
# <details><summary>Hint 1</summary>
#
# Which of the four axes counts the positions? `torch.cat` needs to know.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Find the last chunk's mask inside the picture's whole triangle. Which function makes that triangle, and which of its
# rows do you need? Make it on `q.device`.
#
# </details>


# %%
def attend_with_cache(
    q: Tensor, k: Tensor, v: Tensor, cache: tuple[Tensor, Tensor] | None = None
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """Let new tokens (B, H, T, Dh) attend causally to the cache and to each other. Return output, (all_k, all_v)."""
    ### BEGIN SOLUTION
    if cache is not None:
        k = torch.cat([cache[0], k], dim=2)  # (B, H, C + T, Dh)
        v = torch.cat([cache[1], v], dim=2)
    past = k.shape[2] - q.shape[2]
    mask = causal_mask(k.shape[2], q.device)[past:]  # (T, C + T)
    output, _ = scaled_dot_product_attention(q, k, v, mask)
    return output, (k, v)
    ### END SOLUTION


# %%
check(attend_with_cache)

# %% [markdown] why="attend_with_cache"
# The positions are axis 2, so the old keys and values go in front of the new ones there. The new queries are the *last*
# tokens of the text so far, so their mask is the last rows of the whole text's causal mask. Its first rows would treat
# them as the start of the text, and hide most of the cache. The joined keys and values are also the next cache.

# %% [markdown]
# ### The whole model, a chunk at a time
#
# Attention is the only step in which tokens meet. The norms, the FFN and the head work on each token alone, so they
# need only the new ones. Two things need care:
#
# - **Each layer has a cache of its own**, since each makes its own keys and values.
# - **The positions go on counting.** The new tokens stand at $C, \dots, C + T - 1$. Your `LearnedPositions` always starts
#   at row 0, so take the rows from its `weight` yourself.
#
# Your blocks know nothing of caches, so we reach inside them. For one block, with $x$ of shape `(B, T, D)`:
#
# | Step | With the block's |
# |---|---|
# | 1. Normalise $x$. | `norm1` |
# | 2. Project that to queries, keys and values, and split each into heads. | `attn.q_proj`, `attn.k_proj`, `attn.v_proj` |
# | 3. Attend, with this layer's cache. | |
# | 4. Merge the heads, project, and add the result to $x$. | `attn.out_proj` |
# | 5. Normalise the new $x$, apply the FFN, and add the result to $x$. | `norm2`, `ffn` |
#
# After the last block come the final norm and the head, as in `forward`.
#
# **By hand.** A model has 2 layers and $D = 64$. How many numbers do its caches hold for one text of 30 tokens?
#
# <details><summary>Answer</summary>
#
# 2 layers × 2 tensors × 30 × 64 = 7,680. The number of heads makes no difference. A cache buys time with memory, and
# lesson 14 shows a way to shrink it.
#
# </details>
#
# ### Exercise: `CachedGPT`
#
# `CachedGPT` **inherits** from your `MiniGPT`: it gets the same attributes and the same `forward`, so the same weights
# fit it. In `__init__`, store whatever else you need, but add no parameter. Then write the method `step`. (If you
# change `MiniGPT` later, run this class's cell again too.)
#
# - `ids`, of shape `(B, T)`, holds only the new tokens. `caches` is `None` at the start, and otherwise what the last call
#   returned: a list with one pair `(keys, values)` for each layer, in the layers' order.
# - Return `logits, caches`: the logits `(B, T, V)` that `forward` would give for these tokens as part of the whole text,
#   and a *new* list. Leave the old list as it is, and keep nothing on `self` between calls.
# - Old and new tokens together are at most `max_len`. `step` is used only in eval mode, so it needs no dropout.
#
# <details><summary>Hint 1</summary>
#
# Get `caches=None` right first: the result must equal that of `forward`. `split_heads` needs a number that no weight's
# shape reveals. Where can you get it?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Nobody passes you $C$. Which axis of which tensor has that length? And what should each layer get as its cache when
# there is no list yet?
#
# </details>


# %%
class CachedGPT(MiniGPT):
    """A MiniGPT that can also read a text in chunks."""

    def __init__(
        self,
        vocab_size: int,
        d_model: int,
        n_heads: int,
        d_ff: int,
        n_layers: int,
        max_len: int,
        dropout: float = 0.0,
        activation: Callable[[Tensor], Tensor] = F.gelu,
    ) -> None:
        super().__init__(vocab_size, d_model, n_heads, d_ff, n_layers, max_len, dropout, activation)
        ### BEGIN SOLUTION
        self.n_heads = n_heads
        ### END SOLUTION

    def step(self, ids: Tensor, caches: list | None = None) -> tuple[Tensor, list]:
        """Read the new tokens ids (B, T). Return their logits (B, T, V), and each layer's (keys, values)."""
        ### BEGIN SOLUTION
        past = 0 if caches is None else caches[0][0].shape[2]
        x = self.embed(ids) + self.positions.weight[past : past + ids.shape[1]]  # (B, T, D)
        new_caches = []
        for index, layer in enumerate(self.layers):
            attn, normed = layer.attn, layer.norm1(x)
            q, k, v = (split_heads(proj(normed), self.n_heads) for proj in (attn.q_proj, attn.k_proj, attn.v_proj))
            heads, cache = attend_with_cache(q, k, v, None if caches is None else caches[index])
            new_caches.append(cache)
            x = x + attn.out_proj(merge_heads(heads))
            x = x + layer.ffn(layer.norm2(x))
        return self.norm(x) @ self.embed.weight.T, new_caches
        ### END SOLUTION


# %%
check(CachedGPT)

# %% [markdown] why="CachedGPT"
# Axis 2 of any cached key tensor says how many tokens came before, and the rows of the position table start there.
# The loop is the Pre-LN block written out, so that `attend_with_cache` can take the place of its attention. Each layer
# reads its own pair, and the new pairs go into a fresh list, so the caller's old one stays valid. `n_heads` is stored
# because no weight's shape tells it.

# %% [markdown]
# A faster model is worth nothing if it is a different model. We copy your trained weights into a `CachedGPT`, and feed it
# six tokens: as 3 + 1 + 2, one by one, and as 3 + 1 + 2 with the caches thrown away.
#
# **Predict.** Which of the three will give the logits of one full pass?

# %% tags=["experiment"]
if ready(MiniGPT, CharTokenizer, CachedGPT):
    cached = CachedGPT(V, *setting.sizes, setting.dropout).to(device).eval()
    # not strict: `cached` may have extra buffers
    cached.load_state_dict(gpt.state_dict(), strict=False)
    six, errors = run.held_out_ids[None, :6], []
    for chunks, remember in [([3, 1, 2], True), ([1] * 6, True), ([3, 1, 2], False)]:
        caches, pieces = None, []
        for chunk in six.split(chunks, dim=1):
            logits, caches = cached.step(chunk, caches if remember else None)
            pieces.append(logits)
        errors.append((torch.cat(pieces, dim=1) - gpt(six)).abs().max().item())
        print(f"chunks {chunks}, {'with' if remember else 'without'} the caches: off by at most {errors[-1]:.1e}")
    expect(max(errors[:2]) < 1e-3 and errors[2] > 0.1, "chunks give the full pass's logits, but only with the caches")

# %% [markdown] tags=["afterwards"]
# With the caches, only rounding is left, however the text is cut. Without them, each chunk is read as if it were the
# start of a text.

# %% [markdown]
# Now for the speed. `with_cache` wraps a model so that your `generate` can use it unchanged: it is handed the whole
# text, and passes on only the part that is new.


# %%
def with_cache(model: nn.Module) -> Callable[[Tensor], Tensor]:
    """Return a stand-in for `model`, good for one text that grows up to max_len."""
    caches, pieces = None, []

    def read(ids: Tensor) -> Tensor:
        nonlocal caches
        if new := ids.shape[1] - sum(piece.shape[1] for piece in pieces):
            logits, caches = model.step(ids[:, -new:], caches)
            pieces.append(logits)
        return torch.cat(pieces, dim=1)

    return read


# %% [markdown]
# Time does not depend on what the weights have learned, so we take an untrained model with a longer context, on the CPU.
#
# **Predict.** To write 256 tokens, the plain loop runs 1 + 2 + ... + 256 = 32,896 tokens through the model, and the cached
# loop 256. Will it be 128 times as fast?

# %% tags=["experiment"]
if ready(MiniGPT, next_token_probs, generate, CachedGPT):
    seed()
    wide = training.initialise(CachedGPT(64, d_model=128, n_heads=4, d_ff=512, n_layers=2, max_len=256)).eval()
    start, seconds = torch.zeros(1, 1, dtype=torch.int64), {}
    for name, make in {"full pass": lambda: wide, "with the cache": lambda: with_cache(wide)}.items():
        seconds[name] = writing.seconds_per_call(lambda model: generate(model, start, 256, 256), make)

    milliseconds = {name: 1000 * values for name, values in seconds.items()}
    plots.curves(milliseconds, "The cost of one more token", "tokens so far", "milliseconds in the model")
    slow, fast = seconds.values()
    print(f"256 tokens: {slow.sum():.2f} s without the cache, {fast.sum():.2f} s with it")
    gain, late = slow.sum() / fast.sum(), slow[-20:].sum() / fast[-20:].sum()
    print(f"That is {gain:.1f} times as fast; for the last 20, {late:.1f}.")
    expect(1.5 < gain < 64, "the cache is faster, but far less than 128 times")
    expect(late > slow[:20].sum() / fast[:20].sum(), "the gain grows with the length")

# %% [markdown] tags=["afterwards"]
# The full pass gets dearer with every token, and the cached step hardly does. So the gain grows with the length of the
# text. It is far less than 128, because every call has a fixed cost: Python must start each operation, and every weight
# must be fetched from memory, for one token as for a hundred.

# %% [markdown]
# Our cache ends at `max_len`. When the window slides, every token gets a new position, and all the stored keys and
# values are out of date. Lesson 14 has positions for which only the distance between two tokens counts.
#
# ## 8. Make it yours
#
# **Your own prompt.** Edit the string and the options, and run the cell as often as you like. Try a speaker's name in
# capitals. Then try something that no play contains.

# %% tags=["experiment"]
my_prompt = "BRUTUS.\nWhat is the" if text_file is None else text[:10]

if ready(MiniGPT, CharTokenizer, next_token_probs, generate):
    try:
        my_ids = writing.encode_prompt(my_prompt, tokenizer).to(device)
        continued = generate(gpt, my_ids, 300, setting.max_len, temperature=0.8, top_p=0.9)
        print(tokenizer.decode(continued[0].tolist()))
    except GraderError as problem:
        print(problem)

# %% [markdown]
# For the rest, change the first cell of section 3, and run the notebook again from there.
#
# - **Your own text.** Set `text_file` to a plain text file in any language, ideally of 100,000 characters or more. Japanese
#   works as it is, since characters need no spaces between words. It has thousands of them, so training takes longer, and
#   the losses cannot be compared with those for English. On a short text, watch for overfitting: the bigram model may win.
# - **A larger model.** `size = "large"` has 1.8 million parameters and a context of 128. Training uses a GPU if there is
#   one. On a CPU it takes an hour or more.
# - **A run that survives.** Set `checkpoint` to a file name. The run saves itself there ten times. If you interrupt it, or
#   come back tomorrow, the training cell carries on from the file. A file that is damaged, or that belongs to another
#   text or setting, is refused with the reason.
#
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | The loss falls to almost 0, even on held-out text, but the model writes nonsense | The causal mask is missing. |
# | The first loss is many times $\ln V$ | The tied table starts with large values, so the logits do too. |
# | A shape error once the text is longer than `max_len` | The model gets the whole text, not its end. |
# | Top-p gives `nan` for a small `p` | The token that reaches `p` is dropped, so none is left. |
# | Good probabilities, but for the wrong tokens | The sorted row was not put back in order. |
# | With the cache, the first chunk is right and the later ones are wrong | The positions start again at 0, or the mask starts in the top left corner. |
# | A resumed run drifts away from the original | The checkpoint lacks the optimizer's state, the step or the random state. |
#
# ## Summary
#
# - A GPT is an embedding, positions, causal Pre-LN blocks, a final norm, and a head that is tied to the embedding.
# - It learns from plain text by predicting each next token. Judge it on held-out text, beside a simple rival.
# - A checkpoint holds all that the next step depends on, which is more than the weights.
# - Temperature, top-k and top-p trade variety against mistakes. They change the choice, and not the model.
# - Under a causal mask, old keys and values never change. A cache keeps them, and gives the same logits for less work.
#
# ## Written question
#
# A friend's text grows one token at a time, and after each token they run lesson 09's encoder on it, with six layers and
# no causal mask. They want to add a key/value cache. Why does the cache give exact results in your GPT, and not in their
# encoder? And why does your cache hold keys and values, but no queries? Four to six sentences are enough.

# %% [markdown] written="why_the_cache_is_exact" points=2
# **Model answer.** Under the causal mask, a token's vectors in every layer depend only on the tokens up to it, so a new
# token changes no earlier key or value. In the encoder, the earlier tokens also attend to the new one, so their outputs
# from the first layer change. The second layer makes its keys and values from those outputs, so from there on the cached
# ones are out of date. A query is used only to compute the output at its own position, and in the GPT the earlier outputs
# are finished. The new token brings its own query, but must compare it with every earlier key and mix every earlier value.
#
# **Rubric.**
#
# - 1 point: under the causal mask, earlier keys and values ignore new tokens. Without it, earlier vectors change, and
#   so do later layers' keys and values.
#   - 0.5 points: it explains why the cache is exact in the GPT, or why it is not in the encoder, but not both.
# - 1 point: a query serves only its own position's output, which is not needed again, while each new query needs all
#   the earlier keys and values.

# %% [markdown]
# ## Next
#
# Your model has about 100,000 parameters. GPT-3 has nearly the same design, and 175 billion. **What does size buy, and
# can you tell before you pay for it?** Lesson 13 counts, measures and predicts.
#
# ## Papers
#
# - Radford et al. (2019), [Language Models are Unsupervised Multitask Learners](https://cdn.openai.com/better-language-models/language_models_are_unsupervised_multitask_learners.pdf):
#   GPT-2. Section 2.3 describes the model.
# - Press and Wolf (2016), [Using the Output Embedding to Improve Language Models](https://arxiv.org/abs/1608.05859): weight tying.
# - Holtzman et al. (2019), [The Curious Case of Neural Text Degeneration](https://arxiv.org/abs/1904.09751): why the most
#   likely text repeats itself, and top-p.
# - Shazeer (2019), [Fast Transformer Decoding: One Write-Head is All You Need](https://arxiv.org/abs/1911.02150): what
#   decoding with a cache costs.
