# %% [markdown]
# # 07 · Layer normalisation
#
# Residual connections let us stack many layers, because each one only *adds* to the vector that passes
# through it. But nothing is ever taken away. **What keeps those sums from growing out of hand?**
#
# In this lesson you will
#
# - normalise a vector by hand, then in NumPy, then as a module that can learn;
# - see why the Transformer normalises each token on its own, and not across the batch;
# - measure the size of the numbers in a deep stack, with and without your layer.
#
# It takes about 40 minutes.

# %%
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.lessons import diagrams, plots

device = get_device()

# %% tags=["figure"]
diagrams.model_map("norm")

# %% [markdown]
# ## 1. Keep the pattern, forget the scale
#
# Three tokens arrive at a layer as `[2, 4, 6]`, `[102, 104, 106]` and `[20, 40, 60]`. They show the same
# pattern: low, middle, high, in even steps. To the next layer they are worlds apart. You saw in lesson 02 what
# large numbers do to a softmax: it saturates, and its gradient dies.
#
# A teacher who compares two exams has the same trouble, and solves it by asking "how far above the average, in
# units of the spread?". **Layer normalisation** asks that about each feature of a token.
#
# For one token's vector $x$, with $D$ features:
#
# $$\mu = \frac{1}{D}\sum_{i=1}^{D} x_i \qquad
# \sigma^2 = \frac{1}{D}\sum_{i=1}^{D} (x_i - \mu)^2 \qquad
# \hat{x}_i = \frac{x_i - \mu}{\sqrt{\sigma^2 + \varepsilon}}$$
#
# The **mean** $\mu$ and the **variance** $\sigma^2$ are one number each *per token*. The result $\hat{x}$ has
# the shape of $x$, a mean of 0 and a variance of almost exactly 1. The constant $\varepsilon$ (`eps`) is tiny;
# we come back to it in a moment.
#
# **By hand.** Normalise `[2, 4, 6]`, leaving out $\varepsilon$. Then run the cell.

# %%
mean = (2 + 4 + 6) / 3
gaps = [2 - mean, 4 - mean, 6 - mean]
variance = sum(gap**2 for gap in gaps) / 3
print(f"mean {mean}, variance {variance:.4f}")
print("normalised:", [round(gap / variance**0.5, 4) for gap in gaps])

# %% [markdown] tags=["afterwards"]
# The variance is 8/3: we divided the squares by 3, not by 2. A statistician who *estimates* a variance from a sample
# divides by $D - 1$. We estimate nothing: these $D$ numbers are all there is.

# %% [markdown]
# ## 2. Three small additions
#
# **`eps` prevents 0/0.** The vector `[5, 5, 5]` has a variance of 0. With $\varepsilon = 10^{-5}$ under the
# root, it becomes `[0, 0, 0]` and not `[nan, nan, nan]`. For a variance near 1, you can hardly tell that
# $\varepsilon$ is there.
#
# **A gain and a shift give the scale back to the model.** Forcing every vector to mean 0 and variance 1 is
# strict: perhaps feature 3 *should* be louder than the others. So the layer ends with
#
# $$y_i = \gamma_i \, \hat{x}_i + \beta_i$$
#
# where the gain $\gamma$ and the shift $\beta$ have shape `(D,)`, are learned, and are the same for every token.
# The scale is now something that the model chooses, and no longer an accident of the layers below.
#
# **By hand.** With $\gamma$ = `[1, 1, 2]` and $\beta$ = `[0, 5, 0]`, what becomes of `[2, 4, 6]`?
#
# <details><summary>Answer</summary>
#
# `[-1.2247, 0, 1.2247]` times the gain is `[-1.2247, 0, 2.4495]`. Adding the shift gives `[-1.2247, 5, 2.4495]`.
#
# </details>

