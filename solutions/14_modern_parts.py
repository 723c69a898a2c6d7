# %% [markdown]
# # 14 · Modern parts
#
# Your mini GPT has the design of GPT-2, from 2019. Since then, models have grown far larger and read far longer
# texts, and at that size every wasteful part is expensive. **Which parts have been replaced, and what was wrong with
# them?**
#
# In this lesson you will
#
# - write the norm and the feed-forward network of recent models, such as Llama;
# - give attention its positions in two new ways, in which only the distance between tokens counts;
# - shrink the key/value cache, by letting heads share;
# - train models on short texts, and see which of them can read long ones.
#
# It takes about 60 minutes.

# %%
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import (
    CharTokenizer,
    FeedForward,
    LearnedPositions,
    MiniGPT,
    Residual,
    SinusoidalPositions,
    TokenEmbedding,
    attend_with_cache,
    causal_mask,
    merge_heads,
    scaled_dot_product_attention,
    shift_matrix,
    sinusoidal_table,
    softmax,
    split_heads,
)
from grader.lessons import diagrams, language_model, modern, plots, text, training

device = get_device()

# %% tags=["figure"]
diagrams.model_map("positions", "attention", "norm", "ffn", title="The whole model, with the parts that we replace lit")

# %% [markdown]
# The plan of your mini GPT stays: residual sums, a causal mask, and each norm *before* its sublayer (the map draws the
# order of 2017). Only the parts change, and each can be swapped without the others.
#
# | Job | Your mini GPT | This lesson | What we gain |
# |---|---|---|---|
# | Normalise | LayerNorm | RMSNorm | less arithmetic |
# | Work on each token | widen, GELU, narrow | SwiGLU | a gate on each hidden unit |
# | Tell positions apart | a learned table | rotary positions, or ALiBi | a distance means the same everywhere |
# | Attend | keys and values for every head | grouped-query attention | a smaller cache |
#
# ## 1. RMSNorm: leave out the mean
#
# LayerNorm does two things to a token: it moves the mean to 0, and it brings the size to 1. In lesson 07, the trouble
# that we needed it for was size. So try doing only that. For one token's vector $x$, with $D$ features:
#
# $$y_i = \gamma_i \, \frac{x_i}{\sqrt{\dfrac{1}{D}\sum_{j=1}^{D} x_j^2 + \varepsilon}}$$
#
# Apart from $\varepsilon$, the divisor is the **root mean square** (RMS) of the features: square them, take the mean,
# take the root. Hence the name **RMSNorm**. The gain $\gamma$ has shape `(D,)` and is learned, as before. No mean is
# subtracted, and there is no shift $\beta$.
#
# **By hand.** Normalise `[1, 7]`, with a gain of ones and without $\varepsilon$. What would LayerNorm give?
#
# <details><summary>Answer</summary>
#
# The mean square is $(1 + 49)/2 = 25$, so the RMS is 5, and the result is `[0.2, 1.4]`. It points the same way as
# before. LayerNorm gives `[-1, 1]`.
#
# </details>
#
# ### Exercise: `RMSNorm`
#
# Give the module one parameter, `weight`, of shape `(d_model,)` and all ones: the gain. `forward` takes a tensor of
# shape `(..., d_model)` and normalises it over the last axis, with the constructor's `eps` under the root. The default
# is `1e-6` this time. Do not use `nn.RMSNorm` or `F.rms_norm`.
#
# <details><summary>Hint 1</summary>
#
# Set the formula beside that of lesson 07. Which steps of your `LayerNorm` are gone, and which parameter?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `var` will not do here: it subtracts the mean for you. How many mean squares does an input of shape `(2, 3, 4)`
# have, and what shape must they keep?
#
# </details>


# %%
class RMSNorm(nn.Module):
    """Divide each token's features by their root mean square, then apply a learned gain."""

    def __init__(self, d_model: int, eps: float = 1e-6) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(d_model))
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        mean_square = (x**2).mean(dim=-1, keepdim=True)  # (..., 1)
        return self.weight * x / torch.sqrt(mean_square + self.eps)
        ### END SOLUTION


# %%
check(RMSNorm)

# %% [markdown] why="RMSNorm"
# The features are squared as they are, with no mean taken off, which is why `var` would be wrong. The mean runs over
# the last axis and keeps it, so each token is divided by its own RMS. `eps` stands under the root, and turns a token of
# zeros into zeros and not `nan`. The gain starts at ones, so that a new layer only normalises.

# %% [markdown]
# Here are the three tokens of lesson 07, which LayerNorm made all alike.
#
# **Predict.** Which of them does RMSNorm make alike?

# %%
if ready(RMSNorm):
    tokens = torch.tensor([[2.0, 4, 6], [20, 40, 60], [102, 104, 106]])
    normalised = RMSNorm(3)(tokens).detach()
    print(normalised.numpy().round(3))
    expect(torch.allclose(normalised[0], normalised[1], atol=1e-4), "scale makes no difference")
    expect((normalised[0] - normalised[2]).abs().max() > 0.4, "an offset does")

# %% [markdown] tags=["afterwards"]
# RMSNorm forgets the scale, and keeps an offset. For a token whose mean is 0, the mean square *is* the variance, and
# the two norms agree. Zhang and Sennrich (below) found that models learn about as well without the subtraction, and
# run faster.

# %% [markdown]
# ## 2. SwiGLU: a gate
#
# In lesson 05, each hidden unit of the FFN computed one number, which decided both *whether* the unit fires and *how
# much* it passes on. A **gated** unit gives these jobs to two numbers, from two linear layers. One is bent by an
# activation, and then multiplies the other, as a tap controls the water in a pipe:
#
# $$\mathrm{SwiGLU}(x) = \mathrm{down}\big(\,\mathrm{SiLU}(\mathrm{gate}(x)) \odot \mathrm{up}(x)\,\big)$$
#
# `gate` and `up` each widen a token from $D$ features to $d_{ff}$, and `down` narrows it again. The sign $\odot$ means
# "multiply entry by entry", which is `*` in PyTorch.

