# %% [markdown]
# # 10 · Encoder and decoder
#
# An encoder gives one vector for each token that it reads. A translation has other words, in another order, and
# nobody tells you how many. **How can a model write one sentence while it reads another?**
#
# In this lesson you will
#
# - build the decoder, and join it to your encoder: the complete Transformer of the 2017 paper;
# - write the loss that trains it and the loop that translates with it;
# - train it to translate Japanese into English, and see where it looks as it writes each word.
#
# It takes about 60 minutes. You need no Japanese.

# %%
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import (
    Encoder,
    FeedForward,
    LayerNorm,
    MultiHeadAttention,
    PostLNBlock,
    SinusoidalPositions,
    TokenEmbedding,
    causal_mask,
    dropout,
    masked_mean,
    one_hot,
    padding_mask,
    scaled_dot_product_attention,
    softmax,
)
from grader.errors import GraderError
from grader.lessons import diagrams, grammar, plots, training, translation_plots
from grader.lessons.pairs import load_pairs
from grader.lessons.translation import BOS, EOS, MAX_LEN, PAD, Corpus, bleu, hold_out, show_best_and_worst

device = get_device()

# %% tags=["figure"]
translation_plots.encoder_decoder()

# %% [markdown]
# ## 1. Just enough Japanese
#
# English shows who does what by word order: "the cat saw the dog" is not "the dog saw the cat". Japanese shows it
# with **particles**: short words that come *after* a noun and name its role.
#
# | Particle | Said | The noun before it is | Example |
# |---|---|---|---|
# | が | *ga* | the one who does it | 猫が (*neko ga*): the cat does it |
# | を | *o* | the one it is done to | 犬を (*inu o*): it is done to the dog |
# | に | *ni* | the one who receives | 鳥に (*tori ni*): to the bird |
# | で | *de* | the place | 庭で (*niwa de*): in the garden |
#
# A noun and its particle make a **phrase**. An adjective goes in front of its noun, as in English. The verb comes
# last, and the phrases before it may stand in **any order**, since each carries its role with it. There is no
# "the", and there are no spaces. With 見た (*mita*), "saw":
#
# | Japanese | Word by word | English |
# |---|---|---|
# | 猫が犬を見た | cat *ga* dog *o* saw | the cat saw the dog |
# | 犬を猫が見た | dog *o* cat *ga* saw | the cat saw the dog |
#
# **By hand.** Translate 庭で猫を犬が見た.
#
# <details><summary>Answer</summary>
#
# Garden *de*, cat *o*, dog *ga*, saw: "the dog saw the cat in the garden". To write "dog", you looked for が and
# took the noun before it. The model will have to learn the same.
#
# </details>

# %% [markdown]
# Our first data comes from a small program that follows these rules. We **hold out** 300 sentences: the model never
# trains on them, in any order of their phrases, so they test whether it has learned the rules.

# %%
toy = Corpus(*hold_out(grammar.sentences(10_000), 300, by="target"), split_source=grammar.split_words)
print(grammar.word_list())
print(f"\n{len(toy.train):,} pairs to train on, {len(toy.test)} held out. For example:")
for japanese, english in toy.train[:30:10]:
    print(" ", japanese, "→", english)

# %% [markdown]
# The sentence that we read is the **source**, and the one that we write is the **target**. Each language has its
# own vocabulary, and both begin with four special tokens: `<pad>` fills up short rows, `<bos>` marks the beginning
# of a sentence, `<eos>` its end, and `<unk>` stands for any unknown word. The first three have the ids `PAD`, `BOS`
# and `EOS`.

# %%
for row in toy.source.encode(["猫が犬を見た", "庭で猫を犬が見た"]):
    print(row.tolist(), *toy.source.names(row))

# %% [markdown]
# ## 2. The decoder block
#
# The **encoder** reads the source, once. Its output, a vector for each of the $S$ source tokens, is called the
# **memory**. The **decoder** gets the $T$ target tokens written so far, and predicts the next one. Like a human
# translator, it must keep asking two questions, and it has an attention for each.
#
# **What have I written so far?** That is self-attention, under the causal mask of lesson 02, so that a position
# sees no later word. It is called **masked self-attention**.
#
# **Which part of the source do I need now?** That is **cross-attention**: the queries come from the decoder, and the
# keys and values from the memory. It does the job of lesson 02's additive attention, which let an RNN look back at
# the source before each word. Now the score is a dot product, there are several heads, and all positions ask at once.
#
# Then comes the feed-forward network. Each of the three sublayers has its own Add & Norm:
#
# $$\begin{aligned}
# a &= \mathrm{LayerNorm}_1(x + \mathrm{Dropout}(\mathrm{SelfAttention}(x))) \\
# b &= \mathrm{LayerNorm}_2(a + \mathrm{Dropout}(\mathrm{CrossAttention}(a, m))) \\
# y &= \mathrm{LayerNorm}_3(b + \mathrm{Dropout}(\mathrm{FFN}(b)))
# \end{aligned}$$
#
# The input $x$, the steps $a$ and $b$, and the output $y$ have shape `(B, T, D)`. The memory $m$ has shape
# `(B, S, D)`. Without the middle line, this is your `PostLNBlock`.

