# %% [markdown]
# # 11 · Review questions
#
# You have built a Transformer from its smallest parts, and it translates. A check can tell that your code is
# right, but not that you know why. **Can you say what each part is for, and predict what happens without it?**
#
# Here are seven questions. Each has
#
# - a short recap, and a small function to write, which is checked as usual;
# - an experiment, whose result you should predict before you run it;
# - a written part, which your instructor marks;
# - a multiple-choice self-check, which is worth no points.
#
# This time the text does not explain the results: that is your part. Try each question from memory before you go
# back to its lesson. The questions do not depend on each other, and each takes about 10 minutes, so you may want
# two sittings. Run the next cell at the start of each.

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
    Encoder,
    FeedForward,
    MultiHeadAttention,
    causal_mask,
    scaled_dot_product_attention,
    softmax,
    split_heads,
)
from grader.lessons import diagrams, language_model, plots, review, text, training
from grader.lessons.self_checks import self_check

device = get_device()

# %% tags=["figure"]
diagrams.model_map("positions", "attention", "ffn", title="The whole model, with the parts under review lit")

# %% [markdown]
# ## Question 1. The same words in another order
#
# **Recap** (lessons 02 and 03). Self-attention projects each token's vector to a query, a key and a value. It
# scores every query against every key, turns each row of scores into weights, and mixes the values. In this
# question there is no mask, and no positions are added to the embeddings.
#
# ### Exercise: `q1`
#
# Such a layer was run on `x`. It returned `output`, of shape `(B, T, D)`, and `weights`, of shape `(B, H, T, T)`,
# with one row per query and one column per key. Now the words are reordered to `x[:, order]`, where the integer
# tensor `order`, of shape `(T,)`, holds each position once. With `order = [2, 0, 1]`, "dog bites man" becomes
# "man dog bites".
#
# Return the output and the weights that the layer would now give. You get neither the layer nor `x`.
#
# <details><summary>Hint 1</summary>
#
# In "dog bites man", the weight that "man" gives to "dog" is in row 2, column 0. What is it computed from? Where do
# you look it up in "man dog bites"?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Two index tensors in one pair of brackets are read in pairs: `m[i, j]` picks `m[i[0], j[0]]`, `m[i[1], j[1]]`
# and so on. To pick whole rows or columns, index one axis at a time.
#
# </details>


