"""SA-NCF's layers and attention as Triton kernels. `cuda.py` launches them, and `fused.py` derives them.

Hidden states lie in memory as (pairs, depth, width). No kernel uses atomic additions, so results repeat.
"""

# Triton reads annotations as a kernel's signature, and takes only `constexpr` there.
# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def _product(
    left, left_ok, left_step, right, right_ok, right_step, size, SLAB: tl.constexpr, PRECISION: tl.constexpr
):
    """Rows that start at the pointers `left` (m, 1), times columns that start at `right` (1, n).

    Only a slab of each is on the chip at a time, so any width fits any card.
    """
    total = tl.zeros((left.shape[0], right.shape[1]), tl.float32)
    for start in range(0, size, SLAB):
        k = start + tl.arange(0, SLAB)
        a = tl.load(left + k[None, :] * left_step, left_ok & (k[None, :] < size), 0.0)
        b = tl.load(right + k[:, None] * right_step, right_ok & (k[:, None] < size), 0.0)
        total = tl.dot(a, b, total, input_precision=PRECISION)
    return total


@triton.jit
def _layer(
    inputs,
    weight,
    bias,
    kept,
    states,
    at,
    present,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    SLAB: tl.constexpr,
    PRECISION: tl.constexpr,
):
    for start in range(0, WIDTH, COLUMNS):
        j = start + tl.arange(0, COLUMNS)[None, :]
        z = _product(inputs, present, 1, weight + j * INPUTS, j < WIDTH, 1, INPUTS, SLAB, PRECISION)
        # By default, `maximum` would turn a NaN into zero.
        h = tl.maximum(z + tl.load(bias + j, j < WIDTH, 0.0), 0.0, propagate_nan=tl.PropagateNan.ALL)
        if kept is not None:
            h *= tl.load(kept + at + j, present & (j < WIDTH), 0.0)
        tl.store(states + at + j, h, present & (j < WIDTH))


