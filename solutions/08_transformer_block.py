# %% [markdown]
# # 08 · The Transformer block
#
# You have built attention, the feed-forward network, the residual sum and the norm. **In what order do they go
# together, and does each of them earn its place?**
#
# In this lesson you will
#
# - write dropout, the last small part;
# - assemble the block in the order of the original paper, then in the order of GPT-2;
# - train stacks of your blocks on Shakespeare, and take parts out to see what breaks.
#
# It takes about 60 minutes. The experiments train for a minute or two in all.

# %%
import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import (
    CharTokenizer,
    FeedForward,
    LayerNorm,
    MultiHeadAttention,
    Residual,
    SinusoidalPositions,
    TokenEmbedding,
    causal_mask,
    gelu,
)
from grader.lessons import ablation, diagrams, plots
from grader.lessons.text import frequency_loss, load_text, next_token_batch, next_token_loss
from grader.lessons.training import History, initialise, train

device = get_device()

# %% tags=["figure"]
diagrams.model_map("block")

# %% [markdown]
# ## 1. Dropout
#
# A large model can learn its training text by heart, and then fail on any other. That is called **overfitting**.
# One remedy is to make the model's insides unreliable. A team in which anyone may be off sick tomorrow cannot
# leave a job to one person, and a layer whose inputs go missing at random cannot lean on one feature.
#
# During training, **dropout** tosses a coin for each element $x_i$ of a tensor:
#
# $$y_i = \begin{cases} 0 & \text{with probability } p \\ x_i \,/\, (1 - p) & \text{with probability } 1 - p \end{cases}$$
#
# The **rate** $p$ is the chance to be dropped; the original Transformer uses 0.1. The result $y$ has the shape of
# $x$. Every element gets its own toss, and every call tosses again.
#
# When the model is put to use, we want all of its features and no luck, so dropout does nothing: $y = x$. That is
# the reason for the division. It makes $y_i$ *on average* equal to $x_i$ in training too, so the next layer meets
# the same average in both situations.
#
# **By hand.** Take $x$ = `[3, 6, 9, 12]` and $p = 0.25$. The coins drop only the second element. What is $y$? And
# what is the average of $y_1$, the first element, over many calls?
#
# <details><summary>Answer</summary>
#
# The kept elements are divided by 0.75, so $y$ = `[4, 0, 12, 16]`. The first element is 4 in three calls out of
# four and 0 in the fourth, which averages 3.
#
# </details>
#
# ### Exercise: `dropout`
#
# `x` is a float tensor of any shape, and `0 <= p < 1`. If `training` is true, set each element to 0 with
# probability `p`, independently of the others and of earlier calls, and scale the kept ones by `1 / (1 - p)`.
# Otherwise return the values of `x` as they are. The result has the shape, dtype and device of `x`. Gradients must
# pass through it, and `x` itself must not change. Do not use `F.dropout`, `nn.Dropout` or another built-in dropout.
#
# The check looks at the statistics of many calls, so you may draw your random numbers in any way.
#
# <details><summary>Hint 1</summary>
#
# A number drawn evenly from 0 to 1 is below 0.25 a quarter of the time. How many such numbers do you need?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Compare `torch.rand_like?` with `torch.randn_like?`. In a product, `True` counts as 1 and `False` as 0.
#
# </details>


# %%
def dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """In training, zero each element of x with probability p and scale the others by 1 / (1 - p)."""
    ### BEGIN SOLUTION
    if not training or p == 0:
        return x
    keep = torch.rand_like(x) >= p
    return x * keep / (1 - p)
    ### END SOLUTION


# %%
check(dropout)

# %% [markdown] why="dropout"
# `rand_like` draws one number from 0 to 1 for each element, on the device of `x`. It is at least `p` with probability
# $1 - p$, so that comparison marks the elements to *keep*; the other way round would drop the wrong share at every
# rate but 0.5. Multiplying makes a new tensor, so `x` is unchanged and the gradient passes through the kept elements.
# The division happens only in training, where it makes up for what was dropped.

# %% [markdown]
# Here is a tensor of ones, five tokens with six features each, after three calls with $p = 0.5$.

