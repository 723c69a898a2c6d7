# %% [markdown]
# # 05 · The feed-forward network
#
# Attention lets a token gather information from the others. But once its weights are set, all it does to the
# values is to average them and multiply them by matrices. Having fetched "not" and "good", a token still has to
# work out "bad". **Where does a token compute something new from what it has gathered?**
#
# In this lesson you will
#
# - run a two-layer network by hand, then in NumPy, then as a module;
# - write GELU, the activation of GPT-2 and BERT;
# - find out what is lost without the activation, or without enough width;
# - count where a Transformer keeps its parameters.
#
# It takes about 45 minutes.

# %%
import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from ipywidgets import SelectionSlider, interact
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import MultiHeadAttention
from grader.lessons import diagrams, plots, training

device = get_device()

# %% tags=["figure"]
diagrams.model_map("ffn")

# %% [markdown]
# ## 1. Widen, bend, narrow
#
# After attention, each token's vector goes alone through a small network, the **feed-forward network** (FFN).
# "Feed-forward" means that the numbers flow one way, with no loop as in an RNN. For one token's vector $x$, with
# $D$ features:
#
# $$h = \mathrm{ReLU}(x W_1 + b_1) \qquad y = h W_2 + b_2$$
#
# 1. **Widen.** $W_1$ has shape `(D, d_ff)` and the bias $b_1$ has shape `(d_ff,)`. The **hidden width** `d_ff` is
#    usually $4D$: the original Transformer goes from 512 to 2048.
# 2. **Bend.** $\mathrm{ReLU}(z) = \max(z, 0)$ keeps each positive number and replaces each negative one with 0. A
#    function in this place is called an **activation**, and each entry of $h$ a **hidden unit**.
# 3. **Narrow.** $W_2$ has shape `(d_ff, D)` and $b_2$ has shape `(D,)`, so $y$ is as wide as $x$.
#
# The FFN treats every token alone, and uses the same four arrays at every position.

# %% tags=["figure"]
diagrams.chain(
    "The feed-forward network",
    ["x", "widen\n$W_1, b_1$", "bend\nReLU", "narrow\n$W_2, b_2$", "y"],
    shapes={0: "(B, T, D)", 1: "(B, T, d_ff)", 2: "(B, T, d_ff)", 3: "(B, T, D)", 4: "(B, T, D)"},
    lit=[1, 2, 3],
)

# %% [markdown]
# **By hand.** With both biases 0, find $h$ and $y$. Then run the cell.
#
# $$x = \begin{bmatrix} 1 & -2 \end{bmatrix} \qquad
# W_1 = \begin{bmatrix} 1 & 0 & -1 & 2 \\ 0 & 1 & 1 & -1 \end{bmatrix} \qquad
# W_2 = \begin{bmatrix} 1 & 0 \\ 5 & 5 \\ 7 & -7 \\ 0.5 & -1 \end{bmatrix}$$

# %%
columns_of_w1 = [(1, 0), (0, 1), (-1, 1), (2, -1)]
rows_of_w2 = np.array([[1, 0], [5, 5], [7, -7], [0.5, -1]])

widened = [1 * first + -2 * second for first, second in columns_of_w1]
bent = [z if z > 0 else 0 for z in widened]
print("widened: ", widened)
print("bent:    ", bent)
print("narrowed:", sum(unit * row for unit, row in zip(bent, rows_of_w2, strict=True)))

# %% [markdown] tags=["afterwards"]
# The two middle units are 0, so the two middle rows of $W_2$ played no part, large as they are. Another token would
# switch on other units, and so meet other rows.

