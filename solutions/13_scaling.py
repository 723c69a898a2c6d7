# %% [markdown]
# # 13 · Scaling
#
# GPT-3 has nearly the design of your mini GPT, and over a million times as many parameters. A run of that size is too
# expensive to just try and see. **What does size buy, and can you tell before you pay for it?**
#
# In this lesson you will
#
# - count a model's parameters without building it, and arrive at the sizes of GPT-2 and GPT-3;
# - train six tiny models, fit a curve to their losses, and test it on larger ones;
# - find out whether a larger model is always the better one, and how to divide a budget between size and text.
#
# It takes about 60 minutes. The training runs take about a minute and a half in all.

# %%
import math
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from grader import borrow, check, expect, get_device, ready, seed, solution, stub
from grader.earlier import CharTokenizer, MiniGPT
from grader.lessons import diagrams, language_model, plots, scaling_plots, training
from grader.lessons.text import load_text

device = get_device()

# %% tags=["figure"]
diagrams.model_map("embedding", "positions", "block", title="The whole model, with the parts that we will enlarge lit")

# %% [markdown]
# ## 1. How large is a model?
#
# A model's **size** is its number of parameters: every single number that training may change. From here on, $N$ means
# that number, and we write $n$ for the number of blocks, which the map calls N. Here is all that `MiniGPT` learns,
# with $V$ tokens in the vocabulary and a width of $D$:
#
# | Part | How many | Its parameters |
# |---|---|---|
# | token table | one | a row of $D$ numbers for each token |
# | position table | one | a row of $D$ numbers for each of `max_len` positions |
# | attention | one in each block | four linear layers from $D$ to $D$: query, key, value and output |
# | FFN | one in each block | a linear layer from $D$ to `d_ff`, and one back |
# | LayerNorm | two in each block, and one after the last block | a gain and a shift, each of $D$ numbers |
# | head | one | none of its own: it is tied to the token table |
#
# A linear layer has a weight for each pair of an input and an output, and a bias for each output. From 3 features to 5,
# that makes $3 \cdot 5 + 5 = 20$ parameters.
#
# **By hand.** Count a model with $V = 10$, $D = 4$, 2 heads, `d_ff` $= 8$, one block and `max_len` $= 6$. What changes
# with 4 heads?
#
# <details><summary>Answer</summary>
#
# The tables have $40 + 24 = 64$. Attention has $4 \cdot 20 = 80$. The FFN has $40$ on the way up and $36$ on the way
# down. The three norms have $8$ each. That makes $64 + 80 + 76 + 24 = 244$.
#
# With 4 heads, nothing changes. Heads only cut the same projections into narrower slices (lesson 04).
#
# </details>
#
# ### Exercise: `count_parameters`
#
# The arguments are those of `MiniGPT`. Return the exact number of parameters that this model would have, as an `int`.
# Use arithmetic alone, and build no module: we are going to ask about models that would not fit in your memory. `d_ff`
# need not be four times `d_model`.
#
# <details><summary>Hint 1</summary>
#
# Give each row of the table a variable of its own, and try the example above. Which rows grow with `n_layers`?
#
# </details>
# <details><summary>Hint 2</summary>
#
# If you are a little off, divide the difference by `d_model`. To see a real model's parts, run this in a new cell:
# `[(name, p.numel()) for name, p in MiniGPT(10, 4, 2, 8, 1, 6).named_parameters()]`.
#
# </details>


# %%
def count_parameters(vocab_size: int, d_model: int, n_heads: int, d_ff: int, n_layers: int, max_len: int) -> int:
    """Return the number of parameters of the MiniGPT with these sizes, without building it."""
    ### BEGIN SOLUTION
    tables = (vocab_size + max_len) * d_model
    attention = 4 * (d_model * d_model + d_model)
    ffn = (d_model * d_ff + d_ff) + (d_ff * d_model + d_model)
    norm = 2 * d_model
    return tables + n_layers * (attention + ffn + 2 * norm) + norm
    ### END SOLUTION


# %%
check(count_parameters)

# %% [markdown] why="count_parameters"
# There is one variable for each kind of part, and only the parts inside a block are multiplied by `n_layers`. A linear
# layer has one bias for each *output*, so the FFN's two layers differ: `d_ff` biases on the way up, `d_model` on the
# way down. The last norm counts once, and the tied head not at all. `n_heads` is not used, since heads only slice the
# projections.

# %% [markdown]
# A formula deserves a test against the real thing. `p.numel()` is the number of elements of a tensor.

# %% tags=["experiment"]
if ready(count_parameters, MiniGPT):
    for shape in [(10, 4, 2, 8, 1, 6), (65, 64, 4, 256, 2, 32), (65, 64, 8, 256, 2, 32), (1000, 96, 3, 100, 5, 128)]:
        counted = sum(p.numel() for p in MiniGPT(*shape).parameters())
        print(f"MiniGPT{shape}: {count_parameters(*shape):,} by formula, {counted:,} in the module")
        expect(count_parameters(*shape) == counted, "the formula gives the module's count")