# %% tags=["experiment"]
if ready(dropout):
    seed()
    ones = torch.ones(5, 6)
    calls = {
        "training, first call": dropout(ones, 0.5, True),
        "training, second call": dropout(ones, 0.5, True),
        "not training": dropout(ones, 0.5, False),
    }
    plots.heatmaps(calls, xlabel="feature", ylabel="token", scale="value", numbers=True)
    average = dropout(torch.ones(100_000), 0.5, True).mean().item()
    print(f"The average of 100,000 ones after dropout: {average:.3f}")
    expect(abs(average - 1) < 0.02, "dropout keeps the average")

# %% [markdown]
# ### Train mode and eval mode
#
# Nobody wants to pass `training` down through every layer by hand. So each `nn.Module` has a flag,
# `self.training`. The call `model.train()` sets it in a model and in all the modules inside it, and `model.eval()`
# clears it. Neither call trains or evaluates anything: they only set the flag. PyTorch's `nn.Dropout(p)` is a
# module that does what your function does, and reads its own flag.

# %%
model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5))
print("new:          ", model[1].training)
model.eval()
print("after eval(): ", model[1].training)
model.train()
print("after train():", model[1].training)

# %% [markdown]
# A new module is in train mode. If a finished model gives two different answers to one input, look for a missing
# `model.eval()`.
#
# ## 2. The block of the paper: Post-LN
#
# A block has two **sublayers**, with two jobs. In attention, each token gathers information from the others. In the
# feed-forward network (FFN), each token works alone on what it has gathered. Each sublayer's output passes through
# dropout, is added to the sublayer's input, and is normalised. The norm comes *after* the sum, so this order is
# called **Post-LN**. The original Transformer and BERT (lesson 09) use it.
#
# $$h = \mathrm{LayerNorm}_1\big(x + \mathrm{Dropout}(\mathrm{Attention}(x))\big)$$
#
# $$y = \mathrm{LayerNorm}_2\big(h + \mathrm{Dropout}(\mathrm{FFN}(h))\big)$$
#
# The input $x$, the halfway result $h$ and the output $y$ all have shape `(B, T, D)`: batch, length, width.
# Attention here is multi-head self-attention. The two norms are separate layers, each with its own gain and shift.

# %% tags=["figure"]
diagrams.chain(
    "Post-LN: the norm follows each sum",
    ["x", "attn", "dropout", "+", "norm1", "ffn", "dropout", "+", "norm2", "y"],
    shapes={0: "(B, T, D)", 4: "gives h", 9: "(B, T, D)"},
    skips=[(0, 3), (4, 7)],
    lit=[4, 8],
)

# %% [markdown]
# The two arrows over the top are the **skip paths** of lesson 06. Dropout never touches them. It can remove part
# of a sublayer's suggestion, but not what the token already knew.
#
# **By hand.** A token is $x$ = `[1, 3, 2]`, and attention gives `[1, 1, 4]` for it. The FFN multiplies its input by
# $-2$. The norms have gain 1 and shift 0, and there is no dropout. What are $h$ and $y$?
#
# <details><summary>Answer</summary>
#
# The first sum is `[2, 4, 6]`, which you normalised in lesson 07: $h$ = `[-1.2247, 0, 1.2247]`. The second sum is
# $h - 2h = -h$. It is normalised already, so $y$ = `[1.2247, 0, -1.2247]`.
#
# </details>
#
# ### Exercise: `PostLNBlock`
#
# Build the block from your earlier parts. It has these four attributes, and no other parameters:
#
# | Attribute | What it is |
# |---|---|
# | `attn` | a `MultiHeadAttention` of width `d_model`, with `n_heads` heads |
# | `ffn` | a `FeedForward` with hidden width `d_ff`, which uses `activation` |
# | `norm1`, `norm2` | a `LayerNorm` each, with the default `eps` of 1e-5: the first for attention, the second for the FFN |
#
# `forward(x, mask=None)` follows the two formulas, and returns one tensor of shape `(B, T, D)` without changing
# `x`. It hands `mask` to the attention as it is, and adds no mask of its own. Dropout at the rate `dropout` acts on
# each sublayer's output, nowhere else, and only in train mode. You may use your own function or `nn.Dropout`.
#
# If `n_heads` does not divide `d_model`, the block raises a `ValueError`; your `MultiHeadAttention` sees to that.
# Do not use `nn.TransformerEncoderLayer`.
#
# <details><summary>Hint 1</summary>
#
# Your attention is called as `forward(x, memory=None, mask=None)`. Where would a second argument without a name
# end up? And how many things come back?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Inside `__init__`, the name `dropout` is the rate, a number. Inside `forward`, it is your function again. What must
# `__init__` keep for later, and where can `forward` find out the mode?
#
# </details>
# <details><summary>Hint 3</summary>
#
# Follow the second skip path in the diagram with your finger. Does it start before or after `norm1`?
#
# </details>


