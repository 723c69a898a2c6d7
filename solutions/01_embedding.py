# %% [markdown]
# # 01 · Tokens and embeddings
#
# A model computes with numbers, and a sentence is not made of numbers. **How does text become a tensor, in a way
# that lets a model learn what words mean?**
#
# In this lesson you will
#
# - cut text into tokens and number them;
# - see why the obvious vectors for those numbers are poor ones;
# - build the embedding table, the first layer of every Transformer;
# - train one, and see which words end up close together.
#
# It takes about 55 minutes.

# %%
import math
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.lessons import diagrams, plots, training, word_vectors

device = get_device()

# %% tags=["figure"]
diagrams.model_map("ids", "embedding")

# %% [markdown]
# ## 1. Tokens are not words
#
# First we cut the text into pieces, the **tokens**. The list of all the tokens that a model knows is its
# **vocabulary**, of size $V$. A token's place in that list is its **id**. The program that turns text into ids and
# back is the **tokenizer**. How large should the pieces be?
#
# | Tokens | "singing birds" becomes | Good | Bad |
# |---|---|---|---|
# | Words | `singing`, `birds` | Short sequences | No list holds every name and typo. `bird` and `birds` share nothing. |
# | Characters | `s`, `i`, `n`, `g`, ... | A small vocabulary | Long sequences, and one letter says little. |
# | Pieces of words | `sing`, `ing`, `bird`, `s` | Both of the above, in part | The pieces must be chosen. |
#
# Most large models use pieces, chosen by **byte-pair encoding** (BPE). Start with single characters. Find the pair of
# neighbouring tokens that is most frequent in your text, and **merge** it into one new token. Repeat until the
# vocabulary is as large as you want.
#
# **By hand.** A text holds `sing` 5 times, `ring` 3 times, `sink` twice and `pin` once. The pair `s i` occurs
# 5 + 2 = 7 times. Find the first three merges, counting afresh after each. Then run the cell.


# %%
def merged(pieces: list[str], pair: tuple[str, str]) -> list[str]:
    result: list[str] = []
    for piece in pieces:
        if result and (result[-1], piece) == pair:
            result[-1] += piece
        else:
            result.append(piece)
    return result


corpus = [list(word) for word in 5 * ["sing"] + 3 * ["ring"] + 2 * ["sink"] + ["pin"]]
new_words = [list("singing"), list("king")]
for _ in range(3):
    pair, count = Counter(pair for word in corpus for pair in pairwise(word)).most_common(1)[0]
    corpus = [merged(word, pair) for word in corpus]
    new_words = [merged(word, pair) for word in new_words]
    print(f"merge {pair}, seen {count} times. New words: {new_words}")

# %% [markdown] tags=["afterwards"]
# The frequent word `sing` is now one token. `singing` and `king` were never in the text, and the same merges still
# cut them into known pieces. GPT-2 starts from the 256 possible bytes, so that it can spell any text, and makes
# 50,000 merges.

# %% [markdown]
# The Transformer itself only ever sees ids, and works the same way for any kind of token. Our small models will
# mostly use characters.
#
# ### Exercise: `CharTokenizer`
#
# Write a plain Python class. The constructor gets a text. Its distinct characters, in Python's sorted order, get the
# ids 0, 1, 2 and so on. Every character counts: spaces, line breaks, capitals and other scripts too.
#
# - `vocab_size` is an attribute: the number of distinct characters.
# - `encode(text)` returns a list of `int`, one for each character. It is only given characters that it knows.
# - `decode(ids)` turns such a list into a string.
#
# For `CharTokenizer("banana")`, `vocab_size` is 3, `encode("nab")` is `[2, 0, 1]`, and `decode([1, 0])` is `"ba"`.
#
# <details><summary>Hint 1</summary>
#
# Which built-in type drops repeats? It keeps no order, so its order can differ each time Python starts. A saved
# model would then read other characters than those it was trained on.
#
# </details>
# <details><summary>Hint 2</summary>
#
# You need to look up in two directions: from a character to its id, and back. Prepare both in the constructor.
#
# </details>