# %% tags=["figure"]
diagrams.chain(
    "The decoder block",
    ["x", "self-\nattention", "+", "norm1", "cross-attention\nto the memory", "+", "norm2", "FFN", "+", "norm3", "y"],
    skips=[(0, 2), (3, 5), (6, 8)],
    lit=[4, 5, 6],
)

# %% [markdown]
# **By hand.** One source has 7 tokens, and 3 target tokens are written. With 4 heads, what shape do the weights of
# each attention have? How many vectors come out of the cross-attention? Should it have a causal mask?
#
# <details><summary>Answer</summary>
#
# `(1, 4, 3, 3)` for self-attention and `(1, 4, 3, 7)` for cross-attention. Three vectors come out, one for each
# query, which is why sentences of different lengths can meet here. A causal mask would be wrong: the whole source
# is known from the start, and the English verb needs the *last* Japanese word.
#
# </details>
#
# ### Exercise: `DecoderBlock`
#
# Give the block two `MultiHeadAttention`s, `self_attn` and `cross_attn`, a `FeedForward` called `ffn` (with its
# default ReLU), and three `LayerNorm`s, `norm1`, `norm2` and `norm3`. `forward` follows the three formulas and
# returns $y$ alone.
#
# - `self_mask` is for the self-attention and `memory_mask` for the cross-attention. Either may be `None`. The block
#   adds no mask of its own.
# - Dropout, at the rate `dropout`, acts only where the formulas show it, and only in train mode. You may use
#   `nn.Dropout`.
# - Do not use `nn.TransformerDecoderLayer`.
#
# <details><summary>Hint 1</summary>
#
# Your attention is called as `attention(x, memory=None, mask=None)`, and returns a pair. If you pass the mask as the
# second argument, what is it taken for?
#
# </details>
# <details><summary>Hint 2</summary>
#
# In the second formula, which letter appears twice? And does $m$ pass through any norm?
#
# </details>


# %%
class DecoderBlock(nn.Module):
    """Self-attention, cross-attention and a feed-forward network, each followed by Add & Norm."""

    def __init__(self, d_model: int, n_heads: int, d_ff: int, dropout: float = 0.0) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.self_attn = MultiHeadAttention(d_model, n_heads)
        self.cross_attn = MultiHeadAttention(d_model, n_heads)
        self.ffn = FeedForward(d_model, d_ff)
        self.norm1 = LayerNorm(d_model)
        self.norm2 = LayerNorm(d_model)
        self.norm3 = LayerNorm(d_model)
        self.drop = nn.Dropout(dropout)
        ### END SOLUTION

    def forward(
        self, x: Tensor, memory: Tensor, self_mask: Tensor | None = None, memory_mask: Tensor | None = None
    ) -> Tensor:
        ### BEGIN SOLUTION
        written, _ = self.self_attn(x, mask=self_mask)
        x = self.norm1(x + self.drop(written))
        read, _ = self.cross_attn(x, memory, mask=memory_mask)
        x = self.norm2(x + self.drop(read))
        return self.norm3(x + self.drop(self.ffn(x)))
        ### END SOLUTION


# %%
check(DecoderBlock)

# %% [markdown] why="DecoderBlock"
# The same step comes three times: sublayer, dropout, sum, norm. In the cross-attention the queries come from `x`,
# which by then is $a$, so the output has one vector per target token and can be added to it. The memory gives only
# keys and values, and passes through no norm here. Each mask goes by name to the attention whose keys it describes.
# One `nn.Dropout` serves all three places, since it has no weights and tosses afresh at each call.

