# %% [markdown]
# # 06 · Residual connections
#
# Attention mixes the positions, and the feed-forward network works on each one alone. One round of the two is not
# much, so a Transformer goes through them a dozen times, or a hundred. **What does it take to train a deep stack of
# layers?**
#
# In this lesson you will
#
# - train shallow and deep networks on one task, with and without one extra `+`;
# - build an instrument that measures the gradient at every layer;
# - put a popular experiment to the test.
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
from grader.lessons.training import initialise, smoothed, train

device = get_device()

# %% tags=["figure"]
diagrams.model_map("residual")

# %% [markdown]
# ## 1. Learn only the change
#
# Thirty editors are to improve an essay, one after another. If each must write it out afresh, every one of them
# has to be good, or the essay is lost. If each only marks corrections on the same copy, an editor with nothing to
# say does no harm.
#
# A plain layer, $y = f(x)$, writes the vector out afresh. A **residual connection** marks corrections:
#
# $$y = x + f(x)$$
#
# The function $f$ is called the **sublayer**. In a Transformer it is attention or the feed-forward network. It
# has to learn only $y - x$, what is left over when you take the input from the output: the *residual*. The route
# by which $x$ goes round the sublayer is the **skip path**.

# %% tags=["figure"]
diagrams.chain(
    "A residual connection",
    ["x", "sublayer f", "+", "y"],
    shapes={0: "(B, T, D)", 1: "(B, T, D)", 3: "(B, T, D)"},
    skips=[(0, 2)],
    lit=[2],
)

# %% [markdown]
# **By hand.** With $x$ = `[1, 2]` and $f(x)$ = `[0.1, -0.3]`, what is $y$? And what must $f$ return if the best
# thing to do with $x$ is to leave it alone?

# %%
x, change = torch.tensor([1.0, 2.0]), torch.tensor([0.1, -0.3])
print("y:", x + change)

# %% [markdown] tags=["afterwards"]
# To leave $x$ alone, $f$ must return zeros. That is easy: small weights will nearly do it. A plain layer that wants
# to leave $x$ alone must rebuild it exactly, through its matrices and its ReLU.

# %% [markdown]
# The sum has one condition: **$f(x)$ must have the shape of $x$**. That is why the feed-forward network narrows back
# to $D$, and why multi-head attention ends with $D$ features. Do not count on an error to tell you when you break the
# rule:

# %%
try:
    torch.zeros(2, 5, 8) + torch.zeros(2, 5, 32)
except RuntimeError:
    print("8 features + 32 features: an error")

total = torch.zeros(2, 5, 8) + torch.zeros(2, 5, 1)
print("8 features + 1 feature: no error, and the shape is", tuple(total.shape))

# %% [markdown]
# The second sum broadcasts, and quietly adds the same number to all eight features.
#
# ### Exercise: `Residual`
#
# Write a module that puts a residual connection round any other module. Keep the module that you are given as the
# attribute `sublayer`. `forward` takes `x` of any shape, and returns the sum of `x` and the sublayer's output for
# `x`. Change neither of the two in place.
#
# <details><summary>Hint 1</summary>
#
# A module that is stored as an attribute of another becomes part of it, parameters and all. You did this with
# `nn.Linear` in lesson 05. How did you run it there?
#
# </details>
# <details><summary>Hint 2</summary>
#
# For tensors, `+` makes a new tensor and `+=` does not. It overwrites the numbers on its left, which the caller or
# the backward pass may still need.
#
# </details>


# %%
class Residual(nn.Module):
    """Add a sublayer's output to its input."""

    def __init__(self, sublayer: nn.Module) -> None:
        super().__init__()
        ### BEGIN SOLUTION
        self.sublayer = sublayer
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        return x + self.sublayer(x)
        ### END SOLUTION


# %%
check(Residual)