# %%
class CharTokenizer:
    """Turn text into ids and back, with one id for each distinct character of `text`."""

    def __init__(self, text: str) -> None:
        ### BEGIN SOLUTION
        self.characters = sorted(set(text))
        self.id_of = {character: i for i, character in enumerate(self.characters)}
        self.vocab_size = len(self.characters)
        ### END SOLUTION

    def encode(self, text: str) -> list[int]:
        ### BEGIN SOLUTION
        return [self.id_of[character] for character in text]
        ### END SOLUTION

    def decode(self, ids: list[int]) -> str:
        ### BEGIN SOLUTION
        return "".join(self.characters[i] for i in ids)
        ### END SOLUTION


# %%
check(CharTokenizer)

# %% [markdown] why="CharTokenizer"
# `set` drops the repeats, and `sorted` fixes the order. A set's own order can change each time Python starts, and a
# saved model would then read the wrong characters. The sorted list already leads from an id to its character. The
# dictionary leads back in one step, where `list.index` would search the vocabulary again for every character.

# %%
if ready(CharTokenizer):
    tokenizer = CharTokenizer("the cat sleeps. 猫が寝る。")
    print("vocabulary size:", tokenizer.vocab_size)
    for phrase in ("the cat", "猫が寝る"):
        encoded = tokenizer.encode(phrase)
        print(phrase, "→", encoded, "→", tokenizer.decode(encoded))
        expect(tokenizer.decode(encoded) == phrase, "decoding undoes encoding")

# %% [markdown]
# ## 2. An id is a name, not an amount
#
# Suppose that `run`, `sleep`, `dog` and `cat` have the ids 0, 1, 2 and 3. If we fed these numbers to a layer, it
# would take `cat` for three times `sleep`, and `dog` for the average of the two. That is nonsense.
#
# The simplest cure gives each token a direction of its own. The **one-hot vector** of id $i$ has $V$ entries: a 1 at
# place $i$, and 0 everywhere else. So `dog` is `[0, 0, 1, 0]`.
#
# **By hand.** Write the ids `[3, 0]` as a matrix with one one-hot vector in each row.
#
# <details><summary>Answer</summary>
#
# `[[0, 0, 0, 1], [1, 0, 0, 0]]`. Ids of shape `(2,)` have become a tensor of shape `(2, 4)`.
#
# </details>

# %% [markdown]
# ### Exercise: `one_hot`
#
# `ids` is a tensor of integers from 0 to `vocab_size - 1`, with any number of axes. Return their one-hot vectors
# along a new last axis: shape `(..., vocab_size)`, dtype `float32`, on the device of `ids`. Do not use `F.one_hot`.
#
# <details><summary>Hint 1</summary>
#
# Entry `j` of a one-hot vector answers a question about the id, with yes or no. Which question?
#
# </details>
# <details><summary>Hint 2</summary>
#
# In `LearnedPolynomial`, broadcasting let each entry of `x` meet every power. Comparisons broadcast too. They give
# `bool`, which `.float()` converts. A function that makes a tensor takes `device=`.
#
# </details>


# %%
def one_hot(ids: Tensor, vocab_size: int) -> Tensor:
    """Turn integer ids (...) into float32 one-hot vectors (..., vocab_size)."""
    ### BEGIN SOLUTION
    every_id = torch.arange(vocab_size, device=ids.device)  # (V,)
    return (ids.unsqueeze(-1) == every_id).float()  # (..., 1) against (V,)
    ### END SOLUTION


# %%
check(one_hot)

# %% [markdown] why="one_hot"
# Entry `j` of a one-hot vector says whether the id equals `j`, so one comparison with all the ids makes the whole
# vector. `unsqueeze(-1)` adds the axis along which each id meets all `V` of them, however many axes `ids` has. The row
# of ids is made on the device of `ids`, since tensors that meet must share one. `.float()` turns `bool` into 0 and 1.