# %%
def q1(output: Tensor, weights: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    """Predict the output (B, T, D) and the weights (B, H, T, T) for the input x[:, order]."""
    ### BEGIN SOLUTION
    return output[:, order], weights[:, :, order][:, :, :, order]
    ### END SOLUTION


# %%
check(q1)

# %% [markdown] why="q1"
# No step of attention uses a position, so each word keeps its output vector and takes it to its new place. A weight
# belongs to a *pair* of words, so it moves with both: the rows are reordered for the queries, and the columns for the
# keys. That takes two steps, because `weights[:, :, order, order]` reads the indices in pairs and picks only a
# diagonal.

# %% [markdown]
# **Predict.** We run a real layer on both orders. How will the two outputs be related, if at all?

# %% tags=["experiment"]
if ready(q1, MultiHeadAttention):
    seed()
    layer = training.initialise(MultiHeadAttention(8, 2)).to(device)
    x = 3 * torch.randn(1, 3, 8, device=device)  # one vector each for "dog", "bites", "man"
    order = torch.tensor([2, 0, 1], device=device)
    first, second = layer(x), layer(x[:, order])
    predicted = q1(*first, order)

    outputs = {"dog bites man": first[0][0], "man dog bites": second[0][0], "your prediction": predicted[0][0]}
    plots.heatmaps(outputs, xlabel="feature", ylabel="position", scale="output")
    error = max((mine - real).abs().max().item() for mine, real in zip(predicted, second, strict=True))
    print(f"Largest error in your prediction of the output and the weights: {error:.5f}")
    expect(error < 1e-3, "the second result can be predicted from the first")

# %% [markdown]
# ### Written part
#
# Without positions, do two orders of the same words give the same self-attention output? Say exactly what stays
# and what changes, explain it from the way attention is computed, and say what follows for a model of language.
# Three to five sentences are enough, here and in the other written parts.

# %% [markdown] written="q1_written" points=2
# **Model answer.** They give the same vectors, in the new order: self-attention is permutation equivariant, not
# invariant. A word's query, key and value depend on that word alone, a score depends only on the two words, and the
# weighted sum over the values is the same in any order. So "dog" gets the same output whether it bites or is
# bitten. The model cannot use word order unless we supply it, for example by adding positions to the embeddings.
#
# **Rubric.**
#
# - 1 point: when the words are reordered, each keeps its output vector, and the vectors move with the words.
#   - 0.5 points: it says that the output is the same, but not exactly what stays and what changes.
# - 0.5 points: no step of attention uses a position, or the sum over keys ignores their order.
# - 0.5 points: meaning that depends on order is lost unless positions are supplied.

# %% [markdown]
# ### Self-check
#
# A classifier averages this layer's output vectors over the sentence. "Dog bites man" and "man bites dog" get
#
# - (a) different averages, because the words stand in different places;
# - (b) different averages, but only if there are several heads;
# - (c) the same average, whatever the weights of the layer;
# - (d) the same average at first, and different ones after training.
#
# Put your letter between the quotes, in place of the question mark, and run the cell. Try as often as you like.

# %%
self_check(1, choice="?")

# %% [markdown]
# ## Question 2. Why divide by $\sqrt{D_k}$?
#
# **Recap** (lesson 02). A raw score is a dot product, $s = \sum_{i=1}^{D_k} q_i k_i$, where $D_k$ is the width of
# a query or a key. A softmax turns one query's scores into weights $p_j$, one for each key $j$. If score $j$ rises
# a little, its weight rises with the slope $p_j (1 - p_j)$. We add these slopes up, and call the sum the query's
# **sensitivity**:
#
# $$\text{sensitivity} = \sum_j p_j \, (1 - p_j)$$
#
# **By hand.** What is the sensitivity of the weights `[0.5, 0.5]`? And of `[0.99, 0.01]`?
#
# <details><summary>Answer</summary>
#
# $0.25 + 0.25 = 0.5$, and $0.0099 + 0.0099 = 0.0198$.
#
# </details>
#
# ### Exercise: `q2`
#
# `q` has shape `(Tq, Dk)` and `k` has shape `(Tk, Dk)`. Their entries were drawn independently, with mean 0 and
# standard deviation `std`, **which need not be 1**. Return two tensors of shape `(Tq,)`, each holding every
# query's sensitivity:
#
# 1. `unscaled`: when the raw scores go into the softmax;
# 2. `scaled`: when they are first divided by the standard deviation that such a score has in theory. Work that
#    number out from `std` and the shapes. Do not measure it on the tensors.
#
# <details><summary>Hint 1</summary>
#
# For independent numbers with mean 0, the variance of a product is the product of the variances, and the variance
# of a sum is the sum of the variances. Start with one term, $q_i k_i$.
#
# </details>
# <details><summary>Hint 2</summary>
#
# With `std = 1` your divisor should be the familiar one. If both `q` and `k` are doubled, what happens to a score?
#
# </details>


# %%
def q2(q: Tensor, k: Tensor, std: float) -> tuple[Tensor, Tensor]:
    """Return each query's sensitivity (Tq,) with raw scores, then with scores of standard deviation 1."""
    ### BEGIN SOLUTION
    scores = q @ k.T  # (Tq, Tk)
    spread = std**2 * math.sqrt(q.shape[-1])

    def sensitivity(s: Tensor) -> Tensor:
        p = softmax(s)
        return (p * (1 - p)).sum(dim=-1)

    return sensitivity(scores), sensitivity(scores / spread)
    ### END SOLUTION


# %%
check(q2)

# %% [markdown] why="q2"
# One term $q_i k_i$ has the variance `std**4`, and a score adds up $D_k$ of them. So its standard deviation is `std**2`
# times $\sqrt{D_k}$: `std` counts twice, once for the query and once for the key. The familiar divisor is the case
# `std = 1`. The softmax and the sum both run over the keys, which leaves one number for each query.

# %% [markdown]
# **Predict.** There are 16 keys, so even weights have a sensitivity of 15/16. Sketch both curves as $D_k$ grows
# from 4 to 1024.

# %% tags=["experiment"]
if ready(q2):
    seed()
    widths = [4, 16, 64, 256, 1024]
    raw, divided = [], []
    for width in widths:
        queries, keys = torch.randn(500, width, device=device), torch.randn(16, width, device=device)
        unscaled, scaled = q2(queries, keys, 1.0)
        raw.append(unscaled.mean().item())
        divided.append(scaled.mean().item())

    series, even = {"unscaled": raw, "scaled": divided}, {"even weights": 15 / 16}
    title = "How the weights respond to their scores"
    plots.curves(series, title, "width of queries and keys, Dk", "mean sensitivity", x=widths, log_x=True, levels=even)
    expect(raw[-1] < 0.1 < 0.4 < raw[0] and min(divided) > 0.75, "only the unscaled sensitivity falls towards 0")

# %% [markdown]
# ### Written part
#
# Why does attention divide its scores by $\sqrt{D_k}$? Go from the width to the scores, from the scores to the
# weights, and from the weights to learning. Say also why the divisor is not $D_k$.

# %% [markdown] written="q2_written" points=2
# **Model answer.** A score is a sum of $D_k$ roughly independent products, so with features of variance 1 it has a
# variance of $D_k$ and a standard deviation of $\sqrt{D_k}$. In a wide head the scores then lie far apart, and the
# softmax saturates: one weight is almost 1 and the rest are almost 0. There every slope $p(1 - p)$ is almost 0, so
# little gradient reaches the queries and keys, and the head is slow to change what it attends to. Dividing by
# $\sqrt{D_k}$ gives the scores a variance of 1 at any width. Dividing by $D_k$ would shrink them towards 0 as the
# width grows, so that attention would start out almost uniform.
#
# **Rubric.**
#
# - 0.5 points: the variance of a score grows as $D_k$, or its standard deviation as $\sqrt{D_k}$.
# - 0.5 points: widely spread scores saturate the softmax.
# - 0.5 points: a saturated softmax passes little gradient back to the scores.
# - 0.5 points: the root is the right size to divide by, whereas $D_k$ would shrink the scores too far.
#
# "It prevents overflow" earns nothing for the step from the scores to the weights. For the last item, the answer must
# say that the root matches the standard deviation.

# %% [markdown]
# ### Self-check
#
# $D_k$ goes from 16 to 256, and the features stay as large as they were. The standard deviation of the raw scores
#
# - (a) becomes 16 times as large;
# - (b) becomes 4 times as large;
# - (c) stays the same;
# - (d) falls to a quarter.

# %%
self_check(2, choice="?")

# %% [markdown]
# ## Question 3. How wide is a head?
#
# **Recap** (lesson 04). Multi-head attention runs $H$ attentions side by side, on tokens of width $D$. These are
# its steps. Two of the widths are left for you.

# %% tags=["figure"]
diagrams.chain(
    "Multi-head attention",
    ["x", "project to\nq, k, v", "split into\nheads", "attend", "join the\nheads", "output\nprojection"],
    shapes={0: "(B, T, D)", 2: "(B, H, T, ?)", 5: "(B, T, ?)"},
    lit=[2, 5],
)

# %% [markdown]
# ### Exercise: `q3`
#
# For `MultiHeadAttention(d_model, n_heads)`, return two Python ints: the width of one head, and the width of a
# token after the output projection. Both arguments are positive ints. If the module cannot be built with them,
# raise a `ValueError`, as it does.
#
# <details><summary>Hint 1</summary>
#
# Try `d_model = 6` with two heads, then with four. In a block, what is the attention's output added to?
#
# </details>
# <details><summary>Hint 2</summary>
#
# In Python, `/` always gives a float. Which operator gives an int, and which tells you whether anything is left over?
#
# </details>


# %%
def q3(d_model: int, n_heads: int) -> tuple[int, int]:
    """Return the width of one head, and the width after the output projection."""
    ### BEGIN SOLUTION
    if d_model % n_heads != 0:
        raise ValueError(f"{n_heads} heads cannot share {d_model} features equally.")
    return d_model // n_heads, d_model
    ### END SOLUTION


# %%
check(q3)

# %% [markdown] why="q3"
# The heads share the `d_model` features in equal slices, so the division must leave no remainder. `//` gives an int,
# where `/` would give `64.0`, but it rounds down in silence: hence the test before it. Joining the heads brings the
# width back to `d_model`, and the output projection keeps it there, so that the result fits the residual sum.

# %% [markdown]
# **Predict.** We keep $D = 96$ and go from 1 head to 12. Which columns of the table will change?

# %% tags=["experiment"]
if ready(q3, MultiHeadAttention, split_heads):
    seed()
    x = torch.randn(2, 5, 96)
    print("heads   your widths   measured widths   parameters")
    for n_heads in (1, 2, 4, 12):
        layer = training.initialise(MultiHeadAttention(96, n_heads))
        measured = (split_heads(layer.q_proj(x), n_heads).shape[-1], layer(x)[0].shape[-1])
        count = sum(parameter.numel() for parameter in layer.parameters())
        print(f"{n_heads:>5}   {q3(96, n_heads)!s:>11}   {measured!s:>15}   {count:>10,}")
        expect(tuple(q3(96, n_heads)) == measured, "your widths are those of the real module")
        expect(count == 37_248, "the last column is the same in every row")

# %% [markdown]
# ### Written part
#
# With $H = 8$ and $D = 512$, how wide is each head, and how wide is a token after the output projection? Explain
# how the second width comes from the first. What does the output projection do that joining the heads does not?

# %% [markdown] written="q3_written" points=2
# **Model answer.** Each head is 512 / 8 = 64 wide, because the projected queries, keys and values are each cut into
# eight equal slices. The eight results are put side by side, not averaged, which gives 8 × 64 = 512 features. The
# output projection maps 512 to 512, so the result can be added to the block's input. After joining alone, each
# feature would come from one head only. The projection mixes them, so that any head can write to any feature.
#
# **Rubric.**
#
# - 0.5 points: each head is 64 wide.
# - 0.5 points: a token is 512 wide after the output projection.
# - 0.5 points: the heads' results are concatenated, not summed or averaged.
# - 0.5 points: the output projection is a learned mixture across heads.
#
# "It restores the width" does not earn the last item, since joining has already done so.

# %% [markdown]
# ### Self-check
#
# A layer with $D = 768$ goes from 12 heads to 24. Now
#
# - (a) it has twice as many parameters;
# - (b) each head's queries depend on half as many features of `x`;
# - (c) its output is twice as wide;
# - (d) it computes twice as many attention weights.

# %%
self_check(3, choice="?")

# %% [markdown]
# ## Question 4. Training without the mask
#
# **Recap** (lessons 02 and 10). A decoder is trained with teacher forcing: one call takes a whole window of real
# text, and the label at each position is the next token. When it writes, it is called again and again, each time
# on the tokens so far. Normally its self-attention has a causal mask. We will train one with the mask and one
# without, so we need a way to test them that is true to how they will be used.
#
# ### Exercise: `q4`
#
# `model` takes ids of shape `(B, L)`, for any length `L >= 1`, and returns logits of shape `(B, L, V)`. It may or
# may not have a mask, and you cannot pass it one. It is already in eval mode.
#
# `ids` has shape `(B, T)`. Return logits of shape `(B, T, V)`. Position `t` must hold the logits from which the
# model would choose the next token *if it were writing*, and had just written token `t` of that row.
#
# <details><summary>Hint 1</summary>
#
# Take `t = 2`. How many tokens exist at that moment? Which row of the model's output did `greedy_decode` read?
#
# </details>
# <details><summary>Hint 2</summary>
#
# One call is not enough. `torch.stack` joins a list of tensors along a new axis, at the place that `dim=` names.
#
# </details>


# %%
def q4(model: Callable[[Tensor], Tensor], ids: Tensor) -> Tensor:
    """Return the logits (B, T, V) that the model would have at each position while writing ids (B, T)."""
    ### BEGIN SOLUTION
    steps = [model(ids[:, : t + 1])[:, -1] for t in range(ids.shape[1])]  # T tensors of shape (B, V)
    return torch.stack(steps, dim=1)
    ### END SOLUTION


# %%
check(q4)

# %% [markdown] why="q4"
# A model that has just written token `t` has the tokens 0 to `t` and no others, so the slice ends at `t + 1`. It
# chooses from the last position's logits, and stacking those along axis 1 makes that axis the positions again. One call
# on the whole of `ids` gives the same only under a causal mask. Without one, it lets each position read later tokens.

# %% [markdown]
# Our model predicts the next character of Shakespeare. It is your `Encoder`, with two layers of width 48, and a
# linear head. One switch decides whether it gets the causal mask.


# %%
class NextCharacter(nn.Module):
    def __init__(self, vocab_size: int, masked: bool) -> None:
        super().__init__()
        self.masked = masked
        self.stack = Encoder(vocab_size, d_model=48, n_heads=4, d_ff=96, n_layers=2, max_len=32)
        self.head = nn.Linear(48, vocab_size)

    def forward(self, ids: Tensor) -> Tensor:
        mask = causal_mask(ids.shape[1], device=ids.device) if self.masked else None
        return self.head(self.stack(ids, mask=mask))  # (B, T, V)


# %% [markdown]
# **Predict.** Both models start from the same weights and see the same batches. Which will reach the lower
# training loss? The cell takes about half a minute on a CPU.

# %% tags=["experiment"]
if ready(CharTokenizer, Encoder, causal_mask):
    plays = text.load_text()
    tokenizer = CharTokenizer(plays)
    corpus = torch.tensor(tokenizer.encode(plays), device=device)
    train_ids, held_out = corpus[:-20_000], corpus[-20_000:]

    models, histories = {}, {}
    for name, masked in [("with the mask", True), ("without the mask", False)]:
        seed()
        models[name] = training.initialise(NextCharacter(tokenizer.vocab_size, masked)).to(device)
        histories[name] = review.train_on_text(models[name], train_ids, length=32, steps=500, label=name)

    losses = {name: training.smoothed(history.losses) for name, history in histories.items()}
    plots.curves(losses, "Training with and without the causal mask", "step", "training loss")
    expect(
        histories["without the mask"].final_loss < 1 and 1.8 < histories["with the mask"].final_loss < 2.6,
        "the loss ends far lower without the mask",
    )

# %% [markdown]
# ### Two ways to test
#
# **Predict.** Now we test both on **held-out** text, which neither saw in training. We do it twice: with one call
# on the whole window, as in training, and with your `q4`. Put the four losses in order.

# %% tags=["experiment"]
if ready(q4, CharTokenizer, Encoder, causal_mask):
    inputs, labels = language_model.windows(held_out, 32, max_tokens=2048)
    tested = {}
    with torch.no_grad():
        for name, model in models.items():
            for way, logits in [("whole window", model(inputs)), ("as if writing", q4(model, inputs))]:
                tested[name, way] = F.cross_entropy(logits.transpose(1, 2), labels).item()  # it wants V on axis 1

    labelled = {f"{name}\n{way}": loss for (name, way), loss in tested.items()}
    plots.bars(labelled, "Loss on held-out text", "model and way of testing", "loss", "{:.2f}")
    blind = math.log(tokenizer.vocab_size)
    print(f"For comparison, giving every character the same probability scores {blind:.2f}.")
    expect(
        abs(tested["with the mask", "whole window"] - tested["with the mask", "as if writing"]) < 0.01,
        "the two tests agree for the model with the mask",
    )
    expect(
        tested["without the mask", "whole window"] < 1
        and tested["without the mask", "as if writing"] > tested["with the mask", "as if writing"] + 1,
        "the other model fails only when it writes",
    )

# %% [markdown]
# ### What they write, and where they look
#
# Last, two more pieces of evidence for your explanation. Each model writes from the prompt "T", drawing every character
# at random with the probabilities that it predicts. Then we take the head of its first layer whose weights are most
# concentrated, and plot them for the first nine positions, averaged over the held-out windows. Which key does query 4
# prefer in each picture?

# %% tags=["experiment"]
if ready(q4, CharTokenizer, Encoder, causal_mask):
    seed()
    prompt = torch.tensor([tokenizer.encode("T")], device=device)
    for name, model in models.items():
        print(f"{name}:")
        for _ in range(3):
            print("   ", repr(tokenizer.decode(review.write(model, prompt, length=32))))

    maps = {name: review.sharpest_head(model, model.stack.layers[0].attn, inputs) for name, model in models.items()}
    corners = {name: weights[:9, :9] for name, weights in maps.items()}
    plots.heatmaps(corners, xlabel="key position", ylabel="query position", scale="mean weight")
    expect(
        (maps["without the mask"].argmax(dim=-1).cpu() - torch.arange(32) == 1).float().mean() > 0.5,
        "without the mask, one head's weights lie just above the diagonal",
    )

# %% [markdown]
# ### Written part
#
# What goes wrong when a decoder is trained without its mask? Explain both the training loss that you saw and what
# happens when the model writes. Would more training text cure it?

# %% [markdown] written="q4_written" points=2
# **Model answer.** The label of position $t$ is the input at position $t + 1$, and without the mask attention can
# read it. The model learns to copy that token, as the stripe above the diagonal shows, so the loss falls almost to
# 0 although it has learned little about the language. When it writes, the next token does not exist yet, so there
# is nothing to copy: its loss is far above the masked model's, and its text is gibberish. More text would not help,
# because copying works on any text, as the low held-out loss shows. Training has to hide what writing will lack.
#
# **Rubric.**
#
# - 1 point: a position can read its own label in the input, so the loss is low through copying.
#   - 0.5 points: it says that the model sees the future, but does not link this to the loss.
# - 0.5 points: later tokens are absent when the model writes, so what it learned is of no use there.
# - 0.5 points: more training text is no cure, since the trouble is a leak and not overfitting.

# %% [markdown]
# ### Self-check
#
# You suspect that a friend's decoder has lost its mask. Which test settles it?
#
# - (a) Change the last input token, and compare the logits at the first position.
# - (b) Compute the training loss again on held-out text, and see whether it is much higher.
# - (c) Train for longer, and see whether the loss stops falling too early.
# - (d) Print the shape of the attention weights in every layer.

# %%
self_check(4, choice="?")

# %% [markdown]
# ## Question 5. Attention before the Transformer
#
# **Recap** (lessons 02 and 10). A seq2seq translator has two RNNs. The encoder leaves one state $h_j$ for each
# source word $j$. The decoder has a state $s_i$ at step $i$, and gets a fresh summary of the source for that step,
# the **context vector** $c_i$:
#
# $$e_{ij} = \mathrm{score}(s_i, h_j) \qquad
# \alpha_{ij} = \frac{\exp e_{ij}}{\sum_{j'} \exp e_{ij'}} \qquad
# c_i = \sum_j \alpha_{ij} \, h_j$$
#
# In lesson 02 the score was additive. Luong and colleagues tried a simpler one, with a single learned matrix $W$.
# With the states as rows, it is $e_{ij} = s_i W h_j^\top$. Nothing is divided.
#
# ### Exercise: `q5`
#
# `s` has shape `(B, Tdec, Ddec)`, `h` has shape `(B, Tenc, Denc)`, and `w` has shape `(Ddec, Denc)`. Return three
# tensors `q, k, v`, each of shape `(B, length, width)`, such that `scaled_dot_product_attention(q, k, v)` gives
# exactly Luong's context vectors $c_i$ and weights $\alpha_{ij}$.
#
# Do not call the attention yourself: the check does that. There is more than one right answer, and any will pass.
#
# <details><summary>Hint 1</summary>
#
# Write the Transformer's formula under the three above, and match them from right to left. What is averaged? How
# many averages come out?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `scaled_dot_product_attention` does one thing to its scores that Luong does not. You cannot switch it off. Can you
# cancel it in advance?
#
# </details>


# %%
def q5(s: Tensor, h: Tensor, w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return q, k, v for which scaled dot-product attention is seq2seq attention with the score s W h."""
    ### BEGIN SOLUTION
    q = s @ w * math.sqrt(h.shape[-1])  # the factor cancels the division inside the attention
    return q, h, h
    ### END SOLUTION


# %%
check(q5)

# %% [markdown] why="q5"
# The context vector is an average of the encoder's states, so `h` is the values. The score $s_i W h_j^\top$ is the dot
# product of $s_i W$ with $h_j$, so `s @ w` can be the queries and `h` the keys. The attention then divides by the root
# of the keys' width, which Luong does not, so the queries are multiplied by it first. That width is `Denc`, not `Ddec`.

# %% [markdown]
# Here are the weights of the old formula, computed one pair at a time, beside those that your three tensors give.
# The states are random, so the pattern means nothing. The question is whether the two pictures agree.

# %% tags=["experiment"]
if ready(q5, scaled_dot_product_attention):
    seed()
    s, h, w = torch.randn(1, 3, 4), torch.randn(1, 5, 6), 0.3 * torch.randn(4, 6)
    e = torch.tensor([[s_i @ w @ h_j for h_j in h[0]] for s_i in s[0]])
    alpha = e.softmax(dim=1)
    context, weights = scaled_dot_product_attention(*q5(s, h, w))

    both = {"seq2seq's formula": alpha, "attention on your q, k, v": weights[0]}
    plots.heatmaps(both, xlabel="source word j", ylabel="decoder step i", scale="weight", numbers=True)
    expect(torch.allclose(weights[0], alpha, atol=1e-3), "the weights agree")
    expect(torch.allclose(context[0], alpha @ h[0], atol=1e-3), "the context vectors agree")

# %% [markdown]
# ### Written part
#
# In seq2seq attention's context vector, what plays the query, what the key, and what the value? Give a reason for
# each. Which of the Transformer's attentions does the same job, and what is one way in which it differs?

# %% [markdown] written="q5_written" points=2
# **Model answer.** The decoder's state $s_i$ is the query, because it asks what is needed for the next word, and
# each one gets a context vector. The encoder's states $h_j$ are the keys, because the query is scored against them.
# They are also the values, because the context vector is their weighted sum. In the Transformer this is the
# decoder's cross-attention. It makes keys and values with separate learned projections, so what a word is found by
# can differ from what it hands over.
#
# **Rubric.**
#
# - 0.5 points: it says that the decoder's state is the query, and gives a reason.
# - 0.5 points: it says that the encoder's states are both the keys and the values, and gives a reason.
# - 0.5 points: cross-attention (encoder-decoder attention) does the same job in the Transformer.
# - 0.5 points: it gives one true way in which the Transformer's attention differs from seq2seq attention.
#
# Naming the weights $\alpha$ as keys or values does not earn the second item. Counting $W$ as part of the query or the
# key is fine. True differences include a projection for the values, several heads, the scaled score, and all target
# positions at once in training.

# %% [markdown]
# ### Self-check
#
# The source has 7 words, and the decoder holds 4 tokens. In one head that connects the two, the weights form a
# matrix in which each row sums to 1. Its shape is
#
# - (a) `(7, 7)`;
# - (b) `(4, 4)`;
# - (c) `(4, 7)`;
# - (d) `(7, 4)`.

# %%
self_check(5, choice="?")

# %% [markdown]
# ## Question 6. Two ways to share weights
#
# **Recap** (lessons 02 and 05). The feed-forward network (FFN) shares its weights across positions, and an RNN
# shares its weights across time. Without its biases, the FFN at position $t$ is
#
# $$a_t = \mathrm{ReLU}(x_t W_1) \qquad y_t = a_t W_2$$
#
# where $x_t$ and $y_t$ have $D$ features, and the hidden vector $a_t$ has $d_{ff}$.
#
# ### Exercise: `q6`
#
# Turn this FFN into an RNN whose state is the hidden vector. Before the ReLU, add the state of the step before,
# multiplied on its right by the matrix `u`. The state starts as zeros, and there are no biases.
#
# `x` has shape `(B, T, D)`, `w1` has shape `(D, d_ff)`, `w2` has shape `(d_ff, D)`, and `u` has shape
# `(d_ff, d_ff)`. Return all the outputs $y_t$, in a tensor of shape `(B, T, D)`.
#
# <details><summary>Hint 1</summary>
#
# Write out $a_0$, $a_1$ and $a_2$ on paper. What do you need in hand before you can compute $a_2$?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `x.new_zeros(...)` makes zeros with the dtype and device of `x`.
#
# </details>


# %%
def q6(x: Tensor, w1: Tensor, w2: Tensor, u: Tensor) -> Tensor:
    """Run the FFN over x (B, T, D) as an RNN, with its hidden vector fed back through u."""
    ### BEGIN SOLUTION
    state = x.new_zeros(x.shape[0], u.shape[0])  # (B, d_ff)
    outputs = []
    for t in range(x.shape[1]):
        state = torch.relu(x[:, t] @ w1 + state @ u)
        outputs.append(state @ w2)
    return torch.stack(outputs, dim=1)
    ### END SOLUTION


# %%
check(q6)

# %% [markdown] why="q6"
# Each state needs the one before it, so the positions take a loop, although the batch does not. What is fed back is the
# hidden vector *after* the ReLU, of width `d_ff`, and not the output. It joins the sum inside the next ReLU. With `u`
# at zero that term vanishes, and the FFN is left.

# %% [markdown]
# **Predict.** We replace one input position at a time, and measure how far each output position moves. That gives
# a square picture. Sketch it for the FFN, for your RNN, and for your RNN with `u` set to zero.

# %% tags=["experiment"]
if ready(q6, FeedForward):
    seed()
    ffn = training.initialise(FeedForward(16, 64)).to(device)  # its biases start at 0
    w1, w2 = ffn.fc1.weight.T, ffn.fc2.weight.T
    u = torch.randn(64, 64, device=device) / 8
    x = torch.randn(32, 8, 16, device=device)

    moves = {
        "FFN": review.influence(ffn, x),
        "your RNN": review.influence(lambda x: q6(x, w1, w2, u), x),
        "your RNN, u = 0": review.influence(lambda x: q6(x, w1, w2, 0 * u), x),
    }
    plots.heatmaps(moves, xlabel="input position replaced", ylabel="output position", scale="mean change")
    expect(max(moves["FFN"].triu(1).max(), moves["FFN"].tril(-1).max()) < 1e-4, "the FFN's picture is a diagonal")
    expect(moves["your RNN"].triu(1).max() < 1e-4 < moves["your RNN"][3, 0], "the RNN's picture is a lower triangle")
    expect(torch.allclose(ffn(x), q6(x, w1, w2, 0 * u), atol=1e-3), "the first and the third compute the same")

# %% [markdown]
# ### Written part
#
# The FFN shares weights across positions, and an RNN across time. What is alike, and what does that buy both of
# them? What differs, and what follows from it for speed, and for the way a Transformer moves information between
# tokens?

# %% [markdown] written="q6_written" points=2
# **Model answer.** Both apply one function, with one set of weights, at every position. So the number of parameters
# does not depend on the length, and what is learned at one position holds at the others. The RNN also passes a state
# from each step to the next, so an output depends on all earlier inputs, and the steps must run one after another.
# The FFN passes nothing on, so all positions can be computed at once, but it cannot move information between them.
# In a Transformer that job is left to attention.
#
# **Rubric.**
#
# - 0.5 points: it says that the FFN and the RNN each use the same weights at every position, and names one benefit.
# - 0.5 points: the RNN carries a state, and the FFN treats each position alone.
# - 0.5 points: the RNN must run in sequence, and the FFN can run in parallel.
# - 0.5 points: attention is what mixes positions in a Transformer.
#
# As the benefit, accept any length, a fixed number of parameters, or learning that carries over between positions.

# %% [markdown]
# ### Self-check
#
# An FFN has only ever run on 16 tokens. You give it the same 16 input vectors, followed by 84 more.
#
# - (a) It fails, because it has no weights for the new positions.
# - (b) It runs, and its first 16 outputs are as before.
# - (c) It runs, and its first 16 outputs change.
# - (d) It runs, at a cost that grows with the square of the length.

# %%
self_check(6, choice="?")

# %% [markdown]
# ## Question 7. GPT and BERT
#
# **Recap** (lessons 09 and 10). Your translator has two stacks, and many well-known models keep only one. BERT is
# **encoder-only**, and is trained to recover tokens that were hidden in its input. GPT is **decoder-only**, and is
# trained to predict the next token. With no encoder to read, its blocks have no cross-attention, so the two are
# built from almost the same parts. They differ in their masks.
#
# ### Exercise: `q7`
#
# One function can make both masks, and those in between. A sequence has `length` tokens. The first `n_given` are
# handed to the model together, as a prompt. It writes the others one at a time, and each then joins its input. A
# token's vectors are computed once, as soon as the token is there, and are never revised.
#
# Return the boolean mask of shape `(length, length)`, on `device`, that lets each token attend to **every token
# that is there when its vectors are computed**, itself included, and to no other. As always, rows are queries,
# columns are keys, and `True` means "may attend". You can rely on `0 <= n_given <= length`.
#
# <details><summary>Hint 1</summary>
#
# Draw the grid for `length = 4` and `n_given = 2`. Fill it in row by row: when token 0 is computed, which tokens
# exist? And when token 2 is?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Start from a mask that you have already written. Which of its blocked squares need not be blocked?
#
# </details>


# %%
def q7(length: int, n_given: int, device: torch.device | None = None) -> Tensor:
    """Return the most open mask (length, length) for a model that is given n_given tokens and writes the rest."""
    ### BEGIN SOLUTION
    in_prompt = torch.arange(length, device=device) < n_given  # (length,), one entry per key
    return causal_mask(length, device=device) | in_prompt
    ### END SOLUTION


# %%
check(q7)

# %% [markdown] why="q7"
# A token may see a key for either of two reasons: the key stands no later than it does, or the key is in the prompt,
# which is all there from the start. So the mask is the causal one *or* "in the prompt". That test is about the key, and
# a tensor of shape `(length,)` broadcasts over the rows, so it opens whole columns. Opening the prompt's *rows* would
# let it see tokens that are not written yet.

# %% [markdown]
# **Predict.** Which `n_given` gives GPT's mask, and which gives BERT's? The masks in between belong to what is
# called a **prefix language model**.

# %% tags=["experiment"]
if ready(q7):
    masks = {f"{n_given} of 8 tokens given": q7(8, n_given) for n_given in (0, 4, 8)}
    plots.heatmaps(masks, xlabel="key position", ylabel="query position", scale="1 = may attend")

# %% [markdown] tags=["afterwards"]
# With no token given, or just one, the mask is GPT's triangle. With all 8 given, nothing is blocked, as in BERT.

# %% [markdown]
# **Predict.** One untrained stack of three layers reads 8 tokens. We change the last token and run it again. Under
# each mask, at which positions do the output vectors move?

# %% tags=["experiment"]
if ready(q7, Encoder):
    seed()
    stack = training.initialise(Encoder(20, d_model=32, n_heads=4, d_ff=64, n_layers=3, max_len=8)).to(device)
    ids = torch.randint(20, (64, 8), device=device)
    other = ids.clone()
    other[:, -1] = (ids[:, -1] + 1) % 20

    moved = {}
    for n_given in (0, 8):
        mask = q7(8, n_given, device=device)
        change = stack(ids, mask=mask) - stack(other, mask=mask)  # (64, 8, 32)
        moved[n_given] = change[:, :-1].norm(dim=-1).mean(dim=0)
    series = {f"{n_given} of 8 tokens given": distances for n_given, distances in moved.items()}
    plots.curves(series, "What the last token does to the seven before it", "position", "mean change of the output")
    expect(moved[0].max() < 1e-3 and moved[8].min() > 0.02, "the earlier vectors move under one mask only")

# %% [markdown]
# ### Written part
#
# GPT is decoder-only and BERT is encoder-only. For each, name a task that suits it, and explain why from its mask
# and from what it is trained to predict. Then say what one of them would lack on the other's task.

# %% [markdown] written="q7_written" points=2
# **Model answer.** GPT suits writing text, such as continuing a story or replying in a dialogue: under the causal
# mask each position predicts the next token from the past alone, which is just the situation in writing. BERT suits
# tasks in which the whole text is given and must be labelled, such as classifying a review or tagging names: it has
# no causal mask, and recovering hidden tokens teaches each vector to use the words on both sides. BERT writes badly,
# because it was never trained to continue a text from the left alone. GPT can label, but a word's vector knows
# nothing of later words, so "bank" in "the bank of the river" is encoded before the river arrives.
#
# **Rubric.**
#
# - 0.5 points: it names a task of generation for GPT, and a task on a given text for BERT.
# - 0.5 points: GPT's causal mask and next-token training match writing from left to right.
# - 0.5 points: BERT's vectors use the words on both sides, as recovering hidden tokens trains them to.
# - 0.5 points: it gives one true limit of GPT or BERT on the other's task.
#
# "GPT cannot classify" does not earn the last item.

# %% [markdown]
# ### Self-check
#
# You want to classify sentences with a stack that has a causal mask, from the output vector at a single position.
# There is no padding. Which position has seen every word?
#
# - (a) The first.
# - (b) The one in the middle.
# - (c) Any of them, if the stack is deep enough.
# - (d) The last.

# %%
self_check(7, choice="?")

# %% [markdown]
# ## If a question was hard
#
# | Question | What you saw in your code | Go back to |
# |---|---|---|
# | 1 | The output is right, and the weights are not. | The two axes of the weights, in lesson 02 |
# | 2 | Right for `std = 1` only. | The variance of a dot product, in lesson 02 |
# | 3 | `64.0` where an int is wanted. | Splitting and joining heads, in lesson 04 |
# | 4 | Right at the last position only. | Teacher forcing and greedy decoding, in lesson 10 |
# | 5 | The weights have the right pattern, but are too even. | Scaling in lesson 02, cross-attention in lesson 10 |
# | 6 | Right for one position, or for `u = 0`, only. | The RNN in lesson 02, the FFN in lesson 05 |
# | 7 | Right only when at most one token is given. | Masks in lesson 02, the encoder in lesson 09 |
#
# ## Next
#
# You have built everything that took the RNN's place, and you have seen what happens when a part is left out. The
# masked model of question 4 can already write, though not well. **What would it take to go from here to a decoder-only
# language model like GPT?** Less than you might think: lesson 12 builds one from your blocks, trains it on real text,
# and lets it write.
#
# ## Papers
#
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), section 3.
# - Bahdanau, Cho and Bengio (2014), [Neural Machine Translation by Jointly Learning to Align and Translate](https://arxiv.org/abs/1409.0473).
# - Luong, Pham and Manning (2015), [Effective Approaches to Attention-based Neural Machine Translation](https://arxiv.org/abs/1508.04025).
# - Devlin et al. (2018), [BERT: Pre-training of Deep Bidirectional Transformers for Language Understanding](https://arxiv.org/abs/1810.04805).
# - Raffel et al. (2019), [Exploring the Limits of Transfer Learning with a Unified Text-to-Text Transformer](https://arxiv.org/abs/1910.10683), section 3.2, for the three masks.
# - Brown et al. (2020), [Language Models are Few-Shot Learners](https://arxiv.org/abs/2005.14165), the GPT-3 paper.