# %% [markdown] why="Residual"
# Storing the sublayer as an attribute makes its parameters those of the `Residual`, so the optimizer, `.to(device)`
# and `.eval()` all reach it. The connection itself has nothing to learn. The sum is written with `+`, which makes a
# new tensor. `+=` would overwrite the caller's `x` or the sublayer's output, and the backward pass may need either.

# %% [markdown]
# ## Experiment: 2 layers and 16
#
# The task is to copy a vector of 8 random numbers and make a modest change to it. We train stacks of 2 and of 16
# small feed-forward networks, plain and wrapped in your `Residual`. The loss is the **mean squared error**: the
# squared gap between output and target, averaged over all the numbers. A model that ignores its input can do no
# better than about 1.1.
#
# As before, `initialise` gives a model fresh random weights, and `train` repeats the optimizer step of lesson 00.
#
# **Predict.** The deep plain stack has eight times the parameters of the shallow one. Does it end with a lower
# loss, the same, or a higher one?

# %% tags=["experiment"]
if ready(Residual):

    def copying_loss() -> Tensor:
        x = torch.randn(64, 8).to(device)
        return F.mse_loss(model(x), x + 0.5 * x.flip(-1).abs())  # the target: x plus a modest change

    runs = {}
    for depth in (2, 16):
        for kind in ("plain", "residual"):
            seed()
            stack = [nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 8)) for _ in range(depth)]
            if kind == "residual":
                stack = [Residual(layer) for layer in stack]
            model = initialise(nn.Sequential(*stack)).to(device)
            name = f"{depth} layers, {kind}"
            runs[name] = train(model, copying_loss, steps=200, lr=3e-3, label=name)

    losses = {name: smoothed(run.losses) for name, run in runs.items()}
    plots.curves(losses, "Learning to make a modest change", "step", "mean squared error", log_y=True)
    expect(
        runs["16 layers, plain"].final_loss > max(0.6, 2 * runs["2 layers, plain"].final_loss),
        "depth hurts the plain stack",
    )
    expect(
        max(runs["2 layers, residual"].final_loss, runs["16 layers, residual"].final_loss) < 0.1,
        "both residual stacks learn",
    )

# %% [markdown] tags=["afterwards"]
# The deep plain stack has learned little, while the shallow one is well on its way. This is not for lack of
# room: the 14 extra layers could pass their input on unchanged, and match the shallow stack. Training does not
# find that solution. With residual connections, and not one parameter more, both depths learn the task.
#
# Our task favours residual connections, since its target is close to its input. But the plain stack has a
# trouble that does not come from the task, and to see it we must look at the gradient.

# %% [markdown]
# ## 2. The way back
#
# Take layers that work on a single number. By the chain rule, the gradient that reaches the first layer is the
# gradient at the output, times the slope of every layer on the way. A residual connection changes that slope:
#
# $$y = f(x) \;\Rightarrow\; \frac{dy}{dx} = f'(x) \qquad\qquad
# y = x + f(x) \;\Rightarrow\; \frac{dy}{dx} = 1 + f'(x)$$
#
# **By hand.** Three sublayers have the slopes 0.1, -0.2 and 0.1. What is the slope of the whole stack, plain and
# with residual connections?

# %%
slopes = torch.tensor([0.1, -0.2, 0.1])
print(f"plain:    {slopes.prod():.3f}")
print(f"residual: {(1 + slopes).prod():.3f}")

# %% [markdown] tags=["afterwards"]
# A product of small numbers is soon next to nothing. That is the **vanishing gradient**: the first layers hear
# almost nothing of the loss. A product of numbers near 1 lasts much longer.

# %% [markdown]
# With $D$ features the slope becomes a `(D, D)` matrix, the **Jacobian**. Its entry $(i, j)$ says how fast output
# $i$ moves when input $j$ moves. The 1 becomes the identity matrix $I$:
#
# $$\frac{\partial y}{\partial x} = I + \frac{\partial f}{\partial x}$$
#
# Multiply out such sums for a whole stack, and one term is $I \cdot I \cdots I = I$. It is a direct path
# from the loss to every layer, and it passes through no weights at all.
#
# Here is the Jacobian of one small sublayer, alone and inside your `Residual`. Compare the diagonals.