# %% [markdown]
# There is a useful way to read these steps. Each column of $W_1$ asks a **question** about the token: the third,
# `[-1, 1]`, asks "by how much is feature 1 larger than feature 0?". The ReLU is a **filter** that silences every
# question whose answer is "it is not". Each row of $W_2$ says what to write if its question is answered with yes,
# and $y$ is the **recombination** of those rows.
#
# ### Exercise: `ffn_numpy`
#
# Write the FFN in NumPy, with ReLU between the two layers. `x` has shape `(..., D)`: any number of leading axes, or
# none. `w1` is `(D, d_ff)`, `b1` is `(d_ff,)`, `w2` is `(d_ff, D)` and `b2` is `(D,)`. Return a new array with the
# shape and dtype of `x`.
#
# <details><summary>Hint 1</summary>
#
# You need no loop over the tokens. What shape does `@` give for a `(2, 3, 4)` array and a `(4, 16)` matrix?
#
# </details>
# <details><summary>Hint 2</summary>
#
# ReLU compares *each* element with 0. `np.max` does something else: it finds the largest element along an axis.
# Python's own `max` cannot compare arrays. Look up `np.maximum`, and try your ReLU on `np.array([1., -2., -3., 4.])`
# in a new cell.
#
# </details>


# %%
def ffn_numpy(x: np.ndarray, w1: np.ndarray, b1: np.ndarray, w2: np.ndarray, b2: np.ndarray) -> np.ndarray:
    """Widen x (..., D) with w1 (D, d_ff) and b1, apply ReLU, and narrow with w2 (d_ff, D) and b2."""
    ### BEGIN SOLUTION
    hidden = np.maximum(x @ w1 + b1, 0)  # (..., d_ff)
    return hidden @ w2 + b2
    ### END SOLUTION


# %%
check(ffn_numpy)

# %% [markdown] why="ffn_numpy"
# `@` contracts the last axis of `x` with the first of the matrix and leaves the others alone, so every token meets
# the same weights without a loop. The biases line up with the last axis by themselves. `np.maximum` compares each
# element with 0, where `np.max(h, 0)` would remove an axis. `b1` goes in before the bend, since it decides where a
# unit switches on. No ReLU follows the second layer: the output must be free to be negative.

# %% [markdown]
# ## 2. What is the bend for?
#
# Leave out the ReLU, and two linear layers are left. We set a rival against them: one small layer, with the matrix
# $W_1 W_2$ and the bias $b_1 W_2 + b_2$.
#
# **Predict.** We widen from 4 features to 1,000 and narrow again. How far is the result from that of the single
# 4 × 4 layer, without the ReLU and with it?

