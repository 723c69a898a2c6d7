# %% [markdown]
# # 02 · Attention
#
# An embedding gives "bank" the same vector beside "river" as beside "money", and gives "it" one vector whatever
# it stands for. The meaning is in the other words. **How can a token's vector depend on its context, without
# an RNN?**
#
# In this lesson you will
#
# - write a softmax that survives huge numbers, and two kinds of attention on top of it;
# - find out why the scores are divided by a square root;
# - see whether a pronoun can learn to find its noun;
# - hide the future and the padding with masks, and discover what attention cannot see.
#
# It takes about 60 minutes. The end of section 6 is a good place for a break.

# %%
import math

import numpy as np
import torch
import torch.nn.functional as F
from ipywidgets import interact
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import TokenEmbedding, one_hot
from grader.lessons import diagrams, plots, pronouns, token_paths, training

device = get_device()

# %% tags=["figure"]
diagrams.model_map("attention")

# %% [markdown]
# ## 1. What we are throwing away
#
# A **recurrent neural network** (RNN) reads a sentence as you do, one token at a time. It keeps one vector $h$,
# its **state**, as a summary of all it has read, and mixes each new token into it. Here is a whole RNN. The
# function `tanh` squeezes each number into the range from -1 to 1.


# %%
def rnn(tokens: Tensor, w_token: Tensor, w_state: Tensor) -> Tensor:
    state = torch.zeros_like(tokens[0])
    for token in tokens:  # tokens is (T, D)
        state = torch.tanh(token @ w_token + state @ w_state)
    return state


# %% [markdown]
# The loop causes two problems. Step 100 cannot start before step 99 has ended, so a chip that could work on all
# the tokens at once has to wait. And news of the first token reaches the last only by being rewritten at every
# step in between.
#
# **Predict.** The gradient tells us how much the final state depends on each of 40 tokens. Compared with the
# last token, does the first count a half, a tenth, or less than a thousandth?

# %% tags=["experiment"]
seed()
tokens = torch.randn(40, 32, device=device, requires_grad=True)
w_token, w_state = torch.randn(2, 32, 32, device=device) / math.sqrt(32)
rnn(tokens, w_token, w_state).sum().backward()
influence = tokens.grad.norm(dim=-1)  # (T,): the length of each token's gradient

plots.curves({"RNN": influence}, "What an untrained RNN remembers", "token's position", "gradient's size", log_y=True)
expect(influence[0] < influence[-1] / 1000, "the first token counts less than a thousandth of the last")

# %% [markdown] tags=["afterwards"]
# Less than a thousandth. The rate of this fading depends on `w_state`. Training can slow it, and so can cleverer RNNs,
# such as the LSTM. Neither removes the chain.

# %% [markdown]
# **Attention** has no chain of steps: every token looks directly at every other.

# %% tags=["figure"]
token_paths.rnn_against_attention(["robots", "that", "we", "built", "work"])

# %% [markdown]
# | For $T$ tokens | RNN | Attention |
# |---|---|---|
# | Steps that must wait for each other | $T$ | 1 |
# | Steps from the first token to the last | about $T$ | 1 |
# | Work | grows as $T$ | grows as $T^2$ |
#
# The last row is the price. A thousand tokens make a million pairs, and ten thousand make a hundred million.
#
# ## 2. From scores to weights
#
# "Looking at" other tokens means taking a **weighted average** of their vectors: much of those that matter,
# little of the rest. The model gives each token a **score**, which can be any number. An average needs
# **weights**, which are never negative and sum to 1. The **softmax** turns $n$ scores $x$ into $n$ weights:
#
# $$\mathrm{softmax}(x)_i = \frac{e^{x_i}}{\sum_{j=1}^{n} e^{x_j}}$$
#
# The exponential makes every score positive, and the division makes the total 1. Scores that go into a softmax
# are also called **logits**.
#
# **By hand.** Take $e \approx 2.72$ and $e^2 \approx 7.39$. What are the weights for `[2, 1, 0]`? And for
# `[1002, 1001, 1000]`? Then run the cell.

# %%
for logits in ([2.0, 1.0, 0.0], [1002.0, 1001.0, 1000.0], [-998.0, -999.0, -1000.0]):
    a, b, c = torch.tensor(logits).exp()
    total = a + b + c
    print(f"{logits}: total {total:.2f}, weights {a / total:.3f} {b / total:.3f} {c / total:.3f}")

