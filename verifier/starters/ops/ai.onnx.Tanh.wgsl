    y[i] = tanh(clamp(x[i], -10.0, 10.0));
