// Counts the iterations that a long loop really gets.
struct State {
    wanted: u32,
    done: u32,
    hash: u32, // Keeps the compiler from solving the loop.
}
@group(0) @binding(0) var<storage, read_write> state: State;

@compute @workgroup_size(1)
fn main() {
    var hash = state.hash;
    for (var i = 1u; i <= state.wanted; i++) {
        hash = (hash ^ i) * 16777619u;
        state.done = i;
    }
    state.hash = hash;
}