# %% [markdown]
# ### The published models
#
# GPT-2 and GPT-3 have the parameters of `MiniGPT`, with 50,257 tokens and `d_ff` $= 4D$. A block's matrices then hold
# $4D^2 + 8D^2$ numbers. Leave out the tables, the biases and the norms, and a rule of thumb remains:
#
# $$N \approx 12 \, n \, D^2$$
#
# So twice the depth gives twice the size, but twice the width gives four times the size.
#
# **Predict.** Is the rule of thumb better for the smallest model below, or for the largest?

# %%
published = {  # d_model, n_heads, n_layers, max_len, and the size that its makers give
    "GPT-2 small": (768, 12, 12, 1024, 124e6),
    "GPT-2 medium": (1024, 16, 24, 1024, 355e6),
    "GPT-2 large": (1280, 20, 36, 1024, 774e6),
    "GPT-2 XL": (1600, 25, 48, 1024, 1558e6),
    "GPT-3": (12288, 96, 96, 2048, 175e9),
}
if ready(count_parameters):
    print(f"{'':12} {'published':>16} {'your count':>16} {'12nD² covers':>13} {'in float32':>11}")
    covered = []
    for name, (D, H, n, max_len, stated) in published.items():
        N = count_parameters(50_257, D, H, 4 * D, n, max_len)
        covered.append(12 * n * D**2 / N)
        print(f"{name:12} {stated:16,.0f} {N:16,} {covered[-1]:13.1%} {4 * N / 1e9:8.1f} GB")
        expect(abs(N / stated - 1) < 0.005, f"the count for {name} rounds to the published one")
    expect(covered == sorted(covered) and covered[-1] > 0.99, "the rule of thumb gets better with size")

# %% [markdown] tags=["afterwards"]
# The tables grow with $D$ and the blocks with $D^2$, so a large model is nearly all blocks. At 4 bytes for each number,
# GPT-3's weights alone fill 700 GB.
#
# You may meet GPT-2 small as "117M", the figure in its paper. Its authors later corrected that count, and yours is the
# right one.

# %% [markdown]
# ## Experiment 1: six sizes
#
# To see what size does, we change the width and keep the rest. Each model has one block and two heads, and reads windows
# of 16 characters. Each trains for 700 steps, on the same batches of Shakespeare. We score it by its validation loss, as
# in lesson 12.
#
# One more thing has to change with the width. Wider models need a lower learning rate, so we use $0.4 / D$, and at most
# 0.05. We found that rule in a few trials. All these choices together are our **recipe**.

# %%
CONTEXT, BATCH, STEPS = 16, 32, 700
text = load_text()
V = len(set(text))


@cache  # encodes the text only once
def train_and_held_out() -> tuple[Tensor, Tensor]:
    return language_model.split(CharTokenizer(text).encode(text), CONTEXT)


def shape_of(width: int, context: int = CONTEXT) -> tuple[int, ...]:
    return V, width, 2, 4 * width, 1, context


# %% [markdown]
# `run` follows the recipe for one width. Its other arguments let us change one thing at a time: the steps, the amount of
# text, the learning rate, or the seed, which we call `luck`.


# %%
def run(width: int, steps: int = STEPS, characters: int | None = None, lr: float | None = None, luck: int = 0) -> float:
    """Train a new model on the first `characters` of the training text (or all), and return its validation loss."""
    train_ids, held_out_ids = train_and_held_out()
    seed(luck)
    model = training.initialise(MiniGPT(*shape_of(width))).to(device)
    seed(luck + 1)  # so that every width gets the same batches
    lr = lr or min(0.4 / width, 0.05)
    language_model.fit(model, train_ids[:characters], steps, BATCH, CONTEXT, lr, f"width {width}")
    return language_model.validation_loss(model, held_out_ids, CONTEXT, max_tokens=20_000)


# %% [markdown]
# We also train one of the six a second time, with other starting weights and other batches. That gives a first idea of
# how much of a result is luck.
#
# **Predict.** From width 4 to 8, the model gains about 1,000 parameters. From 24 to 32 it gains about 6,000. Which step
# lowers the loss more?

# %% tags=["experiment"]
widths = [4, 8, 12, 16, 24, 32]

