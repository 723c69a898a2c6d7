# %% [markdown]
# # 03 · Positional encoding
#
# Self-attention gave "dog" the same vector whether it bit or was bitten. It sees what the tokens are, and not where
# they stand. **How can attention tell "dog bites man" from "man bites dog"?**
#
# In this lesson you will
#
# - give each position a vector made of fast and slow waves;
# - build the matrix that moves such a vector a fixed number of steps along the sentence;
# - write two modules that add positions, one fixed and one learned;
# - repeat the shuffle, and train attention on a task that needs word order.
#
# It takes about 50 minutes.

# %%
import math

import numpy as np
import torch
import torch.nn.functional as F
from ipywidgets import SelectionSlider, interact
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import TokenEmbedding, scaled_dot_product_attention
from grader.lessons import clocks, diagrams, plots, training

device = get_device()

# %% tags=["figure"]
diagrams.model_map("positions")

# %% [markdown]
# ## 1. Could we just count?
#
# If attention sees only the vectors, the position must go into the vectors. So we give each position
# $t = 0, 1, 2, \dots$ a vector $p_t$ as wide as an embedding, its **positional encoding**, and add the two. "dog" at
# position 0 is then a different input from "dog" at position 2.
#
# What should $p_t$ be? The first idea is the number $t$ itself, in every feature.
#
# **Predict.** Two unrelated words have random vectors, with features of about size 1. How alike are they, by cosine
# similarity, once both stand near position 100?

# %% tags=["experiment"]
seed()
dog, piano = torch.randn(2, 256)
alike = {f"t = {t}": F.cosine_similarity(dog + t, piano + t + 1, dim=0) for t in (0, 1, 10, 100)}
plots.bars(
    alike, "Two unrelated words, at t and t + 1", "position added to every feature", "cosine similarity", "{:.4f}"
)
expect(alike["t = 0"] < 0.3 and alike["t = 100"] > 0.999, "a large position drowns the word")

# %% [markdown] tags=["afterwards"]
# They are almost the same, with a cosine above 0.999. The position drowns the word.

# %% [markdown]
# The second idea is to divide by the sentence's length $T$, so that positions stay between 0 and 1. But then one step
# is 0.2 in a sentence of five words and 0.002 in a text of five hundred: "the word before me" has no fixed meaning, and
# neighbours in a long text are hard to tell apart.
#
# We want vectors that **stay small**, that **differ clearly** for near and far positions alike, and in which **one
# step looks the same everywhere**.
#
# ## 2. Fast and slow hands
#
# A clock does all three. Its hands never leave the dial. The second hand separates moments that are close, but
# repeats every minute; the slower hands say which minute it is. And five seconds are the same turn at any time of day.
#
# We measure angles in **radians**: a full turn is $2\pi \approx 6.28$. Here are three hands. Compare positions 0
# and 44, where the fast hand has made seven full turns. Which hands tell them apart?

# %% tags=["figure"]
clocks.hands(speeds=[1, 0.1, 0.01], positions=[0, 1, 2, 3, 4, 5, 20, 44])

# %% [markdown]
# A hand's tip is two numbers: the sine of its angle (how far right) and the cosine (how far up). A vector of $D$
# features therefore holds $D/2$ hands. Hand $i = 0, 1, 2, \dots$ turns by $\omega_i$ radians per position, which is
# called its **frequency**, and it fills a pair of neighbouring columns:
#
# $$\omega_i = \frac{1}{\mathrm{base}^{\,2i/D}} \qquad
# p_{t,\,2i} = \sin(\omega_i\,t) \qquad
# p_{t,\,2i+1} = \cos(\omega_i\,t)$$
#
# The **base** is 10000 in the paper. Hand 0 turns by one radian per position, and each further hand is slower by
# the same factor. This is the **sinusoidal** encoding. Stacked as rows, the vectors $p_t$ form a table of shape
# `(length, D)`.
#
# **By hand.** For $D = 4$, what are the two frequencies? Write down $p_0$, and then $p_1$, given $\sin 1 = 0.841$
# and $\cos 1 = 0.540$. For a small angle $a$, $\sin a \approx a$ and $\cos a \approx 1$. Then run the cell.

