import pytest
from builders import gated_add, layer_norm, tensor
from shaders import GATED_ADD_LAUNCH, SUM, gated_add_shader

WITH_SCRATCH = GATED_ADD_LAUNCH.replace(" }]", ' }, "extra"]') + '[scratch]\nextra = "4 * 64"\n'
SCRATCH = "@group(0) @binding(5) var<storage, read_write> extra: array<f32>;"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"if i < p.count - 3u {{ out[i] = {SUM}; }}", "unwritten output: 3 of 35"),
        (f"if i < p.count {{ out[i] += {SUM}; }}", "stale memory read"),
        (f"if i < p.count {{ out[i] = extra[i] + {SUM}; }}", "stale memory read"),
        (f"if i < p.count {{ out[i] = select(0.0, 1.0, extra[i] > 1.0) + {SUM}; }}", "stale"),
        (f"out[i] = {SUM};", "write past the end of output: bytes 0 to 115"),
        ("if i <= p.count { out[i] = x[i]; }", "write past the end of output"),
        (f"extra[i + 1u] = 1.0; if i < p.count {{ out[i] = {SUM}; }}", "past the end of extra"),
        (
            f"if i < p.count {{ out[i] = {SUM}; x[i] = 0.0; }}",
            "input modified: the kernel wrote to X",
        ),
        (f"if i < p.count {{ out[i] = {SUM} + 1e-30 * y[i + 1u]; }}", "1 of 35"),
    ],
)
def test_each_fault_fails_under_its_name(launch, adapter, body, reason):
    shader = gated_add_shader(body, SCRATCH, x_access="read_write")
    done = launch(shader, WITH_SCRATCH, "--adapter", adapter)
    assert done.result["status"] == "fail"
    assert reason in done.result["reason"]


def test_a_large_case_with_unwritten_elements(launch, adapter):
    shader = gated_add_shader(f"if i < 1000000u {{ out[i] = {SUM}; }}")
    done = launch(
        shader, GATED_ADD_LAUNCH, "--adapter", adapter, cases=[gated_add(shape=(1024, 1024))]
    )
    assert "48,576 of 1,048,576 elements of output were never written" in done.result["reason"]


def test_buffers_that_the_host_clears_may_be_read(launch, adapter):
    shader = gated_add_shader(f"if i < p.count {{ out[i] += extra[i] + {SUM}; }}", SCRATCH)
    done = launch(shader, 'zeroed = ["extra", "output"]' + WITH_SCRATCH, "--adapter", adapter)
    assert done.result["status"] == "pass"


def test_a_measured_buffer_is_bound_exactly(launch, adapter):
    shader = gated_add_shader(f"if i < arrayLength(&out) {{ out[i] = {SUM}; }}")
    result = launch(shader, GATED_ADD_LAUNCH, "--adapter", adapter).result
    assert (result["status"], result["unguarded"]) == ("pass", ["output"])


def test_a_buffer_at_the_binding_limit_is_unguarded(launch, adapter):
    at_limit = WITH_SCRATCH.replace("4 * 64", "min(limits.maxStorageBufferBindingSize, 1 << 31)")
    shader = gated_add_shader(f"extra[0] = 1.0; if i < p.count {{ out[i] = {SUM}; }}", SCRATCH)
    result = launch(shader, at_limit, "--adapter", adapter).result
    assert (result["status"], result["unguarded"]) == ("pass", ["extra"])


def test_the_padding_of_an_odd_float16_tensor_may_be_written(launch, adapter):
    body = """if 2u * i < p.count {
        let sum = unpack2x16float(x[i]) + unpack2x16float(y[i]) * unpack2x16float(gate[0]).x;
        out[i] = pack2x16float(sum + vec2(0.0, f32(2u * i + 1u == p.count)));
    }"""
    case = gated_add(shape=(7,), dtype="float16")
    case["inputs"]["gate"] = tensor([1], "float16", data={"kind": "constant", "value": 2})
    shader, toml = (
        gated_add_shader(body).replace("<f32>", "<u32>"),
        GATED_ADD_LAUNCH.replace("float32", "float16"),
    )
    assert launch(shader, toml, "--adapter", adapter, cases=[case]).result["status"] == "pass"