# %%
class PostLNBlock(nn.Module):
    """Attention, then the feed-forward network, each followed by Add & Norm."""

    def __init__(
        self,
        d_model: int,
        n_heads: int,
        d_ff: int,
        dropout: float = 0.0,
        activation: Callable[[Tensor], Tensor] = torch.relu,
    ) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.attn = MultiHeadAttention(d_model, n_heads)
        self.ffn = FeedForward(d_model, d_ff, activation)
        self.norm1 = LayerNorm(d_model)
        self.norm2 = LayerNorm(d_model)
        self.p = dropout
        ### END SOLUTION

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        ### BEGIN SOLUTION
        attended, _ = self.attn(x, mask=mask)
        h = self.norm1(x + dropout(attended, self.p, self.training))
        return self.norm2(h + dropout(self.ffn(h), self.p, self.training))
        ### END SOLUTION


# %%
check(PostLNBlock)

# %% [markdown] why="PostLNBlock"
# Each half is one of the formulas: sublayer, dropout, sum, norm. The second sum starts from `h`, the normalised
# result of the first, and not from `x`. The mask goes in by name, because the attention's second argument is
# `memory`, and the weights that come back with the output are thrown away. The rate is kept as `self.p`, and
# `self.training` is read at every call, so that `eval()` switches dropout off.

# %% [markdown]
# ## 3. The block of GPT-2: Pre-LN
#
# In Post-LN, the way from the input to the output leads through two norms in every block. In a stack of 12 blocks,
# the direct path that lesson 06 promised is interrupted 24 times.
#
# **Pre-LN** moves each norm onto the side road, *before* its sublayer. The sublayer reads a normalised copy, and
# its output is added to the untouched original. GPT-2 and most later language models use this order.
#
# $$h = x + \mathrm{Dropout}\big(\mathrm{Attention}(\mathrm{LayerNorm}_1(x))\big)$$
#
# $$y = h + \mathrm{Dropout}\big(\mathrm{FFN}(\mathrm{LayerNorm}_2(h))\big)$$
#
# The parts and the shapes are the same as before. This is the block that you will stack into a GPT in lesson 12.

# %% tags=["figure"]
diagrams.chain(
    "Pre-LN: the norm comes before each sublayer",
    ["x", "norm1", "attn", "dropout", "+", "norm2", "ffn", "dropout", "+", "y"],
    shapes={0: "(B, T, D)", 4: "gives h", 9: "(B, T, D)"},
    skips=[(0, 4), (4, 8)],
    lit=[1, 5],
)

# %% [markdown]
# You can now get from $x$ to $y$ along the skip paths and meet nothing but sums. The running total that travels
# this way through a stack is called the **residual stream**. No block normalises it, so a Pre-LN *model* puts one
# last norm after its final block.
#
# **By hand.** A token is $x$ = `[2, 4, 6]`, and both sublayers give zeros. What does each kind of block return?
#
# <details><summary>Answer</summary>
#
# Pre-LN adds zeros twice and returns `[2, 4, 6]`: a block with nothing to say changes nothing. Post-LN returns
# `[-1.2247, 0, 1.2247]`, because its norms act whatever the sublayers do.
#
# </details>
#
# ### Exercise: `PreLNBlock`
#
# Write the Pre-LN block. The attributes `attn`, `ffn`, `norm1` and `norm2`, the arguments, and the rules for the mask,
# dropout and errors are those of `PostLNBlock`. Queries, keys and values all come from the normalised copy. The
# block has no final norm. Do not use `nn.TransformerEncoderLayer`.
#
# <details><summary>Hint 1</summary>
#
# Each half of the block needs its input twice: once normalised, and once as it came. What is lost if you give the
# normalised copy the same name?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Test your code against the example above, in your head. If both sublayers gave zeros, would `x` come out?
#
# </details>


