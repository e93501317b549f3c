"""Every operator, in both precisions, inside Warp kernels of each tier."""

import importlib.util
import inspect
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import warp as wp
from glass_support import COUNT, Runner

import glass_kernels as glass
from glass_kernels.wrappers.signature import Signature

LENGTHS = {"n": 300, "m": 45}
OPTIONS = {
    "motion_cross_mul": {"has_beta": True},
    "force_transform_mul": {"inverse": True},
    "quat_retract": {"layout": "wxyz"},
    "pose_error": {"frame": "world"},
    "rot_to_quat": {"lda": 4},
    "se3_retract_hessian": {"is_q": False},
    "sphere_sphere_dist": {"gradient": True},
    "sphere_box_dist": {"gradient": True},
    "argmax": {"with_value": True},
    "argmin_fast": {"with_value": True},
    "argmin_pair": {"with_value": True},
    "gn_step": {"n": 4},
}
OPERATORS = [
    name
    for name in glass.__all__
    if inspect.isfunction(getattr(glass, name))
    and name not in ("batched", "thread", "warp", "block")
]
SUMS = {"softmax", "logsumexp", "gn_step", "al_soc_value"} | {
    n for n in OPERATORS if n[:4] == "soc_"
}
SAMPLE = [
    "motion_cross_mul",
    "force_transform_mul",
    "spatial_inertia",
    "quat_mul",
    "quat_retract",
    "rot_to_quat",
    "so3_exp",
    "so3_log",
    "se3_difference",
    "se3_retract_jacobian_v",
    "se3_retract_hessian",
    "pose_error",
    "soc_project",
    "softmax",
    "logsumexp",
    "argmax",
    "argmin_fast",
    "eig3",
    "gn_step",
]
MOST_ARGUMENTS = 7
DTYPES = ("float32", "float64")


class Case(NamedTuple):
    """An operator's flat inputs and results, and a call of it on the arrays x0, ... and y0, ...."""

    inputs: list
    expected: list
    lines: list


def flat(array):
    """A row per problem, with matrices column-major."""
    array = np.asarray(array, float)
    return (array.transpose(0, 2, 1) if array.ndim == 3 else array).reshape(COUNT, -1)


def example(run, argument):
    extents = [{**LENGTHS, "lanes": 32}.get(e, e) for e in argument.shape.extents]
    if argument.is_length:
        return LENGTHS[argument.name]
    if argument.shape.integer:
        return run.rng.integers(99, size=(COUNT, *extents)).astype(np.uint32)
    if argument.shape.warp_type or argument.name == "n":
        return run.poses() if extents == [7] else run.unit(*extents)
    if argument.name in ("rho", "mu", "delta", "eta", "lam") and not extents:
        return run.rounded(0.5 + abs(run.normal()))
    return run.normal(*extents)


@cache
def case(name):
    run, op, options = Runner("float32", False, None), getattr(glass, name), OPTIONS.get(name, {})
    arguments = Signature(op, options).arguments
    values = [example(run, argument) for argument in arguments]
    results = run(op, *values, **{k: v for k, v in options.items() if k != "n"})
    results = results if isinstance(results, list) else [results]

    passed, inputs, scalars, lines = [], [], [], []
    for argument, value in zip(arguments, values):
        x = f"x{len(inputs)}"
        if argument.is_length:
            passed.append(str(value))
            continue
        inputs.append(value.reshape(COUNT, -1) if argument.name == "J" else flat(value))
        if argument.name == "J":
            passed.append(f"wp.array(ptr={x}.ptr, shape={value.shape[1:]}, dtype={x}.dtype)")
        elif argument.shape.extents == ("lanes",):
            passed.append(f"{x}[lane]")
        elif name == "gn_step" and value.ndim > 1:
            passed.append(f"{x}[:{value.shape[1]}]")
        else:
            passed.append(x if value.ndim > 1 else f"{x}[0]")
    for i, result in enumerate(results):
        if result.ndim == 1:
            scalars.append(f"s{i}")
            lines.append(f"if lane == last: y{i}[0] = y{i}.dtype(s{i})")
        elif arguments[-1].shape.updated:  # the last argument is the output
            lines.append(f"if lane == last: copy({passed[-1]}, y{i}, {result[0].size})")
        else:
            passed.append(f"y{i}")
    call = f"{', '.join(scalars)}{' = ' * bool(scalars)}{name}({', '.join(passed)})"
    return Case(inputs, [flat(r) for r in results], [call, *lines])


def operators(tier, sample):
    if sample:
        return SAMPLE
    if tier == "thread":
        return [name for name in OPERATORS if not name.endswith("_pair")]
    return [name for name in OPERATORS if has_tier(name, tier)]


def has_tier(name, tier):
    module = getattr(glass, name).__module__.rpartition(".")[2]
    if name.endswith("_pair"):
        return tier == "warp"
    is_scalar = all(result.shape[1] == 1 for result in case(name).expected)
    return name in SUMS or module == "reductions" or not (is_scalar or module == "geometry")