# %% [markdown] tags=["afterwards"]
# On paper, all three rows have the same weights. Adding a constant $c$ to every score multiplies the top and the
# bottom of the fraction by $e^c$, which cancels: **only the differences between scores matter**.
#
# The computer does not get that far, and two of its rows are `nan`.

# %% [markdown]
# A computer's numbers have limits. In float32, $e^x$ **overflows** to `inf` above about $x = 88$, and
# **underflows** to 0 below about $x = -104$. Both `inf / inf` and `0 / 0` are `nan`, "not a number", and one
# `nan` spreads to everything that is computed from it.
#
# ### Exercise: `softmax`
#
# `x` has any shape. Return weights of the same shape that sum to 1 along the axis `dim`. The result must be right
# for scores as far out as ±10,000, also when one row is huge and another is hugely negative. A score of `-inf`
# gets weight 0; every row has at least one finite score. Do not change `x`, and do not use a built-in softmax or
# log-softmax.
#
# <details><summary>Hint 1</summary>
#
# You may shift each row by any constant. Which shift makes sure that no exponential exceeds 1, and that at least
# one of them does not vanish?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `x.max(dim)` returns a pair, values and indices; `x.amax(dim)` returns only the values. Reductions such as these
# and `sum` drop the axis, unless you pass `keepdim=True`. What shape broadcasts against `x`?
#
# </details>


# %%
def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """Turn the scores x into weights of the same shape, which sum to 1 along dim."""
    ### BEGIN SOLUTION
    exps = torch.exp(x - x.amax(dim=dim, keepdim=True))  # the largest is exp(0) = 1
    return exps / exps.sum(dim=dim, keepdim=True)
    ### END SOLUTION


# %%
check(softmax)

# %% [markdown] why="softmax"
# Shifting a row changes none of its weights, so each row is shifted until its largest score is 0. Then no exponential
# exceeds 1, and one of them is exactly 1, so the sum can neither overflow nor be 0. One maximum for the whole tensor
# would not do: a hugely negative row beside a huge one would underflow to 0/0. `keepdim=True` keeps each maximum and
# each sum beside its own row, whichever axis `dim` is.

# %% [markdown]
# ## 3. The first attention
#
# Attention began as a repair to RNNs. In a **sequence-to-sequence** (seq2seq) translator, one RNN, the
# **encoder**, reads the source sentence, and another, the **decoder**, writes the translation. At first the
# decoder got only the encoder's final state: a whole sentence in one vector.
#
# Bahdanau, Cho and Bengio kept the encoder's state at *every* word. Before it writes a word, the decoder scores
# each of them against its own state, and takes their weighted average. The vector that asks is the **query** $q$.
# The vectors that it is compared with are the **keys** $k_1, \dots, k_T$:
#
# $$s_t = \tanh(q\,W_q + k_t\,W_k) \cdot v \qquad
# w = \mathrm{softmax}(s) \qquad
# c = \sum_{t=1}^{T} w_t\,k_t$$
#
# | Symbol | Shape | What it is |
# |---|---|---|
# | $q$, $k_t$ | `(Dq,)`, `(Dk,)` | the query, and one key |
# | $W_q$, $W_k$ | `(Dq, A)`, `(Dk, A)` | learned matrices that bring both to one width $A$ |
# | $v$ | `(A,)` | a learned vector that turns $A$ numbers into one score |
# | $s$, $w$ | `(T,)` | a score and a weight for each key |
# | $c$ | `(Dk,)` | the **context**: the weighted average of the keys |
#
# It is called **additive attention**, because query and key meet in a sum.
#
# **By hand.** Let every width be 1, with $W_q = W_k = 1$ and $v = 2$. The query is 1, and the keys are -1, 0
# and 1. Given $\tanh 1 = 0.762$ and $\tanh 2 = 0.964$, find the scores. Is the context above or below 0?
#
# <details><summary>Answer</summary>
#
# The sums are 0, 1 and 2, so the scores are 0, 1.52 and 1.93. Their softmax is `[0.08, 0.37, 0.55]`, and the
# context is $0.08 \cdot (-1) + 0.37 \cdot 0 + 0.55 \cdot 1 = 0.47$.
#
# </details>
#
# ### Exercise: `additive_attention`
#
# Do this for a batch. `query` has shape `(B, Dq)` and `keys` `(B, T, Dk)`: each batch row has one query and its
# own `T` keys. `w_query`, `w_key` and `v` are $W_q$, $W_k$ and $v$. Return the pair `context, weights`, of shapes
# `(B, Dk)` and `(B, T)`, also when `B` or `T` is 1. Your `softmax` is there to be used.
#
# <details><summary>Hint 1</summary>
#
# Write down the shapes of the two terms inside `tanh`. Broadcasting lines axes up from the right. Which axis does
# the query lack?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `x.unsqueeze(i)` inserts an axis of length 1 at place `i`. For the context, each weight multiplies a whole key. Which
# axis is left to sum over?
#
# </details>


