"""Well-known exceptions, each with its cause. The first that fits counts."""

from grader.language import N_

# A pattern for "Type: message" and, on the next line, the student's code; the mistake's id; and the sentence.
COMMON = [
    (
        r"before Module\.__init__\(\) call|has no attribute '_(modules|parameters|buffers|backward_hooks)'",
        "missing-super-init",
        N_("An nn.Module must set itself up before it can hold anything. Is `super().__init__()` the first line?"),
    ),
    (
        r'missing the required "forward" function',
        "missing-forward",
        N_("A module is called through its method `forward`. Is there one, spelled so, inside the class?"),
    ),
    (
        r"^NotImplementedError: \n",
        "unfinished",
        N_("A `raise NotImplementedError()` is still there. Replace each one with your code."),
    ),
    (
        r"\n.*: (raise (?!NotImpl)|assert )",
        "valid-input-refused",
        N_("Your own test refuses an input that the task allows. Is its condition the right way round?"),
    ),
    (
        r"'(torch\.Size|Tensor|Parameter|numpy\.ndarray)' object is not callable"
        r"|'(tuple|int)' object is not callable.*\n.*\.(shape|size|ndim)\("
        r"|'(builtin_function_or_method|method)' object is not (subscriptable|iterable)",
        "brackets-mixed-up",
        N_("Round brackets call, and square ones index: `x.shape[0]` but `x.size(0)`. Which of the two is this?"),
    ),
    (
        r"^(Type|Attribute)Error: .*('tuple'|not tuple|tuple indices|concatenate tuple|\(tuple[,)])",
        "tuple-for-tensor",
        N_("A tuple is used as if it were a tensor. Does a call here return a pair, of which you need one half?"),
    ),
    (
        r"^(Type|Attribute)Error: .*torch\.return_types\.",
        "tuple-for-tensor",
        N_("Along an axis, `max`, `min` and `sort` return a pair: values and indices. Which half do you need?"),
    ),
    (
        r"Boolean value of Tensor with more than one value",
        "tensor-as-condition",
        N_("`if`, `and` and `or` need one truth value, and a tensor has many. Do you mean `is None`, `.any()` or `&`?"),
    ),
    (
        r"truth value of an array with more than one element",
        "tensor-as-condition",
        N_("Python's `max` and `if` need single numbers. Which NumPy function works element by element?"),
    ),
    (
        r"\(position 1\) must be Tensor, not (int|float)",
        "number-for-tensor",
        N_("This torch function takes only tensors. Which module has the same function for plain numbers?"),
    ),
    (
        r"^TypeError: .*('float' object cannot be interpreted as an integer|got \(float, dim=int\))",
        "float-for-count",
        N_("A count must be a whole number, and `/` always gives a float. Which division gives an int?"),
    ),
    (
        r"^TypeError: .*(builtin_function_or_method|'method')"
        r"|'(builtin_function_or_method|function)' object has no attr",
        "call-missing",
        N_("A method or function is used without being called. Are its brackets missing?"),
    ),
    (
        r"^TypeError: (unsupported operand.*'|.*must be Tensor, not )(?!Tensor|Parameter|None|Size)[A-Z]"
        r"|'(ReLU|GELU|SiLU|Tanh|Softmax|Dropout|Sigmoid)' object has no attribute",
        "layer-not-called",
        N_(
            "A layer is used as if it were a tensor. `nn.Name(...)` only makes the layer. Where is it called on "
            "your tensor?"
        ),
    ),
    (
        r"transpose\(\) (takes 2 positional|received an invalid|missing 2 required)|axes don't match array",
        "transpose-of-another-library",
        N_(
            "In torch, `transpose` swaps two axes and `permute` orders them all. In NumPy, `swapaxes` swaps two "
            "and `transpose` orders them all. Which do you need?"
        ),
    ),
    (
        r"'(Tensor|Parameter|numpy\.\w+)' object has no attribute|module '(torch|numpy|math)[\w.]*' has no attribute"
        r"|keyword argument '(axis|axes|dim|keepdims?|ddof|unbiased|shape|units|rate)'|step must be greater than zero"
        r"|invalid combination of arguments - got \([^)]*\b(ddof|axes|shape)=|name '(tf|jnp|jax|keras)' is not"
        r"|'numpy.ndarray' and 'Tensor'|'Tensor' and 'numpy.ndarray'|must be Tensor, not numpy",
        "habit-of-another-library",
        N_(
            "This name, argument or form does not exist here, and may be that of another library. Is this a "
            "tensor or a NumPy array, and how does its own library spell it?"
        ),
    ),
    (
        r"(single element can be converted to an index|one element tensors can be converted)"
        r".*\n.*torch\.(\w+_)?[tT]ensor\(",
        "tensor-of-tensors",
        N_("`torch.tensor` makes a tensor from numbers, not from a list of tensors. Which function stacks tensors?"),
    ),
    (
        r"(only (0-dimensional|length-1|size-1) arrays|only one element tensors) can be converted"
        r"|be converted to Scalar"
        r"|only integer (tensors of a single element|scalar arrays) can be converted",
        "tensor-for-number",
        N_(
            "One number is needed here, and this holds several. `math`, `float()`, `.item()` and `range` take "
            "only one. Which function works on a whole tensor or array, or should the loop go an axis deeper?"
        ),
    ),
    (
        r"tuple of ints, ?(but (found element of type|got)|not) float|slice indices must be integers"
        r"|integer argument expected"
        r"|invalid combination of arguments - got \((Tensor, )?float(, dim=int|, float|, int)*\)"
        r"|empty\(\) received an invalid"
        r"|can't multiply sequence by non-int of type 'float'"
        r"|'(repeats|dim|chunks|k|size)'.* must be .*int.*, not float"
        r"|indices must be integers or slices, not float|only integers, slices .*\(got float\)",
        "float-for-count",
        N_("A count must be a whole number, and `/` always gives a float. Which division gives an int?"),
    ),
    (
        r"used as indices must be|'indices' to have one of the following scalar types"
        r"|Expected dtype int\d+.* for index",
        "index-not-integer",
        N_("An index must be a tensor of integers or of booleans. Where did this one become a float?"),
    ),
    (
        r"operator, with (a|two) bool tensor|only supports boolean masks|operator\.invert"
        r"|expected condition to be a boolean"
        r"|\Wbitwise_(and|or)\w*\W not implemented",
        "mask-dtype",
        N_(
            "A boolean mask and numbers are mixed up here. `~`, `&`, `|` and `masked_fill` need booleans, and `-`"
            " needs numbers. Which dtype has yours?"
        ),
    ),
    (
        r"bitwise_xor|unsupported operand type\(s\) for \^",
        "caret-for-power",
        N_("In Python, `^` is not a power. Which operator is?"),
    ),
    (
        r"'list' object has no attribute|must be Tensor, not list|list indices must be integers or slices, not tuple"
        r"|unsupported operand type.*'list'",
        "list-for-tensor",
        N_("A Python list is used as if it were a tensor. Which function joins a list of tensors into one?"),
    ),
    (
        r"prob_dist must be 1 or 2 dim",
        "all-positions-sampled",
        N_(
            "A draw takes one row for each text, but the model gives one for each position. Which position do you need?"
        ),
    ),
    (
        r"does not require grad",
        "nothing-recorded",
        N_("Autograd has no record of how this was computed. Does recording start before the computation does?"),
    ),
    (
        r"^(Type|Attribute)Error: .*NoneType",
        "none-for-tensor",
        N_("Something here is None. Is it an optional argument that was left out, or a helper without `return`?"),
    ),
    (
        r"^AttributeError: '(?!Tensor|Parameter|numpy)[A-Z]\w*' object has no attribute",
        "attribute-name",
        N_("This attribute was never set. Is it spelled as in `__init__`, and stored there with `self.`?"),
    ),
    (
        r"^ModuleNotFoundError: ",
        "needs-package",
        N_("This package is not here, nor is any file from beside your notebook. Can you do without it?"),
    ),
    (
        r"^FileNotFoundError: ",
        "needs-file",
        N_("Grading has only the notebook, and no file from beside it. Can you compute those values in the notebook?"),
    ),
    (
        r"^NameError: ",
        "undefined-name",
        N_("Python does not know this name here. Is it misspelt, or does it need `self.` in front?"),
    ),
    (
        r"view size is not compatible with input tensor's size and stride",
        "view-after-transpose",
        N_("`view` cannot reorder memory, and this tensor is not contiguous. What can copy it when it must?"),
    ),
    (
        r"modified by an inplace operation",
        "in-place-breaks-backward",
        N_("A tensor that the backward pass needs was overwritten. Which line works in place, such as `+=`?"),
    ),
    (
        r"Can't call numpy\(\) on Tensor that requires grad",
        "left-torch",
        N_("Gradients cannot pass through NumPy. Which torch function does the same?"),
    ),
    (
        r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|not linked with support for (cuda|mps)",
        "device-hard-coded",
        N_("This names a device that is not here. Which device is the input on?"),
    ),
    (
        r"same dtype|expected scalar type|expected \w+ scalar type|mixed dtype",
        "wrong-dtype",
        N_("Two dtypes meet here. Does a tensor that you make follow the dtype of the input?"),
    ),
    (
        r"^MemoryError|can't allocate memory",
        "out-of-memory",
        N_("The cases are tiny, so something here grows without need."),
    ),
    (
        r"(too many|not enough) values to unpack.*\n.*\.(shape|size\(\))",
        "fixed-number-of-axes",
        N_(
            "This line expects another number of axes than the tensor has. Which shapes does the task allow? "
            "`x.shape[-1]` and `...` work for any number."
        ),
    ),
    (
        r"(too many|not enough) values to unpack|cannot unpack non-iterable|iteration over a 0-d",
        "unpacking-mismatch",
        N_(
            "The names on the left are not as many as the values on the right. What does the right side give: one"
            " tensor, or a pair?"
        ),
    ),
    (
        r"Dimension out of range|too many indices for|out of bounds for array of dimension|must be a (3D tensor|matrix)"
        r"|permute.*number of dimensions|t\(\) expects a tensor|einsum\(\): the number of subscripts"
        r"|tuple index out of range",
        "axis-count-differs",
        N_(
            "This line expects another number of axes than the tensor has. Was an axis dropped by an index or a "
            "reduction, or does the task allow more?"
        ),
    ),
    (
        r"must have same number of dimensions|zero-dimensional tensor .* cannot be concatenated",
        "joined-with-other-axes",
        N_(
            "Tensors can be joined only if they have equally many axes. Which of them has one too few, or one too many?"
        ),
    ),
    (
        r"Index tensor must have the same number of dimensions",
        "index-with-other-axes",
        N_("`gather` and `scatter` need an index with as many axes as the tensor. Would plain indexing do here?"),
    ),
    (
        r"Sizes of tensors must match except|stack expects each tensor",
        "joined-sizes-differ",
        N_("Tensors can be joined only if all their other axes agree. Along which axis should they grow?"),
    ),
    (
        r"is invalid for input of size|cannot reshape array|unflatten: Provided sizes",
        "reshape-count-differs",
        N_(
            "A reshape must keep the number of elements. Which of the sizes that you ask for is not that of this "
            "tensor?"
        ),
    ),
    (
        r"shapes cannot be multiplied|first two dimensions of batch2|mismatch in its core dimension|not aligned"
        r"|size mismatch, got|inconsistent tensor size",
        "inner-sizes-differ",
        N_(
            "A matrix product, or a linear layer, needs the last axis on the left to equal the one before the "
            "last on the right. Is a transpose missing, is the order reversed, or has a layer the wrong sizes?"
        ),
    ),
    (
        r"must match the (size of tensor|existing size)|could not (be )?broadcast|doesn't match the broadcast shape"
        r"|cannot be broadcast|does not broadcast|does not match the shape of the indexed tensor",
        "shapes-do-not-line-up",
        N_(
            "Two shapes do not broadcast. They are lined up from the right, and each pair must be equal or hold a"
            " 1. Which axis should meet which, and where is an axis of length 1 missing?"
        ),
    ),
    (
        r"index (\d+) is out of bounds for \w+ \d+ with size \1\b",
        "one-past-the-end",
        N_("Indices start at 0, so the last is one less than the size. Does a count or a loop go one too far?"),
    ),
    (
        r"^KeyError",
        "no-such-key",
        N_("This dictionary has no such key. Is it the right dictionary, and is it keyed by what you look up?"),
    ),
    (
        r"^UnboundLocalError",
        "not-set-on-this-path",
        N_(
            "This variable is set only under a condition that did not hold, or further down. What should it be in"
            " this case?"
        ),
    ),
    (
        r"^RecursionError",
        "calls-itself",
        N_("Your code calls itself without end. Does it use its own name where another function is meant?"),
    ),
    (
        r"^TypeError: .*(positional arguments? but \d+ (was|were) given|required positional argument"
        r"|unexpected keyword)"
        r"|got multiple values for argument",
        "arguments-do-not-fit",
        N_(
            "A call's arguments do not fit the definition. Compare both with the task: names, order, defaults, "
            "and `self` in a method."
        ),
    ),
    (
        r"leaf Variable that requires grad is being used in an in-place",
        "in-place-on-tracked",
        N_("A tensor that autograd tracks cannot be changed in place. Can you make a new tensor instead?"),
    ),
    (
        r"only for scalar outputs",
        "loss-not-one-number",
        N_("The backward pass starts from one number. What shape has your loss?"),
    ),
    (
        r"can't optimize a non-leaf|params argument given to the optimizer",
        "optimizer-needs-parameters",
        N_("An optimizer takes a list of tensors that are tracked and not computed from others. What do you give it?"),
    ),
    (
        r"can require gradients|could not infer output dtype|result type \w+ can't be cast"
        r"|not implemented for '(Long|Bool|Int)'",
        "integers-for-floats",
        N_("This step needs floats, and the tensor holds integers or booleans. Where is its dtype chosen?"),
    ),
    (
        r"^AttributeError: '(float|int)' object has no attribute",
        "number-for-tensor",
        N_("A plain number is used as if it were a tensor. Where did it leave torch, or was it never a tensor?"),
    ),
    (
        r"probability tensor contains",
        "not-probabilities",
        N_("A draw needs probabilities, which are finite and not negative. Are these still logits?"),
    ),
]
