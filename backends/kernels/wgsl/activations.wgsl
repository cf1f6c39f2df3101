// exp(-|x|) cannot overflow.
fn sigmoid(x: Word) -> Word {
    let decay = exp(-abs(x));
    return select(Word(1.0), decay, x < Word(0.0)) / (1.0 + decay);
}

// The erf form. WGSL has no erf, so the normal tail erfc(|x| / sqrt(2)) / 2 is computed as
// exp(-x^2 / 2) * t * P(t), P being a minimax fit with relative error 1.5e-7 for |x| <= 14.
fn gelu(x: Word) -> Word {
    let size = min(abs(x), Word(20.0));
    let t = 1.0 / (1.0 + 0.3 * size);
    var p = 0.0356762484 * t - 0.157209381;
    p = p * t + 0.206364602;
    p = p * t - 0.0536940619;
    p = p * t + 0.128567234;
    p = p * t + 0.0999117643;
    p = p * t + 0.120754234;
    p = p * t + 0.119629279;
    let tail = exp(-0.5 * size * size) * t * p;
    return x * select(1.0 - tail, tail, x < Word(0.0));
}
