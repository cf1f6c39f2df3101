// Once a shader has used up Mesa's iterations, every later loop ends after its first.
struct OpgaugeCanary {
    wanted: u32,
    was_cut: u32,
}
@group(0) @binding(BINDING) var<storage, read_write> opgauge_canary: OpgaugeCanary;

fn opgauge_sing() {
    var left = opgauge_canary.wanted;
    while left > 0u {
        left /= 2u;
        if left == 0u {
            return;
        }
    }
    opgauge_canary.was_cut = 1u;
}
