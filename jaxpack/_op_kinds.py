"""JAX's primitives by kind. Names, because not every version exports every primitive."""

ELEMENTWISE = frozenset(
    """
    abs acos acosh acospi add add_any and asin asinh asinpi atan atan2 atan2pi atanh atanpi
    bessel_i0e bessel_i1e cbrt ceil clamp clz complex conj convert_element_type copy cos cosh
    cospi digamma div eq eq_to erf erf_inv erfc exp exp2 exp2m1 expm1 floor fma fmuladd ge gt
    imag integer_pow is_finite le le_to lgamma log log1p log2 log2p1 logistic lt lt_to max min
    mul name ne neg nextafter not one_minus_square or population_count pow pvary real
    reduce_precision rem round rsqrt select_n shift_left shift_right_arithmetic
    shift_right_logical sign sin sinh sinpi sqrt square stop_gradient sub tan tanh tanpi xor
    """.split()  # noqa: SIM905
)

REDUCTIONS = frozenset(
    {"reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_prod", "reduce_sum"}
    | {"reduce_xor", "argmax", "argmin"}
)

RESHAPES = frozenset({"reshape", "squeeze"})

# Each only rearranges elements, and can fuse with its neighbours.
MOVES = frozenset(
    {"broadcast_in_dim", "concatenate", "dynamic_slice", "gather", "pad", "rev", "slice", "split"}
    | {"transpose"}
)

# Each runs one jaxpr once, on its own operands in order.
CALLS = frozenset(
    {
        "jit",
        "closed_call",
        "eval_jaxpr",
        "custom_jvp_call",
        "custom_vjp_call",
        "remat2",
        "checkpoint",
    }
)

# Each takes its operands from memory, and leaves its results there, in the default layout.
CUSTOM_CALLS = frozenset({"ffi_call", "mpmd_map", "pallas_call"})

CONTROL_FLOW = frozenset({"cond", "scan", "while"})

LAYOUT_CHANGES = frozenset({"pack", "unpack"})