# %% tags=["experiment"]
if ready(Residual):
    seed()
    small, point = initialise(nn.Sequential(nn.Linear(5, 20), nn.ReLU(), nn.Linear(20, 5))), torch.randn(5)
    alone = torch.autograd.functional.jacobian(small, point)
    wrapped = torch.autograd.functional.jacobian(Residual(small), point)
    jacobians = {"Jacobian of f(x)": alone, "Jacobian of x + f(x)": wrapped}
    plots.heatmaps(jacobians, xlabel="input feature", ylabel="output feature", scale="slope", numbers=True)
    expect(torch.allclose(wrapped - alone, torch.eye(5), atol=1e-5), "the skip path adds 1 along the diagonal")

# %% [markdown]
# You may read that the gradient through a residual connection is therefore "always at least 1". It is not. The
# direct path is one term of a sum, and the other can work against it.
#
# **By hand.** Find a sublayer $f$ for which no gradient at all gets through $x + f(x)$.
#
# <details><summary>Answer</summary>
#
# Take $f(x) = -x$. Then $y = 0$ whatever $x$ is, and the slope is $1 + (-1) = 0$. Small random weights are very
# unlikely to cancel the skip path like this, but nothing forbids it.
#
# </details>
#
# ## 3. An instrument for gradients
#
# We want to know how much gradient reaches each layer of a real stack. For a gradient we need a loss, which is
# one number. We pick a fixed tensor `direction`, shaped like the output, multiply the two element by element, and
# add everything up. The gradient of that loss at the output is `direction` itself. So we choose what goes in at
# the top, and watch what becomes of it.
#
# To give a gradient's size as one number we use its **L2 norm**: square all its elements, add them, and take the
# root. For `[3, 4]` it is 5.
#
# One thing about PyTorch is new. `backward` works out the gradient of every tensor on the way, but it stores only
# those of the **leaves**: the parameters, and the tensors that you made yourself and asked it to track. There are
# two ways to get the gradient of a tensor in the middle.

# %%
a = torch.tensor(2.0, requires_grad=True)  # a leaf
b = 3 * a  # a tensor in the middle
b.retain_grad()  # ask, before the backward pass, for its gradient to be kept
(b**2).backward()
print("stored by backward:", a.grad, b.grad)

a = torch.tensor(2.0, requires_grad=True)
b = 3 * a
print("returned by autograd.grad:", torch.autograd.grad(b**2, [a, b]))
print("which stores nothing:", a.grad)

# %% [markdown]
# Three more methods decide what is tracked:
#
# | Call | What it does |
# |---|---|
# | `t.requires_grad_()` | Switches tracking on for `t` itself. The final `_` means "in place". |
# | `t.clone()` | Returns a copy that stays connected: its gradient flows on into `t`. |
# | `t.detach()` | Returns an untracked tensor with the same numbers. No gradient flows from it into `t`. |
#
# ### Exercise: `gradient_norms`
#
# `layers` is a list of one or more modules. Run `x` through them in order. The loss is the sum of all the elements
# of `output * direction`. Return a list of Python floats, one per layer, first layer first: the L2 norm, over the
# whole tensor, of the loss's gradient at that layer's **input**. The first entry thus belongs to `x`, and the last
# layer's output has none.
#
# An instrument should not disturb what it measures. `x` may or may not be tracked when you get it, and may
# already have a gradient. Leave `x.requires_grad`, `x.grad` and the list `layers` as you found them.
#
# <details><summary>Hint 1</summary>
#
# A loop that overwrites one variable forgets the tensors in between. Which of them will you need once the loss is
# known, and where can you keep them?
#
# </details>
# <details><summary>Hint 2</summary>
#
# You need a tracked tensor with the numbers of `x`, and no connection to `x`. No single row of the table gives
# you that.
#
# </details>
# <details><summary>Hint 3</summary>
#
# A tensor with one element is not yet a Python float. Lesson 00 showed how to take the number out.
#
# </details>