# %% tags=["figure"]
modern.two_branches()

# %% [markdown]
# The activation is a close relative of GELU. It multiplies its input by the **sigmoid** $\sigma$, a smooth step from 0
# to 1:
#
# $$\mathrm{SiLU}(z) = z \, \sigma(z) \qquad \sigma(z) = \frac{1}{1 + e^{-z}}$$
#
# SiLU is also called *Swish*, and GLU stands for *gated linear unit*. Together they make the name.

# %% tags=["figure"]
z = torch.linspace(-5, 3, 200)
plots.curves({"SiLU": F.silu(z), "GELU": F.gelu(z), "ReLU": F.relu(z)}, "Three activations", "input", "output", x=z)

# %% [markdown]
# **By hand.** For one token, `gate` gives `[-10, 0, 2]` and `up` gives `[5, 5, -3]`. What goes into `down`? Use
# $\sigma(-10) \approx 0$ and $\sigma(2) \approx 0.88$.
#
# <details><summary>Answer</summary>
#
# SiLU turns the gate into about `[0, 0, 1.76]`, and the product is about `[0, 0, -5.3]`. Two taps are shut, whatever
# `up` says. The third lets a large negative number through, which no ReLU or GELU unit can give.
#
# </details>

# %% [markdown]
# Recent models also leave out the biases of their linear layers, and learn about as well without them.
#
# ### Exercise: `SwiGLU`
#
# Give the module three `nn.Linear` layers **without biases**: `gate` and `up`, from `d_model` to `d_ff`, and `down`,
# from `d_ff` to `d_model`. Use `d_ff` as it is given. `forward` follows the formula, for `x` of shape `(..., d_model)`.
# SiLU acts on the output of `gate` alone. You may use `F.silu`.
#
# <details><summary>Hint 1</summary>
#
# Follow the arrows of the diagram. What is the input of `up`: is it `x`, or something that `gate` has made?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `nn.Linear` has a bias unless you tell it otherwise. `nn.Linear?` shows how.
#
# </details>


# %%
class SwiGLU(nn.Module):
    """A feed-forward network in which one branch, the gate, scales the other."""

    def __init__(self, d_model: int, d_ff: int) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.gate = nn.Linear(d_model, d_ff, bias=False)
        self.up = nn.Linear(d_model, d_ff, bias=False)
        self.down = nn.Linear(d_ff, d_model, bias=False)
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        return self.down(F.silu(self.gate(x)) * self.up(x))
        ### END SOLUTION


# %%
check(SwiGLU)

# %% [markdown] why="SwiGLU"
# `gate` and `up` both read `x`: they stand side by side, and not one after the other. SiLU bends the gate alone, before
# the product, which is taken entry by entry. With SiLU on `up`, a new network would learn just as well, but published
# weights would no longer fit their names. `nn.Linear` has a bias by default, so all three must switch it off.

# %% [markdown]
# Three matrices cost more than two. The usual FFN, with $d_{ff} = 4D$, has $8D^2$ weights.
#
# **By hand.** Which $d_{ff}$ gives SwiGLU the same number?
#
# <details><summary>Answer</summary>
#
# It has $3 D \, d_{ff}$ weights, so $d_{ff} = 8D/3$. That is why SmolLM2, in lesson 15, has $D = 576$ and
# $d_{ff} = 1536$.
#
# </details>

# %% [markdown]
# Let the usual FFN and SwiGLU learn the same small task: to multiply two numbers between -2 and 2. We give them about
# the same number of parameters, and read the answer from their first output.
#
# **Predict.** Which does better?


# %% tags=["experiment"]
def product_error(network: nn.Module, count: int = 256) -> Tensor:
    pairs = torch.empty(count, 2).uniform_(-2, 2).to(device)
    return F.mse_loss(network(pairs)[:, 0], pairs[:, 0] * pairs[:, 1])


if ready(SwiGLU, FeedForward):
    networks, inside = {"ReLU FFN": FeedForward(2, 12), "SwiGLU": SwiGLU(2, 10)}, {}
    for name, network in networks.items():
        seed()
        training.initialise(network).to(device)
        training.train(network, lambda network=network: product_error(network), steps=500, lr=0.02, label=name)
        inside[name] = product_error(network, 4000).item()
        print(f"mean squared error between -2 and 2: {inside[name]:.5f}")
    expect(inside["SwiGLU"] < inside["ReLU FFN"] / 3, "SwiGLU multiplies more exactly")

# %% [markdown] tags=["afterwards"]
# Both have learned it, and SwiGLU more exactly.

# %% [markdown]
# Now we give each network the same number twice, so that it should return a square.
#
# **Predict.** What happens for numbers up to 6, far beyond those that they were trained on?

# %% tags=["experiment"]
if ready(SwiGLU, FeedForward):
    a = torch.linspace(-6, 6, 121, device=device)
    squares, outside = {"a × a": a * a}, {}
    for name, network in networks.items():
        squares[name] = network(torch.stack([a, a], dim=1))[:, 0]
        outside[name] = (squares[name] - a * a).abs().max().item()
        print(f"{name:>8}: the worst square is off by {outside[name]:.1f}")
    plots.curves(squares, "Trained between -2 and 2, tested up to 6", "a", "output for the input (a, a)", x=a)
    expect(outside["SwiGLU"] < outside["ReLU FFN"] / 2, "SwiGLU stays nearer to the curve beyond its training range")