# %% [markdown]
# ## 3. The whole model
#
# The target takes the same way in as the source: an embedding, scaled by $\sqrt{D}$, plus positions. Then come $N$
# decoder blocks. Every one of them reads the same memory, the output of the encoder's *last* block. At the end, a
# linear layer, the **head**, turns each vector into a logit for every word of the target vocabulary. (It has nothing
# to do with the heads of attention.)
#
# That makes three kinds of attention, and each has something to hide:
#
# | Attention | Queries from | Keys and values from | Must not see |
# |---|---|---|---|
# | the encoder's self-attention | source | source | padding |
# | the decoder's self-attention | target | target | padding, and later positions |
# | cross-attention | target | memory | padding |
#
# **By hand.** The source is `<bos> 猫 <eos> <pad>` and the target `<bos> cat <pad>`. Write down which keys each of
# the three target positions may see, in self-attention and in cross-attention. Use 1 for "may attend".
#
# <details><summary>Answer</summary>
#
# In self-attention the rows are `[1, 0, 0]`, `[1, 1, 0]` and `[1, 1, 0]`. In cross-attention every row is
# `[1, 1, 1, 0]`. A mask hides *keys*. The `<pad>` position still asks, and we ignore what it gets. Blocking its
# whole row would leave the softmax with nothing to share out.
#
# </details>
#
# ### Exercise: `Transformer`
#
# | Attribute | What it is |
# |---|---|
# | `encoder` | an `Encoder` for the source, with `n_layers` blocks |
# | `embed` | a `TokenEmbedding` for the target, scaled |
# | `positions` | a `SinusoidalPositions(d_model, max_len)` for the target |
# | `layers` | `n_layers` separate `DecoderBlock`s, with no further norm after them |
# | `head` | an `nn.Linear` with a bias, and with weights of its own |
#
# `forward` takes ids `src` of shape `(B, S)` and `tgt` of shape `(B, T)`, both at most `max_len` long, and returns
# logits `(B, T, tgt_vocab)`. It takes `tgt` as it comes, without shifting it.
#
# - It builds its own masks, by the table of the three attentions. Both languages pad with `pad_id`, which can be any
#   id. Padding may stand anywhere in a row but first. The logits at padded positions are not checked.
# - The encoder and every decoder block get the rate `dropout`. Outside those, dropout acts only on the sum of the
#   target's embedding and positions.
# - Do not use `nn.Transformer`, `nn.TransformerDecoder` or `nn.TransformerDecoderLayer`.
#
# <details><summary>Hint 1</summary>
#
# `padding_mask` and `causal_mask` from lesson 02 are here. For each row of the table, ask whose tokens the *keys*
# are. How many different masks do you need?
#
# </details>
# <details><summary>Hint 2</summary>
#
# The decoder's half looks much like your `Encoder`. What does each block need beyond `x`, and does that change from
# one block to the next?
#
# </details>
# <details><summary>Hint 3</summary>
#
# In self-attention, a target key has to pass two tests. Which operator joins two boolean masks so that both must
# allow it? Their shapes, `(B, 1, 1, T)` and `(T, T)`, broadcast.
#
# </details>