# %%
def gradient_norms(layers: list[nn.Module], x: Tensor, direction: Tensor) -> list[float]:
    """Return the size of the gradient at each layer's input, first layer first."""
    ### BEGIN SOLUTION
    h = x.detach().requires_grad_()
    inputs = []
    for layer in layers:
        inputs.append(h)
        h = layer(h)
    loss = (h * direction).sum()
    gradients = torch.autograd.grad(loss, inputs)
    return [gradient.norm().item() for gradient in gradients]
    ### END SOLUTION


# %%
check(gradient_norms)

# %% [markdown] why="gradient_norms"
# `detach` cuts the link to the caller's `x`, and `requires_grad_` then switches tracking on for the new tensor alone.
# Each `h` is kept *before* its layer runs, so the list holds the inputs and not the outputs. `torch.autograd.grad`
# returns the gradients of tensors in the middle, and stores nothing, whereas `backward` would add to the `.grad` of
# every parameter. `item` turns each norm into a Python float.

# %% [markdown]
# ## Experiment: 31 layers deep
#
# Each layer is a `Linear` and a ReLU, 32 features wide, with weights of PyTorch's usual size. Both stacks use the
# very same weights. A gradient of size 1 goes in at the top.
#
# **Predict.** How much of it reaches the first layer of the plain stack: a tenth, a thousandth, or far less?

# %% tags=["experiment"]
if ready(Residual, gradient_norms):
    seed()
    plain = [initialise(nn.Sequential(nn.Linear(32, 32), nn.ReLU())).to(device) for _ in range(31)]
    start, direction = torch.randn(16, 32).to(device), torch.randn(16, 32).to(device)
    direction = direction / direction.norm()

    stacks = {"plain": plain, "residual": [Residual(layer) for layer in plain]}
    sizes = {name: gradient_norms(layers, start, direction) for name, layers in stacks.items()}
    for name, norms in sizes.items():
        print(f"{name}: {norms[-1]:.3g} at the last layer, {norms[0]:.3g} at the first")

    axis = "layer (the gradient travels from right to left)"
    plots.curves(sizes, "The gradient at each layer's input", axis, "L2 norm", x=range(1, 32), log_y=True)
    expect(1e-15 < sizes["plain"][0] < 1e-10, "roughly 1e-13 or 1e-12 of the gradient gets through the plain stack")
    expect(min(sizes["residual"]) > 0.5, "every layer of the residual stack gets a gradient")
    expect(30 < sizes["residual"][0] < 3000, "the residual stack's gradient grows to some hundreds")

# %% [markdown] tags=["afterwards"]
# Read the plot from right to left. Each plain layer passes on about 0.4 of what it receives, and $0.4^{31}$ is
# below $10^{-12}$, a millionth of a millionth. In the residual stack every layer gets a gradient. It even grows,
# to some hundreds. Keep that in mind for the end of the lesson.

# %% [markdown]
# ### Other weights, and a norm
#
# Is that curve the fate of every plain stack? We try two changes on ours, still without skip paths. One multiplies
# every weight by a constant. The other ends each layer with `nn.LayerNorm`, which for today is a black box that
# shifts and rescales each vector so that its features have a mean of 0 and a spread of 1.
#
# **Predict.** Does either of them keep the gradient near 1?