if ready(count_parameters, MiniGPT, CharTokenizer):
    measured = {width: run(width) for width in widths}
    again = run(16, luck=2)
    sizes = np.array([count_parameters(*shape_of(width)) for width in widths], dtype=float)
    losses = np.array([measured[width] for width in widths])

    plots.curves({"loss": losses}, "Six models, one recipe", "parameters", "validation loss", x=sizes)
    for width, size, loss in zip(widths, sizes, losses, strict=True):
        print(f"width {width:2}: {size:6,.0f} parameters, loss {loss:.3f}")
    print(f"width 16 with other luck: loss {again:.3f}, a difference of {abs(again - measured[16]):.3f}")
    expect(measured[4] > measured[8] > measured[16] > measured[32], "each doubling of the width lowers the loss")
    expect(losses[0] - losses[1] > 2 * (losses[-2] - losses[-1]), "the first step gains far more than the last")
    expect(abs(again - measured[16]) < 0.1, "luck moves a loss by less than 0.1")

# %% [markdown] tags=["afterwards"]
# Larger is better, but each new parameter buys less than the one before. Luck can move a loss by a few hundredths, so
# do not read much into a difference of that size. The curve looks regular enough to have a formula.

# %% [markdown]
# ## 2. Power laws
#
# Suppose that each time you *multiply* the size by some factor, the loss is *multiplied* by another. For example, four
# times the size always halves the loss. Such a rule is a **power law**:
#
# $$L(N) = \left(\frac{N_0}{N}\right)^{\alpha}$$
#
# The **exponent** $\alpha$ (alpha) says how fast the loss $L$ falls. In our example it is 0.5, because
# $(1/4)^{0.5} = 1/2$. The **scale** $N_0$ is the size at which the formula gives 1.
#
# This law promises a loss near 0, if only the model is large enough. But no model can be sure of the next character:
# after "my good l" may come "ord" or "ady". So we add a **floor** $L_\infty$, the loss that is left however large the
# model grows. The power law now describes only the part above the floor:
#
# $$L(N) = L_\infty + \left(\frac{N_0}{N}\right)^{\alpha}$$
#
# A formula of this kind, fitted to training runs, is called a **scaling law**.
#
# ### A straight line in disguise
#
# Subtract the floor, and take the logarithm of both sides:
#
# $$\underbrace{\ln(L - L_\infty)}_{y} = \underbrace{-\alpha}_{\text{slope}} \cdot \underbrace{\ln N}_{x} +
# \underbrace{\alpha \ln N_0}_{\text{intercept}}$$
#
# That is a straight line in $x$ and $y$. Its **slope** is how much $y$ changes when $x$ grows by 1, and its
# **intercept** is $y$ at $x = 0$. A plot with two logarithmic axes shows this line, since equal distances on such an axis
# stand for equal factors. Here is a made-up law whose floor is 2. Only the right floor makes it straight.

# %% tags=["figure"]
made_up_sizes = np.geomspace(100, 100_000, 50)
made_up = 2 + (400 / made_up_sizes) ** 0.5
minus = {f"minus {floor}": made_up - floor for floor in (0, 1.8, 2, 2.05)}
plots.panels(
    plots.Panel({"loss": made_up}, "A made-up law", "parameters", "loss", x=made_up_sizes, levels={"floor": 2}),
    plots.Panel(
        minus, "On logarithmic axes", "parameters", "loss minus a floor", made_up_sizes, log_x=True, log_y=True
    ),
)

# %% [markdown]
# **By hand.** Models of 100, 400 and 1,600 parameters have losses of 4, 3 and 2.5. The floor is 2. Find $\alpha$ and
# $N_0$. What loss do you predict for 6,400 parameters?
#
# <details><summary>Answer</summary>
#
# Above the floor are 2, 1 and 0.5. Four times the size halves that, so $\alpha = 0.5$. It is 1 at $N_0 = 400$. For 6,400
# parameters it halves once more, and the loss is $2 + 0.25 = 2.25$.
#
# </details>

# %% [markdown]
# Real runs do not lie exactly on a line. So we take the line that makes the sum of the squared misses in $y$ as small as
# possible. This is called a **least-squares fit**, and `np.polyfit(x, y, 1)` computes it. The 1 asks for a straight line.

# %%
slope, intercept = np.polyfit([0, 1, 2, 3], [5.1, 2.9, 0.9, -0.9], 1)
print(f"slope {slope:.2f}, intercept {intercept:.2f}")

# %% [markdown]
# ### Exercise: `fit_power_law`
#
# `sizes` and `losses` are float64 NumPy arrays of the same length, with one entry for each run. The runs come in any
# order, and have at least two different sizes. The floor is given. Fit a straight line by least squares, with
# $x = \ln N$ and $y = \ln(L - L_\infty)$. Return the two floats `n0, alpha`, in this order.
#
# Raise a `ValueError` if any loss is at or below the floor, since its $y$ does not exist. Leave the arrays unchanged.
#
# <details><summary>Hint 1</summary>
#
# The fit gives you a slope and an intercept. Neither is one of your results yet. What stands above those two words in
# the formula? Get $\alpha$ first.
#
# </details>
# <details><summary>Hint 2</summary>
#
# `np.log` is $\ln$, and `np.exp` undoes it. For 0 or a negative number, `np.log` only warns and carries on, so you must
# test the losses yourself. Try your function on the three runs that you worked by hand.
#
# </details>