@triton.jit(do_not_specialize=["n", "depth"])
def layers(
    x,
    first,
    later,
    biases,
    kept,
    states,
    n,
    depth,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SLAB: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """A block takes its pairs through all layers. `kept` holds dropout's factors, or is None."""
    pairs = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    at, present = pairs * depth * WIDTH, pairs < n
    _layer(
        x + pairs * INPUTS, first, biases, kept, states, at, present, INPUTS, WIDTH, COLUMNS, SLAB, PRECISION
    )
    for k in tl.range(1, depth, num_stages=1):
        tl.debug_barrier()  # each thread reads what others have just stored
        here, weight, bias = at + k * WIDTH, later + (k - 1) * WIDTH * WIDTH, biases + k * WIDTH
        _layer(
            states + here - WIDTH,
            weight,
            bias,
            kept,
            states,
            here,
            present,
            WIDTH,
            WIDTH,
            COLUMNS,
            SLAB,
            PRECISION,
        )


@triton.jit(do_not_specialize=["n", "depth"])
def layers_backward(
    grad_states,
    first,
    later,
    states,
    grad_z,
    grad_x,
    scale,
    n,
    depth,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SLAB: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """dz_k = (dh_k + W_(k+1)^T dz_(k+1)) where h_k > 0, times dropout's `scale`. Then dx = W_1^T dz_1."""
    pairs = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    at, present = pairs * depth * WIDTH, pairs < n
    for step in tl.range(depth, num_stages=1):
        k = depth - 1 - step
        here, weight = at + k * WIDTH, later + k * WIDTH * WIDTH
        for start in range(0, WIDTH, COLUMNS):
            j = start + tl.arange(0, COLUMNS)[None, :]
            inside = present & (j < WIDTH)
            grad, h = tl.load(grad_states + here + j, inside, 0.0), tl.load(states + here + j, inside, 0.0)
            if step > 0:
                grad += _product(
                    grad_z + here + WIDTH, present, 1, weight + j, j < WIDTH, WIDTH, WIDTH, SLAB, PRECISION
                )
            tl.store(grad_z + here + j, tl.where(h <= 0, 0.0, grad * scale), inside)
        tl.debug_barrier()
    for start in range(0, INPUTS, COLUMNS):
        j = start + tl.arange(0, COLUMNS)[None, :]
        grad = _product(grad_z + at, present, 1, first + j, j < INPUTS, INPUTS, WIDTH, SLAB, PRECISION)
        tl.store(grad_x + pairs * INPUTS + j, grad, present & (j < INPUTS))


@triton.jit(do_not_specialize=["n", "depth"])
def weight_gradients(
    grad_z,
    x,
    states,
    grad_first,
    grad_later,
    grad_biases,
    n,
    depth,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
    SLAB: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """A block adds up one tile of dW_k = dz_k^T h_(k-1) over the pairs, and db_k on the way."""
    k = tl.program_id(0)
    i, j = tl.program_id(1) * TILE + tl.arange(0, TILE), tl.program_id(2) * TILE + tl.arange(0, TILE)
    if k == 0:
        inputs, stride, size, out = x, INPUTS, INPUTS, grad_first
    else:
        inputs, stride, size, out = (
            states + (k - 1) * WIDTH,
            depth * WIDTH,
            WIDTH,
            grad_later + (k - 1) * WIDTH * WIDTH,
        )
    total, sums = tl.zeros((TILE, TILE), tl.float32), tl.zeros((SLAB, TILE), tl.float32)
    for start in range(0, n, SLAB):
        pairs = start + tl.arange(0, SLAB).to(tl.int64)[:, None]
        dz = tl.load(
            grad_z + (pairs * depth + k) * WIDTH + i[None, :], (pairs < n) & (i[None, :] < WIDTH), 0.0
        )
        h = tl.load(inputs + pairs * stride + j[None, :], (pairs < n) & (j[None, :] < size), 0.0)
        total += tl.dot(tl.trans(dz), h, input_precision=PRECISION)
        sums += dz
    tl.store(out + i[:, None] * size + j[None, :], total, (i[:, None] < WIDTH) & (j[None, :] < size))
    if tl.program_id(2) == 0:
        tl.store(grad_biases + k * WIDTH + i, tl.sum(sums, 0), i < WIDTH)


@triton.jit
def _attend(
    own, output, depth, WIDTH: tl.constexpr, LAYERS: tl.constexpr, SLAB: tl.constexpr, PRECISION: tl.constexpr
):
    """For the states of one pair: the attention A, the values v_j = w_s . h_j, and w_last . h_last."""
    i, j = tl.arange(0, LAYERS)[:, None], tl.arange(0, LAYERS)[None, :]
    affinity = tl.zeros((LAYERS, LAYERS), tl.float32)
    values, last = tl.zeros((LAYERS, SLAB), tl.float32), tl.zeros((SLAB,), tl.float32)
    for start in range(0, WIDTH, SLAB):
        c = start + tl.arange(0, SLAB)
        h = tl.load(own + i * WIDTH + c[None, :], (i < depth) & (c[None, :] < WIDTH), 0.0)
        affinity = tl.dot(h, tl.trans(h), affinity, input_precision=PRECISION)
        values += h * tl.load(output + c, c < WIDTH, 0.0)[None, :]
        last += tl.load(own + (depth - 1) * WIDTH + c, c < WIDTH, 0.0) * tl.load(
            output + WIDTH + c, c < WIDTH, 0.0
        )
    affinity = tl.where(j < depth, tl.where(i == j, 0.0, affinity), -float("inf"))
    weights = tl.exp(affinity - tl.max(affinity, 1)[:, None])
    return tl.where(i < depth, weights / tl.sum(weights, 1)[:, None], 0.0), tl.sum(values, 1), tl.sum(last)


@triton.jit(do_not_specialize=["depth"])
def score(
    states,
    output,
    bias,
    scores,
    depth,
    WIDTH: tl.constexpr,
    LAYERS: tl.constexpr,
    SLAB: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """A block scores one pair."""
    pair = tl.program_id(0).to(tl.int64)
    attention, values, last = _attend(
        states + pair * depth * WIDTH, output, depth, WIDTH, LAYERS, SLAB, PRECISION
    )
    tl.store(scores + pair, tl.sum(tl.sum(attention, 0) * values) + last + tl.load(bias))


@triton.jit(do_not_specialize=["depth"])
def score_backward(
    grad_scores,
    states,
    output,
    grad_states,
    grad_outputs,
    depth,
    WIDTH: tl.constexpr,
    LAYERS: tl.constexpr,
    SLAB: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """Computes the attention again. `grad_outputs` gets each pair's share of the output weights' gradient."""
    pair = tl.program_id(0).to(tl.int64)
    at, grad = pair * depth * WIDTH, tl.load(grad_scores + pair)
    attention, values, _ = _attend(states + at, output, depth, WIDTH, LAYERS, SLAB, PRECISION)
    i, j = tl.arange(0, LAYERS)[:, None], tl.arange(0, LAYERS)[None, :]
    means, importance = tl.sum(attention * values[None, :], 1)[:, None], tl.sum(attention, 0)[:, None]
    grad_affinity = tl.where(i == j, 0.0, attention * (values[None, :] - means))
    symmetric = grad_affinity + tl.trans(grad_affinity)
    for start in range(0, WIDTH, SLAB):
        c = start + tl.arange(0, SLAB)[None, :]
        cells, inside = at + i * WIDTH + c, (i < depth) & (c < WIDTH)
        h = tl.load(states + cells, inside, 0.0)
        grad_h = tl.dot(symmetric, h, input_precision=PRECISION) + importance * tl.load(
            output + c, c < WIDTH, 0.0
        )
        grad_h += tl.where(i == depth - 1, tl.load(output + WIDTH + c, c < WIDTH, 0.0), 0.0)
        tl.store(grad_states + cells, grad * grad_h, inside)
        out, last = (
            grad_outputs + pair * 2 * WIDTH + c,
            tl.load(states + at + (depth - 1) * WIDTH + c, c < WIDTH, 0.0),
        )
        tl.store(out, grad * tl.sum(importance * h, 0, keep_dims=True), c < WIDTH)
        tl.store(out + WIDTH, grad * last, c < WIDTH)