# %% tags=["experiment"]
if ready(ffn_numpy):
    seed()
    x = np.random.randn(10, 4)
    w1, b1 = np.random.randn(4, 1000) / 2, np.random.randn(1000)
    w2, b2 = np.random.randn(1000, 4) / 30, np.random.randn(4)

    def linear(rows: np.ndarray, matrix: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """Apply PyTorch's linear layer to NumPy arrays."""
        return F.linear(torch.tensor(rows), torch.tensor(matrix.T), torch.tensor(bias)).numpy()

    one_layer = linear(x, w1 @ w2, linear(b1, w2, b2))
    gap_without = np.abs(linear(linear(x, w1, b1), w2, b2) - one_layer).max()
    gap_with = np.abs(ffn_numpy(x, w1, b1, w2, b2) - one_layer).max()
    print(f"largest difference without the ReLU: {gap_without:.1e}")
    print(f"largest difference with the ReLU:    {gap_with:.2f}")
    expect(gap_without < 1e-9 and gap_with > 0.3, "the layers collapse only without the ReLU")

# %% [markdown] tags=["afterwards"]
# Without the ReLU only rounding is left: 9,004 parameters do the work of 20. To see why, multiply out the brackets:
#
# $$(x W_1 + b_1)\, W_2 + b_2 = x\,(W_1 W_2) + (b_1 W_2 + b_2)$$
#
# $W_1 W_2$ is a single `(D, D)` matrix, and the last bracket is a single bias. The two layers have collapsed into
# one, however wide the middle was.
#
# Attention is much like that in its values. For *fixed* attention weights, its output is a linear function of
# the values. The weights do depend on the input, through the softmax, so attention as a whole is not linear. But that
# bend decides where to look. The FFN's bend acts on what was found.

# %% [markdown]
# ## 3. A softer bend: GELU
#
# ReLU is a switch: it multiplies $x$ by 0 or by 1. While a unit's input is negative its slope is 0, so that token
# sends no gradient back through the unit. **GELU** (Gaussian error linear unit) is a dimmer. It multiplies $x$ by a
# share that rises smoothly from 0 to 1:
#
# $$\mathrm{GELU}(x) = x\,\Phi(x) \qquad \Phi(x) = \frac{1}{2}\left(1 + \mathrm{erf}\!\left(\frac{x}{\sqrt{2}}\right)\right)$$
#
# $\Phi(x)$ is the probability that a number drawn by `torch.randn` is below $x$. It is computed with the **error
# function** erf, an S-shaped curve from $-1$ to $1$ that PyTorch provides.
#
# **By hand.** $\Phi(0) = 0.5$, $\Phi(1) = 0.841$ and $\Phi(-1) = 0.159$. What is GELU at 0, 1 and $-1$? What is it,
# roughly, at 10 and $-10$?
#
# <details><summary>Answer</summary>
#
# 0, 0.841 and $-0.159$: unlike ReLU, it can be negative. At 10 the share is almost 1, and at $-10$ almost 0, so it
# gives about 10 and about 0, as ReLU does.
#
# </details>
#
# ### Exercise: `gelu`
#
# Apply the formula above to every element of a tensor `x` of any shape. Write this exact form, and not the
# approximation with `tanh` that you may find elsewhere. Stay in PyTorch, so that gradients pass through. Do not use
# `F.gelu` or `nn.GELU`.
#
# <details><summary>Hint 1</summary>
#
# Which part of the formula is more than plain arithmetic? Does it have to work on one number, or on a whole tensor?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `math.erf` takes one Python number. Most functions of `math` have a namesake in `torch` that takes a whole tensor.
# For a plain number such as 2, stay with `math`.
#
# </details>


# %%
def gelu(x: Tensor) -> Tensor:
    """Apply the exact GELU to every element of x."""
    ### BEGIN SOLUTION
    share = 0.5 * (1 + torch.erf(x / math.sqrt(2)))
    return x * share
    ### END SOLUTION


# %%
check(gelu)

# %% [markdown] why="gelu"
# `share` is $\Phi(x)$: erf runs from $-1$ to $1$, so adding 1 and halving gives a number from 0 to 1. Dividing by
# $\sqrt{2}$ makes it the probability for a standard deviation of 1; without that, the curve looks right and bends too
# sharply. `torch.erf` works on every element and autograd knows its slope, whereas `math.erf` takes one number and
# passes no gradient.

# %% [markdown]
# Here are both activations, and their slopes as autograd finds them. Where do they differ most?

# %% tags=["experiment"]
if ready(gelu):
    z = torch.linspace(-4, 4, 401, requires_grad=True)
    outputs = {"ReLU": torch.relu(z), "GELU": gelu(z)}
    slopes = {name: torch.autograd.grad(output.sum(), z)[0] for name, output in outputs.items()}
    plots.panels(
        plots.Panel(outputs, "Two activations", "input", "output", x=z),
        plots.Panel(slopes, "Their slopes", "input", "slope", x=z),
    )
    expect(0.16 < (outputs["ReLU"] - outputs["GELU"]).max() < 0.18, "the two are at most 0.17 apart")
    expect(slopes["GELU"].diff().abs().max() < 0.05, "GELU's slope has no jump")

# %% [markdown] tags=["afterwards"]
# The curves are never more than 0.17 apart, but ReLU's slope jumps at 0 and GELU's does not. A unit that is just
# switched off still gets a gradient.

# %% [markdown]
# The original Transformer uses ReLU. BERT and GPT-2 use GELU, the latter in its `tanh` approximation. Trained weights
# need the form that they were trained with, as you will see when you load GPT-2 in lesson 15. Many newer models use a
# gated FFN instead, *SwiGLU*, which you will build in lesson 14.
#
# ## 4. The module
#
# In PyTorch, one `nn.Linear` holds a matrix and its bias. It works on the last axis, so it treats every token of a
# `(B, T, D)` tensor alike. The activation is an argument: in Python a function is a value, which you can store now
# and call later.
#
# ### Exercise: `FeedForward`
#
# Give the module two `nn.Linear` layers, each with its bias: `fc1` from `d_model` to `d_ff`, and `fc2` from `d_ff`
# to `d_model`. ("fc" stands for "fully connected", another name for a linear layer.) `forward` takes a tensor of
# shape `(..., d_model)` and widens, bends and narrows it. The bend is the `activation` given to the constructor.
#
# <details><summary>Hint 1</summary>
#
# `nn.Linear` is told the width that comes in, and then the width that goes out. Layers are created once, in the
# constructor, or they would get new random weights at every call.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `activation` is already a function from a tensor to a tensor. How does something given to `__init__` reach
# `forward`?
#
# </details>


# %%
class FeedForward(nn.Module):
    """Widen, bend and narrow each token's vector, with the same weights at every position."""

    def __init__(self, d_model: int, d_ff: int, activation: Callable[[Tensor], Tensor] = torch.relu) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.fc1 = nn.Linear(d_model, d_ff)
        self.fc2 = nn.Linear(d_ff, d_model)
        self.activation = activation
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        hidden = self.activation(self.fc1(x))  # (..., d_ff)
        return self.fc2(hidden)
        ### END SOLUTION


# %%
check(FeedForward)

# %% [markdown] why="FeedForward"
# The two layers are made once, in the constructor, and stored as attributes, so their weights last from call to call
# and show up in `parameters()`. `activation` is stored without being called. `forward` calls the stored function, and
# not `torch.relu`, so the same class can serve GELU too. It bends only between the layers: a second bend at the end
# would, with ReLU, rule out every negative output.

# %% [markdown]
# ### Changing one token
#
# **Predict.** We replace the token at position 2 of a sentence with another. Which positions of the output move,
# under attention and under the FFN?

# %% tags=["experiment"]
if ready(FeedForward, MultiHeadAttention):
    seed()
    attention, ffn = training.initialise(MultiHeadAttention(16, 2)), training.initialise(FeedForward(16, 64))
    sentence = torch.randn(1, 6, 16)
    changed = sentence.clone()
    changed[0, 2] = torch.randn(16)

    # one distance per position
    by_attention = (attention(changed)[0] - attention(sentence)[0])[0].norm(dim=-1)
    by_ffn = (ffn(changed) - ffn(sentence))[0].norm(dim=-1)
    moves = {"How far each output moves when token 2 changes": torch.stack([by_attention, by_ffn])}
    plots.heatmaps(moves, "position", "layer", "distance", rows=["attention", "FFN"], numbers=True)
    expect((by_attention > 1e-3).all(), "attention moves every position")
    expect((by_ffn > 1e-5).nonzero().tolist() == [[2]], "the FFN moves position 2 alone")

# %% [markdown] tags=["afterwards"]
# This is the Transformer's division of labour. Attention moves information *between* positions, and the FFN works
# on it *within* each. So the FFN needs no mask, and all positions can be computed at once.

# %% [markdown]
# ## Experiment: fitting a curve
#
# With $D = 1$, an FFN takes one number and returns one number, so we can draw everything that it does. We train it
# to follow a wave, with the mean squared error as the loss. Each ReLU unit is flat on one side of some point and a
# straight slope on the other: it has one corner. To give narrow networks a fair start, we spread the corners along
# the axis.

# %%
points = torch.linspace(-3, 3, 128, device=device)[:, None]  # 128 tokens with one feature each
wave = torch.sin(2 * points)


def fit_wave(model: nn.Module, label: str) -> tuple[Tensor, float]:
    """Train an FFN with D = 1 on the wave. Return its curve and its mean squared error."""
    seed()
    training.initialise(model)
    with torch.no_grad():
        corners = torch.linspace(-2.5, 2.5, model.fc1.out_features)
        model.fc1.bias.copy_(-model.fc1.weight[:, 0] * corners)  # w * x + b is 0 at x = -b / w
    model.to(device)
    training.train(model, lambda: F.mse_loss(model(points), wave), 500, 1e-2, label)
    curve = model(points).detach()
    return curve[:, 0], F.mse_loss(curve, wave).item()


# %% [markdown]
# **Predict.** Three networks have 64 hidden units each: one with no activation, one with ReLU, and one with your
# GELU. Sketch the best curve that the first can draw.

# %% tags=["experiment"]
if ready(FeedForward, gelu):
    # Identity returns its input
    activations = {"no activation": nn.Identity(), "ReLU": torch.relu, "GELU": gelu}
    fits = {name: fit_wave(FeedForward(1, 64, bend), name) for name, bend in activations.items()}

    def fit_panel(name: str, curve: Tensor, error: float) -> plots.Panel:
        series = {"network": curve, "target": wave[:, 0]}
        return plots.Panel(series, f"{name}: error {error:.3f}", "input", "output", x=points[:, 0])

    plots.panels(*(fit_panel(name, *fit) for name, fit in fits.items()))
    expect(fits["no activation"][1] > 0.4, "without an activation the network misses the wave")
    expect(max(fits["ReLU"][1], fits["GELU"][1]) < 0.03, "ReLU and GELU both fit it")

# %% [markdown] tags=["afterwards"]
# Without an activation, 64 units draw one straight line, and more training cannot help. ReLU and GELU both follow
# the wave. Having a bend matters far more here than which bend it is.

# %% [markdown]
# **Predict.** Now we keep the ReLU and take units away. What is the most that two units can draw?

# %% tags=["experiment"]
if ready(FeedForward, gelu):
    by_width = {d_ff: fit_wave(FeedForward(1, d_ff), f"{d_ff} units") for d_ff in (2, 4, 8, 16, 32)}
    plots.panels(*(fit_panel(f"{d_ff} units", *by_width[d_ff]) for d_ff in (2, 8, 32)))
    expect(by_width[2][1] > 0.1 and by_width[32][1] < 0.05, "2 units are too few, and 32 are enough")

# %% [markdown] tags=["afterwards"]
# Two units give at most two corners, and this wave turns four times. Each further unit can add a corner, although
# training does not always put it to good use.

# %% [markdown]
# The slider steps through all the widths.

# %% tags=["experiment"]
if ready(FeedForward, gelu):

    @interact(d_ff=SelectionSlider(options=list(by_width)))
    def show_fit(d_ff: int) -> None:
        plots.panels(fit_panel(f"{d_ff} units", *by_width[d_ff]))

# %% [markdown]
# ## 5. A store of knowledge
#
# Read the FFN once more as questions and answers. A column of $W_1$ is compared with the token by a dot product,
# like a *key*. The matching row of $W_2$ is then added to the output, like a *value*. Attention takes its keys and
# values from the sentence. The FFN's are parameters, so they can hold what was learned in training and is *not* in
# the sentence, such as which city follows "the capital of France is".
#
# Let us test that with 400 made-up facts. Each subject is a random vector of 16 features, and its answer is one of
# 16 classes, also random. There is no rule to find, so the network can only memorise. We read its 16 outputs as
# scores for the classes, and train with cross-entropy.
#
# **Predict.** Guessing gets 25 of the 400 right. How many does an FFN recall with 4 hidden units, and with 64?

# %% tags=["experiment"]
if ready(FeedForward):
    seed()
    subjects, answers = torch.randn(400, 16).to(device), torch.randint(16, (400,)).to(device)

    recalled = {}
    for d_ff in (4, 16, 64):
        store = training.initialise(FeedForward(16, d_ff)).to(device)
        training.train(store, lambda m=store: F.cross_entropy(m(subjects), answers), 300, 2e-2, f"{d_ff} units")
        recalled[str(d_ff)] = (store(subjects).argmax(dim=-1) == answers).sum().item()

    plots.bars(recalled, "Facts stored in an FFN with D = 16", "hidden width d_ff", "facts recalled, of 400")
    expect(recalled["4"] < recalled["16"] < 340 and recalled["64"] > 390, "only the widest stores nearly all")

# %% [markdown] tags=["afterwards"]
# A wider FFN stores more. It does not use one unit for each fact: 64 units hold 400 facts, so each fact is spread
# over several units. Geva et al., below, found keys and values of this kind in a trained language model. The usual
# $4D$ is a habit that works well, and no law.

# %% [markdown]
# ### Where the parameters are
#
# A Transformer **block** holds one attention and one FFN, and little else. Attention has four `(D, D)` matrices.
#
# **By hand.** With `d_ff` $= 4D$, and leaving out the biases, what share of a block is the FFN? Then see whether
# the same holds for all of GPT-2 small, which has 12 blocks with $D = 768$.

# %% tags=["experiment"]
if ready(FeedForward, MultiHeadAttention):
    in_ffn = sum(p.numel() for p in FeedForward(768, 4 * 768).parameters())
    in_attention = sum(p.numel() for p in MultiHeadAttention(768, 12).parameters())
    parts = {
        "12 FFNs": 12 * in_ffn,
        "12 attentions": 12 * in_attention,
        "token and\nposition tables": (50_257 + 1_024) * 768,
        "norms\n(lesson 07)": 25 * 2 * 768,  # two in each block and one at the end
    }

    of_block, of_model = in_ffn / (in_ffn + in_attention), parts["12 FFNs"] / sum(parts.values())
    print(f"The FFN is {of_block:.1%} of a block, and {of_model:.1%} of all {sum(parts.values()):,} parameters.")
    millions = {part: count / 1e6 for part, count in parts.items()}
    plots.bars(millions, "The parameters of GPT-2 small", "part", "millions of parameters", "{:.2f}")
    expect(abs(of_block - 2 / 3) < 0.01 and 0.45 < of_model < 0.46, "it is 2/3 of a block, and under half in all")

# %% [markdown] tags=["afterwards"]
# The FFN has $8D^2$ weights against attention's $4D^2$: two thirds of a block. In GPT-2 small it is less than half
# of the whole, because a table of 50,257 tokens is large too. Even so, it is the largest part. Lesson 13 turns this
# count into a formula for a model of any size.

# %% [markdown]
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | The output is never negative | There is an activation after the second layer. |
# | The loss stalls, and more width does not help | The activation is missing, or its result is thrown away. |
# | An axis disappears in NumPy | `np.max(h, 0)` takes the largest along axis 0. It is not ReLU. |
# | Right with ReLU, wrong with GELU | `forward` ignores the constructor's `activation`. |
# | `gelu` is off in the fourth decimal place | It is the `tanh` approximation. |
# | `mat1 and mat2 shapes cannot be multiplied` | A layer has its two widths the wrong way round. |
#
# ## Summary
#
# - The FFN widens each token's vector, bends it, and narrows it again, with the same weights at every position.
# - Attention works between positions. The FFN works within each one.
# - Without the activation, the two layers are one. GELU is a smooth relative of ReLU.
# - The hidden width limits what the FFN can fit and store. At $4D$ it holds two thirds of a block's parameters.
#
# ## Written question
#
# Two friends want to improve a Transformer's FFN. One removes the activation and makes `d_ff` ten times larger "to
# make up for it". The other keeps the FFN as it is and removes attention, "since the FFN has most of the parameters
# anyway". Say what each of them loses, and why no hidden width can bring it back. Four to six sentences are enough.

# %% [markdown] written="what_width_cannot_buy" points=2
# **Model answer.** Without the activation, the FFN computes $x (W_1 W_2)$ plus a bias. That product is one
# `(D, D)` matrix whatever `d_ff` is, so the first friend has a single linear layer, which cannot fit even a simple
# curve. The second friend's FFN can still bend, but it reads one token's vector at a time. Attention was the only
# part that carried information between positions, so each output now depends on its own token and position alone,
# and "good" comes out the same with or without "not" before it. More hidden units compute more things from that
# same vector, and cannot supply words that never reach it.
#
# **Rubric.**
#
# - 1 point: two linear layers multiply out to one, of a size that does not depend on `d_ff`.
#   - 0.5 points: it says that the FFN becomes linear, but gives no reason why width does not help.
# - 1 point: the FFN sees each position alone, so without attention no context reaches a token, at any width.
#   - 0.5 points: it says that context is lost without attention, but does not link this to how the FFN works.

# %% [markdown]
# ## Next
#
# Attention gathers and the FFN computes. Both take `(B, T, D)` and return `(B, T, D)`, so we could stack them dozens
# deep: gather, compute, gather again. **What does it take to train a deep stack of layers?** Lesson 06 follows the
# gradient down the stack, and adds residual connections.
#
# ## Papers
#
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), section 3.3.
# - Hendrycks and Gimpel (2016), [Gaussian Error Linear Units (GELUs)](https://arxiv.org/abs/1606.08415).
# - Geva, Schuster, Berant and Levy (2020),
#   [Transformer Feed-Forward Layers Are Key-Value Memories](https://arxiv.org/abs/2012.14913).