# %%
def fit_power_law(sizes: np.ndarray, losses: np.ndarray, floor: float = 0.0) -> tuple[float, float]:
    """Fit losses = floor + (n0 / sizes) ** alpha, as a straight line through the logarithms. Return n0, alpha."""
    ### BEGIN SOLUTION
    if losses.min() <= floor:
        raise ValueError("Every loss must lie above the floor.")
    slope, intercept = np.polyfit(np.log(sizes), np.log(losses - floor), 1)
    alpha = -slope
    return float(np.exp(intercept / alpha)), float(alpha)
    ### END SOLUTION


# %%
check(fit_power_law)

# %% [markdown] why="fit_power_law"
# The floor is subtracted *before* the logarithm, since only the part above it is a power law. The line's slope is
# $-\alpha$, and its intercept is $\alpha \ln N_0$, so the intercept must be divided by $\alpha$ before `np.exp` gives
# $N_0$. The losses are tested first, because `np.log` of 0 or less raises no error, and would spoil the fit.

# %% [markdown]
# ## 3. Finding the floor
#
# Nobody tells us the floor. But it is only one number, and a fit is quick. So we try many floors, fit a law for each,
# and keep the floor whose law comes closest to the runs.
#
# "Closest" needs care. Each floor has its own $y$, so misses in $y$ cannot be compared from one floor to the next. The
# losses are the same for all floors, so we measure there. With $L_i$ the measured loss of run $i$, and $L(N_i)$ what the
# law gives for its size:
#
# $$\text{error} = \sum_i \big(L(N_i) - L_i\big)^2$$
#
# **By hand.** For the losses 4, 3 and 2.5, the law with a floor of 0 gives 3.93, 3.11 and 2.46. What is its error? What
# is the error with a floor of 2? And with a floor of 3?
#
# <details><summary>Answer</summary>
#
# $0.07^2 + 0.11^2 + 0.04^2 \approx 0.019$. With a floor of 2 the law is exact, and the error is 0. A floor of 3 is
# impossible: two of the runs are not above it.
#
# </details>
#
# ### Exercise: `best_floor`
#
# `sizes` and `losses` are as before. `floors` is a float64 array of floors to try, in any order. Skip each floor that is
# not strictly below every loss; at least one will be left. For each of the others, fit a law with `fit_power_law`, and
# compute the error above. Return the floor with the smallest error, as a float. Ties are not checked.
#
# <details><summary>Hint 1</summary>
#
# Start with one floor. From `n0` and `alpha`, what loss does the law give for each size? The floor is a part of it.
#
# </details>
# <details><summary>Hint 2</summary>
#
# If you collect the errors in a list, remember that you have skipped some floors. Does a place in your list still match
# the same place in `floors`?
#
# </details>


# %%
def best_floor(sizes: np.ndarray, losses: np.ndarray, floors: np.ndarray) -> float:
    """Return the one of `floors` whose fitted law has the smallest sum of squared misses in the losses."""
    ### BEGIN SOLUTION
    errors = {}
    for floor in floors:
        if floor < losses.min():
            n0, alpha = fit_power_law(sizes, losses, floor)
            predicted = floor + (n0 / sizes) ** alpha
            errors[floor] = np.sum((predicted - losses) ** 2)
    return float(min(errors, key=errors.get))
    ### END SOLUTION


# %%
check(best_floor)

# %% [markdown] why="best_floor"
# Each floor gets a fit of its own, and its law is turned back into losses, with the floor added again. Misses in the
# losses can be compared from floor to floor, and misses in the logarithms cannot. The errors are kept in a dictionary
# under their floors, so skipping a floor cannot shift the answer to a neighbour, as it can with places in a list.

# %% [markdown]
# ## Experiment 2: predict a size left out
#
# Now fit your six runs, once with the best floor and once with no floor at all. `law` returns the fitted law as a
# function, which takes a size and gives a loss. In the plots from here on, the axis of sizes is logarithmic.


# %% tags=["experiment"]
def law(floor: float) -> Callable:
    n0, alpha = fit_power_law(sizes, losses, floor)
    print(f"L(N) = {floor:.2f} + ({n0:,.0f} / N) ** {alpha:.3f}")
    return lambda size: floor + (n0 / size) ** alpha


if ready(count_parameters, fit_power_law, best_floor, MiniGPT, CharTokenizer):
    floor = best_floor(sizes, losses, np.arange(0, 3, 0.01))
    with_floor, no_floor = law(floor), law(0.0)
    laws = {"law with a floor": with_floor, "law with no floor": no_floor}
    scaling_plots.runs_and_laws("Two laws for the same six runs", sizes, losses, laws)
    expect(np.abs(with_floor(sizes) - losses).max() < 0.1, "the law with a floor passes close to all six runs")

