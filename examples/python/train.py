"""Fits a linear model on four devices, and checks each step against NumPy.

usage: python train.py [PATH/TO/libweft.so.0]
"""

import sys

from weft_ctypes import Weft, WeftError

MODEL = """weft 1
input x: float32[batch, 3]
parameter w = float32[3, 1] filled 0
y = MatMul(x, w)
output y
"""
RATE = 0.1


def main() -> None:
    weft = Weft(*sys.argv[1:])
    import numpy as np  # Only now; see weft_ctypes.

    x = np.random.default_rng(1).normal(size=(250, 3)).astype(np.float32)
    y = x @ np.array([[1], [2], [3]], np.float32)

    # An array that goes in and comes out again is still the same memory.
    assert np.shares_memory(weft.array(weft.lend(x)), x)

    model = weft.parse(MODEL)
    training = weft.training(model, {"x": x}, "mse", RATE)
    labels = weft.input(training, 1)
    scope = weft.scope()
    trainer = weft.executor(training, scope, "cpu:0-3")

    w = np.full((3, 1), -1, np.float32)
    weft.set(scope, "w", w)
    for step in range(61):
        loss = weft.run(trainer, {"x": x, labels: y})
        error = x @ w - y
        np.testing.assert_allclose(loss, np.mean(error**2), rtol=1e-3, atol=1e-6)
        w -= RATE * 2 * x.T @ error / len(x)
        if step % 20 == 0:
            print(f"step {step:2}  loss {loss:.3g}")
    print("w =", weft.get(scope, "w").ravel())

    predictor = weft.executor(model, scope, "cpu:0-1")
    np.testing.assert_allclose(weft.run(predictor, {"x": x}), y, atol=1e-3)
    try:
        weft.run(predictor, {"x": y})
    except WeftError as refusal:
        print(f"a wrong feed gets status {refusal.status}: {refusal}")
    else:
        sys.exit("a wrong feed was accepted")


if __name__ == "__main__":
    main()
