# %% [markdown]
# # 60 · Linear regression
#
# You have the sizes and the prices of some flats. **Which straight line predicts the price best?**
#
# In this lesson you will fit that line, wrap it in a module, and measure how well it fits.

# %%
import numpy as np
import torch
from torch import Tensor, nn

from grader import check, expect, ready, seed
from grader.earlier import cosine_similarity

# %% [markdown]
# ## 1. The best line
#
# The line $y = a x + b$ with the smallest squared error passes through the means $\bar{x}$ and $\bar{y}$:
#
# $$a = \frac{\sum_i (x_i - \bar{x})(y_i - \bar{y})}{\sum_i (x_i - \bar{x})^2} \qquad b = \bar{y} - a \bar{x}$$
#
# ### Exercise: `fit_line`
#
# `x` and `y` are NumPy arrays of shape `(n,)`. Return a dict with the keys `"slope"` and `"intercept"`, and a number
# under each.


# %%
def fit_line(x: np.ndarray, y: np.ndarray) -> dict:
    ### BEGIN SOLUTION
    dx, dy = x - x.mean(), y - y.mean()
    slope = (dx * dy).sum() / (dx * dx).sum()
    return {"slope": slope, "intercept": y.mean() - slope * x.mean()}
    ### END SOLUTION


# %%
check(fit_line)

# %% [markdown]
# ## 2. More than one feature
#
# With $D$ features, the slope becomes a vector $w$, and the prediction is $x \cdot w + b$.
#
# ### Exercise: `Regression`
#
# The parameters are given. Write `forward`, which takes `x` of shape `(n, D)` and returns `n` predictions.


# %%
class Regression(nn.Module):
    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.zeros(n_features))
        self.b = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        return (x * self.w).sum(dim=-1) + self.b
        ### END SOLUTION


# %%
check(Regression)

# %% [markdown]
# ## 3. How well does a line fit?
#
# The **correlation** of two lists of numbers is their cosine similarity, after each has had its mean taken away.
#
# ### Exercise: `correlation`
#
# `x` and `y` have shape `(n,)`. Return their correlation, as a tensor with no axes. You may use `cosine_similarity`
# from lesson 01.


# %%
def correlation(x: Tensor, y: Tensor) -> Tensor:
    ### BEGIN SOLUTION
    return cosine_similarity((x - x.mean())[None], (y - y.mean())[None])[0, 0]
    ### END SOLUTION


# %%
check(correlation)

# %% [markdown]
# **Predict.** Below, $y$ is exactly $x^2$, for $x$ on both sides of 0. Is the correlation near 1, or near 0?

# %% tags=["experiment"]
if ready(correlation):
    seed()
    x = torch.randn(10_000)
    found = correlation(x, x**2).item()
    print(f"correlation {found:.2f}")
    expect(abs(found) < 0.15, "the correlation is near 0")

# %% [markdown]
# ## Written question
#
# Does a correlation of 0 show that $y$ does not depend on $x$? Explain with the experiment.

# %% [markdown] written="zero_correlation" points=2
# **Model answer.** No. In the experiment $x$ decides $y$ completely, but the falling and the rising half cancel.
# The correlation only measures how well a straight line fits.
#
# **Rubric.**
#
# - 1 point: it says that a correlation of 0 does not rule out dependence, and gives the experiment as the
#   counterexample.
# - 1 point: it says that the correlation measures a straight-line relation only.