# %% [markdown] tags=["afterwards"]
# The law with a floor passes close to all six points. That proves little: it has three numbers to adjust, and we chose
# them to make it so. A law has to be tested as a model is, on data that it has not seen.

# %% [markdown]
# To test the laws, we train a model of width 64, which is 3.6 times the size of the largest in the fit. The cell prints
# three predictions *before* it trains: one from each law, and one from a sceptic who says that more size gains nothing.
#
# **Predict.** Which of the three will come closest? Will the law with no floor promise too much, or too little?

# %% tags=["experiment"]
if ready(count_parameters, fit_power_law, best_floor, MiniGPT, CharTokenizer):
    large = count_parameters(*shape_of(64))
    guesses = {name: predict(large) for name, predict in laws.items()} | {"no gain from size": losses[-1]}
    for name, guess in guesses.items():
        print(f"{name}: predicts {guess:.3f} for {large:,} parameters")

    left_out = {large: run(64)}
    misses = {name: guess - left_out[large] for name, guess in guesses.items()}
    print(
        f"Measured: {left_out[large]:.3f}. Misses:", ", ".join(f"{name} {miss:+.3f}" for name, miss in misses.items())
    )
    scaling_plots.runs_and_laws("A size left out", sizes, losses, laws, left_out)
    expect(left_out[large] < losses[-1], "the larger model is better than all six")
    expect(abs(misses["law with a floor"]) < 0.1, "the law with a floor is right to within 0.1")
    expect(misses["law with no floor"] < -0.05, "the law with no floor promises too much")

# %% [markdown] tags=["afterwards"]
# The law with no floor promised too much. The law with a floor came within 0.1 of a model that did not exist yet, and
# with most seeds it comes within a few hundredths. But look at the sceptic's miss too. The whole gain from this step is
# only about 0.1, so an unlucky run can leave the sceptic as close as the law.

# %% [markdown]
# Using a law beyond the sizes that it was fitted to (the grey band) is called **extrapolation**. Let us
# go further, to width 128, which is 14 times the size of the largest model in the fit.
#
# **Predict.** Will this step gain as much as the step from width 32 to 64?

# %% tags=["experiment"]
if ready(count_parameters, fit_power_law, best_floor, MiniGPT, CharTokenizer):
    larger = count_parameters(*shape_of(128))
    for name, predict in laws.items():
        print(f"{name}: predicts {predict(larger):.3f} for {larger:,} parameters")
    left_out[larger] = run(128)
    print(f"Measured: {left_out[larger]:.3f}")
    scaling_plots.runs_and_laws("Further out", sizes, losses, laws, left_out)
    expect(left_out[larger] > left_out[large] - 0.07, "width 128 gains little or nothing over width 64")
    expect(left_out[larger] > no_floor(larger) + 0.2, "the law with no floor is now far off")

# %% [markdown] tags=["afterwards"]
# With nearly four times the parameters of width 64, the model gains little or nothing, and it may even be worse. The law
# with no floor is now far off. Whether the other law saw this coming depends on luck. With most seeds that we tried it
# promised too much, by up to 0.1, and with one it was nearly right. Neither law can ever predict that a larger model is
# worse.
#
# A law describes the recipe as much as the model. Our 700 steps and our rule for the learning rate may suit small models
# and hold this one back, and the six runs could not tell us so. You can test both suspects in a new cell:
# `run(128, lr=0.0015)` halves the rate, and `run(128, steps=1400)` trains twice as long.

# %% [markdown]
# ### How well do we know the floor?
#
# **Predict.** We lower the floor by 0.1 and fit again. Could you tell the two laws apart by looking at the six runs?

# %% tags=["experiment"]
if ready(count_parameters, fit_power_law, best_floor, MiniGPT, CharTokenizer):
    best, lower = law(floor), law(floor - 0.1)
    rivals = {"the best floor": best, "a floor 0.1 lower": lower}
    scaling_plots.runs_and_laws("Two floors, out to the size of GPT-2 small", sizes, losses, rivals, up_to=124e6)
    near, far = np.abs(best(sizes) - lower(sizes)).mean(), best(124e6) - lower(124e6)
    print(f"The two laws differ by {near:.3f} on average at the six sizes, and by {far:.3f} at 124 million.")
    expect(near < 0.05 and far > 2 * near, "the two laws agree where we measured, and part where we did not")

# %% [markdown] tags=["afterwards"]
# Where we measured, the two laws differ by no more than luck can move a run. Yet they have different exponents, and
# they part as the size grows. Six runs fix neither the floor nor $\alpha$ well: with other seeds, we got floors from about
# 1.8 to 1.95, and exponents from 0.4 to 0.6. A distant prediction is little more than the floor that we happened to find.

