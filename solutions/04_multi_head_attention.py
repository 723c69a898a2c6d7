# %% [markdown]
# # 04 · Multi-head attention
#
# With positions added, attention can tell "the word before me" from "the word after me". But each token still
# gets only one row of weights, and a word has several relations at once. In "she gave him books", the verb has a
# giver, a receiver and a gift. **How can one token look for several things at the same time?**
#
# In this lesson you will
#
# - cut a tensor into heads, and join them again;
# - build the attention module that the rest of the course uses, and compare it with PyTorch's;
# - train it with one, two and four heads, on a task with two relations.
#
# It takes about 50 minutes.

# %%
import math

import numpy as np
import torch
import torch.nn.functional as F
from ipywidgets import interact
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import causal_mask, padding_mask, scaled_dot_product_attention, softmax
from grader.lessons import diagrams, heads, plots, training

device = get_device()

# %% tags=["figure"]
diagrams.model_map("attention")

# %% [markdown]
# ## 1. One row of weights makes one blend
#
# Can "gave" not simply put half of its weight on "she" and half on "books"? It can, but then it receives the
# *average* of their values. An average does not say which part came from which word: "she gave books" and "books
# gave she" blend the same two things.
#
# The remedy is to run several attentions side by side. Each is called a **head**. A head has its own queries and
# keys, so it has its own row of weights, and it writes its result into its own columns of the output.
#
# **By hand.** Three tokens have these values. Head 0 owns the first two columns, and head 1 the last two.
#
# | token | columns of head 0 | columns of head 1 |
# |---|---|---|
# | she | `1, 2` | `10, 20` |
# | gave | `3, 4` | `30, 40` |
# | books | `5, 6` | `50, 60` |
#
# What does "gave" receive from one attention over all four columns, with weights `[0.5, 0, 0.5]`? And what if
# head 0 has the weights `[1, 0, 0]` and head 1 has `[0, 0, 1]`? Then run the cell, in which `torch.cat` joins
# tensors end to end.

# %%
values = torch.tensor([[1.0, 2, 10, 20], [3, 4, 30, 40], [5, 6, 50, 60]])
print("one head: ", (torch.tensor([0.5, 0, 0.5]) @ values).tolist())

from_head_0 = torch.tensor([1.0, 0, 0]) @ values[:, :2]
from_head_1 = torch.tensor([0.0, 0, 1]) @ values[:, 2:]
print("two heads:", torch.cat([from_head_0, from_head_1]).tolist())

# %% [markdown] tags=["afterwards"]
# With one head, the blend of "she" and "books" happens to equal the value of "gave" itself, and nothing later
# can tell the two apart. With two heads, the first columns hold the giver and the last columns the gift. This is
# why the heads' results are **joined** side by side. Averaging them would blend them again.

# %% [markdown]
# ## 2. Cutting the width into heads
#
# Heads share out the model's width $D$. With $H$ heads, each gets $D_h = D / H$ columns, so $H$ must divide $D$.
# The original Transformer has $D = 512$ and $H = 8$, which makes $D_h = 64$.

# %% tags=["figure"]
heads.diagram()

# %% [markdown]
# We need no loop over the heads. Your `scaled_dot_product_attention` works on the last two axes, tokens and
# features, and treats every axis in front of them as a batch. So we give the heads an axis of their own, next to
# the batch: a tensor `(B, T, D)`, of $B$ sentences with $T$ tokens each, becomes `(B, H, T, Dh)`.
#
# **By hand.** In the picture, the tens digit of each number is its token, and the last digit its column. With
# two heads, each should get a matrix of 3 tokens by 2 columns. Write both down.

# %% tags=["figure"]
numbered = torch.tensor([[10.0, 11, 12, 13], [20, 21, 22, 23], [30, 31, 32, 33]])
tokens = ["token 1", "token 2", "token 3"]
plots.heatmaps({"One sentence, T = 3 and D = 4": numbered}, "column", "token", "value", rows=tokens, numbers=True)

