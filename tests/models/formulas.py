"""Each model's score of one pair, written from its definition and from nothing in the package."""

import numpy as np


def relu(x):
    return np.maximum(x, 0)


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def hidden_states(x, layers, activation):
    states = [x]
    for weight, bias in layers:
        states.append(activation(weight @ states[-1] + bias))
    return states[1:]


def affine(layer, x):
    weight, bias = layer
    return (weight @ x + bias).item()


def features(p, q, layers):
    """With hadamard_input, the first layer is wider."""
    return np.r_[p, q, p * q][: layers[0][0].shape[1]]


def mlp(p, q, layers):
    return affine(layers[-1], hidden_states(features(p, q, layers), layers[:-1], relu)[-1])


def sancf(p, q, layers):
    h = np.array(hidden_states(features(p, q, layers), layers[:-1], relu))
    affinity = np.exp(h @ h.T * (1 - np.eye(len(h))))
    attention = affinity / affinity.sum(axis=1, keepdims=True)
    return affine(layers[-1], np.r_[(attention @ h).sum(axis=0), h[-1]])


def gmf(p, q, layers):
    [(h, _)] = layers
    return (h @ (p * q)).item()


def ncf(p, q, layers):
    (mf_p, mlp_p), (mf_q, mlp_q) = np.split(p, 2), np.split(q, 2)
    return affine(layers[-1], np.r_[mf_p * mf_q, hidden_states(np.r_[mlp_p, mlp_q], layers[:-1], relu)[-1]])


def jrl(p, q, layers):
    return affine(layers[-1], hidden_states(p * q, layers[:-1], elu)[-1])


def oncf(p, q, layers):
    padding = -len(p) % 2 ** (len(layers) - 1)
    image = np.outer(np.pad(p, (0, padding)), np.pad(q, (0, padding)))[:, :, None]
    for weight, bias in layers[:-1]:
        starts = range(0, len(image), 2)
        image = relu([[weight @ image[i : i + 2, j : j + 2].ravel() + bias for j in starts] for i in starts])
    return affine(layers[-1], image.ravel())


def dense_fm(p, q, layers):
    x, (linear, (factors, _)) = np.r_[p, q], layers
    pairs = ((i, j) for i in range(len(x)) for j in range(i))
    return affine(linear, x) + sum(factors[:, i] @ factors[:, j] * x[i] * x[j] for i, j in pairs)


def cml(p, q, layers):
    return -(np.linalg.norm(p - q) ** 2)


FORMULAS = {
    "SANCF": sancf,
    "MLP": mlp,
    "TowerMLP": mlp,
    "GMF": gmf,
    "NCF": ncf,
    "JRL": jrl,
    "ONCF": oncf,
    "DenseFM": dense_fm,
    "CML": cml,
}
