    y[i] = sigmoid(x[i]);