# %% [markdown]
# <details><summary>Answer</summary>
#
# Head 0 gets `[[10, 11], [20, 21], [30, 31]]`, and head 1 gets `[[12, 13], [22, 23], [32, 33]]`. Every head sees
# every token.
#
# </details>

# %% [markdown]
# Suppose that we ask `reshape` for the final shape straight away. Does that give your two matrices?

# %%
for head, matrix in enumerate(numbered.reshape(2, 3, 2)):
    print(f"head {head}:", matrix.int().tolist())

# %% [markdown] tags=["afterwards"]
# The shape is right and the content is wrong. Head 0 takes the two halves of token 1 for two tokens, and never
# sees token 3. `reshape` reads the numbers in order and only moves the brackets. No error warns you, so check
# values as well as shapes.

# %% [markdown]
# ### Exercise: `split_heads`
#
# Turn `x` of shape `(B, T, D)` into `(B, H, T, Dh)`, where `H` is `n_heads` and `Dh` is `D / H`. Head 0 takes the
# first `Dh` columns of every token, head 1 the next `Dh`, and so on. You may assume that `H` divides `D`.
#
# <details><summary>Hint 1</summary>
#
# Take two steps. Which four-axis shape can you reach by moving brackets alone, so that each token keeps its own
# numbers?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Compare that shape with the one you want. Lesson 00 showed an operation that changes the order of axes. And a
# size must be an integer: in Python, `8 / 2` is not one.
#
# </details>