# %% [markdown] tags=["afterwards"]
# The ReLU network builds the curve from straight pieces, and beyond its training range it goes straight on. SwiGLU has
# multiplication built in. We chose this task to suit it, so it shows what a gate *can* do, and not why it helps with
# language. The evidence for that is measurement: Shazeer (below) tried several feed-forward networks at equal cost, and
# the gated ones reached a lower loss.

# %% [markdown]
# ## 3. Rotary positions: turn the queries and keys
#
# Lesson 03 left a flaw. We added positions to the tokens, and the score of two words then changed when both moved five
# places along. But "the adjective just before me" is the same relation on page 1 and on page 100. We want a score that
# depends on the two words and on **how far apart** they stand, and on nothing else.
#
# Think of a query with just two features as an arrow in the plane, and of a key as another. Their dot product depends
# on their lengths and on the angle between them. Now *turn* each arrow, by a fixed angle for each step of its position.

# %% tags=["figure"]
modern.turned_arrows([(2, 0), (5, 3), (10, 8), (7, 3)], degrees=30)

# %% [markdown]
# In the first three dials the key stands two places before the query. The arrows point in different directions, but
# the angle between them is the same, and so is the score. In the last dial the key is four places back, and the score
# differs. (These two arrows started out equal. Other words would start at another angle, and the turn adds to it.)
#
# A head has $D_h$ features, so we cut it into $D_h/2$ pairs of neighbouring columns. Each pair turns at its own speed,
# like the clock hands of lesson 03. For the token at position $m$, pair $i = 0, 1, 2, \dots$ holds the numbers
# $a = x_{2i}$ and $b = x_{2i+1}$, and turns **anticlockwise** by the angle $\theta$, in radians:
#
# $$\theta = \frac{m}{\mathrm{base}^{\,2i/D_h}} \qquad
# y_{2i} = a\cos\theta - b\sin\theta \qquad
# y_{2i+1} = a\sin\theta + b\cos\theta$$
#
# This is **rotary position embedding**, or **RoPE**. It has no parameters, and adds nothing to the embeddings. It acts
# inside the attention of *every* block, on queries and keys only. Positions should decide where a token looks, and the
# values, which are what it gets, stay as they are.

# %% tags=["figure"]
diagrams.chain(
    "Where the turn happens",
    ["x", "project to\nq, k, v", "split into\nheads", "turn q and k", "attention"],
    shapes={0: "(B, T, D)", 1: "(B, T, D)", 2: "(B, H, T, Dh)", 3: "(B, H, T, Dh)"},
    lit=[3],
)

# %% [markdown]
# **By hand.** Take $D_h = 4$ and a base of 10000. What are the two angles at position 1? Turn `[1, 0, 0, 2]` at
# position 0, and then at position 1, given $\cos 1 = 0.540$ and $\sin 1 = 0.841$. Then run the cell.

# %%
for position in range(3):
    fast, slow = position / 10000 ** (0 / 4), position / 10000 ** (2 / 4)
    turned = [math.cos(fast), math.sin(fast), 0 - 2 * math.sin(slow), 2 * math.cos(slow)]
    print(f"position {position}, angles {fast:.2f} and {slow:.2f}:", *(f"{value:6.3f}" for value in turned))

# %% [markdown]
# One thing more. With the key/value cache of lesson 12, a call gets only the new tokens, and the first of them does not
# stand at position 0. So the function takes an `offset`: the number of tokens that came before.
#
# ### Exercise: `apply_rope`
#
# `x` holds queries or keys, with shape `(B, H, T, Dh)` and an even `Dh`. The token in row `t` stands at position
# `m = offset + t`. Turn its columns `2i` and `2i + 1` as the formula says, with the given `base`, and put the two
# results in the same two columns. Rows and pairs count from 0. Return a new tensor with the shape, dtype and device of
# `x`. You may compute the angles in float32.
#
# <details><summary>Hint 1</summary>
#
# Find the angles first, as you did for `sinusoidal_table`. They are the same for every sentence and every head. Which
# two axes do they need? Make them on `x.device`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Which columns hold the $a$ of the pairs, and which the $b$? A slice with a step takes each set at once. What shape
# has it, and do the angles broadcast against it?
#
# </details>
# <details><summary>Hint 3</summary>
#
# To put the results back, you can assign to slices of a new tensor, such as `torch.empty_like(x)`. Test at position 0,
# where `x` must come out unchanged. If you build on `shift_matrix`, mind that its blocks have their minus on the other
# sine.
#
# </details>


# %%
def apply_rope(x: Tensor, offset: int = 0, base: float = 10000.0) -> Tensor:
    """Turn each pair of neighbouring columns of x (B, H, T, Dh). The first token stands at position `offset`."""
    ### BEGIN SOLUTION
    length, width = x.shape[-2:]
    positions = offset + torch.arange(length, device=x.device)
    frequencies = 1 / base ** (torch.arange(0, width, 2, device=x.device) / width)
    angles = positions[:, None] * frequencies  # (T, Dh / 2)
    cos, sin = torch.cos(angles).to(x.dtype), torch.sin(angles).to(x.dtype)
    a, b = x[..., 0::2], x[..., 1::2]  # (B, H, T, Dh / 2) each
    turned = [a * cos - b * sin, a * sin + b * cos]
    return torch.stack(turned, dim=-1).flatten(-2)
    ### END SOLUTION


# %%
check(apply_rope)

# %% [markdown] why="apply_rope"
# An angle depends only on the position and the pair, so one table `(T, Dh / 2)` broadcasts over sentences and heads.
# The offset joins the positions before they are multiplied. Both new columns are computed from the *old* `a` and `b`,
# so neither overwrites what the other needs. Stacking on a new last axis and flattening puts each pair side by side
# again, where `torch.cat` would give all the first columns and then all the second.