# %%
for t in range(5):
    fast, slow = t / 10000 ** (0 / 4), t / 10000 ** (2 / 4)
    print(f"t = {t}:", *(f"{value:6.3f}" for value in (math.sin(fast), math.cos(fast), math.sin(slow), math.cos(slow))))

# %% [markdown]
# **By hand.** Now $p_1$ for $D = 8$.
#
# <details><summary>Answer</summary>
#
# The exponents are 0, 1/4, 1/2 and 3/4, so the frequencies are 1, 0.1, 0.01 and 0.001, and $p_1$ is
# `[0.841, 0.540, 0.0998, 0.995, 0.010, 1.000, 0.001, 1.000]`.
#
# </details>
#
# ### Exercise: `sinusoidal_table`
#
# Return a float32 tensor of shape `(length, d_model)` whose row `t` is $p_t$, for the given `base`. Positions and
# pairs count from 0. Sines and cosines alternate, with the sine first. An odd `d_model` must work too: the formula
# stays as it is, with $D$ = `d_model`, and the last column is a sine without a partner.
#
# <details><summary>Hint 1</summary>
#
# A table of 3 positions and 4 columns has 12 entries. How many angles does it take to fill it, and which columns share
# one?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Find the angles first, one for each position and each pair. Two loops will do. So will a column of positions that
# broadcasts against a row of frequencies; `torch.arange(start, stop, step)` counts as `range` does.
#
# </details>
# <details><summary>Hint 3</summary>
#
# A slice can have a step: `x[:, ::2]` is every second column, and you can assign to it. For `d_model = 5`, how many
# sines are there, and how many cosines?
#
# </details>