# %%
class PreLNBlock(nn.Module):
    """Attention, then the feed-forward network, each reading a normalised copy of what it adds to."""

    def __init__(
        self,
        d_model: int,
        n_heads: int,
        d_ff: int,
        dropout: float = 0.0,
        activation: Callable[[Tensor], Tensor] = torch.relu,
    ) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.attn = MultiHeadAttention(d_model, n_heads)
        self.ffn = FeedForward(d_model, d_ff, activation)
        self.norm1 = LayerNorm(d_model)
        self.norm2 = LayerNorm(d_model)
        self.p = dropout
        ### END SOLUTION

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        ### BEGIN SOLUTION
        attended, _ = self.attn(self.norm1(x), mask=mask)
        h = x + dropout(attended, self.p, self.training)
        return h + dropout(self.ffn(self.norm2(h)), self.p, self.training)
        ### END SOLUTION


# %%
check(PreLNBlock)

# %% [markdown] why="PreLNBlock"
# The parts are those of `PostLNBlock`, and only the norms have moved. Each normalised copy goes straight into its
# sublayer and is never given a name, so the sums use `x` and `h` as they came. Writing `x = self.norm1(x)` first is
# the trap: the skip path would carry the normalised copy, and the direct path through the stack would be lost.

# %% [markdown]
# ## 4. The same as PyTorch's
#
# PyTorch ships the block as `nn.TransformerEncoderLayer`. It is Post-LN unless you pass `norm_first=True`. It keeps
# the query, key and value projections in one matrix, and has other names for the rest. A `state_dict` is a module's
# parameters by name, so we can rename yours and load them into it.


# %%
def pytorch_twin(block: nn.Module, norm_first: bool) -> nn.Module:
    """Return PyTorch's layer with the weights of a block of width 32, with 4 heads and d_ff = 64."""
    twin = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True, norm_first=norm_first)
    same = {"self_attn.out_proj": block.attn.out_proj, "linear1": block.ffn.fc1, "linear2": block.ffn.fc2}
    same |= {"norm1": block.norm1, "norm2": block.norm2}
    joined = (block.attn.q_proj, block.attn.k_proj, block.attn.v_proj)
    state = {}
    for kind in ("weight", "bias"):
        state |= {f"{name}.{kind}": getattr(layer, kind) for name, layer in same.items()}
        state[f"self_attn.in_proj_{kind}"] = torch.cat([getattr(layer, kind) for layer in joined])
    twin.load_state_dict(state)
    return twin


# %% [markdown]
# In this layer's mask, `True` means *blocked*, so we flip ours with `~`. We compare without dropout, which PyTorch
# also applies to the attention weights and inside the FFN.

# %% tags=["experiment"]
if ready(PostLNBlock, PreLNBlock, causal_mask):
    seed()
    x, mask = torch.randn(2, 10, 32), causal_mask(10)
    for kind, norm_first in [(PostLNBlock, False), (PreLNBlock, True)]:
        block = initialise(kind(32, 4, 64))
        gap = (block(x, mask) - pytorch_twin(block, norm_first)(x, ~mask)).abs().max().item()
        print(f"{kind.__name__}: the largest difference from PyTorch is {gap:.0e}")
        expect(gap < 1e-4, "your block and PyTorch's differ only by rounding")

# %% [markdown]
# ## 5. Blocks stack
#
# A block returns the shape that it was given, whatever the number of heads. So its output can be the next block's
# input, and a deeper model is just a longer list. Each block, also called a **layer**, has its own weights.
#
# Two more things must survive the stacking. Under a causal mask, no head of any layer may let a later token affect
# an earlier one. And the gradient must get back to the first layer.
#
# One backward pass tests both. We stack six blocks, and take a loss from the output at position 4 alone. Its gradient
# should reach the input at positions 0 to 4, and be zero at the later ones.