# %% [markdown]
# Now the test that lesson 03 failed. We put one word at all 30 positions as the query, and another as the key, and
# pass them through random projections. Any pattern in the scores then comes from the positions alone.
#
# **Predict.** If a score depends only on how far the key is before or after the query, what does the picture look like?

# %% tags=["experiment"]
if ready(apply_rope, sinusoidal_table):
    seed()
    asking, answering = torch.randn(2, 1, 32).expand(2, 30, 32)  # two words, each 30 times
    w_q, w_k = torch.randn(2, 32, 32) / math.sqrt(32)
    p = sinusoidal_table(30, 32)
    q, k = (asking @ w_q).view(1, 1, 30, 32), (answering @ w_k).view(1, 1, 30, 32)
    scores = {
        "Positions added": ((asking + p) @ w_q) @ ((answering + p) @ w_k).T,
        "Queries and keys turned": apply_rope(q)[0, 0] @ apply_rope(k)[0, 0].T,
    }
    plots.heatmaps({n: s - s.mean() for n, s in scores.items()}, "key's position", "query's position", "score - mean")

    drift = {name: (s[5:, 5:] - s[:-5, :-5]).abs().max().item() for name, s in scores.items()}
    for name, change in drift.items():
        print(f"{name}: moving both tokens 5 places changes a score by up to {change:.2f}")
    expect(drift["Positions added"] > 1, "with added positions, a score depends on where the two tokens stand")
    expect(drift["Queries and keys turned"] < 1e-3, "with rotary positions, moving both tokens changes nothing")
    expect(scores["Queries and keys turned"].std() > 0.3, "rotary scores do depend on the distance")

# %% [markdown] tags=["afterwards"]
# On the left, the colour changes along a diagonal. On the right, each diagonal has one colour. That holds for any words
# and any weights, because the turn comes *after* the projections. The model does not have to learn it.

# %% [markdown]
# A key's turn depends on its own position alone. So it is turned once, when it arrives, and stays in the cache as it is.
#
# **Predict.** We feed six tokens through your cache, in chunks of 3, 1 and 2, and forget the `offset`. Which tokens get
# a wrong output?

# %% tags=["experiment"]
if ready(apply_rope, attend_with_cache):
    seed()
    q, k, v = torch.randn(3, 1, 4, 6, 16)
    at_once, _ = attend_with_cache(apply_rope(q), apply_rope(k), v)

    errors = {}
    for name, forget in {"with the offset": False, "offset forgotten": True}.items():
        cache, outputs = None, []
        for new in [slice(0, 3), slice(3, 4), slice(4, 6)]:
            offset = 0 if forget else new.start
            new_q, new_k = apply_rope(q[:, :, new], offset), apply_rope(k[:, :, new], offset)
            output, cache = attend_with_cache(new_q, new_k, v[:, :, new], cache)
            outputs.append(output)
        errors[name] = (torch.cat(outputs, dim=2) - at_once).abs().amax(dim=(0, 1, 3))
    plots.curves(errors, "In chunks, against all at once", "token", "largest difference")
    expect(errors["with the offset"].max() < 1e-4, "with the offset, the cache changes nothing")
    expect(
        errors["offset forgotten"][:3].max() < 1e-4 < errors["offset forgotten"][3:].min(),
        "without it, only the first chunk is right",
    )

# %% [markdown] tags=["afterwards"]
# The first chunk is right, and nothing crashes after it. In a real model, this mistake reads the prompt correctly and
# then writes poor text.

# %% [markdown]
# ### The other way to pair
#
# We paired neighbours, as the RoPE paper does. Much published code pairs each column of the first half with one of the
# second half. For $D_h = 6$:
#
# | Pair | 0 | 1 | 2 |
# |---|---|---|---|
# | Neighbours (ours) | columns 0, 1 | columns 2, 3 | columns 4, 5 |
# | Halves | columns 0, 3 | columns 1, 4 | columns 2, 5 |
#
# Either will do for a new model. But trained weights fit only the pairing and the base that they were trained with,
# and those of lesson 15 were trained with halves.
#
# **Self-check.** A friend's code pairs the halves, and ours is what was wanted. Would the picture of the scores
# reveal the mistake?
#
# <details><summary>Answer</summary>
#
# No. Each pair still turns with its position, so the scores still depend on distance alone. They are just other
# scores. Turning clockwise would pass too. That is why the check compares values.
#
# </details>
#
# ## 4. ALiBi: a price on distance
#
# There is a blunter way. Leave the embeddings, the queries and the keys alone, and take something off each score: the
# further away the key, the more. For the query at position $i$ and the key at position $j$, in head $h$:
#
# $$\mathrm{score}_{h,i,j} = \frac{q_i \cdot k_j}{\sqrt{D_h}} \; \underbrace{- \; s_h \, |i - j|}_{\text{the bias}}
# \qquad s_h = 2^{-8h/H} \quad \text{for } h = 1, \dots, H$$
#
# The softmax follows as usual. This is **ALiBi**, *attention with linear biases*. The **slope** $s_h$ is the price of
# one step, and it is fixed, not learned. With 8 heads the slopes are 1/2, 1/4, ..., 1/256, so the first head stays close
# to home, and the last can afford to look far. A distant key can still win, if it matches well enough to pay.
#
# **By hand.** What are the slopes for $H = 4$? Write down the first head's bias for three tokens.
#
# <details><summary>Answer</summary>
#
# The exponents are -2, -4, -6 and -8, so the slopes are 1/4, 1/16, 1/64 and 1/256. The first head's rows are
# `[0, -0.25, -0.5]`, `[-0.25, 0, -0.25]` and `[-0.5, -0.25, 0]`.
#
# </details>
#
# ### Exercise: `alibi_bias`
#
# Return the bias alone: a float32 tensor of shape `(n_heads, length, length)`, on the CPU, with queries along the rows.
# Index 0 of the first axis is the head $h = 1$. Fill both sides of the diagonal: to block the future is still the job
# of the causal mask. Use the formula for any `n_heads`. (The paper has a special rule for a number of heads that is not
# a power of two. We do without it.)
#
# <details><summary>Hint 1</summary>
#
# Build two things apart: $H$ slopes, and a `(T, T)` table of distances. What do you get if you subtract a row of
# positions from a column of positions?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Broadcasting lines shapes up from the right. What shape must the slopes have, so that each multiplies a whole table?
#
# </details>