# %% [markdown]
# ## Experiment 3: how much text?
#
# So far there was more than enough text. A run sees $700 \cdot 32 \cdot 16 = 358{,}400$ characters, and the training
# text has over 500,000. Now we give a small and a larger model only its first 5,000 or 50,000 characters. The steps
# stay the same, so a short text is read many times over.
#
# **Predict.** With 5,000 characters, which model has the lower validation loss: width 8, or width 32 with ten times
# the parameters?

# %% tags=["experiment"]
if ready(count_parameters, MiniGPT, CharTokenizer):
    lengths = [5_000, 50_000, len(train_and_held_out()[0])]
    narrow, wide = ([run(width, characters=n) for n in lengths[:2]] + [measured[width]] for width in (8, 32))
    by_width = {"width 8": narrow, "width 32": wide}
    plots.curves(
        by_width, "The same steps on more text", "characters of text", "validation loss", x=lengths, log_x=True
    )
    expect(wide[0] > narrow[0] + 0.1, "with 5,000 characters, the larger model is the worse one")
    expect(wide[1] < narrow[1] and wide[2] < narrow[2], "with 50,000 characters or more, it is the better one")
    expect(wide[0] - wide[2] > 2 * (narrow[0] - narrow[2]), "the larger model gains more from more text")

# %% [markdown] tags=["afterwards"]
# The curves cross. With 5,000 characters, the larger model has three parameters for each character, and it overfits, as
# in lesson 08. The small model has less room to learn by heart, but it also gains less from a longer text. Size pays
# only if the text grows with it.

# %% [markdown]
# ## 4. What a run costs
#
# More parameters and more text both cost time. To compare runs on any machine, we count **floating-point operations**,
# or **FLOPs**: one for each multiplication and one for each addition. A run's total is called its **compute**, $C$.
#
# Nearly all of the work is in matrix products. Follow one weight of a linear layer, for one token:
#
# | Pass | What happens | FLOPs |
# |---|---|---|
# | forward | the weight is multiplied by an input, and the product is added to an output | 2 |
# | backward | a product and a sum for the gradient of that input | 2 |
# | backward | a product and a sum for the gradient of the weight itself | 2 |
#
# Nearly every parameter is such a weight. Even the token table is one, in its role as the head. So
#
# $$C \approx 6 \, N \, D_\text{tok}$$
#
# where $D_\text{tok}$ is the number of tokens that training reads: steps × batch size × window length. A token that is
# read twice counts twice. Papers write $C \approx 6ND$, with $D$ for "data". We add the label because our $D$ is the width.
#
# **By hand.** GPT-3 has 175 billion parameters, and read 300 billion tokens. What was its compute? How long would that
# take on a laptop that does $10^{11}$ FLOPs a second? A year has about $3 \cdot 10^7$ seconds.
#
# <details><summary>Answer</summary>
#
# $6 \cdot 1.75 \cdot 10^{11} \cdot 3 \cdot 10^{11} \approx 3 \cdot 10^{23}$ FLOPs. That is $3 \cdot 10^{12}$ seconds, or
# about 100,000 years.
#
# </details>

# %% [markdown]
# PyTorch can count the FLOPs of the matrix products while they run, so we can test the 6.
#
# **Predict.** The rule leaves out attention's scores and its weighted sum, which use no parameter. Does that matter more
# for short windows or for long ones?

# %% tags=["experiment"]
if ready(count_parameters, MiniGPT):
    factors = {}
    for context in (16, 1024):
        model = MiniGPT(*shape_of(64, context))
        with FlopCounterMode(display=False) as counter:
            model(torch.zeros(1, context, dtype=torch.long)).sum().backward()
        factors[context] = counter.get_total_flops() / (count_parameters(*shape_of(64, context)) * context)
        print(f"A window of {context} tokens: {factors[context]:.2f} FLOPs for each parameter and token")
    expect(5.5 < factors[16] < 6.5, "with a short window, the factor is close to 6")
    expect(factors[1024] > 7, "with a long window, the rule gives too little")

# %% [markdown] tags=["afterwards"]
# The rule is good for our runs. It gives too little when the window is many times longer than the model is wide,
# because the cost of attention grows with $T^2$ (lesson 02).

# %% [markdown]
# ## Experiment 4: one budget, four ways to spend it
#
# Experiment 1 gave all models the same steps, so the larger ones got more compute. Now we fix the compute, at that of the
# run with width 16. A model of twice the size may then read only half as many tokens.
#
# **Predict.** What wins: the smallest model with the most steps, the largest with the fewest, or one in between?