# %% tags=["experiment"]
if ready(PostLNBlock, causal_mask):
    seed()
    for n_heads in (1, 2, 8):
        stack = [initialise(PostLNBlock(32, n_heads, 64)) for _ in range(6)]
        x = torch.randn(2, 10, 32, requires_grad=True)
        y = x
        for block in stack:
            y = block(y, causal_mask(10))
        (y[:, 4] * torch.randn(32)).sum().backward()  # a loss that looks at position 4 only
        past, future = x.grad[:, :5].norm().item(), x.grad[:, 5:].norm().item()
        print(f"H = {n_heads}: shape {tuple(y.shape)}, gradient at positions 0-4: {past:.2f}, at 5-9: {future:.2f}")
        expect(y.shape == x.shape, "the shape stays the same")
        expect(0.01 < past < math.inf and future < 1e-6, "the gradient reaches the past, and only the past")

# %% [markdown]
# It helps to know which of a block's numbers come from where.
#
# | Learned in training | Chosen by you (**hyperparameters**) | Fixed by the design |
# |---|---|---|
# | The weights and biases of attention's four projections | The width $D$ and the number of heads $H$ | The head width $D / H$, and the scale $1 / \sqrt{D / H}$ |
# | The weights and biases of the FFN's two layers | The hidden width `d_ff` and the activation | The softmax and the residual sums |
# | The gain and shift of each norm | The dropout rate, the order, and the number of blocks | Each norm's mean and variance formula |
#
# The attention *weights* that you plotted in lesson 02 are in none of the columns. They are computed afresh from
# each input.
#
# ## 6. A model to experiment on
#
# To see whether a part earns its place, we give the model a job: read up to 16 characters of Shakespeare, and
# predict the next one. The label at each position is simply the character that follows.

# %%
if ready(CharTokenizer):
    text = load_text()
    tokenizer = CharTokenizer(text)
    ids = torch.tensor(tokenizer.encode(text), device=device)
    print(f"{len(text):,} characters, {tokenizer.vocab_size} different ones")
    start = text.index("Friends, Romans")
    print("input: ", repr(text[start : start + 16]))
    print("labels:", repr(text[start + 1 : start + 17]))

    baselines = {"best without any input": frequency_loss(ids)}
    baselines["best from one character"] = ablation.pair_loss(ids[:-1], ids[1:])
    for name, loss in baselines.items():
        print(f"{name}: a loss of {loss:.2f}")
    blind, one_character = baselines.values()

# %% [markdown]
# Those two losses are cross-entropies, found by counting, and they are our yardsticks. A model at 3.34 knows only
# that `e` is commoner than `z`. A model below 2.46 must be using characters before the current one.
#
# The model is the map from the top of this lesson, at a width of 32. Its **head**, which is no attention head, is a
# linear layer that turns each token's vector into one logit per character. An `nn.ModuleList` is a list whose modules
# PyTorch can see; the parameters in a plain list would never be trained.


# %%
class CharModel(nn.Module):
    """Predict the next character at every position, with the blocks that it is given."""

    def __init__(self, vocab_size: int, blocks: list[nn.Module], final_norm: bool) -> None:
        super().__init__()
        self.embed = nn.Sequential(TokenEmbedding(vocab_size, 32, scale=True), SinusoidalPositions(32, 16))
        self.blocks = nn.ModuleList(blocks)
        self.norm = LayerNorm(32) if final_norm else nn.Identity()
        self.head = nn.Linear(32, vocab_size)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.embed(inputs)  # (B, T, D)
        mask = causal_mask(inputs.shape[1], inputs.device)
        for block in self.blocks:
            x = block(x, mask)
        return self.head(self.norm(x))  # (B, T, V)


# %% [markdown]
# `build` makes a model with fresh weights, and can switch off parts of your blocks. `fit` trains it with Adam, from
# the same seed every time, so that runs with equal batch sizes see the same text.


# %%
def build(kind: type, depth: int, without: tuple[str, ...] = (), p: float = 0.0) -> nn.Module:
    blocks = [ablation.remove(kind(32, 2, 64, p), *without) for _ in range(depth)]
    model = CharModel(tokenizer.vocab_size, blocks, final_norm=kind is PreLNBlock)
    seed()
    return initialise(model).to(device)