# %%
def alibi_bias(n_heads: int, length: int) -> Tensor:
    """Return the float32 bias (n_heads, length, length) that is added to each head's scores."""
    ### BEGIN SOLUTION
    slopes = 2 ** (-8 * torch.arange(1, n_heads + 1) / n_heads)  # (H,)
    positions = torch.arange(length)
    distances = (positions[:, None] - positions).abs()  # (T, T)
    return -slopes[:, None, None] * distances
    ### END SOLUTION


# %%
check(alibi_bias)

# %% [markdown] why="alibi_bias"
# The heads count from 1, so the first slope is already below 1 and the last is always 1/256. A column of positions
# minus a row gives every step from key to query, and `abs` makes both sides of the diagonal a distance. With the shape
# `(H, 1, 1)`, each slope multiplies a whole table. The minus makes distance a price and not a reward.

# %% [markdown]
# To see the bias alone at work, let every dot product be 0. Without ALiBi, a causal query would then spread its weight
# evenly over all the tokens so far.
#
# **Predict.** The text grows from 32 tokens to 256. Does the last query still give its 8 nearest keys as much weight?

# %% tags=["experiment"]
if ready(alibi_bias):
    bias = alibi_bias(4, 12)
    plots.heatmaps({f"Head h = {h}": bias[h - 1] for h in (1, 2)}, "key's position", "query's position", "bias")

    lengths = [8, 16, 32, 64, 128, 256]
    near = torch.stack([alibi_bias(4, n)[:, -1].softmax(dim=-1)[:, -8:].sum(dim=-1) for n in lengths], dim=1)
    shares = {f"slope 1/{4**h}": near[h - 1] for h in (1, 2, 3)} | {"no bias": [8 / n for n in lengths]}
    plots.curves(shares, "The last query's weight on its 8 nearest keys", "tokens", "weight", x=lengths, log_x=True)
    expect(near[0, 2] - near[0, -1] < 0.01, "the steepest head hardly notices that the text has grown")
    expect(near[2, -1] < near[2, 2] / 2, "a head with a gentle slope spreads its weight further")

# %% [markdown] tags=["afterwards"]
# Without a bias, every new key takes its share, and the near ones are drowned. A steep head hardly notices that the
# text has grown, since the added keys are too far away to count. Keep that in mind for the experiment below.

# %% [markdown]
# ## 5. Grouped-query attention: share the keys and values
#
# The cache of lesson 12 saves time, and costs memory. For each token it keeps a key and a value, of $D_h$ numbers
# each, for every head of every layer. All of it must be read again for each new token.
#
# Queries are not kept: each is used once. So keep all $H$ query heads, and make only $G$ heads of keys and values, each
# shared by a **group** of $H/G$ consecutive query heads. This is **grouped-query attention** (GQA). With $G = H$ it is the
# attention of lesson 04. With $G = 1$ it is called **multi-query attention**.

# %% tags=["figure"]
modern.head_groups(n_heads=6, groups=[6, 2, 1])

# %% [markdown]
# The heads of one group ask different questions of the same keys, so each still has its own attention weights. The
# projections for keys and values shrink too: they make $G \cdot D_h$ features, not $D$.
#
# **By hand.** SmolLM2, in lesson 15, has 30 layers, with $H = 9$, $G = 3$ and $D_h = 64$. Which key/value head does
# query head 5 use, counting from 0? How many numbers does one token add to the cache? Then run the cell.

# %%
for groups in (9, 3, 1):
    numbers = 2 * 30 * groups * 64  # a key and a value, in each layer and group
    megabytes = numbers * 4 * 8192 / 1e6
    print(f"G = {groups}: {numbers:6,} numbers a token; {megabytes:5,.0f} MB for 8,192 tokens in float32")
print(f"The model's 135 million parameters: {135 * 4} MB")

# %% [markdown] tags=["afterwards"]
# Query heads 3, 4 and 5 share key/value head 1.
#
# Without groups, the cache of one long text would be twice as large as the model. And a server needs a cache for each
# of its users, who can all share one copy of the weights.

# %% [markdown]
# ### Exercise: `grouped_query_attention`
#
# `q` has shape `(B, H, Tq, Dh)`. `k` and `v` have shape `(B, G, Tk, Dh)`, where `G` divides `H`. The first `H // G`
# query heads use key/value head 0, the next `H // G` use head 1, and so on. Each query head then does the scaled
# dot-product attention of lesson 02. `mask` is `None`, or a boolean tensor that broadcasts to `(B, H, Tq, Tk)`, in which
# `True` means "may attend". Add no mask of your own.
#
# Return the output `(B, H, Tq, Dh)` and the weights `(B, H, Tq, Tk)`. You may call your `scaled_dot_product_attention`.
#
# <details><summary>Hint 1</summary>
#
# If `k` and `v` had `H` heads, you would have nothing left to write. Can you give them `H` heads? A short-lived copy is
# fine: the cache still holds only `G`.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Try `torch.tensor([0, 1]).repeat(3)` and `torch.tensor([0, 1]).repeat_interleave(3)` in a new cell. Which matches the
# middle picture? Along which axis do you need it?
#
# </details>