# %% [markdown]
# ## 3. How alike are two vectors?
#
# What a model learns about dogs should help it with cats. For that, their vectors must be alike, and we need a way to
# measure it. The **dot product** $a \cdot b = \sum_i a_i b_i$ is large when two vectors point the same way, but it
# also grows with their lengths. Dividing by the lengths leaves the cosine of the angle between them, the **cosine
# similarity**:
#
# $$\cos(a, b) = \frac{a \cdot b}{\lVert a \rVert \, \lVert b \rVert} \qquad \lVert a \rVert = \sqrt{\sum_i a_i^2}$$
#
# Here $a$ and $b$ have $D$ entries each, and the length $\lVert a \rVert$ is also called the **norm**. The cosine is
# 1 for the same direction, 0 at a right angle, and −1 for opposite directions.
#
# **By hand.** What is the cosine of `[3, 4]` with `[6, 8]`, with `[4, -3]`, and with `[-1, 0]`?
#
# <details><summary>Answer</summary>
#
# 50 / (5 × 10) = 1, then 0 / (5 × 5) = 0, then −3 / (5 × 1) = −0.6.
#
# </details>

# %% [markdown]
# ### Exercise: `cosine_similarity`
#
# `a` has shape `(N, D)` and `b` has shape `(M, D)`. Return a tensor of shape `(N, M)` whose entry `[i, j]` is the
# cosine of row `i` of `a` with row `j` of `b`. No row is all zeros. Stay in PyTorch, so that gradients pass. Do not
# use `F.cosine_similarity` or `nn.CosineSimilarity`.
#
# <details><summary>Hint 1</summary>
#
# Each entry of a matrix product is the dot product of a row with a column. Which product gives all `N × M` at once?
#
# </details>
# <details><summary>Hint 2</summary>
#
# `norm` is a reduction, like `sum`, with `dim=` and `keepdim=`. You can divide by the lengths before the product or
# after it. If after, which axis of the result belongs to `a`, and which to `b`?
#
# </details>


# %%
def cosine_similarity(a: Tensor, b: Tensor) -> Tensor:
    """Return the cosine (N, M) between each row of a (N, D) and each row of b (M, D)."""
    ### BEGIN SOLUTION
    unit_a = a / a.norm(dim=-1, keepdim=True)
    unit_b = b / b.norm(dim=-1, keepdim=True)
    return unit_a @ unit_b.T
    ### END SOLUTION


# %%
check(cosine_similarity)

# %% [markdown] why="cosine_similarity"
# The cosine is the dot product of two vectors of length 1. So each row is first divided by its own length, which
# `keepdim=True` keeps beside that row. One matrix product, `(N, D)` by `(D, M)`, then gives every pair. Dividing after
# the product works too, but the lengths of `a` must then run down the rows and those of `b` across the columns, and it
# is easy to swap them.

# %% [markdown]
# Here is another set of vectors for our four words, which we made up. Such a vector is called an **embedding**, and
# the matrix $E$ of shape `(V, D)`, with one row for each token, is the **embedding table**.

# %%
words = ["run", "sleep", "dog", "cat"]
E = torch.tensor(
    [
        [-0.6, 0.9, 0.1, 0.5],  # run
        [-0.5, 0.8, 0.0, 0.4],  # sleep
        [0.7, 0.3, -0.4, 0.2],  # dog
        [0.8, 0.2, -0.5, 0.1],  # cat
    ]
)

# %% [markdown]
# **Predict.** Is `dog` more like `cat` than like `run`, as a one-hot vector? And as a row of $E$?