def batch_loss(model: nn.Module, data: Tensor, size: int) -> Tensor:
    return next_token_loss(model, data, size, context=16)


def fit(
    label: str, model: nn.Module, data: Tensor, lr: float, steps: int = 150, size: int = 16, warmup: int = 0
) -> History:
    seed(1)
    return train(model, lambda: batch_loss(model, data, size), steps, lr, label, warmup)


# %% [markdown]
# ## Experiment 1: take out the residuals
#
# Removing a part to see what it did is called an **ablation**. We train three stacks of 12 Post-LN layers: the whole
# block, the block without its residual sums, and attention alone, with no residuals, norms or FFN.
#
# Beside the loss we plot the **gradient norm**: the length of all the parameters' gradients, taken as one vector.
#
# **Predict.** The paper is called *Attention Is All You Need*. How far will attention alone get?

# %% tags=["experiment"]
if ready(PostLNBlock, CharTokenizer, TokenEmbedding, SinusoidalPositions, causal_mask):
    models = {
        "whole block": build(PostLNBlock, 12),
        "no residuals": build(PostLNBlock, 12, without=("residuals",)),
        "attention alone": build(PostLNBlock, 12, without=("residuals", "norms", "ffn")),
    }
    deep = {name: fit(name, model, ids, lr=1e-3) for name, model in models.items()}
    ablation.compare_runs(deep, "12 Post-LN layers", {"best without any input": blind})

    expect(deep["whole block"].final_loss < blind - 0.4, "the whole block learns from its input")
    expect(
        all(abs(deep[name].final_loss - blind) < 0.12 for name in ("no residuals", "attention alone")),
        "both damaged models do no better than ignoring the input",
    )
    expect(
        all(min(deep[name].gradient_norms) > 0.02 for name in ("no residuals", "attention alone")),
        "both damaged models still have a gradient",
    )

# %% [markdown] tags=["afterwards"]
# Both damaged models end at the yardstick for ignoring the input. Their gradient norm is not zero, so that number
# alone would not have told you what is wrong.

# %% [markdown]
# A loss says how well a model does, and not why. So we look inside. After each layer we take the cosine similarity
# (lesson 01) between the vectors of different tokens in one sequence.
#
# **Predict.** From layer to layer, do the tokens grow more alike or less? Is it the same in all three models?

# %% tags=["experiment"]
if ready(PostLNBlock, CharTokenizer, TokenEmbedding, SinusoidalPositions, causal_mask):
    seed()
    inputs, _ = next_token_batch(ids, 32, context=16)
    alike = {name: ablation.token_similarity(model, inputs) for name, model in models.items()}
    plots.curves(alike, "How alike the tokens of a sequence are", "layers passed", "mean cosine similarity")
    expect(max(alike["whole block"]) < 0.8, "with residuals, the tokens stay different")
    expect(min(alike["no residuals"][6], alike["attention alone"][6]) > 0.98, "without them, the tokens collapse")

# %% [markdown] tags=["afterwards"]
# Without residuals, all the tokens point the same way after a few layers. Attention replaces each token with a
# weighted average, and averages of averages grow alike, as paints do when you keep mixing them. The head then gets
# the same vector whatever the character was. The skip path prevents this: each token keeps its own vector, and the
# average is only added to it.

# %% [markdown]
# ## Experiment 2: take out one sublayer
#
# Now we keep the residuals and the norms, and remove only the FFN, or only attention. These models have one layer, so
# we can afford more steps and larger batches.
#
# **Predict.** Which removal costs more? One of the three models can never get below the line "best from one
# character", however long it trains. Which one?

# %% tags=["experiment"]
if ready(PostLNBlock, CharTokenizer, TokenEmbedding, SinusoidalPositions, causal_mask):
    removed = {"whole block": (), "no FFN": ("ffn",), "no attention": ("attention",)}
    shallow = {
        name: fit(name, build(PostLNBlock, 1, without=parts), ids, lr=1e-2, steps=700, size=32)
        for name, parts in removed.items()
    }
    ablation.compare_runs(shallow, "One Post-LN layer", {"best from one character": one_character})

    expect(
        shallow["no attention"].final_loss > one_character - 0.02,
        "without attention, the loss stays above the yardstick",
    )
    expect(
        max(shallow["whole block"].final_loss, shallow["no FFN"].final_loss) < one_character - 0.05,
        "with attention, the loss gets below the yardstick",
    )
    expect(
        shallow["whole block"].final_loss < shallow["no FFN"].final_loss < shallow["no attention"].final_loss - 0.1,
        "the FFN is missed too, but less than attention",
    )