# %% [markdown]
# ### Exercise: `layer_norm_numpy`
#
# Write layer normalisation in NumPy. `x` has shape `(..., D)`: any number of leading axes, or none. `gamma` and
# `beta` have shape `(D,)`. Normalise over the last axis, divide the variance by `D`, and put `eps` under the
# root. Return a new array with the shape and dtype of `x`.
#
# <details><summary>Hint 1</summary>
#
# For `x` of shape `(2, 3, 4)` there are six tokens. How many means should there be, and what shape must they
# have for `x - mean` to broadcast?
#
# </details>
# <details><summary>Hint 2</summary>
#
# NumPy's reductions take `axis=` and `keepdims=`. PyTorch spells them `dim=` and `keepdim=`.
#
# </details>


# %%
def layer_norm_numpy(x: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5) -> np.ndarray:
    """Normalise x (..., D) over its last axis, then apply the gain gamma (D,) and the shift beta (D,)."""
    ### BEGIN SOLUTION
    mean = x.mean(axis=-1, keepdims=True)  # (..., 1)
    variance = x.var(axis=-1, keepdims=True)
    return gamma * (x - mean) / np.sqrt(variance + eps) + beta
    ### END SOLUTION


# %%
check(layer_norm_numpy)

# %% [markdown] why="layer_norm_numpy"
# Each token needs its own mean and variance, so both are taken over the last axis. `keepdims=True` leaves them with
# shape `(..., 1)`, which broadcasts back over that token's features. NumPy's `var` divides by $D$ already. `gamma` and
# `beta` have shape `(D,)` and line up with the last axis by themselves, however many axes come before it.

# %% [markdown]
# Here are the three tokens from the start, a very small one, and the constant one. Which rows will come out the same?

# %%
if ready(layer_norm_numpy):
    tokens = np.array([[2.0, 4, 6], [102, 104, 106], [20, 40, 60], [0.002, 0.004, 0.006], [5, 5, 5]])
    normalised = layer_norm_numpy(tokens, gamma=np.ones(3), beta=np.zeros(3))
    print(normalised.round(4))
    expect(np.allclose(normalised[:3], normalised[0], atol=1e-4), "offset and scale make no difference")
    expect(normalised[3, 2] < normalised[0, 2] / 2, "the very small token comes out less than half as large")

# %% [markdown] tags=["afterwards"]
# The first three rows agree: the mean takes away the offset, and the root takes away the scale. The fourth has the
# same pattern, and comes out less than half as large. Its variance is smaller than $\varepsilon$, so $\varepsilon$
# makes up most of what is under the root. That way a vector that is almost constant is not blown up to full size.

# %% [markdown]
# ## 3. A layer that learns
#
# To train $\gamma$ and $\beta$ we need a module. PyTorch calls them `weight` and `bias`. They start as ones and
# zeros, so that a new layer only normalises, and training moves them from there.
#
# ### Exercise: `LayerNorm`
#
# Give the module two parameters of shape `(d_model,)`: `weight`, all ones, and `bias`, all zeros. `forward`
# computes what `layer_norm_numpy` does, with the `eps` given to the constructor, on a tensor of shape
# `(..., d_model)`. Stay in PyTorch, because gradients cannot pass through NumPy. Do not use `nn.LayerNorm`,
# `F.layer_norm` or another built-in norm layer.
#
# <details><summary>Hint 1</summary>
#
# A tensor stored on a module is not trained unless it is wrapped. Lesson 00 showed in what.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Try `np.array([2., 4., 6.]).var()` and `torch.tensor([2., 4., 6.]).var()` in a new cell. Which one agrees with
# your result by hand? `torch.var?` shows the option that changes this.
#
# </details>


# %%
class LayerNorm(nn.Module):
    """Normalise each token's features, then apply a learned gain and shift."""

    def __init__(self, d_model: int, eps: float = 1e-5) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(d_model))
        self.bias = nn.Parameter(torch.zeros(d_model))
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        mean = x.mean(dim=-1, keepdim=True)  # (..., 1)
        variance = x.var(dim=-1, keepdim=True, correction=0)
        return self.weight * (x - mean) / torch.sqrt(variance + self.eps) + self.bias
        ### END SOLUTION