# %%
def split_heads(x: Tensor, n_heads: int) -> Tensor:
    """Turn (B, T, D) into (B, H, T, Dh). Head h takes the h-th run of Dh columns."""
    ### BEGIN SOLUTION
    B, T, D = x.shape
    return x.reshape(B, T, n_heads, D // n_heads).transpose(1, 2)
    ### END SOLUTION


# %%
check(split_heads)

# %% [markdown] why="split_heads"
# A token's `D` numbers lie next to each other, so `reshape` can cut them into `H` runs of `Dh` and leave every number
# with its token. That gives `(B, T, H, Dh)`. Bringing the heads in front of the tokens changes the reading order, which
# takes a `transpose`. A `reshape` straight to `(B, H, T, Dh)` has the right shape, but gives head 0 all the columns of
# the first tokens, and not the first columns of all the tokens.

# %% [markdown]
# ## 3. Joining them again
#
# After attention, each token has $H$ short results, which must go back side by side. A trap from lesson 00 lies on
# the way. `transpose` moves no numbers in memory: it only changes the order in which they are read. Such a tensor is
# no longer **contiguous**, which means stored in reading order. `view` never copies, so it can refuse:

# %%
turned = torch.tensor([[1, 2, 3], [4, 5, 6]]).transpose(0, 1)
print("contiguous:", turned.is_contiguous())
try:
    turned.view(6)
except RuntimeError as error:
    print("view:", str(error).split(" (")[0])
print("reshape:", turned.reshape(6).tolist())

# %% [markdown]
# `reshape` copies when it must. In other people's code you will often meet `.contiguous().view(...)`, which
# gives the same result.
#
# ### Exercise: `merge_heads`
#
# Undo `split_heads`: turn `x` of shape `(B, H, T, Dh)` into `(B, T, H * Dh)`. Each token's vector holds the
# columns of head 0, then those of head 1, and so on. The input may or may not be contiguous.
#
# <details><summary>Hint 1</summary>
#
# You put on socks and then shoes. In which order do they come off?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Moving brackets can fuse two axes only if they are neighbours. Which two axes make up `D`, and what stands
# between them?
#
# </details>


# %%
def merge_heads(x: Tensor) -> Tensor:
    """Turn (B, H, T, Dh) into (B, T, H * Dh), with each token's heads side by side."""
    ### BEGIN SOLUTION
    B, H, T, Dh = x.shape
    return x.transpose(1, 2).reshape(B, T, H * Dh)
    ### END SOLUTION


# %%
check(merge_heads)

# %% [markdown] why="merge_heads"
# The two steps of `split_heads` are undone in the opposite order. `transpose` brings `H` next to `Dh`, so that a
# token's heads follow each other in reading order, and only then can `reshape` fuse the two axes. Without the
# transpose, a row would be filled with several tokens of one head. `view` could refuse here, since a transposed tensor
# is usually not contiguous; `reshape` copies when it must.

# %% [markdown]
# Here is the numbered sentence, split by your code and merged again. A round trip alone would prove little, since
# two wrong reshapes also undo each other. Look at the heads too.

# %% tags=["experiment"]
if ready(split_heads, merge_heads):
    parts = split_heads(numbered[None], 2)  # [None] adds a batch axis of size 1
    pictures = {"head 0": parts[0, 0], "head 1": parts[0, 1], "merged again": merge_heads(parts)[0]}
    plots.heatmaps(pictures, "column", "token", "value", rows=tokens, numbers=True)
    expect(torch.equal(pictures["merged again"], numbered), "merging undoes splitting")

# %% [markdown]
# ## 4. The whole module
#
# So far we have taken queries, keys and values as given. The module makes them, with three learned linear layers
# called **projections**. `nn.Linear(D, D)` is such a layer: it multiplies each token's vector by a matrix and adds
# a bias, with the same weights at every position. Leaving out the biases:
#
# $$Q = X W_Q \qquad K = M W_K \qquad V = M W_V$$
#
# $$\mathrm{head}_h = \mathrm{softmax}\!\left(\frac{Q_h K_h^\top}{\sqrt{D_h}}\right) V_h \qquad
# \mathrm{output} = [\,\mathrm{head}_0, \dots, \mathrm{head}_{H-1}\,]\; W_O$$
#
# $X$ holds the $T_q$ tokens that ask. $M$, the **memory**, holds the $T_k$ tokens that are looked at. In
# self-attention $M$ is $X$ itself, and in cross-attention it is another sentence. $Q_h$, $K_h$ and $V_h$ are head
# $h$'s columns of $Q$, $K$ and $V$. The square brackets join the heads, and all four matrices $W$ are `(D, D)`.
#
# Three things are easy to miss.
#
# - **We project first and split afterwards.** A head takes its columns from $Q$, $K$ and $V$, and not from $X$ or $M$.
# - **The scale is $\sqrt{D_h}$**, because a head's dot products have $D_h$ terms.
# - **The output projection $W_O$ lets the heads' results meet.** Without it, what head 0 found could only ever
#   reach the first $D_h$ columns of the output.
#
# **By hand.** Take $B = 2$, $T_q = 5$, $T_k = 7$, $D = 512$ and $H = 8$. What is the shape after each step?
#
# <details><summary>Answer</summary>
#
# | Step | Shape | Here |
# |---|---|---|
# | projected queries | `(B, Tq, D)` | `(2, 5, 512)` |
# | projected keys, and values | `(B, Tk, D)` | `(2, 7, 512)` |
# | split queries | `(B, H, Tq, Dh)` | `(2, 8, 5, 64)` |
# | split keys, and values | `(B, H, Tk, Dh)` | `(2, 8, 7, 64)` |
# | attention weights | `(B, H, Tq, Tk)` | `(2, 8, 5, 7)` |
# | the heads' results | `(B, H, Tq, Dh)` | `(2, 8, 5, 64)` |
# | merged, and after the output projection | `(B, Tq, D)` | `(2, 5, 512)` |
#
# </details>
#
# ### Exercise: `MultiHeadAttention`
#
# In the constructor, raise a `ValueError` unless `n_heads` divides `d_model`. Create four `nn.Linear` layers from
# `d_model` to `d_model`, each with its bias, named `q_proj`, `k_proj`, `v_proj` and `out_proj`.
#
# In `forward`, the queries come from `x`, of shape `(B, Tq, D)`. The keys and values come from `memory`, of shape
# `(B, Tk, D)`, or from `x` if `memory` is `None`. The `mask`, if there is one, is as in lesson 02: `True` means
# "may attend", and it already broadcasts to `(B, H, Tq, Tk)`. Return two things: the output `(B, Tq, D)`, and the
# attention weights of every head, `(B, H, Tq, Tk)`.
#
# Use your `split_heads`, `merge_heads` and `scaled_dot_product_attention`. Do not use `nn.MultiheadAttention` or
# `F.multi_head_attention_forward`.
#
# <details><summary>Hint 1</summary>
#
# Follow the table of shapes from top to bottom. Which rows does your function from lesson 02 already cover, scale
# and mask included?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `forward` sees only what the constructor stored on `self`. Which number does it need, besides the layers? And to
# learn whether an argument was left out, ask `is None`: a tensor of many numbers is neither true nor false.
#
# </details>


# %%
class MultiHeadAttention(nn.Module):
    """Several attentions side by side, each on its own slice of the projected queries, keys and values."""

    def __init__(self, d_model: int, n_heads: int) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        if d_model % n_heads != 0:
            raise ValueError(f"n_heads ({n_heads}) must divide d_model ({d_model})")
        self.n_heads = n_heads
        self.q_proj = nn.Linear(d_model, d_model)
        self.k_proj = nn.Linear(d_model, d_model)
        self.v_proj = nn.Linear(d_model, d_model)
        self.out_proj = nn.Linear(d_model, d_model)
        ### END SOLUTION

    def forward(self, x: Tensor, memory: Tensor | None = None, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the output (B, Tq, D) and every head's weights (B, H, Tq, Tk)."""
        ### BEGIN SOLUTION
        source = x if memory is None else memory
        q = split_heads(self.q_proj(x), self.n_heads)  # (B, H, Tq, Dh)
        k = split_heads(self.k_proj(source), self.n_heads)  # (B, H, Tk, Dh)
        v = split_heads(self.v_proj(source), self.n_heads)
        heads, weights = scaled_dot_product_attention(q, k, v, mask)
        return self.out_proj(merge_heads(heads)), weights
        ### END SOLUTION


# %%
check(MultiHeadAttention)

# %% [markdown] why="MultiHeadAttention"
# One `(D, D)` layer projects for all the heads at once, and the split comes after it, so every head reads the whole
# input. Keys and values both come from `source`, because they come in pairs; only the queries always come from `x`.
# Once the heads have an axis of their own, lesson 02's function takes them for a batch. It sees a width of `Dh`, so it
# already divides by $\sqrt{D_h}$, and scaling here would scale twice. `out_proj` comes after the merge, where it can
# mix the heads.

# %% [markdown]
# ### What do more heads cost?
#
# **Predict.** At $D = 512$, does a module with 8 heads have more parameters than one with a single head? And if we
# change only column 0 of the input, how many of the 8 heads change their attention weights?

# %% tags=["experiment"]
if ready(MultiHeadAttention):
    seed()
    counts = {n: sum(p.numel() for p in MultiHeadAttention(512, n).parameters()) for n in (1, 8, 64)}
    print("parameters, by the number of heads:", counts)
    expect(set(counts.values()) == {4 * (512 * 512 + 512)}, "the number of heads does not change the size")

    attention = training.initialise(MultiHeadAttention(512, 8))
    x = torch.randn(1, 5, 512)
    changed = x.clone()
    changed[:, :, 0] += 10
    moves = (attention(changed)[1] - attention(x)[1]).abs().amax(dim=(0, 2, 3))  # the largest in each head
    print("heads whose weights moved:", int((moves > 1e-3).sum()), "of 8")
    expect((moves > 1e-3).all(), "every head reads column 0")

# %% [markdown] tags=["afterwards"]
# Four matrices and four biases make $4(D^2 + D)$ parameters, whatever $H$ is. The length $T$ does not appear
# either, so one module serves sentences of any length. The matrix products cost the same too: eight dot products
# of 64 terms take as many multiplications as one of 512. What does grow is the table of attention weights, since
# each head has its own.
#
# One column of the input moved all 8 heads, because we project first and split afterwards. Each column of $Q$ is a
# mixture of *all* the columns of $X$. So every head reads the whole input, and learns which part of it to use.

# %% [markdown]
# ### The same as PyTorch's?
#
# PyTorch has this module built in, with other conventions. It stacks the first three projections into one matrix.
# It puts the batch axis first only on request, and averages the heads' weights unless told not to. In its masks,
# `True` means *blocked*. Given the same parameters, it should agree with yours.

# %% tags=["experiment"]
if ready(MultiHeadAttention, padding_mask):
    seed()
    ours, theirs = MultiHeadAttention(16, 4), nn.MultiheadAttention(16, 4, batch_first=True)
    # Draw random parameters for your module, and copy them into PyTorch's.
    with torch.no_grad():
        for parameter in ours.parameters():
            parameter.normal_(std=0.25)
        theirs.in_proj_weight.copy_(torch.cat([ours.q_proj.weight, ours.k_proj.weight, ours.v_proj.weight]))
        theirs.in_proj_bias.copy_(torch.cat([ours.q_proj.bias, ours.k_proj.bias, ours.v_proj.bias]))
    theirs.out_proj.load_state_dict(ours.out_proj.state_dict())

    # Run both on the same padded batch.
    x, ids = torch.randn(2, 4, 16), torch.tensor([[5, 8, 2, 7], [3, 9, 0, 0]])  # 0 is padding
    our_results = ours(x, mask=padding_mask(ids, 0))
    their_results = theirs(x, x, x, key_padding_mask=ids == 0, average_attn_weights=False)
    for name, a, b in zip(["output", "weights"], our_results, their_results, strict=True):
        print(f"largest difference in the {name}: {(a - b).abs().max():.1e}")
        expect(torch.allclose(a, b, atol=1e-4), f"only rounding separates the two modules' {name}")

# %% [markdown]
# ## 5. A mask with a missing axis
#
# Now you can see why `padding_mask` returns `(B, 1, 1, T)`: the two 1s stand for "every head" and "every query".
# Suppose that we forget one of them, so that a mask of shape `(B, 1, T)` meets scores of shape `(B, H, T, T)`.
#
# **Predict.** Sentence A has four real tokens. Sentence B has two, and then padding. There are two heads. Under the
# mask with the missing axis, which keys may each head of each sentence see?

# %% tags=["experiment"]
four_axes = torch.tensor([[[[True, True, True, True]]], [[[True, True, False, False]]]])  # (B, 1, 1, T)
three_axes = four_axes[:, 0]  # (B, 1, T)

pictures = {}
for mask in (four_axes, three_axes):
    spread = mask.expand(2, 2, 4, 4)  # what broadcasting makes of it: (B, H, T, T)
    pictures[f"mask of shape {tuple(mask.shape)}"] = spread[:, :, 0].flatten(0, 1)  # query 0's rows
plots.heatmaps(
    pictures,
    xlabel="key",
    ylabel="sentence and head",
    scale="1 = may attend",
    rows=[f"{sentence}, head {head}" for sentence in "AB" for head in range(2)],
    numbers=True,
)

# %% [markdown] tags=["afterwards"]
# Broadcasting lines shapes up *from the right*, so the $B$ of `(B, 1, T)` lands on the $H$ of `(B, H, T, T)`.
#
# On the right, B's mask has gone to head 1 of *both* sentences: A loses two real words there, and head 0 of B reads
# padding. No error warns you. With three sentences and two heads the shapes would clash and you would notice. So try
# your own code on sizes that all differ.

# %% [markdown]
# ## Experiment: one head against two
#
# Here is a task with two relations. Eight tokens stand in a ring, so that the first and the last are neighbours.
# Each token's vector holds 8 random numbers, its content, followed by its position as a one-hot vector. Each token
# must output the content of its left neighbour, followed by that of its right neighbour.
#
# The loss is the **mean squared error**: the average squared difference between output and target. The contents
# have variance 1, so a model that always answers 0 scores 1.


# %%
def neighbour_batch(size: int = 32) -> tuple[Tensor, Tensor]:
    """Return fresh inputs and targets, each of shape (size, 8, 16)."""
    content = torch.randn(size, 8, 8)
    position = torch.eye(8).expand(size, 8, 8)
    left, right = content.roll(1, dims=1), content.roll(-1, dims=1)  # roll shifts the tokens round the ring
    return torch.cat([content, position], dim=-1).to(device), torch.cat([left, right], dim=-1).to(device)


def neighbour_loss(model: nn.Module) -> Tensor:
    inputs, targets = neighbour_batch()
    output, _ = model(inputs)
    return F.mse_loss(output, targets)


# %% [markdown]
# We train your module, and nothing else, with 1, 2 and 4 heads. All three have the same number of parameters.
# `training.initialise` draws their starting values, and `training.train` repeats the optimizer step of lesson 00,
# here 400 times at a learning rate of 0.01.
#
# **Predict.** Where does the loss of one head end: near 1, near 0.5, or near 0?

# %% tags=["experiment"]
if ready(MultiHeadAttention):
    models, runs = {}, {}
    for n_heads in (1, 2, 4):
        seed()
        model = models[n_heads] = training.initialise(MultiHeadAttention(16, n_heads)).to(device)
        runs[n_heads] = training.train(model, lambda m=model: neighbour_loss(m), 400, 1e-2, f"H = {n_heads}")

    losses = {f"H = {n}, ends at {run.final_loss:.3f}": training.smoothed(run.losses) for n, run in runs.items()}
    plots.curves(losses, "Copying both neighbours", "training step", "mean squared error")
    expect(0.4 < runs[1].final_loss < 0.6, "one head stalls at about 0.5")
    expect(max(runs[2].final_loss, runs[4].final_loss) < 0.05, "two heads solve the task, and so do four")

# %% [markdown] tags=["afterwards"]
# One head gets halfway. Its single blend carries 8 numbers of content, and the target asks for 16. It can copy
# one neighbour and know nothing of the other, or it can blend the two and be unsure of both. Either way the loss
# is 0.5.

# %% [markdown]
# Let us see what the heads chose. Each row below is one query's weights, averaged over many inputs.

# %% tags=["experiment"]
if ready(MultiHeadAttention):
    seed()
    inputs, _ = neighbour_batch(256)
    with torch.no_grad():
        maps = {n: model(inputs)[1].mean(dim=0).cpu() for n, model in models.items()}  # each (H, T, T)
    pictures = {"the only head": maps[1][0], "head 0 of two": maps[2][0], "head 1 of two": maps[2][1]}
    plots.heatmaps(pictures, "key position", "query position", "attention weight")
    expect(
        sum(head.roll(1, dims=1).trace() > head.roll(-1, dims=1).trace() for head in maps[2]) == 1,
        "one head leans to the left, and the other to the right",
    )

# %% [markdown] tags=["afterwards"]
# Of the two heads, one leans to the left neighbour (the stripe below the diagonal) and the other to the right.
# Nobody assigned those roles. The heads differ only in their random starting values, and training did the rest.
#
# The split need not be clean. Two *different* blends are two equations in two unknowns, and the output projection
# learns to solve them. One blend is only one equation.

# %% [markdown]
# **Predict.** Four heads have two relations to share. Will they find four different things to look at?

# %% tags=["experiment"]
if ready(MultiHeadAttention):
    pictures = {f"head {head} of four": weights for head, weights in enumerate(maps[4])}
    plots.heatmaps(pictures, "key position", "query position", "attention weight")
    expect(
        all((head.roll(1, dims=1) + head.roll(-1, dims=1)).diagonal().mean() > 0.75 for head in maps[4]),
        "all four heads look at the two neighbours",
    )

# %% [markdown] tags=["afterwards"]
# All four look at the same two neighbours, in different proportions. Each head is now only 4 columns wide, and a
# neighbour has 8 numbers, so no head can do a whole job alone. That is the price of more heads: more patterns, but
# less room in each. Even in this small task, a head does not have exactly one job.

# %% [markdown]
# Move the slider to see one head's weights as numbers, for a single input.

# %% tags=["experiment"]
if ready(MultiHeadAttention):

    @interact(head=(0, 3))
    def show_head(head: int = 0) -> None:
        weights = models[4](inputs[:1])[1][0, head]
        plots.heatmaps({f"head {head} of four": weights}, "key position", "query position", "weight", numbers=True)

# %% [markdown]
# In models trained on text, researchers have found some heads that are easy to read, such as one that looks at the
# previous word (Clark et al., below). Many others have no role that anyone can name, and many can be removed after
# training at little cost (Michel et al.). In lesson 15 you will look at the heads of the real GPT-2 yourself.
#
# Newer models save memory by letting several heads share their keys and values: that is *grouped-query attention*, in
# lesson 14.
#
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | Right shapes, wrong values, and right again for one head or one token | Heads are split or merged by `reshape` alone. |
# | `view size is not compatible with input tensor's size and stride` | `view` is used on a transposed tensor. |
# | Attention weights that are too even | The scores are divided by $\sqrt{D}$, or scaled twice. |
# | Self-attention works, cross-attention does not | Keys or values come from `x`, or are shaped with the length of `x`. |
# | A mask works only for some batch sizes | It lacks an axis, and its batch rows line up with the heads. |
# | The weights are right, the output is not | The slip comes after the softmax: the values, the merge or `out_proj`. |
#
# ## Summary
#
# - One head gives a token one blend of the others. Several heads give it several, kept in separate columns.
# - Project, split, attend, merge, project: `(B, T, D)` goes in, and `(B, T, D)` comes out.
# - Every head reads the whole input, and takes $D_h = D / H$ columns of the projected queries, keys and values.
# - The number of heads does not change the number of parameters. What each head does is learned.
#
# ## Written question
#
# A friend says: "Multi-head attention is a waste. Each of the 8 heads sees only an eighth of the input, and in the
# end they are all mixed together anyway, so one wide head would do the same." Correct both halves of this, and name
# one thing that really is lost as $H$ grows while $D$ stays fixed. Four to six sentences are enough.

# %% [markdown] written="why_several_heads" points=2
# **Model answer.** The split comes after the projections, and each projected column depends on every feature of
# the input, so every head sees the whole input. One wide head has a single row of weights for each query, and all
# its columns are blended with those same weights. Eight heads have eight rows, so different columns can come from
# different tokens, or from different blends of them. The heads are joined side by side, and
# the output projection has separate weights for each head's columns, so it can keep their results apart. What is
# lost is width: each head has only $D / H$ columns in which to compare queries with keys and to carry a value.
#
# **Rubric.**
#
# - 0.5 points: the projections come before the split, so each head reads all the input's features.
# - 1 point: each head has its own attention weights, so a token can fetch from several places and keep the results
#   apart, unlike with one head.
#   - 0.5 points: it says that heads learn different things, but not why one wide head could not do the same.
# - 0.5 points: it names a real cost of having more heads.
#
# The expected cost is that each head gets narrower. Also accept that there are more attention weights to store. "Heads
# learn different things" earns only 0.5 points if the answer does not mention the attention weights.

# %% [markdown]
# ## Next
#
# Attention now fetches several things for each token. But look at what happens to the values: they are projected,
# averaged and projected again. They are moved about, and little is worked out from them. **Where does a token
# compute something new from what it has gathered?** Lesson 05 adds the feed-forward network.
#
# ## Papers
#
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), section 3.2.2.
# - Clark, Khandelwal, Levy and Manning (2019),
#   [What Does BERT Look At? An Analysis of BERT's Attention](https://arxiv.org/abs/1906.04341).
# - Michel, Levy and Neubig (2019), [Are Sixteen Heads Really Better than One?](https://arxiv.org/abs/1905.10650)