# %% [markdown] tags=["afterwards"]
# Attention is the only part that moves information between positions. Without it, the model sees one character and
# nothing before it, so it levels out just above the line.
#
# The FFN is missed too, but less: the model can still gather the context, and has fewer ways to work on it. This is a
# tiny model after a few seconds of training, and an ablation speaks only for the setting in which it ran. Set
# `steps=3000` and watch the gap between "whole block" and "no FFN".

# %% [markdown]
# ## Experiment 3: Post-LN against Pre-LN
#
# Back to 12 layers. Experiment 1 used a learning rate of 0.001. We get impatient, and try both orders at eight times
# that rate. One more run, of Post-LN, uses **warm-up**: the rate starts near 0 and rises to its full size over the
# first 100 steps.
#
# **Predict.** The two blocks have the same parts. Will the three runs end close together? If not, put them in order.

# %% tags=["experiment"]
if ready(PostLNBlock, PreLNBlock, CharTokenizer, TokenEmbedding, SinusoidalPositions, causal_mask):
    bold = {
        "Post-LN": fit("Post-LN, rate 0.008", build(PostLNBlock, 12), ids, 8e-3),
        "Pre-LN": fit("Pre-LN, rate 0.008", build(PreLNBlock, 12), ids, 8e-3),
        "Post-LN, warm-up": fit("Post-LN, warm-up", build(PostLNBlock, 12), ids, 8e-3, warmup=100),
    }
    ablation.compare_runs(bold, "12 layers, rate 0.008", {"best without any input": blind})

    expect(bold["Post-LN"].final_loss > blind - 0.15, "at the high rate, Post-LN gets stuck")
    expect(bold["Pre-LN"].final_loss < blind - 0.6, "at the high rate, Pre-LN learns")
    expect(bold["Post-LN, warm-up"].final_loss < blind - 0.4, "warm-up rescues Post-LN")

# %% [markdown] tags=["afterwards"]
# At this rate Post-LN ends where the model without residuals did, while Pre-LN learns well. Warm-up rescues Post-LN,
# which tells us that the harm is done by large steps at the very start. The original Transformer was trained with
# 4,000 warm-up steps.
#
# We chose the rate and the depth to show this difference. It does not make Pre-LN the better model in every
# setting. It makes it the more forgiving one, and that counts when a single run takes weeks.

# %% [markdown]
# ## Experiment 4: a very short text
#
# One part is still untested: dropout. We give Pre-LN models of 1, 2 and 4 layers only the first 1,000
# characters of the text, and let them see those about 40 times over. A second model of 4 layers trains with dropout,
# at a rate of 0.3. Then we measure the loss in eval mode, on that text and on the 2,000 characters that follow it.
#
# **Predict.** Which model does best on the text that it has seen? Is the same one best on new text?

# %% tags=["experiment"]
if ready(PreLNBlock, CharTokenizer, TokenEmbedding, SinusoidalPositions, causal_mask):
    seen, unseen = {}, {}
    for name, depth, p in [("1 layer", 1, 0.0), ("2 layers", 2, 0.0), ("4 layers", 4, 0.0), ("4, dropout 0.3", 4, 0.3)]:
        model = build(PreLNBlock, depth, p=p)
        fit(name, model, ids[:1000], lr=5e-3, steps=150)  # leaves the model in eval mode
        seed()
        with torch.no_grad():
            seen[name] = batch_loss(model, ids[:1000], 256).item()
            unseen[name] = batch_loss(model, ids[1000:3000], 256).item()
    ablation.seen_and_unseen(seen, unseen)

    expect(all(unseen[name] > seen[name] + 0.6 for name in seen), "every model does much worse on new text")
    expect(seen["4 layers"] < seen["1 layer"] - 0.05, "4 layers fit the training text better than 1")
    expect(unseen["4 layers"] > unseen["1 layer"] - 0.1, "the extra layers do not help on new text")
    expect(seen["4, dropout 0.3"] > seen["4 layers"], "dropout makes the training text harder to learn")
    expect(unseen["4, dropout 0.3"] < unseen["4 layers"] - 0.05, "dropout helps on new text")