# %% tags=["experiment"]
if ready(Residual, gradient_norms):
    changed = {}
    for gain in (1, 2.45, 4):
        seed()
        layers = [initialise(nn.Sequential(nn.Linear(32, 32), nn.ReLU())).to(device) for _ in range(31)]
        for layer in layers:
            layer[0].weight.data *= gain
        changed[f"weights × {gain}"] = gradient_norms(layers, start, direction)
    normed = [nn.Sequential(layer, nn.LayerNorm(32)).to(device) for layer in plain]
    changed["weights × 1, LayerNorm"] = gradient_norms(normed, start, direction)

    plots.curves(changed, "Four stacks without skip paths", axis, "L2 norm", x=range(1, 32), log_y=True)
    expect(0.01 < changed["weights × 2.45"][0] < 30, "with well-chosen weights the gradient stays near 1")
    expect(changed["weights × 4"][0] > 1e4, "with larger weights the gradient explodes")
    expect(changed["weights × 1, LayerNorm"][0] > 10, "with a LayerNorm in each layer the gradient grows")

# %% [markdown] tags=["afterwards"]
# The 0.4 came from the size of our weights. A factor of 2.45, or $\sqrt{6}$, is just right for these layers: it is
# known as *He initialisation*. With less the gradient vanishes, and with more it **explodes**. It is a narrow ridge,
# and nothing holds the weights on it once training moves them. With a LayerNorm in each layer, the gradient grows
# instead of vanishing.
#
# So the fair claim is this. In a plain stack, all of the gradient must pass through every layer's weights, and its
# fate depends on their size. A residual stack also has a path that does not depend on them.

# %% [markdown]
# ## 4. A popular experiment
#
# Why the random `direction`? It would be simpler to take `output.sum()` as the loss, which is a direction of all
# ones. A popular version of this experiment does so, with a LayerNorm at the end of each sublayer. Here it is beside
# ours, with one addition: we also run both on a single layer.
#
# **Predict.** With a direction of all ones, how much gradient gets through 31 plain layers? And through one?

# %% tags=["experiment"]
if ready(Residual, gradient_norms):
    seed()
    vector = torch.randn(32).to(device)
    directions = {"all ones": torch.ones(32).to(device), "random": torch.randn(32).to(device)}
    found = {}
    for name, towards in directions.items():
        for depth in (31, 1):
            without = gradient_norms(normed[:depth], vector, towards)[0]
            with_skips = gradient_norms([Residual(layer) for layer in normed[:depth]], vector, towards)[0]
            found[name, depth] = without, with_skips
            print(f"depth {depth:>2}:  plain {without:>8.3f}   residual {with_skips:>7.3f}   direction: {name}")

    expect(
        all(np.allclose(found["all ones", depth], (0, math.sqrt(32)), atol=0.05) for depth in (31, 1)),
        "all ones gives 0 and 5.657",
    )
    expect(found["random", 1][0] > 1, "a random direction shows that one plain layer passes a gradient")

# %% [markdown] tags=["afterwards"]
# The first row seems to say it all: 0 without residual connections, 5.657 with them. But the second row says the
# same for *one* layer, so depth cannot be the cause.
#
# The features that leave a new LayerNorm have a mean of 0, so their sum is 0 whatever went in. The plain stack's
# loss is a constant, and the gradient of a constant is 0. In the residual stack each sublayer adds 0 to the sum,
# so the loss is just the sum of the input. Its gradient is 32 ones, with the norm $\sqrt{32} = 5.657$. Neither
# number has anything to do with the weights. A random direction has no such blind spot: in the last two rows, the
# very same plain layers pass on plenty of gradient.
#
# The popular experiment gives the answer that you hope for, and measures nothing. When a result agrees with you, run
# it once more in a setting where it ought to fail.

# %% [markdown]
# ## 5. The residual stream
#
# Follow the skip paths through a stack, and you find one vector per token that runs from the embedding to the
# top. It is called the **residual stream**. Each sublayer reads from it and adds to it, and none replaces it:
#
# $$x_3 = x_0 + f_1(x_0) + f_2(x_1) + f_3(x_2)$$

# %% tags=["figure"]
diagrams.chain(
    "The residual stream",
    ["x₀", "f₁", "+", "f₂", "+", "f₃", "+", "x₃"],
    shapes={2: "x₁", 4: "x₂"},
    skips=[(0, 2), (2, 4), (4, 6)],
    lit=[2, 4, 6],
)

