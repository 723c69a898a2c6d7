# %% [markdown]
# # 09 · The encoder
#
# You have a block whose output has the shape of its input, so blocks stack. Put the embedding and the positions
# in front of the stack, and you have the first half of the original Transformer. Unlike lesson 08's model, it may
# look both ways. **What does a stack of blocks make of a word when it can see the whole sentence?**
#
# In this lesson you will
#
# - assemble your parts into an encoder, and build one of the paper's size;
# - watch a word's vector come to depend on its sentence, and make sure that padding has no say in it;
# - write the training step, train your encoder, and test whether its attention is doing what it seems to.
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
    FeedForward,
    LayerNorm,
    MultiHeadAttention,
    PostLNBlock,
    SinusoidalPositions,
    TokenEmbedding,
    causal_mask,
    dropout,
    padding_mask,
    sinusoidal_table,
    softmax,
)
from grader.lessons import diagrams, plots
from grader.lessons.tracing import attention_weights, hidden_states
from grader.lessons.training import initialise, smoothed, with_progress

device = get_device()

# %% tags=["figure"]
diagrams.model_map("embedding", "positions", "block")

# %% [markdown]
# ## 1. One word, two meanings
#
# > the **bank** of the river
# >
# > the **bank** in the town
#
# The embedding table has one row for "bank". The word stands second in both phrases, so it gets the same position
# too. Up to here the model cannot tell mud from money.
#
# An **encoder** mends that. It takes $T$ tokens and returns $T$ vectors, each of which describes its token *in this
# sentence*. They are called **contextual vectors**. With $E$ the embedding table, $P$ the sinusoidal table and $N$
# blocks:
#
# $$h_0 = \mathrm{Dropout}\big(\sqrt{D}\,E[\mathrm{ids}] + P[:T]\big) \qquad
# h_n = \mathrm{Block}_n(h_{n-1}) \quad \text{for } n = 1, \dots, N$$
#
# The ids have shape `(B, T)`, and every $h_n$ has shape `(B, T, D)`. The output is $h_N$. The blocks, also called
# **layers**, all have the same design, but each has weights of its own. They are Post-LN blocks, as in the paper.
# Such a block ends in a norm, so the stack needs no further one.

# %% tags=["figure"]
diagrams.chain(
    "The encoder",
    ["ids", "embed,\ntimes √D", "add\npositions", "dropout", "block 1", "…", "block N", "contextual\nvectors"],
    shapes={0: "(B, T)", 1: "(B, T, D)", 4: "(B, T, D)", 7: "(B, T, D)"},
    lit=[4, 5, 6],
)

# %% [markdown]
# Notice what is missing: a causal mask. The words that explain "bank" come *after* it. An encoder is given the
# whole sentence at once, so every token may look both ways. It is **bidirectional**.
#
# ### Keeping many layers
#
# A module finds its parameters by looking through its attributes for other modules. It does not look inside a
# Python list. `nn.ModuleList`, which you met in lesson 08, is a list that it does look inside.
#
# **By hand.** An `nn.Linear(2, 2)` has 6 parameters. How many will PyTorch find in each of these three holders?

# %%
holders = {
    "a Python list": [nn.Linear(2, 2), nn.Linear(2, 2)],
    "a ModuleList": nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)]),
    "a ModuleList of [layer] * 2": nn.ModuleList([nn.Linear(2, 2)] * 2),
}
for name, holder in holders.items():
    owner = nn.Module()
    owner.layers = holder
    print(f"{name}: {sum(p.numel() for p in owner.parameters())} parameters")

# %% [markdown] tags=["afterwards"]
# Layers in a Python list would run, but never learn. `[layer] * 2` holds one layer twice. Neither mistake raises
# an error.