# %%
def additive_attention(query: Tensor, keys: Tensor, w_query: Tensor, w_key: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """Let query (B, Dq) attend to keys (B, T, Dk). Return the context (B, Dk) and the weights (B, T)."""
    ### BEGIN SOLUTION
    hidden = torch.tanh((query @ w_query).unsqueeze(1) + keys @ w_key)  # (B, T, A)
    weights = softmax(hidden @ v, dim=-1)  # (B, T)
    context = (weights.unsqueeze(-1) * keys).sum(dim=1)  # (B, Dk)
    return context, weights
    ### END SOLUTION


# %%
check(additive_attention)

# %% [markdown] why="additive_attention"
# The projected query is `(B, A)` and the projected keys are `(B, T, A)`. `unsqueeze(1)` lets a row's one query meet
# each of its `T` keys; without it, the query's batch axis would line up with the keys' positions. The product with the
# vector `v` removes the axis `A`, so nothing needs a `squeeze`, which could also remove a `B` or `T` of 1. The context
# averages the keys as they came, and not their projections.

# %% [markdown]
# ## 4. Query, key, value
#
# The Transformer keeps this idea, drops the RNNs around it, and makes three changes.
#
# **The score is a dot product**, $q \cdot k$, which is large when the two vectors point the same way. One matrix
# product then scores every query against every key.
#
# **Being found and being read are separate.** Above, one vector did both jobs. Now a token offers a **key**, to
# be compared with queries, and a **value**, to be averaged. Think of a library: your question is the query, the
# titles on the spines are the keys, and the pages are the values. Unlike you, attention reads a little of every book.
#
# **Every token asks.** Stack the $T_q$ queries as the rows of $Q$, and the $T_k$ keys and values as the rows of
# $K$ and $V$. (In this lesson $V$ is that matrix, and not the size of the vocabulary.) This is **scaled
# dot-product attention**:
#
# $$\mathrm{Attention}(Q, K, V) = \mathrm{softmax}\!\left(\frac{Q K^\top}{\sqrt{D_k}}\right) V$$
#
# $Q$ has shape `(Tq, Dk)`, $K$ `(Tk, Dk)` and $V$ `(Tk, Dv)`. Queries and keys must be equally wide, to be
# compared. Keys and values must be equally many, since they come in pairs. The formula has four steps:

# %% tags=["figure"]
diagrams.chain(
    "Scaled dot-product attention",
    ["queries", "1. score against\neach key", "2. scale", "3. softmax\nover the keys", "4. average\nthe values"],
    shapes={0: "(Tq, Dk)", 1: "(Tq, Tk)", 2: "(Tq, Tk)", 3: "(Tq, Tk)", 4: "(Tq, Dv)"},
    lit=[1, 2, 3, 4],
)

# %% [markdown]
# **By hand.** Let the four features of a key mean *noun, verb, plural, singular*. The word "it" asks for a
# singular noun, with the query `[2, 0, 0, 2]`. Follow the four steps; you have met this softmax before.
#
# | Word | Key | Value |
# |---|---|---|
# | robot | `[1, 0, 0, 1]` | `[10, 0]` |
# | passed | `[0, 1, 0, 0]` | `[0, 0]` |
# | twins | `[1, 0, 1, 0]` | `[0, 10]` |

# %%
it = np.array([2, 0, 0, 2])
dots = np.array([np.dot(it, key) for key in ([1, 0, 0, 1], [0, 1, 0, 0], [1, 0, 1, 0])])
scaled = dots / math.sqrt(len(it))
shares = torch.tensor(scaled).softmax(dim=0).numpy()
mixed = shares[0] * np.array([10, 0]) + shares[1] * np.array([0, 0]) + shares[2] * np.array([0, 10])
for step, result in {"1. score": dots, "2. scale": scaled, "3. softmax": shares, "4. average": mixed}.items():
    print(f"{step:<11}", result.round(3))

# %% [markdown] tags=["afterwards"]
# The output for "it" is now mostly the robot's value. In another sentence it would be something else: this is a
# vector that depends on its context.

# %% [markdown]
# Nobody writes keys by hand. They are **projections** of the token vectors: products with learned matrices. For
# a sentence $X$ of shape `(T, D)`,
#
# $$Q = X W_Q \qquad K = X W_K \qquad V = X W_V$$
#
# When all three come from one sentence, as here, it is **self-attention**, and $T_q = T_k$. In
# **cross-attention** the queries come from one sequence and the keys and values from another, as when a
# translation looks at its source. The four steps are the same, so one function serves both.
#
# ## 5. Why divide by $\sqrt{D_k}$?
#
# Softmax cares about differences, and multiplying the scores multiplies their differences. Each row below is the
# softmax of the same five scores, times a factor.

# %% tags=["experiment"]
five_scores = torch.tensor([1.0, 0.5, 0.0, -0.5, -1.0])
score_names = [f"{score:g}" for score in five_scores]
if ready(softmax):
    factors = [0, 1, 4, 16]
    sharpened = torch.stack([softmax(factor * five_scores) for factor in factors])
    plots.heatmaps(
        {"Larger scores, sharper weights": sharpened},
        xlabel="score",
        ylabel="factor",
        scale="weight",
        columns=score_names,
        rows=[f"× {factor}" for factor in factors],
        numbers=True,
    )
    expect(sharpened[-1, 0] > 0.99, "at a factor of 16, one score takes all the weight")

# %% [markdown]
# At a factor of 16 the softmax is **saturated**: one weight is almost 1. A small change to any score now changes
# almost nothing, so the gradient is almost 0, and the scores stop learning.
#
# Move the slider. At what factor does the winner pass 0.9?

# %% tags=["experiment"]
if ready(softmax):

    @interact(factor=(0.0, 16.0, 0.5))
    def show_weights(factor: float = 1.0) -> None:
        heights = dict(zip(score_names, softmax(factor * five_scores), strict=True))
        plots.bars(heights, f"Softmax of the scores times {factor:g}", "score", "weight", "{:.3f}")


# %% [markdown]
# Wide vectors supply such a factor by accident. The **variance** of a random number is its mean squared distance
# from its mean; its root, the **standard deviation**, is the typical distance. Suppose that the features of $q$
# and $k$ are independent, with mean 0 and variance 1. Then $q \cdot k$ is a sum of $D_k$ products, each of
# variance 1. Variances of independent terms add up, so the sum has variance $D_k$.
#
# We test that at four widths. In each of 1,000 trials, a random query meets ten random keys.

# %% tags=["experiment"]
seed()
widths, products = [4, 16, 64, 512], {}
for width in widths:
    queries, keys = torch.randn(1000, 1, width), torch.randn(1000, 10, width)
    products[width] = (queries * keys).sum(-1).to(device)  # (1000, 10)
    print(f"Dk = {width:>3}: the variance of q·k is {products[width].var():5.1f}")
    expect(abs(products[width].var() / width - 1) < 0.2, "the variance is about Dk")

# %% [markdown]
# Now we put each trial's ten scores through the softmax, unscaled and scaled. We note the largest weight, and the
# length of its gradient, which says how much it responds to the scores.
#
# **Predict.** At a width of 512 and without scaling, how large is the largest weight?

# %% tags=["experiment"]
if ready(softmax):
    largest, slope = {"unscaled": [], "scaled": []}, {"unscaled": [], "scaled": []}
    for width in widths:
        for name, divisor in [("unscaled", 1), ("scaled", width**0.5)]:
            logits = (products[width] / divisor).requires_grad_()
            top = softmax(logits).amax(dim=-1)
            top.sum().backward()
            largest[name].append(top.median().item())
            slope[name].append(logits.grad.norm(dim=-1).median().item())
    plots.panels(
        plots.Panel(largest, "The largest of ten weights", "Dk", "weight (median)", x=widths, log_x=True),
        plots.Panel(
            slope, "How much it responds to the scores", "Dk", "gradient (median)", x=widths, log_x=True, log_y=True
        ),
    )
    expect(largest["unscaled"][-1] > 0.99 and slope["unscaled"][-1] < slope["scaled"][-1] / 100, "wide keys saturate")
    expect(all(0.2 < weight < 0.4 for weight in largest["scaled"]), "scaled weights stay soft at every width")

# %% [markdown] tags=["afterwards"]
# Unscaled, a wide model typically starts with nearly all its weight on one key, picked by chance, and with a
# gradient over a hundred times smaller. Dividing by the standard deviation, $\sqrt{D_k}$, brings the variance back to
# 1 at every width. The model can still learn sharp weights, but it does not start with them.

# %% [markdown]
# ## 6. Keys that must not be seen
#
# Sometimes a query must ignore certain keys. A **mask** says which. It is a boolean tensor with an entry for each
# query and key, and in this course **`True` means "may attend"**.
#
# A blocked key must get weight 0, while the other weights still sum to 1. So we set its score to $-\infty$ before
# the softmax, because $e^{-\infty} = 0$. Papers write this as a matrix $M$ that is added to the scores, and holds 0
# where attention is allowed and $-\infty$ where it is not:
#
# $$\mathrm{softmax}\!\left(\frac{Q K^\top}{\sqrt{D_k}} + M\right) V$$
#
# **By hand.** The scores are `[2, 1, 0]` and the mask is `[False, True, True]`. What are the weights?
#
# <details><summary>Answer</summary>
#
# The scores become `[-inf, 1, 0]`, their exponentials `[0, 2.72, 1]`, and the weights `[0, 0.731, 0.269]`.
#
# </details>
#
# ### Exercise: `scaled_dot_product_attention`
#
# `q` has shape `(..., Tq, Dk)`, `k` `(..., Tk, Dk)` and `v` `(..., Tk, Dv)`. The dots stand for any number of
# leading axes, or none. `mask` is `None`, or a boolean tensor that already broadcasts to `(..., Tq, Tk)` and leaves
# each query at least one key. Return the pair `output, weights`, of shapes `(..., Tq, Dv)` and `(..., Tq, Tk)`.
# Change no input, and do not use `F.scaled_dot_product_attention`. From here on, you may use any softmax.
#
# <details><summary>Hint 1</summary>
#
# Follow the four steps in the diagram of section 4. Between which two does the mask act? Along which axis must the
# weights sum to 1?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `@` multiplies the last two axes and treats the others as a batch. `k.T` reverses *all* the axes. How do you swap
# only the last two, when you do not know how many there are?
#
# </details>
# <details><summary>Hint 3</summary>
#
# `t.masked_fill(where, value)` returns a copy of `t` with `value` wherever `where` is `True`. Is that where our mask
# is `True`? `~` flips a boolean tensor, and `float("-inf")` is $-\infty$.
#
# </details>


# %%
def scaled_dot_product_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the output (..., Tq, Dv) and the weights (..., Tq, Tk). In the mask, True means "may attend"."""
    ### BEGIN SOLUTION
    scores = q @ k.transpose(-2, -1) / math.sqrt(k.shape[-1])  # (..., Tq, Tk)
    if mask is not None:
        scores = scores.masked_fill(~mask, float("-inf"))
    weights = softmax(scores, dim=-1)
    return weights @ v, weights
    ### END SOLUTION


# %%
check(scaled_dot_product_attention)

# %% [markdown] why="scaled_dot_product_attention"
# `transpose(-2, -1)` counts from the right, so any leading axes pass through as a batch. The scale uses the width of
# the keys, since that is how many terms a score has; the values may have another. `masked_fill` writes where its
# argument is `True`, so our mask is flipped first. It acts *before* the softmax: a blocked key then adds nothing to the
# denominator, and the weights of the others still sum to 1.

# %% [markdown]
# ## 7. Can a pronoun find its noun?
#
# In section 4 we chose the query and the keys. Can a model find them for itself? Our sentences look like *the
# robot passed the twins and it stopped*, with two nouns out of twelve, and a pronoun that fits only one. The
# model is not told which words are nouns, or which are plural.
#
# It learns an embedding, $W_Q$ and $W_K$. To keep its output readable, each word's value is its one-hot vector.
# The pronoun's output is then a probability for each word of the vocabulary, and the loss is minus the logarithm
# of the right noun's probability.


# %%
class NounFinder(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.embed = TokenEmbedding(len(pronouns.WORDS), width)
        self.to_query = nn.Linear(width, width)
        self.to_key = nn.Linear(width, width)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        x = self.embed(ids)  # (B, T, D)
        return scaled_dot_product_attention(self.to_query(x), self.to_key(x), one_hot(ids, len(pronouns.WORDS)))


# %% [markdown]
# `training.train` repeats the optimizer step from lesson 00. **Predict.** Where does the pronoun look before
# training? And afterwards, if we change nothing but the pronoun?

# %% tags=["experiment"]
if ready(scaled_dot_product_attention, TokenEmbedding, one_hot):
    seed()
    finder = training.initialise(NounFinder()).to(device)
    examples = [f"the robot passed the twins and {pronoun} stopped" for pronoun in ("it", "they")]
    example_ids = torch.stack([pronouns.encode(example) for example in examples]).to(device)

    def noun_loss() -> Tensor:
        ids, noun = pronouns.batch(32, device)
        output, _ = finder(ids)
        return F.nll_loss(torch.log(output[:, pronouns.POSITION] + 1e-9), noun)  # the mean of -log p(noun)

    before = finder(example_ids)[1][:, pronouns.POSITION]  # (2, T): the pronoun's row of weights
    training.train(finder, noun_loss, steps=150, lr=0.01, label="finding nouns")
    after = finder(example_ids)[1][:, pronouns.POSITION]

    key_names = examples[0].replace(" it ", " it/they ").split()
    maps = {"Before training": before, "After training": after}
    plots.heatmaps(maps, "key", "query", "weight", columns=key_names, rows=["it", "they"], numbers=True)
    expect(before.max() < 0.2, "the untrained pronoun looks everywhere about equally")
    expect(after[0, 1] > 0.9 and after[1, 4] > 0.9, '"it" finds the robot, and "they" the twins')

# %% [markdown] tags=["afterwards"]
# At first each of the eight words gets about an eighth. After training, "it" finds the robot and "they" the twins.
# Notice what was learned: the matrices, and not the attention weights. Those are computed afresh for each sentence.

# %% [markdown]
# ## 8. Two masks
#
# **The causal mask hides the future.** A language model learns to predict the next token, at all positions of a
# sentence at once. If position 2 could attend to position 3, it would copy the answer. So query $i$ may see key
# $j$ only if $j \le i$.
#
# **By hand.** Write down the mask for three tokens, with a row for each query. How many entries are `True`?
#
# <details><summary>Answer</summary>
#
# Six. The rows are `[True, False, False]`, `[True, True, False]` and `[True, True, True]`.
#
# </details>
#
# ### Exercise: `causal_mask`
#
# Return a tensor of dtype `torch.bool` and shape `(length, length)`, on `device`, in which each position sees
# itself and the past. Do not use `generate_square_subsequent_mask`.
#
# <details><summary>Hint 1</summary>
#
# In your mask for three tokens, what shape do the `True` entries make? Is the diagonal part of it?
#
# </details>
# <details><summary>Hint 2</summary>
#
# You could compare a column of query numbers with a row of key numbers. Or look up `torch.tril` and `torch.triu`.
# Functions that make a tensor take `device=`, and accept `None` for it.
#
# </details>


# %%
def causal_mask(length: int, device: torch.device | None = None) -> Tensor:
    """Return a boolean (length, length) mask in which each position sees itself and the past."""
    ### BEGIN SOLUTION
    return torch.ones(length, length, dtype=torch.bool, device=device).tril()
    ### END SOLUTION


# %%
check(causal_mask)

# %% [markdown] why="causal_mask"
# Rows are queries and columns are keys, so $j \le i$ is the lower triangle, which `tril` keeps. The diagonal belongs to
# it: without that, the first token would have no key at all, and its weights would be `nan`. The ones are made as
# `bool` and on `device` from the start, and `tril` changes neither.

# %% [markdown]
# **The padding mask hides filler.** The rows of a tensor are equally long, and sentences are not. So short ones
# are filled up with a special **padding** token, whose id is `pad_id`. It means nothing, and no query should read it.
#
# This mask differs from sentence to sentence, but is the same for every query. In lesson 04 the scores will have
# shape `(B, H, Tq, Tk)`, with `H` attentions side by side, called **heads**. We give the mask the shape
# `(B, 1, 1, T)`, so that it broadcasts over heads and queries.
#
# ### Exercise: `padding_mask`
#
# `ids` has shape `(B, T)`. Return a boolean tensor of shape `(B, 1, 1, T)` that is `False` exactly where the id is
# `pad_id`. Any number can be the pad id, and padding can stand anywhere in a row.
#
# <details><summary>Hint 1</summary>
#
# The scores have the axes `(B, H, Tq, Tk)`. Which two of them do the axes of `ids` stand for?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Comparing a tensor with a number gives a boolean tensor of the same shape. `unsqueeze` can add the axes that are then
# missing.
#
# </details>


# %%
def padding_mask(ids: Tensor, pad_id: int) -> Tensor:
    """Turn ids (B, T) into a boolean mask (B, 1, 1, T) that is True for the real tokens."""
    ### BEGIN SOLUTION
    return (ids != pad_id)[:, None, None, :]
    ### END SOLUTION


# %%
check(padding_mask)

# %% [markdown] why="padding_mask"
# `True` means "may attend", so the test is for ids that are *not* `pad_id`, which need not be 0. Each `None` in the
# index inserts an axis of length 1, as `unsqueeze` does: one for the heads, and one for the queries. `T` stays last,
# where the keys are. On the queries' axis it would block whole rows, and every real token would still read the padding.

# %% [markdown]
# To obey both masks, a key must be allowed by both: join them with `&`. Below, all scores are equal, so each query
# shares its weight evenly among the keys that it may see.
#
# **Predict.** Under both masks, which weights does the query "dogs" give? And the last `<pad>`?

# %% tags=["experiment"]
if ready(scaled_dot_product_attention, causal_mask, padding_mask):
    padded = ["dogs", "chase", "cats", "<pad>", "<pad>"]
    causal = causal_mask(5, device)  # (5, 5)
    padding = padding_mask(torch.tensor([[4, 7, 2, 0, 0]], device=device), pad_id=0)  # (1, 1, 1, 5)
    blank = torch.zeros(1, 1, 5, 8, device=device)  # (B, H, T, Dk)

    maps = {}
    for name, mask in {"Causal": causal, "Padding": padding, "Both": causal & padding}.items():
        maps[name] = scaled_dot_product_attention(blank, blank, blank, mask)[1][0, 0]
    plots.heatmaps(maps, "key", "query", "weight", columns=padded, rows=padded, numbers=True)
    expect(maps["Both"][0, 0] > 0.999 and maps["Both"][:, 3:].max() < 1e-6, "nobody reads the future or the padding")

# %% [markdown] tags=["afterwards"]
# "dogs" may see only itself, and gives itself a weight of 1. The last `<pad>` gives a third to each real word.
#
# The mask blocks padding as a *key*. As a *query*, a `<pad>` still gets an output, which we shall ignore.

# %% [markdown]
# **A row with nothing left.** Put the padding at the *start*, and the first query may see only itself, which is
# padding. Every key is blocked. Some code writes a large negative number in place of $-\infty$. Does that help?

# %%
for fill in (-math.inf, -1e9):
    print(f"every score {fill:g}:", torch.softmax(torch.full((4,), fill), dim=-1))

# %% [markdown] tags=["afterwards"]
# With $-\infty$ we get 0/0. With $-10^9$ the scores are merely equal, so the query reads *all* the blocked keys, the
# future included, and nothing warns you. No weights can be all 0 and also sum to 1. Leave every query a key.

# %% [markdown]
# **Other code, other meanings.** `F.scaled_dot_product_attention` reads a boolean mask as we do. In
# `nn.MultiheadAttention`, `True` means *blocked*. Look it up each time.
#
# ## Experiment: shuffle the words
#
# "dog bites man" is no news, and "man bites dog" is. We give each word a random vector, and run self-attention on
# both orders, with no mask.
#
# **Predict.** Are the two outputs (a) identical, (b) the same rows in another order, or (c) different vectors?

# %% tags=["experiment"]
if ready(scaled_dot_product_attention):
    seed()
    w_q, w_k, w_v = torch.randn(3, 8, 8, device=device) / math.sqrt(8)

    def self_attention(x: Tensor) -> Tensor:
        return scaled_dot_product_attention(x @ w_q, x @ w_k, x @ w_v)[0]

    sentence, order = torch.randn(3, 8, device=device), [2, 1, 0]  # the rows are dog, bites, man
    plain, shuffled = self_attention(sentence), self_attention(sentence[order])
    outputs = {"dog bites man": plain, "man bites dog": shuffled}
    plots.heatmaps(outputs, "feature", "position", "output", numbers=True)

    print(f"position by position, the largest difference is {(plain - shuffled).abs().max():.4f}")
    print(f"word by word, it is {(plain[order] - shuffled).abs().max():.4f}")
    expect(not torch.allclose(plain, shuffled, atol=1e-3), "the outputs are not identical")
    expect(torch.allclose(plain[order], shuffled, atol=1e-4), "they are the same rows in the new order")

# %% [markdown] tags=["afterwards"]
# It is (b). A score depends on two vectors, and not on where they stand. A weighted sum does not depend on the
# order of its terms. So "dog" gets exactly the same output whether it bites or is bitten.
#
# A reordering is called a **permutation**, and unmasked self-attention is permutation **equivariant**: reorder the
# input, and the output is reordered in the same way. That differs from **invariant**, answer (a), where the output
# would not change at all. Either way, the vectors hold no trace of word order.

# %% [markdown]
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | `nan` for large scores | The softmax does not shift them, or uses one shift for all rows. |
# | The columns of the weights sum to 1, and the rows do not | The softmax runs over the queries. |
# | Weights are nearly all 0 or 1 before any training | The division by $\sqrt{D_k}$ is missing. |
# | Only the blocked keys get weight | The mask is read the wrong way round. |
# | Blocked keys get some weight | Their scores are set to 0, or to `-1e-9` in place of `-1e9`. |
# | One row of `nan` | The mask blocks every key of that query. |
# | The output has an axis too many | A `(B, 1, 1, T)` mask met scores that have no head axis. |
#
# ## Summary
#
# - Attention gives each query a weighted average of the values: score, scale, softmax, average.
# - Any token reaches any other in one step, and all work at once. The price is $T^2$ scores.
# - Dividing by $\sqrt{D_k}$ keeps the softmax from saturating in a wide model.
# - A mask sets scores to $-\infty$ before the softmax. Ours are `True` where attention is allowed.
# - Without a mask, self-attention treats a sentence as a bag of words.
#
# ## Written question
#
# Two friends want a causal mask without $-\infty$. Ada sets the scores of future keys to 0 before the softmax. Ben
# takes the softmax of all the scores, then sets the weights of future keys to 0, and does nothing more. For each,
# can a later token still affect an earlier token's output? Explain by which route, in three to five sentences.

# %% [markdown] written="masking_without_infinity" points=2
# **Model answer.** The future leaks for both. A score of 0 becomes $e^0 = 1$ in the softmax, so Ada's future keys
# keep a positive weight, and their values are averaged into the output. Ben's future values are left out, but the
# future scores were already in the softmax's denominator. The weights that remain sum to less than 1, by an amount
# that depends on the future keys, so the size of the output tells something about them. A score of $-\infty$ removes
# a key from both the average and the denominator.
#
# **Rubric.**
#
# - 1 point: for Ada, a score of 0 gives a positive weight, so future values enter the output.
# - 1 point: for Ben, future keys stay in the softmax's denominator, so they change the remaining weights.
#   - 0.5 points: it says that Ben's weights no longer sum to 1, but does not explain whether a later token can affect
#     the output.

# %% [markdown]
# ## Next
#
# An RNN knew the order of the words for free, because it read them in order. We threw that away with the loop.
# **How can attention tell "dog bites man" from "man bites dog"?** Lesson 03 writes each token's position into its vector.
#
# ## Papers
#
# - Sutskever, Vinyals and Le (2014), [Sequence to Sequence Learning with Neural Networks](https://arxiv.org/abs/1409.3215).
# - Bahdanau, Cho and Bengio (2014), [Neural Machine Translation by Jointly Learning to Align and Translate](https://arxiv.org/abs/1409.0473).
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), sections 3.2.1 and 4.