# %% tags=["experiment"]
if ready(one_hot, cosine_similarity):
    hot = one_hot(torch.arange(4), 4)
    alike = {"One-hot vectors": cosine_similarity(hot, hot), "Rows of E": cosine_similarity(E, E)}
    plots.heatmaps(alike, "word", "word", "cosine similarity", columns=words, rows=words, numbers=True)
    expect(torch.allclose(alike["One-hot vectors"], torch.eye(4)), "one-hot vectors are all at right angles")
    expect(alike["Rows of E"][2, 3] > 0.9 > 0 > alike["Rows of E"][2, 0], "in E, dog is like cat and unlike run")

# %% [markdown] tags=["afterwards"]
# In $E$ the two animals point almost the same way, and so do the two verbs (their cosine is rounded up to 1).
#
# One-hot vectors carry no similarity: every word is equally far from every other.

# %% [markdown]
# The two kinds also differ in size. GPT-2 has 50,257 tokens, so a one-hot vector would be 50,256 zeros and a single 1.
# Its smallest version uses embeddings with $D = 768$. That width, called `d_model` in code, stays the same all the way
# up the model.
#
# ## 4. A lookup is a matrix product
#
# How do we get from a one-hot vector to an embedding? Multiply by the table:
#
# $$\underbrace{\mathrm{onehot}(i)}_{(V,)} \; \underbrace{E}_{(V,\,D)} = 0 \cdot E_0 + \dots + 1 \cdot E_i + \dots +
# 0 \cdot E_{V-1} = \underbrace{E_i}_{(D,)}$$
#
# where $E_i$ is row $i$. The product only picks out a row, so we can skip it and **look the row up**. That is all
# that PyTorch's `nn.Embedding` does. It is a linear layer without a bias, on one-hot input, that never carries out
# the multiplication.
#
# **By hand.** Multiply your one-hot matrix for the ids `[3, 0]` by $E$. Then run the cell.

# %%
if ready(one_hot):
    ids = torch.tensor([3, 0])
    by_product = one_hot(ids, 4) @ E
    print(by_product)
    expect(torch.allclose(by_product, nn.Embedding.from_pretrained(E)(ids)), "nn.Embedding gives the same rows")

# %% [markdown]
# Nobody writes a real table by hand. It is a parameter: it starts random, and is trained with the rest of the model.
#
# The original Transformer adds one detail. It multiplies the rows that it looks up by $\sqrt{D}$. Your module gets a
# switch for that, and section 6 shows what it is for.
#
# ### Exercise: `TokenEmbedding`
#
# Give the module one parameter, `weight`, of shape `(vocab_size, d_model)`. `forward` takes integer `ids` with any
# number of axes, and returns their rows: shape `(..., d_model)`, in the dtype of `weight`. If `scale` is true, multiply
# the result by $\sqrt{D}$, where $D$ is `d_model`, and leave the table itself as it is.
# Do not use `nn.Embedding` or `F.embedding`.
#
# The starting values are up to you. Random ones with a standard deviation of $1/\sqrt{D}$ are a good choice. The
# **standard deviation** is the numbers' typical distance from their mean. `torch.randn` gives 1, and multiplying its
# result by $s$ makes it $s$.
#
# <details><summary>Hint 1</summary>
#
# Which rows of the table should come out for the ids `[3, 0]`? For ids of shape `(2, 5)`, how many rows come out, and
# how are they arranged?
#
# </details>
# <details><summary>Hint 2</summary>
#
# An index need not be a single number. Try `torch.tensor([10, 20, 30])[torch.tensor([[2, 2], [0, 1]])]` in a new
# cell. Whose shape does the result have? What if each of the three entries were a row?
#
# </details>
# <details><summary>Hint 3</summary>
#
# `forward` cannot see the constructor's arguments. What must you store for it? For the root of a Python number, use
# `math.sqrt`.
#
# </details>