# %% [markdown]
# ### Exercise: `Encoder`
#
# Build the encoder from your parts, with these attributes:
#
# | Attribute | What it is |
# |---|---|
# | `embed` | a `TokenEmbedding`, scaled by $\sqrt{D}$ |
# | `positions` | a `SinusoidalPositions(d_model, max_len)` |
# | `layers` | `n_layers` separate `PostLNBlock`s, in the order in which they run |
#
# `forward(ids, mask=None)` takes ids of shape `(B, T)` and returns `(B, T, D)`. Every layer gets the `mask` just as
# it is given; the encoder makes no mask of its own. In train mode, dropout at the rate `dropout` acts once on the
# sum of embedding and positions, and the layers use that rate too. There is no final norm and no other parameter.
#
# You may use `nn.Dropout`. Do not use `nn.TransformerEncoder`.
#
# <details><summary>Hint 1</summary>
#
# Look back at what two of your parts already do. Which option of `TokenEmbedding` gives the scale? Does
# `SinusoidalPositions` return the positions, or the sum?
#
# </details>
# <details><summary>Hint 2</summary>
#
# A `ModuleList` only stores layers: you cannot call it. You can go through it like any list. What does the second
# layer take as its input?
#
# </details>
# <details><summary>Hint 3</summary>
#
# Inside `__init__`, the name `dropout` is the rate, a number. It has to reach two kinds of place.
#
# </details>