# %%
check(LayerNorm)

# %% [markdown] why="LayerNorm"
# `nn.Parameter` makes `weight` and `bias` show up in `parameters()`, where the optimizer finds them. `eps` is not
# learned, so it is a plain attribute. `forward` is the NumPy version with one trap: `torch.var` divides by $D - 1$
# unless it is given `correction=0`.

# %% [markdown]
# ## 4. Each token, or the whole batch?
#
# Networks for images often use **batch normalisation**, which has the same formula on the other axis: each
# *feature* gets a mean and a variance, taken over all the tokens of the batch. In the picture, the numbers that
# share one mean are dark.

# %% tags=["figure"]
one_token, one_feature = torch.zeros(6, 5), torch.zeros(6, 5)
one_token[1, :] = 1
one_feature[:, 2] = 1
plots.heatmaps(
    {"LayerNorm: one token": one_token, "BatchNorm: one feature": one_feature},
    xlabel="feature",
    ylabel="token",
    scale="1 = in the same mean",
    rows=[f"sentence {s}, word {w}" for s in "AB" for w in range(3)],
)

# %% [markdown]
# **Predict.** We normalise sentence A. Then we leave A as it is, and either put a different sentence beside it
# in the batch, or add three more tokens to its end. For which of the two norms do A's first tokens change?

# %% tags=["experiment"]
if ready(LayerNorm):
    seed()
    a, b, other_b = torch.randn(1, 5, 8), torch.randn(1, 5, 8), 3 * torch.randn(1, 5, 8) + 2
    batch = torch.cat([a, b])  # (2, 5, 8)
    changed = {
        "another neighbour": torch.cat([a, other_b]),
        "three more tokens": torch.cat([batch, torch.full((2, 3, 8), 4.0)], dim=1),
    }

    def batch_norm(x: Tensor) -> Tensor:
        return F.batch_norm(x.flatten(0, 1), None, None, training=True).view_as(x)

    moves = {}
    for name, norm in [("LayerNorm", LayerNorm(8)), ("BatchNorm", batch_norm)]:
        for change, new_batch in changed.items():
            moves[f"{name},\n{change}"] = (norm(new_batch)[0, :5] - norm(batch)[0]).abs().max().item()
    plots.bars(moves, "How far sentence A's output moves", "norm and change", "largest change", "{:.2f}")
    expect(max([*moves.values()][:2]) < 1e-4 and min([*moves.values()][2:]) > 0.3, "only BatchNorm's output moves")

# %% [markdown] tags=["afterwards"]
# Under BatchNorm, a sentence's vectors depend on whatever else is in the batch, and on how long the sentences
# are. Under LayerNorm a token depends on itself alone. So the layer does the same thing for a batch of one or of
# a thousand, and it cannot pass information from later words to earlier ones, which would undo the causal mask.

# %% [markdown]
# ## 5. Add & Norm
#
# The original Transformer puts a LayerNorm after every residual sum. Its diagram calls the pair **Add & Norm**:
#
# $$y = \mathrm{LayerNorm}(x + \mathrm{sublayer}(x))$$

# %% tags=["figure"]
diagrams.chain("Add & Norm", ["x", "sublayer", "+", "LayerNorm", "y"], skips=[(0, 2)], lit=[2, 3])

# %% [markdown]
# ## Experiment: 40 layers deep
#
# Each sublayer below is a random matrix that keeps the size of its input about the same. We measure size as the
# **root mean square** (RMS) of the features, which is 1 for our input.
#
# **Predict.** After 40 plain residual sums, is the RMS nearer to 1, to 40, or to a million?