# %%
def sinusoidal_table(length: int, d_model: int, base: float = 10000.0) -> Tensor:
    """Return a float32 table (length, d_model) whose row t is the vector for position t."""
    ### BEGIN SOLUTION
    positions = torch.arange(length).unsqueeze(1)  # (length, 1)
    angles = positions / base ** (torch.arange(0, d_model, 2) / d_model)  # one column for each pair
    table = torch.zeros(length, d_model)
    table[:, 0::2] = torch.sin(angles)
    table[:, 1::2] = torch.cos(angles[:, : d_model // 2])  # an odd width ends on a lone sine
    return table
    ### END SOLUTION


# %%
check(sinusoidal_table)

# %% [markdown] why="sinusoidal_table"
# A column of positions against a row of frequencies gives one angle for each position and each hand. `arange` counts in
# twos here, so it already is the formula's $2i$, and must not be doubled again. The sine and the cosine of a hand share
# that angle, and slices with a step of 2 put them in neighbouring columns. An odd width has one cosine fewer than it
# has sines, so the cosines take only the first `d_model // 2` angles.

# %% [markdown]
# Here is your table. Each row of the first picture is one position's vector. Each column is a wave, and the second
# picture follows three of them along the sentence.

# %% tags=["experiment"]
if ready(sinusoidal_table):
    table = sinusoidal_table(100, 64)
    plots.heatmaps({"The table for D = 64": table}, "feature", "position", "value")
    waves = {f"feature {column}": table[:, column] for column in (16, 24, 32)}
    plots.curves(waves, "Three of its columns", "position", "value")

# %% [markdown]
# ### What the base does
#
# A hand's **wavelength** is the number of positions that it needs for a full turn, $2\pi/\omega_i$. The first is
# always $2\pi$. The last is $2\pi \cdot \mathrm{base}^{(D-2)/D}$, so the base sets how slow the slowest hand is.

# %%
for base in (10, 100, 10000):
    print(f"base {base:>5}, D = 512: wavelengths from {2 * math.pi:.2f} to {2 * math.pi * base ** (510 / 512):,.0f}")

# %% [markdown]
# With a small base, even the slowest hand goes round many times in a long text, and none says plainly "early" or
# "late". With a huge one, most hands hardly move in a short text, and their columns tell us little. There is nothing
# magic about 10000: it makes the slowest wave much longer than the texts of the paper.
#
# Move the slider. At which base does the right half of the table stop changing over these 100 positions?

# %% tags=["experiment"]
if ready(sinusoidal_table):

    @interact(base=SelectionSlider(options=[10, 100, 1000, 10_000, 100_000, 1_000_000], value=100))
    def show_table(base: int) -> None:
        plots.heatmaps(
            {f"The table for base {base:,}": sinusoidal_table(100, 64, base)}, "feature", "position", "value"
        )


# %% [markdown]
# ## 3. A step is a turn
#
# Why spend two columns on each hand? Because $\sin^2 a + \cos^2 a = 1$, each pair has length 1 at any angle. For an
# even $D$, every $p_t$ then has the same length, or **norm**, $\sqrt{D/2}$. No position is louder than another.
#
# There is a better reason. To go from position $t$ to $t + k$, hand $i$ turns from the angle $a = \omega_i t$ by a
# further $b = \omega_i k$. The rules for a sum of angles say where it ends up:
#
# $$\sin(a + b) = \sin a \,\cos b + \cos a \,\sin b \qquad
# \cos(a + b) = \cos a \,\cos b - \sin a \,\sin b$$
#
# The new pair is the old pair, $(\sin a, \cos a)$, mixed with factors that depend only on $b$. That is a product
# with a 2 × 2 matrix, a **rotation**, and $t$ does not appear in it. Put one such block for each hand along the
# diagonal of a `(D, D)` matrix, with zeros elsewhere. This **block-diagonal** matrix $R_k$ moves *every* position by
# the **offset** $k$:
#
# $$R_k \, p_t = p_{t+k}$$
#
# Queries and keys are made by matrices. So one learned matrix can ask for "the word before me" anywhere in a sentence.
#
# **By hand.** Take one hand and a quarter turn, so that $\cos b = 0$ and $\sin b = 1$. Which matrix takes the column
# $(\sin a, \cos a)$ to $(\sin(a + b), \cos(a + b))$?
#
# <details><summary>Answer</summary>
#
# The new pair is $(\cos a, -\sin a)$, so the rows of the matrix are `[0, 1]` and `[-1, 0]`. It takes `[0, 1]`, a hand
# at twelve o'clock, to `[1, 0]`, at three o'clock.
#
# </details>
#
# ### Exercise: `shift_matrix`
#
# Return the block-diagonal matrix `R`, float32 and of shape `(d_model, d_model)`, for which `R @ table[t]` equals
# `table[t + offset]` at every `t`. Here `table` is the sinusoidal table with the same `d_model` and `base`.
# `d_model` is even, and `offset` is an integer that may be 0 or negative.
#
# <details><summary>Hint 1</summary>
#
# A block's first row makes the new sine. In the first rule, what multiplies the old sine, and what the old cosine?
# Do not copy a rotation matrix from elsewhere: most expect the cosine first.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Hand `i` owns rows and columns `2i` and `2i + 1`. `math.sin` takes a Python number, and `torch.sin` a tensor.
# What should your matrix be for an offset of 0?
#
# </details>


# %%
def shift_matrix(offset: int, d_model: int, base: float = 10000.0) -> Tensor:
    """Return the float32 matrix R (d_model, d_model) for which R @ table[t] is table[t + offset]."""
    ### BEGIN SOLUTION
    blocks = []
    for i in range(d_model // 2):
        turn = offset / base ** (2 * i / d_model)
        cos, sin = math.cos(turn), math.sin(turn)
        blocks.append(torch.tensor([[cos, sin], [-sin, cos]]))
    return torch.block_diag(*blocks)
    ### END SOLUTION


# %%
check(shift_matrix)

# %% [markdown] why="shift_matrix"
# Each hand turns by its frequency times the offset, whatever the position, so it gets one 2 × 2 block. The block's rows
# are the two rules for a sum of angles, read as factors of the old sine and the old cosine. Our pairs have the sine
# first, so the minus stands at the bottom left. The usual rotation matrix has it at the top right, and would shift
# backwards. `block_diag` puts zeros everywhere else, so the hands do not mix.

# %% [markdown]
# One matrix should now move a whole table. Its positions are rows and not columns, so we multiply by the transpose.

# %% tags=["experiment"]
if ready(sinusoidal_table, shift_matrix):
    table, three_on = sinusoidal_table(50, 8), shift_matrix(3, 8)
    plots.heatmaps({"The matrix for an offset of 3": three_on}, "old feature", "new feature", "value", numbers=True)
    error, norms = (table[:-3] @ three_on.T - table[3:]).abs().max(), table.norm(dim=-1)
    print(f"largest error over 47 positions: {error:.5f}; norms from {norms.min():.4f} to {norms.max():.4f}")
    expect(error < 1e-3, "one matrix shifts every position")
    expect((norms - math.sqrt(8 / 2)).abs().max() < 1e-3, "every position's norm is the root of D/2")

# %% [markdown]
# ## 4. Does attention see distance?
#
# Attention compares vectors by their dot product. For one hand at the angles $a$ and $b$, that is
# $\sin a \sin b + \cos a \cos b = \cos(a - b)$. Summed over the hands, for positions $t$ and $s$:
#
# $$p_t \cdot p_s = \sum_i \cos\big(\omega_i\,(t - s)\big)$$
#
# This depends only on the distance between the two. In a picture of all the dot products, each diagonal has one colour.
#
# But a real score is not $p_t \cdot p_s$. The vectors first pass through $W_Q$ and $W_K$, and they also hold the
# tokens' embeddings $e$. The score is $(e_t + p_t)\,W_Q \cdot (e_s + p_s)\,W_K$, which multiplies out to four terms:
# position with position, word with word, and two **cross terms** of a word with a position.
#
# **Predict.** Do the stripes survive random projections? Do they survive the words?

# %% tags=["experiment"]
if ready(sinusoidal_table):
    seed()
    p = sinusoidal_table(30, 32)
    w_q, w_k = torch.randn(2, 32, 32) / math.sqrt(32)
    x = torch.randn(30, 32) + p
    scores = {
        "Positions alone": p @ p.T,
        "With projections": (p @ w_q) @ (p @ w_k).T,
        "With words too": (x @ w_q) @ (x @ w_k).T,
    }
    plots.heatmaps(scores, "key's position", "query's position", "dot product")

    drift = {name: (s[5:, 5:] - s[:-5, :-5]).abs().max().item() for name, s in scores.items()}
    for name, change in drift.items():
        print(f"{name}: moving both tokens 5 places changes a score by up to {change:.2f}")
    expect(drift["Positions alone"] < 1e-3, "the plain dot product depends on the distance alone")
    expect(min(drift["With projections"], drift["With words too"]) > 1, "real scores do not")

# %% [markdown] tags=["afterwards"]
# They survive neither. The table makes distance *easy to learn*, but nothing forces a model to treat the same
# distance alike everywhere. Newer models mend that with *rotary* positions, which turn the queries and keys themselves.
# You will build them in lesson 14.

# %% [markdown]
# ## 5. Adding the positions
#
# A model computes the table once, for the longest input that it accepts, `max_len`. A batch `x` of shape
# `(B, T, D)` then gets the first `T` rows added, the same rows for every sentence.
#
# Why add, and not append more features? Adding keeps the width at $D$, and in many dimensions a projection can
# learn to read the two parts largely apart. It does need both to be of a similar size. The table's features have
# a typical size of $\sqrt{1/2} \approx 0.71$, which is why lesson 01 took care to bring the embeddings to about 1.

# %% tags=["figure"]
diagrams.chain(
    "The input to the first attention",
    ["token ids", "embedding", "add the first T\nrows of the table", "attention"],
    shapes={0: "(B, T)", 1: "(B, T, D)", 2: "(B, T, D)"},
    lit=[2],
)

# %% [markdown]
# ### Exercise: `SinusoidalPositions`
#
# Keep the sinusoidal table (base 10000) in a buffer called `table`, of shape `(max_len, d_model)`. A **buffer** is
# a tensor that moves with its module to another device, but is not learned. The module has no parameters.
# `forward` takes `x` of shape `(B, T, d_model)`, with `T <= max_len`, and returns `x` plus the first `T` rows of the
# table. Do not scale or change `x`.
#
# <details><summary>Hint 1</summary>
#
# Which axis of `x` tells you `T`? Line up the shapes `(B, T, D)` and `(T, D)` from the right: do you need a loop?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `self.table = ...` alone makes a plain attribute, which `.to(device)` leaves behind. Lesson 00 showed the method
# of `nn.Module` that makes a buffer.
#
# </details>


# %%
class SinusoidalPositions(nn.Module):
    """Add a fixed vector of sines and cosines to each position of x (B, T, D)."""

    def __init__(self, d_model: int, max_len: int) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.register_buffer("table", sinusoidal_table(max_len, d_model))
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        return x + self.table[: x.shape[1]]  # (T, D) broadcasts over the batch
        ### END SOLUTION


# %%
check(SinusoidalPositions)

# %% [markdown] why="SinusoidalPositions"
# The table never changes, so it is computed once. As a buffer it follows the module to another device, and stays out of
# the optimizer's reach. `T` is axis 1 of `x`: `len(x)` would count the sentences. The first `T` rows have shape
# `(T, D)`, which broadcasts over the batch. `+` makes a new tensor, where `+=` would change the caller's.

# %% [markdown]
# ## 6. Or let the model choose
#
# We did not design the tokens' vectors, so why design the positions'? **Learned positions** are a second embedding
# table, with a row for each position, trained with the rest. BERT and GPT-2, which you will meet in lessons 09 and
# 12, do this. The Transformer's authors tried both kinds, and report nearly the same quality of translation.
#
# | | Sinusoidal | Learned |
# |---|---|---|
# | Parameters | none | `max_len` × `D` |
# | Neighbours have similar vectors | from the start | only if training makes it so |
# | Beyond `max_len` | the formula gives more rows | there is no row |
#
# The last line is a hard limit: GPT-2 has 1,024 rows, and cannot read 1,025 tokens at once. The formula has no such
# limit. Whether a model can use a row that it never met in training is another question.
#
# ### Exercise: `LearnedPositions`
#
# Give the module one parameter, `weight`, of shape `(max_len, d_model)`. Its initial values are up to you; small
# random ones are usual. `forward` does what it does above, with the first `T` rows of `weight`.
#
# <details><summary>Hint 1</summary>
#
# How did your `TokenEmbedding` hold its table? Here the rows that you need are known without looking at any id.
#
# </details>
# <details><summary>Hint 2</summary>
#
# Only the way in which the table is held differs from `SinusoidalPositions`. Gradients pass through a slice, so take
# the rows in `forward`, when you know `T`.
#
# </details>


# %%
class LearnedPositions(nn.Module):
    """Add a learned vector to each position of x (B, T, D)."""

    def __init__(self, d_model: int, max_len: int) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.weight = nn.Parameter(0.02 * torch.randn(max_len, d_model))
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        return x + self.weight[: x.shape[1]]
        ### END SOLUTION


# %%
check(LearnedPositions)

# %% [markdown] why="LearnedPositions"
# This is an embedding table whose ids are always 0 to `T - 1`, so a slice does the lookup. The table is a parameter and
# not a buffer, or it would keep its random values for ever. The slice is part of autograd's record, so each row gets
# the gradient of its position, summed over the batch. Small starting values keep the positions from drowning the words.

# %% [markdown]
# ## Experiment: the shuffle again
#
# This is the last experiment of lesson 02, with one step more. We compare each word's output in "dog bites man" with
# the same word's output in "man bites dog".
#
# **Predict.** With positions, which of the three words get a new vector? Remember that "bites" does not move.

# %% tags=["experiment"]
if ready(SinusoidalPositions, scaled_dot_product_attention):
    seed()
    w_q, w_k, w_v = torch.randn(3, 16, 16, device=device) / math.sqrt(16)
    sentence, order = torch.randn(1, 3, 16, device=device), [2, 1, 0]

    def self_attention(x: Tensor) -> Tensor:
        return scaled_dot_product_attention(x @ w_q, x @ w_k, x @ w_v)[0]

    moved = {}
    # nn.Identity is a module that returns its input as it is.
    for name, add in [("without", nn.Identity()), ("with", SinusoidalPositions(16, max_len=3).to(device))]:
        plain, shuffled = self_attention(add(sentence)), self_attention(add(sentence[:, order]))
        distances = (plain - shuffled[:, order]).norm(dim=-1)[0]
        moved |= {f"{word},\n{name}": distances[i].item() for i, word in enumerate(["dog", "bites", "man"])}
    plots.bars(
        moved, "How far a word's output moves in the shuffle", "word, without or with positions", "distance", "{:.2f}"
    )
    expect(
        max([*moved.values()][:3]) < 1e-4 and min([*moved.values()][3:]) > 1e-3,
        "with positions, all three outputs change",
    )

# %% [markdown] tags=["afterwards"]
# All three. Even "bites" changes, since it now reads "man at 0" where it read "dog at 0". Attention itself is as blind
# to order as before: the order has become part of what it reads.

# %% [markdown]
# ## Experiment: which token came before me?
#
# Different outputs are not yet useful outputs. So here is a task that is all about order: in a row of 12 random
# digits, each position after the first must name the digit before it. The model is one attention, and a linear
# layer, `head`, that turns its output into a score for each of the ten digits. In the code, `flatten(0, 1)` fuses
# batch and positions into the one axis that `F.cross_entropy` expects, and `argmax` finds the highest score's place.


# %%
class LookBack(nn.Module):
    def __init__(self, positions: nn.Module, width: int) -> None:
        super().__init__()
        self.embed = TokenEmbedding(10, width, scale=True)
        self.positions = positions
        self.to_query, self.to_key, self.to_value = (nn.Linear(width, width) for _ in range(3))
        self.head = nn.Linear(width, 10)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        x = self.positions(self.embed(ids))  # (B, T, D)
        output, weights = scaled_dot_product_attention(self.to_query(x), self.to_key(x), self.to_value(x))
        return self.head(output), weights


def look_back_loss(model: LookBack) -> Tensor:
    ids = torch.randint(10, (32, 12)).to(device)
    logits, _ = model(ids)
    return F.cross_entropy(logits[:, 1:].flatten(0, 1), ids[:, :-1].flatten())


# %% [markdown]
# **Predict.** Blind guessing is right one time in ten. How well can the model do without positions? And what will
# the attention weights look like with them?

# %% tags=["experiment"]
if ready(SinusoidalPositions, LearnedPositions, TokenEmbedding, scaled_dot_product_attention):
    kinds = {"none": nn.Identity(), "sinusoidal": SinusoidalPositions(32, 16), "learned": LearnedPositions(32, 16)}
    models, accuracy, maps = {}, {}, {}
    for name, positions in kinds.items():
        seed()
        model = models[name] = training.initialise(LookBack(positions, 32)).to(device)
        training.train(model, lambda model=model: look_back_loss(model), steps=300, lr=0.01, label=name)

        digits = torch.randint(10, (500, 12)).to(device)
        logits, weights = model(digits)
        accuracy[name] = (logits[:, 1:].argmax(dim=-1) == digits[:, :-1]).float().mean().item()
        maps[f"{name}: {accuracy[name]:.0%} right"] = weights.mean(dim=0)
    plots.heatmaps(maps, "key's position", "query's position", "mean weight")
    expect(0.12 < accuracy["none"] < 0.35, "without positions, the model does a little better than guessing")
    expect(min(accuracy["sinusoidal"], accuracy["learned"]) > 0.95, "both kinds of position solve the task")
    expect(all(m.diagonal(-1).mean() > 0.35 for m in list(maps.values())[1:]), "queries look one step back")

# %% [markdown] tags=["afterwards"]
# Without positions, the model can only bet on the digits that are common in the row. With either kind, it learns the
# stripe just below the diagonal: each query looks one step back. (Row 0 has no task, so it looks anywhere.)

# %% [markdown]
# Our learned table has 16 rows, and we trained on 12 tokens.
#
# **Predict.** What happens when we give this model 16 tokens?

# %% tags=["experiment"]
if ready(SinusoidalPositions, LearnedPositions, TokenEmbedding, scaled_dot_product_attention):
    model = models["learned"]
    digits = torch.randint(10, (500, 16)).to(device)
    right = (model(digits)[0][:, 1:].argmax(dim=-1) == digits[:, :-1]).float().mean(dim=0)
    title = "Learned positions: trained on 12 tokens, tested on 16"
    plots.curves({"learned": right}, title, "position", "share right", x=list(range(1, 16)), levels={"guessing": 0.1})
    expect(right[:11].mean() > 0.8 and right[11:].mean() < 0.4, "the model fails at the positions that it never saw")

# %% [markdown] tags=["afterwards"]
# It is mostly right up to position 11, and mostly wrong at the four new positions.

# %% [markdown]
# Which rows of the table does training reach? One more backward pass shows it.

# %% tags=["experiment"]
if ready(SinusoidalPositions, LearnedPositions, TokenEmbedding, scaled_dot_product_attention):
    model.zero_grad()
    look_back_loss(model).backward()
    reached = (model.positions.weight.grad != 0).any(dim=-1).nonzero().flatten().tolist()
    print("rows that get a gradient in training:", reached)
    expect(reached == list(range(12)), "the last four rows are never trained")

# %% [markdown] tags=["afterwards"]
# Rows 12 to 15 still hold their random starting values. The model has not learned "one step back" as a rule, but as
# eleven separate facts. The real limit of learned positions is the longest input in training, whatever `max_len` says.
# Lesson 14 puts other kinds of position to the same test: train on short inputs, then read long ones.

# %% [markdown]
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | Row 0 is `[0, 0, 1, 1]` | All the sines come first, and then all the cosines. |
# | The first pair is right, and the others are too slow | The exponent doubles an index that already counts in twos. |
# | A pair's squares do not sum to 1 | The cosine has its own frequency, not that of its sine. |
# | A shape error for an odd width | There is one cosine fewer than there are sines. |
# | The matrix shifts backwards | Its blocks are transposed: the minus is on the wrong sine. |
# | All tokens of a sentence get the same vector added | `table[T]` is one row, or the rows run along the batch. |
# | It works on a CPU, and fails on a GPU | The table is a plain attribute, not a buffer. |
#
# ## Summary
#
# - Attention ignores order, so we add a vector for the position to each token's embedding.
# - The sinusoidal table is a clock with $D/2$ hands. The base sets the speed of the slowest.
# - A shift by $k$ is the same rotation at every position, so distances are easy to learn. Real scores still depend on
#   more than distance.
# - Learned positions do the same job, up to the length that they were trained on.
#
# ## Written question
#
# A friend wants to simplify the table to a single sine and cosine pair, and cannot decide between a frequency of 1
# and a frequency of 0.001. The texts have up to 1,000 tokens. For each choice, name two positions that would be hard
# to tell apart, and say why. How does the full table avoid both troubles? Three to five sentences are enough.

# %% [markdown] written="why_many_frequencies" points=2
# **Model answer.** At a frequency of 1 the hand comes round every 6.28 positions, so positions 0 and 44, seven turns
# apart, get almost the same vector. At 0.001 it never comes round within the text, but one step moves it by only
# 0.001, so neighbours such as 500 and 501 are almost the same, next to embeddings of size 1. The full table has both
# kinds, and speeds in between. Its fast pairs separate neighbours, and its slow pairs separate distant positions at
# which the fast ones happen to agree.
#
# **Rubric.**
#
# - 0.5 points: it says that the fast pair repeats, and names two positions about a whole number of turns apart.
# - 0.5 points: it says that the slow pair hardly changes in a step, and names two close positions.
# - 1 point: in the full table, fast pairs separate close positions and slow pairs distant ones, so each covers the
#   other's weakness.
#
# For the fast pair, accept positions such as 0 and 6, or 0 and 44.

# %% [markdown]
# ## Next
#
# Your attention can find a pronoun's noun, or the token one step back. But a query has only one set of weights, and a
# word often needs several things: its neighbour, its subject, its noun. **How can a token follow several relations at
# once?** Lesson 04 runs several attentions side by side.
#
# ## Papers
#
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), section 3.5, and row (E) of table 3.
# - Gehring et al. (2017), [Convolutional Sequence to Sequence Learning](https://arxiv.org/abs/1705.03122), which uses learned positions.