# %%
def grouped_query_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Attend with q (B, H, Tq, Dh) over k and v (B, G, Tk, Dh). Return the output and the weights of all H heads."""
    ### BEGIN SOLUTION
    group_size = q.shape[1] // k.shape[1]
    k = k.repeat_interleave(group_size, dim=1)  # (B, H, Tk, Dh)
    v = v.repeat_interleave(group_size, dim=1)
    return scaled_dot_product_attention(q, k, v, mask)
    ### END SOLUTION


# %%
check(grouped_query_attention)

# %% [markdown] why="grouped_query_attention"
# Once every query head has a copy of its group's keys and values, this is the attention of lesson 02, mask and all.
# `repeat_interleave` hands the heads out as 0, 0, 1, 1, so that *consecutive* query heads share. `repeat` gives
# 0, 1, 0, 1: the same shape, and the wrong heads unless `G` is 1 or `H`.

# %% [markdown]
# ## 6. A model of the new parts
#
# The next two cells put your parts together. There is nothing to fill in, but read them: where does each kind of
# position enter? The attention has four query heads, and `kind` chooses the positions. One wide layer makes all the
# heads at once: those of the queries, then the keys, then the values.
#
# Your attention takes no bias, so for ALiBi we call PyTorch's. Given a mask of floats, it adds that to the scores.


# %%
class ModernAttention(nn.Module):
    def __init__(self, d_model: int, kind: str, groups: int) -> None:
        super().__init__()
        self.kind, self.groups = kind, groups
        self.window = None  # for experiment 2
        self.to_heads = nn.Linear(d_model, (4 + 2 * groups) * d_model // 4, bias=False)
        self.from_heads = nn.Linear(d_model, d_model, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        G, T = self.groups, x.shape[1]
        q_and_k, v = split_heads(self.to_heads(x), 4 + 2 * G).split([4 + G, G], dim=1)
        if self.kind == "rotary":
            q_and_k = apply_rope(q_and_k)
        q, k = q_and_k.split([4, G], dim=1)
        visible = causal_mask(T, x.device)
        if self.window:
            visible = visible.triu(1 - self.window)  # also blocks keys that are `window` or more places back
        if self.kind == "ALiBi":
            bias = alibi_bias(4, T).to(x.device).where(visible, -math.inf)
            output = F.scaled_dot_product_attention(q, k, v, attn_mask=bias, enable_gqa=True)
        else:
            output = grouped_query_attention(q, k, v, visible)[0]
        return self.from_heads(merge_heads(output))


# %% [markdown]
# The model is a chain of steps, which `nn.Sequential` runs in order. Each attention and each FFN stands behind a norm,
# inside your `Residual` of lesson 06. Only the two kinds that are tables add anything to the embeddings.


# %%
class ModernGPT(nn.Module):
    def __init__(self, vocab_size: int, kind: str, groups: int = 4, d_model: int = 48, max_len: int = 256) -> None:
        super().__init__()
        tables = {"learned": LearnedPositions, "sinusoidal": SinusoidalPositions, "rotary": None, "ALiBi": None}
        # scaled up only where sinusoids are added, to match their size (lesson 01)
        self.steps = nn.Sequential(TokenEmbedding(vocab_size, d_model, scale=kind == "sinusoidal"))
        if tables[kind]:
            self.steps.append(tables[kind](d_model, max_len))
        for _ in range(2):
            for part in (ModernAttention(d_model, kind, groups), SwiGLU(d_model, 8 * d_model // 3)):
                self.steps.append(Residual(nn.Sequential(RMSNorm(d_model), part)))
        self.steps.append(RMSNorm(d_model))

    def forward(self, ids: Tensor) -> Tensor:
        return F.linear(self.steps(ids), self.steps[0].weight)  # the tied head

    def set_window(self, window: int | None) -> None:
        for part in self.modules():
            if hasattr(part, "window"):
                part.window = window


# %% [markdown]
# ## Experiment 1: train short, test long
#
# Attention's cost grows with the square of the length, so we would like to train on short texts and then read long
# ones. To work beyond the range of the training data is called **extrapolation**.
#
# We train four models on the plays of lesson 12, one for each kind of position. They get the same batches, and never
# see more than **32** characters at once. This takes about half a minute. If your `RMSNorm` or `apply_rope` loops over
# the tokens in Python, it will take many minutes: rewrite it with broadcasting first.


# %% tags=["experiment"]
def trained(model: nn.Module, label: str) -> nn.Module:
    seed()
    training.initialise(model).to(device)
    seed(1)  # the same batches for every model
    language_model.fit(model, train_ids, steps=400, batch_size=16, context=32, lr=1e-2, label=label)
    return model


parts = [RMSNorm, SwiGLU, apply_rope, alibi_bias, grouped_query_attention, Residual]
parts += [CharTokenizer, TokenEmbedding, LearnedPositions, SinusoidalPositions, split_heads, merge_heads, causal_mask]

if ready(*parts):
    plays = text.load_text()
    tokenizer = CharTokenizer(plays)
    train_ids, held_out = language_model.split(tokenizer.encode(plays), context=256)
    kinds = ["learned", "sinusoidal", "rotary", "ALiBi"]
    models = {kind: trained(ModernGPT(tokenizer.vocab_size, kind), kind) for kind in kinds}

# %% [markdown]
# Now each model reads held-out passages of **256** characters, and we measure its loss at each position. For comparison
# there is the bigram model, which guesses each character from the one before it.
#
# **Predict.** Only the learned table has rows that were never trained. The other three are formulas, and work for any
# position. Which of the four models will keep its loss beyond position 32?


# %% tags=["experiment"]
def show_losses(losses: dict[str, Tensor], title: str) -> None:
    in_sixteens = {name: loss.view(-1, 16).mean(dim=1) for name, loss in losses.items()}
    ylabel = "held-out loss, mean of 16 positions"
    plots.curves(in_sixteens, title, "position", ylabel, x=range(8, 256, 16), levels={"bigram": bigram})
    for name, loss in losses.items():
        print(f"{loss[:32].mean():.2f} on the first 32 positions, {loss[128:].mean():.2f} on the last 128: {name}")


if ready(*parts):
    bigram = language_model.bigram_loss(train_ids, held_out, tokenizer.vocab_size)
    losses = {
        kind: language_model.loss_by_position(model, held_out, 256, max_tokens=30_000) for kind, model in models.items()
    }
    show_losses(losses, "Trained on 32 characters, tested on 256")
    expect(all(loss[:32].mean() < bigram - 0.1 for loss in losses.values()), "all four beat the bigram at first")
    expect(all(losses[kind][32:64].mean() > bigram for kind in kinds[:2]), "both tables fail at once")
    expect(
        losses["rotary"][32:48].mean() < bigram - 0.2
        and losses["rotary"][128:].mean() - losses["rotary"][:32].mean() > 0.4,
        "rotary lasts a little, then fails",
    )
    expect(abs(losses["ALiBi"][128:].mean() - losses["ALiBi"][:32].mean()) < 0.15, "ALiBi keeps its loss")

# %% [markdown] tags=["afterwards"]
# All four work on the lengths that they know. Beyond those:
#
# - **Both tables fail at once**, and do worse than the bigram. The sinusoidal table has a row for position 100, but the
#   model has never learned what that row means.
# - **Rotary positions last a little longer, and then fail too.** That may surprise you, since they do not care where
#   the two tokens stand.
# - **ALiBi keeps its loss**, at eight times the training length.
#
# Why does RoPE fail? Here is a guess. A query at position 200 sees its near keys exactly as it did in training. But it
# also sees keys 100 or 200 places back. The slow pairs now meet at angles that the model has never seen, and nothing
# has taught it to keep those scores low. If the guess is right, it should be enough to hide the distant keys.

# %% [markdown]
# ## Experiment 2: hide the distant keys
#
# A long text brings two things that training never had: positions above 31, and distances above 31. We can take the
# second away and keep the first. A **sliding window** is a mask that lets each query see only itself and the few tokens
# before it, here 32 in all. We train nothing again.
#
# **Predict.** With the window, which of the four models will keep its loss beyond position 32?

# %% tags=["experiment"]
if ready(*parts):
    windowed = {}
    for kind, model in models.items():
        model.set_window(32)
        windowed[kind] = language_model.loss_by_position(model, held_out, 256, max_tokens=30_000)
        model.set_window(None)
    show_losses(windowed, "The same models, with a window of 32")
    expect(
        abs(windowed["rotary"][128:].mean() - windowed["rotary"][:32].mean()) < 0.1,
        "the window rescues rotary positions",
    )
    expect(
        all(windowed[kind][128:].mean() - windowed[kind][:32].mean() > 0.25 for kind in kinds[:2]),
        "it rescues neither table",
    )
    expect(
        windowed["ALiBi"][128:].mean() - losses["ALiBi"][128:].mean() < 0.02,
        "ALiBi gains nothing from the keys beyond the window",
    )

# %% [markdown] tags=["afterwards"]
# The window rescues RoPE, and neither table. So the failures have different causes: the tables meet new *positions*,
# while RoPE is hurt only by the *distant keys*. (The window makes the keys both nearer and fewer, so this test does not
# say how much of the harm comes from their number.)
#
# Look at ALiBi's two results as well. With the distant keys hidden, it does as well as before. It *survives* a long
# text, but gains nothing from the far parts of it. Our models are tiny, and would have little use for a character 200
# places back in any case. A flat curve does not show that a model can use a long text.
#
# Most recent open models choose RoPE. To reach longer texts, they slow its turns, for instance with a larger base, and
# train some more on long texts (Chen et al., below, give one such method).

# %% [markdown]
# ## Experiment 3: what does it all buy?
#
# Last, we set your `MiniGPT` against the rotary model, at the same width and depth and with the same training. We also
# take key/value heads away from the rotary model.
#
# **Predict.** With one key/value head in place of four, the cache is a quarter of the size. Put three models in order
# of their loss: `MiniGPT`, the new model with four key/value heads, and the new model with one.

# %% tags=["experiment"]
if ready(*parts, MiniGPT):
    V = tokenizer.vocab_size
    rivals = {"MiniGPT": trained(MiniGPT(V, 48, 4, 192, 2, max_len=32), "MiniGPT"), "new, G = 4": models["rotary"]}
    rivals |= {f"new, G = {G}": trained(ModernGPT(V, "rotary", groups=G), f"G = {G}") for G in (2, 1)}

    final = {name: language_model.validation_loss(model, held_out, 32) for name, model in rivals.items()}
    for (name, model), G in zip(rivals.items(), (4, 4, 2, 1), strict=True):
        size, cached = sum(p.numel() for p in model.parameters()), 2 * 2 * G * 12  # 2 layers, Dh = 12
        print(f"{name:>10}: loss {final[name]:.3f}, {size:,} parameters, {cached:3} cached numbers a token")
    gains = {name: bigram - loss for name, loss in final.items()}
    plots.bars(gains, "How far each model beats the bigram", "model", "bigram's loss - model's loss", "{:.2f}")
    expect(0.02 < final["MiniGPT"] - final["new, G = 4"] < 0.25, "the new parts lower the loss a little")
    expect(
        all(abs(final[f"new, G = {G}"] - final["new, G = 4"]) < 0.07 for G in (2, 1))
        and list(final.values())[-1] < final["MiniGPT"],
        "sharing costs less than the new parts gained",
    )

# %% [markdown] tags=["afterwards"]
# The new parts lower the loss a little, with no more parameters. The three new models are close together: in a model
# this small, sharing keys and values costs too little for us to measure.
#
# Be careful with these results. They come from one short run of each model, at one learning rate. Another seed moves a
# loss by up to a few hundredths, which is enough to reorder the last three bars. We also changed several parts at once,
# so the gain does not say which of them helped. How would you find out? Experiment 1 holds a part of the answer.

# %% [markdown]
# ## A warning about 16 bits
#
# Large models often store their numbers in 16 bits, to halve the memory. There are two such types: `float16` cannot
# hold large numbers, and `bfloat16` keeps only two or three digits. Each has a trap for one of this lesson's parts.

# %%
print("300 squared, in float16:", (torch.tensor(300.0, dtype=torch.float16) ** 2).item())
print("positions 256 to 261, in bfloat16:", torch.arange(256, 262).to(torch.bfloat16).tolist())

# %% [markdown]
# An infinite mean square makes RMSNorm return zeros, and tokens that share a position get the same turn. So code for
# 16 bits computes the mean square and the angles in float32, and casts the result back. This course's checks and
# experiments use no 16-bit inputs.
#
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | RMSNorm turns `[1, 7]` into `[0.33, 2.33]` | It divides by the standard deviation, and not by the RMS. |
# | SwiGLU trains well, but published weights give nonsense | SiLU is on `up`, and not on `gate`. |
# | `apply_rope` changes the token at position 0 | The turned pairs are not put back in their columns, or positions count from 1. |
# | `apply_rope` changes a vector's length | The two columns of a pair get different angles, or the minus is missing. |
# | Right without a cache, wrong with one | The offset is forgotten, or the cached keys are turned again. |
# | With ALiBi, distant keys get the most weight | The bias has lost its minus. |
# | Grouped attention is right only for `G = 1` and `G = H` | The key/value heads are handed out as 0, 1, 0, 1, and not as 0, 0, 1, 1. |
#
# ## Summary
#
# - RMSNorm divides a token by its root mean square and applies a gain. It has no mean and no shift.
# - SwiGLU multiplies two linear branches, one of them bent by SiLU. With $d_{ff} = 8D/3$ it costs what the usual FFN does.
# - RoPE turns pairs of features in the queries and keys, so that positions affect a score only through the step from
#   one token to the other. ALiBi subtracts a multiple of the distance from the score.
# - A formula that works at any position does not make a model that works at any length. Test it.
# - Grouped-query attention lets $H$ query heads share $G$ key/value heads, which shrinks the cache to $G/H$ of its size.
#
# ## Written question
#
# A friend says: "With rotary positions, moving two tokens together does not change their score. So my model, which I
# trained on 1,000 tokens, will read 8,000 just as well." Explain why the first sentence is true, and why the second does
# not follow. Then name one change that would keep the loss low on the long text, and say what it gives up or costs. Four
# to six sentences are enough.

# %% [markdown] written="rotary_and_length" points=2
# **Model answer.** Each pair of features in a query or a key is turned by an angle in proportion to its token's position.
# Moving both tokens turns both pairs by the same extra angle, which keeps their lengths and the angle between them, and
# so their dot product. But a text of 8,000 tokens also holds distances of 1,000 and more, which never occurred in
# training. At those distances the slow pairs meet at new angles, so far keys can get high scores and draw weight away
# from the keys that matter. A sliding window of 1,000 tokens would leave only familiar distances. In return, no query
# could look directly at anything further back.
#
# **Rubric.**
#
# - 0.5 points: moving both tokens turns both vectors by the same extra angle, and a dot product depends only on lengths
#   and the angle between.
# - 1 point: a longer text has distances, or a number of competing keys, that training never had.
#   - 0.5 points: it says that the model has not seen such lengths, but not why that matters.
# - 0.5 points: it names a change that keeps the loss low on the long text, and says what that costs.
#
# Blaming new absolute positions earns nothing for the second item. Changes and their costs include a window (no direct
# view of far tokens), ALiBi (new training, and far tokens count for little), and more training on long texts, with or
# without slower turns (computing time).

# %% [markdown]
# ## Next
#
# You have now written every part of GPT-2, and every part of a recent model too. What you lack is the training, on
# billions of tokens. But others have done it, and published the weights. **Will they run in your own code?** Lesson 15
# loads them.
#
# ## Papers
#
# - Zhang and Sennrich (2019), [Root Mean Square Layer Normalization](https://arxiv.org/abs/1910.07467).
# - Shazeer (2020), [GLU Variants Improve Transformer](https://arxiv.org/abs/2002.05202).
# - Su et al. (2021), [RoFormer: Enhanced Transformer with Rotary Position Embedding](https://arxiv.org/abs/2104.09864).
# - Press, Smith and Lewis (2021), [Train Short, Test Long](https://arxiv.org/abs/2108.12409), on ALiBi. Compare its figure 1
#   with experiment 1.
# - Ainslie et al. (2023), [GQA: Training Generalized Multi-Query Transformer Models from Multi-Head Checkpoints](https://arxiv.org/abs/2305.13245).
# - Chen et al. (2023), [Extending Context Window of Large Language Models via Positional Interpolation](https://arxiv.org/abs/2306.15595).
# - Touvron et al. (2023), [LLaMA](https://arxiv.org/abs/2302.13971), section 2.2, which puts RMSNorm, SwiGLU and RoPE together.