# %%
class Transformer(nn.Module):
    """The encoder-decoder: source ids (B, S) and target ids (B, T) to logits (B, T, tgt_vocab)."""

    def __init__(
        self,
        src_vocab: int,
        tgt_vocab: int,
        d_model: int,
        n_heads: int,
        d_ff: int,
        n_layers: int,
        max_len: int,
        pad_id: int,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.pad_id = pad_id
        self.encoder = Encoder(src_vocab, d_model, n_heads, d_ff, n_layers, max_len, dropout)
        self.embed = TokenEmbedding(tgt_vocab, d_model, scale=True)
        self.positions = SinusoidalPositions(d_model, max_len)
        self.drop = nn.Dropout(dropout)
        self.layers = nn.ModuleList(DecoderBlock(d_model, n_heads, d_ff, dropout) for _ in range(n_layers))
        self.head = nn.Linear(d_model, tgt_vocab)
        ### END SOLUTION

    def forward(self, src: Tensor, tgt: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        src_mask = padding_mask(src, self.pad_id)  # (B, 1, 1, S)
        tgt_mask = padding_mask(tgt, self.pad_id) & causal_mask(tgt.shape[1], tgt.device)  # (B, 1, T, T)
        memory = self.encoder(src, src_mask)  # (B, S, D)
        x = self.drop(self.positions(self.embed(tgt)))  # (B, T, D)
        for layer in self.layers:
            x = layer(x, memory, tgt_mask, src_mask)
        return self.head(x)
        ### END SOLUTION


# %%
check(Transformer)

# %% [markdown] why="Transformer"
# A mask hides keys, so two masks are enough. The source's keys are read by the encoder *and* by cross-attention, and
# `src_mask` serves both. A target key must be neither padding nor later, hence the `&`. The encoder runs once, and
# every block gets the same memory, while `x` passes from block to block. The head returns logits with no softmax,
# because the loss applies its own.

# %% [markdown]
# ## 4. Teacher forcing
#
# An untrained model writes nonsense. If it had to continue from its own nonsense, it would learn little, and one
# word at a time. So in training we always give it the *correct* beginning, and ask only for the next token. This is
# **teacher forcing**. One sentence holds several such questions:
#
# | Position | 0 | 1 | 2 | 3 | 4 | 5 |
# |---|---|---|---|---|---|---|
# | input | `<bos>` | the | cat | saw | the | dog |
# | label | the | cat | saw | the | dog | `<eos>` |
#
# A single call answers all six, because the causal mask lets each position see only the inputs up to its own. Look
# at where each label stands in the input row, and you see what the mask prevents. `<bos>` gives the first position
# something to read, and the label `<eos>` teaches the model when to stop.
#
# **By hand.** What are the inputs and the labels for `<bos> cats sleep <eos> <pad>`?
#
# <details><summary>Answer</summary>
#
# The inputs are `<bos> cats sleep <eos>` and the labels `cats sleep <eos> <pad>`. The last question is pointless,
# and the loss will leave it out.
#
# </details>
#
# ### Exercise: `shift_targets`
#
# `ids` has shape `(B, T)`, with `T` at least 2, and already holds the special tokens. Return the pair
# `inputs, labels`, each of shape `(B, T - 1)`, as in the table. No id needs special treatment.
#
# <details><summary>Hint 1</summary>
#
# Which token of the sentence is never an input, and which is never a label?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Each result is one slice of `ids`. Which axis runs along a sentence, and which must stay whole?
#
# </details>


# %%
def shift_targets(ids: Tensor) -> tuple[Tensor, Tensor]:
    """Turn target sentences (B, T) into the decoder's inputs and their labels, each (B, T - 1)."""
    ### BEGIN SOLUTION
    return ids[:, :-1], ids[:, 1:]
    ### END SOLUTION


# %%
check(shift_targets)

# %% [markdown] why="shift_targets"
# The label at position $t$ is the token at $t + 1$. So the inputs lose the last column, which has nothing after it to
# predict, and the labels lose the first, `<bos>`, which is never predicted. Both slices cut axis 1: cutting axis 0
# would pair each sentence with its neighbour in the batch. In a padded row `<eos>` stays among the inputs, and does
# no harm, since its label is padding.

# %% [markdown]
# ## 5. A loss that ignores padding
#
# Each position gets the cross-entropy of lesson 00. But to predict `<pad>` is no achievement, and the loss should
# not depend on how much padding a batch happens to need. So we average over the real labels only:
#
# $$L = \frac{1}{|R|} \sum_{(b,\,t) \in R} -\ln p_{b,t,c} \qquad
# \ln p_{b,t,c} = z_{b,t,c} - \ln \sum_{j=1}^{V} e^{z_{b,t,j}}$$
#
# Here $z$ are the logits, of shape `(B, T, V)`, and $c$ is the label at row $b$ and position $t$. $R$ is the set of
# all places in the batch whose label is not padding, and $|R|$ is their number.
#
# **By hand.** The model gives the labels `cat <eos> <pad>` the probabilities 0.5, 0.25 and 0.01. What is the loss?
#
# <details><summary>Answer</summary>
#
# $(\ln 2 + \ln 4) / 2 = 1.04$. If you got 0.69, you left the padding out of the sum but not out of the count.
#
# </details>

# %% [markdown]
# The right-hand formula gives $\ln p$ without computing $p$ first. That matters when the model is sure and wrong:

# %%
sure = torch.tensor([200.0, 0.0])
print("softmax, then log:", sure.softmax(dim=0).log().tolist())
print("in one step:      ", sure.log_softmax(dim=0).tolist())

# %% [markdown]
# The probability $e^{-200}$ is too small for float32 and becomes 0. One infinite loss would ruin every weight.
#
# ### Exercise: `sequence_loss`
#
# `logits` has shape `(B, T, V)` and `labels` `(B, T)`. Return $L$ as a tensor with no axes, through which gradients
# flow. `pad_id` can be any of the `V` ids, and at least one label is not padding. The result must be right for logits
# in the thousands, and when classes other than the label have a logit of `-inf`. Do not use `F.cross_entropy`,
# `F.nll_loss` or their modules. `log_softmax` and `logsumexp` are allowed.
#
# <details><summary>Hint 1</summary>
#
# Aim first for one loss per position, of shape `(B, T)`. Which of a position's `V` log-probabilities does it need?
# Multiplying by a one-hot vector is tempting, but what is `0 * -math.inf`?
#
# </details>
# <details><summary>Hint 2</summary>
#
# To pick one of `V` numbers at each place, look up `torch.gather`. Its index needs as many axes as the tensor:
# `[[5, 6], [7, 8]]` gathered along axis 1 by `[[1], [0]]` is `[[6], [7]]`.
#
# </details>
# <details><summary>Hint 3</summary>
#
# Every real label counts the same, whether its sentence is short or long. What does indexing a tensor with a boolean
# tensor return?
#
# </details>


# %%
def sequence_loss(logits: Tensor, labels: Tensor, pad_id: int) -> Tensor:
    """Return the mean cross-entropy of logits (B, T, V) over those labels (B, T) that are not padding."""
    ### BEGIN SOLUTION
    log_probs = torch.log_softmax(logits, dim=-1)
    losses = -log_probs.gather(-1, labels.unsqueeze(-1)).squeeze(-1)  # (B, T)
    return losses[labels != pad_id].mean()
    ### END SOLUTION


# %%
check(sequence_loss)

# %% [markdown] why="sequence_loss"
# `log_softmax` finds $\ln p$ without computing $p$, so large logits neither overflow nor round a probability to 0.
# `gather` picks the label's entry and never touches the others, whereas a one-hot product would turn a `-inf` among
# them into NaN. The boolean index leaves one flat list of the real labels' losses. Its mean leaves padding out of the
# sum *and* the count, and gives every token the same weight, however long its sentence is.

# %% [markdown]
# ## 6. Greedy decoding
#
# A new sentence comes with no teacher. The model starts from `<bos>`, and its own predictions become its input, until
# it writes `<eos>`. Writing a sentence in this way is called **decoding**. It is **greedy** if we always take the
# token with the highest logit, and never go back. Lesson 12 adds sampling, which draws the token by chance, and a
# *cache*, which saves each call from repeating the work of the one before.
#
# | Call | Target so far | Most likely next token |
# |---|---|---|
# | 1 | `<bos>` | the |
# | 2 | `<bos>` the | cat |
# | ... | | |
# | 6 | `<bos>` the cat saw the dog | `<eos>` |
#
# In a batch, rows finish at different times. The model knows nothing of that and keeps predicting, so we fill a
# finished row with padding. And since a model may never write `<eos>`, we set a limit.
#
# **By hand.** Call by call, the model would predict `yes <eos> yes yes yes` for one row and `no thanks <eos> no no`
# for another. What is the result with a limit of 5 new tokens? And with a limit of 2?
#
# <details><summary>Answer</summary>
#
# With 5, we stop after three calls, with `<bos> yes <eos> <pad>` and `<bos> no thanks <eos>`. With 2, the rows are
# `<bos> yes <eos>` and `<bos> no thanks`: the second is cut off, and gets no `<eos>`.
#
# </details>

# %% [markdown]
# A few tools. `t.argmax(dim=-1)` gives the place of each row's largest entry. `torch.full((2, 1), 7)` makes a column of
# 7s, and `torch.cat([a, b], dim=1)` joins tensors side by side. For boolean tensors, `a | b` is "or", entry by entry,
# and `a.all()` asks whether every entry is true.
#
# ### Exercise: `greedy_decode`
#
# `model(src, tgt)` returns logits `(B, T, V)`, as your `Transformer` does. Use the model only through this call, on
# all rows or on some: the check passes a scripted model that has no `encoder`. It is already in eval mode.
#
# Return an int64 tensor of shape `(B, L)`, in which every row starts with `bos_id`. A row keeps its `eos_id`, and has
# `pad_id` after it. Stop as soon as every row has finished, or after `max_new_tokens` new tokens (at least 1), so
# that `L` is at most `1 + max_new_tokens`. The three ids differ, and none of them need be 0.
#
# <details><summary>Hint 1</summary>
#
# Get one sentence right first. The model returns a prediction at every position. Which of them is about a token
# that you do not have yet?
#
# </details>
# <details><summary>Hint 2</summary>
#
# What must you remember about each row from one step to the next? Once it is true of a row, can it become false?
#
# </details>
# <details><summary>Hint 3</summary>
#
# `masked_fill` from lesson 02 can overwrite the finished rows' tokens. Make new tensors on `src.device`. Nothing is
# learned here, so `torch.no_grad()` saves time and memory.
#
# </details>


# %%
def greedy_decode(model: nn.Module, src: Tensor, bos_id: int, eos_id: int, pad_id: int, max_new_tokens: int) -> Tensor:
    """Translate src (B, S), always taking the most likely token. Return ids (B, L) that start with bos_id."""
    ### BEGIN SOLUTION
    tgt = torch.full((len(src), 1), bos_id, device=src.device)
    finished = torch.zeros(len(src), dtype=torch.bool, device=src.device)
    for _ in range(max_new_tokens):
        with torch.no_grad():
            best = model(src, tgt)[:, -1].argmax(dim=-1)  # (B,)
        best = best.masked_fill(finished, pad_id)
        tgt = torch.cat([tgt, best.unsqueeze(1)], dim=1)
        finished = finished | (best == eos_id)
        if finished.all():
            break
    return tgt
    ### END SOLUTION


# %%
check(greedy_decode)

# %% [markdown] why="greedy_decode"
# Only the last position predicts a token that we do not have yet, so each call adds one column. `finished` remembers
# with `|` which rows have ended: the newest token alone would not tell, once it is padding. The flag is used *before*
# it is updated, so a row keeps its `<eos>` and gets padding only after it. The loop stops early when *all* rows have
# finished, not when the first has, and its range sets the limit.

# %% [markdown]
# ## Experiment 1: your own translator
#
# The next two cells put your five answers to work. The loop is that of lesson 09, with one addition: the learning rate
# rises over the first 50 steps (the warm-up of lesson 08), and falls to 0 over the second half, so that the model
# settles.


# %%
def new_model(corpus: Corpus, d_model: int, n_layers: int, rate: float = 0.0) -> nn.Module:
    sizes = len(corpus.source), len(corpus.target), d_model, 4, 2 * d_model, n_layers  # 4 heads
    return training.initialise(Transformer(*sizes, MAX_LEN, PAD, rate)).to(device)


def fit(model: nn.Module, corpus: Corpus, steps: int, batch_size: int, lr: float) -> list[float]:
    optimizer = torch.optim.Adam(model.parameters(), lr=lr, betas=(0.9, 0.98), foreach=True)
    losses = []
    model.train()
    for step in training.with_progress(steps, "training"):
        optimizer.param_groups[0]["lr"] = lr * min((step + 1) / 50, 1, 2 * (1 - step / steps))
        src, tgt = corpus.batch(batch_size, device)
        inputs, labels = shift_targets(tgt)
        loss = sequence_loss(model(src, inputs), labels, PAD)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    model.eval()
    return losses


# %% [markdown]
# `fit` uses teacher forcing. The test does not: `translate` gets only the source, and writes with your `greedy_decode`.


# %%
@torch.no_grad()
def translate(model: nn.Module, corpus: Corpus, sentences: list[str]) -> list[str]:
    src = corpus.source.encode(sentences).to(device)
    return corpus.target.decode(greedy_decode(model, src, BOS, EOS, PAD, corpus.longest_target))


toy_sources, toy_targets = map(list, zip(*toy.test, strict=True))


def share_exact(model: nn.Module) -> float:
    """Return the share of the held-out sentences that are translated without a single wrong word."""
    return float(np.mean(np.array(translate(model, toy, toy_sources)) == np.array(toy_targets)))


# %% [markdown]
# The model is tiny: one encoder block, one decoder block, $D = 48$. Nobody tells it what a particle is, or which
# Japanese word means "cat". It sees only pairs of sentences, for less than a minute.
#
# **Predict.** How many of the 300 held-out sentences will it get right, word for word: a tenth, half, or nearly all?

# %% tags=["experiment"]
if ready(Transformer, shift_targets, sequence_loss, greedy_decode):
    seed()
    translator = new_model(toy, d_model=48, n_layers=1)
    losses = fit(translator, toy, steps=900, batch_size=32, lr=5e-3)
    plots.curves({"loss": training.smoothed(losses)}, "Learning to translate", "step", "loss", log_y=True)

    for japanese, english in zip(toy_sources[:4], translate(translator, toy, toy_sources[:4]), strict=True):
        print(japanese, "→", english)
    exact = share_exact(translator)
    print(f"Exactly right: {exact:.1%} of {len(toy.test)} held-out sentences")
    expect(exact >= 0.95, "at least 95% of the held-out sentences are translated exactly")

# %% [markdown] tags=["afterwards"]
# Every part of this model is one that you have built. It translates sentences that it has never seen, so it has
# learned rules and not a list.

# %% [markdown]
# ## Experiment 2: where does it look?
#
# Cross-attention has a row of weights for each token that the decoder writes, and a column for each source token.
#
# **Predict.** The sentence below begins with the garden and ends with the verb. Will the dark cells lie on the
# diagonal? Will the row for "dog" have most of its weight on the noun 犬, on its particle が, or on no token in
# particular?
#
# One picture could be luck, so a second cell counts over the nouns of all the held-out sentences.


# %% tags=["experiment"]
@torch.no_grad()
def show_translation(sentence: str) -> None:
    src = toy.source.encode([sentence]).to(device)
    ids = greedy_decode(translator, src, BOS, EOS, PAD, toy.longest_target)
    print(sentence, "→", toy.target.decode(ids)[0])
    inputs, written = shift_targets(ids)
    weights = translation_plots.cross_attention(translator, src, inputs)  # (1, T, S)
    translation_plots.attention_map(weights[0], toy.source.names(src[0]), toy.target.names(written[0]))


if ready(Transformer, shift_targets, sequence_loss, greedy_decode):
    show_translation("庭で猫に花を大きい犬があげた")

# %% tags=["experiment"]
if ready(Transformer, shift_targets, sequence_loss, greedy_decode):
    src = toy.source.encode(toy_sources).to(device)
    inputs, labels = shift_targets(toy.target.encode(toy_targets).to(device))
    found = translation_plots.nouns_found(toy, translation_plots.cross_attention(translator, src, inputs), src, labels)
    print(f"Where an English noun's largest weight falls: on its Japanese noun {found:.0%}, elsewhere {1 - found:.0%}")
    expect(found > 0.6, "to write a noun, the decoder mostly looks at its Japanese noun")

# %% [markdown] tags=["afterwards"]
# To write a noun, the decoder mostly jumps to its Japanese word, wherever that stands. No label ever said which words
# belong together. Such a matching is called an **alignment**, and it arose because it lowers the loss.
#
# Do not expect every row to be readable. "The" has no Japanese word. And a memory vector is contextual: after the
# encoder, the vector at が can hold news about its neighbours, so looking there may be as good as looking at the noun.

# %% [markdown]
# ### Your own sentence
#
# Edit the string and run the cell. Copy words from the list in section 1; you need no spaces. Change the order of the
# phrases, then swap が and を. Then break the rules: leave out the verb, or let a book chase a cat. Does the model
# ever admit that it is lost?

# %% tags=["experiment"]
my_sentence = "小さい鳥を森で先生が助けた"

if ready(Transformer, shift_targets, sequence_loss, greedy_decode):
    try:
        show_translation(my_sentence)
    except GraderError as problem:
        print(problem)

# %% [markdown]
# ## Experiment 3: does Japanese need positions?
#
# The phrases may come in any order, so perhaps the encoder can do without positions. We train the same model again,
# with the source's position table set to zero. The decoder keeps its own.
#
# **Predict.** Will the score stay, fall a little, or fall a lot?

# %% tags=["experiment"]
if ready(Transformer, shift_targets, sequence_loss, greedy_decode):
    seed()
    orderless = new_model(toy, d_model=48, n_layers=1)
    orderless.encoder.positions.table = torch.zeros_like(orderless.encoder.positions.table)
    orderless_losses = fit(orderless, toy, steps=900, batch_size=32, lr=5e-3)

    both = {"with source positions": losses, "without": orderless_losses}
    plots.curves({k: training.smoothed(v) for k, v in both.items()}, "Training loss", "step", "loss", log_y=True)
    orderless_exact = share_exact(orderless)
    print(f"Exactly right: {exact:.0%} with source positions, {orderless_exact:.0%} without")
    expect(orderless_exact < 0.6 * exact, "without source positions, the score falls by more than a third")

# %% [markdown] tags=["afterwards"]
# Without source positions, the score falls by more than a third. The next cell shows what goes wrong.

# %% [markdown]
# Now we give both models two sentences with the same words and opposite meanings: "the cat saw the dog" and "the dog
# saw the cat".
#
# **Predict.** What will each model write?

# %% tags=["experiment"]
if ready(Transformer, shift_targets, sequence_loss, greedy_decode):
    twins = ["猫が犬を見た", "犬が猫を見た"]
    with_positions, without = translate(translator, toy, twins), translate(orderless, toy, twins)
    for japanese, first, second in zip(twins, with_positions, without, strict=True):
        print(f"{japanese}   with: {first}   without: {second}")
    expect(without[0] == without[1], "without positions, the same words in another order get the same translation")

# %% [markdown] tags=["afterwards"]
# The order of the *phrases* is free, but the order *within* a phrase is not: a particle marks the noun just before
# it. Without positions, the two sentences above are the same bag of words: cat, dog, *ga*, *o*, saw. Their memories
# hold the same vectors in another order (lesson 02), and cross-attention's weighted sum does not care about that
# order. So the model can only guess who saw whom, and no amount of training would help.
#
# Look at the two curves again. At the step where they part, what has the first model begun to learn?

# %% [markdown]
# ## Experiment 4: real sentences
#
# Real Japanese leaves out whatever the listener can guess, and one sentence has many good translations. We take
# about 23,000 short pairs from [Tatoeba](https://tatoeba.org), a collection written by volunteers (CC BY 2.0). With no
# list of words to cut by, each Japanese character is a token. No held-out Japanese sentence occurs in training.
#
# To demand an exact match would now be unfair. The usual score is **BLEU**, from 0 to 100. It measures how many of
# the model's words, and of its runs of two, three and four words, also occur in a human **reference** translation,
# and it penalises output that is too short. The library `sacrebleu` computes it.
#
# | `setting` | Model | Steps | Time on one CPU core | BLEU in our runs |
# |---|---|---|---|---|
# | `"small"` | 1 + 1 blocks, $D = 64$ | 600 | about 25 seconds | about 20 |
# | `"full"` | 2 + 2 blocks, $D = 96$, dropout | 2,000 | 3 to 4 minutes | about 35 |
#
# Run the small one now, and the full one if you have the time. To use pairs of your own, in any two languages, set
# `pairs_file` to the path of a text or CSV file. It needs the source in the first column and the target in the second,
# with a tab, a comma or a semicolon between them. You will want thousands of pairs.
#
# The first cell below trains, and the second translates the held-out sentences. A score needs a yardstick, so we also
# score each translation against the reference of *another* sentence. That shows what BLEU gives for English that has
# nothing to do with the source.
#
# **Predict.** When this model is wrong, will it write broken English, or good English that says something else?

# %% tags=["experiment"]
setting = "small"  # or "full"
pairs_file = None  # or a path, such as "my_pairs.csv"

shape, schedule = {
    "small": ({"d_model": 64, "n_layers": 1}, {"steps": 600, "batch_size": 48, "lr": 5e-3}),
    "full": ({"d_model": 96, "n_layers": 2, "rate": 0.1}, {"steps": 2000, "batch_size": 48, "lr": 3e-3}),
}[setting]

if ready(Transformer, shift_targets, sequence_loss, greedy_decode):
    real = Corpus(*hold_out(load_pairs(pairs_file), 500))
    print(f"{len(real.train):,} pairs to train on; vocabularies of {len(real.source)} and {len(real.target)} tokens")
    seed()
    real_translator = new_model(real, **shape)
    real_losses = fit(real_translator, real, **schedule)
    plots.curves({"loss": training.smoothed(real_losses)}, f"Real sentences, {setting} setting", "step", "loss")

# %% tags=["experiment"]
if ready(Transformer, shift_targets, sequence_loss, greedy_decode):
    sources, references = map(list, zip(*real.test, strict=True))
    translations = translate(real_translator, real, sources)
    score = bleu(translations, references)
    mismatched = bleu(translations[1:] + translations[:1], references)
    print(f"BLEU on {len(sources)} held-out sentences: {score:.1f}")
    print(f"The same translations, each scored against another sentence's reference: {mismatched:.1f}")
    familiar = np.isin(references, [target for _, target in real.train]).mean()
    print(f"References that also occur in training, for another source sentence: {familiar:.0%}")
    show_best_and_worst(real.test, translations)
    expect(
        pairs_file is not None or (score > 12 and mismatched < 4),
        "BLEU is far above that of translations of the wrong sentences",
    )
    expect(
        pairs_file is not None or (score < 70 and familiar > 0.1),
        "many translations are wrong, although some references are familiar",
    )

# %% [markdown] tags=["afterwards"]
# Read the bad translations as well as the good ones. Which are broken, which are fluent but say something else, and
# which are fine and only differ from the reference? BLEU cannot tell these apart. Nor can a reader who knows no
# Japanese spot the second kind, which makes it the dangerous one.

# %% [markdown]
# Do not compare this score with those in papers. We chose short sentences made of common words, and Tatoeba often
# has several Japanese ways to say one English sentence, so part of the test is familiar. A BLEU score means something
# only beside another on the same test set.
#
# To try a sentence of your own, run `translate(real_translator, real, ["私は猫が好きです。"])` in a new cell. That one
# means "I like cats."
#
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | The loss falls to almost 0, but decoding gives nonsense | The decoder can see its label: the causal mask is missing, or the targets are not shifted. |
# | Fluent English that has nothing to do with the source | Cross-attention does not get the memory. |
# | A shape error, but only when `S` and `T` differ | The two masks are swapped, or the queries come from the memory. |
# | A translation changes with the other sentences in the batch | Some attention sees padding. Cross-attention is easy to forget. |
# | The loss looks better in batches with much padding | Padding is counted in the mean. |
# | Long sentences are cut off | Decoding stops when the first row finishes. |
# | The same sentence gets a new translation each time | Dropout is still on: call `model.eval()`. |
#
# ## Summary
#
# - The encoder turns the source into a memory. Each decoder block attends to the target so far, then to the memory.
# - In cross-attention the queries come from the decoder, so the two sentences need not be equally long.
# - Teacher forcing trains all positions in one call: the labels are the inputs, one step ahead. Padding is hidden from
#   attention and left out of the loss.
# - Greedy decoding feeds the model its own most likely token, until every row has ended.
#
# ## Written question
#
# Training gets predictions for a whole target sentence from one call of the model, but `greedy_decode` needs one call
# for each token. Why can training do that, and decoding not? Then explain why a model that predicts 9 in 10 tokens
# correctly under teacher forcing may get far fewer of them right when it decodes. Four to six sentences are enough.

# %% [markdown] written="teacher_forcing_and_decoding" points=2
# **Model answer.** In training the whole correct target is known, so the input of every position is there from the
# start, and the causal mask keeps each position from seeing its label. In decoding, the input at a position is the
# token that was chosen at the position before, so it does not exist until that call has finished. Under teacher
# forcing, each prediction starts from a correct beginning, whatever the model predicted before. In decoding, a wrong
# token stays in the input of all later steps. The model never trained on such beginnings, and it continues the wrong
# sentence, so one mistake can cause many more.
#
# **Rubric.**
#
# - 1 point: in training all inputs are known and the causal mask hides the later ones, while in decoding each input is
#   the previous output.
#   - 0.5 points: it explains why training needs only one call, or why decoding needs many, but not both.
# - 1 point: in decoding a mistake becomes input to later steps, which never happens under teacher forcing.
#   - 0.5 points: it says that a long sentence has more chances to hold a mistake, but not why decoding does worse than
#     teacher forcing.

# %% [markdown]
# ## Next
#
# We threw the RNN away, and what is left can translate. **Can you say what each part is for, and predict what happens
# without it?** Lesson 11 asks you seven questions.
#
# ## Papers
#
# - Sutskever, Vinyals and Le (2014), [Sequence to Sequence Learning with Neural Networks](https://arxiv.org/abs/1409.3215).
# - Bahdanau, Cho and Bengio (2014), [Neural Machine Translation by Jointly Learning to Align and Translate](https://arxiv.org/abs/1409.0473).
#   Compare its figure 3 with your cross-attention map.
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), sections 3.1 and 3.2.3.
# - Post (2018), [A Call for Clarity in Reporting BLEU Scores](https://arxiv.org/abs/1804.08771).