# %% tags=["experiment"]
if ready(LayerNorm):
    seed()
    width, depth = 64, 40
    matrices = torch.randn(depth, width, width, device=device) / math.sqrt(width)
    start = torch.randn(32, width, device=device)

    rms = {}
    for name, norm in [("Add only", nn.Identity()), ("Add & Norm", LayerNorm(width).to(device))]:
        x, rms[name] = start, [start.square().mean().sqrt().item()]
        for matrix in matrices:
            x = norm(x + x @ matrix)
            rms[name].append(x.square().mean().sqrt().item())
        print(f"{name}: RMS {rms[name][-1]:,.2f} after {depth} layers")

    plots.curves(rms, "Size of the activations in a residual stack", "layers passed", "RMS", log_y=True)
    expect(2e5 < rms["Add only"][-1] < 5e6, "without the norm, the RMS grows to about a million")
    expect(abs(rms["Add & Norm"][-1] - 1) < 0.01, "with the norm, the RMS stays at 1")

# %% [markdown] tags=["afterwards"]
# The straight line on a logarithmic axis means exponential growth. Each layer adds a vector as large as $x$ in
# an unrelated direction, so the variance doubles and the RMS grows by $\sqrt{2}$. Forty layers make that
# $2^{20}$, about a million. With the norm, layer 40 sees numbers of the same size as layer 1.
#
# The rate depends on our choice of sublayer. Multiply `matrices` by 0.1 and run the cell again: does the growth
# stop, or only slow down?

# %% [markdown]
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | `[2, 4, 6]` gives `[-1, 0, 1]` | The variance is divided by $D - 1$, as `torch.var` does by default. |
# | Right for most inputs, wrong for nearly constant ones | `eps` is added outside the root. |
# | A shape error, or wrong values when two axes are equally long | The mean has lost its last axis, and broadcasts along another. |
# | A token's output changes with its neighbours | The statistics run over more than the last axis. |
# | `weight` and `bias` never change in training | They are plain tensors, not parameters. |
#
# ## Summary
#
# - LayerNorm gives each token's features a mean of 0 and a variance of 1, then applies a learned gain and shift.
# - It looks at one token at a time, so neither the batch nor the length of the sentence matters.
# - After a residual sum, it keeps the size of the numbers the same at every depth.
#
# ## Written question
#
# A friend swaps every LayerNorm for a BatchNorm in a model that is trained to predict the next word under a
# causal mask. Give two separate reasons why this is a bad idea. For each, say which numbers end up in the same
# mean. Three to five sentences are enough.

# %% [markdown] written="why_not_batch_norm" points=2
# **Model answer.** BatchNorm takes each feature's mean and variance over every position of every sentence in the
# batch. Later words of a sentence are therefore in the same mean as earlier ones, so a position learns something
# about the words that it should predict, although attention is masked. Other sentences and their padding are in
# that mean too, so a sentence's output depends on its neighbours and their lengths, and statistics from training
# fit badly when the model later runs on one short prompt. LayerNorm uses only one token's own features.
#
# **Rubric.**
#
# - 1 point: statistics taken over positions let later words affect earlier ones, which defeats the causal mask.
#   - 0.5 points: it says that later words can affect earlier ones, but not which numbers are averaged together.
# - 1 point: statistics taken over the batch make the output depend on other sentences, padding or batch size.
#   - 0.5 points: it says that the output depends on the batch, but not which numbers are averaged together.

# %% [markdown]
# ## Next
#
# You now have every part: attention, the feed-forward network, the residual sum and the norm. **In what order do
# they go together, and does each of them earn its place?** Lesson 08 builds the block, then takes it apart.
#
# ## Papers
#
# - Ba, Kiros and Hinton (2016), [Layer Normalization](https://arxiv.org/abs/1607.06450).
# - Ioffe and Szegedy (2015), [Batch Normalization](https://arxiv.org/abs/1502.03167).
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), section 3.1.