# %% [markdown]
# **Predict.** Our input has features of size about 1. How large are they after the 31 residual layers?

# %% tags=["experiment"]
if ready(Residual, gradient_norms):
    stream, typical = start, [start.abs().mean().item()]
    for layer in stacks["residual"]:
        stream = layer(stream)
        typical.append(stream.abs().mean().item())
    plots.curves({"residual": typical}, "The size of the residual stream", "layers passed", "mean absolute value")
    expect(typical[-1] > 100 * typical[0], "the stream grows more than a hundredfold")

# %% [markdown] tags=["afterwards"]
# It has grown more than a hundredfold, as the gradient did on its way down. Residual connections have cured one
# trouble and brought another.

# %% [markdown]
# ## Common failures
#
# | What you see | Likely cause |
# |---|---|
# | A shape error at the `+` | The sublayer does not return $D$ features. |
# | The caller's `x` changes, or `backward` reports an "inplace operation" | The sum is written with `+=`. |
# | `.grad` is `None` for a tensor in the middle | Only leaves keep their gradient, unless you ask beforehand. |
# | A gradient that changes each time you measure it | `backward` adds to a `.grad` that is already there. |
# | A gradient of exactly 0, or the same at every depth | The loss does not depend on the layers. |
#
# ## Summary
#
# - A residual connection computes $x + f(x)$. The sublayer learns only the change, and must keep the shape.
# - Its Jacobian is $I + \partial f / \partial x$: a direct path for the gradient, but no promise about its size.
# - Without that path, the gradient in a deep stack vanishes or explodes unless the weights are just the right size.
# - The residual stream collects what every sublayer adds, and so it grows.
#
# ## Written question
#
# A friend says: "The derivative of $x + f(x)$ is $1 + f'(x)$, so with residual connections the gradient can never
# shrink." Say what is wrong with this, with an example of your own in numbers. Then explain why residual
# connections help a deep stack all the same. Three to five sentences are enough.

# %% [markdown] written="what_the_skip_path_promises" points=2
# **Model answer.** The slope $f'(x)$ can be negative, and then $1 + f'(x)$ can be smaller than 1. With
# $f(x) = -0.5x$ in each of ten layers, the gradient is multiplied by $0.5^{10}$, about a thousandth. But the
# sublayers of a new network have small slopes, so each factor is near 1, where in a plain stack it would be
# near 0. Multiplied out, the product has one term that passes through no sublayer, so the first layers get a gradient
# unless the other terms happen to cancel it.
#
# **Rubric.**
#
# - 1 point: it says that a negative slope can shrink or cancel the gradient, and gives a correct example.
#   - 0.5 points: it says that a negative slope can shrink or cancel the gradient, but gives no example.
# - 1 point: it gives a true reason why residual connections help the gradient through a deep stack.
#   - 0.5 points: it says that the gradient flows better with residual connections, but gives no reason.
#
# Accept either of two reasons: the skip paths give a term that passes through no weights, or small slopes give factors
# near 1 instead of near 0.

# %% [markdown]
# ## Next
#
# We can now stack many layers, because each one only adds to the vector that passes through it. But nothing is
# ever taken away. **What keeps those sums from growing out of hand?** Lesson 07 opens today's black box.
#
# ## Papers
#
# - He, Zhang, Ren and Sun (2015), [Deep Residual Learning for Image Recognition](https://arxiv.org/abs/1512.03385).
# - He, Zhang, Ren and Sun (2016), [Identity Mappings in Deep Residual Networks](https://arxiv.org/abs/1603.05027).
# - He, Zhang, Ren and Sun (2015), [Delving Deep into Rectifiers](https://arxiv.org/abs/1502.01852), for the factor
#   that keeps a plain stack's gradient steady.
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), section 3.1.
