{% set params = {"heads: u32": "shapes.X[1]", "tokens: u32": "shapes.X[2]", "head_size: u32": "shapes.X[3]"} %}
{% set when = "has(position_ids) and dtypes.position_ids == 'int64' and len(shapes.X) == 4 and not (attrs.interleaved or attrs.rotary_embedding_dim)" %}
    let half = params.head_size / 2u;
    let column = i % params.head_size;
    let head = i / params.head_size;
    let token = head / (params.heads * params.tokens) * params.tokens + head % params.tokens;
    let angle = position_ids[2u * token] * half + column % half; // The low half of an int64.
    let partner = select(x[i - half], -x[i + half], column < half);
    y[i] = x[i] * cos_cache[angle] + partner * sin_cache[angle];