# %% tags=["experiment"]
if ready(count_parameters, MiniGPT, CharTokenizer):
    budget = 6 * count_parameters(*shape_of(16)) * STEPS * BATCH * CONTEXT
    spent, ratio = {}, {}
    for width in (8, 16, 32, 64):
        N = count_parameters(*shape_of(width))
        steps = round(budget / (6 * N * BATCH * CONTEXT))
        spent[width] = measured[16] if width == 16 else run(width, steps)
        ratio[width] = steps * BATCH * CONTEXT / N
    for width, loss in spent.items():
        print(f"width {width:2}: {ratio[width]:5.1f} tokens for each parameter, loss {loss:.3f}")

    curve, title = list(spent.values()), f"Four runs of {budget:.0e} FLOPs each"
    plots.curves({"loss": curve}, title, "width", "validation loss", x=list(spent), log_x=True)
    expect(min(curve[1:-1]) < min(curve[0], curve[-1]), "a model in between beats the smallest and the largest")

# %% [markdown] tags=["afterwards"]
# The curve is a valley. On the left, the model is too small to use all that it reads. On the right, the budget is gone
# before the model has learned much.

# %% [markdown]
# ### A rule for spending
#
# The size that gives the lowest loss for a budget is called **compute-optimal**. Hoffmann et al. (2022) looked for it
# with over 400 models, of up to 16 billion parameters. They found that size and text should grow at the same rate, with
# about **20 tokens for each parameter**. Our four points are too far apart to test their 20, and our tokens are only
# characters.
#
# ### Exercise: `split_budget`
#
# You may spend `flops` operations, and you want to read `tokens_per_parameter` tokens for each parameter. Using
# $C = 6 \, N \, D_\text{tok}$, return the two floats `n_parameters, n_tokens` that spend exactly this budget. Do not
# round them. For example, 12,000 FLOPs at 20 tokens for each parameter buy 10 parameters and 200 tokens.
#
# <details><summary>Hint 1</summary>
#
# There are two unknowns, the size and the tokens. Which two equations does the task give you for them?
#
# </details>
# <details><summary>Hint 2</summary>
#
# Put the equation for the ratio into the one for the cost. How many times does $N$ now appear in it?
#
# </details>


# %%
def split_budget(flops: float, tokens_per_parameter: float = 20.0) -> tuple[float, float]:
    """Return the n_parameters and n_tokens that are in the given ratio and cost `flops` to train."""
    ### BEGIN SOLUTION
    n_parameters = math.sqrt(flops / (6 * tokens_per_parameter))
    return n_parameters, tokens_per_parameter * n_parameters
    ### END SOLUTION


# %%
check(split_budget)

# %% [markdown] why="split_budget"
# With $r$ tokens for each parameter, $D_\text{tok} = rN$, and the cost is $C = 6rN^2$. The size counts twice: a larger
# model costs more for each token, and also reads more tokens. So $N$ is the *root* of $C / 6r$, and the tokens follow
# from the ratio.

# %% [markdown]
# **Predict.** By this rule, was GPT-3 too large for its budget, or too small? And how much larger should the model be if
# the budget is 100 times as large?

# %%
if ready(split_budget):
    gpt3_flops = 6 * 175e9 * 300e9
    plans = {"GPT-3 as it was": (175e9, 300e9), "the same budget": split_budget(gpt3_flops)}
    plans["100 times the budget"] = split_budget(100 * gpt3_flops)
    for name, (n_parameters, n_tokens) in plans.items():
        print(f"{name:>20}: {round(n_parameters, -9):15,.0f} parameters, {round(n_tokens, -9):18,.0f} tokens")
    expect(plans["the same budget"][0] < 175e9 / 3, "the rule asks for less than a third of GPT-3's size")
    expect(
        math.isclose(plans["100 times the budget"][0], 10 * plans["the same budget"][0], rel_tol=1e-3),
        "100 times the budget buys 10 times the size",
    )

# %% [markdown] tags=["afterwards"]
# The rule would have spent GPT-3's budget on less than a third of the size, and over three times the text. A budget 100
# times as large buys only 10 times the size. Hoffmann et al. put the rule to the test: their model Chinchilla, with 70
# billion parameters, beat a model four times its size that had cost the same compute.
#
# The rule counts only the cost of training, though. A smaller model is also cheaper each time that it is used, so many
# newer models read far more than 20 tokens for each parameter.