HEADER = """\
from typing import Any
import warp as wp
import glass_kernels as glass
@wp.func
def copy(source: Any, target: Any, size: int):
    for j in range(size): target[j] = source[j]
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """A module as a user would write it, with a kernel whose second index picks the operator."""

    @cache
    def build(tier, sample):
        lines, calls = [HEADER], []
        for k, name in enumerate(operators(tier, sample)):
            inputs, expected, body = case(name)
            used = [
                *(f"x{i}" for i in range(len(inputs))),
                *(f"y{i}" for i in range(len(expected))),
            ]
            lines.append(f"{name} = glass.{tier}(glass.{name}, **{OPTIONS.get(name, {})})")
            lines.append("@wp.func(inline=False)")
            lines.append(f"def call_{name}({': Any, '.join(used)}: Any, lane: int, last: int):")
            lines += ["    " + line for line in body]
            calls.append(f"    if k == {k}: call_{name}({', '.join(used)}, lane, team - 1)")
        lines += ["@wp.func", "def run(x: Any, y: Any, k: int, lane: int, team: int):"]
        lines += [f"    {a}{i} = {a}[{i}]" for a in "xy" for i in range(MOST_ARGUMENTS)] + calls
        arrays = [f"{a}{d}: wp.array4d(dtype=wp.float{d})" for a in "xy" for d in (32, 64)]
        lines += [
            "@wp.kernel(enable_backward=False)",
            f"def kernel({', '.join(arrays)}, team: int):",
        ]
        lines += [
            "    i, lane = wp.tid() // team, wp.tid() % team",
            "    for k in range(x32.shape[0]):",
        ]
        lines += [f"        run(x{d}[k, i], y{d}[k, i], k, lane, team)" for d in (32, 64)]
        path = tmp_path_factory.mktemp(tier) / f"glass_{tier}_{'sample' if sample else 'all'}.py"
        path.write_text("\n".join(lines) + "\n")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.kernel

    return build


@pytest.fixture(scope="module")
def results(kernels, device):
    @cache
    def launch(tier, team, block_dim, sample=False):
        cases = {name: case(name) for name in operators(tier, sample)}
        x = np.zeros((len(cases), COUNT, MOST_ARGUMENTS, 301))
        for k, c in enumerate(cases.values()):
            for i, value in enumerate(c.inputs):
                x[k, :, i, : value.shape[1]] = value
        inputs = [wp.array(x.astype(dtype), device=device) for dtype in DTYPES]
        outputs = [wp.full_like(array, np.nan) for array in inputs]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(wp.config, "enable_cpu_blocks", True)
            kernel, arguments = kernels(tier, sample), [*inputs, *outputs, team]
            wp.launch(kernel, COUNT * team, arguments, device=device, block_dim=block_dim)
        found = {}
        for dtype, output in zip(DTYPES, outputs):
            for y, (name, c) in zip(output.numpy(), cases.items()):
                parts = [np.hsplit(y[:, i], [e.shape[1]]) for i, e in enumerate(c.expected)]
                found[name, dtype] = np.hstack([written for written, _ in parts])
                assert all(np.isnan(rest).all() for _, rest in parts), f"{name} wrote too far"
        return found

    return launch


TIERS = [("thread", 1, 1), ("warp", 32, 64), ("block", 64, 64)]


@pytest.mark.parametrize("tier", TIERS, ids=lambda tier: tier[0])
def test_each_tier_computes_the_formula(results, tier):
    for (name, dtype), found in results(*tier).items():
        tolerance = 2e-5 if dtype == "float32" else 1e-12
        np.testing.assert_allclose(
            found, np.hstack(case(name).expected), tolerance, tolerance, err_msg=name
        )


@pytest.mark.parametrize("threads", [1, 32, 256])
def test_blocks_of_any_size_agree_bit_for_bit(results, threads):
    for key, found in results("block", threads, threads, sample=True).items():
        assert found.tobytes() == results("block", 64, 64)[key].tobytes(), key


@pytest.mark.parametrize("tier", TIERS[1:], ids=lambda tier: tier[0])
def test_tiers_agree_within_4_ulp_unless_they_reorder_a_sum(results, tier):
    for key, found in results(*tier).items():
        if key[0] not in SUMS and not key[0].endswith("_pair"):
            alone = results(*TIERS[0])[key]
            assert (abs(found - alone) <= 4 * np.spacing(abs(alone))).all(), key


@pytest.mark.parametrize("tier", ["thread", "warp", "block"])
def test_every_operator_compiles_for_sm_90(kernels, tier, monkeypatch):
    """Lightly optimised, for speed, and into the cache, which is keyed on the source."""
    module = kernels(tier, False).module
    monkeypatch.setitem(module.options, "optimization_level", 1)
    module.mark_modified()
    (binary,) = wp.compile_aot_module(module, arch=90, use_ptx=False)
    assert binary.name.endswith("sm90.cubin") and binary.stat().st_size > 100_000