# %% [markdown] tags=["afterwards"]
# Four layers fit the training text better than one, and are no better on new text: the extra room went into
# memorising. Dropout gives up some of the fit and does better on new text. It narrows the gap, but does not close
# it. No trick makes up for having only 1,000 characters.
#
# A low training loss therefore proves little. Always measure on text that the model has not seen. Lesson 13 does
# so for models of many sizes, and asks how much text each of them needs.

# %% [markdown]
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | An error about a tuple | Attention returns its output *and* its weights. |
# | It works without a mask, and crashes with one | The mask is passed in the place of `memory`. |
# | `'float' object is not callable` | The rate `dropout` is used as if it were the function. |
# | Two calls in eval mode differ | Dropout does not read `self.training`. |
# | A Pre-LN block with silent sublayers changes its input | The skip path carries the normalised copy. |
# | One norm's gain never changes in training | The other norm is used twice. |
# | A deep Post-LN model stays at the loss of guessing | The learning rate is too high at the start, or a residual sum is missing. |
#
# ## Summary
#
# - A block is attention and then an FFN, each with dropout, a residual sum and a norm. It keeps the shape, so blocks
#   stack.
# - Post-LN normalises each sum. Pre-LN normalises each sublayer's input, leaves the skip path alone, and is
#   easier to train.
# - Attention brings in the context, and the residuals keep the tokens from collapsing into one.
# - Dropout acts only in train mode, and makes learning by heart harder.
#
# ## Written question
#
# A friend trains 12 Post-LN layers on our text. The loss drops to 3.3 and stays there, and the friend concludes that
# the model is too small and needs 24 layers. What does a loss of 3.3 say about the model's predictions? Name two
# likelier causes from this lesson, each with a test or a remedy. Four to six sentences are enough.

# %% [markdown] written="stuck_at_guessing" points=2
# **Model answer.** A loss of 3.3 is what you get by predicting each character by its frequency, so the model makes
# no use of its input. Size is not the problem, since one layer does far better. One likely cause is a learning rate
# that is too high at the start for a deep Post-LN stack: lower it, add warm-up, or change to Pre-LN. Another is a
# missing residual sum, which lets attention average all the tokens into one vector. To test for that, set the
# sublayers' outputs to zero, and see whether different tokens still give different outputs.
#
# **Rubric.**
#
# - 0.5 points: 3.3 is the loss of guessing by frequency, so the predictions ignore the input.
# - 0.75 points: it names too high an early learning rate as a cause, and gives a remedy.
#   - 0.25 points: it names too high an early learning rate as a cause, but gives no test or remedy.
# - 0.75 points: it names missing or broken residual sums as a cause, and gives a test or a remedy.
#   - 0.25 points: it names missing or broken residual sums as a cause, but gives no test or remedy.
#
# For the learning rate, accept a lower rate, warm-up or Pre-LN. For the residual sums, accept such things as measuring
# how alike the tokens are, or restoring the sums. Overfitting earns nothing: it gives a *low* training loss.

# %% [markdown]
# ## Next
#
# Our model looked only to the left, because its job was to guess what comes next. A model that has to *understand*
# a finished sentence may look both ways. **What does a stack of blocks make of a word when it can see the whole
# sentence?** Lesson 09 builds the encoder.
#
# ## Papers
#
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), sections 3.1, 5.3 and 5.4.
# - Hinton et al. (2012), [Improving neural networks by preventing co-adaptation of feature detectors](https://arxiv.org/abs/1207.0580): dropout.
# - Xiong et al. (2020), [On Layer Normalization in the Transformer Architecture](https://arxiv.org/abs/2002.04745): Pre-LN and warm-up.
# - Dong, Cordonnier and Loukas (2021), [Attention is Not All You Need: Pure Attention Loses Rank Doubly Exponentially with Depth](https://arxiv.org/abs/2103.03404): the collapse of experiment 1.