# %% [markdown]
# ## 5. What so small an experiment shows
#
# You have seen the method: train small models, fit a law, and test it on a size left out. It gave a rough prediction
# over a short distance, and our recipe stopped gaining soon after. Do not take more than that from our numbers.
#
# - **The range is narrow.** Our six sizes span a factor of 27, and GPT-3 is ten million times the largest. Over so short
#   a range, many curves that bend would fit as well. We have not shown that the loss follows a power law.
# - **We chose a setting that works.** We tried several recipes and sets of widths while we wrote this lesson, and we saw
#   the runs of widths 64 and 128 too. They are left out of your fit, but were not hidden from us. Without width 4, the
#   best floor jumped from seed to seed. Try `best_floor(sizes[1:], losses[1:], np.arange(0, 3, 0.01))` on your runs.
# - **Each point is one run.** A careful study repeats its runs, and tunes the learning rate for each size.
# - **Our floor is not the floor of English.** It belongs to one block, a window of 16 characters and 700 steps. Compare it
#   with the validation loss of your model in lesson 12, which had more of all three.
# - **Our exponent is not that of the papers.** Kaplan et al. (2020) report 0.076, with no floor and without counting the
#   tables. Hoffmann et al. report 0.34, with a floor and a second term for the text. You saw how $\alpha$ changes with the
#   floor, for the very same runs. If yours is near one of theirs, that confirms nothing.
# - **A loss is not a skill.** The law says how well a model will guess the next token. It does not say at which size the
#   model will rhyme, or add, or tell the truth.
#
# ## Self-check
#
# 1. You double a large GPT's width, and halve its number of blocks. What happens to its size?
# 2. A law has a floor of 2 and $\alpha = 0.5$, and your model's loss is 2.4. How much larger must it be to reach 2.1?
# 3. You double the size, and keep 20 tokens for each parameter. What happens to the compute?
#
# <details><summary>Answers</summary>
#
# 1. It about doubles: four times from the width, and a half from the depth.
# 2. 16 times. The part above the floor must fall from 0.4 to 0.1. That is two halvings, and each takes four times the size.
# 3. It becomes four times as large, because the tokens double too.
#
# </details>
#
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | The count is too high by $V \cdot D$ | The head is counted, although it is the token table. |
# | The count is too low by a small multiple of $D$ | A bias or a norm is missing. The last norm is easy to forget. |
# | $\alpha$ is negative | The slope is returned as it is. |
# | The fit gives `nan` | A loss is not above the floor. |
# | The points bend on logarithmic axes | The floor is wrong, or this is no power law. |
# | A larger model has a higher validation loss | Too little text, too few steps, or a learning rate that suits a smaller model. |
# | A law fits its own runs, and misses a new one | The recipe does not carry that far, or the floor was poorly known. |
#
# ## Summary
#
# - A GPT has about $12 \, n \, D^2$ parameters, plus its tables. The number of heads makes no difference.
# - A scaling law, $L(N) = L_\infty + (N_0 / N)^\alpha$, is a straight line on logarithmic axes once the floor is
#   subtracted.
# - A law is tested on sizes left out of the fit. It holds for one recipe, and deserves less trust the further you go.
# - Training costs about 6 FLOPs for each parameter and token. For a fixed budget, a model can be too large as well as too
#   small.
#
# ## Written question
#
# A friend takes the law that you fitted, puts in $N$ = 175 billion, and gets almost exactly your floor. "So no model,
# however large, can predict Shakespeare better than that. The law fits all six runs, after all." Give two separate reasons
# why this does not follow, each with something that you saw in this lesson. Four to six sentences are enough.

# %% [markdown] written="limits_of_a_scaling_law" points=2
# **Model answer.** First, a good fit to six small runs says little about a size ten million times as large. A floor 0.1
# lower fitted the same runs about as well, so the floor itself is poorly known, and other luck would give another.
# Second, the law describes one recipe, in which only the width grows: one block, a window of 16 characters, 700 steps
# and one text. Its floor includes all that those limits cost. Experiment 3 showed that the same model reaches a very
# different loss with another amount of text, so a model with more text, steps or context may well go below our floor.
#
# **Rubric.**
#
# - 1 point: it says that the fit does not support so distant an extrapolation, and gives evidence from the lesson.
#   - 0.5 points: it says that the fit does not support so distant an extrapolation, but gives no evidence.
# - 1 point: it says that the floor belongs to the recipe and not to the language, and gives evidence from the lesson.
#   - 0.5 points: it says that the floor belongs to the recipe and not to the language, but gives no evidence.
#
# As evidence against the extrapolation, accept the run at width 128, two floors that fit about equally well, the effect
# of luck, or the narrow range of the six sizes. The recipe may be the steps, text, depth, window or learning rate. As
# evidence for its effect, accept experiment 3 or 4, a run with other settings, or the model of lesson 12.

# %% [markdown]
# ## Next
#
# We made the model larger and left its design alone. When one run costs $10^{23}$ FLOPs, a part that is a little cheaper
# or a little better is worth a lot. **Which parts have been replaced since GPT-2, and what was wrong with them?** Lesson
# 14 builds the new ones.
#
# ## Papers
#
# - Kaplan et al. (2020), [Scaling Laws for Neural Language Models](https://arxiv.org/abs/2001.08361). Section 2.1 counts
#   parameters and FLOPs.
# - Brown et al. (2020), [Language Models are Few-Shot Learners](https://arxiv.org/abs/2005.14165): GPT-3. Try your
#   formula on the other sizes in its table 2.1.
# - Hoffmann et al. (2022), [Training Compute-Optimal Large Language Models](https://arxiv.org/abs/2203.15556):
#   Chinchilla. Compare its figure 3 with your valley.