# %%
class Encoder(nn.Module):
    """Turn token ids (B, T) into contextual vectors (B, T, D)."""

    def __init__(
        self, vocab_size: int, d_model: int, n_heads: int, d_ff: int, n_layers: int, max_len: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.embed = TokenEmbedding(vocab_size, d_model, scale=True)
        self.positions = SinusoidalPositions(d_model, max_len)
        self.drop = nn.Dropout(dropout)
        self.layers = nn.ModuleList(PostLNBlock(d_model, n_heads, d_ff, dropout) for _ in range(n_layers))
        ### END SOLUTION

    def forward(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        ### BEGIN SOLUTION
        x = self.drop(self.positions(self.embed(ids)))  # (B, T, D)
        for layer in self.layers:
            x = layer(x, mask)
        return x
        ### END SOLUTION


# %%
check(Encoder)

# %% [markdown] why="Encoder"
# The generator calls `PostLNBlock` once for each layer, so each has weights of its own, and `nn.ModuleList` lets
# PyTorch find them. `TokenEmbedding` scales and `SinusoidalPositions` adds, so `forward` does neither again.
# `nn.Dropout` is a module and follows `train()` and `eval()` by itself. The loop overwrites `x`, so each layer reads
# the output of the one before, and every layer gets the mask: one layer without it would let the hidden tokens back
# in.

# %% [markdown]
# ### The paper's size
#
# The paper's base model has 6 layers, $D = 512$, 8 heads, and a feed-forward width of 2048.
#
# **By hand.** How many parameters has one layer? Count the attention's four projections, the feed-forward network
# and the two norms, with all their biases.
#
# <details><summary>Answer</summary>
#
# | Part | Count | Parameters |
# |---|---|---|
# | attention | 4 × (512 × 512 + 512) | 1,050,624 |
# | feed-forward | 512 × 2048 + 2048 + 2048 × 512 + 512 | 2,099,712 |
# | norms | 2 × (512 + 512) | 2,048 |
# | **one layer** | | **3,152,384** |
#
# Neither the number of heads nor the length of the sentence comes into it.
#
# </details>

# %%
if ready(Encoder):
    base = Encoder(vocab_size=1000, d_model=512, n_heads=8, d_ff=2048, n_layers=6, max_len=100)
    shape = tuple(base(torch.randint(1000, (2, 20))).shape)
    per_layer = sum(p.numel() for p in base.layers[0].parameters())
    print("ids of shape (2, 20) give", shape)
    print(f"{per_layer:,} parameters in a layer, {sum(p.numel() for p in base.layers.parameters()):,} in all six")
    expect(shape == (2, 20, 512) and per_layer == 3_152_384, "the output is (2, 20, 512), and a layer has 3,152,384")

# %% [markdown]
# ## Experiment: two banks
#
# We send both phrases through a small encoder with random weights, and measure the distance between the two
# vectors for "bank" after each layer. `hidden_states` collects $h_0$ to $h_N$ as your encoder runs.
#
# **Predict.** What is the distance before the first layer? What becomes of it under a causal mask?

# %% tags=["experiment"]
if ready(Encoder, causal_mask):
    seed()
    words = ["<pad>", "the", "bank", "of", "river", "in", "town"]
    phrases = ["the bank of the river", "the bank in the town"]
    both = torch.tensor([[words.index(word) for word in phrase.split()] for phrase in phrases], device=device)
    reader = initialise(Encoder(len(words), d_model=64, n_heads=4, d_ff=256, n_layers=6, max_len=16)).to(device).eval()

    apart = {}
    for name, mask in [("looking both ways", None), ("causal mask", causal_mask(5).to(device))]:
        bank = hidden_states(reader, both, mask)[:, :, 1]  # (layers + 1, 2, D)
        apart[name] = (bank[:, 0] - bank[:, 1]).norm(dim=-1)

    plots.curves(apart, 'How far apart the two vectors for "bank" are', "layers passed", "distance")
    expect(
        (free := apart["looking both ways"])[0] < 1e-3 and 0.3 < free[:2].max() < free[-1],
        "the two banks start as one, and drift apart",
    )
    expect(apart["causal mask"].max() < 0.01, "under a causal mask they stay the same")

# %% [markdown] tags=["afterwards"]
# The two banks start as one vector, and part at the first layer. Under a causal mask they never do: each sees only
# "the bank".
#
# These weights are random, so the difference does not *mean* anything yet. The design lets the context in, and
# training decides what to do with it.

# %% [markdown]
# **Shallow and deep layers.** One layer already lets every token see every other. What more layers add is more
# *steps*. In layer 2, a token reads neighbours that have themselves been informed by layer 1, so it can use a fact
# that took two look-ups to find. Studies of trained encoders find such a progression: the class of a word, such
# as noun or verb, can be read from early layers, and what a pronoun refers to only from later ones (Tenney et al.,
# below). That is a tendency found afterwards. Nobody gives a layer its job.
#
# ## 2. Padding must have no say
#
# Sentences in a batch are filled up to one length with a padding token. How much padding a sentence gets is an
# accident of its neighbours, so it must not change the sentence's vectors.
#
# **Predict.** We encode the first phrase alone, and again with four padding tokens after it. Without a mask, do the
# vectors of the five real words move? And with lesson 02's `padding_mask`, are the outputs at the padded positions
# zero?

# %% tags=["experiment"]
if ready(Encoder, causal_mask, padding_mask):
    short = both[:1]  # (1, 5)
    padded = F.pad(short, (0, 4), value=0)  # (1, 9), ending in four times the id 0
    alone, unmasked, masked = reader(short), reader(padded), reader(padded, padding_mask(padded, 0))

    moves = {"no mask": unmasked[:, :5] - alone, "padding mask": masked[:, :5] - alone}
    moves = {name: move.abs().max().item() for name, move in moves.items()}
    plots.bars(moves, "How far padding moves the real words", "what the layers are given", "largest change", "{:.2f}")
    print("length of each output vector, with the mask:", [round(n, 1) for n in masked[0].norm(dim=-1).tolist()])
    expect(moves["no mask"] > 0.1 and moves["padding mask"] < 0.01, "only the mask keeps padding out")
    expect(masked[0, 5:].norm(dim=-1).min() > 1, "the outputs at padded positions are not zero")

# %% [markdown] tags=["afterwards"]
# With the mask, the real words do not notice the padding. But the mask only stops padding from being *read*. A
# padded position still asks its query, and gets an output as large as any other. Whatever comes after the encoder
# has to ignore those outputs itself.

# %% [markdown]
# ### One vector for a sentence
#
# To sort sentences into kinds, or to search for similar ones, we want one vector per sentence. The simplest is the
# mean of the contextual vectors, over the real tokens only. With $k_t$ = 1 for a real token and 0 for padding:
#
# $$s = \frac{\sum_t k_t \, x_t}{\sum_t k_t}$$
#
# Here $x_t$ is the contextual vector at position $t$. It has shape `(D,)`, and so has $s$. Turning many vectors into
# one is called **pooling**.
#
# **By hand.** A sentence has the vectors `[1, 2]` and `[3, 6]`, then one padded position that holds `[8, 1]`. What
# is $s$?
#
# <details><summary>Answer</summary>
#
# `[4, 8] / 2 = [2, 4]`. The plain mean would be `[4, 3]`. Setting the padding to zero and then taking the plain
# mean gives `[1.33, 2.67]`, which is wrong too: the more padding, the shorter the vector.
#
# </details>
#
# ### Exercise: `masked_mean`
#
# `x` has shape `(B, T, D)`. `keep` is boolean, of shape `(B, T)`, and `True` at the positions that count. These may
# stand anywhere, and each row has at least one. Return each row's mean over its kept positions, with shape `(B, D)`
# and the dtype of `x`. Do not change `x`.
#
# <details><summary>Hint 1</summary>
#
# Broadcasting lines shapes up from the right. Which axis of `x` would the last axis of `keep` meet, and which
# should it meet?
#
# </details>
# <details><summary>Hint 2</summary>
#
# In arithmetic, `True` counts as 1 and `False` as 0. How many different divisors does a batch need?
#
# </details>


# %%
def masked_mean(x: Tensor, keep: Tensor) -> Tensor:
    """Average x (B, T, D) over the positions where keep (B, T) is True. Return (B, D)."""
    ### BEGIN SOLUTION
    keep = keep.unsqueeze(-1)  # (B, T, 1)
    return (x * keep).sum(dim=1) / keep.sum(dim=1)
    ### END SOLUTION


# %%
check(masked_mean)

# %% [markdown] why="masked_mean"
# Broadcasting lines shapes up from the right, so `keep` needs a last axis of length 1: one flag then covers all the
# features of its position. The product is a new tensor with zeros at the padding, which add nothing to the sum. The
# divisor is each row's own count of kept positions, with shape `(B, 1)`. A plain `mean` would divide by $T$, and
# shrink the vector of every padded sentence.

# %% [markdown]
# The padded phrase should now get the same sentence vector as the phrase alone.

# %% tags=["experiment"]
if ready(Encoder, causal_mask, padding_mask, masked_mean):
    plain_gap = (masked.mean(dim=1) - alone.mean(dim=1)).norm().item()
    masked_gap = (masked_mean(masked, padded != 0) - alone.mean(dim=1)).norm().item()
    print(f"distance from the unpadded sentence's vector: plain mean {plain_gap:.2f}, masked mean {masked_gap:.2f}")
    expect(plain_gap > 0.3 and masked_gap < 0.01, "only the masked mean is unmoved by padding")

# %% [markdown]
# ## 3. Teaching it something
#
# An encoder returns vectors, and a task wants answers. So we add a **head**: one linear layer that turns each
# position's vector into $V$ logits, one for each possible answer. (It has nothing to do with attention's heads.)
# A model that gives a label to every token is called a **tagger**.


# %%
class Tagger(nn.Module):
    """An encoder of one layer, and a head: (B, 8) numbers from 0 to 11 become (B, 8, 12) logits."""

    def __init__(self, causal: bool = False) -> None:
        super().__init__()
        self.encoder = Encoder(vocab_size=12, d_model=32, n_heads=2, d_ff=64, n_layers=1, max_len=8)
        self.head = nn.Linear(32, 12)
        self.register_buffer("mask", causal_mask(8) if causal else None)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.encoder(ids, self.mask))


# %% [markdown]
# Each of the $B \times T$ positions is one example for lesson 00's cross-entropy. With $p_{b,t}$ the probability
# that the model gives to the right label at position $t$ of row $b$, the loss is their mean:
#
# $$L = \frac{1}{BT} \sum_{b,t} -\ln p_{b,t}$$
#
# **By hand.** One sentence has two positions, where the right labels get the probabilities 1/2 and 1/8. What is the
# loss? And what loss should you expect from an untrained model, which gives each of 12 labels about the same?

# %%
print(f"two positions: {(-math.log(1 / 2) - math.log(1 / 8)) / 2:.3f}")
print(f"an even guess among 12: {-math.log(1 / 12):.3f}")

# %% [markdown]
# ### Exercise: `train_step`
#
# Make one update. `model(inputs)` returns logits of shape `(B, T, V)`, and `labels` has shape `(B, T)`. The loss is
# the mean cross-entropy over all positions; there is no padding here. Let `optimizer` take one step on the gradient
# of that loss alone: the parameters may still hold gradients from earlier work, even on the first call. Return
# the loss from before the update, as a Python float. You may use `F.cross_entropy`.
#
# <details><summary>Hint 1</summary>
#
# In lesson 00, `F.cross_entropy` took one row of $V$ logits and one label for each example. It always looks for the
# classes on axis 1. What is on axis 1 of your logits, and how many examples are there here?
#
# </details>
# <details><summary>Hint 2</summary>
#
# One call writes the gradients, one reads them, and one clears them. Writing *adds* to what is there. Which order
# lets the reader see this batch's gradient and nothing else?
#
# </details>
# <details><summary>Hint 3</summary>
#
# Aim for logits of shape `(N, V)` and labels of shape `(N,)`. `flatten` and `reshape` can both join two axes into
# one.
#
# </details>


# %%
def train_step(model: nn.Module, optimizer: torch.optim.Optimizer, inputs: Tensor, labels: Tensor) -> float:
    """Update the model once, and return the loss from before the update."""
    ### BEGIN SOLUTION
    logits = model(inputs)  # (B, T, V)
    loss = F.cross_entropy(logits.flatten(0, 1), labels.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()
    ### END SOLUTION


# %%
check(train_step)

# %% [markdown] why="train_step"
# `F.cross_entropy` looks for the classes on axis 1, so batch and positions are joined into one axis of $B \times T$
# examples, in the same order for logits and labels. It takes the logits as they are, and applies the softmax itself.
# `backward` adds to the gradients that are there, so they are cleared before it, and never between it and `step`.
# `loss` was computed before the update, and `item` returns it as a float that keeps no graph alive.

# %% [markdown]
# ## Experiment: find the largest number
#
# The input is 8 random numbers from 0 to 11, and every position must name the largest of them. No position can do
# that from its own token. A second task, for later, is to write the numbers in reverse.


# %%
def largest(ids: Tensor) -> Tensor:
    return ids.amax(dim=1, keepdim=True).expand_as(ids).contiguous()


def reverse(ids: Tensor) -> Tensor:
    return ids.flip(1)


tasks = {"largest": largest, "reverse": reverse}
example = torch.tensor([[3, 7, 1, 0, 4, 10, 2, 5]])
print("input:  ", example[0].tolist())
for name, task in tasks.items():
    print(f"{name}:", task(example)[0].tolist())

# %% [markdown]
# Here is the training loop, round your `train_step`. The optimizer is Adam, as before.
# Every batch is new, and so is the test at the end. **Accuracy** is the share of answers in which
# the largest logit is that of the right label.


# %%
def learn(model: nn.Module, task: str, label: str, steps: int = 800) -> tuple[np.ndarray, Tensor]:
    """Train the model. Return its loss curve, and its accuracy at each of the 8 positions."""
    optimizer = torch.optim.Adam(model.to(device).train().parameters(), lr=3e-3)
    losses = []
    for _ in with_progress(steps, label):
        ids = torch.randint(12, (64, 8)).to(device)
        losses.append(train_step(model, optimizer, ids, tasks[task](ids)))

    ids = torch.randint(12, (2000, 8)).to(device)
    right = model.eval()(ids).argmax(dim=-1) == tasks[task](ids)  # (2000, 8)
    return smoothed(losses), right.float().mean(dim=0)


# %% [markdown]
# **Predict.** We train two taggers from the same start, one of them under a causal mask. At which positions can the
# causal one be right every time? (No mark depends on how a training run ends.)

# %% tags=["experiment"]
if ready(Encoder, causal_mask, train_step):
    models, loss_curves, accuracy = {}, {}, {}
    for name, causal in [("both ways", False), ("causal", True)]:
        seed()
        models[name] = initialise(Tagger(causal))
        loss_curves[name], accuracy[name] = learn(models[name], "largest", f"largest, {name}")
    for name, shares in accuracy.items():
        print(f"{name}: {shares.mean():.1%} right")

    plots.panels(
        plots.Panel(loss_curves, "Learning to name the largest", "step", "loss", levels={"even guess": math.log(12)}),
        plots.Panel(accuracy, "Accuracy on new inputs", "position", "share of right answers"),
    )
    expect(accuracy["both ways"].mean() >= 0.97, "the encoder is right at least 97% of the time")
    expect(0.4 < accuracy["causal"][0] < 0.6, "the causal model is right about half the time at position 0")
    expect(accuracy["causal"][-1] > 0.9, "the causal model does well at the last position")

# %% [markdown] tags=["afterwards"]
# The encoder learns the task. The causal model learns it at the last position, the only one that sees all 8
# numbers. Position 0 sees one number, and can only bet on an 11, which turns up in half of all inputs. No amount of
# training can lift that curve: the information is not there.

# %% [markdown]
# Now we look inside the tagger that reads both ways. **Predict** what its attention looks like for the example,
# `[3, 7, 1, 0, 4, 10, 2, 5]`.

# %% tags=["experiment"]
if ready(Encoder, causal_mask, train_step):

    def show_attention(model: nn.Module, task: str) -> Tensor:
        """Draw each head's weights for the example, and return them: (H, T, T)."""
        weights = attention_weights(model.encoder, example.to(device))[0]
        numbers = [str(number) for number in example[0].tolist()]
        heads = {f"{task}: head {h}": matrix for h, matrix in enumerate(weights)}
        plots.heatmaps(heads, "key (the number looked at)", "query", "weight", columns=numbers, rows=numbers)
        return weights

    weights = show_attention(models["both ways"], "largest")
    expect(weights[:, :, 5].mean(dim=1).max() > 0.5, "at least one head looks mostly at the largest number")

# %% [markdown] tags=["afterwards"]
# A dark column: in at least one head, the positions look mostly at the 10. It is tempting to conclude that the task
# *needs* attention that has learned where to look. Lesson 06 taught us to try the setting in which it ought to fail.

# %% [markdown]
# ## Experiment: does it matter where it looks?
#
# We set the query projection to zero and **freeze** it, so that training leaves it alone. Every score is then 0,
# and every weight is 1/8. Attention is **uniform**: it gives each position the plain average of the values.
#
# Two tasks and two kinds of attention make four runs. The first cell below trains three, and takes the fourth from
# the last experiment. The second cell draws them.
#
# **Predict.** Can a model that only averages name the largest number? Can it reverse the input?

# %% tags=["experiment"]
if ready(Encoder, causal_mask, train_step):
    curves = {"largest": {"learned attention": loss_curves["both ways"]}, "reverse": {}}
    scores = {("largest", "learned"): accuracy["both ways"].mean().item()}
    for task, kind in [("largest", "uniform"), ("reverse", "learned"), ("reverse", "uniform")]:
        seed()
        model = models[task, kind] = initialise(Tagger())
        if kind == "uniform":
            for parameter in model.encoder.layers[0].attn.q_proj.parameters():
                parameter.requires_grad_(False).zero_()
        curves[task][f"{kind} attention"], shares = learn(model, task, f"{task}, {kind} attention")
        scores[task, kind] = shares.mean().item()

# %% tags=["experiment"]
if ready(Encoder, causal_mask, train_step):
    plots.panels(*(plots.Panel(curves[task], f"Task: {task}", "step", "loss") for task in tasks))
    for (task, kind), score in scores.items():
        print(f"{task}, {kind} attention: {score:.1%} right")
    expect(scores["largest", "uniform"] > 0.95, "uniform attention also finds the largest number")
    expect(scores["reverse", "learned"] > 0.97, "learned attention reverses the input")
    expect(scores["reverse", "uniform"] < 0.5, "uniform attention cannot reverse it")

# %% [markdown] tags=["afterwards"]
# Uniform attention finds the largest number too. The average of the values tells each position *which numbers
# occur*, and the feed-forward network can pick the largest from that. The dark column was one way to solve the
# task, and no proof that the task needed it.
#
# Reversal is different. Position 0 needs the number at position 7, position 1 the number at position 6, and an
# average does not say what stood where. Here the model has to learn where to look.

# %% [markdown]
# One map is left: that of the model with learned attention, on the task of reversal. **Predict** the pattern.

# %% tags=["experiment"]
if ready(Encoder, causal_mask, train_step):
    weights = show_attention(models["reverse", "learned"], "reverse")
    expect(
        (weights.mean(dim=0).argmax(dim=-1).cpu() == torch.arange(7, -1, -1)).sum() >= 7,
        "the positions look most at their mirror images",
    )

# %% [markdown] tags=["afterwards"]
# The positions look at their mirror images. The first map chose keys by their *content*, and this one chooses them
# by their *position*. It is the same code, and the data decided.

# %% [markdown]
# ## 4. BERT: an encoder on its own
#
# Labelled sentences are scarce, but plain text is not. **BERT** is an encoder that was trained on plain text by
# filling in blanks. About 15% of the tokens are chosen, most of those are replaced by a special `[MASK]` token, and
# a head must name the originals:
#
# > the `[MASK]` of the river was muddy → bank
#
# That is a tagger like yours, and it needs both directions. (This `[MASK]` is a token in the input, and no relation
# of the attention mask.) The smaller BERT has 12 Post-LN layers, $D = 768$, 12 heads and learned positions.
#
# After this **pre-training**, the head is replaced, and the model is trained a little more on the task that you
# care about. That is **fine-tuning**.
#
# | Task | What is put on top of the encoder |
# |---|---|
# | Is this review good or bad? | One vector for the sentence, then a linear layer |
# | Which words are names? | A linear layer at every position, as in `Tagger` |
# | Where in this passage is the answer? | Two scores at every position: "starts here" and "ends here" |
# | Which stored sentence is most like this one? | A masked mean, then lesson 01's cosine similarity |
#
# All of these *read* a text that is already there. None writes a new one.
#
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | Far too few parameters, or layers that stay on the CPU | The layers are in a Python list, or are one object repeated. |
# | Only the last layer makes any difference | Every layer gets the embedding, not the output of the one before. |
# | A sentence's vectors change with its batch | The padding mask does not reach every layer, or the mean includes padding. |
# | Two runs on one input differ | Dropout is on: the model is in train mode. |
# | "Expected target size" from the loss | The classes are not on axis 1. |
# | The loss stays near $\ln V$ | The gradients are cleared between `backward` and `step`, or there is no `step`. |
#
# ## Summary
#
# - An encoder is a scaled embedding, positions and a stack of blocks: `(B, T)` ids become `(B, T, D)` contextual
#   vectors.
# - It has no causal mask, so every token can use the words after it.
# - Padding is kept out twice: from attention by the mask, and from whatever reads the outputs.
# - A head and a loss turn the vectors into answers. An attention map shows what a model does, not what it needs.
#
# ## Written question
#
# A friend trains your encoder, with no mask, to predict at every position the *next* token of the input. The loss
# falls almost to zero, and they announce a perfect writer of text. Explain what the model has most likely learned,
# and what will happen when it has to continue a sentence. Then say why BERT's task does not have this flaw,
# although BERT also looks both ways. Three to five sentences are enough.

# %% [markdown] written="why_not_next_token" points=2
# **Model answer.** Without a causal mask, position $t$ can attend to position $t + 1$, which holds the very token
# that it is asked for. The model learns to copy from its right-hand neighbour, much as ours learned to copy from
# the mirror position, and that takes no knowledge of language. To continue a sentence it must predict from the last
# position, which has no such neighbour, so its guesses will be far worse than the loss suggests. BERT removes the
# token to be predicted from the input, so there is nothing to copy, and it has to use the context on both sides.
#
# **Rubric.**
#
# - 1 point: the label is visible in the input, so the model copies it, and that fails when the next token is not there
#   yet.
#   - 0.5 points: it says that the model copies the label from the input, but does not explain what happens when it
#     continues a sentence.
# - 1 point: BERT's input hides the token that it is asked for, so looking both ways does not reveal the answer.
#   - 0.5 points: it says that BERT uses a mask, but not how that avoids the flaw.
#
# For the whole point on BERT, the answer must say that the token is gone from the input.

# %% [markdown]
# ## Next
#
# An encoder gives exactly one output for each token that it reads. A translation has its own length and its own
# order, and must be written one word at a time. **How can a model write one sentence while it reads another?**
# Lesson 10 builds the decoder, and with it the whole Transformer.
#
# ## Papers
#
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), sections 3.1 and 5.4.
# - Devlin, Chang, Lee and Toutanova (2018), [BERT: Pre-training of Deep Bidirectional Transformers for Language
#   Understanding](https://arxiv.org/abs/1810.04805).
# - Tenney, Das and Pavlick (2019), [BERT Rediscovers the Classical NLP Pipeline](https://arxiv.org/abs/1905.05950).
# - Reimers and Gurevych (2019), [Sentence-BERT](https://arxiv.org/abs/1908.10084), for pooling and search.