# %%
class TokenEmbedding(nn.Module):
    """A learned table with one row for each token."""

    def __init__(self, vocab_size: int, d_model: int, scale: bool = False) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.weight = nn.Parameter(torch.randn(vocab_size, d_model) / math.sqrt(d_model))
        self.factor = math.sqrt(d_model) if scale else 1.0
        ### END SOLUTION

    def forward(self, ids: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        return self.weight[ids] * self.factor  # (...) to (..., D)
        ### END SOLUTION


# %%
check(TokenEmbedding)

# %% [markdown] why="TokenEmbedding"
# Indexing with a tensor puts a whole row in the place of each id, so `(...)` becomes `(..., D)` with no loop and no
# one-hot vector, and the gradient flows back to those rows. `nn.Parameter` lets the optimizer find the table. The
# factor is stored by the constructor and multiplies the rows that were looked up. Scaling the table itself in `forward`
# would make it grow with every call.

# %% [markdown]
# ## 5. Which rows learn?
#
# **Predict.** We look up `cat`, `run` and `cat` again, and add up all the numbers that come out. What is the gradient
# of that sum for each row of the table?

# %%
if ready(TokenEmbedding):
    embed = training.initialise(TokenEmbedding(4, 3))  # sets every parameter afresh
    embed(torch.tensor([3, 0, 3])).sum().backward()
    for word, row in zip(words, embed.weight.grad.tolist(), strict=True):
        print(row, word)
    expect(embed.weight.grad[:, 0].tolist() == [1, 0, 0, 2], "a row gets a gradient once for each lookup")

# %% [markdown] tags=["afterwards"]
# Only rows that were looked up get a gradient, and a row that was looked up twice gets the sum of both. So a token
# learns only from the text in which it occurs, and a rare token learns little.

# %% [markdown]
# ## Experiment: where does similarity come from?
#
# Nobody tells a model which words are alike. We give it only the task of a language model: predict the next token.
# Our text comes from a toy language with colours, animals, actions and places, and here a token is a whole word. For
# comparison, we keep a copy with the same words in a random order.

# %% tags=["experiment"]
seed()
vocabulary = word_vectors.WORDS
in_order = word_vectors.toy_text(sentences=400)
shuffled = random.sample(in_order, len(in_order))
print("in order:", *in_order[:16])
print("shuffled:", *shuffled[:16])

# %% [markdown]
# The model is your table with $D = 8$, followed by a linear layer, the **head**, which gives one logit for each
# possible next word. `nn.Sequential` runs modules one after the other. `training.train` is the loop from lesson 00,
# with the Adam optimizer.
#
# **Predict.** Will `dog` end up near `cat`, which it never stands next to, or near `runs`, which often follows it? And
# what happens on the shuffled text?


# %% tags=["experiment"]
def learn_table(text: list[str], label: str) -> tuple[Tensor, Tensor]:
    """Train a model to predict each word from the one before. Return its table before and after."""
    seed()
    ids = torch.tensor([vocabulary.index(word) for word in text], device=device)
    embed = TokenEmbedding(len(vocabulary), 8)
    model = training.initialise(nn.Sequential(embed, nn.Linear(8, len(vocabulary)))).to(device)
    start = embed.weight.detach().clone()
    training.train(model, lambda: F.cross_entropy(model(ids[:-1]), ids[1:]), steps=150, lr=0.02, label=label)
    return start, embed.weight.detach()


if ready(TokenEmbedding):
    untrained, trained = learn_table(in_order, "text in order")
    _, control = learn_table(shuffled, "shuffled text")
    tables = {"Before training": untrained, "Trained on the text": trained, "Trained on shuffled text": control}
    word_vectors.word_maps(tables)

# %% [markdown]
# ### From the picture to numbers
#
# Each mark is one word. The picture flattens eight axes into two, which can mislead. So we also measure the cosines
# in all eight.

# %% tags=["experiment"]
if ready(TokenEmbedding, cosine_similarity):
    means = {name: word_vectors.mean_similarities(cosine_similarity(table, table)) for name, table in tables.items()}
    for name, (within, between) in means.items():
        print(f"{name + ':':<26} mean cosine {within:5.2f} within a group, {between:5.2f} between groups")
    expect(np.subtract(*means["Trained on the text"]) > 0.6, "after training, words of one group point the same way")
    expect(
        all(abs(np.subtract(*means[name])) < 0.4 for name in ("Before training", "Trained on shuffled text")),
        "there are no groups before training, or on shuffled text",
    )

# %% [markdown]
# Those are means. Here is every pair, after training on the text in order. Find `dog` with `cat`, and `dog` with `runs`.

# %% tags=["experiment"]
if ready(TokenEmbedding, cosine_similarity):
    names = word_vectors.GROUPED_WORDS  # the first 16 words of the vocabulary
    cosines = cosine_similarity(trained[:16], trained[:16])
    plots.heatmaps({"Trained on the text": cosines}, "word", "word", "cosine similarity", columns=names, rows=names)
    expect(
        cosines[names.index("dog"), names.index("cat")] > cosines[names.index("dog"), names.index("runs")],
        "dog is nearer to cat than to runs",
    )
    expect(cosines[names.index("black"), names.index("white")] > 0.5, "black and white are close")

# %% [markdown] tags=["afterwards"]
# The four groups appear, though no label named them. The head sees nothing of a word but its row. `dog` and `cat` are
# followed by the same words, so they need the same logits, and the gradient pushes their rows the same way. In the
# shuffled text every word is followed by the same mixture. All rows grow somewhat alike, and nothing sets the groups
# apart.
#
# So "similar" means **used in the same way**. Our toy language makes that very clean, because the words of a group
# are fully interchangeable. In lesson 15 you will look for such neighbours in the table of the real GPT-2.

# %% [markdown]
# The vocabulary also holds `wolf`, which occurs in no sentence. How far did training move its row?

# %% tags=["experiment"]
if ready(TokenEmbedding):
    wolf = vocabulary.index("wolf")
    print(f"The row of 'wolf' moved by {(trained[wolf] - untrained[wolf]).norm():.2f}.")
    expect(torch.allclose(trained[wolf], untrained[wolf]), "the row of a word that never occurs does not move")

# %% [markdown]
# ## 6. Why multiply by $\sqrt{D}$?
#
# The factor belongs together with the table's starting values. Entries with a standard deviation of $1/\sqrt{D}$ give
# rows with a length of about 1. That is a good size when the same table also serves as the head, as it does in the
# paper and in GPT-2. Multiplying by $\sqrt{D}$ then brings each *entry* to a size of about 1, which suits the
# layers above.
#
# But `nn.Embedding` starts with a standard deviation of 1. What if we copy the factor and keep that default? Two
# things that lie ahead depend on the size of the entries:
#
# - Lesson 03 marks a token's position by *adding* sine waves to its vector. They must not be drowned.
# - Attention, in lesson 02, takes a softmax over dot products of token vectors, to share itself out among the tokens.
#   We imitate that with two random sentences of 16 tokens.
#
# We measure size as the **root mean square** (RMS): square the entries, take the mean, then the root.
#
# **Predict.** With $D = 512$ and a standard deviation of 1, is the size of the scaled entries nearer to 2, to 20, or
# to 500?

# %% tags=["experiment"]
if ready(TokenEmbedding):
    seed()
    width, sizes, shares = 512, {}, {}
    embed = TokenEmbedding(32, width, scale=True).to(device)
    for name, std in [("table, std 1/√D", width**-0.5), ("table, std 1", 1.0)]:
        nn.init.normal_(embed.weight, std=std)
        first, second = embed(torch.arange(32, device=device).view(2, 16))  # each (16, D)
        sizes[name] = first.square().mean().sqrt().item()
        shares[name] = (torch.inner(first, second) / width**0.5).softmax(dim=-1)  # inner: every pair's dot product
    sizes["a sine wave"] = torch.arange(1000.0).sin().square().mean().sqrt().item()

    plots.bars(sizes, "Size of the entries, with scale=True", "source", "RMS", "{:.2f}")
    expect((abs(np.array([*sizes.values()]) - [1, 22.6, 0.71]) < [0.1, 1, 0.01]).all(), "the sizes are 1, 22.6, 0.71")

# %% [markdown] tags=["afterwards"]
# With a standard deviation of 1, the entries have a size of about $\sqrt{512} \approx 22.6$, against 0.71 for a sine
# wave. The positions would be a whisper.

# %% [markdown]
# Now the softmax. Each row below shows how one token of the first sentence shares itself out among those of the second.

# %% tags=["experiment"]
if ready(TokenEmbedding):
    plots.heatmaps(shares, "token of sentence 2", "token of sentence 1", "share after softmax")
    expect(
        shares["table, std 1/√D"].amax(dim=-1).mean() < 0.5 and shares["table, std 1"].amax(dim=-1).mean() > 0.9,
        "with std 1, one token in each row takes nearly everything",
    )

# %% [markdown] tags=["afterwards"]
# With a standard deviation of 1, the softmax is **saturated**: before any training, each row already gives
# nearly everything to one random token. Lesson 02 shows why that is hard to learn from.
#
# So use the factor and the small starting values together. Some models, such as GPT-2, use no factor at all, and
# learn position vectors that start small too.

# %% [markdown]
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | A saved model writes nonsense after a restart | The ids came from an unsorted `set`, or from another text. |
# | `KeyError` in `encode` | The character was not in the text that the tokenizer was built from. |
# | `IndexError` in the lookup | An id is `vocab_size` or more, or the ids are floats. |
# | A "cosine" above 1 | A length is missing, or belongs to another row. |
# | The table never changes in training | It is a plain tensor, not a parameter. |
# | The embeddings grow with every call | The table is scaled in place. |
#
# ## Summary
#
# - A tokenizer turns text into ids. Tokens may be characters, words, or pieces in between.
# - One-hot vectors are huge, and make every token equally unlike every other.
# - An embedding is a row of a learned table. Looking it up equals multiplying a one-hot vector by the table.
# - Only the rows that are looked up learn. Tokens that are used alike get similar rows.
# - The factor $\sqrt{D}$ goes with a starting standard deviation of $1/\sqrt{D}$.
#
# ## Written question
#
# In the experiment, `black` and `white` got similar vectors, although they are opposites. The row of `wolf` did not
# move towards `fox`, although the two are much alike. Explain both, from what the model was trained to do and from
# where the gradient goes. Three to five sentences are enough.

# %% [markdown] written="opposites_and_unseen_words" points=2
# **Model answer.** The model is trained only to predict the next word, and it never learns what a word refers to.
# `black` and `white` are followed by the same words, so the head must give the same logits for both, and their rows
# are pushed in the same direction. Similar vectors therefore mean similar use, and opposites are often used alike.
# `wolf` occurs in no sentence, so its row is never looked up and its gradient is always zero. It keeps its random
# starting values, whatever the word means to us.
#
# **Rubric.**
#
# - 1 point: `black` and `white` are followed by the same words, so predicting the next word calls for similar rows.
#   - 0.5 points: it says that `black` and `white` are both colours, but does not link this to training.
# - 1 point: the row of `wolf` is never looked up, so it gets no gradient and keeps its starting values.
#   - 0.5 points: it says that `wolf` is not in the text, but does not link this to training.

# %% [markdown]
# ## Next
#
# Each token now has a vector, but always the same one. `bank` gets the same row by a river as in town, and `it` gets
# the same row whatever it refers to. **How can a token take in information from the other tokens of its sentence?**
# Lesson 02 answers with attention.
#
# ## Papers
#
# - Sennrich, Haddow and Birch (2015), [Neural Machine Translation of Rare Words with Subword
#   Units](https://arxiv.org/abs/1508.07909).
# - Mikolov et al. (2013), [Efficient Estimation of Word Representations in Vector
#   Space](https://arxiv.org/abs/1301.3781).
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), section 3.4.