SERIAL_COPY = """
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
@compute @workgroup_size(1) fn main() {
    for (var i = 0u; i < n; i++) { y[i] = x[i]; }
}
"""


def test_a_failure_on_a_long_reduction_names_the_loop_cap(launch, adapter, device_listing):
    if "Mesa 22." not in device_listing:
        pytest.skip("only older Mesa is known to cap loops")
    toml = """op = "LayerNormalization"
    [[pass]]
    shader = "kernel.wgsl"
    bindings = ["X", "Y", { n = "numel(shapes.X)" }]
    dispatch = 1"""
    cases = [layer_norm("long", (1, 70000)), layer_norm("short", (1, 5000))]
    results = launch(SERIAL_COPY, toml, "--adapter", adapter, cases=cases).results
    assert results["long"]["status"] == "inapplicable"
    note = results["long"]["reason"]
    assert "after 65,535 iterations" in note
    assert "try an adapter without a loop cap" in note
    assert (results["short"]["status"], results["short"]["notes"]) == ("fail", [])


TILED_PRODUCT = """
struct Sizes { m: u32, k: u32, n: u32, side: u32 }
@group(0) @binding(0) var<storage> a: array<f32>;
@group(0) @binding(1) var<storage> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> s: Sizes;
@compute @workgroup_size(1) fn main() {
    var sums: array<f32, 64>;
    for (var k = 0u; k < s.k; k++) {
        for (var i = 0u; i < s.side; i++) {
            sums[i] += a[i / s.n * s.k + k] * b[k * s.n + i % s.n];
        }
    }
    for (var i = 0u; i < s.side; i++) { y[i] = sums[i] + OFFSET; }
}
"""


@pytest.mark.parametrize(
    ("rows", "offset", "status"), [(5, "0", "inapplicable"), (1, "0", "pass"), (1, "9", "fail")]
)
def test_a_product_is_excused_only_if_its_loops_were_cut(
    launch, wgpu, device_listing, rows, offset, status
):
    if "Mesa 22." not in device_listing:
        pytest.skip("only older Mesa is known to cap loops")
    toml = f"""op = "MatMul"
    [[pass]]
    shader = "kernel.wgsl"
    bindings = ["A", "B", "Y", {{ m = {rows}, k = 8196, n = 3, side = {3 * rows} }}]
    dispatch = 1"""
    case = {"name": "long", "inputs": {"A": tensor((rows, 8196)), "B": tensor((8196, 3))}}
    result = launch(TILED_PRODUCT.replace("OFFSET", offset), toml, cases=[case]).result
    assert result["status"] == status


def test_a_pass_that_needed_the_loop_cap_is_none(launch, adapter, device_listing):
    if "Mesa 22." not in device_listing:
        pytest.skip("anywhere else it would hang")
    body = f"""if i >= p.count {{ return; }}
    out[i] = {SUM};
    for (var left = p.width; i == 0u && left != 0u; left -= 2u) {{ out[i] = {SUM}; }}"""
    cases = [gated_add("even", (5, 8)), gated_add("odd", (5, 7)), gated_add("large", (5000, 7))]
    done = launch(gated_add_shader(body), GATED_ADD_LAUNCH, "--adapter", adapter, cases=cases)
    statuses = {name: result["status"] for name, result in done.results.items()}
    assert statuses == {"even": "pass", "odd": "fail", "large": "inapplicable"}
    assert done.returncode == 1 and "a loop seems endless" in done.stdout
    wrong = gated_add_shader(body.replace(SUM, "0.0"))
    done = launch(wrong, GATED_ADD_LAUNCH, "--adapter", adapter, cases=cases[1:2])
    assert done.result["status"] == "fail" and "after 65,535" in done.result["notes"][0]
